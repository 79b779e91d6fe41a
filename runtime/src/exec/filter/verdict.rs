//! Judging a segment without reading its rows.

/// What a segment's minima and maxima say about a test.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::exec) enum Verdict {
    NoRow,
    SomeRows,
    EveryRow,
}
