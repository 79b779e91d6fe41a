//! The physical tree: how a query runs, and which of its columns are codes.

use crate::expr::Expr;
use crate::logical::{Aggregate, JoinKind, Limit, MetaScan, Scan, SortKey};
use crate::{Column, ColumnId};

/// A node of the physical tree, with its inputs.
#[derive(Clone, Debug, PartialEq)]
pub struct PhysicalPlan {
    /// What the node does.
    pub operator: Operator,
    /// The nodes that it reads.
    pub inputs: Vec<PhysicalPlan>,
    /// The columns that it gives: any of those that the operator makes or passes on, in any
    /// order, each once. Only a `Project`'s follow its expressions one for one.
    pub output: Vec<Output>,
    /// About how many rows it gives.
    pub estimated_rows: f64,
}

/// A column that a physical node gives.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    /// Its id, name and SQL type.
    pub column: Column,
    /// The dictionary whose codes stand for its strings, or its array's strings, if it is encoded.
    pub dictionary: Option<DictionaryId>,
}

/// Names a dictionary by the column that first has its codes: a scan's column, a mapped
/// expression's result or a union's column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DictionaryId(pub ColumnId);

/// What a physical node does.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Operator {
    /// Reads a table. A column that is not marked as encoded comes out as plain strings.
    Scan(Scan),
    /// Looks up every combination of `keys`, which has a list of column-free expressions for each
    /// primary-key column, of that column's type. The scan's predicates apply to the rows found.
    KeyProbe { scan: Scan, keys: Vec<Vec<Expr>> },
    /// Gives one row from a table's metadata.
    MetaScan(MetaScan),
    /// Gives these rows of column-free expressions, one for each output column.
    Values(Vec<Vec<Expr>>),
    /// Keeps the rows for which all are true. Those that can fail come last, in written order.
    Filter(Vec<Expr>),
    /// Computes one expression for each output column.
    Project(Vec<Expr>),
    /// Groups by `keys`.
    Aggregate { keys: Vec<ColumnId>, aggregates: Vec<Aggregate> },
    /// Builds a table of its second input, and probes it with its first.
    Join(Join),
    /// Gives the rows of every input, whose columns match the output by position. Encoded
    /// columns are translated into the merge of their dictionaries.
    Union,
    /// Gives each input row once for each element of `array`.
    Unnest { array: ColumnId, element: ColumnId },
    /// Orders the input, and keeps only the stretch that `limit` names.
    Sort { keys: Vec<SortKey>, limit: Limit },
    /// Gives a stretch of the input.
    Limit(Limit),
    /// Turns these encoded columns into strings. They keep their ids.
    Decode(Vec<ColumnId>),
}

/// A join whose left side probes and whose right side is built.
#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    /// Which rows it gives.
    pub kind: JoinKind,
    /// The equalities. With none, every pair of rows is a candidate.
    pub keys: Vec<JoinKey>,
    /// Further conditions on the columns of both sides, which a match must also meet.
    pub residual: Vec<Expr>,
}

/// An equality of two columns of one type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JoinKey {
    /// The probe side's column.
    pub left: ColumnId,
    /// The build side's column.
    pub right: ColumnId,
    /// Whether NULL matches NULL.
    pub null_safe: bool,
    /// Whether the sides have different dictionaries, so that codes are translated to compare.
    pub translated: bool,
}

impl From<Column> for Output {
    fn from(column: Column) -> Self {
        Self { column, dictionary: None }
    }
}
