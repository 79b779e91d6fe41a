//! A catalog with no rows, and a text form of logical trees.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use itertools::Itertools;
use sigla_planner::expr::Expr;
use sigla_planner::logical::{JoinKind, LogicalPlan};
use sigla_planner::{
    Catalog, Column, ColumnId, ColumnStatistics, Options, Result, Statement, TableDefinition, sql,
    types,
};

#[derive(Default)]
pub struct Tables(Vec<Arc<TableDefinition>>);

impl Tables {
    pub fn new(script: &str) -> Self {
        let create = |piece: sql::StatementText| match Self::default().bind(piece.text).unwrap() {
            Statement::CreateTable { definition, .. } => Arc::new(definition),
            other => panic!("not a table: {other:?}"),
        };
        Self(sql::split(script).map(create).collect())
    }

    pub fn sample() -> Self {
        Self::new(
            "CREATE TABLE t (id INTEGER, city VARCHAR, born DATE, tags VARCHAR[]);
             CREATE TABLE u (id BIGINT, city VARCHAR, x INTEGER);
             CREATE TABLE k (v VARCHAR, b INTEGER, a INTEGER, PRIMARY KEY (a, b))",
        )
    }

    pub fn bind(&self, text: &str) -> Result<Statement> {
        Ok(sql::bind(text, self)?.statement)
    }

    /// The statement's plan, which must also get through the optimizer and its plan check.
    pub fn plan(&self, text: &str) -> LogicalPlan {
        let statement = self.bind(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        let plan = statement.plan().expect("a statement with a plan").clone();
        if let Err(error) = sigla_planner::plan(plan.clone(), self, &Options::default()) {
            panic!("{text}: {error}\n{}", outline(&plan));
        }
        plan
    }

    /// Each statement of `script`, with the outline of its plan.
    pub fn outlines(&self, script: &str) -> String {
        let pieces = sql::split(script).map(|piece| piece.text);
        pieces.map(|text| format!("{text}\n{}", outline(&self.plan(text)))).join("\n")
    }
}

impl Catalog for Tables {
    fn table(&self, name: &str) -> Option<Arc<TableDefinition>> {
        self.0.iter().find(|table| table.name.eq_ignore_ascii_case(name)).cloned()
    }

    fn table_names(&self) -> Vec<String> {
        self.0.iter().map(|table| table.name.clone()).collect()
    }

    fn row_count(&self, _: &TableDefinition) -> u64 {
        1000
    }

    fn statistics(&self, _: &TableDefinition, _: usize) -> ColumnStatistics {
        ColumnStatistics::default()
    }
}

/// A line for each node. Columns are numbered as the nodes define them, from the leaves up, so two
/// trees that differ only in their ids have the same outline. An id defined twice is a panic.
pub fn outline(plan: &LogicalPlan) -> String {
    Labels::default().node(plan, 1)
}

#[derive(Default)]
struct Labels(HashMap<ColumnId, String>);

impl Labels {
    fn define(&mut self, column: &Column) -> String {
        let label = format!("{}#{}", column.name, self.0.len());
        assert!(self.0.insert(column.id, label.clone()).is_none(), "{column:?} is defined twice");
        label
    }

    fn typed(&mut self, columns: &[Column]) -> String {
        columns
            .iter()
            .map(|c| format!("{} {}", self.define(c), types::name(&c.data_type)))
            .join(", ")
    }

    fn exprs<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> String {
        exprs.into_iter().map(|expr| expr.display(&|id| self.0[&id].clone())).join(", ")
    }

    fn node(&mut self, plan: &LogicalPlan, depth: usize) -> String {
        let inputs: String = plan.inputs().map(|input| self.node(input, depth + 1)).collect();
        format!("{}{}\n{inputs}", "  ".repeat(depth), self.line(plan).trim_end())
    }

    fn line(&mut self, plan: &LogicalPlan) -> String {
        match plan {
            LogicalPlan::Scan(scan) => {
                let columns = scan.columns.iter().map(|(column, _)| self.define(column)).join(", ");
                format!("Scan {}: {columns}", scan.table.name)
            }
            LogicalPlan::MetaScan(scan) => {
                let mut facts =
                    scan.columns.iter().map(|(c, fact)| format!("{} = {fact:?}", self.define(c)));
                format!("MetaScan {}: {}", scan.table.name, facts.join(", "))
            }
            LogicalPlan::Values { columns, rows, .. } => {
                let rows = rows.iter().map(|row| format!("({})", self.exprs(row))).join(", ");
                format!("Values {rows} {}", self.typed(columns))
            }
            LogicalPlan::Filter { predicate, .. } => format!("Filter {}", self.exprs([predicate])),
            LogicalPlan::Project { columns, .. } => {
                let mut columns = columns.iter().map(|(column, expr)| match expr.as_column() {
                    Some(id) if id == column.id => self.exprs([expr]),
                    _ => format!("{} = {}", self.define(column), self.exprs([expr])),
                });
                format!("Project {}", columns.join(", "))
            }
            LogicalPlan::Aggregate { keys, aggregates, .. } => {
                let mut line =
                    format!("Aggregate by ({})", keys.iter().map(|key| &self.0[key]).join(", "));
                for aggregate in aggregates {
                    let argument =
                        aggregate.arguments.first().map_or("*", |id| &self.0[id]).to_owned();
                    let filter = aggregate
                        .filter
                        .iter()
                        .map(|id| format!(" filter {}", self.0[id]))
                        .join("");
                    let distinct = if aggregate.distinct { "DISTINCT " } else { "" };
                    let (column, function) =
                        (self.define(&aggregate.column), aggregate.function.name());
                    write!(line, ", {column} = {function}({distinct}{argument}){filter}").unwrap();
                }
                line
            }
            LogicalPlan::Join { kind, conditions, .. }
            | LogicalPlan::DependentJoin { kind, conditions, .. } => {
                let node =
                    if let LogicalPlan::Join { .. } = plan { "Join" } else { "DependentJoin" };
                let kind = match kind {
                    JoinKind::Exists(mark) => format!("Exists({})", self.define(mark)),
                    JoinKind::In(mark) => format!("In({})", self.define(mark)),
                    other => format!("{other:?}"),
                };
                format!("{node} {kind} {}", self.exprs(conditions))
            }
            LogicalPlan::Recursive { table, columns, distinct, .. } => {
                format!("Recursive {} (distinct {distinct}) {}", table.name, self.typed(columns))
            }
            LogicalPlan::Union { columns, .. } => format!("Union {}", self.typed(columns)),
            LogicalPlan::Unnest { array, element, .. } => {
                format!("Unnest {} from {}", self.define(element), self.0[array])
            }
            LogicalPlan::Sort { keys, .. } => {
                let mut keys = keys.iter().map(|key| {
                    let order = if key.descending { " DESC" } else { "" };
                    let nulls = if key.nulls_first { " NULLS FIRST" } else { "" };
                    format!("{}{order}{nulls}", self.0[&key.column])
                });
                format!("Sort {}", keys.join(", "))
            }
            LogicalPlan::Limit { limit, .. } => {
                format!(
                    "Limit ({}) offset ({})",
                    self.exprs(&limit.count),
                    self.exprs(&limit.offset)
                )
            }
            LogicalPlan::With { tables, .. } => {
                format!("With {}", tables.iter().map(|table| &table.name).join(", "))
            }
            LogicalPlan::WithScan(scan) => {
                let columns = scan.columns.iter().map(|(column, _)| self.define(column)).join(", ");
                format!("WithScan {}: {columns}", scan.table.name)
            }
            other => panic!("no outline for {other:?}"),
        }
    }
}
