//! A table's columns, and whether a batch fits them.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use hashbrown::HashSet;
use itertools::Itertools;
use sigla_planner::{TableDefinition, types};

use crate::vector::{Batch, Vector};
use crate::{Error, Result};

pub(crate) fn check_definition(table: &TableDefinition) -> Result<()> {
    let (name, fields) = (&table.name, table.schema.fields());
    if fields.is_empty() {
        return Err(Error::bind(format!("table \"{name}\" needs at least one column")));
    }
    let most = sigla_planner::limits::COLUMNS.get();
    if fields.len() > most {
        return Err(Error::limit(format!("table \"{name}\" is past the limit of {most} columns")));
    }
    let mut seen = HashSet::new();
    if let Some(field) = fields.iter().find(|field| !seen.insert(field.name().to_ascii_lowercase()))
    {
        let column = field.name();
        return Err(Error::bind(format!("table \"{name}\" has two columns named \"{column}\"")));
    }
    if let Some(column) = table.primary_key.iter().duplicates().next() {
        let column = fields[*column].name();
        return Err(Error::bind(format!("the primary key names column \"{column}\" twice")));
    }
    for field in table.primary_key.iter().map(|column| &fields[*column]) {
        let data_type = field.data_type();
        if !types::can_be_primary_key(data_type) {
            let (column, data_type) = (field.name(), types::name(data_type));
            return Err(Error::bind(format!(
                "column \"{column}\" is {data_type}, which cannot be part of a primary key"
            )));
        }
    }
    Ok(())
}

/// The columns of a table that is made from batches with this schema.
pub(crate) fn normalize(schema: &Schema, primary_key: &[usize]) -> Arc<Schema> {
    let fields = schema.fields().iter().enumerate().map(|(column, field)| {
        let data_type = types::normalize(field.data_type());
        let nullable = field.is_nullable() || data_type == DataType::Null;
        types::field(field.name(), data_type)
            .with_nullable(nullable && !primary_key.contains(&column))
    });
    Arc::new(Schema::new(fields.collect_vec()))
}

/// The position of the column with this name, in any letter case.
pub(crate) fn position(schema: &Schema, name: &str) -> Result<usize> {
    let names = schema.fields().iter().map(|field| field.name());
    let found = names.clone().position(|known| same_name(known, name));
    Ok(found.ok_or_else(|| sigla_planner::Error::unknown_name("column", name, names))?)
}

/// A query's rows go into a table by position alone, whatever their columns are called.
pub(crate) fn unnamed(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|array| ("", array.clone(), true));
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
}

/// Whether a batch has the table's columns and their types, even if it has no rows.
pub(crate) fn check_batch(table: &TableDefinition, batch: &RecordBatch) -> Result<()> {
    let (name, fields) = (&table.name, table.schema.fields());
    check_columns(name, fields, batch)?;
    fields.iter().zip(batch.columns()).try_for_each(|(field, array)| check_type(name, field, array))
}

/// Columns match by position, but a name in the wrong place is surely a mistake.
pub(crate) fn check_columns(name: &str, fields: &[FieldRef], batch: &RecordBatch) -> Result<()> {
    let given = batch.schema_ref().fields();
    if given.len() != fields.len() {
        let (expected, given) = (fields.len(), given.len());
        return Err(Error::bind(format!(
            "table \"{name}\" takes {expected} columns here, but a batch has {given}"
        )));
    }
    let misplaced = given.iter().zip(fields).find(|(given, field)| {
        !same_name(given.name(), field.name())
            && fields.iter().any(|other| same_name(other.name(), given.name()))
    });
    match misplaced {
        None => Ok(()),
        Some((given, field)) => Err(Error::bind(format!(
            "a batch has column \"{}\" where table \"{name}\" has \"{}\"",
            given.name(),
            field.name()
        ))),
    }
}

/// The batch in the table's types, except that strings keep any dictionary that they have.
pub(crate) fn conform(table: &TableDefinition, batch: &RecordBatch) -> Result<Batch> {
    let columns = batch
        .columns()
        .iter()
        .zip(table.schema.fields())
        .map(|(array, field)| conform_column(&table.name, field, array).map(Vector::Plain));
    Ok(Batch { columns: columns.try_collect()?, rows: batch.num_rows() })
}

pub(crate) fn check_type(table: &str, field: &Field, array: &ArrayRef) -> Result<()> {
    let (name, given, wanted) = (field.name(), array.data_type(), field.data_type());
    if *given != DataType::Null && types::normalize(given) != *wanted {
        let (given, wanted) = (types::name(&types::normalize(given)), types::name(wanted));
        return Err(Error::bind(format!(
            "column \"{name}\" of table \"{table}\" is {wanted}, but a batch gives it {given}"
        )));
    }
    Ok(())
}

pub(crate) fn conform_column(table: &str, field: &Field, array: &ArrayRef) -> Result<ArrayRef> {
    check_type(table, field, array)?;
    let (name, given, wanted) = (field.name(), array.data_type(), field.data_type());
    if !field.is_nullable() && array.logical_null_count() > 0 {
        let message = format!("column \"{name}\" of table \"{table}\" cannot be NULL");
        return Err(Error::Constraint { message });
    }
    let strings = if let DataType::List(item) = given { item.data_type() } else { given };
    let has_dictionary = matches!(strings, DataType::Dictionary(_, values) if values.is_string());
    Ok(if has_dictionary { array.clone() } else { types::cast(array, wanted)? })
}
