//! Operators that work on one batch at a time and keep its order.

use std::sync::Arc;

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_planner::ColumnId;
use sigla_planner::expr::Expr;
use sigla_planner::physical::Output;

use super::Context;
use super::expr::Evaluator;
use super::filter::{Conjunction, Survivors};
use super::layout::{Field, Layout};
use super::pipeline::{Operator, Stream, Worker};
use crate::Result;
use crate::vector::{Batch, Domain, Vector};

/// A smaller column of a batch is not worth asking the budget for.
const LARGE_COLUMN_BYTES: usize = 1 << 20;

/// An operator that is a function of each batch. Each thread's clone of it holds that thread's state.
struct Map<F>(F);

impl<F: FnMut(Batch) -> Result<Batch> + Clone + Send + Sync + 'static> Operator for Map<F> {
    fn worker(self: Arc<Self>) -> Box<dyn Worker> {
        Box::new(Self(self.0.clone()))
    }
}

impl<F: FnMut(Batch) -> Result<Batch> + Send> Worker for Map<F> {
    fn push(&mut self, batch: Batch) -> Result<Option<Batch>> {
        (self.0)(batch).map(Some)
    }
}

fn map(
    input: Stream,
    layout: Layout,
    context: Context<'_>,
    function: impl FnMut(Batch) -> Result<Batch> + Clone + Send + Sync + 'static,
) -> Stream {
    input.then(Map(function), layout, context)
}

/// The same rows, counted if the query is profiled.
pub(super) fn counted(input: Stream, context: Context<'_>) -> Stream {
    if !context.meter.is_on() {
        return input;
    }
    let (layout, meter) = (input.layout.clone(), context.meter.clone());
    map(input, layout, context, move |batch| {
        meter.add_rows(batch.rows);
        Ok(batch)
    })
}

/// Just the columns of `output`, in its order.
pub(super) fn select(input: Stream, output: &[Output], context: Context<'_>) -> Result<Stream> {
    let positions = input.layout.positions_of(output)?;
    if positions.iter().copied().eq(0..input.layout.fields().len()) {
        return Ok(input);
    }
    let layout = input.layout.pick(&positions);
    Ok(map(input, layout, context, move |batch| {
        Ok(Batch {
            columns: positions.iter().map(|position| batch.columns[*position].clone()).collect(),
            ..batch
        })
    }))
}

pub(super) fn compute(
    input: Stream,
    exprs: &[Expr],
    output: &[Output],
    context: Context<'_>,
) -> Result<Stream> {
    let source = Arc::new(input.layout.clone());
    let mut evaluators: Vec<Evaluator> = exprs
        .iter()
        .map(|expr| Evaluator::new(context.isa, expr.bind(context.parameters)?, &source))
        .try_collect()?;
    evaluators.iter().for_each(|evaluator| evaluator.report(context.meter));
    let fields = output.iter().zip(&evaluators);
    let fields = fields.map(|(output, evaluator)| Field {
        column: output.column.clone(),
        domain: evaluator.domain().cloned(),
    });
    let layout = Layout::new(fields.collect(), source.rows);
    let budget = Arc::new(context.reservation());
    Ok(map(input, layout, context, move |batch| {
        // A function can make a batch far larger than it came.
        let mut memory = None;
        let columns = evaluators.iter_mut().map(|evaluator| {
            let vector = evaluator.vector(&batch)?;
            if evaluator.is_computed()
                && let bytes @ LARGE_COLUMN_BYTES.. = vector.bytes()
            {
                memory.get_or_insert_with(|| budget.another()).grow(bytes)?;
            }
            Ok(vector)
        });
        Ok(Batch { columns: columns.collect::<Result<_>>()?, ..batch })
    }))
}

pub(super) fn filter(
    input: Stream,
    predicates: &[Expr],
    output: &[Output],
    context: Context<'_>,
) -> Result<Stream> {
    let mut filter = Conjunction::new(predicates, Vec::new(), &input.layout, context)?;
    let positions = input.layout.positions_of(output)?;
    let layout = input.layout.pick(&positions);
    let mut survivors = Survivors::new(context.isa, usize::MAX);
    Ok(map(input, layout, context, move |batch| {
        survivors.start(batch.rows, |mask| filter.refine(&batch, mask))?;
        Ok(survivors.next(&batch, &positions)?.unwrap_or_default())
    }))
}

/// Turns those of `columns` that are strings or arrays of them into plain values.
pub(super) fn decode(input: Stream, columns: &[ColumnId], context: Context<'_>) -> Result<Stream> {
    let (isa, mut fields) = (context.isa, input.layout.fields().to_vec());
    let mut positions: Vec<usize> =
        columns.iter().map(|id| input.layout.position(*id)).try_collect()?;
    positions.retain(|position| {
        matches!(fields[*position].data_type(), DataType::Utf8View | DataType::List(_))
    });
    if positions.is_empty() {
        return Ok(input);
    }
    positions.iter().for_each(|position| fields[*position].domain = None);
    let layout = Layout::new(fields, input.layout.rows);
    Ok(map(input, layout, context, move |mut batch| {
        for position in &positions {
            batch.columns[*position] = Vector::Plain(batch.columns[*position].to_array(isa)?);
        }
        Ok(batch)
    }))
}

/// The rows of all `inputs`. Batches keep their own dictionaries, and the domain of each column is
/// the merge of the inputs', so rows are translated only if an operator above needs that.
pub(super) fn union(
    inputs: Vec<Stream>,
    output: &[Output],
    context: Context<'_>,
) -> Result<Stream> {
    let fields = output.iter().enumerate().map(|(position, output)| {
        let domains: Option<Vec<&Domain>> =
            inputs.iter().map(|input| input.layout.fields()[position].domain.as_ref()).collect();
        let domain = domains
            .map(|domains| Domain::merge(context.isa, &output.column.data_type, &domains))
            .transpose()?;
        Ok(Field { column: output.column.clone(), domain: domain.flatten() })
    });
    let layout = Layout::new(
        fields.collect::<Result<_>>()?,
        inputs.iter().map(|input| input.layout.rows).fold(0, usize::saturating_add),
    );
    Ok(Stream::chain(inputs, layout))
}
