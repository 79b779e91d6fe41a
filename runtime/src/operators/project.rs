//! Operators that work on one batch at a time and keep its order.

use std::sync::Arc;

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_planner::ColumnId;
use sigla_planner::expr::Expr;
use sigla_planner::physical::Output;

use super::expr::{Evaluator, Projection};
use super::filter::{Conjunction, RuntimeFilter, Selector};
use crate::Result;
use crate::exec::{Context, Field, Layout, Stream};
use crate::vector::{Domain, Vector};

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
        Ok(Evaluator::new(expr.bind(&context.parameters)?, &input.layout, context)?.0)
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

pub(super) fn filter(
    input: Stream,
    predicates: &[Expr],
    filters: Vec<RuntimeFilter>,
    output: &[Output],
    context: &Context,
) -> Result<Stream> {
    if predicates.is_empty() && filters.is_empty() {
        return Ok(input);
    }
    let mut filter = Conjunction::new(predicates, &filters, &input.layout, context)?;
    let positions = input.layout.positions_of(output)?;
    let (layout, mut selector, own) =
        (input.layout.pick(&positions), Selector::default(), context.clone());
    Ok(input.map(layout, context, move |batch, out, scratch| {
        selector.mask.reset(batch.rows);
        filter.refine(batch, &mut selector.mask, scratch, &own)?;
        selector.start(scratch.isa)?;
        selector.next((batch, &positions), usize::MAX, out, scratch).map(drop)
    }))
}

/// Turns those of `columns` that are strings or arrays of them into plain values.
pub(super) fn decode(
    input: Stream,
    columns: impl Iterator<Item = ColumnId>,
    context: &Context,
) -> Result<Stream> {
    let all = input.layout.fields();
    let mut positions: Vec<usize> = columns.map(|id| input.layout.position(id)).try_collect()?;
    positions.retain(|at| matches!(all[*at].data_type(), DataType::Utf8View | DataType::List(_)));
    if positions.is_empty() {
        return Ok(input);
    }
    let mut fields = all.to_vec();
    for position in &positions {
        let field = &mut fields[*position];
        field.is_resident |= field.domain.take().is_some();
    }
    let layout = Layout::new(fields, input.layout.rows);
    Ok(input.map(layout, context, move |batch, out, scratch| {
        out.fill(batch.rows, batch.columns.iter().cloned().map(Ok))?;
        for position in &positions {
            out.columns[*position] = Vector::Plain(batch.columns[*position].to_array(scratch)?);
        }
        Ok(())
    }))
}

/// The rows of all `inputs`. Batches keep their own dictionaries, and the domain of each column is
/// the merge of the inputs', so rows are translated only if an operator above needs that.
pub(super) fn union(inputs: Vec<Stream>, output: &[Output], context: &Context) -> Result<Stream> {
    let fields = output.iter().enumerate().map(|(position, Output { column, .. })| {
        let mut fields = inputs.iter().map(|input| &input.layout.fields()[position]);
        let domains: Option<Vec<&Domain>> =
            fields.clone().map(|field| field.domain.as_ref()).collect();
        let domain = domains.map(|domains| Domain::merge(context.isa, &column.data_type, &domains));
        let is_resident = fields.all(|field| field.is_resident);
        Ok(Field {
            column: column.clone(),
            domain: domain.transpose()?.flatten(),
            is_resident,
            expected: None,
        })
    });
    let rows = inputs.iter().map(|input| input.layout.rows).fold(0, usize::saturating_add);
    let layout = Layout::new(fields.collect::<Result<Vec<_>>>()?, rows);
    Ok(Stream::chain(inputs, layout))
}
