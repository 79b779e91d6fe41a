//! Relations that several parts of a plan read, as `WITH` tables are.

use std::sync::Arc;

use hashbrown::HashMap;

use super::PlanBuilder;
use super::relation::Relation;
use crate::expr::{Expr, Op};
use crate::logical::{LogicalPlan, Materialize, WithScan, WithTable};
use crate::optimizer::sharing::Query;
use crate::{Column, Error, Result, limits};

/// A relation that has been [shared](Relation::share), for [`PlanBuilder::scan_shared`] to read.
#[derive(Clone, Debug)]
pub struct Shared {
    table: WithTable,
    columns: Vec<Column>,
    depth: usize,
}

impl Relation<'_> {
    /// Gives the relation a name, so that any number of others can read it.
    pub fn share(self, name: &str, materialize: Materialize) -> Shared {
        let mut tables = self.builder.shared.borrow_mut();
        let table = WithTable { id: tables.len() as u32, name: name.into(), materialize };
        tables.push((table.clone(), self.plan));
        Shared { table, columns: self.columns, depth: self.depth }
    }

    /// The finished tree.
    pub fn build(self) -> LogicalPlan {
        let (tables, mut inputs): (Vec<_>, Vec<_>) =
            self.builder.shared.borrow().iter().cloned().unzip();
        if tables.is_empty() {
            return self.plan;
        }
        inputs.push(self.plan);
        LogicalPlan::With { tables, inputs }
    }

    /// Whether it is an aggregate of all rows, or passes one on.
    pub(crate) fn has_one_row(&self) -> bool {
        let tables = self.builder.shared.borrow();
        let mut plan = &self.plan;
        loop {
            plan = match plan {
                LogicalPlan::Project { input, .. } => input,
                LogicalPlan::WithScan(scan) => &tables[scan.table.id as usize].1,
                LogicalPlan::Aggregate { keys, .. } => return keys.is_empty(),
                _ => return false,
            };
        }
    }
}

impl PlanBuilder {
    /// The rows of a finished tree, such as a view's. Its columns get new ids, so a tree from any
    /// builder may be embedded any number of times.
    pub fn embed(&self, plan: LogicalPlan) -> Result<Relation<'_>> {
        plan.check()?;
        let is_open = |expr: &&Expr| expr.any(&mut |it| matches!(it.op, Op::Parameter(_)));
        if plan.any(&mut |node| node.expressions().iter().any(is_open)) {
            return Err(Error::bind(
                "a view, or any tree that is embedded, cannot have parameters",
            ));
        }
        let (plan, _) = plan.renumbered(|| self.new_id());
        let Query { tables, body } = Query::new(plan)?;
        let mut moved = HashMap::<u32, Shared>::new();
        let adopt = |plan: LogicalPlan, moved: &HashMap<u32, Shared>| {
            let depth = depth(&plan, moved);
            limits::PLAN_DEPTH.check(depth)?;
            let plan = plan.transform(&mut |mut node| {
                if let LogicalPlan::WithScan(scan) = &mut node {
                    scan.table = moved[&scan.table.id].table.clone();
                }
                node
            });
            Ok(Relation { depth, ..Relation::leaf(self, plan) })
        };
        for (table, plan) in tables {
            let shared = adopt(plan, &moved)?.share(&table.name, table.materialize);
            moved.insert(table.id, shared);
        }
        adopt(body, &moved)
    }

    /// Every row and column of a relation that was shared through this builder.
    pub fn scan_shared(&self, Shared { table, columns, depth }: &Shared) -> Result<Relation<'_>> {
        let tables = self.shared.borrow();
        if !tables
            .get(table.id as usize)
            .is_some_and(|(own, _)| Arc::ptr_eq(&own.name, &table.name))
        {
            return Err(Error::bind("a shared relation must come from the same PlanBuilder"));
        }
        let columns =
            columns.iter().map(|it| self.new_column(it.name.clone(), it.data_type.clone()));
        let scan = WithScan { table: table.clone(), columns: columns.zip(0..).collect() };
        // The optimizer may put the table's plan here.
        Ok(Relation { depth: *depth, ..Relation::leaf(self, LogicalPlan::WithScan(scan)) })
    }
}

/// How many nodes stand above one another, once each shared table is in the place of its readers.
fn depth(plan: &LogicalPlan, tables: &HashMap<u32, Shared>) -> usize {
    match plan {
        LogicalPlan::WithScan(scan) => tables[&scan.table.id].depth,
        _ => 1 + plan.inputs().map(|input| depth(input, tables)).max().unwrap_or(0),
    }
}
