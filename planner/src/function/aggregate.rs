//! The aggregate functions' names and types. Their bodies are the runtime's.

/// An aggregate function. All but `count(*)` ignore NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AggregateFunction {
    /// `count`, a `BIGINT`.
    Count,
    /// `sum`: a `BIGINT` of integers, a `DECIMAL(38, s)` of decimals, a `DOUBLE` of doubles.
    Sum,
    /// `avg`, a `DOUBLE` of integers, decimals or doubles.
    Avg,
    /// `min`.
    Min,
    /// `max`.
    Max,
    /// `any_value`.
    AnyValue,
}
