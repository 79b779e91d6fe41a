//! Select lists, grouping, unions, and order.

use itertools::Itertools;

use super::calls::Section;
use super::condition::clause;
use super::{Author, Expr, Scope, Source};
use crate::data::{Facts, Kind};

/// A result of more rows than this is seldom left whole, since comparing it takes long.
const COMPARED_ROWS: f64 = 2000.0;

const SET_OPERATIONS: [&str; 9] = [
    "UNION",
    "UNION",
    "UNION ALL",
    "UNION ALL",
    "UNION ALL BY NAME",
    "INTERSECT",
    "INTERSECT ALL",
    "EXCEPT",
    "EXCEPT ALL",
];

/// A query without its order and limit.
struct Body {
    sql: String,
    items: Vec<Expr>,
    rows: f64,
    /// Rows that tie on this many leading items are the same throughout.
    deciding: usize,
}

/// What a query's reader needs of its select list.
#[derive(Clone, Copy)]
enum Wanted<'a> {
    Kinds(&'a [Kind]),
    Exact,
    /// Anything, even floats that depend on the order in which rows were added up.
    Any,
}

impl Author<'_> {
    /// A whole query, and how many of its leading columns are in a fixed order.
    pub(super) fn outermost(&self) -> (String, usize) {
        let random = self.random;
        let body = self.body(random.pick(&[0, 1, 1, 2]), Wanted::Any);
        if random.percent(3) {
            let (sql, limit) = (body.sql, self.limit(body.rows).0);
            let sample = random.pick(&[
                "",
                "",
                " USING SAMPLE 7",
                " USING SAMPLE 7 (reservoir, 1)",
                " TABLESAMPLE bernoulli(100%)",
            ]);
            return (format!("SELECT count(*) FROM ({sql}{limit}) AS s{sample}"), 0);
        }
        if random.percent(if body.rows > COMPARED_ROWS { 90 } else { 30 }) {
            let (order, limit) = (self.order(body.deciding), self.limit(body.rows).0);
            return (format!("{}{order}{limit}", body.sql), body.deciding);
        }
        let keys = if random.percent(50) { random.below(body.deciding + 1) } else { 0 };
        (body.sql + &self.order(keys), keys)
    }

    /// A query in parentheses, with columns of these kinds if any are given.
    pub(super) fn derived(&self, nesting: usize, kinds: Option<&[Kind]>) -> Source {
        let Body { mut sql, items, mut rows, deciding } =
            self.body(nesting, kinds.map_or(Wanted::Exact, Wanted::Kinds));
        if self.random.percent(20) {
            let (limit, count) = self.limit(rows);
            (sql, rows) = (sql + &self.order(deciding) + &limit, rows.min(count));
        }
        let columns = items
            .into_iter()
            .enumerate()
            .map(|(at, item)| (format!("c{at}"), Facts { is_stored: false, ..item.facts }));
        Source {
            sql: format!("({sql})"),
            columns: columns.collect(),
            rows,
            primary_key: Vec::new(),
        }
    }

    fn body(&self, nesting: usize, wanted: Wanted<'_>) -> Body {
        if !self.random.percent(12) {
            return self.select(nesting, wanted);
        }
        let nesting = nesting.saturating_sub(1);
        let mut all =
            self.select(nesting, if let Wanted::Any = wanted { Wanted::Exact } else { wanted });
        let kinds = all.items.iter().map(|item| item.facts.kind).collect_vec();
        for _ in 0..self.random.pick(&[1, 1, 2]) {
            let branch = self.derived(nesting, Some(&kinds));
            all.sql += &format!(" {} {}", self.random.pick(&SET_OPERATIONS), branch.sql);
            all.rows += branch.rows;
            for (item, (_, facts)) in all.items.iter_mut().zip(branch.columns) {
                item.facts.magnitude = item.facts.magnitude.max(facts.magnitude);
                item.facts.top_share = 1.0;
            }
        }
        Body { deciding: kinds.len(), ..all }
    }

    fn select(&self, nesting: usize, wanted: Wanted<'_>) -> Body {
        let (random, input) = (self.random, self.input(nesting));
        let depth = random.pick(&[0, 0, 1, 1, 2, 3]);
        let scope = Scope { columns: &input.columns, rows: input.rows, depth, nesting };
        if random.percent(45) {
            return self.grouped(&input.sql, Scope { nesting: 0, ..scope }, wanted);
        }
        if !matches!(wanted, Wanted::Kinds(_)) && random.percent(25) {
            let (items, clauses) = self.windowed(&input, Scope { nesting: 0, ..scope });
            let sql = format!("SELECT {}{} {}{}", clauses.0, list(&items), input.sql, clauses.1);
            return Body { sql, deciding: items.len(), items, rows: input.rows };
        }
        let mut items = match wanted {
            Wanted::Kinds(kinds) => kinds.iter().map(|kind| self.value(*kind, scope)).collect(),
            _ => random.several(1..=4, || self.any_value(scope)),
        };
        let mut deciding = items.len();
        if !matches!(wanted, Wanted::Kinds(_)) {
            match (random.below(20), input.unique) {
                (0..8, Some(unique)) => {
                    deciding = random.below(items.len()) + 1;
                    items.insert(deciding - 1, unique);
                }
                (8, _) => items.push(Expr::new(Kind::Integer, "NULL".to_owned())),
                (9, _) => {
                    let array = self.value(Kind::Array, Scope { nesting: 0, ..scope });
                    items.iter_mut().for_each(|item| item.facts.top_share = 1.0);
                    items.push(Self::element_of(&array, format!("UNNEST({array})")));
                    deciding += 1;
                }
                _ => {}
            }
        }
        let distinct = if random.percent(15) { "DISTINCT " } else { "" };
        let sql = format!("SELECT {distinct}{} {}", list(&items), input.sql);
        Body { sql, items, rows: input.rows, deciding }
    }

    fn grouped(&self, from: &str, scope: Scope<'_>, wanted: Wanted<'_>) -> Body {
        let random = self.random;
        let (mut items, mut keys, mut groups) = (Vec::new(), Vec::new(), Vec::new());
        let kinds = match wanted {
            Wanted::Kinds(kinds) => kinds.iter().map(|kind| (*kind, random.percent(50))).collect(),
            _ => {
                let key = || (random.pick(scope.columns).facts.kind, true);
                let keys = random.several(0..=random.pick(&[1, 2, 2, 4]), key);
                [keys, random.several(1..=3, || (self.kind(), false))].concat()
            }
        };
        for (kind, is_key) in kinds {
            if !is_key {
                let total = [self.aggregate(kind, scope)];
                let depth = random.pick(&[0, 0, 0, 1]);
                items.push(self.value(kind, Scope::flat(&total, depth)));
                groups.extend(total);
                continue;
            }
            let key = self.value(kind, scope);
            let is_column = scope.columns.iter().any(|column| column.sql == key.sql);
            keys.push(match is_column && random.percent(70) {
                true => key.sql.clone(),
                false => (items.len() + 1).to_string(),
            });
            let facts = Facts { is_stored: false, ..key.facts.clone() };
            groups.extend(is_column.then(|| Expr { sql: key.sql.clone(), facts }));
            items.push(Expr::one_of(&[&key], key.sql.clone()));
        }
        let mut copies = 1.0;
        let are_columns = keys.iter().all(|key| scope.columns.iter().any(|it| it.sql == *key));
        if !keys.is_empty() && are_columns && random.percent(35) {
            if !matches!(wanted, Wanted::Kinds(_)) && random.percent(50) {
                let asked = random.several(1..=3, || random.pick(&keys)).join(", ");
                items.push(Expr::number(Kind::Integer, 8.0, format!("grouping({asked})")));
            }
            groups.iter_mut().for_each(|group| group.facts.top_share = 1.0);
            (keys, copies) = self.grouping_sets(&keys);
        }
        if !matches!(wanted, Wanted::Kinds(_)) && random.percent(10) {
            let rows = scope.rows * copies;
            items.push(self.window(None, Scope { rows, ..Scope::flat(&groups, 0) }));
        }
        let deciding = items.len();
        let mut having = Vec::new();
        if random.percent(20) {
            groups.push(self.aggregate(Kind::Integer, scope));
            having.push(self.condition(Scope::flat(&groups, 1)));
        }
        // Rows of different grouping sets can have the same keys, and a float cannot order them.
        if matches!(wanted, Wanted::Any) && random.percent(30) && copies == 1.0 {
            items.push(self.inexact_aggregate(scope));
        }
        let rows = if keys.is_empty() { 1.0 } else { scope.rows.max(1.0) * copies };
        let keys = match keys.is_empty() {
            true => String::new(),
            false => format!(" GROUP BY {}", keys.join(", ")),
        };
        let sql = format!("SELECT {} {from}{keys}{}", list(&items), clause("HAVING", &having));
        Body { sql, items, rows, deciding }
    }

    /// Items of `GROUP BY` that have each of `keys` in some set, and the most sets that they make.
    fn grouping_sets(&self, keys: &[String]) -> (Vec<String>, f64) {
        let random = self.random;
        let (plain, rest) = keys.split_at(random.below(keys.len()) / 2);
        let some = || rest.iter().filter(|_| random.percent(50)).join(", ");
        let all = rest.join(", ");
        let (sets, count) = match random.below(5) {
            0 | 1 => (format!("ROLLUP ({all})"), rest.len() + 1),
            2 => (format!("CUBE ({all})"), 1 << rest.len()),
            3 => (format!("GROUPING SETS (({}), ({all}), ({}))", some(), some()), 3),
            _ => (format!("GROUPING SETS (({}), ROLLUP (({all}), {}))", some(), keys[0]), 4),
        };
        ([plain, &[sets]].concat(), count as f64)
    }

    pub(super) fn aggregate(&self, kind: Kind, scope: Scope<'_>) -> Expr {
        self.aggregate_over("", kind, scope)
    }

    /// An aggregate, with `over` after its call.
    pub(super) fn aggregate_over(&self, over: &str, kind: Kind, scope: Scope<'_>) -> Expr {
        let random = self.random;
        let distinct = random.pick(&["", "", "DISTINCT "]);
        let filter = match random.percent(10) {
            true => format!(" FILTER (WHERE {}){over}", self.condition(scope)),
            false => over.to_owned(),
        };
        let count = |sql: String| Expr::number(kind, scope.rows, sql + &filter);
        match (kind, random.below(10)) {
            _ if self.writes_a_call(25) => self.call(Section::Aggregate, kind, &filter, scope),
            (Kind::Integer, 0 | 1) => count("count(*)".to_owned()),
            (Kind::Integer, 2..5) => count(format!("count({distinct}{})", self.any_value(scope))),
            (Kind::Integer | Kind::Decimal, 0..9) => {
                let (value, rows) = (self.value(kind, scope), 4.0 * scope.rows.max(1.0));
                let limit = if kind == Kind::Integer { (9e18 / rows).floor() } else { 1e25 };
                let value = if self.dares() { value } else { self.within(value, limit) };
                let sum = format!("sum({distinct}{value}){filter}");
                // DuckDB's sum of integers has 128 bits, and it rounds where 38 digits meet more places.
                let to = if kind == Kind::Integer { "BIGINT" } else { "DECIMAL(38,4)" };
                let sql = format!("CAST({sum} AS {to})");
                Expr::number(kind, value.facts.magnitude * rows, sql)
            }
            (Kind::Boolean, 0..3) => {
                Expr::new(kind, format!("(any_value({}){filter} IS NULL)", self.any_value(scope)))
            }
            _ => {
                let (function, value) = (random.pick(&["min", "max"]), self.value(kind, scope));
                Expr::one_of(&[&value], format!("{function}({distinct}{value}){filter}"))
            }
        }
    }

    fn inexact_aggregate(&self, scope: Scope<'_>) -> Expr {
        if self.writes_a_call(50) {
            return self.call(Section::Inexact, Kind::Float, "", scope);
        }
        let random = self.random;
        let distinct = random.pick(&["", "", "DISTINCT "]);
        let kind = random.pick(&[Kind::Integer, Kind::Decimal, Kind::Float]);
        let value = self.value(kind, scope);
        let sql = match kind {
            // Large terms that cancel would leave only rounding errors.
            Kind::Float => format!(
                "{}({distinct}CASE WHEN NOT abs({value}) BETWEEN 1e4 AND 1e308 THEN {value} END)",
                random.pick(&["sum", "avg"])
            ),
            _ => format!("avg({distinct}{})", self.within(value, 1e25)),
        };
        Expr::new(Kind::Float, sql)
    }

    /// An order by this many leading columns.
    fn order(&self, keys: usize) -> String {
        let key = |at: usize| match self.random.percent(50) {
            true => format!("{}{}", at + 1, self.direction()),
            false => format!("c{at}{}", self.direction()),
        };
        match keys {
            0 => String::new(),
            _ => format!(" ORDER BY {}", (0..keys).map(key).join(", ")),
        }
    }

    pub(super) fn direction(&self) -> String {
        let nulls = self.random.pick(&["", "", " NULLS FIRST", " NULLS LAST"]);
        format!("{}{nulls}", self.random.pick(&["", " DESC"]))
    }

    /// The clause, and the most rows that it keeps.
    fn limit(&self, rows: f64) -> (String, f64) {
        let count = self.random.pick(&[0, 1, 1, 2, 3, 5, 10, 10, 17, 64, 100, 300]);
        let offset = match self.random.below(8) {
            0 => format!(" OFFSET {}", self.random.below(10)),
            1 => format!(" OFFSET {}", self.random.below(rows as usize / 2 + 1)),
            _ => String::new(),
        };
        let sql = match self.random.percent(10) {
            true => format!("{offset} FETCH FIRST {count} ROWS ONLY"),
            false => format!(" LIMIT {count}{offset}"),
        };
        (sql, count.into())
    }
}

fn list(items: &[Expr]) -> String {
    items.iter().enumerate().map(|(at, item)| format!("{item} AS c{at}")).join(", ")
}
