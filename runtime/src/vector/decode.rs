//! From a vector to an Arrow array of plain values.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{ByteViewType, Int32Type};
use arrow_array::{Array, ArrayRef, GenericByteViewArray};
use arrow_schema::DataType;
use sigla_kernels::{Scratch, strings};
use sigla_planner::types;

use super::Vector;
use super::column::nulls_of_codes;
use super::dictionary::Entries;
use crate::{Error, Result};

impl Vector {
    /// The values as an Arrow array of their SQL type. Strings share their dictionary's bytes.
    pub fn to_array(&self, scratch: Scratch<'_>) -> Result<ArrayRef> {
        match self {
            Self::Coded { codes, dictionary } | Self::Keyed { codes, dictionary } => {
                let Entries::Strings(entries) = dictionary.entries() else {
                    let lost =
                        || Error::invalid_plan("a dictionary holds neither strings nor integers");
                    return self.integers(scratch)?.ok_or_else(lost)?.to_array(scratch);
                };
                let nulls = nulls_of_codes(scratch, codes.codes(), dictionary)?;
                Ok(scratch.array(strings::gather(scratch, entries, codes.codes(), nulls)?))
            }
            Self::Integers(integers) => integers.to_array(scratch),
            Self::CodedLists { lists, dictionary } => {
                let lists = Self::trim_lists(lists)?;
                let elements = Self::from_keys(
                    scratch,
                    lists.values().as_primitive::<Int32Type>(),
                    dictionary.clone(),
                )?;
                Self::lists_of(&lists, elements.to_array(scratch)?)
            }
            Self::Plain(array) => Ok(array.clone()),
        }
    }

    /// [`to_array`](Self::to_array), with Arrow's own dictionaries of strings decoded too.
    pub fn to_plain(&self, scratch: Scratch<'_>) -> Result<ArrayRef> {
        let array = self.to_array(scratch)?;
        if let Some(keyed) = array.as_any_dictionary_opt() {
            let values = types::cast(keyed.values(), &DataType::Utf8View)?;
            return Ok(types::take(&values, keyed.keys())?);
        }
        match array.data_type() {
            DataType::List(item) if types::normalize(item.data_type()) == DataType::Utf8View => {
                let lists = Self::trim_lists(&array)?;
                Self::lists_of(&lists, Self::Plain(lists.values().clone()).to_plain(scratch)?)
            }
            _ => Ok(array),
        }
    }

    /// The array without the strings of other rows, at any depth, where those are much of what its views
    /// keep alive. It must be in sigla's own layout for its type.
    pub fn trim_strings(array: &ArrayRef) -> Result<ArrayRef> {
        fn trimmed<T: ByteViewType>(views: &GenericByteViewArray<T>) -> Option<ArrayRef> {
            let held: usize =
                views.data_buffers().iter().map(|buffer| buffer.capacity().max(buffer.len())).sum();
            let used = strings::long_bytes(views);
            (held > used + used / 4).then(|| Arc::new(strings::gc(views)) as _)
        }
        let trim = |leaf: &ArrayRef, _: &DataType| -> Result<ArrayRef> {
            let own = match leaf.data_type() {
                DataType::Utf8View => trimmed(leaf.as_string_view()),
                DataType::BinaryView => trimmed(leaf.as_binary_view()),
                _ => None,
            };
            Ok(own.unwrap_or_else(|| leaf.clone()))
        };
        types::convert_leaves(array, array.data_type(), &trim)
    }
}
