//! Windows, `QUALIFY` and `DISTINCT ON`.
//!
//! A function that tells peers apart gets a column that differs in every row as its last key.

use itertools::Itertools;

use super::from::Input;
use super::{Author, Expr, Scope};
use crate::data::Kind;

/// With more rows than this, a frame's exclusion could make distinct aggregates slow.
const EXCLUDING_ROWS: f64 = 2000.0;

impl Author<'_> {
    /// A select list with windows, and the clauses that go before it and at the query's end.
    pub(super) fn windowed(
        &self,
        input: &Input,
        scope: Scope<'_>,
    ) -> (Vec<Expr>, (String, String)) {
        let (random, unique) = (self.random, input.unique.as_ref());
        let mut items = random.several(1..=2, || self.any_value(scope));
        if random.percent(8) {
            // Any row may be kept, so only the keys are selected.
            let keys = (1..=items.len()).join(", ");
            return (items, (format!("DISTINCT ON ({keys}) "), String::new()));
        }
        items.extend(unique.filter(|_| random.percent(70)).cloned());
        let qualify = random.percent(25).then(|| {
            let function = random
                .pick(&["rank", "dense_rank", "row_number"][..2 + usize::from(unique.is_some())]);
            let last = unique.filter(|_| function == "row_number");
            let (test, bound) = (random.pick(&["=", "<=", "<"]), random.pick(&[1, 1, 2, 3, 20]));
            let keys = format!("{}{}", self.partition_by(scope), self.order_by(last, scope));
            format!(" QUALIFY {function}() OVER ({keys}) {test} {bound}")
        });
        let least = i64::from(qualify.is_none());
        items.extend(random.several(least..=least + 1, || self.window(unique, scope)));
        items.iter_mut().for_each(|item| item.facts.top_share = 1.0);
        (items, (String::new(), qualify.unwrap_or_default()))
    }

    /// A call with `OVER`.
    pub(super) fn window(&self, unique: Option<&Expr>, scope: Scope<'_>) -> Expr {
        let random = self.random;
        let (partition, unique) = (self.partition_by(scope), unique.filter(|_| random.percent(70)));
        let ordered = format!("{partition}{}", self.order_by(unique, scope));
        let count = |call: &str| {
            Expr::number(Kind::Integer, scope.rows, format!("{call} OVER ({ordered})"))
        };
        let aggregate =
            |window: &str| self.aggregate_over(&format!(" OVER ({window})"), self.kind(), scope);
        let framed = || format!("{ordered}{}", self.frame(unique.is_some(), scope));
        let nulls = random.pick(&["", "", " IGNORE NULLS"]);
        match random.below(if unique.is_some() { 16 } else { 10 }) {
            // Which row has which number is left open.
            0 if random.percent(25) => {
                Expr::number(Kind::Integer, scope.rows, "least(row_number() OVER (), 1)".into())
            }
            0 => count(random.pick(&["rank()", "dense_rank()"])),
            1 => {
                let function = random.pick(&["percent_rank", "cume_dist"]);
                Expr::new(Kind::Float, format!("{function}() OVER ({ordered})"))
            }
            2 | 3 => aggregate(&partition),
            4 | 5 => aggregate(&format!("{partition}{}", self.range(scope))),
            6..10 => aggregate(&framed()),
            10 => count("row_number()"),
            11 => count(&format!("ntile({})", random.pick(&[1, 2, 3, 7, 100]))),
            12 | 13 => {
                let (function, value) = (random.pick(&["lag", "lead"]), self.any_value(scope));
                let default = random.pick(&[&value.sql, "NULL"]);
                let rest = match random.below(3) {
                    0 => String::new(),
                    1 => format!(", {}", random.pick(&[0, 1, 2, 5, -1, 100])),
                    _ => format!(", {}, {default}", self.offset(scope)),
                };
                Expr::one_of(
                    &[&value],
                    format!("{function}({value}{rest}{nulls}) OVER ({ordered})"),
                )
            }
            _ => {
                let value = self.any_value(scope);
                let call = match random.below(3) {
                    0 => format!("first_value({value}{nulls})"),
                    1 => format!("last_value({value}{nulls})"),
                    _ => format!("nth_value({value}, {}{nulls})", random.pick(&[1, 2, 3, 40])),
                };
                Expr::one_of(&[&value], format!("{call} OVER ({})", framed()))
            }
        }
    }

    fn partition_by(&self, scope: Scope<'_>) -> String {
        let keys = self.random.several(0..=self.random.pick(&[1, 1, 2]), || self.any_value(scope));
        if keys.is_empty() {
            String::new()
        } else {
            format!("PARTITION BY {} ", keys.iter().join(", "))
        }
    }

    fn order_by(&self, last: Option<&Expr>, scope: Scope<'_>) -> String {
        let keys = self.random.several(i64::from(last.is_none())..=2, || self.any_value(scope));
        let keys = keys.iter().chain(last).map(|key| format!("{key}{}", self.direction()));
        format!("ORDER BY {}", keys.format(", "))
    }

    /// A frame in rows or groups, or none.
    fn frame(&self, is_total: bool, scope: Scope<'_>) -> String {
        let random = self.random;
        if random.percent(20) {
            return String::new();
        }
        let units = if is_total && random.percent(80) { "ROWS" } else { "GROUPS" };
        format!(" {units} {}", self.bounds(&|| self.offset(scope), scope))
    }

    /// An order by one key, and a frame that is measured in it.
    fn range(&self, scope: Scope<'_>) -> String {
        let random = self.random;
        let kind =
            random.pick(&[Kind::Integer, Kind::Decimal, Kind::Float, Kind::Date, Kind::Timestamp]);
        let (key, offsets) = match (kind, self.value(kind, scope)) {
            (Kind::Date, key) => (key.sql, &["0", "2", "INTERVAL 1 MONTH", "INTERVAL 36 HOUR"]),
            (Kind::Timestamp, key) => (
                key.sql,
                &["INTERVAL 0 DAY", "INTERVAL 1 SECOND", "INTERVAL 3 DAY", "INTERVAL 1 YEAR"],
            ),
            (_, key) => {
                let to = if kind == Kind::Integer { "BIGINT" } else { kind.sql() };
                (format!("CAST({} AS {to})", self.within(key, 1e6)), &["0", "1", "2.5", "300"])
            }
        };
        let bounds = self.bounds(&|| random.pick(offsets).to_owned(), scope);
        format!("ORDER BY {key}{} RANGE {bounds}", self.direction())
    }

    fn bounds(&self, offset: &dyn Fn() -> String, scope: Scope<'_>) -> String {
        let random = self.random;
        let bound = |place: usize| match place {
            0 => "UNBOUNDED PRECEDING".to_owned(),
            1 => format!("{} PRECEDING", offset()),
            2 => "CURRENT ROW".to_owned(),
            3 => format!("{} FOLLOWING", offset()),
            _ => "UNBOUNDED FOLLOWING".to_owned(),
        };
        let start = random.pick(&[0, 1, 1, 1, 2, 3]);
        let end = start.max(1) + random.below(5 - start.max(1));
        let exclusions =
            [" EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES", " EXCLUDE NO OTHERS"];
        let excludes = scope.rows <= EXCLUDING_ROWS && random.percent(25);
        let exclusion = if excludes { random.pick(&exclusions) } else { "" };
        format!("BETWEEN {} AND {}{exclusion}", bound(start), bound(end))
    }

    /// A number of rows, which may differ from row to row.
    fn offset(&self, scope: Scope<'_>) -> String {
        match self.random.percent(15) {
            true => format!("coalesce(abs({} % 9), 1)", self.leaf(Kind::Integer, scope)),
            false => self.random.pick(&[0, 1, 1, 2, 3, 10, 40, 150, 1000]).to_string(),
        }
    }
}
