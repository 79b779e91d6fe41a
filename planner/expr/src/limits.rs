//! The limits on a statement. Input past one of them gets an [`ErrorKind::Limit`] error.
//!
//! The two depths keep every recursive pass over a plan within a 2 MB stack, in an optimized
//! build. Lists do not count as depth, and neither do chains of `AND`, `OR` or `UNION`.

use crate::{Error, ErrorKind, Result};

/// A bound on one measure of a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Maximum {
    value: usize,
    unit: &'static str,
    /// How many times as much a plan may have.
    growth: usize,
}

/// The length of one statement's text.
pub const TEXT_BYTES: Maximum = Maximum::new(64 << 20, "bytes of text");

/// The words, values, signs and spaces in one statement, each of which the parser holds in memory.
pub const TOKENS: Maximum = Maximum::new(5_000_000, "words, values, signs and spaces");

/// The keywords, operators and opening brackets in one statement.
pub const SYMBOLS: Maximum = Maximum::new(2_000_000, "keywords, operators and brackets");

/// How deep expressions and queries nest. Each `+` of a chain is one level.
pub const NESTING: Maximum = Maximum::new(256, "levels of nesting").growing(2);

/// How deep lists, maps and structs nest in a type that is written out, computed or serialized.
pub const TYPE_NESTING: Maximum = Maximum::new(64, "levels of nesting in a type");

/// How many more combinations a `KeyProbe` looks up than it lists values.
pub const KEY_COMBINATIONS: Maximum = Maximum::new(1_000_000, "combinations of keys");

/// How many plan nodes stand above one another.
pub const PLAN_DEPTH: Maximum = Maximum::new(200, "steps above one another").growing(3);

/// The tables and subqueries in one tree of joins.
pub const JOINED_TABLES: Maximum = Maximum::new(100, "tables and subqueries in one join");

/// The columns of a table, a join or a result.
pub const COLUMNS: Maximum = Maximum::new(10_000, "columns");

/// The grouping sets of one `GROUP BY`. A `CUBE` of twelve keys has this many.
pub const GROUPING_SETS: Maximum = Maximum::new(4096, "grouping sets");

/// The tables that one `WITH` defines.
pub const WITH_TABLES: Maximum = Maximum::new(1_000, "tables in one WITH");

/// The highest number of a parameter.
pub const PARAMETERS: Maximum = Maximum::new(1_000_000, "parameters");

/// How many more columns and expressions a plan has than its text has words. Each use of an alias
/// or of a `NOT MATERIALIZED` table is a copy, so a short text can ask for an enormous plan.
pub const EXPANSION: Maximum =
    Maximum::new(1_000_000, "columns and expressions once WITH tables and aliases are written out");

/// The longest string that a function such as `repeat`, `replace` or `concat` makes.
pub const MAX_STRING_BYTES: usize = 64 << 20;

impl Maximum {
    const fn new(value: usize, unit: &'static str) -> Self {
        Self { value, unit, growth: 1 }
    }

    /// The greatest amount that is accepted.
    pub const fn get(self) -> usize {
        self.value
    }

    /// Refuses a greater amount.
    pub fn check(self, amount: usize) -> Result<()> {
        if amount <= self.value { Ok(()) } else { Err(self.exceeded()) }
    }

    /// For a depth in a plan. The optimizer adds nodes and merges expressions, so a plan may be a
    /// few times as deep as the statement that it came from.
    pub fn check_planned(self, depth: usize) -> Result<()> {
        self.check(depth / self.growth)
    }

    const fn growing(self, growth: usize) -> Self {
        Self { growth, ..self }
    }

    /// The error for input past this limit.
    pub fn exceeded(self) -> Error {
        let Self { value, unit, .. } = self;
        Error::new(ErrorKind::Limit, format!("the statement is past the limit of {value} {unit}"))
    }
}
