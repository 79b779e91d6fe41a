//! Folds any span of some values in constant time, for an operation that has no inverse.
//!
//! Values come in blocks. Each has its fold from its block's start, and to its end. The whole blocks
//! between two such ends are two entries of a disjoint sparse table: at level `k`, each block has its
//! fold up to or from the nearest odd multiple of `2^k`. No value outside a span enters its fold, so
//! a sum of floats loses nothing to its neighbours.

use arrow_buffer::{ArrowNativeType, ScalarBuffer};
use itertools::Itertools;

use crate::Result;
use crate::exec::{Context, Reservation};
use crate::operators::window::frame::Frames;
use crate::operators::window::in_steps;

/// A span within one block is folded value by value.
const BLOCK: usize = 32;

pub(super) struct Folds<T: ArrowNativeType, F> {
    values: ScalarBuffer<T>,
    prefixes: Vec<T>,
    suffixes: Vec<T>,
    table: Vec<Vec<T>>,
    identity: T,
    operation: F,
}

impl<T: ArrowNativeType, F: Fn(T, T) -> T + Copy> Folds<T, F> {
    pub async fn new(
        values: ScalarBuffer<T>,
        (identity, operation): (T, F),
        memory: &mut Reservation,
        job: &Context,
    ) -> Result<Self> {
        let blocks = values.len().div_ceil(BLOCK);
        let levels = blocks.max(1).ilog2() as usize + 1;
        memory.grow((3 * values.len() + levels * blocks) * size_of::<T>())?;
        let (mut prefixes, mut suffixes) =
            (Vec::with_capacity(blocks * BLOCK), Vec::with_capacity(blocks * BLOCK));
        in_steps(values.len(), job, |step, _| {
            for block in values[step].chunks(BLOCK) {
                let (mut forward, mut backward) = ([identity; BLOCK], [identity; BLOCK]);
                forward[..block.len()].copy_from_slice(block);
                let (own, mut ahead, mut behind) = (forward, identity, identity);
                // Two chains that do not wait for each other.
                for (at, back) in (0..BLOCK).zip((0..BLOCK).rev()) {
                    (ahead, behind) = (operation(ahead, own[at]), operation(behind, own[back]));
                    (forward[at], backward[back]) = (ahead, behind);
                }
                prefixes.extend(forward);
                suffixes.extend(backward);
            }
            Ok(())
        })
        .await?;
        let mut table = vec![Vec::from_iter(suffixes.iter().step_by(BLOCK).copied())];
        for level in 1..levels {
            let mut folds = table[0].clone();
            for (at, half) in folds.chunks_mut(1 << level).enumerate() {
                match at % 2 {
                    0 => scan(half.iter_mut().rev(), identity, operation),
                    _ => scan(half.iter_mut(), identity, operation),
                }
            }
            table.push(folds);
            job.tick().await;
        }
        Ok(Self { values, prefixes, suffixes, table, identity, operation })
    }

    /// The fold of each frame.
    pub fn of(&self, frames: &Frames) -> Vec<T> {
        let (values, prefixes, suffixes) =
            (&self.values[..], &self.prefixes[..], &self.suffixes[..]);
        let (fold, identity) = (self.operation, self.identity);
        // Neighbouring frames mostly have the same blocks between their ends.
        let (mut known, mut between) = ((0, 0), identity);
        let mut folds = vec![identity; frames.spans.len()];
        for (own, span) in folds.iter_mut().zip(&frames.spans) {
            let rows = span.rows();
            let blocks = (rows.start / BLOCK, rows.end.saturating_sub(1) / BLOCK);
            if blocks.0 >= blocks.1 {
                *own = values[rows].iter().copied().fold(identity, fold);
                continue;
            }
            if blocks != known {
                (known, between) = (blocks, self.between(blocks));
            }
            *own = fold(fold(suffixes[rows.start], prefixes[rows.end - 1]), between);
        }
        if frames.ends.is_empty() {
            return folds;
        }
        let ends = [0].into_iter().chain(frames.ends.iter().copied()).tuple_windows();
        ends.map(|(start, end)| folds[start..end].iter().copied().fold(identity, fold)).collect()
    }

    /// The fold of the blocks between these two.
    fn between(&self, (first, last): (usize, usize)) -> T {
        match last - first {
            1 => self.identity,
            2 => self.table[0][first + 1],
            _ => {
                let level = &self.table[((first + 1) ^ (last - 1)).ilog2() as usize];
                (self.operation)(level[first + 1], level[last - 1])
            }
        }
    }
}

/// Replaces each value with the fold of those up to it.
#[inline(always)]
fn scan<'a, T: Copy + 'a>(
    values: impl Iterator<Item = &'a mut T>,
    mut all: T,
    fold: impl Fn(T, T) -> T,
) {
    for value in values {
        all = fold(all, *value);
        *value = all;
    }
}
