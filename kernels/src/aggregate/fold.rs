//! The loops that fold values into accumulators, written once for every aggregate.
//!
//! The plain loop, `states[id] += value`, adds through memory, and a row waits for the last one of
//! its group. With few groups that is most rows. So there are three loops:
//! - [`in_registers`] makes a masked vector pass for each group, and stores nothing meanwhile.
//! - [`replicated`] sends neighbouring rows to different copies of the accumulators, merged at the
//!   end.
//! - [`dense`] is the plain loop, for groups so many that rows seldom meet. It prefetches large
//!   arrays.
//!
//! The first two reorder the rows, which is why a [`Fold`] is associative and commutative.

use std::hint::select_unpredictable;

use super::ahead::ReadAhead;
use crate::codes::Code;
use crate::lanes::BLOCK;
use crate::prefetch::prefetch_to_l2;

/// The most groups that [`replicated`] takes, so that a byte indexes its copies without a check.
pub(crate) const REPLICATED_GROUPS: usize = 256;
/// Enough copies to hide the latency of an add through memory.
pub(crate) const COPIES: usize = 4;
/// The rows that [`in_registers`] passes over once for each group; they stay in the L1 cache.
const STRIP: usize = 1024;

/// Accumulators beyond this many bytes miss the L2 cache, and are prefetched.
const CACHED_BYTES: usize = 1 << 20;
/// How far ahead of its update such an accumulator is asked for.
const PREFETCH_ROWS: usize = 64;

/// An associative and commutative operation with an identity.
pub(super) trait Fold {
    type Value: Copy;
    const IDENTITY: Self::Value;

    fn merge(a: Self::Value, b: Self::Value) -> Self::Value;

    #[inline(always)]
    fn update(state: &mut Self::Value, value: Self::Value) {
        *state = Self::merge(*state, value);
    }

    /// Merges the values whose id is `wanted`, in a loop that the compiler vectorizes.
    #[inline(always)]
    fn total<C: Code>(
        ids: &[C],
        values: &[Self::Value],
        wanted: impl Fn(C) -> bool,
    ) -> Self::Value {
        let mut total = Self::IDENTITY;
        for (&id, &value) in ids.iter().zip(values) {
            Self::update(&mut total, if wanted(id) { value } else { Self::IDENTITY });
        }
        total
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
    Min: i64 = i64::MAX, i64::min;
    Max: i64 = i64::MIN, i64::max;
}

pub(super) struct FloatSum;

impl Fold for FloatSum {
    type Value = f64;
    const IDENTITY: f64 = 0.0;

    #[inline(always)]
    fn merge(a: f64, b: f64) -> f64 {
        a + b
    }

    /// The compiler may not reorder float additions, so the lanes are written out. For integers
    /// that would backfire: it vectorizes across the outer loop, with gathers.
    #[inline(always)]
    fn total<C: Code>(ids: &[C], values: &[f64], wanted: impl Fn(C) -> bool) -> f64 {
        const LANES: usize = 32;
        let term = |id: C, value: f64| if wanted(id) { value } else { 0.0 };
        let (ids, last_ids) = ids.as_chunks::<LANES>();
        let (values, last_values) = values.as_chunks::<LANES>();
        let mut partial = [0.0; LANES];
        for (ids, values) in ids.iter().zip(values) {
            for lane in 0..LANES {
                partial[lane] += term(ids[lane], values[lane]);
            }
        }
        let last = last_ids.iter().zip(last_values).map(|(id, value)| term(*id, *value));
        partial.into_iter().chain(last).sum()
    }
}

/// One masked pass over the rows for each group, with the accumulator in vector registers.
#[inline(always)]
pub(super) fn in_registers<F: Fold, C: Code>(
    ids: &[C],
    values: &[F::Value],
    states: &mut [F::Value],
    mut ahead: ReadAhead<'_>,
) {
    if let [state] = states {
        return F::update(state, F::total(ids, values, |_| true));
    }
    for (ids, values) in ids.chunks(STRIP).zip(values.chunks(STRIP)) {
        ahead.advance(STRIP / BLOCK);
        for (group, state) in states.iter_mut().enumerate() {
            let group = C::truncate(group as u32);
            F::update(state, F::total(ids, values, |id| id == group));
        }
    }
}

/// Copies of the accumulators of at most [`REPLICATED_GROUPS`] groups. Neighbouring rows go to
/// different ones, so that a run of one group does not wait for its own stores.
///
/// Each is a little longer than it need be. A load waits for a store that is a multiple of 4 KiB away.
pub(super) struct Replicas<F: Fold>([[F::Value; REPLICATED_GROUPS + 8]; COPIES]);

impl<F: Fold> Replicas<F> {
    #[inline(always)]
    pub fn new() -> Self {
        Self([[F::IDENTITY; _]; _])
    }

    #[inline(always)]
    pub fn add<C: Code>(
        &mut self,
        ids: &[C],
        value: impl Fn(usize) -> F::Value,
        ahead: &mut ReadAhead<'_>,
    ) {
        for_each_id(
            ids,
            ahead,
            #[inline(always)]
            |row, id| F::update(&mut self.0[row % COPIES][id % REPLICATED_GROUPS], value(row)),
        );
    }

    /// One of the copies, for another loop to add to.
    pub fn first(&mut self) -> &mut [F::Value] {
        &mut self.0[0]
    }

    #[inline(always)]
    pub fn total(&self, group: usize) -> F::Value {
        self.0.iter().map(|copy| copy[group]).fold(F::IDENTITY, F::merge)
    }
}

/// Folds through [`Replicas`].
#[inline(always)]
pub(super) fn replicated<F: Fold, C: Code>(
    ids: &[C],
    value: impl Fn(usize) -> F::Value,
    states: &mut [F::Value],
    mut ahead: ReadAhead<'_>,
) {
    let mut replicas = Replicas::<F>::new();
    replicas.add(ids, value, &mut ahead);
    for (group, state) in states.iter_mut().enumerate() {
        F::update(state, replicas.total(group));
    }
}

/// Updates each row's accumulator in place. This is scalar: a SIMD scatter has to resolve rows of
/// one group first, which costs more than it saves. A group that has most of the rows gets copies of
/// its accumulator, as in [`replicated`].
///
/// # Safety
/// Every id indexes `states`.
#[inline(always)]
pub(super) unsafe fn dense<F: Fold, C: Code>(
    ids: &[C],
    value: impl Fn(usize) -> F::Value,
    states: &mut [F::Value],
    mut ahead: ReadAhead<'_>,
) {
    if let Some(hot) = hot_id(ids) {
        let mut copies = [F::IDENTITY; COPIES];
        for_each_id(
            ids,
            &mut ahead,
            #[inline(always)]
            |row, id| {
                // SAFETY: the caller's promise.
                let own = unsafe { states.get_unchecked_mut(id) };
                F::update(
                    select_unpredictable(id == hot, &mut copies[row % COPIES], own),
                    value(row),
                );
            },
        );
        states[hot] = copies.into_iter().fold(states[hot], F::merge);
        return;
    }
    let coming = match ids.get(PREFETCH_ROWS..) {
        Some(coming) if size_of_val(states) > CACHED_BYTES => coming,
        _ => &[],
    };
    let (early, late) = ids.split_at(coming.len());
    for_each_id(
        early,
        &mut ahead,
        #[inline(always)]
        |row, id| {
            // SAFETY: `coming` is as long as `early`.
            prefetch_to_l2(states, unsafe { coming.get_unchecked(row) }.index());
            // SAFETY: the caller's promise.
            F::update(unsafe { states.get_unchecked_mut(id) }, value(row));
        },
    );
    for_each_id(
        late,
        &mut ahead,
        #[inline(always)]
        |row, id| {
            // SAFETY: the caller's promise.
            F::update(unsafe { states.get_unchecked_mut(id) }, value(early.len() + row));
        },
    );
}

/// The id of most of the first rows, if there is one.
#[inline(always)]
fn hot_id<C: Code>(ids: &[C]) -> Option<usize> {
    let sample = ids.first_chunk::<BLOCK>()?;
    let times = |id: C| sample.iter().fold(0_u8, |times, other| times + u8::from(*other == id));
    let is_hot = |id: &&C| usize::from(times(**id)) > BLOCK / 2;
    // It is nearly sure to be among the first few.
    sample[..8].iter().find(is_hot).map(|id| id.index())
}

/// [`dense`] for counts of one byte. Adds an id to `wrapped` each time its count goes back to 0.
///
/// # Safety
/// Every id indexes `counts`.
#[inline(always)]
pub(super) unsafe fn count_in_bytes<C: Code>(
    ids: &[C],
    counts: &mut [u8],
    wrapped: &mut Vec<u32>,
    mut ahead: ReadAhead<'_>,
) {
    #[cold]
    #[inline(never)]
    fn carry(wrapped: &mut Vec<u32>, id: usize) {
        wrapped.push(id as u32);
    }
    for_each_id(
        ids,
        &mut ahead,
        #[inline(always)]
        |_, id| {
            // SAFETY: the caller's promise.
            let count = unsafe { counts.get_unchecked_mut(id) };
            *count = count.wrapping_add(1);
            if *count == 0 {
                carry(wrapped, id);
            }
        },
    );
}

/// Gives `visit` each row and its id, eight rows to a turn of the loop. Ids are loaded a word at a
/// time, which leaves more of the CPU's loads to the accumulators.
#[inline(always)]
fn for_each_id<C: Code>(ids: &[C], ahead: &mut ReadAhead<'_>, mut visit: impl FnMut(usize, usize)) {
    let (blocks, rest) = ids.as_chunks::<BLOCK>();
    let (per_word, bits) = (8 / size_of::<C>(), 8 * size_of::<C>());
    for (block, ids) in blocks.iter().enumerate() {
        ahead.advance(1);
        for (turn, eight) in ids.as_chunks::<8>().0.iter().enumerate() {
            let words = bytemuck::cast_slice::<C, [u8; 8]>(eight);
            for (index, word) in words.iter().enumerate() {
                let word = u64::from_le_bytes(*word);
                for at in 0..per_word {
                    let id = C::truncate((word >> (at * bits)) as u32);
                    visit(BLOCK * block + 8 * turn + index * per_word + at, id.index());
                }
            }
        }
    }
    for (at, id) in rest.iter().enumerate() {
        visit(BLOCK * blocks.len() + at, id.index());
    }
}
