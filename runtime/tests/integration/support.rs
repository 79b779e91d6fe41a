//! Short ways to make tables and to read results.

use std::fmt::Debug;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, DictionaryArray, Int32Array, Int64Array, RecordBatch, StringArray,
};
use arrow_schema::DataType;
use itertools::Itertools;
use sigla::planner::types;
use sigla::{Database, QueryResult, Session, TableOptions};

pub fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .unwrap()
}

pub fn integers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

pub fn strings(values: impl IntoIterator<Item: AsRef<str>>) -> ArrayRef {
    Arc::new(values.into_iter().map(Some).collect::<StringArray>())
}

pub fn keyed(values: &ArrayRef, keys: impl IntoIterator<Item = Option<i32>>) -> ArrayRef {
    Arc::new(DictionaryArray::new(Int32Array::from_iter(keys), values.clone()))
}

/// A database whose tables have many segments even with few rows.
pub fn small_segments(rows: usize) -> Database {
    Database::builder().threads(2).segment_rows(rows).build().unwrap()
}

/// Makes the table `t`, with `key` as its primary key.
pub fn create(database: &Database, key: &[&str], batches: Vec<RecordBatch>) {
    let options = TableOptions::default().primary_key(key.iter().copied());
    database.create_table("t", &batches[0].schema(), batches, &options).unwrap();
}

/// Each value as SQL would cast it to text.
pub fn cells(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let rows_of = |batch: &RecordBatch| {
        let text = |array| types::cast(array, &DataType::Utf8View).unwrap();
        let columns = batch.columns().iter().map(text).collect_vec();
        let cell = |array: &ArrayRef, row| match array.as_string_view().value(row) {
            _ if array.is_null(row) => "NULL".to_owned(),
            "" => "(empty)".to_owned(),
            text => text.to_owned(),
        };
        let row = |row| columns.iter().map(|array| cell(array, row)).collect_vec();
        (0..batch.num_rows()).map(row).collect_vec()
    };
    batches.iter().flat_map(rows_of).collect()
}

/// The rows with spaces between values, and commas between rows.
pub fn rows_text(batches: &[RecordBatch]) -> String {
    cells(batches).iter().map(|row| row.join(" ")).join(", ")
}

/// The [`rows_text`] of a statement that must not fail.
pub fn text(result: sigla::Result<QueryResult>) -> String {
    rows_text(&result.unwrap().batches)
}

/// Runs a script, and gives the [`text`] of its last result.
pub fn run(session: &mut Session, script: &str) -> String {
    sigla::script::split(script).fold(String::new(), |_, one| text(session.execute(one.text)))
}

/// The [`text`] of a query, which must not depend on the dictionary rewrite.
#[track_caller]
pub fn ask(database: &Database, query: &str) -> String {
    let mut session = database.session();
    let on_codes = run(&mut session, query);
    run(&mut session, "SET cbo_enable_low_cardinality_optimize = false");
    assert_eq!(run(&mut session, query), on_codes, "{query}");
    on_codes
}

#[track_caller]
pub fn assert_fails(result: sigla::Result<impl Debug>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}
