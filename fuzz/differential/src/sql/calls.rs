//! Calls of functions and aggregates, from the templates in `calls.txt`.

use itertools::Itertools;

use super::{Author, Expr, Scope};
use crate::data::Kind;

const TEMPLATES: &str = include_str!("calls.txt");

/// The sections of the templates.
#[derive(Clone, Copy, Debug)]
pub(super) enum Section {
    Scalar,
    Aggregate,
    /// Aggregates whose floats depend on the order of their rows.
    Inexact,
}

impl Author<'_> {
    /// With this chance, unless the statement is for an engine that has other functions.
    pub(super) fn writes_a_call(&self, percent: usize) -> bool {
        !self.is_portable && self.random.percent(percent)
    }

    /// A call that gives this kind. `filter` follows each aggregate.
    pub(super) fn call(
        &self,
        section: Section,
        kind: Kind,
        filter: &str,
        scope: Scope<'_>,
    ) -> Expr {
        let (heading, own) = (format!("[{section:?}]"), format!("{kind:?}"));
        let lines = TEMPLATES.lines().skip_while(|line| *line != heading).skip(1);
        let lines = lines
            .take_while(|line| !line.starts_with('['))
            .filter_map(|line| line.split_once(": "));
        // DuckDB's `greatest` and `least` do not order intervals as its comparisons do.
        let lines = lines.filter(|(_, call)| kind != Kind::Interval || !call.contains("greatest"));
        let fitting = lines.filter(|(gives, _)| *gives == own || *gives == "Same").collect_vec();
        let (gives, template) = self.random.pick(&fitting);
        let (mut sql, mut values) = (String::new(), Vec::<Expr>::new());
        for (position, piece) in template.split(['«', '»']).enumerate() {
            sql += match piece {
                _ if position % 2 == 0 => piece,
                "filter" => filter,
                "distinct" => self.random.pick(&["", "", "DISTINCT "]),
                _ if piece.contains('|') => self.random.pick(&piece.split('|').collect_vec()),
                _ => match piece.parse::<usize>() {
                    Ok(earlier) => &values[earlier].sql,
                    Err(_) => {
                        values.push(self.operand(piece, kind, scope));
                        &values[values.len() - 1].sql
                    }
                },
            };
        }
        match gives {
            "Same" => {
                Expr::one_of(&values.iter().filter(|it| it.facts.kind == kind).collect_vec(), sql)
            }
            // DuckDB gives some calls on a constant NULL another type.
            _ => Expr::number(kind, 9e18, format!("CAST({sql} AS {})", kind.sql())),
        }
    }

    fn operand(&self, name: &str, same: Kind, scope: Scope<'_>) -> Expr {
        let integer = |limit, target| {
            let value = self.within(self.value(Kind::Integer, scope), limit);
            Expr::number(Kind::Integer, limit, format!("CAST({value} AS {target})"))
        };
        match name {
            "Same" => self.value(same, scope),
            "Any" => self.any_value(scope),
            "Moment" => self.any_moment(scope),
            "Small" => integer(40.0, "INTEGER"),
            "Long" => integer(1e9, "BIGINT"),
            _ => self.value(
                *Kind::WEIGHTED.iter().find(|it| format!("{it:?}") == name).expect(name),
                scope,
            ),
        }
    }
}
