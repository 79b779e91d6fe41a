//! Joins. The build side runs first and is indexed; its keys then filter the probe side's scan, and
//! the probe side streams through.

mod domains;
mod index;
mod probe;
mod side;
mod unpaired;

use std::sync::Arc;

use itertools::Itertools;
use sigla_planner::logical::JoinKind;
use sigla_planner::physical::{Join, Output};

use self::index::Index;
use self::probe::{Probe, Residual};
use self::side::Side;
use self::unpaired::{BuildRows, Marks};
use super::filter::{Conjunction, Hint};
use super::layout::{Field, Layout};
use super::memory::Reservation;
use super::pipeline::Stream;
use super::{Context, collect};
use crate::Result;
use crate::vector::{Batch, Domain};

/// The hints from above a join that also hold for its build side.
pub(super) fn hints_for_build(join: &Join, hints: &[Hint]) -> Vec<Hint> {
    // Dropping a build row can only turn a row that a hint would discard into one with NULL keys,
    // which it discards too. But `IN` looks at all build rows, and a cutoff may keep NULLs.
    if matches!(join.kind, JoinKind::In(_)) {
        return Vec::new();
    }
    let own = hints.iter().filter(|hint| matches!(hint, Hint::Keys(..)));
    let through_keys = own.clone().cartesian_product(&join.keys).filter_map(|(hint, key)| {
        hint.rename(|id| (id == key.left && !key.null_safe).then_some(key.right))
    });
    through_keys.chain(own.cloned()).collect()
}

/// A join whose build side has run.
pub(super) struct Built<'a> {
    join: &'a Join,
    layout: Layout,
    rows: Batch,
    memory: Reservation,
}

impl<'a> Built<'a> {
    pub fn new(join: &'a Join, build: Stream, context: Context<'_>) -> Result<Self> {
        let mut fields = build.layout.fields().to_vec();
        let held = collect::all(build, context)?;
        let (rows, memory) = context.meter.time(|| held.concat(&fields, context))?;
        for (field, vector) in
            fields.iter_mut().zip(&rows.columns).filter(|(field, _)| field.domain.is_none())
        {
            field.domain = Domain::of(context.isa, field.data_type(), &[vector])?;
        }
        Ok(Self { join, layout: Layout::new(fields, rows.rows), rows, memory })
    }

    /// The hints from above that hold for the probe side, and one for each key. About `probe_rows`
    /// rows will be probed.
    pub fn hints_for_probe(
        &self,
        mut hints: Vec<Hint>,
        probe_rows: usize,
        context: Context<'_>,
    ) -> Result<Vec<Hint>> {
        use JoinKind::*;
        if matches!(self.join.kind, Right | Full | RightSemi | RightAnti) {
            hints.retain(|hint| matches!(hint, Hint::Keys(..)));
        }
        if matches!(self.join.kind, Inner | Right | Semi | RightSemi | RightAnti) {
            for key in self.join.keys.iter().filter(|key| !key.null_safe) {
                let position = self.layout.position(key.right)?;
                let (field, vector) =
                    (&self.layout.fields()[position], &self.rows.columns[position]);
                hints.extend(
                    domains::key_set(field, vector, probe_rows, context)?
                        .map(|keys| Hint::Keys(key.left, keys)),
                );
            }
        }
        Ok(hints)
    }

    /// The join's rows.
    pub fn probe(self, probe: Stream, output: &[Output], context: Context<'_>) -> Result<Stream> {
        use JoinKind::*;
        let kind = &self.join.kind;
        let index = context.meter.time(|| {
            Index::new(&self.join.keys, &probe.layout, &self.layout, &self.rows, context)
        })?;
        let locate = |id| match (probe.layout.find(id), self.layout.find(id)) {
            (Some(at), _) => Some((Side::Probe(at), probe.layout.fields()[at].clone())),
            (_, Some(at)) => Some((Side::Build(at), self.layout.fields()[at].clone())),
            _ => None,
        };

        let read = self.join.residual.iter().flat_map(|condition| condition.columns()).unique();
        let (columns, fields) = read.filter_map(locate).unzip();
        let conditions = Conjunction::new(
            &self.join.residual,
            Vec::new(),
            &Layout::new(fields, probe.layout.rows),
            context,
        )?;
        let residual = (!self.join.residual.is_empty()).then_some(Residual { columns, conditions });

        let located = output.iter().map(|output| match locate(output.column.id) {
            Some((side @ Side::Probe(_), field)) if matches!(kind, Right | Full) => {
                (side, field.nullable())
            }
            Some((side @ Side::Build(_), field)) if matches!(kind, Left | Full | Single) => {
                (side, field.nullable())
            }
            Some(found) => found,
            None => (Side::Mark, output.column.clone().into()),
        });
        let (sides, fields): (Vec<Side>, Vec<Field>) = located.unzip();
        let layout = Layout::new(fields, probe.layout.rows);

        let marks = matches!(kind, Right | Full | RightSemi | RightAnti)
            .then(|| Arc::new(Marks::new(self.rows.rows)));
        let memory = Arc::new(self.memory);
        let unpaired = marks.clone().map(|marks| BuildRows {
            isa: context.isa,
            batch_rows: context.batch_rows,
            rows: self.rows.clone(),
            _memory: memory.clone(),
            marks,
            wanted_mark: *kind == RightSemi,
            output: sides.iter().copied().zip(layout.fields().iter().cloned()).collect(),
        });
        let operator = Probe {
            isa: context.isa,
            batch_rows: context.batch_rows,
            kind: kind.clone(),
            index,
            build: self.rows,
            _memory: memory,
            residual,
            marks,
            output: sides.into_iter().zip(layout.fields().iter().cloned()).collect(),
        };
        let paired = probe.then(operator, layout.clone(), context);
        // This pipeline starts when the probe side's are done, and so when all marks are set.
        let unpaired = unpaired.map(|source| Stream::new(source, layout.clone(), context));
        Ok(Stream::chain([paired].into_iter().chain(unpaired), layout))
    }
}
