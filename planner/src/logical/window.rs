//! Window functions, and the frames of rows that they read.

use arrow_schema::DataType;

use super::{Aggregate, SortKey};
use crate::expr::{Arithmetic, Expr};
use crate::function::AggregateFunction;
use crate::{Column, ColumnId, Error, Result, types};

/// Functions of each row's place among the rows that share its partition keys.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Window {
    /// `PARTITION BY`. With none, all rows are one partition.
    pub partition_by: Vec<ColumnId>,
    /// The order within a partition. Rows that tie on it are peers.
    pub order_by: Vec<SortKey>,
    /// What is computed.
    pub columns: Vec<WindowColumn>,
    /// If every function [counts from the start](WindowFunction::counts_from_start), rows in which
    /// all of them exceed this may be left out.
    pub top: Option<u64>,
}

/// One function of a [`Window`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct WindowColumn {
    /// The result.
    pub column: Column,
    /// What is computed.
    pub function: WindowFunction,
    /// An aggregate's arguments; or the value to pick, and then any default of `lag` or `lead`.
    pub arguments: Vec<ColumnId>,
    /// The `BIGINT` of `ntile`, `lag`, `lead` or `nth_value`: a column, or column-free.
    pub count: Option<Expr>,
    /// A `BOOLEAN` input column. An aggregate reads only the rows in which it is true.
    pub filter: Option<ColumnId>,
    /// Whether an aggregate reads each combination of arguments once in a frame.
    pub distinct: bool,
    /// Whether a function that picks a value passes over NULLs.
    pub ignore_nulls: bool,
    /// The rows that it reads, if it [has a frame](WindowFunction::has_frame). Each offset is a
    /// column, or column-free.
    pub frame: Frame,
}

/// A function that takes `OVER`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum WindowFunction {
    /// `row_number()`
    RowNumber,
    /// `rank()`
    Rank,
    /// `dense_rank()`
    DenseRank,
    /// `percent_rank()`
    PercentRank,
    /// `cume_dist()`
    CumeDist,
    /// `ntile(buckets)`
    Ntile,
    /// `lag(value, offset, default)`
    Lag,
    /// `lead(value, offset, default)`
    Lead,
    /// `first_value(value)`
    FirstValue,
    /// `last_value(value)`
    LastValue,
    /// `nth_value(value, n)`
    NthValue,
    /// An aggregate of the frame's rows.
    Aggregate(AggregateFunction),
}

/// The rows of its partition that one row's function reads. The default is all up to its last peer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Frame {
    /// What the offsets count.
    pub units: FrameUnits,
    /// The first row.
    pub start: FrameBound,
    /// The last row.
    pub end: FrameBound,
    /// The rows between those that are left out.
    pub exclude: Option<FrameExclusion>,
}

/// What a frame's offsets count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum FrameUnits {
    /// Rows, as a `BIGINT`.
    Rows,
    /// Differences in the one key of the order.
    Range,
    /// Groups of peers, as a `BIGINT`.
    Groups,
}

/// One end of a frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum FrameBound {
    /// That end of the partition.
    Unbounded,
    /// So far before the row.
    Preceding(Expr),
    /// The row or, unless the units are rows, that end of its peers.
    CurrentRow,
    /// So far after the row.
    Following(Expr),
}

/// What `EXCLUDE` leaves out of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum FrameExclusion {
    /// The row itself.
    CurrentRow,
    /// The row and its peers.
    Group,
    /// Its peers, but not the row.
    Ties,
}

impl Window {
    /// Computes `columns` for every row.
    pub fn new(
        partition_by: Vec<ColumnId>,
        order_by: Vec<SortKey>,
        columns: Vec<WindowColumn>,
    ) -> Self {
        Self { partition_by, order_by, columns, top: None }
    }

    /// The partition keys, and then those of the order.
    pub fn keys(&self) -> impl Iterator<Item = ColumnId> {
        self.partition_by.iter().copied().chain(self.order_by.iter().map(|key| key.column))
    }

    /// Every input column that it reads.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = ColumnId> {
        let own = self.columns.iter().flat_map(|it| it.arguments.iter().copied().chain(it.filter));
        self.keys().chain(own).chain(self.expressions().filter_map(Expr::as_column))
    }

    /// The same, less those that its expressions read.
    pub(crate) fn inputs_mut(&mut self) -> impl Iterator<Item = &mut ColumnId> {
        let own =
            self.columns.iter_mut().flat_map(|it| it.arguments.iter_mut().chain(&mut it.filter));
        let order = self.order_by.iter_mut().map(|key| &mut key.column);
        self.partition_by.iter_mut().chain(order).chain(own)
    }

    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.columns.iter().flat_map(|it| it.count.iter().chain(it.frame.offsets()))
    }

    pub(crate) fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.columns.iter_mut().flat_map(|it| it.count.iter_mut().chain(it.frame.offsets_mut()))
    }

    /// Each result that has the values, and so the dictionary, of an input column; and that column.
    pub(crate) fn picked_columns(&self) -> impl Iterator<Item = (ColumnId, ColumnId)> {
        self.columns.iter().filter_map(|it| Some((it.column.id, it.picked_column()?)))
    }
}

impl WindowColumn {
    /// Computes `column` from `arguments`, over the default frame.
    pub fn new(column: Column, function: WindowFunction, arguments: Vec<ColumnId>) -> Self {
        Self {
            column,
            function,
            arguments,
            count: None,
            filter: None,
            distinct: false,
            ignore_nulls: false,
            frame: Frame::default(),
        }
    }

    /// What it computes for each frame, if it is an aggregate.
    pub fn aggregate(&self) -> Option<Aggregate> {
        let WindowFunction::Aggregate(function) = &self.function else { return None };
        let whole = Aggregate::new(self.column.clone(), function.clone(), self.arguments.clone());
        Some(Aggregate { filter: self.filter, distinct: self.distinct, ..whole })
    }

    /// The input column whose values, and so whose dictionary, the results have.
    pub fn picked_column(&self) -> Option<ColumnId> {
        match (&self.function, &self.arguments[..]) {
            (WindowFunction::Aggregate(_), _) => self.aggregate()?.picked_column(),
            (_, [value]) => Some(*value),
            _ => None,
        }
    }
}

impl WindowFunction {
    pub(crate) const NAMED: [Self; 11] = [
        Self::RowNumber,
        Self::Rank,
        Self::DenseRank,
        Self::PercentRank,
        Self::CumeDist,
        Self::Ntile,
        Self::Lag,
        Self::Lead,
        Self::FirstValue,
        Self::LastValue,
        Self::NthValue,
    ];

    /// The function with this name in lower case, unless it is an aggregate.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "rank_dense" => Some(Self::DenseRank),
            "first" => Some(Self::FirstValue),
            "last" => Some(Self::LastValue),
            _ => Self::NAMED.into_iter().find(|function| function.name() == name),
        }
    }

    /// The name, in lower case.
    pub fn name(&self) -> &str {
        match self {
            Self::RowNumber => "row_number",
            Self::Rank => "rank",
            Self::DenseRank => "dense_rank",
            Self::PercentRank => "percent_rank",
            Self::CumeDist => "cume_dist",
            Self::Ntile => "ntile",
            Self::Lag => "lag",
            Self::Lead => "lead",
            Self::FirstValue => "first_value",
            Self::LastValue => "last_value",
            Self::NthValue => "nth_value",
            Self::Aggregate(function) => function.name(),
        }
    }

    /// Whether it counts rows or peers up to its own, so that later rows make no difference.
    pub fn counts_from_start(&self) -> bool {
        matches!(self, Self::RowNumber | Self::Rank | Self::DenseRank)
    }

    /// Whether it reads a frame, and not its whole partition.
    pub fn has_frame(&self) -> bool {
        matches!(self, Self::FirstValue | Self::LastValue | Self::NthValue | Self::Aggregate(_))
    }

    /// Whether it takes a [count](WindowColumn::count).
    pub(crate) fn has_count(&self) -> bool {
        matches!(self, Self::Ntile | Self::Lag | Self::Lead | Self::NthValue)
    }

    /// The result's type, if the function takes these arguments as they are and is no aggregate.
    pub(crate) fn result(&self, arguments: &[DataType]) -> Option<DataType> {
        use WindowFunction::*;
        match (self, arguments) {
            (RowNumber | Rank | DenseRank | Ntile, []) => Some(DataType::Int64),
            (PercentRank | CumeDist, []) => Some(DataType::Float64),
            (Lag | Lead | FirstValue | LastValue | NthValue, [value]) => Some(value.clone()),
            (Lag | Lead, [value, default]) if value == default => Some(value.clone()),
            _ => None,
        }
    }
}

impl Default for Frame {
    fn default() -> Self {
        Self::new(FrameUnits::Range, FrameBound::Unbounded, FrameBound::CurrentRow)
    }
}

impl Frame {
    /// `units BETWEEN start AND end`.
    pub fn new(units: FrameUnits, start: FrameBound, end: FrameBound) -> Self {
        Self { units, start, end, exclude: None }
    }

    /// For an offset in a range: the order's `key`, and the value of it at which the frame ends, in
    /// one type. That is `key + offset` if `adds`, and else `key - offset`.
    pub fn range_limit(key: Expr, offset: Expr, adds: bool) -> Result<[Expr; 2]> {
        let arithmetic = if adds { Arithmetic::Add } else { Arithmetic::Subtract };
        let (own, by) = (types::name(&key.data_type), types::name(&offset.data_type));
        let refusal = || Error::bind(format!("a RANGE frame cannot measure {own} by {by}"));
        if !key.data_type.is_numeric() && !key.data_type.is_temporal() {
            return Err(refusal());
        }
        let limit = Expr::arithmetic(arithmetic, key.clone(), offset).map_err(|_| refusal())?;
        let common = types::common_type(&key.data_type, &limit.data_type).map_err(|_| refusal())?;
        Ok([key.cast(&common)?, limit.cast(&common)?])
    }

    /// Checks the offsets against the keys of the order.
    pub(crate) fn check(&self, order: &[Expr]) -> Result<()> {
        self.offsets().try_for_each(|offset| match (self.units, order) {
            (FrameUnits::Range, [key]) => [true, false].into_iter().try_for_each(|adds| {
                Self::range_limit(key.clone(), offset.clone(), adds).map(drop)
            }),
            (FrameUnits::Range, _) => {
                Err(Error::bind("a RANGE frame with an offset needs exactly one key in ORDER BY"))
            }
            _ if offset.data_type == DataType::Int64 => Ok(()),
            _ => Err(Error::bind("an offset of ROWS or GROUPS is not BIGINT")),
        })
    }

    pub(crate) fn offsets(&self) -> impl Iterator<Item = &Expr> {
        [&self.start, &self.end].into_iter().filter_map(|bound| match bound {
            FrameBound::Preceding(offset) | FrameBound::Following(offset) => Some(offset),
            FrameBound::Unbounded | FrameBound::CurrentRow => None,
        })
    }

    pub(crate) fn offsets_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        [&mut self.start, &mut self.end].into_iter().filter_map(|bound| match bound {
            FrameBound::Preceding(offset) | FrameBound::Following(offset) => Some(offset),
            FrameBound::Unbounded | FrameBound::CurrentRow => None,
        })
    }

    /// The frame as SQL writes it, with the text that `show` gives for each offset.
    pub(crate) fn display(&self, show: &dyn Fn(&Expr) -> String) -> String {
        let bound = |bound: &FrameBound, outward: &str| match bound {
            FrameBound::Unbounded => format!("UNBOUNDED {outward}"),
            FrameBound::Preceding(offset) => format!("{} PRECEDING", show(offset)),
            FrameBound::CurrentRow => "CURRENT ROW".to_owned(),
            FrameBound::Following(offset) => format!("{} FOLLOWING", show(offset)),
        };
        let units = match self.units {
            FrameUnits::Rows => "ROWS",
            FrameUnits::Range => "RANGE",
            FrameUnits::Groups => "GROUPS",
        };
        let (start, end) = (bound(&self.start, "PRECEDING"), bound(&self.end, "FOLLOWING"));
        let exclude = self.exclude.map(|rows| format!(" EXCLUDE {}", rows.keywords()));
        format!("{units} BETWEEN {start} AND {end}{}", exclude.unwrap_or_default())
    }
}

impl FrameExclusion {
    /// What follows `EXCLUDE`.
    pub(crate) fn keywords(self) -> &'static str {
        match self {
            Self::CurrentRow => "CURRENT ROW",
            Self::Group => "GROUP",
            Self::Ties => "TIES",
        }
    }
}
