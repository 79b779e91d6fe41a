//! Subqueries: in conditions, as values, lateral and recursive.

use itertools::Itertools;

use super::condition::clause;
use super::from::Input;
use super::{Author, Expr, Scope, Source};
use crate::data::{Facts, Kind};

const QUANTIFIED: [&str; 6] = ["=", "<>", "<", "<=", ">", ">="];

/// The first columns of a result, which hold these values.
fn columns_of(values: &[Expr]) -> Vec<(String, Facts)> {
    let facts = |value: &Expr| Expr::one_of(&[value], String::new()).facts;
    values.iter().enumerate().map(|(at, value)| (format!("c{at}"), facts(value))).collect()
}

impl Author<'_> {
    pub(super) fn subquery_condition(&self, not: &str, outer: Scope<'_>) -> String {
        let random = self.random;
        if random.percent(35) {
            let (rows, _) = self.rows_for(outer, random.percent(90));
            let select = random.pick(&["SELECT 1 ", "SELECT 1 ", ""]);
            let offset = random.pick(&["", "", "", "", " LIMIT 1", " OFFSET 1"]);
            return format!("({not}EXISTS ({select}{rows}{offset}))");
        }
        let value = || self.any_value(Scope { depth: outer.depth.min(1), nesting: 0, ..outer });
        if random.percent(12) {
            // DuckDB has no correlated form of this.
            let values = [value(), value()];
            let kinds = values.each_ref().map(|value| value.facts.kind);
            let mut query = self.derived(outer.nesting - 1, Some(&kinds));
            self.shrink(&mut query, outer.rows / 8.0);
            return format!("(({}) {not}IN {})", values.iter().join(", "), query.sql);
        }
        let (value, test) = match random.percent(35) {
            true => {
                (value(), format!("{} {}", random.pick(&QUANTIFIED), random.pick(&["ANY", "ALL"])))
            }
            false => (value(), format!("{not}IN")),
        };
        if random.percent(30) {
            let query = self.derived(outer.nesting - 1, Some(&[value.facts.kind]));
            return format!("({value} {test} {})", query.sql);
        }
        let (rows, columns) = self.rows_for(outer, random.percent(40));
        let item = self.value(value.facts.kind, Scope::flat(&columns, 1));
        format!("({value} {test} (SELECT {item} {rows}))")
    }

    pub(super) fn scalar_subquery(&self, kind: Kind, outer: Scope<'_>) -> Expr {
        let (random, is_correlated) = (self.random, self.random.percent(60));
        let (rows, mut columns) = self.rows_for(outer, is_correlated);
        if kind == Kind::Array && random.percent(50) {
            let item = self.value(Kind::Text, Scope::flat(&columns, 1));
            let sql = format!("ARRAY(SELECT {item} {rows} ORDER BY 1{} LIMIT 3)", self.direction());
            return Expr::new(kind, sql);
        }
        let is_total = !self.dares() && random.percent(65);
        if is_total {
            let scope = Scope { rows: self.budget(), ..Scope::flat(&columns, 1) };
            columns = vec![self.aggregate(kind, scope)];
        }
        if is_correlated && random.percent(25) {
            columns.push(random.pick(outer.columns));
        }
        let item = match &columns[..] {
            [total] if is_total => total.clone(),
            _ => self.value(kind, Scope::flat(&columns, 1)),
        };
        let tail = match is_total {
            // The item need not have the aggregate in it.
            true if columns.len() > 1 || random.percent(10) => {
                format!(" HAVING count(*) <> {}", random.below(3))
            }
            true => String::new(),
            false if is_correlated && self.dares() => String::new(),
            false => format!(
                " ORDER BY 1{} LIMIT 1{}",
                self.direction(),
                random.pick(&["", " OFFSET 1"])
            ),
        };
        Expr::one_of(&[&item], format!("(SELECT {item} {rows}{tail})"))
    }

    /// Joins a subquery that reads the tables so far.
    pub(super) fn lateral(&self, input: &mut Input) {
        let (random, alias) = (self.random, self.alias());
        let outer = Scope { columns: &input.columns, rows: input.rows, depth: 1, nesting: 1 };
        let (rows, mut columns) = self.rows_for(outer, true);
        let (own, mut tail) =
            (Scope { rows: self.budget(), ..Scope::flat(&columns, 1) }, String::new());
        let items = if random.percent(40) {
            tail += " GROUP BY 1";
            vec![self.any_value(own), self.aggregate(self.kind(), own)]
        } else {
            columns.push(random.pick(outer.columns));
            random.several(1..=2, || self.any_value(Scope::flat(&columns, 1)))
        };
        if random.percent(30) {
            let others =
                items.iter().map(|it| self.value(it.facts.kind, Scope::flat(outer.columns, 0)));
            let operator = random.pick(&["UNION", "UNION ALL", "EXCEPT", "INTERSECT ALL"]);
            let others = others.zip(&items).map(|(other, item)| {
                match item.facts.magnitude >= other.facts.magnitude {
                    true => other.sql,
                    false => "NULL".to_owned(),
                }
            });
            tail += &format!(" {operator} SELECT {}", others.format(", "));
        }
        if random.percent(50) {
            tail += &format!(" ORDER BY ALL{} LIMIT 2", self.direction());
        }
        let list = items.iter().enumerate().map(|(at, item)| format!("{item} AS c{at}")).join(", ");
        let (sql, kind) = (format!("(SELECT {list} {rows}{tail})"), random.pick(&["", "LEFT "]));
        input.sql += &format!(" {kind}JOIN LATERAL {sql} AS {alias} ON true");
        let source =
            Source { sql, columns: columns_of(&items), rows: 0.0, primary_key: Vec::new() };
        input.columns.extend(source.columns_as(&alias));
        input.columns.iter_mut().for_each(|column| column.facts.top_share = 1.0);
        (input.rows, input.unique) = (2.0 * input.rows + self.budget(), None);
    }

    /// The paths of a few steps through some rows of a table.
    pub(super) fn recursion(&self) -> Source {
        const ROWS: f64 = 10.0;
        let (random, mut table) = (self.random, self.random.pick(self.tables));
        self.shrink(&mut table, self.budget() / ROWS);
        let (name, alias) = (self.alias(), self.alias());
        let columns = table.columns_as(&alias);
        let mut items = vec![Expr::number(Kind::Integer, 3.0, "0".to_owned())];
        items.extend(random.several(1..=2, || self.any_value(Scope::flat(&columns, 1))));
        let (own, list) = (columns_of(&items), items[1..].iter().join(", "));
        let names = own.iter().map(|(name, _)| name).join(", ");
        let mut source = Source {
            sql: String::new(),
            columns: own,
            rows: ROWS.powi(3),
            primary_key: Vec::new(),
        };
        let (mut links, _) = self.links(&source.columns_as(&name), &columns);
        links.push(format!("{name}.c0 < 2"));
        let (from, all) = (format!("{} AS {alias}", table.sql), random.pick(&["", " ALL"]));
        source.sql = format!(
            "(WITH RECURSIVE {name}({names}) AS (SELECT 0, {list} FROM {from} UNION{all} \
             SELECT {name}.c0 + 1, {list} FROM {name}, {from}{}) FROM {name})",
            clause("WHERE", &links)
        );
        source
    }

    /// A subquery's `FROM` and `WHERE`, and the columns that they give.
    fn rows_for(&self, outer: Scope<'_>, is_correlated: bool) -> (String, Vec<Expr>) {
        let (mut source, alias) = (self.source(outer.nesting - 1), self.alias());
        let columns = source.columns_as(&alias);
        let (mut conditions, mut visible, mut rows) = (Vec::new(), columns.clone(), source.rows);
        if is_correlated {
            let (links, share) = self.links(outer.columns, &columns);
            self.shrink(&mut source, outer.rows * share);
            (conditions, rows) = (links, source.rows);
            // The condition may read the outer query too, and so may the subqueries in it.
            if self.random.percent(40) {
                visible.extend_from_slice(outer.columns);
                visible.iter_mut().for_each(|column| column.facts.top_share = 1.0);
                rows = (outer.rows * rows * share).max(rows);
            }
        }
        if self.random.percent(50) {
            let nesting = outer.nesting - 1;
            conditions.push(self.condition(Scope { columns: &visible, rows, depth: 1, nesting }));
        }
        (format!("FROM {} AS {alias}{}", source.sql, clause("WHERE", &conditions)), columns)
    }
}
