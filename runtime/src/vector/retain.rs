//! Keeping a column's rows past their batch, and counting what that costs.
//!
//! A few rows can keep much alive: a view holds its whole buffer, and a code its whole dictionary.
//! So rows that are kept get their own copy of what they use, unless that stays in memory anyway.

use std::sync::{Arc, Weak};

use arrow_array::cast::AsArray;
use sigla_kernels::join::present_codes;
use sigla_kernels::{CodeBuffer, Codes, Indices, OneThread, Scratch, filter};

use super::{Dictionary, Vector};
use crate::Result;

/// Keeps the batches of one column.
#[derive(Clone, Default)]
pub(crate) struct Retainer {
    /// The last batch's dictionary, and whether it has been counted.
    last: (Weak<Dictionary>, bool),
}

impl Retainer {
    /// The rows to keep, and the bytes that they add.
    pub fn retain(
        &mut self,
        scratch: Scratch<'_>,
        vector: &Vector,
        is_resident: bool,
    ) -> Result<(Vector, usize)> {
        let kept = match vector {
            Vector::Plain(array) if is_resident && array.as_string_view_opt().is_some() => {
                return Ok((vector.clone(), array.len() * size_of::<u128>()));
            }
            _ if is_resident => vector.clone(),
            Vector::Plain(array) => Vector::Plain(Vector::trim_strings(array)?),
            Vector::Coded { codes, dictionary } | Vector::Keyed { codes, dictionary } => {
                let is_shared = std::ptr::eq(self.last.0.as_ptr(), Arc::as_ptr(dictionary));
                let is_counted = is_shared && self.last.1;
                let is_wasteful = !is_shared
                    && dictionary.range_start().is_none()
                    && (1..dictionary.len().div_ceil(2)).contains(&vector.len());
                self.last = (Arc::downgrade(dictionary), !is_wasteful);
                let (kept, dictionary_bytes) = match is_wasteful {
                    true if dictionary.strings().is_none() => {
                        let plain = vector.decoded(scratch.isa.into())?;
                        let bytes = plain.bytes();
                        return Ok((plain, bytes));
                    }
                    true => with_used_values(scratch, codes.codes(), dictionary)?,
                    false => {
                        (vector.clone(), if is_counted { 0 } else { dictionary.value_bytes() })
                    }
                };
                return Ok((kept, vector.bytes() + dictionary_bytes));
            }
            Vector::Integers(_) | Vector::CodedLists { .. } => vector.clone(),
        };
        let bytes = kept.bytes();
        Ok((kept, bytes))
    }
}

/// The rows with a dictionary of only their own strings, and its bytes.
fn with_used_values(
    scratch: Scratch<'_>,
    codes: Codes<'_>,
    dictionary: &Arc<Dictionary>,
) -> Result<(Vector, usize)> {
    let (isa, mut used) = (scratch.isa, Indices::default());
    filter::select(isa, &present_codes(&OneThread, codes)?, &mut used)?;
    let mut places = vec![0_u32; codes.bound()];
    used.as_slice().iter().zip(0..).for_each(|(code, place)| places[*code as usize] = place);
    let places = filter::remap(isa, Codes::new(isa, &places[..], used.len())?, codes)?;
    let values = Vector::Keyed { codes: used.into(), dictionary: dictionary.clone() }
        .to_array(isa.into())?;
    let values = Vector::Plain(Vector::trim_strings(&values)?);
    let bytes = values.bytes();
    let codes = CodeBuffer::narrowed(isa, places.codes());
    Ok((super::Selection::List(codes.codes()).of(scratch, &values.keyed(isa.into())?)?, bytes))
}

#[cfg(test)]
mod tests {
    use arrow_array::Int64Array;
    use sigla_kernels::Isa;

    use super::*;
    use crate::vector::Selection;

    #[test]
    fn a_few_rows_do_not_keep_a_large_dictionary_of_numbers() -> Result<()> {
        let scratch = Isa::detect().into();
        let all =
            Vector::Plain(Arc::new(Int64Array::from_iter_values(0..10_000))).keyed(scratch)?;
        let few = Selection::Range(7..10).of(scratch, &all)?;
        let (kept, bytes) = Retainer::default().retain(scratch, &few, false)?;
        assert_eq!((&kept.to_array(scratch)?, bytes), (&few.to_array(scratch)?, 24));
        Ok(())
    }
}
