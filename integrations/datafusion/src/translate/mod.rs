//! From DataFusion's physical nodes to sigla's logical ones.
//!
//! Every function here gives `None` for what sigla cannot run with the same meaning.

mod aggregate;
mod expr;
mod finish;
mod function;
mod join;
mod ranks;
mod rows;
mod window;

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use sigla::Database;
use sigla::planner::Column;
use sigla::planner::builder::PlanBuilder;
use sigla::planner::expr::Expr;
use sigla::planner::logical::{Limit, SortKey};

pub(crate) use self::aggregate::Phase;
use self::expr::Scope;
use self::function::Functions;
use self::join::Join;
use self::ranks::Ranks;
pub(crate) use self::rows::Rows;
use self::window::Window;
use crate::feed::Feed;
use crate::query::TableScan;
use crate::types::{held_as, orders_alike};

/// One of DataFusion's nodes, of a kind that sigla has.
pub(crate) enum Step<'p> {
    Filter(&'p FilterExec),
    Project(&'p ProjectionExec),
    Aggregate(&'p AggregateExec, Phase),
    Join(Join<'p>),
    Window(Window<'p>),
    Union,
    Sort(&'p SortExec),
    Limit(&'p GlobalLimitExec),
}

impl<'p> Step<'p> {
    /// The step that `node` is, and whether its child is a part of it, as the half that runs in
    /// each partition.
    pub fn of(node: &'p dyn ExecutionPlan) -> Option<(Self, bool)> {
        if let Some(sort) = node.downcast_ref::<SortExec>() {
            return (!sort.preserve_partitioning()).then_some((Self::Sort(sort), false));
        }
        if let Some(limit) = node.downcast_ref::<GlobalLimitExec>() {
            let most = limit.fetch().and_then(|fetch| fetch.checked_add(limit.skip()));
            let local = limit.input().downcast_ref::<LocalLimitExec>();
            return Some((
                Self::Limit(limit),
                local.is_some_and(|local| Some(local.fetch()) == most),
            ));
        }
        if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
            return Self::of_aggregate(aggregate);
        }
        let step = (node.downcast_ref().map(Self::Filter))
            .or_else(|| node.downcast_ref().map(Self::Project))
            .or_else(|| Window::of(node).map(Self::Window))
            .or_else(|| node.is::<UnionExec>().then_some(Self::Union))
            .or_else(|| Join::of(node).map(Self::Join))?;
        node.fetch().is_none().then_some((step, false))
    }

    fn of_aggregate(node: &'p AggregateExec) -> Option<(Self, bool)> {
        // With a limit, DataFusion stops at the first few groups.
        if node.limit_options().is_some() {
            return None;
        }
        match node.mode() {
            AggregateMode::Partial => Some((Self::Aggregate(node, Phase::Partial), false)),
            AggregateMode::Single | AggregateMode::SinglePartitioned => {
                Some((Self::Aggregate(node, Phase::Whole), false))
            }
            AggregateMode::Final | AggregateMode::FinalPartitioned => {
                let half = node.input().downcast_ref::<AggregateExec>();
                Some(match half.filter(|half| *half.mode() == AggregateMode::Partial) {
                    Some(partial) => (Self::Aggregate(partial, Phase::Whole), true),
                    None => (Self::Aggregate(node, Phase::Final), false),
                })
            }
            _ => None,
        }
    }
}

/// Builds one sigla plan.
pub(crate) struct Translator {
    database: Database,
    builder: PlanBuilder,
    functions: Functions,
    ranks: Ranks,
}

impl Translator {
    pub fn new(database: &Database) -> Self {
        let (builder, functions, ranks) = Default::default();
        Self { database: database.clone(), builder, functions, ranks }
    }

    pub fn table(&self, scan: &TableScan) -> Rows<'_> {
        Rows::all(self.builder.scan(Arc::clone(&scan.table))).pick(&scan.columns)
    }

    pub fn feed(&self, feed: &Feed) -> Option<Rows<'_>> {
        Some(Rows::all(self.builder.scan(feed.input(None).ok()?.definition())))
    }

    /// Rows of no source, to try a step on.
    pub fn stand_in(&self, schema: &Schema) -> Option<Rows<'_>> {
        let fields = schema.fields().iter();
        let columns =
            fields.map(|field| Some((field.name().as_str(), held_as(field.data_type())?)));
        let columns = columns.collect::<Option<Vec<_>>>()?;
        Some(Rows::all(self.builder.values(columns, Vec::new()).ok()?))
    }

    /// Whether sigla can test rows of this schema with `predicate`, and no row makes that fail.
    pub fn is_safe_filter(&self, predicate: &PhysicalExprRef, schema: &Schema) -> bool {
        let translated =
            || self.scope(schema, &self.stand_in(schema)?.columns).translate(predicate);
        translated().is_some_and(|predicate| !predicate.can_fail())
    }

    /// Puts `step` on top of its inputs.
    pub fn step<'b>(&'b self, step: &Step<'_>, mut inputs: Vec<Rows<'b>>) -> Option<Rows<'b>> {
        let rows = inputs.pop()?;
        match step {
            Step::Filter(filter) => self.filter(filter, rows),
            Step::Project(project) => self.project(project, rows),
            Step::Aggregate(node, phase) => {
                let schema = node.input().schema();
                let columns = rows.columns.clone();
                let scope = self.scope(&schema, &columns);
                aggregate::translate(node, *phase, scope, rows.relation, &self.database)
            }
            Step::Join(join) => join.translate(self, inputs.pop()?, rows),
            Step::Window(window) => window.translate(self, rows),
            Step::Union => {
                let mut sides = inputs.into_iter().chain([rows]).map(|it| it.into_relation().ok());
                Some(Rows::all(sides.next()??.union_all(sides.collect::<Option<_>>()?).ok()?))
            }
            Step::Sort(sort) => self.sort(sort, rows),
            Step::Limit(node) => limit(rows, node.skip(), node.fetch()),
        }
    }

    fn scope<'a>(&'a self, schema: &'a Schema, columns: &'a [Column]) -> Scope<'a> {
        Scope { schema, columns, functions: &self.functions }
    }

    fn filter<'b>(&self, node: &FilterExec, rows: Rows<'b>) -> Option<Rows<'b>> {
        let schema = node.input().schema();
        let predicate = self.scope(&schema, &rows.columns).translate(node.predicate())?;
        let predicate = self.ranks.signed(predicate, &rows.relation);
        let rows = Rows { relation: rows.relation.filter(predicate).ok()?, ..rows };
        Some(rows.pick_if_any(node.projection().as_deref()))
    }

    fn project<'b>(&self, node: &ProjectionExec, rows: Rows<'b>) -> Option<Rows<'b>> {
        let schema = node.input().schema();
        let scope = self.scope(&schema, &rows.columns);
        let columns = node.expr().iter().map(|it| Some((&*it.alias, scope.translate(&it.expr)?)));
        Rows::compute(rows.relation, columns.collect::<Option<_>>()?)
    }

    fn sort<'b>(&self, node: &SortExec, rows: Rows<'b>) -> Option<Rows<'b>> {
        let schema = node.input().schema();
        let scope = self.scope(&schema, &rows.columns);
        let mut columns: Vec<_> =
            rows.columns.iter().map(|it| (&*it.name, Expr::column(it))).collect();
        for key in node.expr() {
            let key = scope.translate(&key.expr).filter(|key| orders_alike(&key.data_type))?;
            columns.push(("key", key));
        }
        let Rows { relation, mut columns } = Rows::compute(rows.relation, columns)?;
        let keys = columns.split_off(rows.columns.len());
        let keys = keys.iter().zip(node.expr()).map(|(column, key)| {
            let mut own = SortKey::ascending(column.id);
            (own.descending, own.nulls_first) = (key.options.descending, key.options.nulls_first);
            own
        });
        limit(Rows { relation: relation.sort(keys.collect()).ok()?, columns }, 0, node.fetch())
    }
}

fn limit(rows: Rows<'_>, skip: usize, fetch: Option<usize>) -> Option<Rows<'_>> {
    let literal = |rows: usize| Expr::literal(i64::try_from(rows).unwrap_or(i64::MAX));
    let limit = Limit::new(fetch.map(literal), (skip > 0).then(|| literal(skip)));
    Some(Rows { relation: rows.relation.limit(limit).ok()?, ..rows })
}
