//! Folds any span of some values in constant time, for an operation that has no inverse.
//!
//! Values come in blocks. Each has its fold from its block's start, and to its end. The whole blocks
//! between two such ends are two entries of a disjoint sparse table: at level `k`, each block has its
//! fold up to or from the nearest odd multiple of `2^k`. No value outside a span enters its fold, so
//! a sum of floats loses nothing to its neighbours.

use arrow_buffer::{ArrowNativeType, ScalarBuffer};

use crate::Result;
use crate::exec::{Context, Reservation};
use crate::operators::window::frame::Span;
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
            (Vec::with_capacity(values.len()), Vec::with_capacity(values.len()));
        in_steps(values.len(), job, |step, _| {
            prefixes.extend_from_slice(&values[step.clone()]);
            suffixes.extend_from_slice(&values[step.clone()]);
            prefixes[step.clone()]
                .chunks_mut(BLOCK)
                .for_each(|it| scan(it.iter_mut(), identity, operation));
            suffixes[step]
                .chunks_mut(BLOCK)
                .for_each(|it| scan(it.iter_mut().rev(), identity, operation));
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

    #[inline(always)]
    pub fn of(&self, spans: &[Span]) -> T {
        spans.iter().fold(self.identity, |all, span| (self.operation)(all, self.of_span(*span)))
    }

    #[inline(always)]
    fn of_span(&self, span: Span) -> T {
        let (rows, fold) = (span.rows(), self.operation);
        let (first, last) = (rows.start / BLOCK, rows.end.saturating_sub(1) / BLOCK);
        if first >= last {
            return self.values[rows].iter().copied().fold(self.identity, fold);
        }
        let ends = fold(self.suffixes[rows.start], self.prefixes[rows.end - 1]);
        match last - first {
            1 => ends,
            2 => fold(ends, self.table[0][first + 1]),
            _ => {
                let level = &self.table[((first + 1) ^ (last - 1)).ilog2() as usize];
                fold(ends, fold(level[first + 1], level[last - 1]))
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
