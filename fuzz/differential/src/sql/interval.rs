//! Expressions that give intervals.
//!
//! One month equals 30 days, and either may stand for both in a group, an extreme or a tie. So only a
//! table's own values and literals are used where the spelling shows: in text, or added to a date.

use itertools::Itertools;

use super::{Author, Expr, Scope};
use crate::data::Kind;

/// Neighbours are equal, and the columns have those lengths too.
pub(super) const INTERVALS: [&str; 9] = [
    "INTERVAL 1 MONTH",
    "INTERVAL 30 DAYS",
    "INTERVAL '720 hours'",
    "INTERVAL '1 month -29 days'",
    "INTERVAL '24:00:00'",
    "INTERVAL '-12 hours'",
    "INTERVAL '-1 day 12 hours'",
    "INTERVAL 0 SECOND",
    "INTERVAL '1 microsecond'",
];

impl Author<'_> {
    pub(super) fn interval(&self, scope: Scope<'_>) -> String {
        let (random, interval) = (self.random, self.value(Kind::Interval, scope));
        match random.below(6) {
            0 => format!("(-{interval})"),
            1 => format!("({interval} * ({}))", random.within(-2..=2)),
            2 => format!("CAST(CAST({interval} AS VARCHAR) AS INTERVAL)"),
            3 => {
                let [a, b] = [(); 2].map(|()| self.value(Kind::Timestamp, scope));
                format!("({a} - {b})")
            }
            _ => format!(
                "({interval} {} {})",
                random.pick(&["+", "-"]),
                self.partner(&interval, scope)
            ),
        }
    }

    /// An interval whose spelling is fixed, if a column has such.
    pub(super) fn spelled_interval(&self, scope: Scope<'_>) -> Option<Expr> {
        let is_spelled = |it: &&Expr| it.facts.kind == Kind::Interval && it.facts.is_stored;
        let columns = scope.columns.iter().filter(is_spelled).collect_vec();
        (!columns.is_empty()).then(|| self.random.pick(&columns).clone())
    }
}
