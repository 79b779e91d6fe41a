//! Expressions of any kind: columns, literals, choices, and dates.

use itertools::Itertools;

use super::calls::Section;
use super::interval::INTERVALS;
use super::{Author, Expr, Scope};
use crate::data::{Kind, WORDS, quoted};

impl Author<'_> {
    pub(super) fn value(&self, kind: Kind, scope: Scope<'_>) -> Expr {
        if scope.depth == 0 || self.random.percent(40) {
            return self.leaf(kind, scope);
        }
        if scope.nesting > 0 && self.random.percent(8) {
            return self.scalar_subquery(kind, scope);
        }
        // Expressions of one column are the ones that run on its dictionary.
        let only = [self.leaf(kind, scope)];
        let scope = if self.random.percent(35) { Scope { columns: &only, ..scope } } else { scope };
        let inner = scope.deeper();
        match kind {
            _ if self.random.percent(25) => self.choice(kind, inner),
            _ if self.writes_a_call(25) => self.call(Section::Scalar, kind, "", inner),
            Kind::Boolean => Expr::new(kind, self.condition(inner)),
            Kind::Integer => self.integer(inner),
            Kind::Decimal => self.decimal(inner),
            Kind::Float => Expr::new(kind, self.float(inner)),
            Kind::Text => self.text(inner),
            Kind::Array => self.array(inner),
            Kind::Date | Kind::Timestamp => Expr::new(kind, self.moment(kind, inner)),
            Kind::Interval => Expr::new(kind, self.interval(inner)),
            Kind::Blob | Kind::Uuid | Kind::Time => self.call(Section::Scalar, kind, "", inner),
        }
    }

    /// A column, if there is one of this kind.
    pub(super) fn leaf(&self, kind: Kind, scope: Scope<'_>) -> Expr {
        if kind == Kind::Text
            && let Some(column) = self.spelled_interval(scope).filter(|_| self.random.percent(4))
        {
            return Expr::new(kind, format!("CAST({column} AS VARCHAR)"));
        }
        let columns = scope.columns.iter().filter(|column| column.facts.kind == kind).collect_vec();
        if columns.is_empty() || self.random.percent(3) {
            return self.literal(kind);
        }
        self.random.pick(&columns).clone()
    }

    /// Mostly of a kind that some column has.
    pub(super) fn any_value(&self, scope: Scope<'_>) -> Expr {
        let is_free = scope.columns.is_empty() || self.random.percent(15);
        let kind = if is_free { self.kind() } else { self.random.pick(scope.columns).facts.kind };
        self.value(kind, scope)
    }

    pub(super) fn literal(&self, kind: Kind) -> Expr {
        let random = self.random;
        let word = || quoted(random.pick(&WORDS));
        let sql = match kind {
            _ if random.percent(6) => format!("CAST(NULL AS {})", kind.sql()),
            Kind::Boolean => random.pick(&["true", "false"]).to_owned(),
            Kind::Integer => format!("({})", random.pick(&[0, 1, 2, 3, 7, -1, -4, 100, 255, 256])),
            Kind::Decimal => {
                format!("({})", random.pick(&["0.0", "0.5", "-0.25", "1.005", "12.5"]))
            }
            Kind::Float => {
                let text = random.pick(&["0", "-0.0", "0.125", "-2.5", "7", "nan", "inf", "-inf"]);
                format!("CAST('{text}' AS DOUBLE)")
            }
            Kind::Text => word(),
            Kind::Interval => format!("({})", random.pick(&INTERVALS)),
            Kind::Blob => format!("encode({})", word()),
            Kind::Uuid => format!("CAST('{:032x}' AS UUID)", random.pick(&[0, 7, u128::MAX])),
            Kind::Time => format!("TIME '{}'", random.pick(&["00:00", "00:00:00.001", "23:59:59"])),
            Kind::Date => format!("DATE '{}'", random.pick(&["1970-01-03", "2024-02-29"])),
            Kind::Timestamp => {
                format!("TIMESTAMP '{}'", random.pick(&["1970-01-02", "1969-12-31 23:59:59.5"]))
            }
            Kind::Array => {
                format!("CAST([{}] AS VARCHAR[])", random.several(0..=3, word).join(", "))
            }
        };
        Expr::number(kind, 256.0, sql)
    }

    /// A literal that `value` is likely to equal in some row.
    pub(super) fn literal_like(&self, value: &Expr) -> Expr {
        let facts = &value.facts;
        if facts.samples.is_empty() || facts.kind == Kind::Array || self.random.percent(20) {
            return self.literal(facts.kind);
        }
        Expr::one_of(&[value], self.random.pick(&facts.samples))
    }

    /// Something to compare `value` with, or to put in its place.
    pub(super) fn partner(&self, value: &Expr, scope: Scope<'_>) -> Expr {
        match self.random.percent(60) {
            true => self.literal_like(value),
            false => self.value(value.facts.kind, scope),
        }
    }

    fn choice(&self, kind: Kind, scope: Scope<'_>) -> Expr {
        let a = self.value(kind, scope);
        let (b, c) = (self.partner(&a, scope), self.partner(&a, scope));
        let when = || self.condition(scope);
        let sql = match self.random.below(8) {
            0 => format!("coalesce({a}, {b}, {c})"),
            1 => format!("ifnull({a}, {b})"),
            2 => format!("nullif({a}, {b})"),
            3 => format!("if({}, {a}, {b})", when()),
            4 => format!("CASE WHEN {} THEN {a} END", when()),
            5 => {
                let subject = self.any_value(scope);
                let (first, second) = (self.literal_like(&subject), self.literal_like(&subject));
                format!("CASE {subject} WHEN {first} THEN {b} WHEN {second} THEN NULL ELSE {a} END")
            }
            _ => format!("CASE WHEN {} THEN {b} WHEN {} THEN {a} ELSE {c} END", when(), when()),
        };
        Expr::one_of(&[&a, &b, &c], sql)
    }

    fn moment(&self, kind: Kind, scope: Scope<'_>) -> String {
        let random = self.random;
        let any = self.any_moment(scope);
        let sign = random.pick(&["+", "-"]);
        match (kind, random.below(4)) {
            (_, 0) => format!("CAST({any} AS {})", kind.sql()),
            (_, 1) => {
                format!("CAST(CAST({} AS VARCHAR) AS {})", self.value(kind, scope), kind.sql())
            }
            (Kind::Date, _) => {
                let days = self.within(self.value(Kind::Integer, scope), 1000.0);
                format!("({} {sign} CAST({days} AS INTEGER))", self.value(kind, scope))
            }
            (_, 2) => {
                if let Some(interval) = self.spelled_interval(scope).filter(|_| random.percent(50))
                {
                    return format!("({any} {sign} {interval})");
                }
                let unit = random.pick(&["YEAR", "MONTH", "DAY", "HOUR", "SECOND"]);
                format!("({any} {sign} INTERVAL '{}' {unit})", random.below(40))
            }
            _ => {
                let unit = random.pick(&["year", "quarter", "month", "week", "day", "hour"]);
                format!("date_trunc('{unit}', {any})")
            }
        }
    }

    pub(super) fn any_moment(&self, scope: Scope<'_>) -> Expr {
        self.value(self.random.pick(&[Kind::Date, Kind::Timestamp]), scope)
    }
}
