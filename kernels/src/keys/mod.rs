//! Keys of any width, as columns of words, strings and bytes: their hashes, their equality, and a
//! table that numbers them. Groups and joins share these.
//!
//! ```
//! use arrow_array::StringViewArray;
//! use sigla_kernels::keys::{KeyHasher, WideGroupTable, Keys};
//! use sigla_kernels::{Indices, Isa};
//!
//! let names = StringViewArray::from_iter_values(["ash", "elm", "ash"]);
//! let keys = Keys { words: vec![vec![7, 7, 7].into()], strings: vec![names], bytes: vec![] };
//! let isa = Isa::detect();
//! let hashes = KeyHasher::random().hash(isa.into(), &keys)?;
//! let (mut table, mut ids) = (WideGroupTable::default(), Indices::default());
//! table.assign(isa.into(), &keys, &hashes, &mut ids)?;
//! assert_eq!(ids.as_slice(), [0, 1, 0]);
//! # Ok::<(), sigla_kernels::Error>(())
//! ```

mod hash;
mod table;

use arrow_array::types::ByteViewType;
use arrow_array::{Array, BinaryViewArray, GenericByteViewArray, StringViewArray};
use arrow_buffer::{Buffer, NullBuffer, ScalarBuffer};

pub use self::hash::KeyHasher;
pub use self::table::WideGroupTable;
use crate::error::{covers, same_length};
use crate::prefetch::prefetch;
use crate::strings::view::{self, INLINE_BYTES, PREFETCH_ROWS};
use crate::{Indices, Mask, Result};

/// The keys of some rows. A NULL string equals another.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    /// The columns of words.
    pub words: Vec<ScalarBuffer<u64>>,
    /// The columns of strings.
    pub strings: Vec<StringViewArray>,
    /// The columns of any other bytes.
    pub bytes: Vec<BinaryViewArray>,
}

/// A column of strings or of bytes.
#[derive(Clone, Copy)]
struct Views<'a> {
    views: &'a [u128],
    buffers: &'a [Buffer],
    nulls: Option<&'a NullBuffer>,
}

impl<'a> Views<'a> {
    fn of<T: ByteViewType>(array: &'a GenericByteViewArray<T>) -> Self {
        Self { views: array.views(), buffers: array.data_buffers(), nulls: array.nulls() }
    }

    #[inline(always)]
    fn at(self, row: usize) -> u128 {
        let is_null = self.nulls.is_some_and(|nulls| nulls.is_null(row));
        if is_null { view::NULL } else { self.views[row] }
    }

    #[inline(always)]
    fn prefetch(self, row: usize) {
        view::prefetch(self.views.get(row).copied().unwrap_or(0), self.buffers);
    }

    /// Tells `differs` the position of each pair of rows whose strings do. A view has to come from
    /// memory before it says where its string lies, so a strip's views are fetched during the last
    /// one, and its strings are all asked for before any is compared.
    #[inline(always)]
    fn compare(self, other: Self, pairs: Pairs<'_>, mut differs: impl FnMut(usize)) {
        const STRIP: usize = 32;
        let mut long = [(0, &[][..], &[][..]); STRIP];
        for (strip, (rows, others)) in pairs.0.chunks(STRIP).zip(pairs.1.chunks(STRIP)).enumerate()
        {
            let (first, mut count) = (strip * STRIP, 0);
            for row in pairs.1.iter().skip(first + STRIP).take(STRIP) {
                prefetch(other.views, *row as usize);
            }
            for ((a, b), pair) in rows.iter().zip(others).zip(first..) {
                let (a, b) = (self.at(*a as usize), other.at(*b as usize));
                if view::len(a) > INLINE_BYTES && a as u64 == b as u64 {
                    let (a, b) = (view::long(a, self.buffers), view::long(b, other.buffers));
                    view::prefetch_lines(a, 0, a.len());
                    view::prefetch_lines(b, 0, a.len());
                    long[count] = (pair, a, b);
                    count += 1;
                } else if a != b {
                    differs(pair);
                }
            }
            for (pair, a, b) in &long[..count] {
                if !view::same_bytes(a, b) {
                    differs(*pair);
                }
            }
        }
    }
}

/// Some rows of one set of keys, each with a row of another.
type Pairs<'a> = (&'a [u32], &'a [u32]);

#[inline(always)]
fn compare_words(own: &[u64], other: &[u64], pairs: Pairs<'_>, mut differs: impl FnMut(usize)) {
    for (pair, (a, b)) in pairs.0.iter().zip(pairs.1).enumerate() {
        prefetch(other, pairs.1.get(pair + 2 * PREFETCH_ROWS).map_or(0, |row| *row as usize));
        if own[*a as usize] != other[*b as usize] {
            differs(pair);
        }
    }
}

impl Keys {
    fn views(&self) -> impl Iterator<Item = Views<'_>> {
        self.strings.iter().map(Views::of).chain(self.bytes.iter().map(Views::of))
    }

    /// How many columns of each kind there are.
    fn shape(&self) -> [usize; 3] {
        [self.words.len(), self.strings.len(), self.bytes.len()]
    }

    /// How many rows there are, if all columns agree.
    pub fn rows(&self) -> Result<usize> {
        let words = self.words.iter().map(|words| words.len());
        let mut lengths = words.chain(self.views().map(|it| it.views.len()));
        let rows = lengths.next().unwrap_or(0);
        lengths.try_for_each(|len| same_length(rows, len)).map(|()| rows)
    }

    /// Drops from `mask` each pair of one of `rows` and one of `other_rows` whose keys differ.
    pub fn keep_equal(
        &self,
        rows: &Indices,
        other: &Self,
        other_rows: &Indices,
        mask: &mut Mask,
    ) -> Result<()> {
        same_shape(self.shape(), other.shape())?;
        same_length(rows.len(), other_rows.len())?;
        same_length(rows.len(), mask.len())?;
        covers(self.rows()?, rows.codes().bound())?;
        covers(other.rows()?, other_rows.codes().bound())?;
        let pairs = (rows.as_slice(), other_rows.as_slice());
        for (own, others) in self.words.iter().zip(&other.words) {
            compare_words(own, others, pairs, |pair| mask.set(pair, false));
        }
        for (own, others) in self.views().zip(other.views()) {
            own.compare(others, pairs, |pair| mask.set(pair, false));
        }
        Ok(())
    }
}

fn same_shape(a: [usize; 3], b: [usize; 3]) -> Result<()> {
    a.into_iter().zip(b).try_for_each(|(a, b)| same_length(a, b))
}
