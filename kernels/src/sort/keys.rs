//! Key normalization: several columns as one string of bits that orders as the rows do.
//!
//! Each column becomes an unsigned rank in the fewest bits, with its direction and its NULLs folded
//! in. The bits are cut into words, called *levels*, that leave room for a row number, and a column
//! may straddle two. What has no fixed width follows as each row's *tail* of bytes, from which
//! further words are read only for the rows that still tie.

use crate::codes::{Code, with_slice};
use crate::error::{fits_u32, same_length};
use crate::isa::with_lanes;
use crate::{Codes, Isa, PackedKeys, Pool, Result};

/// The direction of one column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Order {
    /// Whether the greatest value comes first.
    pub descending: bool,
    /// Whether NULL comes before every value.
    pub nulls_first: bool,
}

/// The keys of all rows, built a column at a time, most significant first.
///
/// Once the pool has cancelled the push of a column, the keys give no meaningful order.
#[derive(Clone, Debug)]
pub struct SortKeys<'a> {
    pub(super) isa: Isa,
    pub(super) pool: &'a dyn Pool,
    pub(super) rows: usize,
    pub(super) row_bits: u32,
    /// Each holds a word for every row, of at most `64 - row_bits` bits.
    pub(super) levels: Vec<Vec<u64>>,
    /// How many more bits the last level takes.
    free_bits: u32,
    tails: Vec<&'a [u8]>,
}

impl<'a> SortKeys<'a> {
    /// Keys for `rows` rows that all tie, to be packed and sorted on the threads of `pool`.
    pub fn new(isa: Isa, pool: &'a dyn Pool, rows: usize) -> Result<Self> {
        fits_u32("the number of rows to sort", rows)?;
        let row_bits = PackedKeys::bits_below(rows as u64).max(1);
        Ok(Self { isa, pool, rows, row_bits, levels: Vec::new(), free_bits: 0, tails: Vec::new() })
    }

    /// Appends codes of a sorted dictionary of `values` values. Any other code is NULL.
    pub fn push_codes(&mut self, codes: Codes<'_>, values: usize, order: Order) -> Result<()> {
        let (nullable, values) = (codes.bound() > values, values.min(codes.bound()) as u32);
        let bits = PackedKeys::bits_below(u64::from(values) + u64::from(nullable));
        let (null, first) = if order.nulls_first && nullable { (0, 1) } else { (values, 0) };
        // `!code + values` is `values - 1 - code`.
        let (flip, start) = if order.descending { (u32::MAX, values + first) } else { (0, first) };
        let rank =
            move |code: u32| if code < values { (code ^ flip).wrapping_add(start) } else { null };
        with_slice!(codes, |codes| self
            .push(codes, bits, move |code| rank(code.index() as u32).into()))
    }

    /// Appends integers that lie within `bounds`. A column with NULLs comes after a column of codes
    /// that tells them apart, and has one value in all their rows, which may be out of bounds.
    pub fn push_integers(
        &mut self,
        values: &[i64],
        bounds: (i64, i64),
        descending: bool,
    ) -> Result<()> {
        let span = bounds.1.abs_diff(bounds.0);
        let (flip, start) = if descending { (-1, !bounds.1) } else { (0, bounds.0) };
        let rank = move |value: i64| ((value ^ flip).wrapping_sub(start) as u64).min(span);
        self.push(values, u64::BITS - span.leading_zeros(), rank)
    }

    /// Breaks the ties that every other column leaves by these bytes, such as arrow-row's. No
    /// row's bytes may be a proper prefix of another's.
    pub fn set_tails(&mut self, mut tails: Vec<&'a [u8]>) -> Result<()> {
        same_length(self.rows, tails.len())?;
        let shared = shared_bytes(tails.iter().copied(), 1);
        tails.iter_mut().for_each(|tail| *tail = &tail[shared..]);
        self.tails = tails;
        Ok(())
    }

    /// The words and how many bits they use, if they are the whole of the keys.
    pub(super) fn only_level(&self) -> Option<(&[u64], u32)> {
        match (&self.levels[..], &self.tails[..]) {
            ([words], []) => Some((words, u64::BITS - self.row_bits - self.free_bits)),
            _ => None,
        }
    }

    pub(super) fn row_mask(&self) -> u64 {
        !(u64::MAX << self.row_bits)
    }

    pub(super) fn continues_after(&self, level: usize) -> bool {
        level + 1 < self.levels.len() || !self.tails.is_empty()
    }

    /// The bytes of a tail that make one word.
    #[inline(always)]
    fn tail_bytes(&self) -> usize {
        (u64::BITS - self.row_bits) as usize / 8
    }

    /// The first level from this one at which these rows may differ. Long strings often agree for
    /// many, and one comparison passes them all.
    pub(super) fn level_of_difference(
        &self,
        level: usize,
        rows: impl Iterator<Item = usize>,
    ) -> usize {
        if level < self.levels.len() {
            return level;
        }
        let tails = rows.map(|row| self.tail_from(level, row));
        level + shared_bytes(tails, self.tail_bytes()) / self.tail_bytes()
    }

    #[inline(always)]
    pub(super) fn tail_from(&self, level: usize, row: usize) -> &[u8] {
        let start = level.saturating_sub(self.levels.len()) * self.tail_bytes();
        self.tails.get(row).and_then(|tail| tail.get(start..)).unwrap_or_default()
    }

    pub(super) fn has_word(&self, level: usize, row: usize) -> bool {
        level < self.levels.len() || !self.tail_from(level, row).is_empty()
    }

    #[inline(always)]
    pub(super) fn word(&self, level: usize, row: usize) -> u64 {
        if let Some(words) = self.levels.get(level) {
            return words[row];
        }
        first_word(self.tail_from(level, row)) >> (8 * (size_of::<u64>() - self.tail_bytes()))
    }

    fn push<T: Copy + Sync>(
        &mut self,
        column: &[T],
        mut bits: u32,
        rank: impl Fn(T) -> u64 + Copy + Sync,
    ) -> Result<()> {
        same_length(self.rows, column.len())?;
        let (isa, pool) = (self.isa, self.pool);
        while bits > 0 {
            let last = self.levels.last_mut().filter(|_| self.free_bits > 0);
            let room = if last.is_some() { self.free_bits } else { u64::BITS - self.row_bits };
            let taken = bits.min(room);
            bits -= taken;
            let piece = move |value: &T| rank(*value) >> bits & !(u64::MAX << taken);
            // Even if the pool cancels, no word has more bits than `free_bits` leaves it.
            if let Some(words) = last {
                self.free_bits = room - taken;
                pool.update(words, |part, words| {
                    with_lanes!(isa, move |_| for (word, value) in
                        words.iter_mut().zip(&column[part])
                    {
                        *word = *word << taken | piece(value);
                    })
                })?;
            } else {
                self.levels
                    .push(pool.collect(isa, self.rows, |part| column[part].iter().map(piece))?);
                self.free_bits = room - taken;
            }
        }
        Ok(())
    }
}

/// The first eight bytes as a number that orders as they do, with zeros for any that are missing.
#[inline(always)]
fn first_word(bytes: &[u8]) -> u64 {
    if let Some(eight) = bytes.first_chunk() {
        return u64::from_be_bytes(*eight);
    }
    // Two loads that overlap cover four to seven bytes.
    if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let [first, last] = [first, last].map(|four| u64::from(u32::from_be_bytes(*four)));
        return first << 32 | last << (64 - 8 * bytes.len());
    }
    bytes.iter().rfold(0, |word, byte| word >> 8 | u64::from(*byte) << 56)
}

/// How many bytes all of `tails` start with, or none if that is under `least`.
fn shared_bytes<'a>(mut tails: impl Iterator<Item = &'a [u8]>, least: usize) -> usize {
    let mut shared = tails.next().unwrap_or_default();
    for tail in tails {
        if !tail.starts_with(shared) {
            shared = &shared[..shared.iter().zip(tail).take_while(|(a, b)| a == b).count()];
        }
        if shared.len() < least {
            return 0;
        }
    }
    shared.len()
}
