//! The probe side of a join: pairs in bounded batches, and then the probe rows that come alone.

use std::sync::Arc;

use arrow_array::BooleanArray;
use arrow_buffer::NullBuffer;
use parking_lot::Mutex;
use sigla_kernels::join::Matches;
use sigla_kernels::{Indices, Mask, Scratch};
use sigla_planner::logical::JoinKind::{self, *};

use super::Built;
use super::index::Index;
use super::side::{Side, padded};
use super::unpaired::Marks;
use crate::exec::{Context, Field, Flow, Worker};
use crate::operators::filter::Conjunction;
use crate::operators::keys::KeyEncoder;
use crate::vector::{Batch, Selection, Vector};
use crate::{Error, Result};

/// What all of a join's jobs read.
pub(super) struct Shared {
    pub kind: JoinKind,
    pub index: Index,
    pub build: Built,
    pub share: Share,
    pub marks: Option<Marks>,
    pub output: Vec<(Side, Field)>,
    pub context: Context,
}

/// What a join of some build rows must know of all of them.
#[derive(Clone)]
pub(super) struct Share {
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

/// The conditions beside the keys, and the columns that they read.
#[derive(Clone)]
pub(super) struct Residual {
    pub columns: Vec<Side>,
    pub conditions: Conjunction,
    pub rows: Batch,
}

#[derive(Clone)]
pub(super) struct Probe {
    join: Arc<Shared>,
    encoder: KeyEncoder,
    residual: Option<Residual>,
    matches: Matches,
    /// The probe rows that have no NULL among their keys, and those that have had no match yet.
    has_key: Mask,
    unmatched: Mask,
    /// How many rows it has had, the current batch's included.
    rows: usize,
    pairs: Pairs,
}

#[derive(Clone, Default)]
struct Pairs {
    probe: Indices,
    build: Indices,
}

impl Shared {
    fn gives_pairs(&self) -> bool {
        matches!(self.kind, Inner | Left | Right | Full | Single)
    }

    fn gives_probe_rows_alone(&self) -> bool {
        !matches!(self.kind, Inner | Right | RightSemi | RightAnti)
    }

    fn needs_one_match(&self) -> bool {
        matches!(self.kind, Semi | Anti | Exists(_) | In(_))
    }

    /// Puts these columns of some pairs of rows in `out`.
    fn gather(
        &self,
        sides: impl Iterator<Item = Side>,
        (input, pairs): (&Batch, &Pairs),
        out: &mut Batch,
        scratch: Scratch<'_>,
    ) -> Result<()> {
        // A join to a key that every row has leaves the probe side's columns as they are.
        let in_place = pairs.probe.len() == input.rows
            && pairs
                .probe
                .as_slice()
                .iter()
                .zip(0..)
                .fold(true, |all, (row, expected)| all & (*row == expected));
        let columns = sides.map(|side| match side {
            Side::Probe(column) if in_place => Ok(input.columns[column].clone()),
            Side::Probe(column) => {
                Selection::List(pairs.probe.codes()).of(scratch, &input.columns[column])
            }
            Side::Build(column) => {
                Selection::List(pairs.build.codes()).of(scratch, &self.build.rows.columns[column])
            }
            Side::Mark => Err(Error::invalid_plan("a join gives a column that neither side has")),
        });
        out.fill(pairs.probe.len(), columns)
    }
}

impl Worker for Probe {
    fn push(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        self.has_key.reset(input.rows);
        self.rows += input.rows;
        match &self.join.share.block {
            Some(block) => {
                self.unmatched
                    .copy_from(&block.unmatched.lock(), self.rows - input.rows..self.rows);
            }
            None => self.unmatched.reset(input.rows),
        }
        self.join.index.probe(
            &mut self.encoder,
            input,
            (&mut self.matches, &mut self.has_key),
            scratch,
        )?;
        if self.is_exact() && self.join.needs_one_match() {
            self.matches.drop_matched(&mut self.unmatched);
            return self.unpaired(input, out, scratch);
        }
        self.resume(input, out, scratch)
    }

    fn resume(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        if self.matches.is_done() {
            return if self.join.gives_probe_rows_alone() {
                self.unpaired(input, out, scratch)
            } else {
                Ok(Flow::Done)
            };
        }
        let Pairs { probe, build } = &mut self.pairs;
        self.matches.next_pairs(
            self.join.index.chains(),
            self.join.context.batch_rows,
            probe,
            build,
        );
        if !self.is_exact() {
            self.keep_true_pairs(input, scratch)?;
        }
        self.record_pairs(input.rows, scratch)?;
        let join = &self.join;
        if join.gives_pairs() && !self.pairs.probe.is_empty() {
            join.gather(
                join.output.iter().map(|(side, _)| *side),
                (input, &self.pairs),
                out,
                scratch,
            )?;
        }
        Ok(Flow::more_if(!self.matches.is_done() || join.gives_probe_rows_alone()))
    }
}

impl Probe {
    pub fn new(join: &Arc<Shared>, residual: Option<Residual>) -> Self {
        let (matches, has_key, unmatched, pairs) = Default::default();
        Self {
            join: join.clone(),
            encoder: KeyEncoder::new(&join.index.layout),
            residual,
            matches,
            has_key,
            unmatched,
            rows: 0,
            pairs,
        }
    }

    /// Whether every candidate that the table finds is a match.
    fn is_exact(&self) -> bool {
        self.residual.is_none() && self.join.index.unconfirmed_keys().is_none()
    }

    fn keep_true_pairs(&mut self, input: &Batch, scratch: Scratch<'_>) -> Result<()> {
        let (join, pairs) = (&self.join, &mut self.pairs);
        let mut kept = scratch.mask(pairs.probe.len());
        if let Some(build_keys) = join.index.unconfirmed_keys() {
            self.encoder.last_keys().keep_equal(
                &pairs.probe,
                build_keys,
                &pairs.build,
                &mut kept,
            )?;
        }
        if let Some(Residual { columns, conditions, rows }) = &mut self.residual {
            join.gather(columns.iter().copied(), (input, pairs), rows, scratch)?;
            conditions.refine(rows, &mut kept, scratch, &join.context)?;
            rows.clear();
        }
        if kept.count(scratch.isa) < kept.len() {
            pairs.probe.retain(scratch, &kept)?;
            pairs.build.retain(scratch, &kept)?;
        }
        Ok(())
    }

    /// Notes which rows have a match, and stops looking where more matches would change nothing.
    fn record_pairs(&mut self, probe_rows: usize, scratch: Scratch<'_>) -> Result<()> {
        let (join, Pairs { probe, build }) = (&self.join, &self.pairs);
        if join.gives_probe_rows_alone() {
            for row in probe.as_slice() {
                if join.kind == Single && !self.unmatched.get(*row as usize) {
                    return Err(Error::value(
                        "a subquery that stands for one value gave more than one row",
                    ));
                }
                self.unmatched.set(*row as usize, false);
            }
        }
        if join.needs_one_match() {
            self.matches.retain(&self.unmatched);
        }
        if let Some(marks) = &join.marks {
            // Of the probe rows on one key's chain, only the one that is furthest along goes on.
            let mut leading = scratch.mask(probe_rows);
            for (row, build_row) in probe.as_slice().iter().zip(build.as_slice()) {
                leading.set(*row as usize, marks.set(*build_row));
            }
            if self.residual.is_none() && !join.gives_pairs() {
                self.matches.retain(&leading);
            }
        }
        Ok(())
    }

    /// The probe rows that are given without a build row.
    fn unpaired(&self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        if let Some(Block { unmatched, is_last: false }) = &self.join.share.block {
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
        let known = if self.join.share.has_null { matched } else { &self.has_key };
        let applies = matches!(self.join.kind, In(_)) && self.join.share.has_rows;
        applies.then(|| NullBuffer::new(scratch.bits(known)))
    }
}
