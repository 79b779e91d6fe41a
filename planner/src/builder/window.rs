//! Window functions.
//!
//! A call is written with expressions, and a `Window` node reads only columns. So one projection first
//! computes all keys and arguments. Calls with the same partition and order then share a node, and so
//! one sort.

use std::sync::Arc;

use arrow_schema::{DataType, SortOptions};
use itertools::Itertools;

use super::aggregate::AggregateCall;
use super::relation::Relation;
use crate::expr::{Comparison, Expr};
use crate::logical::{Frame, FrameUnits, Window, WindowColumn, WindowFunction, passed_on};
use crate::logical::{LogicalPlan, Phase, SortKey};
use crate::{Column, Error, Result, limits, types};

/// A function, and the window that it is computed over: at first, all rows in any order.
#[derive(Clone, Debug, PartialEq)]
pub struct WindowCall {
    function: WindowFunction,
    arguments: Vec<Expr>,
    count: Option<Expr>,
    filter: Option<Expr>,
    distinct: bool,
    ignore_nulls: bool,
    partition_by: Vec<Expr>,
    order_by: Vec<(Expr, SortOptions)>,
    frame: Frame,
    pub(crate) data_type: DataType,
}

impl WindowCall {
    /// `function(arguments)`, which are those that SQL takes.
    pub fn new(function: WindowFunction, mut arguments: Vec<Expr>) -> Result<Self> {
        use WindowFunction::*;
        let (least, most) = match function {
            Aggregate(function) => {
                return Self::aggregate(AggregateCall::with_arguments(function, arguments)?);
            }
            Ntile | FirstValue | LastValue => (1, 1),
            NthValue => (2, 2),
            Lag | Lead => (1, 3),
            RowNumber | Rank | DenseRank | PercentRank | CumeDist => (0, 0),
        };
        let (name, given) = (function.name(), arguments.len());
        if !(least..=most).contains(&given) {
            let wanted = [least, most].into_iter().dedup().join(" to ");
            let plural = if most == 1 { "" } else { "s" };
            let message = format!("{name} takes {wanted} argument{plural}, not {given}");
            return Err(Error::bind(message));
        }
        let count = function.has_count().then(|| match function {
            Ntile => arguments.remove(0),
            _ if given > 1 => arguments.remove(1),
            _ => Expr::literal(1_i64),
        });
        let count = count.map(|count| count.cast(&DataType::Int64)).transpose()?;
        let own = arguments.iter().map(|it| &it.data_type).find(|it| !it.is_null());
        let own = own.cloned().unwrap_or(DataType::Int32);
        let arguments: Vec<_> = arguments.into_iter().map(|it| it.cast(&own)).try_collect()?;
        let data_type = function.result(&vec![own.clone(); arguments.len()]).unwrap_or(own);
        Ok(Self { count, ..Self::over_all(function, arguments, data_type) })
    }

    pub(crate) fn row_number() -> Self {
        Self::over_all(WindowFunction::RowNumber, Vec::new(), DataType::Int64)
    }

    /// An aggregate of each row's frame, with its `DISTINCT` and `FILTER`.
    pub fn aggregate(call: AggregateCall) -> Result<Self> {
        let AggregateCall { function, arguments, filter, distinct, phase, data_type } = call;
        if phase != Phase::Whole {
            return Err(Error::bind("a window takes only a whole aggregate"));
        }
        let function = WindowFunction::Aggregate(function);
        Ok(Self { filter, distinct, ..Self::over_all(function, arguments, data_type) })
    }

    fn over_all(function: WindowFunction, arguments: Vec<Expr>, data_type: DataType) -> Self {
        Self {
            function,
            arguments,
            count: None,
            filter: None,
            distinct: false,
            ignore_nulls: false,
            partition_by: Vec::new(),
            order_by: Vec::new(),
            frame: Frame::default(),
            data_type,
        }
    }

    /// The same with `IGNORE NULLS`.
    pub fn ignore_nulls(self) -> Result<Self> {
        if self.arguments.is_empty() || matches!(self.function, WindowFunction::Aggregate(_)) {
            return Err(Error::bind(format!("{} takes no IGNORE NULLS", self.function.name())));
        }
        Ok(Self { ignore_nulls: true, ..self })
    }

    /// The same with one more key of `PARTITION BY`.
    pub fn partition_by(mut self, key: Expr) -> Result<Self> {
        types::check_comparable(&key.data_type, "partitioning by")?;
        self.partition_by.push(key);
        Ok(self)
    }

    /// The same with one more key of `ORDER BY`.
    pub fn order_by(mut self, key: Expr, options: SortOptions) -> Result<Self> {
        types::check_comparable(&key.data_type, "ordering by")?;
        self.order_by.push((key, options));
        Ok(self)
    }

    /// The same over this frame. One with an offset in a range needs the order first.
    pub fn frame(self, mut frame: Frame) -> Result<Self> {
        if frame.units != FrameUnits::Range {
            for offset in frame.offsets_mut() {
                *offset = offset.clone().cast(&DataType::Int64)?;
            }
        }
        frame.check(&self.order_by.iter().map(|(key, _)| key.clone()).collect_vec())?;
        Ok(if self.function.has_frame() { Self { frame, ..self } } else { self })
    }

    /// All that it reads.
    pub(crate) fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        let keys = self.partition_by.iter_mut().chain(self.order_by.iter_mut().map(|it| &mut it.0));
        let own = self.arguments.iter_mut().chain(&mut self.filter).chain(&mut self.count);
        keys.chain(own).chain(self.frame.offsets_mut())
    }
}

impl Relation<'_> {
    /// Adds a named column for each call, after the others. The rows may then be in any order.
    pub fn window<N: Into<Arc<str>>>(
        self,
        calls: impl IntoIterator<Item = (N, WindowCall)>,
    ) -> Result<Self> {
        let calls: Vec<_> = calls
            .into_iter()
            .map(|(name, call)| (self.builder.new_column(name, call.data_type.clone()), call))
            .collect();
        let all = self.columns.iter().chain(calls.iter().map(|(column, _)| column));
        let all = all.map(passed_on).collect();
        self.window_as(calls)?.project_as(all)
    }

    /// Like [`Self::window`], for a caller that needed the columns before. Those that the calls read
    /// are given too.
    pub(crate) fn window_as(self, calls: Vec<(Column, WindowCall)>) -> Result<Self> {
        let mut inputs = self.columns.iter().map(passed_on).collect();
        let mut windows: Vec<Window> = Vec::new();
        for (column, call) in calls {
            let mut own = self.window_of(column, call, &mut inputs)?;
            // Calls with the same keys share one sort.
            let has_keys = |it: &&mut Window| {
                (&it.partition_by, &it.order_by) == (&own.partition_by, &own.order_by)
            };
            match windows.iter_mut().find(has_keys) {
                Some(window) => window.columns.append(&mut own.columns),
                None => windows.push(own),
            }
        }
        // One with no keys sees the order of its input, so no other may come before it.
        windows.sort_by_key(|window| window.keys().next().is_some());
        windows.into_iter().try_fold(self.project_as(inputs)?, |mut relation, window| {
            relation.columns.extend(window.columns.iter().map(|it| it.column.clone()));
            limits::COLUMNS.check(relation.columns.len())?;
            Self { joined: 1, ..relation }.wrap(|input| LogicalPlan::Window { input, window })
        })
    }

    /// Keeps the first row of each partition of `row_number`. That leaves more columns after its own.
    pub(crate) fn first_rows(self, row_number: WindowCall) -> Result<Self> {
        let number = self.builder.new_column("row_number", DataType::Int64);
        let is_first =
            Expr::compare(Comparison::Equal, Expr::column(&number), Expr::literal(1_i64))?;
        self.window_as(vec![(number, row_number)])?.filter(is_first)
    }

    /// The window of one call. What that reads is added to `inputs`.
    fn window_of(
        &self,
        column: Column,
        mut call: WindowCall,
        inputs: &mut Vec<(Column, Expr)>,
    ) -> Result<Window> {
        let available = self.builder.inputs(&self.columns);
        call.exprs().try_for_each(|expr| available.check(expr))?;
        let is_constant = |expr: &Expr| expr.is_column_free() && expr.is_deterministic();
        for amount in call.count.iter_mut().chain(call.frame.offsets_mut()) {
            if !is_constant(amount) {
                *amount = Expr::column(&self.input_for(amount.clone(), inputs));
            }
        }
        let WindowCall { function, count, distinct, ignore_nulls, frame, .. } = call;
        let mut input = |expr| self.input_for(expr, inputs).id;
        let partition_by = call.partition_by.into_iter().map(&mut input).sorted().dedup().collect();
        let order_by = call.order_by.into_iter().map(|(key, options)| SortKey {
            column: input(key),
            descending: options.descending,
            nulls_first: options.nulls_first,
        });
        let order_by = order_by.collect();
        let arguments = call.arguments.into_iter().map(&mut input).collect();
        let filter = call.filter.map(input);
        let own = WindowColumn {
            column,
            function,
            arguments,
            count,
            filter,
            distinct,
            ignore_nulls,
            frame,
        };
        Ok(Window::new(partition_by, order_by, vec![own]))
    }
}
