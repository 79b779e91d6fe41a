//! Relations that several parts of a plan read, as `WITH` tables (common table expressions) are.
//!
//! The builder keeps each shared plan aside and gives its readers a `WithScan`. The finished tree has
//! them all in one `With` at its root, and the optimizer decides which to inline. A plan that reads an
//! outer column or a recursion's working table means nothing at the root, so each reader gets a copy.

use std::sync::Arc;

use hashbrown::HashMap;

use super::relation::Relation;
use super::{Duplicates, PlanBuilder};
use crate::expr::{Expr, Op};
use crate::logical::{LogicalPlan, Materialize, WithScan, WithTable, WithTableId};
use crate::optimizer::sharing::Query;
use crate::{Column, Error, Result, limits, types};

/// A relation that has been [shared](Relation::share), for [`PlanBuilder::scan_shared`] to read.
#[derive(Clone, Debug)]
pub struct Shared {
    table: WithTable,
    columns: Vec<Column>,
    depth: usize,
    /// The plan, if it cannot be computed at the root since it reads the plan around it.
    local: Option<LogicalPlan>,
}

impl Relation<'_> {
    /// Gives the relation a name, so that any number of others can read it. One that is correlated,
    /// or that reads a recursion's working table, is computed by each reader.
    pub fn share(mut self, name: &str, materialize: Materialize) -> Shared {
        let is_local = self.is_correlated() || self.plan.reads_working_table();
        let local = is_local.then(|| self.plan.take());
        let table = WithTable { materialize, ..WithTable::new(WithTableId(0), name) };
        let table = self.builder.define(table, (!is_local).then_some(self.plan));
        Shared { table, columns: self.columns, depth: self.depth, local }
    }

    /// These rows, and then those of `step`, round after round until one gives none: `WITH
    /// RECURSIVE`. `step` is given a table with the rows of the round before, and its columns are
    /// cast to this relation's types. If it does not read that table, this is a plain union.
    pub fn recursive(
        self,
        name: &str,
        duplicates: Duplicates,
        step: impl FnOnce(&Shared) -> Result<Self>,
    ) -> Result<Self> {
        let (builder, distinct) = (self.builder, duplicates == Duplicates::Remove);
        let table = builder.working_table(name);
        let step = step(&Shared { columns: self.columns.clone(), ..table.clone() })?;
        let table = table.table;
        if !step.plan.any(&mut |it| matches!(it, LogicalPlan::WithScan(it) if it.table == table)) {
            let all = self.union_all(vec![step])?;
            return if distinct { all.distinct() } else { Ok(all) };
        }
        self.check_fits(&step, "a UNION")?;
        let columns: Vec<_> = self.columns.iter().map(|it| it.with_id(builder.new_id())).collect();
        for column in columns.iter().filter(|_| distinct) {
            types::check_comparable(&column.data_type, "UNION of")?;
        }
        let step = step.cast_to(&columns)?;
        let (depth, step) = (self.depth.max(step.depth), Box::new(step.plan));
        Self { columns: columns.clone(), depth, joined: 1, ..self }
            .wrap(|seed| LogicalPlan::Recursive { table, seed, step, columns, distinct })
    }

    /// The finished tree.
    pub fn build(self) -> LogicalPlan {
        let shared = self.builder.shared.borrow();
        let at_root =
            shared.iter().filter_map(|(table, plan)| Some((table.clone(), plan.clone()?)));
        let (tables, mut inputs): (Vec<_>, Vec<_>) = at_root.unzip();
        if tables.is_empty() {
            return self.plan;
        }
        inputs.push(self.plan);
        LogicalPlan::With { tables, inputs }
    }

    /// Whether it is sure to give exactly one row.
    pub(crate) fn has_one_row(&self) -> bool {
        let tables = self.builder.shared.borrow();
        self.plan.has_one_row(&|table| tables[table.id.0 as usize].1.as_ref())
    }
}

impl PlanBuilder {
    /// Gives `table` its id. It is computed at the root if it has a plan.
    fn define(&self, table: WithTable, plan: Option<LogicalPlan>) -> WithTable {
        let mut tables = self.shared.borrow_mut();
        let table = WithTable { id: WithTableId(tables.len() as u32), ..table };
        tables.push((table.clone(), plan));
        table
    }

    fn working_table(&self, name: &str) -> Shared {
        let table = self
            .define(WithTable { is_recursive: true, ..WithTable::new(WithTableId(0), name) }, None);
        Shared { table, columns: Vec::new(), depth: 1, local: None }
    }

    /// Accounts for this many columns and expressions that were not written out.
    pub(super) fn count_copy(&self, size: usize) -> Result<()> {
        self.copied.set(self.copied.get().saturating_add(size));
        limits::EXPANSION.check(self.copied.get())
    }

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
        let mut moved = HashMap::<WithTableId, Shared>::new();
        plan.for_each(&mut |node| {
            if let LogicalPlan::Recursive { table, .. } = node {
                moved.insert(table.id, self.working_table(&table.name));
            }
        });
        let Query { tables, body } = Query::new(plan)?;
        let adopt = |plan: LogicalPlan, moved: &HashMap<WithTableId, Shared>| {
            let depth = depth(&plan, moved);
            limits::PLAN_DEPTH.check(depth)?;
            let plan = plan.transform(&mut |mut node| {
                if let LogicalPlan::WithScan(WithScan { table, .. })
                | LogicalPlan::Recursive { table, .. } = &mut node
                {
                    *table = moved[&table.id].table.clone();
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
    pub fn scan_shared(&self, shared: &Shared) -> Result<Relation<'_>> {
        let Shared { table, columns, depth, local } = shared;
        let tables = self.shared.borrow();
        if !tables
            .get(table.id.0 as usize)
            .is_some_and(|(own, _)| Arc::ptr_eq(&own.name, &table.name))
        {
            return Err(Error::bind("a shared relation must come from the same PlanBuilder"));
        }
        if let Some(plan) = local {
            self.count_copy(plan.size())?;
            let (plan, _) = plan.clone().renumbered(|| self.new_id());
            return Ok(Relation { depth: *depth, ..Relation::leaf(self, plan) });
        }
        let columns =
            columns.iter().map(|it| self.new_column(it.name.clone(), it.data_type.clone()));
        let scan = WithScan { table: table.clone(), columns: columns.zip(0..).collect() };
        // The optimizer may put the table's plan here.
        Ok(Relation { depth: *depth, ..Relation::leaf(self, LogicalPlan::WithScan(scan)) })
    }
}

/// How many nodes stand above one another, once each shared table is in the place of its readers.
fn depth(plan: &LogicalPlan, tables: &HashMap<WithTableId, Shared>) -> usize {
    match plan {
        LogicalPlan::WithScan(scan) => tables[&scan.table.id].depth,
        _ => 1 + plan.inputs().map(|input| depth(input, tables)).max().unwrap_or(0),
    }
}
