//! The results of statements that describe the database.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use itertools::Itertools;
use sigla_planner::TableDefinition;

use super::result::QueryResult;
use crate::exec::Control;
use crate::table::TableSnapshot;
use crate::{Database, Result};

fn result<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<QueryResult> {
    let columns = columns.map(|(name, array)| (name, array, true));
    let batch = RecordBatch::try_from_iter_with_nullable(columns)?;
    Ok(QueryResult::new(batch.schema(), vec![batch]))
}

fn strings(values: impl IntoIterator<Item: AsRef<str>>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(values))
}

/// A row for each line of the text.
pub(super) fn plan(text: &str) -> Result<QueryResult> {
    result([("plan", strings(text.lines()))])
}

pub(super) fn tables(database: &Database) -> Result<QueryResult> {
    result([("name", strings(database.registry.names()))])
}

pub(super) fn columns(table: &TableDefinition) -> Result<QueryResult> {
    let column = |values| Arc::new(StringViewArray::from_iter(values)) as ArrayRef;
    result(table.description().map(|(name, values)| (name, column(values))))
}

/// The global dictionary of each string column that has one.
pub(super) fn dictionaries(database: &Database, control: &Control) -> Result<QueryResult> {
    let (mut names, mut numbers) = (Vec::new(), Vec::new());
    for table in database.registry.all() {
        let (snapshot, definition) = (TableSnapshot::latest(&table), &table.definition);
        for (column, field) in definition.schema.fields().iter().enumerate() {
            if table.has_strings(column)
                && let Ok(dictionary) = snapshot.dictionary(column, control)?
            {
                names.push([definition.name.clone(), field.name().clone()]);
                let (size, bytes) = (dictionary.len() as i64, dictionary.bytes() as i64);
                numbers.push([size, bytes, snapshot.version_number() as i64]);
            }
        }
    }
    let name = |part: usize| strings(names.iter().map(|row| &row[part]));
    let number = |part: usize| -> ArrayRef {
        Arc::new(Int64Array::from(numbers.iter().map(|row| row[part]).collect_vec()))
    };
    result([
        ("table_name", name(0)),
        ("column_name", name(1)),
        ("size", number(0)),
        ("bytes", number(1)),
        ("version", number(2)),
    ])
}
