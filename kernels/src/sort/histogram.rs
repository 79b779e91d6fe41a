//! One pass of a parallel counting sort: a histogram, its prefix sum, and a scatter.
//!
//! Each part of the rows counts its own digits. The prefix sum goes through the digits in order, and
//! within each digit through the parts, which gives every part a stretch of its own for every digit.
//! So threads then move their rows with no lock, and rows with one digit keep their order.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use crate::pool::stretches;
use crate::prefetch::prefetch;
use crate::{Pool, Result};

/// Up to this many bits, the lines being written stay in the L2 cache however many rows there are.
pub(super) const DIGIT_BITS: u32 = 11;
/// The rows whose places are all found before any of them is moved.
const STRIP: usize = 128;

/// Where each row goes, by its digit.
pub(super) struct Histogram<'a> {
    pool: &'a dyn Pool,
    part_len: usize,
    /// For each part and each digit, the place of the first such row.
    starts: Vec<Vec<u32>>,
    /// The place after each digit's rows, in the digits' order.
    pub ends: Vec<u32>,
}

impl<'a> Histogram<'a> {
    /// `order` has each digit once. `count` adds up the digits of some of the `rows` rows.
    pub fn new(
        pool: &'a dyn Pool,
        rows: usize,
        order: &[usize],
        count: impl Fn(Range<usize>, &mut [u32]) -> Result<()> + Sync,
    ) -> Result<Self> {
        // With more digits, parts would write to the same cache lines.
        let part_len =
            if order.len() > 1 << DIGIT_BITS { rows } else { pool.part_len().max(order.len()) };
        let counts = pool.map(rows, stretches(rows, part_len), |part| {
            let mut counts = vec![0; order.len()];
            count(part, &mut counts).map(|()| counts)
        })?;
        let mut starts: Vec<Vec<u32>> = counts.into_iter().collect::<Result<_>>()?;
        let mut total = 0;
        let ends = order.iter().map(|digit| {
            for part in &mut starts {
                total += std::mem::replace(&mut part[*digit], total);
            }
            total
        });
        Ok(Self { ends: ends.collect(), pool, part_len, starts })
    }

    /// For one thread, from the place of each digit's first row. It has no [`ends`](Self::ends).
    #[cfg(feature = "dictionary")]
    pub fn of_one_part(starts: Vec<u32>) -> Self {
        Self {
            pool: &crate::OneThread,
            part_len: usize::MAX,
            starts: vec![starts],
            ends: Vec::new(),
        }
    }

    /// Writes `value(row, key)` to each row's place. Unless this fails, every slot is then written.
    ///
    /// # Safety
    /// `digit` gives the digits that were counted, and there is a key and a slot for each row.
    pub unsafe fn scatter<K: Copy + Sync, V: Send>(
        &mut self,
        keys: &[K],
        digit: impl Fn(K) -> usize + Copy + Sync,
        value: impl Fn(usize, K) -> V + Copy + Sync,
        slots: &mut [MaybeUninit<V>],
    ) -> Result<()> {
        let slots = AtomicPtr::new(slots.as_mut_ptr());
        let parts = stretches(keys.len(), self.part_len).zip(&mut self.starts);
        let moved = self.pool.map(keys.len(), parts, |(part, next)| {
            let (slots, next, digit, value) = (slots.load(Relaxed), &mut next[..], digit, value);
            // A strip's places are all found first. With few digits, a store whose address is still
            // being loaded would hold up the next row's load: over twice as long on Zen 3.
            let mut places = [0; STRIP];
            for (first, keys) in part.clone().step_by(STRIP).zip(keys[part].chunks(STRIP)) {
                for (place, key) in places.iter_mut().zip(keys) {
                    // SAFETY: each digit that was counted has a start.
                    let next = unsafe { next.get_unchecked_mut(digit(*key)) };
                    (*place, *next) = (*next, *next + 1);
                }
                for (index, (place, key)) in places.iter().zip(keys).enumerate() {
                    // SAFETY: the counts share out the slots, so this one is this row's alone.
                    let slot = unsafe { &mut *slots.add(*place as usize) };
                    slot.write(value(first + index, *key));
                    // The CPU follows only a few streams by itself. For 1,000 digits on Zen 3, asking
                    // for the digit's next slot takes a third off the pass.
                    prefetch(std::slice::from_ref(slot), 1);
                }
            }
        });
        moved.map(drop)
    }
}
