//! The physical tree: how a query runs, and which of its columns are codes.
//!
//! A host can walk a tree through its public fields, and make any node. With the feature `serde`, a
//! [`PhysicalPlan`] and a [`SplitPlan`] can be serialized, and run by the same version of sigla elsewhere.

mod check;
pub(crate) mod codes;
mod explain;
pub(crate) mod resolve;
#[cfg(feature = "serde")]
mod serial;
mod split;

pub use self::split::SplitPlan;
use crate::expr::{Comparison, Expr};
use crate::logical::{Aggregate, JoinKind, Limit, MetaScan, Scan, SortKey, WithTable};
use crate::logical::{Expand, Window};
use crate::{Column, ColumnId};

/// A node of the physical tree, with its inputs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PhysicalPlan {
    /// What the node does.
    pub operator: Operator,
    /// The nodes that it reads.
    pub inputs: Vec<PhysicalPlan>,
    /// The columns that it gives: any of those that the operator makes or passes on, in any
    /// order, each once. Only a `Project`'s follow its expressions one for one.
    pub output: Vec<Output>,
    /// About how many rows it gives: a number that is not negative.
    pub estimated_rows: f64,
}

/// A column that a physical node gives.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Output {
    /// Its id, name and SQL type.
    pub column: Column,
    /// The dictionary whose codes stand for its strings, or its array's strings, if it is encoded.
    pub dictionary: Option<DictionaryId>,
}

/// Names a dictionary by the column that first has its codes: a scan's column, a computed
/// one, or a column of a union or of `Values`.
///
/// The optimizer finds a dictionary's size by it, and `EXPLAIN` shows it. No answer depends on it,
/// since each batch carries its dictionaries and codes are translated wherever two meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct DictionaryId(pub ColumnId);

/// What a physical node does.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Operator {
    /// Reads a table. A column that is not marked as encoded comes out as plain strings.
    Scan(Scan),
    /// Finds rows by primary key.
    KeyProbe(KeyProbe),
    /// Gives one row from a table's metadata.
    MetaScan(MetaScan),
    /// Gives these rows of column-free expressions, one for each output column.
    Values(Vec<Vec<Expr>>),
    /// Keeps the rows for which all are true. Those that can fail come last, in written order.
    Filter(Vec<Expr>),
    /// Computes one expression for each output column.
    Project(Vec<Expr>),
    /// Gives one row for each group.
    Aggregate(Aggregation),
    /// Builds a table of its second input, and probes it with its first.
    Join(Join),
    /// Gives the rows of every input, whose columns match the output by position. Encoded
    /// columns are translated into the merge of their dictionaries.
    Union,
    /// Gives each input row once for each element of an array.
    Unnest(Unnest),
    /// Orders the input.
    Sort(Sort),
    /// Gives a stretch of the input.
    Limit(Limit),
    /// Turns these encoded columns into strings. They keep their ids.
    Decode(Vec<ColumnId>),
    /// Gives the rows of its last input. Each input before that is computed once, as one of these
    /// tables, for the inputs after it to read.
    With(Vec<WithTable>),
    /// Reads a table of a `With` or a `Recursive` above.
    WithScan(WithScan),
    /// Gives the input's rows in any order, with the results of window functions.
    Window(Window),
    /// Gives each input row once for each grouping set.
    Expand(Expand),
    /// Gives the rows of its first input, and then runs its second until that gives none. Their
    /// columns match the output by position, and none is encoded.
    Recursive(Recursive),
}

/// How a recursion's rounds follow one another.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Recursive {
    /// The rows of the round before, as the second input reads them. It has the first's columns.
    pub table: WithTable,
    /// Whether a round drops the rows that have been given already.
    pub distinct: bool,
}

impl Recursive {
    /// Rounds that read `table`.
    pub fn new(table: WithTable, distinct: bool) -> Self {
        Self { table, distinct }
    }
}

/// A reader of a shared table.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct WithScan {
    /// The table.
    pub table: WithTable,
    /// Each column that the reader may give, and the table's column that it copies.
    pub columns: Vec<(ColumnId, ColumnId)>,
}

/// A lookup of every combination of some values of a primary key's columns.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct KeyProbe {
    /// What is read. Its predicates apply to the rows found.
    pub scan: Scan,
    /// For each column of the key, a list of column-free expressions of its type.
    pub keys: Vec<Vec<Expr>>,
}

/// Groups, and what is computed for each.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Aggregation {
    /// The columns to group by. With none, all rows are one group.
    pub keys: Vec<ColumnId>,
    /// What is computed.
    pub aggregates: Vec<Aggregate>,
}

/// An array that is spread over rows.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Unnest {
    /// The input's column of arrays.
    pub array: ColumnId,
    /// The new column of their elements.
    pub element: ColumnId,
}

/// An ordering, and the stretch of it that is wanted.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Sort {
    /// The columns to order by.
    pub keys: Vec<SortKey>,
    /// The rows to keep.
    pub limit: Limit,
}

/// A join whose left side probes and whose right side is built.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Join {
    /// Which rows it gives.
    pub kind: JoinKind,
    /// The equalities that every match meets.
    pub keys: Vec<JoinKey>,
    /// If there are any, a match also meets all the equalities of at least one.
    pub alternatives: Vec<Vec<JoinKey>>,
    /// Up to two by which the candidates may be narrowed. They only save work: a pair that fails one
    /// must also be dropped by the residual, or by a node above.
    pub inequalities: Vec<Inequality>,
    /// Further conditions on the columns of both sides, which a match must also meet.
    pub residual: Vec<Expr>,
}

/// An equality of two columns of one type.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct JoinKey {
    /// The probe side's column.
    pub left: ColumnId,
    /// The build side's column.
    pub right: ColumnId,
    /// Whether NULL matches NULL.
    pub null_safe: bool,
}

/// `left <comparison> right`, of two columns of one type, or else that one side is open.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Inequality {
    /// The probe side's column.
    pub left: ColumnId,
    /// `<`, `<=`, `>` or `>=`.
    pub comparison: Comparison,
    /// The build side's column.
    pub right: ColumnId,
    /// A `BOOLEAN` column of the probe side. A row in which it is true meets every other.
    pub left_open: Option<ColumnId>,
    /// The same of the build side.
    pub right_open: Option<ColumnId>,
}

impl From<Column> for Output {
    fn from(column: Column) -> Self {
        Self { column, dictionary: None }
    }
}

impl Output {
    /// A column that is given as codes of `dictionary`.
    pub fn encoded(column: Column, dictionary: DictionaryId) -> Self {
        Self { column, dictionary: Some(dictionary) }
    }
}

impl KeyProbe {
    /// Reads the rows of `scan` that have these keys.
    pub fn new(scan: Scan, keys: Vec<Vec<Expr>>) -> Self {
        Self { scan, keys }
    }
}

impl Aggregation {
    /// Computes `aggregates` for each group of `keys`.
    pub fn new(keys: Vec<ColumnId>, aggregates: Vec<Aggregate>) -> Self {
        Self { keys, aggregates }
    }
}

impl WithScan {
    /// Gives these columns of `table` under ids of its own.
    pub fn new(table: WithTable, columns: Vec<(ColumnId, ColumnId)>) -> Self {
        Self { table, columns }
    }
}

impl Unnest {
    /// Gives the elements of `array` as the column `element`.
    pub fn new(array: ColumnId, element: ColumnId) -> Self {
        Self { array, element }
    }
}

impl Sort {
    /// Orders by `keys`, and keeps every row.
    pub fn new(keys: Vec<SortKey>) -> Self {
        Self { keys, limit: Limit::default() }
    }
}

impl Join {
    /// A join on these equalities alone.
    pub fn new(kind: JoinKind, keys: Vec<JoinKey>) -> Self {
        Self {
            kind,
            keys,
            alternatives: Vec::new(),
            inequalities: Vec::new(),
            residual: Vec::new(),
        }
    }

    /// The keys, and those of all alternatives.
    pub(crate) fn all_keys(&self) -> impl Iterator<Item = &JoinKey> {
        self.keys.iter().chain(self.alternatives.iter().flatten())
    }
}

impl JoinKey {
    /// `left = right`. Either side may be encoded, with any dictionary.
    pub fn new(left: ColumnId, right: ColumnId) -> Self {
        Self { left, right, null_safe: false }
    }
}

impl Inequality {
    /// `left <comparison> right`, with no open rows.
    pub fn new(left: ColumnId, comparison: Comparison, right: ColumnId) -> Self {
        Self { left, comparison, right, left_open: None, right_open: None }
    }
}

impl PhysicalPlan {
    /// A node, which is not [checked](Self::check) until it runs.
    pub fn new(
        operator: Operator,
        inputs: Vec<Self>,
        output: Vec<Output>,
        estimated_rows: f64,
    ) -> Self {
        Self { operator, inputs, output, estimated_rows }
    }

    /// The columns that the inputs give, in order.
    pub(crate) fn input_columns(&self) -> impl Iterator<Item = &Output> {
        self.inputs.iter().flat_map(|input| &input.output)
    }

    /// About how many rows the node's expressions see; nothing if it has no input.
    pub(crate) fn rows_evaluated(&self) -> Option<f64> {
        let most = self.inputs.iter().map(|input| input.estimated_rows).reduce(f64::max)?;
        Some(most.max(self.estimated_rows))
    }

    /// Puts a node on top that gives the same columns and as many rows.
    pub(crate) fn under(self, operator: Operator) -> Self {
        let (output, estimated_rows) = (self.output.clone(), self.estimated_rows);
        Self { operator, inputs: vec![self], output, estimated_rows }
    }

    /// Puts a `Project` on top that adds these columns, if there are any.
    pub(crate) fn extended(self, columns: Vec<(Output, Expr)>) -> Self {
        if columns.is_empty() {
            return self;
        }
        let passed =
            self.output.iter().map(|output| (output.clone(), Expr::column(&output.column)));
        let (output, expressions) = passed.chain(columns).unzip();
        Self { output, ..self.under(Operator::Project(expressions)) }
    }
}

impl Operator {
    /// All the expressions that it has.
    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::KeyProbe(KeyProbe { scan, keys }) => {
                keys.iter().flatten().chain(&scan.predicates).collect()
            }
            Self::Values(rows) => rows.iter().flatten().collect(),
            Self::Sort(Sort { limit, .. }) | Self::Limit(limit) => limit.expressions().collect(),
            Self::Window(window) => window.expressions().collect(),
            other => other.row_expressions().iter().collect(),
        }
    }

    /// The same, to be changed.
    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::KeyProbe(KeyProbe { scan, keys }) => {
                keys.iter_mut().flatten().chain(&mut scan.predicates).collect()
            }
            Self::Values(rows) => rows.iter_mut().flatten().collect(),
            Self::Sort(Sort { limit, .. }) | Self::Limit(limit) => {
                limit.count.iter_mut().chain(&mut limit.offset).collect()
            }
            Self::Window(window) => window.expressions_mut().collect(),
            other => other.row_expressions_mut().iter_mut().collect(),
        }
    }

    /// The expressions that are evaluated for each row.
    pub(crate) fn row_expressions(&self) -> &[Expr] {
        match self {
            Self::Scan(scan) | Self::KeyProbe(KeyProbe { scan, .. }) => &scan.predicates,
            Self::Filter(all) | Self::Project(all) | Self::Join(Join { residual: all, .. }) => all,
            _ => &[],
        }
    }

    /// The same expressions, to be changed.
    pub(crate) fn row_expressions_mut(&mut self) -> &mut [Expr] {
        match self {
            Self::Scan(scan) | Self::KeyProbe(KeyProbe { scan, .. }) => &mut scan.predicates,
            Self::Filter(all) | Self::Project(all) | Self::Join(Join { residual: all, .. }) => all,
            _ => &mut [],
        }
    }

    /// The ids that it gives to new columns, which need not all be in its node's output.
    pub(crate) fn defined_ids(&self) -> Vec<ColumnId> {
        match self {
            Self::Scan(scan) | Self::KeyProbe(KeyProbe { scan, .. }) => {
                scan.columns.iter().map(|it| it.0.id).collect()
            }
            Self::MetaScan(scan) => scan.columns.iter().map(|it| it.0.id).collect(),
            Self::WithScan(scan) => scan.columns.iter().map(|it| it.0).collect(),
            Self::Aggregate(it) => it.aggregates.iter().map(|it| it.column.id).collect(),
            Self::Join(join) => join.kind.mark().map(|mark| mark.id).into_iter().collect(),
            Self::Unnest(unnest) => vec![unnest.element],
            Self::Window(window) => window.columns.iter().map(|it| it.column.id).collect(),
            Self::Expand(expand) => expand.columns().map(|column| column.id).collect(),
            _ => Vec::new(),
        }
    }

    /// The input columns that are read directly, and not through an expression.
    pub(crate) fn operands(&self) -> Vec<ColumnId> {
        match self {
            Self::Aggregate(Aggregation { keys, aggregates }) => {
                keys.iter().copied().chain(aggregates.iter().flat_map(Aggregate::inputs)).collect()
            }
            Self::Join(join) => {
                let bounds = join.inequalities.iter();
                let bounds = bounds
                    .flat_map(|it| [Some(it.left), Some(it.right), it.left_open, it.right_open]);
                join.all_keys()
                    .flat_map(|key| [key.left, key.right])
                    .chain(bounds.flatten())
                    .collect()
            }
            Self::Unnest(Unnest { array, .. }) => vec![*array],
            Self::Sort(Sort { keys, .. }) => keys.iter().map(|key| key.column).collect(),
            Self::Decode(columns) => columns.clone(),
            Self::Window(window) => window.inputs().collect(),
            Self::Expand(expand) => expand.sources().map(|(_, source)| source).collect(),
            _ => Vec::new(),
        }
    }
}
