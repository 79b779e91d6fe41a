//! Projections: picking columns, and computing them.

use std::sync::Arc;

use sigla_planner::expr::Expr;
use sigla_planner::physical::Output;

use super::expr::{Evaluator, Projection};
use crate::Result;
use crate::exec::{Context, Field, Layout, Stream};

/// The same rows, counted if the query is profiled.
pub(super) fn counted(input: Stream, context: &Context) -> Stream {
    if !context.meter.is_on() {
        return input;
    }
    let (layout, meter) = (input.layout.clone(), context.meter.clone());
    input.map(layout, context, move |batch, out, _| {
        meter.add_rows(batch.rows);
        out.fill(batch.rows, batch.columns.iter().cloned().map(Ok))
    })
}

/// Just the columns at these positions, as `layout` names them.
pub(super) fn pick(
    mut input: Stream,
    positions: Vec<usize>,
    layout: Layout,
    context: &Context,
) -> Stream {
    if positions.iter().copied().eq(0..input.layout.fields().len()) {
        input.layout = layout;
        return input;
    }
    let positions: Arc<[usize]> = positions.into();
    input.map(layout, context, move |batch, out, _| {
        out.fill(batch.rows, positions.iter().map(|position| Ok(batch.columns[*position].clone())))
    })
}

/// Just the columns of `output`, in its order.
pub(super) fn select(input: Stream, output: &[Output], context: &Context) -> Result<Stream> {
    if input
        .layout
        .fields()
        .iter()
        .map(|field| field.column.id)
        .eq(output.iter().map(|it| it.column.id))
    {
        return Ok(input);
    }
    let positions = input.layout.positions_of(output)?;
    let layout = input.layout.pick(&positions);
    Ok(pick(input, positions, layout, context))
}

pub(super) fn compute(
    input: Stream,
    exprs: &[Expr],
    output: &[Output],
    context: &Context,
) -> Result<Stream> {
    let evaluator = |expr: &Expr| {
        Evaluator::new(expr.with_parameters(&context.parameters)?, &input.layout, context)
    };
    let evaluators = exprs.iter().map(evaluator).collect::<Result<Vec<_>>>()?;
    let fields = output.iter().zip(&evaluators).map(|(output, evaluator)| Field {
        column: output.column.clone(),
        expected: evaluator.column().and_then(|at| input.layout.fields()[at].expected),
        domain: evaluator.domain().cloned(),
        is_resident: evaluator.column().is_some_and(|at| input.layout.fields()[at].is_resident),
    });
    let layout = Layout::new(fields, input.layout.rows);
    if let Some(positions) = evaluators.iter().map(Evaluator::column).collect() {
        return Ok(pick(input, positions, layout, context));
    }
    evaluators.iter().filter_map(Evaluator::kernel).for_each(|kernel| context.meter.chose(kernel));
    Ok(input.then(Projection::new(evaluators, context), layout, context))
}
