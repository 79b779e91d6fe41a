//! Conditions and subqueries.

use itertools::Itertools;

use super::text::PATTERNS;
use super::{Author, Expr, Scope, Source};
use crate::data::Kind;

pub(super) const COMPARISONS: [&str; 9] =
    ["=", "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"];

impl Author<'_> {
    pub(super) fn condition(&self, scope: Scope<'_>) -> String {
        let (random, inner) = (self.random, scope.deeper());
        let not = random.pick(&["", "", "NOT "]);
        if scope.nesting > 0 && random.percent(20) {
            return self.subquery_condition(not, inner);
        }
        if scope.depth > 0 && random.percent(25) {
            let parts = random.several(2..=3, || self.condition(inner));
            return format!("({not}({}))", parts.join(random.pick(&[" AND ", " OR ", " OR "])));
        }
        let value = self.any_value(scope);
        let other = || self.partner(&value, inner);
        let test = match (value.facts.kind, random.below(12)) {
            (_, 0) => format!("{value} IS {not}NULL"),
            (Kind::Boolean, 1..8) => format!("{not}{value}"),
            (Kind::Array, 1..10) => {
                let element = self.partner(&Self::element_of(&value, String::new()), inner);
                format!("{not}array_contains({value}, {element})")
            }
            (_, 1) => format!("{value} {not}BETWEEN {} AND {}", other(), other()),
            (_, 2 | 3) => {
                let longest = random.pick(&[3, 12]);
                let mut items = random.several(1..=longest, || self.literal_like(&value).sql);
                items.extend(random.percent(10).then(|| other().sql));
                format!("{value} {not}IN ({})", items.join(", "))
            }
            (Kind::Text, 4 | 5) => {
                let pattern = match random.percent(15) {
                    true => format!("'{}' ESCAPE '!'", random.pick(&["%!%", "a!_c%", "_!!%"])),
                    false => format!(
                        "'{}'",
                        random.pick(&["a%", "%b%", "%1", "_", "%", "A_C%", "%é%", "ht%/_2%"])
                    ),
                };
                format!("{value} {not}{} {pattern}", random.pick(&["LIKE", "LIKE", "ILIKE"]))
            }
            (Kind::Text, 7) if random.percent(30) => {
                format!("position({} IN {value}) > 1", other())
            }
            (Kind::Text, 6) => match random.pick(&["starts_with", "ends_with", "contains", ""]) {
                "" => format!("{not}regexp_matches({value}, '{}')", random.pick(&PATTERNS)),
                function => format!("{not}{function}({value}, {})", other()),
            },
            (kind, choice) => {
                let other = match (kind, choice) {
                    (Kind::Integer, 4) => self.value(Kind::Decimal, inner),
                    (Kind::Decimal | Kind::Float, 4) => self.value(Kind::Integer, inner),
                    (Kind::Date | Kind::Timestamp, 4) => self.any_moment(inner),
                    _ => other(),
                };
                let mut sides = [value, other];
                sides.rotate_left(random.percent(20).into());
                format!("{} {} {}", sides[0], random.pick(&COMPARISONS), sides[1])
            }
        };
        format!("({test})")
    }

    /// A condition that names rows by their primary key, if there is one.
    pub(super) fn key_condition(&self, table: &Source, alias: &str) -> Option<String> {
        let columns = table.columns.iter().zip(table.columns_as(alias));
        let keys = columns.filter(|((name, _), _)| table.primary_key.contains(name));
        let tests = keys.map(|(_, key)| match self.random.percent(30) {
            true => format!("{key} = {}", self.literal_like(&key)),
            false => {
                let items = self.random.several(1..=9, || self.literal_like(&key));
                format!("{key} IN ({})", items.iter().join(", "))
            }
        });
        Some(tests.collect_vec().join(" AND ")).filter(|tests| !tests.is_empty())
    }

    fn subquery_condition(&self, not: &str, outer: Scope<'_>) -> String {
        if self.random.percent(40) {
            let (rows, _) = self.rows_for(outer, self.random.percent(90), false);
            return format!("({not}EXISTS (SELECT 1 {rows}))");
        }
        let value = self.any_value(Scope { depth: outer.depth.min(1), nesting: 0, ..outer });
        if self.random.percent(30) {
            let query = self.derived(outer.nesting - 1, Some(&[value.facts.kind]));
            return format!("({value} {not}IN {})", query.sql);
        }
        let (rows, columns) = self.rows_for(outer, self.random.percent(40), false);
        let item = self.value(value.facts.kind, Scope::flat(&columns, 1));
        format!("({value} {not}IN (SELECT {item} {rows}))")
    }

    pub(super) fn scalar_subquery(&self, kind: Kind, outer: Scope<'_>) -> Expr {
        let is_correlated = self.random.percent(60);
        let (rows, columns) = self.rows_for(outer, is_correlated, true);
        let scope = Scope { rows: self.budget(), ..Scope::flat(&columns, 1) };
        let is_total = !self.dares() && (is_correlated || self.random.percent(60));
        let item = if is_total { self.aggregate(kind, scope) } else { self.value(kind, scope) };
        let order = match is_total || is_correlated {
            true => String::new(),
            false => format!(" ORDER BY 1{} LIMIT 1", self.direction()),
        };
        Expr::one_of(&[&item], format!("(SELECT {item} {rows}{order})"))
    }

    /// A subquery's `FROM` and `WHERE`, and the columns that they give.
    fn rows_for(
        &self,
        outer: Scope<'_>,
        is_correlated: bool,
        is_scalar: bool,
    ) -> (String, Vec<Expr>) {
        let (mut source, alias) = (self.source(outer.nesting - 1), self.alias());
        let columns = source.columns_as(&alias);
        let mut conditions = Vec::new();
        if is_correlated {
            let (links, share) = self.links(outer.columns, &columns, is_scalar);
            self.shrink(&mut source, outer.rows * share);
            conditions = links;
        }
        if self.random.percent(50) {
            let nesting = outer.nesting - 1;
            let scope = Scope { columns: &columns, rows: source.rows, depth: 1, nesting };
            conditions.push(self.condition(scope));
        }
        (format!("FROM {} AS {alias}{}", source.sql, clause("WHERE", &conditions)), columns)
    }
}

/// The keyword and all the conditions, if there are any.
pub(super) fn clause(keyword: &str, conditions: &[String]) -> String {
    match conditions {
        [] => String::new(),
        _ => format!(" {keyword} {}", conditions.join(" AND ")),
    }
}
