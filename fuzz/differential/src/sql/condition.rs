//! Conditions.

use itertools::Itertools;

use super::text::PATTERNS;
use super::{Author, Scope, Source};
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
        if random.percent(4) {
            let fields = [self.any_value(inner), self.any_value(inner)];
            let other =
                || format!("({})", fields.iter().map(|it| self.partner(it, inner)).join(", "));
            let test = match random.percent(30) {
                true => format!("{not}IN ({})", random.several(1..=3, other).join(", ")),
                false => format!("{} {}", random.pick(&COMPARISONS), other()),
            };
            return format!("(({}) {test})", fields.iter().join(", "));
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
}

/// The keyword and all the conditions, if there are any.
pub(super) fn clause(keyword: &str, conditions: &[String]) -> String {
    match conditions {
        [] => String::new(),
        _ => format!(" {keyword} {}", conditions.join(" AND ")),
    }
}
