//! The probe side of a join: pairs in bounded batches, and then the probe rows that come alone.

use std::sync::Arc;

use arrow_array::BooleanArray;
use arrow_buffer::NullBuffer;
use sigla_kernels::filter;
use sigla_kernels::join::Matches;
use sigla_kernels::{Indices, Isa, Mask};
use sigla_planner::logical::JoinKind::{self, *};

use super::index::{Encoder, Index, ProbeKeys};
use super::side::{Side, padded};
use super::unpaired::Marks;
use crate::exec::filter::Conjunction;
use crate::exec::layout::Field;
use crate::exec::memory::Reservation;
use crate::exec::pipeline::{Operator, Worker};
use crate::vector::{Batch, Selection, Vector};
use crate::{Error, Result};

pub(super) struct Probe {
    pub isa: Isa,
    pub batch_rows: usize,
    pub kind: JoinKind,
    pub index: Index,
    pub build: Batch,
    pub _memory: Arc<Reservation>,
    pub residual: Option<Residual>,
    pub marks: Option<Arc<Marks>>,
    pub output: Vec<(Side, Field)>,
}

/// The conditions beside the keys, and the columns that they read.
#[derive(Clone)]
pub(super) struct Residual {
    pub columns: Vec<Side>,
    pub conditions: Conjunction,
}

struct ProbeWorker {
    join: Arc<Probe>,
    encoder: Encoder,
    residual: Option<Residual>,
    /// The batch being probed, until all its rows are given.
    input: Option<Batch>,
    probed: ProbeKeys,
    matches: Matches,
    /// The probe rows that have had no match yet.
    unmatched: Mask,
    pairs: Pairs,
}

#[derive(Default)]
struct Pairs {
    probe: Indices,
    build: Indices,
}

impl Operator for Probe {
    fn worker(self: Arc<Self>) -> Box<dyn Worker> {
        Box::new(ProbeWorker {
            encoder: self.index.encoder.clone(),
            residual: self.residual.clone(),
            input: None,
            probed: ProbeKeys::default(),
            matches: Matches::default(),
            unmatched: Mask::default(),
            pairs: Pairs::default(),
            join: self,
        })
    }
}

impl Probe {
    fn gives_pairs(&self) -> bool {
        matches!(self.kind, Inner | Left | Right | Full | Single)
    }

    /// Whether every candidate that the table finds is a match.
    fn is_exact(&self) -> bool {
        self.residual.is_none() && self.index.is_exact()
    }

    /// These columns of some pairs of rows.
    fn gather(
        &self,
        sides: impl Iterator<Item = Side>,
        input: &Batch,
        pairs: &Pairs,
    ) -> Result<Batch> {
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
                Selection::List(pairs.probe.codes()).of(self.isa, &input.columns[column])
            }
            Side::Build(column) => {
                Selection::List(pairs.build.codes()).of(self.isa, &self.build.columns[column])
            }
            Side::Mark => Err(Error::invalid_plan("a join gives a column that neither side has")),
        });
        Ok(Batch { columns: columns.collect::<Result<_>>()?, rows: pairs.probe.len() })
    }
}

impl Worker for ProbeWorker {
    fn push(&mut self, batch: Batch) -> Result<Option<Batch>> {
        let join = &self.join;
        self.probed = join.index.probe(join.isa, &mut self.encoder, &batch, &mut self.matches)?;
        self.unmatched.reset(batch.rows);
        if join.is_exact() && matches!(join.kind, Semi | Anti | Exists(_) | In(_)) {
            self.unmatched.and_not(&self.matches.matched())?;
            return self.unpaired(&batch).map(Some);
        }
        self.input = Some(batch);
        self.resume()
    }

    fn resume(&mut self) -> Result<Option<Batch>> {
        let Some(input) = self.input.take() else { return Ok(None) };
        if self.matches.is_done() {
            let has_unpaired = !matches!(self.join.kind, Inner | Right | RightSemi | RightAnti);
            return has_unpaired.then(|| self.unpaired(&input)).transpose();
        }
        self.matches.next_pairs(
            self.join.index.chains(),
            self.join.batch_rows,
            &mut self.pairs.probe,
            &mut self.pairs.build,
        );
        if !self.join.is_exact() {
            self.keep_true_pairs(&input)?;
        }
        self.record_pairs(input.rows)?;
        let join = &self.join;
        let sides = join.output.iter().map(|(side, _)| *side);
        let output = if join.gives_pairs() {
            join.gather(sides, &input, &self.pairs)?
        } else {
            Batch::default()
        };
        self.input = Some(input);
        Ok(Some(output))
    }
}

impl ProbeWorker {
    fn keep_true_pairs(&mut self, input: &Batch) -> Result<()> {
        let (join, pairs) = (&self.join, &mut self.pairs);
        let mut kept = self.probed.equal_pairs(&pairs.probe, &pairs.build);
        if let Some(Residual { columns, conditions }) = &mut self.residual {
            conditions.refine(&join.gather(columns.iter().copied(), input, pairs)?, &mut kept)?;
        }
        for rows in [&mut pairs.probe, &mut pairs.build] {
            *rows = Indices::new(
                join.isa,
                filter::compact(join.isa, rows.as_slice(), &kept)?,
                rows.codes().bound(),
            )?;
        }
        Ok(())
    }

    /// Notes which rows have a match, and stops looking where more matches would change nothing.
    fn record_pairs(&mut self, probe_rows: usize) -> Result<()> {
        let (join, Pairs { probe, build }) = (&self.join, &self.pairs);
        if !matches!(join.kind, Inner | Right | RightSemi | RightAnti) {
            for row in probe.as_slice() {
                if join.kind == Single && !self.unmatched.get(*row as usize) {
                    return Err(Error::value(
                        "a subquery that stands for one value gave more than one row",
                    ));
                }
                self.unmatched.set(*row as usize, false);
            }
        }
        if matches!(join.kind, Semi | Anti | Exists(_) | In(_)) {
            self.matches.retain(&self.unmatched);
        }
        if let Some(marks) = &join.marks {
            // Of the probe rows on one key's chain, only the one that is furthest along goes on.
            let mut leading = Mask::all(probe_rows);
            for (row, build_row) in probe.as_slice().iter().zip(build.as_slice()) {
                leading.set(*row as usize, marks.set(*build_row));
            }
            if join.residual.is_none() && !join.gives_pairs() {
                self.matches.retain(&leading);
            }
        }
        Ok(())
    }

    /// The probe rows that are given without a build row.
    fn unpaired(&mut self, input: &Batch) -> Result<Batch> {
        let join = &self.join;
        let mut matched = self.unmatched.clone();
        matched.negate();
        let rows = match join.kind {
            Exists(_) | In(_) => Selection::Range(0..input.rows),
            Semi => Selection::Mask { start: 0, mask: &matched },
            _ => Selection::Mask { start: 0, mask: &self.unmatched },
        };
        let unknown = self.unknown_marks(&matched);
        padded(join.isa, &join.output, &rows, |side| match side {
            Side::Probe(column) => Some(input.columns[column].clone()),
            Side::Build(_) => None,
            Side::Mark => Some(Vector::Plain(Arc::new(BooleanArray::new(
                matched.clone().into(),
                unknown.clone(),
            )))),
        })
    }

    /// `IN` is NULL for a row without a match, if that row or some build row has a NULL key.
    fn unknown_marks(&self, matched: &Mask) -> Option<NullBuffer> {
        let known =
            if self.join.index.has_null { Some(matched) } else { self.probed.has_key.as_ref() };
        let applies = matches!(self.join.kind, In(_)) && self.join.build.rows > 0;
        known.filter(|_| applies).map(|known| NullBuffer::new(known.clone().into()))
    }
}
