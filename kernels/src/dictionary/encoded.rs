//! From a dictionary array to codes and their values.
//!
//! Keys with no NULL are codes as they stand. Others are rewritten in one pass, since Arrow allows any
//! key under a NULL. A dictionary far longer than its array, as a short slice has, is first cut down to
//! the values in use, so that the time depends on the rows.

use arrow_array::cast::AsArray;
use arrow_array::{AnyDictionaryArray, Array, ArrayRef, UInt32Array, UInt64Array};
use arrow_buffer::{ArrowNativeType, NullBuffer, ScalarBuffer};
use arrow_schema::ArrowError;
use arrow_select::take::take;
use bytemuck::Pod;

use crate::aggregate::{GroupTable, Groups};
use crate::codes::{Code, with_width};
use crate::error::fits_u32;
use crate::filter::select;
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Blocks, Lanes, block_of};
use crate::{CodeBuffer, Codes, Indices, Isa, Mask, Result, Scratch};

/// Hashing a row's key costs about as much as the work on this many values.
const VALUES_PER_ROW: usize = 4;

/// A dictionary array's rows. A NULL key has the code after the last value, or that of a NULL value.
pub(super) struct Encoded {
    codes: CodeBuffer,
    pub values: ArrayRef,
}

impl Encoded {
    pub fn new(isa: Isa, array: &dyn Array) -> Result<Self, ArrowError> {
        let Some(array) = array.as_any_dictionary_opt() else {
            let message = format!("expected a dictionary array, but got {}", array.data_type());
            return Err(ArrowError::InvalidArgumentError(message));
        };
        fits_u32("an array's length", array.len())?;
        match array.keys().data_type().primitive_width() {
            Some(1) => Self::of_keys::<u8>(isa, array),
            Some(2) => Self::of_keys::<u16>(isa, array),
            Some(4) => Self::of_keys::<u32>(isa, array),
            _ => Self::of_keys::<u64>(isa, array),
        }
    }

    /// `K` is unsigned and as wide as the keys, of which no valid one is negative.
    fn of_keys<K: ArrowNativeType + Pod + Into<u64>>(
        isa: Isa,
        array: &dyn AnyDictionaryArray,
    ) -> Result<Self, ArrowError> {
        let (data, values) = (array.keys().to_data(), array.values().clone());
        let keys = ScalarBuffer::<K>::new(data.buffers()[0].clone(), data.offset(), data.len());
        let nulls = data.nulls().filter(|nulls| nulls.null_count() > 0);
        if values.len() / VALUES_PER_ROW > keys.len() {
            return Self::pruned(
                isa,
                keys.iter().map(|key| (*key).into()).collect(),
                nulls,
                &values,
            );
        }
        let null = fits_u32("a dictionary's size", values.len().saturating_add(1))? - 1;
        let codes = if nulls.is_none() && size_of::<K>() <= size_of::<u32>() {
            // SAFETY: a `DictionaryArray` promises that each valid key indexes its values.
            unsafe { CodeBuffer::of_bytes(keys.into_inner(), size_of::<K>(), values.len()) }
        } else {
            let valid = nulls.map_or_else(|| Mask::all(keys.len()), |it| it.inner().into());
            with_width!(values.len() + 1, |Narrow| with_lanes!(isa, |lanes| {
                rewrite::<K, Narrow>(lanes, isa.into(), &keys, &valid, null)
            }))
        };
        Ok(Self { codes, values })
    }

    fn pruned(
        isa: Isa,
        mut keys: Vec<u64>,
        nulls: Option<&NullBuffer>,
        values: &dyn Array,
    ) -> Result<Self, ArrowError> {
        const NULL: u64 = u64::MAX;
        if let Some(nulls) = nulls {
            (!nulls.inner()).set_indices().for_each(|row| keys[row] = NULL);
        }
        let (mut table, mut codes) = (GroupTable::default(), Indices::default());
        table.assign(isa, &keys, &mut codes)?;
        let used: UInt64Array =
            table.keys().iter().map(|it| (*it != NULL).then_some(*it)).collect();
        Ok(Self { codes: codes.into(), values: take(values, &used, None)? })
    }

    pub fn codes(&self) -> Codes<'_> {
        self.codes.codes()
    }

    /// A bit for each code, which is clear if it stands for NULL.
    pub fn valid_codes(&self) -> Mask {
        let mut valid = Mask::all(self.codes().bound());
        valid.set(self.values.len(), false);
        if let Some(nulls) = self.values.logical_nulls() {
            valid.and_bits(nulls.inner());
        }
        valid
    }

    /// How many rows have each code.
    pub fn counts(&self, isa: Isa) -> Result<Vec<u32>> {
        let mut counts = vec![0; self.codes().bound()];
        Groups::new(isa, self.codes()).count(&mut counts).map(|()| counts)
    }

    /// The codes that have rows by these counts.
    pub fn used(&self, isa: Isa, counts: &[u32]) -> Result<Used, ArrowError> {
        let (valid, mut codes) = (self.valid_codes(), Indices::default());
        let mut used = Mask::from_fn(counts.len(), |code| counts[code] > 0);
        let nulls =
            valid.dropped_rows().filter(|code| used.get(*code)).map(|code| code as u32).collect();
        used.and(&valid)?;
        select(isa, &used, &mut codes)?;
        let codes = UInt32Array::from(codes.into_vec());
        let values = match codes.len() == self.values.len() {
            true => self.values.clone(),
            false => take(&self.values, &codes, None)?,
        };
        Ok(Used { codes: codes.into_parts().1, values, nulls })
    }
}

/// The part of a dictionary that some row uses.
pub(super) struct Used {
    /// The code of each of `values`.
    pub codes: ScalarBuffer<u32>,
    /// None is NULL, but some may be equal.
    pub values: ArrayRef,
    /// The codes that stand for NULL.
    pub nulls: Vec<u32>,
}

/// The keys as `C`, which holds `null`. Rows that are not `valid` get that code.
#[inline(always)]
fn rewrite<K: Pod + Into<u64>, C: Code>(
    lanes: impl Lanes,
    scratch: Scratch<'_>,
    keys: &[K],
    valid: &Mask,
    null: u32,
) -> CodeBuffer {
    let (blocks, last) = (Blocks::new(keys), C::truncate(null));
    // SAFETY: a block is written for each word of the mask, and no code is above `null`.
    unsafe {
        let codes = scratch.write(
            valid.words().len() * BLOCK,
            #[inline(always)]
            |slots| {
                let slots = slots.as_chunks_mut::<BLOCK>().0.iter_mut();
                for (index, (slots, word)) in slots.zip(valid.words()).enumerate() {
                    let (keys, nulls) = (blocks.get(index), lanes.store(lanes.flags(!word)));
                    // All bits are set under a NULL, which the minimum then lowers to its code.
                    slots.write_copy_of_slice(&block_of(
                        #[inline(always)]
                        |row| {
                            C::truncate(keys[row].into() as u32 | nulls[row] as i8 as u32).min(last)
                        },
                    ));
                }
                keys.len()
            },
        );
        CodeBuffer::new_unchecked(codes, null as usize + 1)
    }
}
