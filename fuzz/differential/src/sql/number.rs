//! Expressions that give numbers.

use super::{Author, Expr, Scope};
use crate::data::{Facts, Kind};

const INTEGER_TYPES: [(&str, f64); 8] = [
    ("TINYINT", 126.0),
    ("SMALLINT", 32e3),
    ("INTEGER", 2e9),
    ("BIGINT", 9e18),
    ("UTINYINT", 254.0),
    ("USMALLINT", 65e3),
    ("UINTEGER", 4e9),
    ("UBIGINT", 9e18),
];

impl Author<'_> {
    /// The number where it is no further from zero than `limit`, and otherwise NULL.
    pub(super) fn within(&self, value: Expr, limit: f64) -> Expr {
        if value.facts.magnitude <= limit && value.facts.kind != Kind::Float {
            return value;
        }
        let sql = format!("CASE WHEN {value} BETWEEN -{limit} AND {limit} THEN {value} END");
        Expr { sql, facts: Facts { magnitude: limit, top_share: 1.0, ..value.facts } }
    }

    /// The number as `target`, which holds everything within `limit`.
    fn fitted(&self, value: Expr, target: &str, limit: f64) -> Expr {
        let magnitude = value.facts.magnitude.max(limit);
        if self.dares() {
            let magnitude = magnitude.max(value.facts.magnitude);
            return Expr::number(value.facts.kind, magnitude, value.sql);
        }
        let Expr { sql, facts } = self.within(value, limit);
        Expr::number(facts.kind, facts.magnitude + 1.0, format!("CAST({sql} AS {target})"))
    }

    fn any_number(&self, scope: Scope<'_>) -> Expr {
        self.value(self.random.pick(&[Kind::Integer, Kind::Decimal, Kind::Float]), scope)
    }

    /// A conversion that stands inside its guard, so that it fails only on rows that skip it.
    fn converted(&self, kind: Kind, (target, limit): (&str, f64), scope: Scope<'_>) -> Expr {
        let value = self.any_number(scope);
        let least = if target.starts_with('U') { 0.0 } else { -limit };
        let cast = format!("CAST({value} AS {target})");
        let sql = match self.dares() {
            true => cast,
            false => format!("CASE WHEN {value} BETWEEN {least} AND {limit} THEN {cast} END"),
        };
        Expr::number(kind, limit + 1.0, sql)
    }

    fn arithmetic(&self, kind: Kind, scope: Scope<'_>) -> Expr {
        let left = self.value(kind, scope);
        let right = match self.random.below(4) {
            0 => self.value(Kind::Integer, scope),
            _ => self.partner(&left, scope),
        };
        let operator = self.random.pick(&["+", "-", "*"]);
        let (target, limit) = match (kind, operator) {
            (Kind::Integer, "*") => self.random.pick(&[("BIGINT", 3e9), ("INTEGER", 46e3)]),
            (Kind::Integer, _) => self.random.pick(&[("BIGINT", 4e18), ("INTEGER", 1e9)]),
            (_, "*") => self.random.pick(&[("DECIMAL(9,2)", 9e6), ("DECIMAL(19,2)", 9e15)]),
            _ => self.random.pick(&[("DECIMAL(18,3)", 4e14), ("DECIMAL(30,4)", 1e18)]),
        };
        let mut sides = [left, right].map(|side| self.fitted(side, target, limit));
        self.random.shuffle(&mut sides);
        let [a, b] = sides.each_ref().map(|side| side.facts.magnitude);
        let magnitude = if operator == "*" { a * b } else { a + b };
        Expr::number(kind, magnitude, format!("({} {operator} {})", sides[0], sides[1]))
    }

    pub(super) fn integer(&self, scope: Scope<'_>) -> Expr {
        let (random, kind) = (self.random, Kind::Integer);
        let signed = || self.fitted(self.value(kind, scope), "BIGINT", 9e18);
        let text = || self.value(Kind::Text, scope);
        let sql = match random.below(14) {
            0..4 => return self.arithmetic(kind, scope),
            4 => return self.converted(kind, random.pick(&INTEGER_TYPES), scope),
            5 | 6 => {
                let (value, divisor) = (signed(), random.pick(&[2, 3, 10, -7, 300]));
                let sql = match random.below(5) {
                    0 => format!("(-{value})"),
                    1 => format!("abs({value})"),
                    2 => format!("({value} // {divisor})"),
                    3 => format!("({value} % nullif({}, 0))", signed()),
                    _ => format!("({value} % {divisor})"),
                };
                return Expr::number(kind, value.facts.magnitude, sql);
            }
            7 => format!("length({})", text()),
            8 => format!("strpos({}, {})", text(), self.literal(Kind::Text)),
            9 => format!("array_length({})", self.value(Kind::Array, scope)),
            10 => {
                let part = random.pick(&["year", "quarter", "month", "week", "day", "dow", "hour"]);
                // In DuckDB, a part of a constant NULL is a DOUBLE.
                format!("CAST(extract({part} FROM {}) AS BIGINT)", self.any_moment(scope))
            }
            11 => {
                format!("({} - {})", self.value(Kind::Date, scope), self.value(Kind::Date, scope))
            }
            12 => format!("CAST({} AS INTEGER)", self.value(Kind::Boolean, scope)),
            _ if self.dares() => format!("CAST({} AS INTEGER)", text()),
            _ => format!(
                "CASE WHEN regexp_matches({0}, '^-?[0-9]{{1,6}}$') THEN CAST({0} AS INTEGER) END",
                text()
            ),
        };
        Expr::number(kind, 4e6, sql)
    }

    pub(super) fn decimal(&self, scope: Scope<'_>) -> Expr {
        let (random, kind) = (self.random, Kind::Decimal);
        match random.below(5) {
            0 | 1 => self.arithmetic(kind, scope),
            2 => {
                let targets =
                    [("DECIMAL(4,1)", 998.0), ("DECIMAL(12,0)", 9e11), ("DECIMAL(38,4)", 1e9)];
                self.converted(kind, random.pick(&targets), scope)
            }
            _ => {
                let value = self.fitted(self.value(kind, scope), "DECIMAL(18,3)", 9e13);
                let sql = match random.pick(&["round", "floor", "ceil", "abs", "-"]) {
                    "round" => format!("round({value}, {})", random.within(0..=3)),
                    function => format!("({function}({value}))"),
                };
                Expr::number(kind, value.facts.magnitude + 1.0, sql)
            }
        }
    }

    pub(super) fn float(&self, scope: Scope<'_>) -> String {
        let random = self.random;
        let float = || self.value(Kind::Float, scope);
        // Larger decimals are rounded twice on their way to a double in DuckDB.
        let number = || match self.any_number(scope) {
            value if value.facts.kind == Kind::Decimal => self.within(value, 1e11),
            value => value,
        };
        match random.below(5) {
            0 => format!("CAST({} AS DOUBLE)", number()),
            // The sign of a zero depends on which of two equal rows was kept.
            1 => format!("(CAST({} AS DOUBLE) / nullif({}, 0))", number(), number()),
            2 => format!("({}({}))", random.pick(&["abs", "floor", "ceil", "round", "-"]), float()),
            _ => format!("({} {} {})", float(), random.pick(&["+", "-", "*"]), float()),
        }
    }
}
