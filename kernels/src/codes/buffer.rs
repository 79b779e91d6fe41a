//! Owned codes that are cheap to share and slice.

use std::ops::Range;

use arrow_buffer::{Buffer, ScalarBuffer};

use super::{Code, CodeSlice, Codes, clamp, with_slice};
use crate::error::fits_u32;
use crate::isa::with_lanes;
use crate::memory::collect;
use crate::pool::stretches;
use crate::{Isa, Pool, Result};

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
    pub(crate) unsafe fn new_unchecked<C: Code>(codes: Vec<C>, bound: usize) -> Self {
        Self { bytes: Buffer::from_vec(codes), width: size_of::<C>(), bound }
    }

    /// The keys of an Arrow dictionary array that has `values` values and no NULL, without a copy.
    pub fn from_keys(isa: Isa, keys: ScalarBuffer<i32>, values: usize) -> Result<Self> {
        let bound = Codes::new(isa, &keys[..], values)?.bound();
        Ok(Self { bytes: keys.into_inner(), width: size_of::<i32>(), bound })
    }

    /// A copy of `codes` in the narrowest width that their bound allows.
    pub fn narrowed(isa: Isa, codes: Codes<'_>) -> Self {
        with_width!(codes.bound(), |Narrow| {
            let narrow = with_slice!(codes, |wide| with_lanes!(isa, |_| narrow::<_, Narrow>(wide)));
            // SAFETY: `Narrow` holds every code below the bound, so none changed.
            unsafe { Self::new_unchecked(narrow, codes.bound()) }
        })
    }

    /// `rows` times the same code.
    pub fn repeat(code: u32, rows: usize) -> Result<Self> {
        let bound = fits_u32("a code", code as usize + 1)? as usize;
        // SAFETY: the bound is one more than the code, and `Narrow` holds it.
        Ok(with_width!(bound, |Narrow| unsafe {
            Self::new_unchecked(vec![Narrow::truncate(code); rows], bound)
        }))
    }

    /// The codes of all `parts`, one after another, under the greatest of their bounds.
    pub fn concat(isa: Isa, pool: &dyn Pool, parts: &[Codes<'_>]) -> Result<Self> {
        let bound = parts.iter().map(|part| part.bound()).max().unwrap_or(0);
        let parts = parts.iter().flat_map(|part| {
            stretches(part.len(), pool.part_len()).map(|rows| (rows.len(), part.slice(rows)))
        });
        with_width!(bound, |Narrow| {
            let all = pool.assemble(parts, |part, slots| {
                with_slice!(part, |codes| with_lanes!(isa, |_| {
                    slots.fill(codes.iter().map(|code| Narrow::truncate(code.index() as u32)));
                }));
            })?;
            // SAFETY: each code is below its part's bound, and `Narrow` holds it.
            Ok(unsafe { Self::new_unchecked(all, bound) })
        })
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

#[inline(always)]
fn narrow<Wide: Code, Narrow: Code>(codes: &[Wide]) -> Vec<Narrow> {
    collect(codes.iter().map(|code| Narrow::truncate((*code).into())))
}
