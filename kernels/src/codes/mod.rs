//! Codes of any width that are known to lie below a bound.
//!
//! Unchecked indexing throughout this crate rests on that bound. Public constructors check it, and
//! a kernel that makes codes says why its own are below theirs.

mod buffer;
#[cfg(feature = "arrow")]
mod dictionary;
mod indices;

use std::ops::Range;

use arrow_buffer::{ArrowNativeType, NullBuffer};
pub use buffer::CodeBuffer;
pub(crate) use buffer::with_width;
use bytemuck::Pod;
pub use indices::Indices;

use crate::error::{fits_u32, same_length};
use crate::isa::with_lanes;
use crate::memory::refill;
use crate::{Error, Isa, Result};

/// Borrowed codes, each below [`bound`](Self::bound).
///
/// ```
/// use sigla_kernels::{Codes, Isa};
///
/// let keys = [2_i32, 0, 1];
/// assert_eq!(Codes::new(Isa::detect(), &keys[..], 3)?.len(), 3);
/// assert!(Codes::new(Isa::detect(), &keys[..], 2).is_err());
/// # Ok::<(), sigla_kernels::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Codes<'a> {
    slice: CodeSlice<'a>,
    bound: usize,
}

/// Unsigned integers of one of the three widths that codes have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeSlice<'a> {
    /// One byte each.
    U8(&'a [u8]),
    /// Two bytes each.
    U16(&'a [u16]),
    /// Four bytes each. `i32` keys are read as these, so a negative one is out of range.
    U32(&'a [u32]),
}

/// The integer type of one width of codes.
pub(crate) trait Code: Pod + Ord + ArrowNativeType + Into<u32> {
    /// The low bits of `code`.
    fn truncate(code: u32) -> Self;

    #[inline(always)]
    fn index(self) -> usize {
        self.into() as usize
    }

    #[inline(always)]
    fn distance_from(self, start: Self) -> Self {
        Self::truncate(self.into().wrapping_sub(start.into()))
    }
}

macro_rules! code_widths {
    ($($variant:ident: $code:ty),*) => {$(
        impl Code for $code {
            #[inline(always)]
            fn truncate(code: u32) -> Self {
                code as Self
            }
        }

        impl<'a> From<&'a [$code]> for CodeSlice<'a> {
            fn from(codes: &'a [$code]) -> Self {
                Self::$variant(codes)
            }
        }
    )*};
}
code_widths!(U8: u8, U16: u16, U32: u32);

impl<'a> From<&'a [i32]> for CodeSlice<'a> {
    fn from(keys: &'a [i32]) -> Self {
        Self::U32(bytemuck::cast_slice(keys))
    }
}

/// Compiles `$body` once for each width, with `$slice` bound to the codes as a plain slice.
macro_rules! with_slice {
    ($codes:expr, |$slice:ident| $body:expr) => {
        match $codes.as_slice() {
            $crate::CodeSlice::U8($slice) => $body,
            $crate::CodeSlice::U16($slice) => $body,
            $crate::CodeSlice::U32($slice) => $body,
        }
    };
}
pub(crate) use with_slice;

impl<'a> Codes<'a> {
    /// Checks that every code is below `bound`, which is at most `u32::MAX`.
    pub fn new(isa: Isa, codes: impl Into<CodeSlice<'a>>, bound: usize) -> Result<Self> {
        Self { slice: codes.into(), bound: usize::MAX }.with_bound(isa, bound)
    }

    /// The keys of an Arrow dictionary array that has `values` values, with NULL as the code
    /// `values`. Keys with no NULL are borrowed; others are rewritten into `scratch`, since Arrow
    /// allows any key under a NULL.
    pub fn from_keys(
        isa: Isa,
        keys: &'a [i32],
        nulls: Option<&NullBuffer>,
        values: usize,
        scratch: &'a mut Vec<u32>,
    ) -> Result<Self> {
        let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else {
            return Self::new(isa, keys, values).map_err(Error::for_signed_keys);
        };
        same_length(keys.len(), nulls.len())?;
        let bound = fits_u32("a dictionary's size", values.saturating_add(1))?;
        refill(scratch, keys.iter().map(|key| *key as u32));
        let null_rows = !nulls.inner();
        // A valid key must be below `values`, not merely below the NULL code's bound.
        null_rows.set_indices().for_each(|row| scratch[row] = 0);
        if nulls.null_count() < nulls.len() {
            Codes::new(isa, &scratch[..], values).map_err(Error::for_signed_keys)?;
        }
        null_rows.set_indices().for_each(|row| scratch[row] = bound - 1);
        Ok(Self { slice: CodeSlice::U32(scratch), bound: bound as usize })
    }

    /// The same codes under another bound. Raising it is free; lowering it reads them.
    pub fn with_bound(self, isa: Isa, bound: usize) -> Result<Self> {
        fits_u32("a bound on codes", bound)?;
        if bound < self.bound
            && let Some(code) = self.min_max(isa).map(|(_, greatest)| greatest)
            && code as usize >= bound
        {
            return Err(Error::CodeOutOfRange { code, bound });
        }
        Ok(Self { slice: self.slice, bound })
    }

    /// The least and the greatest code.
    pub fn min_max(self, isa: Isa) -> Option<(u32, u32)> {
        with_slice!(self, |codes| {
            with_lanes!(isa, |_| crate::memory::min_max(codes))
                .map(|(a, b)| (a.index() as u32, b.index() as u32))
        })
    }

    /// The codes as a slice of their width.
    #[inline]
    pub fn as_slice(self) -> CodeSlice<'a> {
        self.slice
    }

    /// A number that every code is below.
    pub fn bound(self) -> usize {
        self.bound
    }

    /// How many codes there are.
    pub fn len(self) -> usize {
        with_slice!(self, |codes| codes.len())
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The code of one row.
    #[inline]
    pub fn get(self, row: usize) -> Option<usize> {
        with_slice!(self, |codes| codes.get(row).map(|code| code.index()))
    }

    /// The codes one by one. Hot loops match on [`as_slice`](Self::as_slice) instead.
    pub fn iter(self) -> impl ExactSizeIterator<Item = usize> + Clone + 'a {
        (0..self.len()).map(move |row| self.get(row).unwrap_or_default())
    }

    /// The codes of those of `rows` that exist.
    pub fn slice(self, rows: Range<usize>) -> Self {
        let rows = clamp(rows, self.len());
        Self { slice: with_slice!(self, |codes| codes[rows].into()), bound: self.bound }
    }
}

fn clamp(rows: Range<usize>, len: usize) -> Range<usize> {
    let end = rows.end.min(len);
    rows.start.min(end)..end
}
