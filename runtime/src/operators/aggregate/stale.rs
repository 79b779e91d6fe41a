//! Groups and rows of earlier shapes, which are added again under the latest.

use std::sync::Arc;

use itertools::Itertools;

use super::Feeder;
use super::grouping::{Grouping, InputKind};
use super::local::Local;
use super::run::Runs;
use super::shape::Shape;
use super::table::Frozen;
use crate::Result;
use crate::exec::{Context, Stream};
use crate::operators::materialize::{Made, Spool};

/// Some that are of one kind.
pub(super) struct Stale {
    kind: InputKind,
    tables: Vec<Frozen>,
    evicted: Spool,
    runs: Vec<Runs>,
}

impl Stale {
    pub fn take(grouping: &Grouping, locals: &mut [Local]) -> Option<Self> {
        let latest = grouping.shapes.latest()?;
        let is_stale = |shape: &Arc<Shape>| !Arc::ptr_eq(shape, &latest);
        let (mut tables, mut evicted) = (Vec::new(), Spool::default());
        for local in locals.iter_mut() {
            tables.append(&mut local.retired);
            evicted.append(std::mem::take(&mut local.evicted));
            if local.shape().is_some_and(is_stale) {
                tables.extend(local.take_table());
            }
        }
        let mut runs =
            locals.iter().flat_map(|local| &local.runs).filter(|runs| is_stale(&runs.shape));
        let has_states = !tables.is_empty() || evicted.rows() > 0;
        let kind = if has_states { InputKind::States } else { runs.next()?.kind.replayed() };
        let is_taken = |runs: &mut Runs| is_stale(&runs.shape) && runs.kind.replayed() == kind;
        let runs =
            locals.iter_mut().flat_map(|local| local.runs.extract_if(.., is_taken).collect_vec());
        Some(Self { kind, tables, evicted, runs: runs.collect() })
    }

    pub async fn add_again(
        self,
        grouping: &Arc<Grouping>,
        locals: Vec<Local>,
        context: &Context,
    ) -> Result<Vec<Local>> {
        let (layout, shared) = (grouping.replayed(self.kind), grouping.clone());
        let ids = self.tables.iter().map(|table| table.ids).sum();
        let tables = self.tables.into_iter().map(Arc::new);
        let pieces =
            tables.flat_map(|it| it.stretches().map(move |ids| (it.clone(), ids))).collect();
        let tables = Made::later(pieces, layout.with_rows(ids), context, move |(table, ids), _| {
            let grouping = shared.clone();
            Box::pin(async move { table.batch(ids, &grouping).map(Made::Batch) })
        });
        let runs = self.runs.into_iter().map(|runs| runs.replay(&layout, context));
        let streams = [tables, self.evicted.stream(&layout, context)].into_iter().chain(runs);
        let all = Stream::chain(streams, layout.clone());
        Feeder::feed(all, grouping, self.kind, locals, context).await
    }
}
