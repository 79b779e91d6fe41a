//! The memory of rows that are stored or copied.
//!
//! [`Vector::bytes`] counts each row's value by itself. Rows may take far less, where they share
//! their strings, and may keep far more alive, where they are a slice of something larger.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use sigla_planner::types;

use super::{Integers, Vector};
use crate::Result;

impl Vector {
    /// About how much memory these rows account for. A string that several share counts once, and a
    /// dictionary for as many values as there are rows.
    pub fn shared_bytes(&self) -> usize {
        match self {
            Self::Coded { dictionary, .. }
            | Self::Keyed { dictionary, .. }
            | Self::CodedLists { dictionary, .. } => {
                self.bytes() + share(dictionary.value_bytes(), dictionary.len(), self.values())
            }
            Self::Integers(_) => self.bytes(),
            Self::Plain(array) => shared_bytes(array),
        }
    }

    /// How many rows it has or, if they are arrays and that is more, how many elements.
    pub fn values(&self) -> usize {
        match self {
            Self::CodedLists { lists: array, .. } | Self::Plain(array) => {
                elements(array).map_or(0, |elements| elements.len()).max(array.len())
            }
            other => other.len(),
        }
    }

    /// All the memory that it keeps alive, without its dictionary.
    pub fn allocated_bytes(&self) -> usize {
        match self {
            Self::Coded { codes, .. } | Self::Keyed { codes, .. } => codes.buffer().capacity(),
            Self::Integers(Integers { values, nulls, .. }) => {
                values.inner().capacity() + nulls.as_ref().map_or(0, |own| own.buffer().capacity())
            }
            Self::CodedLists { lists: array, .. } | Self::Plain(array) => {
                array.get_array_memory_size()
            }
        }
    }

    /// The same values in memory of their own. Shared buffers may hold much else, and those from
    /// another language, such as a NumPy array's, may be written to later.
    pub fn detached(self) -> Result<Self> {
        Ok(match self {
            Self::Integers(integers) => {
                let copy = |nulls: &NullBuffer| NullBuffer::new(nulls.inner() & nulls.inner());
                let (values, nulls) = (integers.values.to_vec(), integers.nulls.as_ref().map(copy));
                Self::Integers(integers.with_rows(values.into(), nulls))
            }
            // Of one array, `concat` makes no copy.
            #[expect(clippy::disallowed_methods, reason = "only Arrow's copies every buffer")]
            Self::Plain(array) => {
                Self::Plain(arrow_select::concat::concat(&[&array, &array.slice(0, 0)])?)
                    .with_own_strings()?
            }
            other => other,
        })
    }

    /// The same with a copy of its strings for each row.
    pub fn with_own_strings(self) -> Result<Self> {
        let Self::Plain(array) = &self else { return Ok(self) };
        let copy = |leaf: &ArrayRef, _: &DataType| -> Result<ArrayRef> {
            Ok(match leaf.data_type() {
                DataType::Utf8View => Arc::new(leaf.as_string_view().gc()),
                DataType::BinaryView => Arc::new(leaf.as_binary_view().gc()),
                _ => leaf.clone(),
            })
        };
        types::convert_leaves(array, array.data_type(), &copy).map(Self::Plain)
    }
}

fn shared_bytes(array: &ArrayRef) -> usize {
    if let Some(keyed) = array.as_any_dictionary_opt() {
        let (keys, values) = (keyed.keys().data_type().primitive_width(), keyed.values());
        let values = share(values.get_buffer_memory_size(), values.len(), array.len());
        return array.len() * keys.unwrap_or_default() + values;
    }
    match elements(array) {
        Some(elements) => array.len() * size_of::<i32>() + shared_bytes(&elements),
        None => Vector::Plain(array.clone()).bytes().min(array.get_buffer_memory_size()),
    }
}

/// The part of a dictionary's `bytes` that this many rows may use.
fn share(bytes: usize, values: usize, rows: usize) -> usize {
    (bytes / values.max(1)).saturating_mul(rows.min(values))
}

fn elements(array: &ArrayRef) -> Option<ArrayRef> {
    let lists = array.as_list_opt::<i32>()?;
    let (first, last) = (lists.value_offsets()[0], lists.value_offsets()[lists.len()]);
    Some(lists.values().slice(first as usize, (last - first) as usize))
}
