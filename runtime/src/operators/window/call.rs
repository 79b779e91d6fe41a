//! One function of a window, with its columns as positions in the input.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::Scratch;
use sigla_planner::expr::Expr;
use sigla_planner::function::AggregateFunction;
use sigla_planner::logical::{SortKey, Window, WindowColumn, WindowFunction};
use sigla_planner::physical::Output;
use sigla_planner::{Column, ColumnId, Value};

use super::frame::{Frame, range_limits};
use super::sorted::Sorted;
use super::{Function, aggregate, rank, value};
use crate::aggregates::{self, Factory, Quantiles};
use crate::exec::{Context, Field, Layout, Reservation, Stream};
use crate::operators::expr::constant;
use crate::operators::{Tables, project};
use crate::vector::Integers;
use crate::{Error, Result};

pub(super) struct Call {
    pub column: Column,
    pub function: WindowFunction,
    pub arguments: Vec<(usize, Field)>,
    pub count: Amount,
    pub filter: Option<usize>,
    pub distinct: bool,
    pub ignore_nulls: bool,
    pub frame: Frame,
    /// For an aggregate.
    pub factory: Option<Factory>,
    /// For an aggregate that picks values by their places in the order.
    pub quantiles: Option<Quantiles>,
}

/// A `BIGINT` for each row.
#[derive(Clone, Copy)]
pub(super) enum Amount {
    Constant(Option<i64>),
    Column(usize),
}

/// The input with a further column for each value that a frame's range is measured by, and the
/// expression of every column.
pub(super) fn with_operands(
    input: Stream,
    window: &Window,
    context: &Context,
) -> Result<(Stream, Vec<Expr>)> {
    let layout = input.layout.clone();
    let mut output = layout.fields().iter().map(|it| Output::from(it.column.clone())).collect_vec();
    let mut exprs = output.iter().map(|it| Expr::column(&it.column)).collect_vec();
    let Some(key) = window.order_by.first() else { return Ok((input, exprs)) };
    let key = &layout.field(key.column)?.column;
    let mut ids = (0..).map(ColumnId).filter(|id| layout.find(*id).is_none());
    for own in &window.columns {
        let limits = range_limits(&own.frame, key, window.order_by[0].descending)?;
        for expr in limits.into_iter().flatten().flatten() {
            if !exprs.contains(&expr) {
                let column = ids.next().map(|id| Column::new(id, "limit", expr.data_type.clone()));
                output.extend(column.map(Output::from));
                exprs.push(expr);
            }
        }
    }
    Ok((project::compute(input, &exprs, &output, context)?, exprs))
}

impl Call {
    /// `operands` has the expression of each column of the layout.
    pub fn new(
        own: &WindowColumn,
        order_by: &[(usize, SortKey)],
        (layout, operands): (&Layout, &[Expr]),
        tables: &dyn Tables,
        context: &Context,
    ) -> Result<Self> {
        let argument = |id: &ColumnId| Ok((layout.position(*id)?, layout.field(*id)?.clone()));
        let arguments = own.arguments.iter().map(argument).collect::<Result<Vec<_>>>()?;
        let mut quantiles = None;
        let factory = own.aggregate().map(|aggregate| {
            let fields = arguments.iter().map(|(_, field)| field.clone()).collect();
            aggregates::factory(&aggregate.function, fields, |name| {
                let types = arguments.iter().map(|(_, it)| it.data_type().clone()).collect_vec();
                tables.aggregate_body(name).inspect(|body| quantiles = body.quantiles(&types))
            })
        });
        let count = own.count.as_ref().map(|count| Amount::new(count, layout, context));
        Ok(Self {
            column: own.column.clone(),
            function: own.function.clone(),
            count: count.transpose()?.unwrap_or(Amount::Constant(Some(1))),
            filter: own.filter.map(|id| layout.position(id)).transpose()?,
            distinct: own.distinct,
            ignore_nulls: own.ignore_nulls,
            frame: Frame::new(&own.frame, order_by, (layout, operands), context)?,
            factory: factory.transpose()?,
            quantiles,
            arguments,
        })
    }

    pub fn reads_peers(&self) -> bool {
        use WindowFunction::*;
        matches!(self.function, Rank | DenseRank | PercentRank | CumeDist)
            || self.function.has_frame() && self.frame.reads_peers()
    }

    /// Builds its index of a part, and charges that to `memory`.
    pub async fn prepare(
        self: &Arc<Self>,
        part: &Sorted,
        memory: &mut Reservation,
        job: &Context,
    ) -> Result<Box<dyn Function>> {
        use WindowFunction::*;
        match &self.function {
            Lag
            | Lead
            | FirstValue
            | LastValue
            | NthValue
            | Aggregate(AggregateFunction::AnyValue) => {
                value::prepare(self, part, memory, job).await
            }
            Aggregate(function) => aggregate::prepare(self, function, part, memory, job).await,
            _ => Ok(Box::new(rank::Ranking(self.clone()))),
        }
    }
}

impl Amount {
    pub fn new(expr: &Expr, layout: &Layout, context: &Context) -> Result<Self> {
        if let Some(id) = expr.as_column() {
            return layout.position(id).map(Self::Column);
        }
        let value = constant(expr, &mut context.reservation(), context)?;
        Ok(Self::Constant(match value.value() {
            Value::Integer(value) => Some(*value as i64),
            _ => None,
        }))
    }

    pub fn of(self, part: &Sorted, rows: Range<usize>, scratch: Scratch<'_>) -> Result<Integers> {
        match self {
            Self::Constant(value) => {
                let own = value.unwrap_or(0);
                Ok(Integers {
                    data_type: DataType::Int64,
                    values: scratch.buffer_with(own, rows.len(), |_| ()),
                    nulls: value.is_none().then(|| arrow_buffer::NullBuffer::new_null(rows.len())),
                    bounds: (own, own),
                })
            }
            Self::Column(position) => (part.column(position, rows, scratch)?.integers(scratch)?)
                .ok_or_else(|| Error::invalid_plan("a window's count is no integer")),
        }
    }
}
