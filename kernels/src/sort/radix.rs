//! The radix sort. An item is a word of a row's key above the row's number.

use std::mem::take;
use std::ops::Range;

use super::SortKeys;
use super::counting::{self, DIGIT_BITS, counts_to_offsets};
use crate::isa::with_lanes;
use crate::memory::{collect, extremes, refill};
use crate::{Indices, Isa};

/// A run of at most this many items is sorted by counting, for each, the items below it.
const SMALL_RUN: usize = 32;
/// If the window ends within one item in this many, those are set apart and no other is moved.
const FEW_WANTED: usize = 32;

/// The rows of [`SortKeys`] on their way to order, for a caller that brings its own threads.
#[derive(Debug)]
pub struct Sorter<'a> {
    isa: Isa,
    keys: &'a SortKeys<'a>,
    /// Every row, if a counting sort could order them. Then there are no items.
    counted: Vec<u32>,
    items: Vec<u64>,
    scratch: Vec<u64>,
}

/// A stretch of rows that are in the right place as a whole, but not yet among themselves.
#[derive(Debug)]
pub struct Run<'a> {
    isa: Isa,
    keys: &'a SortKeys<'a>,
    items: &'a mut [u64],
    scratch: &'a mut [u64],
    /// The positions within `items` that must end up in order.
    window: Range<usize>,
    /// Which word of the keys the items hold.
    level: usize,
}

impl<'a> Sorter<'a> {
    /// Prepares the rows. Narrow keys are sorted here already, and leave an empty run.
    pub fn new(isa: Isa, keys: &'a SortKeys<'a>) -> Self {
        if let Some(counted) = counting::sort(keys) {
            return Self { isa, keys, counted, items: Vec::new(), scratch: Vec::new() };
        }
        let (rows, shift) = (0..keys.rows, keys.row_bits);
        let items = with_lanes!(isa, |_| match keys.levels.first() {
            Some(words) =>
                collect(words.iter().zip(rows).map(move |(word, row)| word << shift | row as u64)),
            None => collect(rows.map(|row| keys.word(0, row) << shift | row as u64)),
        });
        Self { isa, keys, counted: Vec::new(), items, scratch: vec![0; keys.rows] }
    }

    /// All rows as one run. Once that is sorted, the positions in `window` hold the right rows, and
    /// those before and after it hold the right rows in some order.
    pub fn run(&mut self, window: Range<usize>) -> Run<'_> {
        Run {
            isa: self.isa,
            keys: self.keys,
            items: &mut self.items,
            scratch: &mut self.scratch,
            window,
            level: 0,
        }
    }

    /// The rows at those of `positions` that exist.
    pub fn rows(&self, positions: Range<usize>) -> Indices {
        let positions = positions.start..positions.end.min(self.keys.rows);
        let (mut rows, mask) = (Indices::default(), self.keys.row_mask());
        // SAFETY: rows and items are only moved, and keep the number that `new` gave them.
        let out = unsafe { rows.reset(self.keys.rows) };
        match self.items.get(positions.clone()) {
            Some(items) => with_lanes!(self.isa, |_| refill(
                out,
                items.iter().map(move |item| (item & mask) as u32)
            )),
            None => out.extend_from_slice(self.counted.get(positions).unwrap_or_default()),
        }
        rows
    }
}

impl<'a> Run<'a> {
    /// How many rows it has.
    pub fn row_count(&self) -> usize {
        self.items.len()
    }

    /// Sorts it.
    pub fn sort(self) {
        // A stack, since long equal keys would recurse deeply.
        let (isa, mut pending, mut offsets) = (self.isa, vec![self], Vec::new());
        with_lanes!(isa, |_| while let Some(run) = pending.pop() {
            run.step(&mut offsets, &mut pending);
        });
    }

    /// Does one pass, and gives the runs that are left to sort, each on any thread.
    pub fn split(self) -> Vec<Self> {
        let mut parts = Vec::new();
        with_lanes!(self.isa, |_| self.step(&mut Vec::new(), &mut parts));
        parts
    }

    #[inline(always)]
    fn step(mut self, offsets: &mut Vec<u32>, parts: &mut Vec<Self>) {
        let row_bits = self.keys.row_bits;
        if self.items.len() <= SMALL_RUN {
            return self.finish_small();
        }
        let Some((least, greatest)) = extremes(self.items) else { return };
        let (least, span) =
            (least >> row_bits << row_bits, (greatest >> row_bits) - (least >> row_bits));
        if span == 0 {
            return self.descend(parts);
        }
        // About eight items to a bucket, unless one pass can finish the word.
        let (span_bits, length_bits) = (span.ilog2() + 1, self.items.len().ilog2());
        let finishes = span_bits <= length_bits.min(DIGIT_BITS);
        let bits = if finishes { span_bits } else { (length_bits - 2).min(DIGIT_BITS) };
        let shift = row_bits + span_bits - bits;
        let digit = move |item: u64| ((item - least) >> shift) as usize;

        offsets.clear();
        offsets.resize(digit(greatest) + 1, 0);
        let offsets = &mut offsets[..];
        for item in self.items.iter() {
            offsets[digit(*item)] += 1;
        }
        counts_to_offsets(&mut *offsets);
        let wanted = offsets.partition_point(|start| (*start as usize) < self.window.end);
        if offsets.get(wanted).is_some_and(|end| *end as usize <= self.items.len() / FEW_WANTED) {
            self.keep_front(move |item| digit(item) < wanted);
            return parts.push(self);
        }
        let (items, scratch) = (&mut *self.items, &mut *self.scratch);
        for item in items.iter() {
            let offset = &mut offsets[digit(*item)];
            scratch[*offset as usize] = *item;
            *offset += 1;
        }
        items.copy_from_slice(scratch);
        if finishes && !self.keys.continues_after(self.level) {
            return;
        }
        let mut start = 0;
        for end in offsets {
            let mut bucket = self.take_front((*end - start) as usize);
            start = *end;
            match bucket.items.len() {
                _ if bucket.window.is_empty() => {}
                ..=1 => {}
                2..=SMALL_RUN => bucket.finish_small(),
                _ => parts.push(bucket),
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

    /// Moves a run whose items all tie on to the next word of their keys.
    #[inline(always)]
    fn descend(self, parts: &mut Vec<Self>) {
        let (keys, level, mask) = (self.keys, self.level + 1, self.keys.row_mask());
        if keys.has_word(level, (self.items[0] & mask) as usize) {
            for item in self.items.iter_mut() {
                *item = keys.word(level, (*item & mask) as usize) << keys.row_bits | *item & mask;
            }
            parts.push(Self { level, ..self });
        }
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
    /// The rows at these positions of the order, found on this thread. Ties come in any order.
    pub fn sort(&self, isa: Isa, window: Range<usize>) -> Indices {
        let mut sorter = Sorter::new(isa, self);
        sorter.run(window.clone()).sort();
        sorter.rows(window)
    }

    /// Sorts a few items that tie up to `level` by the rest of their keys.
    fn sort_ties(&self, items: &mut [u64], level: usize) {
        let later = self.levels.get(level + 1..).unwrap_or_default();
        items.sort_unstable_by(|a, b| {
            let (a, b) = ((a & self.row_mask()) as usize, (b & self.row_mask()) as usize);
            let by_words =
                later.iter().map(|words| words[a]).cmp(later.iter().map(|words| words[b]));
            by_words.then_with(|| self.tail_from(level, a).cmp(self.tail_from(level, b)))
        });
    }
}
