//! Codes as the keys of an Arrow dictionary array.

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, DictionaryArray, Int32Array};
use arrow_buffer::NullBuffer;

use super::{Code, Codes, with_slice};
use crate::filter::keep_range;
use crate::isa::with_lanes;
use crate::{Error, Result, Scratch};

impl Codes<'_> {
    /// A dictionary array of `values`, in which a code past them is NULL, with the key 0 under it.
    /// Arrow's own constructor would check each key again, one at a time.
    pub fn to_dictionary(
        self,
        scratch: Scratch<'_>,
        values: ArrayRef,
    ) -> Result<DictionaryArray<Int32Type>> {
        let too_large = |_| Error::TooLarge { what: "a dictionary's size", bits: 31 };
        let len = i32::try_from(values.len()).map_err(too_large)? as usize;
        let mut valid = scratch.mask(self.len());
        keep_range(scratch.isa, self, 0..len, &mut valid)?;
        let has_nulls = valid.count(scratch.isa) < self.len();
        let nulls = has_nulls.then(|| NullBuffer::new(scratch.bits(&valid)));
        let key = move |code: u32| if code < len as u32 { code as i32 } else { 0 };
        let keys = with_slice!(self, |codes| with_lanes!(scratch.isa, |_| {
            scratch.buffer(codes.iter().map(move |code| key(code.index() as u32)))
        }));
        // SAFETY: each key is below the number of values, or is under a NULL.
        Ok(unsafe { DictionaryArray::new_unchecked(Int32Array::new(keys, nulls), values) })
    }
}
