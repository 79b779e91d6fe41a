//! `FROM` and `WHERE`.

use itertools::Itertools;

use super::condition::{COMPARISONS, clause};
use super::{Author, Expr, Scope, Source};
use crate::data::Kind;

/// The rows that a select list reads.
pub(super) struct Input {
    /// From the word `FROM` on.
    pub sql: String,
    pub columns: Vec<Expr>,
    pub rows: f64,
    /// A column that differs in every row.
    pub unique: Option<Expr>,
}

const JOINS: [&str; 10] =
    ["", "", "", "LEFT ", "LEFT ", "RIGHT ", "FULL ", "SEMI ", "ANTI ", "CROSS "];

impl Author<'_> {
    /// About the most rows that a join may give.
    pub(super) fn budget(&self) -> f64 {
        2.0 * self.tables[0].rows + 2000.0
    }

    pub(super) fn source(&self, nesting: usize) -> Source {
        let named = self.named.borrow().iter().map(|(source, _)| source.clone()).collect_vec();
        match self.random.below(100) {
            0..50 if !named.is_empty() => self.random.pick(&named),
            0..25 if nesting > 0 => self.derived(nesting - 1, None),
            94..97 if nesting > 0 => self.recursion(),
            97.. => self.values(),
            _ => self.tables[self.random.pick(&[0, 0, 0, 1, 1, 2])].clone(),
        }
    }

    fn values(&self) -> Source {
        let columns = self.random.several(1..=3, || self.literal(self.kind()));
        let row = || columns.iter().map(|column| self.literal(column.facts.kind)).join(", ");
        let rows = self.random.several(1..=5, row);
        let columns = columns.iter().enumerate();
        let columns =
            columns.map(|(at, item)| (format!("c{at}"), item.facts.clone())).collect_vec();
        let names = columns.iter().map(|(name, _)| name).join(", ");
        let sql = format!("(SELECT * FROM (VALUES ({})) AS v({names}))", rows.join("), ("));
        Source { sql, columns, rows: rows.len() as f64, primary_key: Vec::new() }
    }

    pub(super) fn input(&self, nesting: usize) -> Input {
        let (random, source, alias) = (self.random, self.source(nesting), self.alias());
        let columns = source.columns_as(&alias);
        let mut input = Input {
            sql: format!("FROM {} AS {alias}", source.sql),
            unique: (source.columns[0].0 == "id").then(|| columns[0].clone()),
            columns,
            rows: source.rows,
        };
        let mut conditions = Vec::new();
        conditions.extend(self.key_condition(&source, &alias).filter(|_| random.percent(16)));
        let (joins, has_commas) = (random.pick(&[0, 0, 0, 0, 1, 1, 1, 2, 3]), random.percent(15));
        for _ in 0..joins.min(nesting + 1) {
            self.join(&mut input, has_commas.then_some(&mut conditions), nesting);
        }
        if !self.is_portable && !has_commas && random.percent(4) {
            self.asof_join(&mut input);
        }
        if nesting > 0 && random.percent(8) {
            self.lateral(&mut input);
        }
        if random.percent(8) {
            let (array, alias) =
                (self.value(Kind::Array, Scope::flat(&input.columns, 1)), self.alias());
            input.sql += &format!(", UNNEST({array}) AS {alias}(element)");
            input.columns.extend(vec![Self::element_of(&array, format!("{alias}.element")); 5]);
            (input.rows, input.unique) = (input.rows * 2.0, None);
        }
        for _ in 0..random.pick(&[0, 0, 1, 1, 1, 2]) {
            let depth = random.pick(&[0, 1, 1, 2]);
            let scope = Scope { columns: &input.columns, rows: input.rows, depth, nesting };
            conditions.push(self.condition(scope));
        }
        input.sql += &clause("WHERE", &conditions);
        input
    }

    /// Adds a table. In a comma list, its conditions go to `filter`.
    fn join(&self, input: &mut Input, filter: Option<&mut Vec<String>>, nesting: usize) {
        let (random, mut source, alias) = (self.random, self.source(nesting), self.alias());
        let columns = source.columns_as(&alias);
        let kind = if filter.is_some() { "" } else { random.pick(&JOINS) };
        let (mut links, mut share) = self.links(&input.columns, &columns);
        if random.percent(25) {
            let side = if random.percent(50) { &input.columns } else { &columns };
            let (rows, nesting) = (input.rows.max(source.rows), nesting.min(1));
            links.push(self.condition(Scope { columns: side, rows, depth: 1, nesting }));
        }
        let mut condition = clause("ON", &links);
        let shared = input.unique.is_some().then(|| random.pick(&source.columns[..]));
        if kind == "CROSS " {
            (condition, share) = (String::new(), 1.0);
        } else if let Some((name, facts)) = shared
            && source.columns[0].0 == "id"
            && filter.is_none()
            && random.percent(15)
        {
            (condition, share) = (format!(" USING ({name})"), facts.top_share);
        }
        self.shrink(&mut source, input.rows * share);
        input.sql += &match filter {
            Some(filter) => {
                filter.extend(links);
                format!(", {} AS {alias}", source.sql)
            }
            None => format!(" {kind}JOIN {} AS {alias}{condition}", source.sql),
        };
        input.unique = None;
        if !matches!(kind, "SEMI " | "ANTI ") {
            input.rows = (input.rows * source.rows * share).max(input.rows + source.rows);
            input.columns.extend(columns);
            // A join may repeat any value, or pad with NULL.
            input.columns.iter_mut().for_each(|column| column.facts.top_share = 1.0);
        }
    }

    /// Joins the nearest of some distinct values, so that it does not matter which of equal rows is taken.
    fn asof_join(&self, input: &mut Input) {
        let (random, table, alias) = (self.random, self.random.pick(self.tables), self.alias());
        let columns = table.columns_as("s");
        // In DuckDB, NaN and intervals order otherwise here than in a comparison.
        let suits =
            |it: &&Expr| !matches!(it.facts.kind, Kind::Float | Kind::Interval | Kind::Array);
        let columns = columns.iter().filter(suits).cloned().collect_vec();
        let items = random.several(1..=2, || random.pick(&columns));
        let own =
            items.iter().enumerate().map(|(at, it)| Expr::one_of(&[it], format!("{alias}.c{at}")));
        let own = own.collect_vec();
        let mut conditions = own.iter().enumerate().map(|(at, it)| {
            let operator = if at == 0 { random.pick(&["<", "<=", ">", ">="]) } else { "=" };
            let is_alike = |other: &&Expr| other.facts.kind == it.facts.kind;
            let others = input.columns.iter().filter(is_alike).collect_vec();
            (!others.is_empty()).then(|| format!("{} {operator} {it}", random.pick(&others)))
        });
        let Some(conditions) = conditions.by_ref().collect::<Option<Vec<_>>>() else { return };
        let list = items.iter().enumerate().map(|(at, it)| format!("{it} AS c{at}")).join(", ");
        let (kind, on) = (random.pick(&["", "LEFT "]), clause("ON", &conditions));
        input.sql += &format!(
            " ASOF {kind}JOIN (SELECT DISTINCT {list} FROM {} AS s) AS {alias}{on}",
            table.sql
        );
        input.columns.extend(own);
    }

    /// Conditions between two sides, and the most that they keep of all pairs of rows.
    pub(super) fn links(&self, left: &[Expr], right: &[Expr]) -> (Vec<String>, f64) {
        let (random, mut share) = (self.random, 1.0_f64);
        let mut link = |operators: &[&str]| {
            let depth = random.pick(&[0, 0, 0, 1]);
            let b = self.any_value(Scope::flat(right, depth));
            let a = self.value(b.facts.kind, Scope::flat(left, depth));
            let operator = random.pick(operators);
            if matches!(operator, "=" | "IS NOT DISTINCT FROM") {
                share = share.min(a.facts.top_share).min(b.facts.top_share);
            }
            format!("({a} {operator} {b})")
        };
        let keys = random.pick(&[0, 1, 1, 1, 1, 1, 1, 2, 2, 3]);
        let mut links =
            (0..keys).map(|_| link(&["=", "=", "=", "IS NOT DISTINCT FROM"])).collect_vec();
        if keys == 0 || random.percent(20) {
            links.push(link(&COMPARISONS));
        }
        if random.percent(if keys == 0 { 40 } else { 8 }) {
            links.push(self.band(left, right));
        }
        if links.len() > 1 && random.percent(12) {
            return (vec![format!("({})", links.join(" OR "))], 1.0);
        }
        (links, share)
    }

    /// A value of one side between two of the other, of which the second may be open.
    fn band(&self, left: &[Expr], right: &[Expr]) -> String {
        let (random, mut sides) = (self.random, [left, right]);
        random.shuffle(&mut sides);
        let value = self.any_value(Scope::flat(sides[0], 0));
        let bound = || self.value(value.facts.kind, Scope::flat(sides[1], random.pick(&[0, 0, 1])));
        let (start, end) = (bound(), bound());
        match random.percent(25) {
            true => format!("({value} > {start} AND ({value} < {end} OR {end} IS NULL))"),
            false => format!("({value} BETWEEN {start} AND {end})"),
        }
    }

    /// Cuts a source short, if it would pass the budget with this many matches for each row.
    pub(super) fn shrink(&self, source: &mut Source, matches: f64) {
        let most = (self.budget() / matches).ceil();
        if source.rows > most {
            let keys = match source.columns[0].0.as_str() {
                "id" => "id".to_owned(),
                _ => source.columns.iter().map(|(name, _)| name).join(", "),
            };
            let count =
                if self.random.percent(4) { format!("(SELECT {most})") } else { most.to_string() };
            source.sql =
                format!("(SELECT * FROM {} AS s ORDER BY {keys} LIMIT {count})", source.sql);
            source.rows = most;
        }
    }
}
