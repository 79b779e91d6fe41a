//! The leaves that give a few rows at once: literals, metadata, and rows found by their keys.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use itertools::Itertools;
use sigla_planner::Scalar;
use sigla_planner::expr::Expr;
use sigla_planner::logical::MetaScan;
use sigla_planner::physical::{KeyProbe, Output};

use super::expr::constant;
use super::materialize::stream_of;
use super::{Tables, filter};
use crate::Result;
use crate::exec::{Context, Field, Kernel, Layout, Reservation, Stream};
use crate::vector::{Batch, Dictionary, Vector};

pub(super) fn literals(rows: &[Vec<Expr>], output: &[Output], context: &Context) -> Result<Stream> {
    let mut memory = context.reservation();
    let rows: Vec<_> = rows.iter().map(|row| constants(row, &mut memory, context)).try_collect()?;
    let rows = scalars(&rows, output, context)?;
    if memory.bytes() == 0 {
        return Ok(rows);
    }
    // What was computed is not kept alive by the plan, so whoever holds it counts it.
    let fields = output.iter().map(|output| output.column.clone().into());
    let (layout, memory) = (Layout::new(fields, rows.layout.rows), Arc::new(memory));
    Ok(rows.map(layout, context, move |batch, out, _| {
        let _held = &memory;
        out.fill(batch.rows, batch.columns.iter().cloned().map(Ok))
    }))
}

pub(super) fn metadata(scan: &MetaScan, tables: &dyn Tables, context: &Context) -> Result<Stream> {
    let facts = scan.columns.iter().map(|(_, fact)| tables.metadata(&scan.table, *fact));
    let columns = scan.columns.iter().map(|(column, _)| column.clone().into());
    scalars(&[facts.try_collect()?], &columns.collect_vec(), context)
}

pub(super) fn key_probe(
    probe: &KeyProbe,
    output: &[Output],
    tables: &dyn Tables,
    context: &Context,
) -> Result<Stream> {
    let mut memory = context.reservation();
    let keys: Vec<_> =
        probe.keys.iter().map(|values| constants(values, &mut memory, context)).try_collect()?;
    let fields = probe
        .scan
        .columns
        .iter()
        .map(|(column, _)| Field { is_resident: true, ..column.clone().into() });
    context.meter.chose(Kernel::KeyProbe);
    let found = tables.probe(
        &probe.scan.table,
        &keys,
        &probe.scan.columns.iter().map(|it| it.1).collect_vec(),
    )?;
    let found = stream_of(&found, &Layout::new(fields, found.rows), context)?;
    filter::stream(found, &probe.scan.predicates, Vec::new(), output, context)
}

fn scalars(rows: &[Vec<Scalar>], output: &[Output], context: &Context) -> Result<Stream> {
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
    let fields =
        output.iter().map(|output| Field { is_resident: true, ..output.column.clone().into() });
    stream_of(&Batch { columns, rows: rows.len() }, &Layout::new(fields, rows.len()), context)
}

fn constants(exprs: &[Expr], memory: &mut Reservation, context: &Context) -> Result<Vec<Scalar>> {
    exprs.iter().map(|expr| constant(expr, memory, context)).collect()
}
