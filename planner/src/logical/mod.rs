//! The logical tree: what a query means.

mod aggregate;
mod check;
mod expand;
mod outer;
mod walk;
mod window;

use std::sync::Arc;

use arrow_schema::DataType;

pub use self::aggregate::{Aggregate, Phase};
pub use self::expand::Expand;
pub use self::window::{
    Frame, FrameBound, FrameExclusion, FrameUnits, Window, WindowColumn, WindowFunction,
};
use crate::expr::{Arithmetic, Comparison, Expr};
use crate::{Column, ColumnId, Error, Result, TableDefinition, types};

/// A node of the logical tree. The [builder](crate::builder) makes them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum LogicalPlan {
    /// The rows of a table.
    Scan(Scan),
    /// One row of aggregates, answered from a table's metadata.
    MetaScan(MetaScan),
    /// Rows of column-free expressions. With no rows, this is the empty result.
    #[non_exhaustive]
    Values { columns: Vec<Column>, rows: Vec<Vec<Expr>> },
    /// The input rows for which `predicate` is true.
    #[non_exhaustive]
    Filter { input: Box<Self>, predicate: Expr },
    /// Exactly these columns. One that passes an input column on may keep its id.
    #[non_exhaustive]
    Project { input: Box<Self>, columns: Vec<(Column, Expr)> },
    /// One row for each group: the keys, which keep their ids, and then the aggregates.
    #[non_exhaustive]
    Aggregate { input: Box<Self>, keys: Vec<ColumnId>, aggregates: Vec<Aggregate> },
    /// Pairs of rows for which all of `conditions` are true, as `kind` combines them.
    #[non_exhaustive]
    Join { left: Box<Self>, right: Box<Self>, kind: JoinKind, conditions: Vec<Expr> },
    /// A join whose right side is computed anew for each left row: any expression in it may read
    /// that row's columns. No right row is given without a left one.
    #[non_exhaustive]
    DependentJoin { left: Box<Self>, right: Box<Self>, kind: JoinKind, conditions: Vec<Expr> },
    /// The rows of `seed`, and then those of `step` until a round gives none. `step` reads the rows
    /// of the round before as `table`. Both match `columns` by position and type. With `distinct`,
    /// a round drops the rows that have been given already.
    #[non_exhaustive]
    Recursive {
        table: WithTable,
        seed: Box<Self>,
        step: Box<Self>,
        columns: Vec<Column>,
        distinct: bool,
    },
    /// The rows of every input, whose columns match `columns` by position and type.
    #[non_exhaustive]
    Union { inputs: Vec<Self>, columns: Vec<Column> },
    /// Each input row once for each element of `array`, with that element as a last column.
    #[non_exhaustive]
    Unnest { input: Box<Self>, array: ColumnId, element: Column },
    /// Each input row, in any order, and then the window's columns.
    #[non_exhaustive]
    Window { input: Box<Self>, window: Window },
    /// Each input row once for each grouping set.
    #[non_exhaustive]
    Expand { input: Box<Self>, expand: Expand },
    /// The input in order.
    #[non_exhaustive]
    Sort { input: Box<Self>, keys: Vec<SortKey> },
    /// A stretch of the input.
    #[non_exhaustive]
    Limit { input: Box<Self>, limit: Limit },
    /// The rows of the last input. Each input before it defines one of `tables`, which the inputs
    /// after it may read. It stands only at the root.
    #[non_exhaustive]
    With { tables: Vec<WithTable>, inputs: Vec<Self> },
    /// The rows of a table that the root defines, or a `Recursive` above.
    WithScan(WithScan),
}

/// A subplan that has a name, and any number of readers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct WithTable {
    /// Tells it from the plan's other tables.
    pub id: WithTableId,
    /// Its name in `EXPLAIN`.
    pub name: Arc<str>,
    /// Whether its rows are computed once.
    pub materialize: Materialize,
    /// Whether it is the working table of a recursion, and so has other rows in each round.
    pub is_recursive: bool,
}

/// Identifies a [`WithTable`] within one plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct WithTableId(pub u32);

/// Whether a [`WithTable`] is computed once, or its plan is put in the place of each reader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Materialize {
    /// All readers see the same rows. The plan is copied only where it cannot give others, and
    /// where that is estimated to be cheaper.
    #[default]
    IfNeeded,
    /// `AS MATERIALIZED`
    Always,
    /// `AS NOT MATERIALIZED`
    Never,
}

/// Reads a [`WithTable`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct WithScan {
    /// The table.
    pub table: WithTable,
    /// The columns that are read, with their positions in the table.
    pub columns: Vec<(Column, usize)>,
}

/// Reads a table.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Scan {
    /// The table.
    pub table: Arc<TableDefinition>,
    /// The columns that `predicates` or the nodes above read, with their positions in the table.
    pub columns: Vec<(Column, usize)>,
    /// A row is kept if all are true. Those that can fail come last, in their written order.
    pub predicates: Vec<Expr>,
}

/// Reads a table's metadata and no rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct MetaScan {
    /// The table.
    pub table: Arc<TableDefinition>,
    /// The columns of the one row.
    pub columns: Vec<(Column, Metadata)>,
}

/// A fact that a [`MetaScan`] reads. The numbers are positions of the table's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Metadata {
    /// `count(*)`
    RowCount,
    /// `min(column)`
    Min(usize),
    /// `max(column)`
    Max(usize),
    /// `dict_merge(column)`
    Dictionary(usize),
}

/// Which rows a join gives. The left side's columns come first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum JoinKind {
    /// Matching pairs. With no condition, this is a cross join.
    Inner,
    /// Matching pairs, and left rows that have no match, padded with NULL.
    Left,
    /// Matching pairs, and right rows that have no match, padded with NULL.
    Right,
    /// Matching pairs, and the rows of both sides that have no match.
    Full,
    /// Left rows that have a match.
    Semi,
    /// Left rows that have no match.
    Anti,
    /// Right rows that have a match.
    RightSemi,
    /// Right rows that have no match.
    RightAnti,
    /// Like `Left`, but a second match is an error: a scalar subquery.
    Single,
    /// A mark join: every left row, and a last column, the mark, that says whether it has a match.
    Exists(Column),
    /// `Single`, with the sides swapped.
    RightSingle,
    /// `Exists`, with the sides swapped.
    RightExists(Column),
    /// A null-aware mark join: every left row, and the three-valued result of `left IN (right)`.
    /// The only condition is the equality of a left and a right expression, in that order.
    In(Column),
}

/// One column of an ordering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct SortKey {
    /// The column.
    pub column: ColumnId,
    /// Whether the greatest value comes first.
    pub descending: bool,
    /// Whether NULL comes before every value.
    pub nulls_first: bool,
}

/// `LIMIT` and `OFFSET`, as column-free `BIGINT` expressions. NULL is the same as none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Limit {
    /// How many rows to give at most.
    pub count: Option<Expr>,
    /// How many rows to skip first.
    pub offset: Option<Expr>,
}

/// An entry of a projection that gives an input column as it is.
pub(crate) fn passed_on(column: &Column) -> (Column, Expr) {
    (column.clone(), Expr::column(column))
}

impl WithTable {
    /// A table that is computed once if that is needed, or pays.
    pub fn new(id: WithTableId, name: impl Into<Arc<str>>) -> Self {
        Self { id, name: name.into(), materialize: Materialize::IfNeeded, is_recursive: false }
    }
}

impl Scan {
    /// Reads these columns of every row.
    pub fn new(table: Arc<TableDefinition>, columns: Vec<(Column, usize)>) -> Self {
        Self { table, columns, predicates: Vec::new() }
    }
}

impl MetaScan {
    /// Reads these facts.
    pub fn new(table: Arc<TableDefinition>, columns: Vec<(Column, Metadata)>) -> Self {
        Self { table, columns }
    }
}

impl Metadata {
    /// The type of the fact, if the table has it.
    pub(crate) fn data_type(self, table: &TableDefinition) -> Result<DataType> {
        let (Self::Min(position) | Self::Max(position) | Self::Dictionary(position)) = self else {
            return Ok(DataType::Int64);
        };
        let field = table.schema.fields().get(position).ok_or_else(|| {
            Error::bind(format!("table \"{}\" has no column at position {position}", table.name))
        })?;
        let data_type = field.data_type();
        if self != Self::Dictionary(position) {
            types::check_comparable(data_type, "min or max of")?;
            return Ok(data_type.clone());
        }
        if types::holds_strings(data_type) {
            return Ok(DataType::Utf8View);
        }
        Err(Error::bind(format!(
            "column \"{}\" has no dictionary: its type is {}, and only strings have one",
            field.name(),
            types::name(data_type)
        )))
    }
}

impl SortKey {
    /// The least value first, and NULL last.
    pub fn ascending(column: ColumnId) -> Self {
        Self { column, descending: false, nulls_first: false }
    }

    /// The greatest value first, and NULL last.
    pub fn descending(column: ColumnId) -> Self {
        Self { descending: true, ..Self::ascending(column) }
    }
}

impl JoinKind {
    /// The columns that such a join gives, from those of its sides.
    pub(crate) fn columns<C: From<Column>>(&self, mut left: Vec<C>, right: Vec<C>) -> Vec<C> {
        match self {
            Self::Inner
            | Self::Left
            | Self::Right
            | Self::Full
            | Self::Single
            | Self::RightSingle => left.extend(right),
            Self::Semi | Self::Anti | Self::Exists(_) | Self::In(_) => {}
            Self::RightSemi | Self::RightAnti | Self::RightExists(_) => left = right,
        }
        left.extend(self.mark().cloned().map(C::from));
        left
    }

    /// The column that it adds.
    pub(crate) fn mark(&self) -> Option<&Column> {
        match self {
            Self::Exists(mark) | Self::RightExists(mark) | Self::In(mark) => Some(mark),
            _ => None,
        }
    }

    /// Whether what it gives for a left row depends on no other left row, and it gives nothing more.
    pub fn is_driven_by_left(&self) -> bool {
        *self == Self::Inner || *self != Self::Full && !self.needs_right_row()
    }

    /// Whether each row that it gives is, or has, one of the right side's.
    pub fn needs_right_row(&self) -> bool {
        use JoinKind::*;
        matches!(self, Inner | Right | RightSemi | RightAnti | RightSingle | RightExists(_))
    }

    /// Whether a left row that has no match makes no difference.
    pub fn drops_unmatched_left(&self) -> bool {
        *self == Self::Semi || self.needs_right_row()
    }

    /// The kind that gives the same rows when the sides are swapped, if there is one.
    pub(crate) fn mirrored(&self) -> Option<Self> {
        Some(match self {
            Self::Inner => Self::Inner,
            Self::Full => Self::Full,
            Self::Left => Self::Right,
            Self::Right => Self::Left,
            Self::Semi => Self::RightSemi,
            Self::RightSemi => Self::Semi,
            Self::Anti => Self::RightAnti,
            Self::RightAnti => Self::Anti,
            Self::Single => Self::RightSingle,
            Self::RightSingle => Self::Single,
            Self::Exists(mark) => Self::RightExists(mark.clone()),
            Self::RightExists(mark) => Self::Exists(mark.clone()),
            Self::In(_) => return None,
        })
    }
}

impl Limit {
    /// `LIMIT count OFFSET offset`.
    pub fn new(count: Option<Expr>, offset: Option<Expr>) -> Self {
        Self { count, offset }
    }

    /// A count or an offset, if it is a valid constant.
    pub(crate) fn constant(expr: &Expr) -> Option<u64> {
        expr.literal_value()?.as_integer()?.try_into().ok()
    }

    /// The conditions that keep the same rows, where `number` counts the rows from 1.
    pub(crate) fn into_conditions(self, number: Expr) -> Result<Vec<Expr>> {
        let or = |value: Option<Expr>, absent: i64| {
            Expr::coalesce(value.into_iter().chain([Expr::literal(absent)]).collect())
        };
        let (count, offset) = (or(self.count, i64::MAX)?.fold(), or(self.offset, 0)?.fold());
        let (place, last) = match Self::constant(&count).zip(Self::constant(&offset)) {
            Some((count, offset)) => {
                (number.clone(), Expr::literal(i64::try_from(count + offset).unwrap_or(i64::MAX)))
            }
            // Their sum could overflow.
            None => {
                (Expr::arithmetic(Arithmetic::Subtract, number.clone(), offset.clone())?, count)
            }
        };
        let mut conditions = vec![Expr::compare(Comparison::LessOrEqual, place, last)?];
        if Self::constant(&offset) != Some(0) {
            conditions.push(Expr::compare(Comparison::Greater, number, offset)?);
        }
        Ok(conditions)
    }

    /// The expressions that are present.
    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.count.iter().chain(&self.offset)
    }
}
