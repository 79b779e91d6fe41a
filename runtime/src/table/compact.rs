//! Sealing the tail, joining small segments and dropping deleted rows.
//!
//! Writers do all of it, between their writes. They encode while readers go on, and lock them out
//! only to swap the result in.

use std::ops::Range;

use itertools::Itertools;
use sigla_kernels::Isa;

use super::encode::{self, Encoder};
use super::handle::Table;
use super::load::{batch_of, runs};
use super::state::{NewRows, OnDuplicate, State};
use super::store::Sealed;
use crate::Result;
use crate::exec::Control;
use crate::exec::Threads;
use crate::vector::{Segment, Selection};

/// How many keys are pointed at their moved rows before lookups get a turn.
const KEYS_PER_LOCK: usize = 256;

pub(super) fn seal_tail(table: &Table) -> Result<()> {
    let (tail, encoder) = {
        let state = table.state();
        (state.store.tail().batches.clone(), table.encoder(state.store.segments()))
    };
    if !tail.is_empty() {
        let pieces = tail.iter().map(AsRef::as_ref).collect_vec();
        let segment = encoder.segment(&pieces, &Threads::Caller)?;
        let mut state = table.state_mut();
        state.store.seal_tail(segment)?;
        state.advance();
    }
    Ok(())
}

/// Rewrites segments until none is wasteful, and few are small.
pub(super) fn as_needed(table: &Table, control: &Control) -> Result<()> {
    loop {
        let (positions, run, encoder) = {
            let state = table.state();
            let segments = state.store.segments().collect_vec();
            let Some(positions) = next_run(&segments, table.config.segment_rows) else {
                return Ok(());
            };
            let others = segments[..positions.start].iter().chain(&segments[positions.end..]);
            let run = segments[positions.clone()].iter().copied().cloned().collect_vec();
            (positions, run, table.encoder(others.copied()))
        };
        control.check()?;
        let segment = rewrite(&encoder, &run, table.config.writer_threads())?;
        let slot = segment.map(|segment| move_rows(table, segment)).transpose()?;
        let mut state = table.state_mut();
        state.store.splice(positions, slot);
        state.stamp.epoch += u64::from(run.iter().any(|sealed| sealed.rows.live.is_some()));
        state.advance();
    }
}

/// Neighbours that should become one segment.
///
/// A run takes in the segment before it unless that is at least twice as large. Sizes then fall
/// off as the digits of a binary counter do, so a row is rewritten only a few times before its
/// segment is full.
fn next_run(segments: &[&Sealed], segment_rows: usize) -> Option<Range<usize>> {
    (0..segments.len()).rev().find_map(|last| {
        let (mut first, mut total) = (last, segments[last].size);
        while let Some(before) = first.checked_sub(1).map(|position| segments[position].size)
            && before.rows < 2 * total.rows
            && let Some(joined) = total.join(before, segment_rows)
        {
            (first, total) = (first - 1, joined);
        }
        (first < last || segments[last].is_wasteful()).then_some(first..last + 1)
    })
}

/// The live rows of `run` as one segment, if there are any.
fn rewrite(encoder: &Encoder, run: &[Sealed], threads: &Threads) -> Result<Option<Segment>> {
    let live_rows = |isa: Isa, sealed: &Sealed| {
        let batch = batch_of(&sealed.rows.segment);
        match &sealed.rows.live {
            Some(mask) => batch.pick(isa.into(), &Selection::Mask { start: 0, mask }),
            None => Ok(batch),
        }
    };
    let run = run.iter().filter(|sealed| sealed.size.rows > 0);
    let pieces: Vec<_> = run.map(|sealed| live_rows(encoder.isa, sealed)).try_collect()?;
    let pieces = pieces.iter().collect_vec();
    (!pieces.is_empty()).then(|| encoder.segment(&pieces, threads)).transpose()
}

/// Places a segment of copied rows, and points their keys at it. Meanwhile a lookup may find
/// either copy of a row, and they are equal.
fn move_rows(table: &Table, segment: Segment) -> Result<usize> {
    let slot = table.state_mut().store.place(segment)?;
    if table.definition.primary_key.is_empty() {
        return Ok(slot);
    }
    let ids = table.state().store.ids_of(slot);
    for start in ids.clone().step_by(KEYS_PER_LOCK) {
        let State { store, index, .. } = &mut *table.state_mut();
        if let Some(index) = index {
            (start..ids.end)
                .take(KEYS_PER_LOCK)
                .try_for_each(|id| index.link(store, id).map(drop))?;
        }
    }
    Ok(slot)
}

/// Rewrites every segment, so that the table is as a bulk load of its live rows would leave it.
pub(super) fn fully(table: &Table, control: &Control) -> Result<()> {
    seal_tail(table)?;
    let (config, encoder) = (&table.config, table.encoder(std::iter::empty()));
    let old = table.state().store.segments().cloned().collect_vec();
    let runs = runs(old, |sealed| sealed.size, config.segment_rows);
    let threads = config.writer_threads();
    let segments = threads.map(runs, |run| {
        control.check()?;
        rewrite(&encoder, &run, &Threads::Caller)
    })?;
    let mut segments = segments.into_iter().flatten().collect_vec();
    encode::share(&encoder, &mut segments, threads, control)?;

    let mut next = State::new(&table.definition, config);
    next.apply(&table.definition, &[], NewRows::Many(segments), OnDuplicate::Fail)?;
    control.check()?;
    let mut state = table.state_mut();
    (next.stamp, next.is_retired) = (state.stamp, state.is_retired);
    next.stamp.epoch += 1;
    next.advance();
    std::mem::swap(&mut *state, &mut next);
    Ok(())
}
