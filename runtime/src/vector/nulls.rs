//! Rows of NULL.

use arrow_array::new_null_array;
use arrow_buffer::NullBuffer;
use sigla_kernels::{CodeBuffer, Scratch};

use super::Vector;
use crate::Result;

impl Vector {
    /// This many NULLs, in the same encoding.
    pub fn nulls_like(&self, rows: usize, scratch: Scratch<'_>) -> Result<Self> {
        let null_codes = |len: usize| CodeBuffer::repeat_in(scratch, len as u32, rows);
        Ok(match self {
            Self::Coded { dictionary, .. } => {
                Self::Coded { codes: null_codes(dictionary.len())?, dictionary: dictionary.clone() }
            }
            Self::Keyed { dictionary, .. } => {
                Self::Keyed { codes: null_codes(dictionary.len())?, dictionary: dictionary.clone() }
            }
            Self::Integers(own) => Self::Integers(own.with_rows(
                scratch.buffer_with(own.bounds.0, rows, |_| ()),
                Some(NullBuffer::new_null(rows)),
            )),
            Self::CodedLists { lists, dictionary } => Self::CodedLists {
                lists: new_null_array(lists.data_type(), rows),
                dictionary: dictionary.clone(),
            },
            Self::Plain(array) => Self::Plain(new_null_array(array.data_type(), rows)),
        })
    }
}
