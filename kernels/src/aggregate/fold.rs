//! The loops that fold values into accumulators, written once for every aggregate.

use crate::codes::Code;
use crate::lanes::{BLOCK, Blocks, Lanes, block_of};
use crate::memory::prefetch;

/// The most groups that [`replicated`] takes, so that a byte indexes its copies without a check.
pub(super) const REPLICATED_GROUPS: usize = 256;
/// Enough copies to hide the latency of an add through memory.
const COPIES: usize = 4;
/// The rows that [`in_registers`] passes over once for each group; they stay in the L1 cache.
const STRIP: usize = 1024;
/// Accumulators beyond this many bytes miss the L2 cache, and are prefetched.
const CACHED_BYTES: usize = 1 << 20;
const PREFETCH_ROWS: usize = 48;

/// An associative and commutative operation with an identity.
pub(super) trait Fold {
    type Value: Copy;
    const IDENTITY: Self::Value;

    fn merge(a: Self::Value, b: Self::Value) -> Self::Value;

    #[inline(always)]
    fn update(state: &mut Self::Value, value: Self::Value) {
        *state = Self::merge(*state, value);
    }
}

macro_rules! folds {
    ($($name:ident: $value:ty = $identity:expr, $merge:expr;)*) => {$(
        pub(super) struct $name;

        impl Fold for $name {
            type Value = $value;
            const IDENTITY: $value = $identity;

            #[inline(always)]
            fn merge(a: $value, b: $value) -> $value {
                $merge(a, b)
            }
        }
    )*};
}

folds! {
    Count: u32 = 0, u32::wrapping_add;
    Sum: i64 = 0, i64::wrapping_add;
    WideSum: i128 = 0, i128::wrapping_add;
    FloatSum: f64 = 0.0, std::ops::Add::add;
    Min: i64 = i64::MAX, i64::min;
    Max: i64 = i64::MIN, i64::max;
}

/// One masked pass over the rows for each group, with the accumulator in vector registers.
#[inline(always)]
pub(super) fn in_registers<F: Fold, C: Code>(
    ids: &[C],
    values: &[F::Value],
    states: &mut [F::Value],
) {
    const WIDTH: usize = 32;
    for (ids, values) in ids.chunks(STRIP).zip(values.chunks(STRIP)) {
        let ((ids, last_ids), (values, last_values)) =
            (ids.as_chunks::<WIDTH>(), values.as_chunks::<WIDTH>());
        for (group, state) in states.iter_mut().enumerate() {
            let group = C::truncate(group as u32);
            let mut partial = [F::IDENTITY; WIDTH];
            for (ids, values) in ids.iter().zip(values) {
                for lane in 0..WIDTH {
                    let value = values[lane];
                    F::update(
                        &mut partial[lane],
                        if ids[lane] == group { value } else { F::IDENTITY },
                    );
                }
            }
            for value in partial {
                F::update(state, value);
            }
        }
        for (id, value) in last_ids.iter().zip(last_values) {
            F::update(&mut states[id.index()], *value);
        }
    }
}

/// Counts by comparing a block with each group. There are at most 256 groups.
#[inline(always)]
pub(super) fn count_in_registers<C: Code>(lanes: impl Lanes, ids: &[C], counts: &mut [u32]) {
    let mut strip = [[0; BLOCK]; STRIP / BLOCK];
    for ids in ids.chunks(STRIP) {
        let (blocks, mut uncounted) = (Blocks::new(ids), ids.len() as u32);
        for (index, bytes) in strip.iter_mut().enumerate() {
            let block = blocks.get(index);
            *bytes = if index * BLOCK < ids.len() {
                block_of(|row| block[row].index() as u8)
            } else {
                [0; BLOCK]
            };
        }
        // Group 0 gets the rows that are left, which saves a pass and keeps the padding out.
        for (group, count) in counts.iter_mut().enumerate().skip(1) {
            let mut found = 0;
            for bytes in &strip {
                found += lanes.mask_where(|row| bytes[row] == group as u8).count_ones();
            }
            Count::update(count, found);
            uncounted -= found;
        }
        Count::update(&mut counts[0], uncounted);
    }
}

/// Spreads neighbouring rows over copies of the accumulators, so that a run of one group does not
/// wait for its own stores. There are at most [`REPLICATED_GROUPS`] groups.
#[inline(always)]
pub(super) fn replicated<F: Fold, C: Code>(
    ids: &[C],
    value: impl Fn(usize) -> F::Value,
    states: &mut [F::Value],
) {
    let mut copies = [[F::IDENTITY; COPIES]; REPLICATED_GROUPS];
    let (fours, rest) = ids.as_chunks::<COPIES>();
    for (index, four) in fours.iter().enumerate() {
        for copy in 0..COPIES {
            F::update(
                &mut copies[four[copy].index() % REPLICATED_GROUPS][copy],
                value(index * COPIES + copy),
            );
        }
    }
    for (copy, id) in rest.iter().enumerate() {
        F::update(
            &mut copies[id.index() % REPLICATED_GROUPS][copy],
            value(fours.len() * COPIES + copy),
        );
    }
    for (state, copies) in states.iter_mut().zip(&copies) {
        *state = copies.iter().copied().fold(*state, F::merge);
    }
}

/// Updates each row's accumulator in place. This is scalar: a SIMD scatter has to resolve rows of
/// one group first, which costs more than it saves.
///
/// # Safety
/// Every id indexes `states`.
#[inline(always)]
pub(super) unsafe fn dense<F: Fold, C: Code>(
    ids: &[C],
    value: impl Fn(usize) -> F::Value,
    states: &mut [F::Value],
) {
    let mut done = 0;
    if size_of_val(states) > CACHED_BYTES {
        for (row, (id, ahead)) in ids.iter().zip(ids.iter().skip(PREFETCH_ROWS)).enumerate() {
            prefetch(states, ahead.index());
            // SAFETY: the caller's promise.
            F::update(unsafe { states.get_unchecked_mut(id.index()) }, value(row));
        }
        done = ids.len().saturating_sub(PREFETCH_ROWS);
    }
    for (row, id) in ids.iter().enumerate().skip(done) {
        // SAFETY: the caller's promise.
        F::update(unsafe { states.get_unchecked_mut(id.index()) }, value(row));
    }
}
