//! The probe side of a join: pairs in bounded batches, and then the probe rows that come alone.

use std::sync::Arc;

use arrow_array::BooleanArray;
use arrow_buffer::NullBuffer;
use itertools::Itertools;
use parking_lot::Mutex;
use sigla_kernels::{Mask, Scratch};
use sigla_planner::logical::JoinKind::{self, *};

use super::BuildBatch;
use super::finder::Finder;
use super::side::{Pairs, Side, padded};
use super::unpaired::Marks;
use crate::exec::{Context, Field, Flow, Worker};
use crate::vector::{Batch, Selection, Vector};
use crate::{Error, Result};

/// What all of a join's jobs read.
pub(super) struct JoinState {
    pub kind: JoinKind,
    pub build: BuildBatch,
    pub summary: BuildSummary,
    pub marks: Option<Marks>,
    pub output: Vec<(Side, Field)>,
    pub context: Context,
}

/// What a join of some build rows must know of all of them.
#[derive(Clone)]
pub(super) struct BuildSummary {
    pub has_rows: bool,
    /// Whether some build row has a NULL key.
    pub has_null: bool,
    pub block: Option<Block>,
}

/// One of several blocks of build rows, which one job probes with the same rows in the same order.
#[derive(Clone)]
pub(super) struct Block {
    /// The probe rows that no block has matched yet.
    pub unmatched: Arc<Mutex<Mask>>,
    pub is_last: bool,
}

#[derive(Clone)]
pub(super) struct Probe {
    join: Arc<JoinState>,
    finders: Vec<Finder>,
    /// How many of those have started on the current batch.
    started: usize,
    /// The probe rows that have no NULL among their keys, and those that have had no match yet.
    has_key: Mask,
    unmatched: Mask,
    /// How many rows it has had, the current batch's included.
    rows: usize,
    pairs: Pairs,
}

impl JoinState {
    fn gives_pairs(&self) -> bool {
        matches!(self.kind, Inner | Left | Right | Full | Single | RightSingle)
    }

    fn gives_probe_rows_alone(&self) -> bool {
        !self.kind.needs_right_row()
    }

    fn needs_one_match(&self) -> bool {
        matches!(self.kind, Semi | Anti | Exists(_) | In(_))
    }
}

impl Worker for Probe {
    fn push(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        self.started = 0;
        self.rows += input.rows;
        match &self.join.summary.block {
            Some(block) => {
                self.unmatched
                    .copy_from(&block.unmatched.lock(), self.rows - input.rows..self.rows);
            }
            None => self.unmatched.reset(input.rows),
        }
        self.resume(input, out, scratch)
    }

    fn resume(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        while self.finders[..self.started].last().is_none_or(Finder::is_done) {
            let Some(finder) = self.finders.get_mut(self.started) else {
                let has_more = self.join.gives_probe_rows_alone();
                return if has_more { self.unpaired(input, out, scratch) } else { Ok(Flow::Done) };
            };
            let unmatched = self.join.needs_one_match().then_some(&mut self.unmatched);
            finder.start(input, &mut self.has_key, unmatched, scratch)?;
            self.started += 1;
        }
        let (sides, context) = ((input, &self.join.build.rows), &self.join.context);
        let output = if self.join.gives_pairs() { &self.join.output[..] } else { &[] };
        self.finders[self.started - 1].next((sides, output), &mut self.pairs, scratch, context)?;
        self.record_pairs(input.rows, scratch)?;
        let join = &self.join;
        if join.gives_pairs() && !self.pairs.probe.is_empty() {
            let columns = join.output.iter().map(|(side, _)| *side);
            self.pairs.gather(columns, (input, &join.build.rows), out, scratch)?;
        }
        let is_done =
            self.finders[self.started - 1..].iter().exactly_one().is_ok_and(Finder::is_done);
        Ok(Flow::more_if(!is_done || join.gives_probe_rows_alone()))
    }
}

impl Probe {
    pub fn new(join: &Arc<JoinState>, finders: Vec<Finder>) -> Self {
        let (has_key, unmatched, pairs) = Default::default();
        Self { join: join.clone(), finders, started: 0, has_key, unmatched, rows: 0, pairs }
    }

    /// Notes which rows have a match, and stops looking where more matches would change nothing.
    fn record_pairs(&mut self, probe_rows: usize, scratch: Scratch<'_>) -> Result<()> {
        let (join, Pairs { probe, build }) = (&self.join, &self.pairs);
        let (is_only, finder) = (self.finders.len() == 1, &mut self.finders[self.started - 1]);
        let several =
            || Error::value("a subquery that stands for one value gave more than one row");
        if join.gives_probe_rows_alone() {
            for row in probe.as_slice() {
                if join.kind == Single && !self.unmatched.get(*row as usize) {
                    return Err(several());
                }
                self.unmatched.set(*row as usize, false);
            }
        }
        if join.needs_one_match() {
            finder.retain(&self.unmatched);
        }
        if let Some(marks) = &join.marks {
            // Of the probe rows on one key's chain, only the one that is furthest along goes on.
            let mut leading = scratch.mask(probe_rows);
            for (row, build_row) in probe.as_slice().iter().zip(build.as_slice()) {
                let is_new = marks.set(*build_row);
                if !is_new && join.kind == RightSingle {
                    return Err(several());
                }
                leading.set(*row as usize, is_new);
            }
            if finder.has_only_keys() && !join.gives_pairs() && is_only {
                finder.retain(&leading);
            }
        }
        Ok(())
    }

    /// The probe rows that are given without a build row.
    fn unpaired(&self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        if let Some(Block { unmatched, is_last: false }) = &self.join.summary.block {
            let (mut all, first) = (unmatched.lock(), self.rows - input.rows);
            self.unmatched.dropped_rows().for_each(|row| all.set(first + row, false));
            return Ok(Flow::Done);
        }
        let (join, mut matched) = (&self.join, scratch.mask(input.rows));
        matched.and_not(&self.unmatched)?;
        let rows = match join.kind {
            Exists(_) | In(_) => Selection::Range(0..input.rows),
            Semi => Selection::Mask { start: 0, mask: &matched },
            _ => Selection::Mask { start: 0, mask: &self.unmatched },
        };
        let own = |side| match side {
            Side::Probe(column) => Some(input.columns[column].clone()),
            Side::Build(_) => None,
            Side::Mark => {
                let marks =
                    BooleanArray::new(scratch.bits(&matched), self.known_marks(&matched, scratch));
                Some(Vector::Plain(scratch.array(marks)))
            }
        };
        padded(&join.output, &rows, own, out, scratch).map(|()| Flow::Done)
    }

    /// `IN` is NULL for a row without a match, if that row or some build row has a NULL key.
    fn known_marks(&self, matched: &Mask, scratch: Scratch<'_>) -> Option<NullBuffer> {
        let known = if self.join.summary.has_null { matched } else { &self.has_key };
        let applies = matches!(self.join.kind, In(_)) && self.join.summary.has_rows;
        applies.then(|| NullBuffer::new(scratch.bits(known)))
    }
}
