//! From a physical tree to pipelines.
//!
//! A node that needs all of its input, such as an aggregate, runs it here and now. So each pipeline
//! is set up knowing what the earlier ones found: their sizes, their ranges and their keys.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use hashbrown::HashMap;
use itertools::Itertools;
use sigla_planner::expr::Expr;
use sigla_planner::logical::{Limit, Scan};
use sigla_planner::physical::{
    self, Aggregation, KeyProbe, Operator, Output, PhysicalPlan, Unnest,
};
use sigla_planner::{ColumnId, ErrorKind, Scalar, Value};

use super::collect::Held;
use super::filter::Hint;
use super::layout::{Field, Layout};
use super::pipeline::Stream;
use super::sort::Sort;
use super::{Context, aggregate, collect, cursor, join, project, scan, unnest};
use crate::kernel::Kernel;
use crate::vector::{Batch, Dictionary, Vector};
use crate::{Error, Result};

/// The rows of a checked `plan`, less any that the `hints` from the operators above rule out.
pub(super) fn stream(
    plan: &PhysicalPlan,
    hints: Vec<Hint>,
    shared: &RefCell<HashMap<u32, (Layout, Arc<Held>)>>,
    context: Context<'_>,
) -> Result<Stream> {
    let output = &plan.output[..];
    let input = |index: usize, hints: Vec<Hint>| {
        stream(
            &plan.inputs[index],
            hints,
            shared,
            Context { meter: context.meter.input(index), ..context },
        )
    };
    let position = |id| output.iter().position(|output| output.column.id == id);
    let renamed = |below: &dyn Fn(ColumnId) -> Option<ColumnId>| {
        hints.iter().filter_map(|hint| hint.rename(below)).collect_vec()
    };
    let rows = match &plan.operator {
        Operator::Scan(table) => estimated(scan::stream(table, plan, hints, context)?, plan),
        Operator::KeyProbe(KeyProbe { scan, keys, .. }) => key_probe(scan, keys, output, context)?,
        Operator::MetaScan(scan) => {
            let facts =
                scan.columns.iter().map(|(_, fact)| context.tables.metadata(&scan.table, *fact));
            let columns = scan.columns.iter().map(|(column, _)| column.clone().into());
            literal_rows(&[facts.try_collect()?], &columns.collect_vec(), context)?
        }
        Operator::Values(rows) => {
            let rows: Vec<_> = rows.iter().map(|row| constants(row, context)).try_collect()?;
            literal_rows(&rows, output, context)?
        }
        Operator::Filter(predicates) => {
            estimated(project::filter(input(0, hints)?, predicates, output, context)?, plan)
        }
        Operator::Project(exprs) => {
            let source = |id| exprs[position(id)?].as_column();
            project::compute(input(0, renamed(&source))?, exprs, output, context)?
        }
        Operator::Aggregate(Aggregation { keys, aggregates, .. }) => {
            let mut hints = renamed(&|id| keys.contains(&id).then_some(id));
            hints.retain(|hint| matches!(hint, Hint::Keys(..)));
            aggregate::run(input(0, hints)?, keys, aggregates, output, context)?
        }
        Operator::Join(join) => {
            let built =
                join::Built::new(join, input(1, join::hints_for_build(join, &hints))?, context)?;
            let hints =
                built.hints_for_probe(hints, plan.inputs[0].estimated_rows as usize, context)?;
            estimated(built.probe(input(0, hints)?, output, context)?, plan)
        }
        Operator::Union => {
            let inputs = plan.inputs.iter().enumerate().map(|(index, branch)| {
                input(index, renamed(&|id| Some(branch.output[position(id)?].column.id)))
            });
            project::union(inputs.try_collect()?, output, context)?
        }
        Operator::Unnest(Unnest { array, element, .. }) => {
            estimated(unnest::stream(input(0, hints)?, *array, *element, output, context)?, plan)
        }
        Operator::Sort(physical::Sort { keys, limit, .. }) => {
            let sort = Sort::new(keys, window(limit, context)?, context);
            let rows = input(0, sort.hints())?;
            sort.run(rows, output, context)?
        }
        Operator::Limit(limit) => {
            cursor::limit(input(0, Vec::new())?, window(limit, context)?, context)
        }
        Operator::Decode(columns) => project::decode(input(0, hints)?, columns, context)?,
        Operator::With(tables) => {
            for (index, table) in tables.iter().enumerate() {
                let rows = input(index, Vec::new())?;
                let layout = rows.layout.clone();
                let held = Arc::new(collect::all(rows, context)?);
                shared.borrow_mut().insert(table.id, (layout, held));
            }
            input(tables.len(), hints)?
        }
        Operator::WithScan(scan) => {
            let (layout, held) = shared.borrow()[&scan.table.id].clone();
            let sources: HashMap<_, _> = scan.columns.iter().copied().collect();
            let positions = output.iter().map(|output| layout.position(sources[&output.column.id]));
            let positions: Vec<_> = positions.try_collect()?;
            let mut own = Held::new(context);
            for batch in &held.batches {
                let columns = positions.iter().map(|at| batch.columns[*at].clone()).collect();
                own.push(Batch { columns, rows: batch.rows })?;
            }
            let fields = output.iter().zip(positions).map(|(output, at)| Field {
                column: output.column.clone(),
                domain: layout.fields()[at].domain.clone(),
            });
            own.replay(fields.collect(), context)?
        }
        other => return Err(Error::invalid_plan(format!("the runtime cannot run {other:?}"))),
    };
    Ok(project::counted(project::select(rows, output, context)?, context))
}

/// For a node whose row count is not its input's, and is not known until it has run.
fn estimated(mut rows: Stream, plan: &PhysicalPlan) -> Stream {
    rows.layout.rows = plan.estimated_rows as usize;
    rows
}

fn key_probe(
    scan: &Scan,
    keys: &[Vec<Expr>],
    output: &[Output],
    context: Context<'_>,
) -> Result<Stream> {
    let keys: Vec<_> = keys.iter().map(|values| constants(values, context)).try_collect()?;
    let (fields, columns): (_, Vec<_>) =
        scan.columns.iter().map(|(column, at)| (Field::from(column.clone()), *at)).unzip();
    context.meter.chose(Kernel::KeyProbe);
    let found = context.tables.probe(&scan.table, &keys, &columns)?;
    project::filter(replay(found, fields, context)?, &scan.predicates, output, context)
}

fn literal_rows(rows: &[Vec<Scalar>], output: &[Output], context: Context<'_>) -> Result<Stream> {
    let vector = |(at, Output { column, dictionary, .. }): (usize, &Output)| {
        let array = Scalar::array_of(&column.data_type, rows.iter().map(|row| &row[at]))?;
        let strings = array.as_string_view_opt().filter(|_| dictionary.is_some());
        let encoded =
            strings.map(|all| Dictionary::of_strings(context.isa, all.iter(), usize::MAX));
        Ok(match encoded.transpose()?.flatten() {
            Some((dictionary, codes)) => Vector::Coded { codes, dictionary: Arc::new(dictionary) },
            None => Vector::Plain(array),
        })
    };
    let columns = output.iter().enumerate().map(vector).collect::<Result<_>>()?;
    let fields = output.iter().map(|output| output.column.clone().into()).collect();
    replay(Batch { columns, rows: rows.len() }, fields, context)
}

fn replay(batch: Batch, fields: Vec<Field>, context: Context<'_>) -> Result<Stream> {
    let mut held = Held::new(context);
    held.push(batch)?;
    held.replay(fields, context)
}

fn constants(exprs: &[Expr], context: Context<'_>) -> Result<Vec<Scalar>> {
    exprs.iter().map(|expr| constant(expr, context)).collect()
}

fn constant(expr: &Expr, context: Context<'_>) -> Result<Scalar> {
    let expr = expr.bind(context.parameters)?;
    if let Some(literal) = expr.as_literal() {
        return Ok(literal.clone());
    }
    let no_column =
        |_| Err(sigla_planner::Error::new(ErrorKind::InvalidPlan, "a constant reads a column"));
    Ok(Scalar::from_array(&expr.evaluate(&no_column, 1)?.into_array(1)?, 0)?)
}

/// The positions of the rows that a limit keeps.
fn window(limit: &Limit, context: Context<'_>) -> Result<Range<usize>> {
    let number = |expr: &Option<Expr>, clause: &str| {
        let value = expr.as_ref().map(|expr| constant(expr, context)).transpose()?;
        match value.as_ref().map(Scalar::value) {
            Some(Value::Integer(rows)) => usize::try_from(*rows)
                .map(Some)
                .map_err(|_| Error::value(format!("{clause} cannot be negative, but is {rows}"))),
            _ => Ok(None),
        }
    };
    let offset = number(&limit.offset, "OFFSET")?.unwrap_or(0);
    Ok(offset
        ..number(&limit.count, "LIMIT")?.map_or(usize::MAX, |count| offset.saturating_add(count)))
}
