//! A dictionary that a host declares once, for any number of queries.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use sigla_kernels::{CodeBuffer, Isa, OneThread};
use sigla_planner::types;

use crate::vector::{Dictionary, Domain};
use crate::{Error, Result};

/// Every string that a column can have. Making one sorts them, and a clone costs nothing, so keep it
/// for as long as they stay the same.
///
/// Batches whose dictionary is the very array that this was made of are recognised by its buffers,
/// and no string of theirs is read.
#[derive(Clone, Debug)]
pub struct GlobalDictionary {
    pub(crate) domain: Domain,
    /// The array that it was made of, and the code for each of its keys and then for NULL, unless
    /// that is the key itself.
    pub(super) origin: Option<(ArrayRef, Option<CodeBuffer>)>,
}

impl GlobalDictionary {
    /// A dictionary of these strings, which may come in any order, repeat, or be NULL.
    pub fn new(values: ArrayRef) -> Result<Self> {
        if !values.data_type().is_string() {
            return Err(Error::bind("a global dictionary must hold strings"));
        }
        let (strings, isa) = (types::cast(&values, &DataType::Utf8View)?, Isa::from_env()?);
        let (dictionary, codes) =
            Dictionary::of_strings(isa, strings.as_string_view().iter(), usize::MAX)?
                .ok_or_else(|| Error::limit("a dictionary has over 2^31 values"))?;
        let null = CodeBuffer::repeat(dictionary.len() as u32, 1)?;
        let table = match codes.codes().iter().eq(0..dictionary.len()) {
            true => None,
            false => Some(CodeBuffer::concat(isa, &OneThread, &[codes.codes(), null.codes()])?),
        };
        let domain = Domain { dictionary: Arc::new(dictionary), nullable: true };
        Ok(Self { domain, origin: Some((values, table)) })
    }

    /// How many distinct strings there are.
    pub fn len(&self) -> usize {
        self.domain.dictionary.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether a host made it, rather than a table.
    pub(crate) fn is_declared(&self) -> bool {
        self.origin.is_some()
    }

    /// A table's own.
    pub(crate) fn of_domain(domain: Domain) -> Self {
        Self { domain, origin: None }
    }
}
