//! An MSD radix sort: it orders rows by the most significant bits of their keys first.
//!
//! An *item* is a `u64` with one word of a row's key above the row's number, so moving an item moves
//! both, and no two are equal. A *run* is a stretch of items that is in the right place as a whole. A
//! pass finds the run's least and greatest item, takes the leading bits of their difference as the
//! digit, counts the digits and scatters the items by them. Each digit's items are then a shorter
//! run. Since the digit comes from the range, no pass is spent on bits that all items share.
//!
//! A run whose items all tie loads the next word of their keys. A short run is sorted by ranks, with
//! no branch. Where two digits are all that is left of the keys, two stable passes from the low digit
//! (an LSD sort) finish the run. A run outside the wanted window is left as it is, which makes LIMIT
//! and OFFSET a selection.

use std::mem::{MaybeUninit, take};
use std::ops::Range;

use super::SortKeys;
use super::histogram::{DIGIT_BITS, Histogram};
use crate::Result;
use crate::isa::with_lanes;
use crate::memory::{exclusive_prefix_sum, min_max};

/// A run of at most this many items is sorted by counting, for each, the items below it.
const SMALL_RUN: usize = 32;
/// If the window ends within one item in this many, those are set apart and no other is moved.
const FEW_WANTED: usize = 32;

/// A stretch of rows that are in the right place as a whole, but not yet among themselves.
pub(super) struct Run<'a> {
    pub keys: &'a SortKeys<'a>,
    pub items: &'a mut [u64],
    /// As long as `items`.
    pub scratch: &'a mut [MaybeUninit<u64>],
    /// The positions within `items` that must end up in order.
    pub window: Range<usize>,
    /// Which word of the keys the items hold.
    pub level: usize,
}

/// The bits of an item that one pass sorts by.
#[derive(Clone, Copy)]
struct Digit {
    least: u64,
    shift: u32,
    values: usize,
    /// Whether items with one digit tie on all of their keys.
    is_last: bool,
}

impl Digit {
    #[inline(always)]
    fn of(self, item: u64) -> usize {
        ((item - self.least) >> self.shift) as usize
    }
}

impl Run<'_> {
    /// Sorts it on this thread.
    pub fn sort(self) {
        // A stack, since long equal keys would recurse deeply.
        let (isa, mut pending, mut offsets) = (self.keys.isa, vec![self], Vec::new());
        with_lanes!(isa, |_| while let Some(run) = pending.pop() {
            run.step(&mut offsets, &mut pending);
        });
    }

    /// Does one pass on the pool's threads, and gives the runs that are left to sort. A pass that
    /// only picks a few items out stays on this thread.
    pub fn split(self) -> Result<Vec<Self>> {
        let (isa, pool, len) = (self.keys.isa, self.keys.pool, self.items.len());
        let mut runs = Vec::new();
        if len <= SMALL_RUN || self.window.end <= len / FEW_WANTED {
            with_lanes!(isa, |_| self.step(&mut Vec::new(), &mut runs));
            return Ok(runs);
        }
        let parts = self.items.chunks(pool.part_len());
        let ends = pool.map(len, parts, |items| with_lanes!(isa, |_| min_max(items)))?;
        let ends = ends.into_iter().flatten().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let Some(digit) = ends.and_then(|ends| self.digit(ends)) else {
            if let Some(run) = self.descend() {
                pool.update(run.items, |_, items| run.keys.load_words(run.level, items))?;
                runs.push(run);
            }
            return Ok(runs);
        };
        let mut histogram =
            Histogram::new(pool, len, &Vec::from_iter(0..digit.values), |part, counts| {
                count(&self.items[part], |item| digit.of(item), counts);
                Ok(())
            })?;
        // SAFETY: these digits were counted, and so every slot of `scratch` is written.
        let moved = unsafe {
            histogram.scatter(
                self.items,
                move |item| digit.of(item),
                |_, item| item,
                self.scratch,
            )?;
            self.scratch.assume_init_ref()
        };
        pool.update(self.items, |part, items| items.copy_from_slice(&moved[part]))?;
        with_lanes!(isa, |_| self.cut(digit, &histogram.ends, &mut runs));
        Ok(runs)
    }

    /// [`split`](Self::split) on this thread, with no allocation.
    #[inline(always)]
    fn step(mut self, offsets: &mut Vec<u32>, runs: &mut Vec<Self>) {
        if self.items.len() <= SMALL_RUN {
            return self.finish_small();
        }
        let Some(ends) = min_max(self.items) else { return };
        let Some(digit) = self.digit(ends) else {
            if let Some(run) = self.descend() {
                run.keys.load_words(run.level, run.items);
                runs.push(run);
            }
            return;
        };
        if let Some(low) = self.last_digit_after(digit) {
            // Each pass keeps the order of ties, so the low digit goes first and no run is left.
            let low_of = |item| low.of(item) & (low.values - 1);
            starts(self.items, (low.values, low_of), offsets);
            // SAFETY: the offsets are those of these items' digits.
            let moved = unsafe { scatter(self.items, low_of, offsets, self.scratch) };
            starts(moved, (digit.values, |item| digit.of(item)), offsets);
            for item in moved {
                let offset = &mut offsets[digit.of(*item)];
                self.items[*offset as usize] = *item;
                *offset += 1;
            }
            return;
        }
        starts(self.items, (digit.values, |item| digit.of(item)), offsets);
        let wanted = offsets.partition_point(|start| (*start as usize) < self.window.end);
        if offsets.get(wanted).is_some_and(|end| *end as usize <= self.items.len() / FEW_WANTED) {
            self.keep_front(move |item| digit.of(item) < wanted);
            return runs.push(self);
        }
        // SAFETY: the offsets are those of these items' digits.
        let moved = unsafe { scatter(self.items, |item| digit.of(item), offsets, self.scratch) };
        self.items.copy_from_slice(moved);
        self.cut(digit, offsets, runs);
    }

    /// The rest of the keys after `digit`, if one more pass over the whole run sorts by that. It beats
    /// sorting a short run for each value of `digit`. Its digits are those modulo its `values`.
    #[inline(always)]
    fn last_digit_after(&self, digit: Digit) -> Option<Digit> {
        let (bits, len) = (digit.shift - self.keys.row_bits, self.items.len());
        let suits = (1..=DIGIT_BITS.min(len.ilog2())).contains(&bits)
            && self.window.end.min(len).saturating_sub(self.window.start) > len / 2
            && !self.keys.continues_after(self.level);
        suits.then(|| Digit { shift: self.keys.row_bits, values: 1 << bits, ..digit })
    }

    /// The digit for items from `least` to `greatest`, unless they all tie on this word.
    #[inline(always)]
    fn digit(&self, (least, greatest): (u64, u64)) -> Option<Digit> {
        let row_bits = self.keys.row_bits;
        let span = (greatest >> row_bits) - (least >> row_bits);
        // About eight items to a bucket, unless one pass can finish the word.
        let (span_bits, length_bits) = (span.checked_ilog2()? + 1, self.items.len().ilog2());
        let finishes = span_bits <= length_bits.min(DIGIT_BITS);
        let bits = if finishes { span_bits } else { (length_bits - 2).min(DIGIT_BITS) };
        Some(Digit {
            least: least >> row_bits << row_bits,
            shift: row_bits + span_bits - bits,
            values: (span >> (span_bits - bits)) as usize + 1,
            is_last: finishes && !self.keys.continues_after(self.level),
        })
    }

    /// Cuts items that are in the order of `digit` into the runs that are left to sort.
    #[inline(always)]
    fn cut(mut self, digit: Digit, ends: &[u32], runs: &mut Vec<Self>) {
        if digit.is_last {
            return;
        }
        let mut start = 0;
        for end in ends {
            let mut bucket = self.take_front((*end - start) as usize);
            start = *end;
            match bucket.items.len() {
                _ if bucket.window.is_empty() => {}
                ..=1 => {}
                2..=SMALL_RUN => bucket.finish_small(),
                _ => runs.push(bucket),
            }
        }
    }

    /// Moves the few items that `belong` to the front, and makes them the whole run.
    #[inline(always)]
    fn keep_front(&mut self, belongs: impl Fn(u64) -> bool) {
        let (items, mut kept) = (&mut *self.items, 0);
        for index in 0..items.len() {
            if belongs(items[index]) {
                items.swap(kept, index);
                kept += 1;
            }
        }
        *self = self.take_front(kept);
    }

    #[inline(always)]
    fn take_front(&mut self, len: usize) -> Self {
        let (items, scratch);
        (items, self.items) = take(&mut self.items).split_at_mut(len);
        (scratch, self.scratch) = take(&mut self.scratch).split_at_mut(len);
        let Range { start, end } = self.window;
        self.window = start.saturating_sub(len)..end.saturating_sub(len);
        Self { items, scratch, window: start..end.min(len), ..*self }
    }

    /// The run at the next word of its keys, if they have one. Its items are still to be loaded.
    #[inline(always)]
    fn descend(self) -> Option<Self> {
        let row = |item: &u64| (item & self.keys.row_mask()) as usize;
        let level = self.keys.level_of_difference(self.level + 1, self.items.iter().map(row));
        self.keys.has_word(level, row(&self.items[0])).then_some(Self { level, ..self })
    }

    #[inline(always)]
    fn finish_small(&mut self) {
        match self.items.len() {
            ..=8 => sort_by_rank::<8>(self.items),
            9..=16 => sort_by_rank::<16>(self.items),
            _ => sort_by_rank::<SMALL_RUN>(self.items),
        }
        let (keys, level) = (self.keys, self.level);
        if keys.continues_after(level) {
            for ties in self
                .items
                .chunk_by_mut(|a, b| (a ^ b) >> keys.row_bits == 0)
                .filter(|ties| ties.len() > 1)
            {
                keys.sort_ties(ties, level);
            }
        }
    }
}

#[inline(always)]
fn count(items: &[u64], digit: impl Fn(u64) -> usize, counts: &mut [u32]) {
    for item in items {
        counts[digit(*item)] += 1;
    }
}

/// For each of a digit's `values`, how many items have a lesser one.
#[inline(always)]
fn starts(items: &[u64], (values, digit): (usize, impl Fn(u64) -> usize), offsets: &mut Vec<u32>) {
    offsets.clear();
    offsets.resize(values, 0);
    let offsets = &mut offsets[..];
    count(items, digit, offsets);
    exclusive_prefix_sum(offsets);
}

/// The items in the order of their digits. Each offset moves to its digit's end.
///
/// # Safety
/// `offsets` are the [`starts`] of these items and this digit, and `out` is as long as `items`.
#[inline(always)]
unsafe fn scatter<'a>(
    items: &[u64],
    digit: impl Fn(u64) -> usize,
    offsets: &mut [u32],
    out: &'a mut [MaybeUninit<u64>],
) -> &'a [u64] {
    for item in items {
        let offset = &mut offsets[digit(*item)];
        out[*offset as usize].write(*item);
        *offset += 1;
    }
    // SAFETY: the offsets share out the slots, so each was written.
    unsafe { out.assume_init_ref() }
}

/// Puts each item at the number of items below it, which is a few vector comparisons and no branch.
/// Items are distinct, since their rows are.
#[inline(always)]
fn sort_by_rank<const LANES: usize>(items: &mut [u64]) {
    let (mut lanes, mut ranks) = ([0; LANES], [0_usize; LANES]);
    for (index, lane) in lanes.iter_mut().enumerate() {
        *lane = if index < items.len() { items[index] } else { u64::MAX };
    }
    for item in items.iter() {
        for (rank, lane) in ranks.iter_mut().zip(&lanes) {
            *rank += usize::from(item < lane);
        }
    }
    for (rank, lane) in ranks.iter().zip(&lanes).take(items.len()) {
        items[*rank] = *lane;
    }
}

impl SortKeys<'_> {
    /// Gives each item its row's word at `level`.
    #[inline(always)]
    fn load_words(&self, level: usize, items: &mut [u64]) {
        let mask = self.row_mask();
        for item in items {
            *item = self.word(level, (*item & mask) as usize) << self.row_bits | *item & mask;
        }
    }

    /// Sorts a few items that tie up to `level` by the rest of their keys.
    fn sort_ties(&self, items: &mut [u64], level: usize) {
        let row = |item: &u64| (item & self.row_mask()) as usize;
        items.sort_unstable_by(|a, b| self.compare_after(level, row(a), row(b)));
    }

    /// The order of two rows that tie up to `level`.
    pub(super) fn compare_after(&self, level: usize, a: usize, b: usize) -> std::cmp::Ordering {
        let later = self.levels.get(level + 1..).unwrap_or_default();
        let by_words = later.iter().map(|words| words[a]).cmp(later.iter().map(|words| words[b]));
        by_words.then_with(|| self.tail_from(level, a).cmp(self.tail_from(level, b)))
    }
}
