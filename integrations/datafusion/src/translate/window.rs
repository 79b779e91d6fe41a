//! Windows.
//!
//! DataFusion has no method that tells of a call's `FILTER` or `IGNORE NULLS`. Its `Debug` text ends
//! with them, so a call is taken only if that text says that it has neither.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::stddev::Stddev;
use datafusion::functions_aggregate::variance::VarianceSample;
use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowUDFExpr};
use sigla::planner::builder::WindowCall;
use sigla::planner::expr::Expr;
use sigla::planner::logical::{Frame, FrameBound, FrameUnits, WindowFunction};

use super::Translator;
use super::aggregate::{Phase, calls_for, integers_of};
use super::expr::Scope;
use super::finish::finish;
use super::rows::Rows;
use crate::types::{orders_alike, to_scalar};

/// Either of DataFusion's nodes. It gives its input's columns, and then one for each call.
pub(crate) struct Window<'p> {
    input: &'p dyn ExecutionPlan,
    calls: &'p [Arc<dyn WindowExpr>],
}

impl<'p> Window<'p> {
    pub(super) fn of(node: &'p dyn ExecutionPlan) -> Option<Self> {
        if let Some(node) = node.downcast_ref::<BoundedWindowAggExec>() {
            let window = Self { input: node.input().as_ref(), calls: node.window_expr() };
            return node.state_observer().is_none().then_some(window);
        }
        let node = node.downcast_ref::<WindowAggExec>()?;
        Some(Self { input: node.input().as_ref(), calls: node.window_expr() })
    }

    pub(super) fn translate<'b>(
        &self,
        translator: &Translator,
        rows: Rows<'b>,
    ) -> Option<Rows<'b>> {
        let schema = self.input.schema();
        let scope = translator.scope(&schema, &rows.columns);
        let (mut calls, mut call_counts) = (Vec::new(), Vec::new());
        for host in self.calls {
            let own = calls_of(host.as_ref(), scope, translator)?;
            call_counts.push(own.len());
            for call in own {
                calls.push((host.name(), with_window(call, host.as_ref(), scope)?));
            }
        }
        let first = rows.relation.columns().len();
        let relation = rows.relation.window(calls).ok()?;
        let computed = relation.columns()[first..].to_vec();

        let mut outputs: Vec<_> =
            rows.columns.iter().map(|it| (&*it.name, Expr::column(it))).collect();
        let (mut results, mut ranks) = (computed.iter(), Vec::new());
        for (host, count) in self.calls.iter().zip(call_counts) {
            let field = host.field().ok()?;
            let own: Vec<_> = results.by_ref().take(count).map(Expr::column).collect();
            let value = match (&own[..], field.data_type()) {
                ([rank], DataType::UInt64) if rank.data_type == DataType::Int64 => {
                    ranks.push((outputs.len(), rank.clone()));
                    rank.clone().cast(&DataType::UInt64).ok()?
                }
                _ => finish(&own, &[field])?.pop()?,
            };
            outputs.push((host.name(), value));
        }
        let shown = outputs.len();
        outputs.extend(ranks.iter().map(|(_, rank)| ("rank", rank.clone())));
        let mut rows = Rows::compute(relation, outputs)?;
        for ((position, _), signed) in ranks.iter().zip(rows.columns.split_off(shown)) {
            translator.ranks.add(&rows.columns[*position], signed);
        }
        Some(rows)
    }
}

/// The calls that give what `host` does, as yet over no window.
fn calls_of(
    host: &dyn WindowExpr,
    scope: Scope<'_>,
    translator: &Translator,
) -> Option<Vec<WindowCall>> {
    let node = host.as_any();
    if let Some(standard) = node.downcast_ref::<StandardWindowExpr>() {
        let function = standard.get_standard_func_expr().as_any().downcast_ref()?;
        // With no order, DataFusion's users count on that of the input.
        return Some(vec![function_call(function, scope).filter(|_| !host.order_by().is_empty())?]);
    }
    let sliding = node.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr);
    let growing = node.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
    let aggregate = sliding.or(growing)?;
    let [argument] = &aggregate.expressions()[..] else { return None };
    let argument = scope.translate(argument)?;
    let frame = host.get_window_frame();
    let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
    let is_taken = format!("{host:?}").ends_with(" filter: None }")
        && !aggregate.is_distinct()
        && (is_whole || frame.units != WindowFrameUnits::Rows || !host.order_by().is_empty())
        && (sliding.is_none() || slides_exactly(aggregate, &argument));
    let calls = calls_for(aggregate, argument, Phase::Whole, &translator.database);
    calls.filter(|_| is_taken)?.into_iter().map(|call| WindowCall::aggregate(call).ok()).collect()
}

/// DataFusion subtracts the rows that leave a frame. With floats they leave a trace: their rounding,
/// or a NaN for the rest of the partition.
fn slides_exactly(aggregate: &AggregateFunctionExpr, argument: &Expr) -> bool {
    let function = aggregate.fun().inner();
    let is_small = |own: &Expr| own.data_type.primitive_width() <= Some(size_of::<i32>());
    let has_squares = function.is::<VarianceSample>() || function.is::<Stddev>();
    !argument.data_type.is_floating()
        || function.is::<Count>()
        || (integers_of(argument).is_some_and(is_small) && !has_squares)
}

fn function_call(host: &WindowUDFExpr, scope: Scope<'_>) -> Option<WindowCall> {
    use WindowFunction::{Lag, Lead, NthValue, Ntile};

    // A host's function may have the name of one of DataFusion's.
    let is_known = all_default_window_functions().contains(host.fun());
    if !is_known || !format!("{host:?}").ends_with(" is_reversed: false, ignore_nulls: false }") {
        return None;
    }
    let function = WindowFunction::named(host.fun().name())?;
    let count = |expr, least| amount(literal(expr)?, least);
    let arguments = match (&function, host.args()) {
        (_, []) => Vec::new(),
        (Ntile, [buckets]) => vec![count(buckets, 1)?],
        (_, [value]) => vec![scope.translate(value)?],
        (NthValue, [value, place]) => vec![scope.translate(value)?, count(place, 1)?],
        (Lag | Lead, [value, offset, default @ ..]) => {
            let mut arguments = vec![scope.translate(value)?, count(offset, 0)?];
            if let Some(default) = default.first() {
                let own = &arguments[0].data_type;
                let default = literal(default).filter(|_| !own.is_null())?.cast_to(own).ok()?;
                // A call with no default keeps the codes of its values.
                if !default.is_null() {
                    arguments.push(Expr::literal(to_scalar(&default)?));
                }
            }
            arguments
        }
        _ => return None,
    };
    WindowCall::new(function, arguments).ok()
}

fn literal(expr: &PhysicalExprRef) -> Option<&ScalarValue> {
    expr.downcast_ref().map(Literal::value)
}

/// A number of rows that is too small to overflow in either engine.
fn amount(value: &ScalarValue, least: i32) -> Option<Expr> {
    match value.cast_to(&DataType::Int32).ok().filter(|_| value.data_type().is_integer())? {
        ScalarValue::Int32(Some(rows)) if rows >= least => Some(Expr::literal(i64::from(rows))),
        _ => None,
    }
}

/// `call` over the window of `host`.
fn with_window(
    mut call: WindowCall,
    host: &dyn WindowExpr,
    scope: Scope<'_>,
) -> Option<WindowCall> {
    let key = |expr| scope.translate(expr).filter(|key| orders_alike(&key.data_type));
    for expr in host.partition_by() {
        call = call.partition_by(key(expr)?).ok()?;
    }
    for sort in host.order_by() {
        call = call.order_by(key(&sort.expr)?, sort.options).ok()?;
    }
    call.frame(frame(host.get_window_frame())?).ok()
}

fn frame(host: &WindowFrame) -> Option<Frame> {
    let units = match host.units {
        WindowFrameUnits::Rows => FrameUnits::Rows,
        WindowFrameUnits::Range => FrameUnits::Range,
        WindowFrameUnits::Groups => FrameUnits::Groups,
    };
    let bound = |bound: &WindowFrameBound| match bound {
        _ if bound.is_unbounded() => Some(FrameBound::Unbounded),
        WindowFrameBound::CurrentRow => Some(FrameBound::CurrentRow),
        // Where a key and an offset overflow, DataFusion's frame takes in the rows with no key.
        _ if units == FrameUnits::Range => None,
        WindowFrameBound::Preceding(offset) => amount(offset, 0).map(FrameBound::Preceding),
        WindowFrameBound::Following(offset) => amount(offset, 0).map(FrameBound::Following),
    };
    Some(Frame::new(units, bound(&host.start_bound)?, bound(&host.end_bound)?))
}
