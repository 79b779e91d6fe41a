//! Random statements that have one right answer.
//!
//! So a limit comes with a total order, a float sum is never compared or sorted, and arithmetic
//! stays within its type. A few queries drop that last rule, and say that they may fail.

mod calls;
mod condition;
mod from;
mod interval;
mod number;
mod select;
mod subquery;
mod text;
mod value;
mod window;

use std::cell::{Cell, RefCell};

use itertools::Itertools;

use crate::data::{Facts, Kind};
use crate::random::Random;

/// A query, and how much of its answer is fixed.
pub struct Query {
    /// The text.
    pub sql: String,
    /// The values of this many leading columns come in a fixed order.
    pub ordered_columns: usize,
    /// Whether a value may overflow or fail to convert. Plans differ in which rows they evaluate,
    /// and so in whether they notice.
    pub may_fail: bool,
}

/// A table, or a query in parentheses.
#[derive(Clone)]
pub(crate) struct Source {
    pub sql: String,
    pub columns: Vec<(String, Facts)>,
    /// About the most rows that it can have.
    pub rows: f64,
    pub primary_key: Vec<String>,
}

/// An expression that needs no parentheses around it.
#[derive(Clone)]
struct Expr {
    sql: String,
    facts: Facts,
}

/// What an expression may read.
#[derive(Clone, Copy)]
struct Scope<'a> {
    columns: &'a [Expr],
    rows: f64,
    /// How many more levels of operators it may have.
    depth: usize,
    /// How many more levels of subqueries.
    nesting: usize,
}

/// Writes statements on some tables.
pub(crate) struct Author<'a> {
    random: &'a Random,
    tables: &'a [Source],
    /// The current query's `WITH` tables, each with its definition.
    named: RefCell<Vec<(Source, String)>>,
    aliases: Cell<usize>,
    may_fail: Cell<bool>,
    /// Whether it keeps to what other engines than DuckDB have too.
    is_portable: bool,
}

impl Expr {
    fn new(kind: Kind, sql: String) -> Self {
        Self::number(kind, 0.0, sql)
    }

    fn number(kind: Kind, magnitude: f64, sql: String) -> Self {
        Self { sql, facts: Facts::of(kind, magnitude) }
    }

    /// An expression whose value is that of one of `choices`.
    fn one_of(choices: &[&Self], sql: String) -> Self {
        let magnitude = choices.iter().map(|choice| choice.facts.magnitude).fold(0.0, f64::max);
        Self {
            sql,
            facts: Facts {
                magnitude,
                top_share: 1.0,
                is_stored: false,
                ..choices[0].facts.clone()
            },
        }
    }
}

impl std::fmt::Display for Expr {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.sql)
    }
}

impl<'a> Scope<'a> {
    /// For expressions without subqueries.
    fn flat(columns: &'a [Expr], depth: usize) -> Self {
        Self { columns, rows: 0.0, depth, nesting: 0 }
    }

    fn deeper(self) -> Self {
        Self { depth: self.depth.saturating_sub(1), ..self }
    }
}

impl Source {
    fn columns_as(&self, alias: &str) -> Vec<Expr> {
        let column = |(name, facts): &(String, Facts)| Expr {
            sql: format!("{alias}.{name}"),
            facts: facts.clone(),
        };
        self.columns.iter().map(column).collect()
    }
}

impl<'a> Author<'a> {
    pub fn new(random: &'a Random, tables: &'a [Source], is_portable: bool) -> Self {
        let (named, aliases, may_fail) = Default::default();
        Self { random, tables, named, aliases, may_fail, is_portable }
    }

    pub fn query(&self) -> Query {
        self.aliases.set(0);
        self.may_fail.set(self.random.percent(6));
        while self.random.percent(10) {
            let (query, name) = (self.derived(1, None), self.alias());
            let hint = self.random.pick(&["", "", "MATERIALIZED ", "NOT MATERIALIZED "]);
            let definition = format!("{name} AS {hint}{}", query.sql);
            self.named.borrow_mut().push((Source { sql: name, ..query }, definition));
        }
        let (mut sql, ordered_columns) = self.outermost();
        let named = self.named.take();
        if !named.is_empty() {
            sql = format!("WITH {} {sql}", named.iter().map(|(_, sql)| sql).join(", "));
        }
        Query { sql, ordered_columns, may_fail: self.may_fail.take() }
    }

    /// An update, a delete or an upsert, unless the table or the column that is picked does not allow it.
    pub fn change(&self) -> Option<String> {
        let (random, table) = (self.random, self.random.pick(self.tables));
        let (name, columns) = (&table.sql, table.columns_as(&table.sql));
        let scope = Scope::flat(&columns, 1);
        let rows = match random.below(3) {
            0 => self.key_condition(&table, name)?,
            _ => format!("id % 5 = {} AND {}", random.below(5), self.condition(scope)),
        };
        let (column, facts) = random.pick(&table.columns);
        let value = match facts.kind {
            _ if column == "id" || table.primary_key.contains(&column) => {
                return None;
            }
            _ if random.percent(20) => "NULL".to_owned(),
            // DuckDB keeps an interval's old spelling if the new one has the same length.
            Kind::Interval => "NULL".to_owned(),
            Kind::Text | Kind::Array | Kind::Boolean => self.value(facts.kind, scope).sql,
            _ => random.pick(&facts.samples),
        };
        Some(match random.below(4) {
            0 => format!("DELETE FROM {name} WHERE {rows}"),
            2 if random.percent(30) => format!(
                "UPDATE {name} SET {column} = {value} FROM (VALUES (0), (1), (1)) AS v(odd) \
                 WHERE id % 2 = odd AND {rows}"
            ),
            1 if !table.primary_key.is_empty() => {
                let mut items = table.columns.iter().map(|(name, _)| name);
                let items = items.by_ref().map(|name| if *name == column { &value } else { name });
                let items = items.format(", ");
                let insert = format!("INTO {name} SELECT {items} FROM {name} WHERE {rows}");
                match random.below(4) {
                    0 => format!("INSERT {insert} ON CONFLICT DO NOTHING"),
                    1 => format!(
                        "INSERT {insert} ON CONFLICT DO UPDATE SET {column} = excluded.{column} WHERE {}",
                        self.condition(scope)
                    ),
                    _ => format!("INSERT OR REPLACE {insert}"),
                }
            }
            _ => format!("UPDATE {name} SET {column} = {value} WHERE {rows}"),
        })
    }

    fn alias(&self) -> String {
        format!("r{}", self.aliases.replace(self.aliases.get() + 1))
    }

    fn kind(&self) -> Kind {
        // After its id, a table has a column for each of the scenario's weighted kinds.
        self.random.pick(&self.tables[0].columns[1..]).1.kind
    }

    /// Whether to leave out a guard against overflow.
    fn dares(&self) -> bool {
        self.may_fail.get() && self.random.percent(60)
    }
}
