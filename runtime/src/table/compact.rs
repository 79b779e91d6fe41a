//! Sealing the tail, joining small segments and dropping deleted rows.
//!
//! Writers do all of it, between their writes. They encode while readers go on, and lock them out
//! only to swap the result in.
//!
//! A rewrite needs room for its result before it frees anything. When the tables' budget has none,
//! small segments stay as they are, but one that is mostly deleted overdraws it, one at a time.

use std::ops::Range;

use itertools::Itertools;

use super::budget::Budget;
use super::encode::{self, Encoder};
use super::handle::Table;
use super::index::{GrowthLimits, Index};
use super::load::{batch_of, runs};
use super::segment::Segment;
use super::state::{Change, NewRows, OnDuplicate, OnFailure, State};
use super::store::Sealed;
use crate::exec::{Control, Threads};
use crate::vector::{Selection, Vector};
use crate::{Error, Result};

/// How many keys are pointed at their moved rows before lookups get a turn.
const KEYS_PER_LOCK: usize = 256;

pub(super) fn seal_tail(table: &Table, control: &Control) -> Result<()> {
    let (tail, encoder) = {
        let state = table.state();
        (state.store.tail().clone(), table.encoder(state.store.segments()))
    };
    if tail.rows() > 0 {
        let segment = encoder.segment(&tail.batches(), &Threads::Caller, control)?;
        let mut state = table.state_mut();
        state.store.seal_tail(segment)?;
        state.advance();
    }
    Ok(())
}

/// Rewrites segments until none is wasteful, and few are small.
pub(super) fn as_needed(table: &Table, control: &Control) -> Result<()> {
    let rows = table.config.segment_rows;
    match rewrite_runs(table, &table.budget, control, |segments| next_run(segments, rows)) {
        Err(Error::TablesFull { .. }) => rewrite_wasteful(table, control),
        other => other,
    }?;
    // An index keeps its size as keys go, until there is none.
    if table.state().index.as_ref().is_some_and(Index::is_empty) {
        table.state_mut().index = Index::new(table.config.isa, &table.definition, &table.budget);
    }
    Ok(())
}

/// Rewrites the segments that are mostly deleted, emptiest first, however full the budget is.
fn rewrite_wasteful(table: &Table, control: &Control) -> Result<()> {
    rewrite_runs(table, &table.budget.overdrawing(), control, |segments| {
        let wasteful = segments.iter().positions(|sealed| sealed.is_wasteful());
        wasteful.min_by_key(|at| segments[*at].size.rows).map(|at| at..at + 1)
    })
}

fn rewrite_runs(
    table: &Table,
    budget: &Budget,
    control: &Control,
    next_run: impl Fn(&[&Sealed]) -> Option<Range<usize>>,
) -> Result<()> {
    loop {
        let (positions, run, encoder) = {
            let state = table.state();
            let segments = state.store.segments().collect_vec();
            let Some(positions) = next_run(&segments) else {
                return Ok(());
            };
            let others = segments[..positions.start].iter().chain(&segments[positions.end..]);
            let run = segments[positions.clone()].iter().copied().cloned().collect_vec();
            (positions, run, Encoder { budget: budget.clone(), ..table.encoder(others.copied()) })
        };
        control.check()?;
        // While readers hold the segments that were rewritten, a debt is not paid, and must not grow.
        budget.repay()?;
        let segment = rewrite(&encoder, &run, table.config.writer_threads(), control)?;
        let slot = segment.map(|segment| move_rows(table, segment)).transpose()?;
        let drops_rows = run.iter().any(|sealed| sealed.rows.live.is_some());
        if drops_rows {
            table.forget_dictionaries();
        }
        let mut state = table.state_mut();
        state.store.splice(positions, slot);
        state.version_id.epoch += u64::from(drops_rows);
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
fn rewrite(
    encoder: &Encoder,
    run: &[Sealed],
    threads: &Threads,
    control: &Control,
) -> Result<Option<Segment>> {
    let (mut pieces, mut memory) = (Vec::new(), Vec::new());
    for sealed in run.iter().filter(|sealed| sealed.size.rows > 0) {
        control.check()?;
        let batch = batch_of(&sealed.rows.segment);
        let Some(mask) = &sealed.rows.live else {
            pieces.push(batch);
            continue;
        };
        let bytes: usize = batch.columns.iter().map(Vector::allocated_bytes).sum();
        memory.push(encoder.budget.charge(bytes.div_ceil(batch.rows) * sealed.size.rows)?);
        pieces.push(batch.pick(encoder.isa.into(), &Selection::Mask { start: 0, mask })?);
    }
    let pieces = pieces.iter().collect_vec();
    (!pieces.is_empty()).then(|| encoder.segment(&pieces, threads, control)).transpose()
}

/// Places a segment of copied rows, and points their keys at it. Meanwhile a lookup may find
/// either copy of a row, and they are equal.
fn move_rows(table: &Table, segment: Segment) -> Result<usize> {
    let slot = table.state_mut().store.place(segment)?;
    if table.definition.primary_key.is_empty() {
        return Ok(slot);
    }
    let ids = table.state().store.ids_of(slot);
    // The keys are all there, so the index does not grow, and nothing may stop this halfway.
    let limits = GrowthLimits { budget: &table.budget, control: &Control::default() };
    for start in ids.clone().step_by(KEYS_PER_LOCK) {
        let State { store, index, .. } = &mut *table.state_mut();
        if let Some(index) = index {
            for id in (start..ids.end).take(KEYS_PER_LOCK) {
                index.prefetch_after(store, id, &ids);
                index.link(store, id, limits)?;
            }
        }
    }
    Ok(slot)
}

/// Rewrites every segment, so that the table is as a bulk load of its live rows would leave it.
pub(super) fn fully(table: &Table, control: &Control) -> Result<()> {
    // This frees what it can even if there is no room for a second copy of the table.
    rewrite_wasteful(table, control)?;
    seal_tail(table, control)?;
    let (config, encoder) = (&table.config, table.encoder(std::iter::empty()));
    let old = table.state().store.segments().cloned().collect_vec();
    let runs = runs(old, |sealed| sealed.size, config.segment_rows);
    let threads = config.writer_threads();
    let segments = threads.map(runs, |run| rewrite(&encoder, &run, &Threads::Caller, control))?;
    let mut segments = segments.into_iter().flatten().collect_vec();
    encode::share(&encoder, &mut segments, threads, control)?;

    let (mut next, limits) = (table.empty_state(), GrowthLimits { budget: &table.budget, control });
    next.version_id = table.state().version_id;
    next.version_id.epoch += 1;
    let change = Change::adding(NewRows::Many(segments), OnDuplicate::Fail);
    next.apply(&table.definition, change, limits, OnFailure::Abandon)?;
    control.check()?;
    table.commit(next);
    table.forget_dictionaries();
    Ok(())
}
