//! Joins. The build side runs first and is indexed; its keys then filter the probe side's scan, and
//! the probe side streams through. A build side that does not fit in memory is [partitioned](grace).

mod domains;
mod grace;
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
use self::probe::{Probe, Residual, Share, Shared};
use self::side::Side;
use self::unpaired::Marks;
use super::filter::{Conjunction, KeySet};
use super::materialize::Spool;
use crate::Result;
use crate::exec::{Context, Field, Layout, Reservation, Stream};
use crate::vector::{Batch, Domain};

/// About what indexing a row takes at its peak: a slot, a link, its key, and a copy for partitioning.
const INDEX_ROW_BYTES: usize = 56;

/// A join's build side.
pub(super) enum Build {
    Built(Built),
    /// Rows that there is no room to index all at once.
    Spooled(Spool, Layout),
}

/// Rows that stay in memory, as one batch.
pub(super) struct Built {
    layout: Layout,
    rows: Batch,
    _memory: Reservation,
}

impl Build {
    pub async fn new(build: Stream, context: &Context) -> Result<Self> {
        let layout = build.layout.clone();
        let rows = Spool::of(build, context).await?;
        match context.has_room(bytes_for(rows.rows(), rows.bytes())) && !context.must_spill() {
            true => Built::new(rows, &layout, context).await.map(Self::Built),
            false => Ok(Self::Spooled(rows, layout)),
        }
    }

    /// The values of one key, for the probe side's scan to test. About `probe_rows` rows will be probed.
    pub async fn key_set(
        &self,
        key: ColumnId,
        probe_rows: usize,
        context: &Context,
    ) -> Result<Option<KeySet>> {
        let Self::Built(Built { layout, rows, .. }) = self else { return Ok(None) };
        let position = layout.position(key)?;
        domains::key_set(&layout.fields()[position], &rows.columns[position], probe_rows, context)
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
        let build = match self {
            Self::Built(built) if context.has_room(bytes_for(built.rows.rows, 0)) => {
                return built.probe((join, output), probe, None, context).await;
            }
            // Other joins' sides have taken the room meanwhile.
            Self::Built(Built { layout, rows, _memory }) => {
                drop(_memory);
                (grace::spool(&rows, &layout, context)?, layout)
            }
            Self::Spooled(rows, layout) => (rows, layout),
        };
        Box::pin(grace::join(join, output, build, probe, context)).await
    }
}

/// The memory for joining with this many build rows, which take `bytes` themselves.
fn bytes_for(rows: usize, bytes: usize) -> usize {
    rows.saturating_mul(INDEX_ROW_BYTES).saturating_add(bytes)
}

/// Where each of a join's columns comes from.
fn sides(kind: &JoinKind, output: &[Output], inputs: (&Layout, &Layout)) -> Vec<(Side, Field)> {
    use JoinKind::*;
    let located = output.iter().map(|output| match Side::locate(output.column.id, inputs) {
        Some((side @ Side::Probe(_), field)) if matches!(kind, Right | Full) => {
            (side, field.nullable())
        }
        Some((side @ Side::Build(_), field)) if matches!(kind, Left | Full | Single) => {
            (side, field.nullable())
        }
        Some(found) => found,
        None => (Side::Mark, output.column.clone().into()),
    });
    located.collect()
}

impl Built {
    async fn new(rows: Spool, layout: &Layout, context: &Context) -> Result<Self> {
        let mut fields = layout.fields().to_vec();
        let (rows, _memory) =
            rows.load(&fields, context).await?.into_batch(&fields, context).await?;
        for (field, vector) in
            fields.iter_mut().zip(&rows.columns).filter(|(it, _)| it.domain.is_none())
        {
            field.domain =
                Domain::of(context.isa, field.data_type(), &[vector], context.dictionary_values)?;
        }
        Ok(Self { layout: Layout::new(fields, rows.rows), rows, _memory })
    }

    /// The join's rows. If these are not all of the build side's, `share` has what the others imply.
    async fn probe(
        self,
        (join, output): (&Join, &[Output]),
        probe: Stream,
        share: Option<Share>,
        context: &Context,
    ) -> Result<Stream> {
        use JoinKind::*;
        let (kind, probe_layout) = (&join.kind, probe.layout.clone());
        let index = Index::new(&join.keys, &probe_layout, &self, context).await?;
        let locate = |id| Side::locate(id, (&probe_layout, &self.layout));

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

        let output = sides(kind, output, (&probe_layout, &self.layout));
        let layout = Layout::new(output.iter().map(|(_, field)| field.clone()), probe_layout.rows);

        // Each row of these joins needs one of the build side, so the probe side need not be read.
        if self.rows.rows == 0 && matches!(kind, Inner | Semi | Right | RightSemi | RightAnti) {
            return Ok(Stream::chain([], layout));
        }
        let has_marks = matches!(kind, Right | Full | RightSemi | RightAnti);
        let marks = has_marks.then(|| Marks::new(self.rows.rows, context)).transpose()?;
        let whole = Share { has_rows: self.rows.rows > 0, has_null: index.has_null, block: None };
        let shared = Arc::new(Shared {
            share: share.unwrap_or(whole),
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
