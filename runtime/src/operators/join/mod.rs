//! The hash join, and its variants for dense keys and for inequalities.
//!
//! The build side runs first, and its keys become a runtime filter in the probe side's scan. It is
//! indexed when the probe side's stage opens, since the codes that the index holds depend on the probe
//! side's domains. The probe side then streams through. A build side that does not fit in memory is
//! [partitioned](grace).

mod domains;
mod finder;
mod grace;
mod index;
mod probe;
mod ranges;
mod side;
mod unpaired;

use std::sync::Arc;

use sigla_planner::expr::{Expr, Op};
use sigla_planner::logical::JoinKind;
use sigla_planner::physical::{Join, JoinKey, Output};
use sigla_planner::{ColumnId, Scalar};

use self::finder::Finder;
use self::probe::{BuildSummary, JoinState, Probe};
use self::side::Side;
use self::unpaired::Marks;
use super::filter::KeySet;
use super::materialize::Spool;
use crate::Result;
use crate::exec::{Context, Field, Layout, Reservation, Stream};
use crate::vector::{Batch, Domain};

/// About what indexing a row takes at its peak: a slot, a link, its key, and a copy for partitioning.
const INDEX_ROW_BYTES: usize = 56;

/// A join's build side.
pub(super) enum BuildSide {
    InMemory(BuildBatch),
    /// Rows that there is no room to index all at once.
    Spooled(Spool, Layout),
}

/// Rows that stay in memory, as one batch.
pub(super) struct BuildBatch {
    layout: Layout,
    rows: Batch,
    _memory: Reservation,
}

impl BuildSide {
    pub async fn new(join: &Join, build: Stream, context: &Context) -> Result<Self> {
        let layout = build.layout.clone();
        let rows = Spool::of(build, context).await?;
        match context.has_room(bytes_for(join, rows.rows(), rows.bytes())) && !context.must_spill()
        {
            true => BuildBatch::new(rows, &layout, context).await.map(Self::InMemory),
            false => Ok(Self::Spooled(rows, layout)),
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::InMemory(built) => built.rows.rows == 0,
            Self::Spooled(rows, _) => rows.rows() == 0,
        }
    }

    /// The values that every match has in one key of `join`, or of its first alternative, for the probe
    /// side's scan to test. About `probe_rows` rows will be probed.
    pub async fn key_set(
        &self,
        join: &Join,
        key: &JoinKey,
        probe_rows: usize,
        context: &Context,
    ) -> Result<Option<KeySet>> {
        let Self::InMemory(built @ BuildBatch { layout, rows, .. }) = self else { return Ok(None) };
        let is_optional =
            !join.keys.contains(key) && !built.narrowed(join, context)?.keys.contains(key);
        if is_optional || key.null_safe && built.nulls(key.right, context)? > 0 {
            return Ok(None);
        }
        let position = layout.position(key.right)?;
        domains::key_set(&layout.fields()[position], &rows.columns[position], probe_rows, context)
            .await
    }

    /// A condition on pairs as one on the probe side's rows, if there is just one build row.
    pub fn with_constants(&self, condition: &Expr, context: &Context) -> Result<Option<Expr>> {
        let Self::InMemory(BuildBatch { layout, rows: row @ Batch { rows: 1, .. }, .. }) = self
        else {
            return Ok(None);
        };
        let mut values = hashbrown::HashMap::new();
        for (id, at) in
            condition.columns().into_iter().filter_map(|id| Some((id, layout.find(id)?)))
        {
            values
                .insert(id, Scalar::from_array(&row.columns[at].to_array(context.isa.into())?, 0)?);
        }
        let mut predicate = condition.clone().unmapped();
        predicate.replace_columns(&|id, _| values.get(&id).cloned().map(Expr::literal));
        let columns = predicate.columns();
        let predicate = predicate.with_parameters(&context.parameters)?.early();
        let reads_strings =
            predicate.any(&mut |it| matches!(it.op, Op::Column(_)) && it.data_type.is_string());
        Ok(match predicate.columns() {
            // A filter finds its columns by their places.
            left if left != columns => None,
            left if left.len() == 1 && reads_strings => Some(predicate.mapped()),
            _ => Some(predicate),
        })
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
            Self::InMemory(built) if context.has_room(bytes_for(join, built.rows.rows, 0)) => {
                return built.probe(join, output, probe, None, context).await;
            }
            // Other joins' sides have taken the room meanwhile.
            Self::InMemory(BuildBatch { layout, rows, _memory }) => {
                drop(_memory);
                (grace::spool(&rows, &layout, context)?, layout)
            }
            Self::Spooled(rows, layout) => (rows, layout),
        };
        Box::pin(grace::join(join, output, build, probe, context)).await
    }
}

/// The memory for joining with this many build rows, which take `bytes` themselves.
fn bytes_for(join: &Join, rows: usize, bytes: usize) -> usize {
    let ranges = if join.inequalities.is_empty() { 0 } else { ranges::PEAK_ROW_BYTES };
    let indexes = join.alternatives.len().max(1);
    rows.saturating_mul(indexes * (INDEX_ROW_BYTES + ranges)).saturating_add(bytes)
}

/// Where each of a join's columns comes from.
fn sides(kind: &JoinKind, output: &[Output], inputs: (&Layout, &Layout)) -> Vec<(Side, Field)> {
    use JoinKind::*;
    let located = output.iter().map(|output| match Side::locate(output.column.id, inputs) {
        Some((side @ Side::Probe(_), field)) if matches!(kind, Right | Full | RightSingle) => {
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

/// `join` without the alternatives that `is_void`. If one is left, its keys are like the others.
fn narrowed(join: &Join, mut is_void: impl FnMut(&JoinKey) -> Result<bool>) -> Result<Join> {
    let mut live = Vec::new();
    for keys in &join.alternatives {
        let mut strict = keys.iter().filter(|key| !key.null_safe);
        if !strict.try_fold(false, |void, key| Result::<_>::Ok(void || is_void(key)?))? {
            live.push(keys.clone());
        }
    }
    let mut join = join.clone();
    match live.len() {
        0 | 1 => {
            let only = live.pop().or(join.alternatives.drain(..).next());
            join.keys.extend(only.into_iter().flatten());
        }
        _ => join.alternatives = live,
    }
    Ok(join)
}

impl BuildBatch {
    fn nulls(&self, column: ColumnId, context: &Context) -> Result<usize> {
        let nulls = self.rows.columns[self.layout.position(column)?].nulls(context.isa.into())?;
        Ok(nulls.map_or(0, |nulls| nulls.null_count()))
    }

    fn narrowed(&self, join: &Join, context: &Context) -> Result<Join> {
        narrowed(join, |key| Ok(self.nulls(key.right, context)? == self.rows.rows))
    }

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

    /// The join's rows. If these are not all of the build side's, `summary` has what the others imply.
    async fn probe(
        self,
        join: &Join,
        output: &[Output],
        probe: Stream,
        summary: Option<BuildSummary>,
        context: &Context,
    ) -> Result<Stream> {
        let (kind, probe_layout) = (&join.kind, probe.layout.clone());
        let narrowed =
            (!join.alternatives.is_empty()).then(|| self.narrowed(join, context)).transpose()?;
        let finders =
            Finder::all(narrowed.as_ref().unwrap_or(join), &probe_layout, &self, context).await?;
        let output = sides(kind, output, (&probe_layout, &self.layout));
        let layout = Layout::new(output.iter().map(|(_, field)| field.clone()), probe_layout.rows);

        // Each row of these joins needs one of the build side, so the probe side need not be read.
        if self.rows.rows == 0 && kind.drops_unmatched_left() {
            return Ok(Stream::chain([], layout));
        }
        let has_marks = !kind.is_driven_by_left();
        let marks = has_marks.then(|| Marks::new(self.rows.rows, context)).transpose()?;
        let has_null = finders.iter().any(|it| it.index().has_null);
        let whole = BuildSummary { has_rows: self.rows.rows > 0, has_null, block: None };
        let shared = Arc::new(JoinState {
            summary: summary.unwrap_or(whole),
            kind: kind.clone(),
            build: self,
            marks,
            output,
            context: context.clone(),
        });
        let paired = probe.then(Probe::new(&shared, finders), layout.clone(), context);
        // This pipeline starts when the probe side's are done, and so when all marks are set.
        let unpaired = has_marks
            .then(|| Stream::new(unpaired::BuildRows::new(shared), layout.clone(), context));
        Ok(Stream::chain([paired].into_iter().chain(unpaired), layout))
    }
}
