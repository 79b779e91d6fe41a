//! Judging a stretch of rows by its zone maps, without reading it.

use crate::vector::ZoneMap;

/// What zone maps say about a test.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::operators) enum Verdict {
    NoRow,
    SomeRows,
    EveryRow,
}

/// The zone map of the column at a position, if it has one.
pub(super) type ZoneMaps<'a, 'b> = &'a dyn Fn(usize) -> Option<&'b ZoneMap>;
