//! Owned codes that are cheap to share and slice.

use std::ops::Range;

use arrow_buffer::{Buffer, NullBuffer, ScalarBuffer};

use super::{Code, CodeSlice, Codes, clamp, with_slice};
use crate::error::{fits_u32, same_length};
use crate::isa::with_lanes;
use crate::lanes::BLOCK;
use crate::mask::set_bits;
use crate::pool::stretches;
use crate::{Error, Isa, Mask, Pool, Result, Scratch};

/// Codes in an Arrow buffer, each below a bound.
#[derive(Clone, Debug)]
pub struct CodeBuffer {
    bytes: Buffer,
    width: usize,
    bound: usize,
}

/// Compiles `$body` once for each width, and runs it with `$code` as the narrowest type that holds
/// every code below `$bound`.
macro_rules! with_width {
    ($bound:expr, |$code:ident| $body:expr) => {
        match $bound {
            ..=0x100 => {
                type $code = u8;
                $body
            }
            0x101..=0x1_0000 => {
                type $code = u16;
                $body
            }
            _ => {
                type $code = u32;
                $body
            }
        }
    };
}
pub(crate) use with_width;

impl CodeBuffer {
    /// # Safety
    /// Every code is below `bound`, which is at most `u32::MAX`.
    pub(crate) unsafe fn new_unchecked<C: Code>(
        codes: impl Into<ScalarBuffer<C>>,
        bound: usize,
    ) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::of_bytes(codes.into().into_inner(), size_of::<C>(), bound) }
    }

    /// # Safety
    /// As for [`new_unchecked`](Self::new_unchecked), with aligned codes of 1, 2 or 4 bytes.
    pub(crate) unsafe fn of_bytes(bytes: Buffer, width: usize, bound: usize) -> Self {
        Self { bytes, width, bound }
    }

    /// A copy of `codes` in the narrowest width that their bound allows.
    pub fn narrowed<'a>(scratch: impl Into<Scratch<'a>>, codes: Codes<'_>) -> Self {
        Self::narrowed_in(scratch.into(), codes)
    }

    /// The keys of an Arrow dictionary array that has `values` values, in the narrowest width, with
    /// NULL as the code `values`. One pass checks and narrows them.
    pub fn of_keys(
        scratch: Scratch<'_>,
        keys: &[i32],
        nulls: Option<&NullBuffer>,
        values: usize,
    ) -> Result<Self> {
        Self::of_key_slice(scratch, keys.into(), nulls, values).map_err(Error::for_signed_keys)
    }

    /// [`of_keys`](Self::of_keys) for keys of any width.
    pub fn of_key_slice(
        scratch: Scratch<'_>,
        keys: CodeSlice<'_>,
        nulls: Option<&NullBuffer>,
        values: usize,
    ) -> Result<Self> {
        match keys {
            CodeSlice::U8(keys) => Self::of_unsigned_keys(scratch, keys, nulls, values),
            CodeSlice::U16(keys) => Self::of_unsigned_keys(scratch, keys, nulls, values),
            CodeSlice::U32(keys) => Self::of_unsigned_keys(scratch, keys, nulls, values),
        }
    }

    fn of_unsigned_keys<Key: Code>(
        scratch: Scratch<'_>,
        keys: &[Key],
        nulls: Option<&NullBuffer>,
        values: usize,
    ) -> Result<Self> {
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        same_length(keys.len(), nulls.map_or(keys.len(), NullBuffer::len))?;
        let null = fits_u32("a dictionary's size", values.saturating_add(1))? - 1;
        let bound = values + usize::from(nulls.is_some());
        let valid = nulls.map(|nulls| scratch.mask_of(nulls.inner()));
        with_width!(bound, |Narrow| {
            let (codes, greatest) = with_lanes!(scratch.isa, |_| {
                narrow_keys::<Key, Narrow>(scratch, keys, valid.as_deref(), null)
            });
            if let Some(code) = greatest.filter(|code| *code >= null) {
                return Err(Error::CodeOutOfRange { code, bound: values });
            }
            // SAFETY: every valid key is below `values`, and the others became `values`.
            Ok(unsafe { Self::new_unchecked(codes, bound) })
        })
    }

    fn narrowed_in(scratch: Scratch<'_>, codes: Codes<'_>) -> Self {
        with_width!(codes.bound(), |Narrow| {
            let narrow = with_slice!(codes, |wide| with_lanes!(scratch.isa, |_| {
                scratch.buffer(wide.iter().map(|code| Narrow::truncate(code.index() as u32)))
            }));
            // SAFETY: `Narrow` holds every code below the bound, so none changed.
            unsafe { Self::new_unchecked(narrow, codes.bound()) }
        })
    }

    /// `rows` times the same code.
    pub fn repeat(code: u32, rows: usize) -> Result<Self> {
        Self::repeat_in(Isa::SCALAR.into(), code, rows)
    }

    /// [`repeat`](Self::repeat), in the caller's memory.
    pub fn repeat_in(scratch: Scratch<'_>, code: u32, rows: usize) -> Result<Self> {
        let bound = fits_u32("a code", code as usize + 1)? as usize;
        // SAFETY: the bound is one more than the code, and `Narrow` holds it.
        Ok(with_width!(bound, |Narrow| unsafe {
            Self::new_unchecked(scratch.buffer_with(Narrow::truncate(code), rows, |_| ()), bound)
        }))
    }

    /// The codes of all `parts`, one after another, under the greatest of their bounds.
    pub fn concat(isa: Isa, pool: &dyn Pool, parts: &[Codes<'_>]) -> Result<Self> {
        let bound = parts.iter().map(|part| part.bound()).max().unwrap_or(0);
        let parts = parts.iter().flat_map(|part| {
            stretches(part.len(), pool.part_len()).map(|rows| (rows.len(), part.slice(rows)))
        });
        with_width!(bound, |Narrow| {
            let all = pool.assemble(parts, |all, at, part| {
                with_slice!(part, |codes| with_lanes!(isa, |_| {
                    all.write_from(at, codes.iter().map(|it| Narrow::truncate(it.index() as u32)))
                }))
            })?;
            // SAFETY: each code is below its part's bound, and `Narrow` holds it.
            Ok(unsafe { Self::new_unchecked(all, bound) })
        })
    }

    /// The same codes under another bound, as [`Codes::with_bound`] gives them.
    pub fn with_bound(self, isa: Isa, bound: usize) -> Result<Self> {
        let bound = self.codes().with_bound(isa, bound)?.bound();
        Ok(Self { bound, ..self })
    }

    /// The codes, borrowed.
    #[inline]
    pub fn codes(&self) -> Codes<'_> {
        let slice = match self.width {
            1 => CodeSlice::U8(self.bytes.as_slice()),
            2 => CodeSlice::U16(self.bytes.typed_data()),
            _ => CodeSlice::U32(self.bytes.typed_data()),
        };
        Codes { slice, bound: self.bound }
    }

    /// The buffer that holds the codes, for an Arrow array of their width.
    pub fn buffer(&self) -> &Buffer {
        &self.bytes
    }

    /// Those of `rows` that exist, without a copy.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let rows = clamp(rows, self.bytes.len() / self.width);
        let bytes = self.bytes.slice_with_length(rows.start * self.width, rows.len() * self.width);
        Self { bytes, ..*self }
    }
}

/// The codes, and a key that no valid one is above. It is a valid key itself unless it is below `null`.
#[inline(always)]
fn narrow_keys<Key: Code, Narrow: Code>(
    scratch: Scratch<'_>,
    keys: &[Key],
    valid: Option<&Mask>,
    null: u32,
) -> (ScalarBuffer<Narrow>, Option<u32>) {
    let mut greatest = 0;
    // SAFETY: a slot is written for each key.
    let codes = unsafe {
        scratch.write(
            keys.len(),
            #[inline(always)]
            |slots| {
                let mut most = Key::truncate(0);
                for (slot, key) in slots.iter_mut().zip(keys) {
                    most = most.max(*key);
                    slot.write(Narrow::truncate((*key).into()));
                }
                greatest = most.into();
                for (slots, word) in slots.chunks_mut(BLOCK).zip(valid.map_or(&[][..], Mask::words))
                {
                    for row in set_bits(!word & u64::MAX >> (BLOCK - slots.len())) {
                        slots[row].write(Narrow::truncate(null));
                    }
                }
                keys.len()
            },
        )
    };
    // Arrow allows any key under a NULL, though few writers leave one that is out of range.
    let greatest = match valid {
        Some(valid) if greatest >= null => valid.rows().map(|row| keys[row].into()).max(),
        _ => (!keys.is_empty()).then_some(greatest),
    };
    (codes, greatest)
}
