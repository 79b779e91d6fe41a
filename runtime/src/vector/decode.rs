//! From a vector to an Arrow array of plain values.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use sigla_kernels::Isa;
use sigla_planner::types;

use super::dictionary::Entries;
use super::{Selection, Vector};
use crate::{Error, Result};

impl Vector {
    /// The values as an Arrow array of their SQL type. Strings share their dictionary's bytes.
    pub fn to_array(&self, isa: Isa) -> Result<ArrayRef> {
        match self {
            Self::Coded { codes, dictionary } => {
                match (dictionary.entries(), self.integers(isa)?) {
                    (_, Some(integers)) => integers.to_array(),
                    (Entries::Strings(entries), _) => {
                        // Without the entry for NULL, Arrow has no validity bits to gather.
                        let reachable = entries.slice(0, codes.codes().bound().min(entries.len()));
                        Selection::List(codes.codes()).of_array(isa, &reachable)
                    }
                    _ => {
                        Err(Error::invalid_plan("a dictionary holds neither strings nor integers"))
                    }
                }
            }
            Self::Integers(integers) => integers.to_array(),
            Self::CodedLists { lists, dictionary } => {
                let lists = Self::trim_lists(lists)?;
                let elements = Self::from_keys(
                    isa,
                    lists.values().as_primitive::<Int32Type>(),
                    dictionary.clone(),
                )?;
                Self::lists_of(&lists, elements.to_array(isa)?)
            }
            Self::Plain(array) => Ok(array.clone()),
        }
    }

    /// [`to_array`](Self::to_array), with Arrow's own dictionaries of strings decoded too.
    pub fn to_plain(&self, isa: Isa) -> Result<ArrayRef> {
        let array = self.to_array(isa)?;
        if let Some(keyed) = array.as_any_dictionary_opt() {
            let values = types::cast(keyed.values(), &DataType::Utf8View)?;
            return Ok(arrow_select::take::take(&values, keyed.keys(), None)?);
        }
        match array.data_type() {
            DataType::List(item) if types::normalize(item.data_type()) == DataType::Utf8View => {
                let lists = Self::trim_lists(&array)?;
                Self::lists_of(&lists, Self::Plain(lists.values().clone()).to_plain(isa)?)
            }
            _ => Ok(array),
        }
    }

    /// The array without the strings of other rows, if those are most of what its views keep alive.
    pub fn trim_strings(array: ArrayRef) -> Result<ArrayRef> {
        if let Some(strings) = array.as_string_view_opt() {
            let held: usize = strings.data_buffers().iter().map(|buffer| buffer.len()).sum();
            let is_wasteful = held > 2 * strings.total_buffer_bytes_used();
            return Ok(if is_wasteful { Arc::new(strings.gc()) } else { array });
        }
        if *array.data_type() != types::string_array_type() {
            return Ok(array);
        }
        let lists = Self::trim_lists(&array)?;
        Self::lists_of(&lists, Self::trim_strings(lists.values().clone())?)
    }
}
