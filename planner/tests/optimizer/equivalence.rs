//! Random queries give the same rows as written and as planned, and planning adds no error.

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_planner::{Options, Scalar, plan};

use crate::catalog::{Mock, coded, int};
use crate::interpreter::{Tables, answer, planned_answer};

const SEEDS: u64 = 600;

/// Makes tables and queries from a seed. Every relation has the columns `x`, `y` and `s`.
struct Generator {
    state: u64,
    aliases: usize,
    /// The subqueries so far. Each is also a `WITH` table, named after its position.
    subqueries: Vec<String>,
}

impl Generator {
    fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % bound
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// The statistics are unrelated to the rows, which leads to plans of every shape.
    fn database(&mut self) -> (Mock, Tables) {
        let (mut catalog, mut tables) = (Mock::default(), Tables::new());
        for name in ["a", "b", "keyed"] {
            let columns = vec![
                int("x", 0, self.pick(&[3, 900])),
                int("y", 0, 50),
                coded("s", self.pick(&[4, 9000])),
            ];
            catalog.add(
                name,
                self.pick(&[10, 1000, 100_000]),
                if name == "keyed" { &[0] } else { &[] },
                columns,
            );
            let rows = (0..self.pick(&[0, 3, 4, 5, 5, 5])).map(|key| {
                let numbers =
                    [0.into(), 1.into(), 1.into(), 2.into(), Scalar::null(DataType::Int32)];
                let strings =
                    ["1".into(), "2".into(), "a".into(), Scalar::null(DataType::Utf8View)];
                let x = if name == "keyed" { Scalar::from(key) } else { self.pick(&numbers) };
                vec![x, self.pick(&numbers), self.pick(&strings)]
            });
            tables.insert(name.to_owned(), rows.collect());
        }
        (catalog, tables)
    }

    fn number(&mut self, scope: &[String]) -> String {
        let column = format!("{}.{}", self.pick(scope), self.pick(&["x", "x", "y"]));
        match self.below(12) {
            0 => format!("coalesce({column}, 1)"),
            1 => format!("({column} + 1)"),
            2 => format!("CAST({}.s AS INTEGER)", self.pick(scope)),
            _ => column,
        }
    }

    fn string(&mut self, scope: &[String]) -> String {
        let column = format!("{}.s", self.pick(scope));
        match self.below(8) {
            0 => format!("upper({column})"),
            1 => format!("concat({column}, {}.s)", self.pick(scope)),
            _ => column,
        }
    }

    fn predicate(&mut self, scope: &[String], depth: usize) -> String {
        let (a, b, s, n) =
            (self.number(scope), self.number(scope), self.string(scope), self.below(3));
        match self.below(if depth == 0 { 11 } else { 17 }) {
            0 | 1 => format!("{a} = {n}"),
            2 => format!("{a} = {b}"),
            3 => format!("{a} {} {b}", self.pick(&["<=", "<>", "IS NOT DISTINCT FROM"])),
            4 => format!("{a} {} {n}", self.pick(&["<=", ">=", "<>", "IS DISTINCT FROM"])),
            5 => format!("{a} IS {} NULL", self.pick(&["", "NOT"])),
            6 => format!("{a} IN (1, {})", self.pick(&["0", "2", "NULL"])),
            7 => format!("{s} <> 'a'"),
            8 => format!("{s} = {}", self.string(scope)),
            9 => format!("CAST({s} AS INTEGER) > {n}"),
            10 => format!("{s} LIKE '1%'"),
            11 => format!("NOT ({})", self.predicate(scope, depth - 1)),
            12 => {
                let [p, q, r] = [(); 3].map(|()| self.predicate(scope, depth - 1));
                format!(
                    "(({p} AND {q}) OR ({r} AND {}))",
                    self.pick(&[p.clone(), format!("{a} = {n}")])
                )
            }
            13 | 14 => format!(
                "({} OR {})",
                self.predicate(scope, depth - 1),
                self.predicate(scope, depth - 1)
            ),
            _ => format!(
                "{} AND {}",
                self.predicate(scope, depth - 1),
                self.predicate(scope, depth - 1)
            ),
        }
    }

    fn subquery_predicate(&mut self, scope: &[String]) -> String {
        let (from, inner) = self.relation(0);
        let inner = [inner];
        let (outer, own, filter) =
            (self.number(scope), self.number(&inner), self.predicate(&inner, 0));
        let not = self.pick(&["", "NOT"]);
        let both = [scope, &inner].concat();
        let (link, other) = (self.predicate(&both, 1), self.number(scope));
        match self.below(7) {
            3 => format!("{outer} <= (SELECT count({own}) FROM {from} WHERE {link})"),
            4 => format!(
                "{not} {outer} < ANY (SELECT {own} FROM {from} WHERE {link} UNION SELECT {other})"
            ),
            5 => format!(
                "({outer}, {other}) {not} IN (SELECT {own}, count(*) FROM {from} WHERE {link} GROUP BY 1)"
            ),
            6 => format!(
                "{not} EXISTS (FROM {from} WHERE {link} AND {})",
                self.subquery_predicate(&both)
            ),
            0 => format!("{outer} {not} IN (SELECT {own} FROM {from} WHERE {filter})"),
            1 => format!("{not} EXISTS (SELECT * FROM {from} WHERE {own} = {outer} AND {filter})"),
            _ => format!(
                "{outer} <= (SELECT max({own}) FROM {from} WHERE {}.x = {}.x)",
                inner[0], scope[0]
            ),
        }
    }

    /// An item of a `FROM` clause, and its alias.
    fn relation(&mut self, depth: usize) -> (String, String) {
        self.aliases += 1;
        let alias = format!("t{}", self.aliases);
        if depth > 0 && !self.subqueries.is_empty() && self.below(3) == 0 {
            let earlier = self.below(self.subqueries.len());
            let again = [format!("w{earlier}"), format!("({})", self.subqueries[earlier])];
            return (format!("{} {alias}", self.pick(&again)), alias);
        }
        if depth == 0 || self.below(2) == 0 {
            return (format!("{} {alias}", self.pick(&["a", "b", "keyed"])), alias);
        }
        let query = self.query(depth - 1);
        let forms = [format!("w{}", self.subqueries.len()), format!("({query})")];
        self.subqueries.push(query);
        (format!("{} {alias}", self.pick(&forms)), alias)
    }

    fn statement(&mut self, depth: usize) -> String {
        let query = self.query(depth);
        let tables =
            std::mem::take(&mut self.subqueries).into_iter().enumerate().map(|(n, sql)| {
                format!(
                    "w{n} AS {} ({sql})",
                    self.pick(&["", "", "MATERIALIZED", "NOT MATERIALIZED"])
                )
            });
        match tables.collect_vec().join(", ") {
            tables if tables.is_empty() => query,
            tables => format!("WITH {tables} {query}"),
        }
    }

    fn query(&mut self, depth: usize) -> String {
        let (mut from, first) = self.relation(depth);
        let mut scope = vec![first];
        for _ in 0..self.pick(&[0, 0, 1, 1, 2, 3]).min(depth * 2 + 1) {
            let (relation, alias) = self.relation(depth);
            let key =
                format!("{} = {}", self.number(&scope), self.number(std::slice::from_ref(&alias)));
            scope.push(alias);
            let other = self.predicate(&scope, 1);
            let on = self.pick(&[key.clone(), key.clone(), format!("{key} AND {other}"), other]);
            from += &format!(
                " {} JOIN {relation} ON {on}",
                self.pick(&["", "", "LEFT", "LEFT", "RIGHT", "FULL"])
            );
        }
        match self.below(6) {
            0 | 1 => from += &format!(" WHERE {}", self.predicate(&scope, 2)),
            2 => from += &format!(" WHERE {}", self.subquery_predicate(&scope)),
            _ => {}
        }
        let (x, y, s) = (self.number(&scope), self.number(&scope), self.string(&scope));
        let select = format!("SELECT {x} AS x, {y} AS y, {s} AS s FROM {from}");
        match self.below(9) {
            0 => format!("SELECT {x} AS x, count({y}) AS y, {s} AS s FROM {from} GROUP BY 1, 3"),
            1 => format!("SELECT {x} AS x, max({y}) AS y, min({s}) AS s FROM {from} GROUP BY 1"),
            2 => format!("SELECT count(*) AS x, sum({y}) AS y, max({s}) AS s FROM {from}"),
            3 => format!(
                "{select} ORDER BY 1, 2, 3 LIMIT {} OFFSET {}",
                self.below(5),
                self.below(2)
            ),
            4 => format!("{select} UNION {} ({})", self.pick(&["", "ALL"]), self.query(0)),
            _ => select,
        }
    }
}

#[test]
fn planning_keeps_every_answer() {
    let mut with_rows = 0;
    for seed in 0..SEEDS {
        let mut generator = Generator { state: seed, aliases: 0, subqueries: Vec::new() };
        let (catalog, tables) = generator.database();
        let query = generator.statement(seed as usize % 3);
        let mut options = Options::default();
        options.low_cardinality_optimize_v2 = seed % 5 > 0;
        options.keep_dictionaries = seed % 7 == 0;

        let written = catalog.bind(&query);
        let context = format!("seed {seed}: {query}");
        let planned = plan(written.clone(), &catalog, &options).expect(&context);
        planned.check().expect(&context);
        let names = planned.output.iter().map(|output| &*output.column.name).collect_vec();
        assert_eq!(names, ["x", "y", "s"], "{context}");
        if let Ok(expected) = answer(&written, &tables) {
            with_rows += u64::from(!expected.is_empty());
            let found = planned_answer(&planned, &tables);
            assert_eq!(found, Ok(expected), "{context}\n{}", catalog.explain(&query));
        }
    }
    assert!(with_rows > SEEDS / 3, "only {with_rows} queries had rows");
}
