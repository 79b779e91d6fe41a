//! Joins. The build side runs first and is indexed; its keys then filter the probe side's scan, and
//! the probe side streams through.

mod domains;
mod index;
mod probe;
mod side;
mod unpaired;

use std::sync::Arc;

use itertools::Itertools;
use sigla_planner::ColumnId;
use sigla_planner::logical::JoinKind;
use sigla_planner::physical::{Join, Output};

use self::index::Index;
use self::probe::{Probe, Residual, Shared};
use self::side::Side;
use self::unpaired::Marks;
use super::filter::{Conjunction, KeySet};
use super::materialize::collect;
use crate::Result;
use crate::exec::{Context, Field, Layout, Reservation, Stream};
use crate::vector::{Batch, Domain};

/// A join's build side, as one batch.
pub(super) struct Built {
    layout: Layout,
    rows: Batch,
    _memory: Reservation,
}

impl Built {
    pub async fn new(build: Stream, context: &Context) -> Result<Self> {
        let mut fields = build.layout.fields().to_vec();
        let (rows, _memory) = collect(build, context).await?.into_batch(&fields, context).await?;
        for (field, vector) in
            fields.iter_mut().zip(&rows.columns).filter(|(it, _)| it.domain.is_none())
        {
            field.domain =
                Domain::of(context.isa, field.data_type(), &[vector], context.dictionary_values)?;
        }
        Ok(Self { layout: Layout::new(fields, rows.rows), rows, _memory })
    }

    /// The values of one key, for the probe side's scan to test. About `probe_rows` rows will be probed.
    pub async fn key_set(
        &self,
        key: ColumnId,
        probe_rows: usize,
        context: &Context,
    ) -> Result<Option<KeySet>> {
        let position = self.layout.position(key)?;
        domains::key_set(
            &self.layout.fields()[position],
            &self.rows.columns[position],
            probe_rows,
            context,
        )
        .await
    }

    /// The join's rows.
    pub async fn probe(
        self,
        join: &Join,
        probe: Stream,
        output: &[Output],
        context: &Context,
    ) -> Result<Stream> {
        use JoinKind::*;
        let (kind, probe_layout) = (&join.kind, probe.layout.clone());
        let index = Index::new(&join.keys, &probe_layout, &self, context).await?;
        let locate = |id| match (probe_layout.find(id), self.layout.find(id)) {
            (Some(at), _) => Some((Side::Probe(at), probe_layout.fields()[at].clone())),
            (_, Some(at)) => Some((Side::Build(at), self.layout.fields()[at].clone())),
            _ => None,
        };

        let read = join.residual.iter().flat_map(|condition| condition.columns()).unique();
        let (columns, fields): (_, Vec<_>) = read.filter_map(locate).unzip();
        let residual = (!join.residual.is_empty()).then(|| {
            let conditions = Conjunction::new(
                &join.residual,
                &[],
                &Layout::new(fields, probe_layout.rows),
                context,
            )?;
            Result::<_>::Ok(Residual { columns, conditions, rows: Batch::default() })
        });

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
        let output: Vec<(Side, Field)> = located.collect();
        let layout = Layout::new(output.iter().map(|(_, field)| field.clone()), probe_layout.rows);

        // Each row of these joins needs one of the build side, so the probe side need not be read.
        if self.rows.rows == 0 && matches!(kind, Inner | Semi | Right | RightSemi | RightAnti) {
            return Ok(Stream::chain([], layout));
        }
        let has_marks = matches!(kind, Right | Full | RightSemi | RightAnti);
        let marks = has_marks.then(|| Marks::new(self.rows.rows, context)).transpose()?;
        let shared = Arc::new(Shared {
            kind: kind.clone(),
            index,
            build: self,
            marks,
            output,
            context: context.clone(),
        });
        let paired =
            probe.then(Probe::new(&shared, residual.transpose()?), layout.clone(), context);
        // This pipeline starts when the probe side's are done, and so when all marks are set.
        let unpaired = has_marks
            .then(|| Stream::new(unpaired::BuildRows::new(shared), layout.clone(), context));
        Ok(Stream::chain([paired].into_iter().chain(unpaired), layout))
    }
}
