//! Results as the host reads them.

use std::sync::Arc;

use adbc_core::error::Result;
use sigla::arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchOptions, RecordBatchReader};
use sigla::arrow_schema::{ArrowError, DataType, FieldRef, Schema, SchemaRef};
use sigla::planner::types;
use sigla::{Outcome, QueryResult};

use crate::error::{catching, convert};

pub type Reader = Box<dyn RecordBatchReader + Send>;

/// A statement's rows, in sigla's own layouts.
pub struct Rows {
    pub schema: SchemaRef,
    pub batches: Box<dyn Iterator<Item = sigla::Result<RecordBatch>> + Send>,
    pub changed: Option<usize>,
}

impl From<Outcome> for Rows {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Whole(QueryResult { schema, batches, rows_changed, .. }) => Self {
                schema,
                batches: Box::new(batches.into_iter().map(Ok)),
                changed: rows_changed,
            },
            Outcome::Stream(stream) => {
                Self { schema: stream.schema(), batches: Box::new(stream), changed: None }
            }
        }
    }
}

impl Rows {
    /// The results of one statement's runs, one after another. A parameter's value can decide a
    /// column's type, so each column gets one that holds all.
    pub fn concat(results: Vec<QueryResult>) -> sigla::Result<Self> {
        let mut fields = results.first().map_or(Vec::new(), |first| first.schema.fields().to_vec());
        for result in &results {
            for (field, own) in fields.iter_mut().zip(result.schema.fields()) {
                if field.data_type() != own.data_type() {
                    let [a, b] = [&*field, own].map(|it| types::normalize(it.data_type()));
                    *field = Arc::new(types::field(field.name(), types::common_type(&a, &b)?));
                }
            }
        }
        let changed = results.iter().map(|result| result.rows_changed).sum();
        let batches = results.into_iter().flat_map(|result| result.batches).map(Ok);
        Ok(Self { schema: Arc::new(Schema::new(fields)), batches: Box::new(batches), changed })
    }

    /// The first batch is computed at once, since only `execute` can give an error its status.
    pub fn into_reader(mut self, string_views: bool) -> Result<Reader> {
        let mut first = self.batches.next().transpose().map_err(convert)?;
        let schema = Arc::new(exported(&self.schema, string_views));
        let wanted = schema.clone();
        // Kept, so that a later read cannot take part of the result for all of it.
        let mut failure = None;
        let next = move || {
            let read = || {
                let batch = first.take().map(Ok).or_else(|| self.batches.next());
                batch.map(|batch| cast(&batch?, &wanted)).transpose().map_err(convert)
            };
            let next = failure.clone().map_or_else(|| catching(read).map_err(|it| it.message), Err);
            failure = next.as_ref().err().cloned();
            next.map_err(|message| ArrowError::ExternalError(message.into())).transpose()
        };
        Ok(Box::new(RecordBatchIterator::new(std::iter::from_fn(next), schema)))
    }

    /// Runs the statement to its end, and says how many rows it changed.
    pub fn finish(mut self) -> Result<Option<usize>> {
        self.batches.try_for_each(|batch| batch.map(drop)).map_err(convert)?;
        Ok(self.changed)
    }
}

pub fn of_batch(batch: RecordBatch) -> Reader {
    let schema = batch.schema();
    Box::new(RecordBatchIterator::new([Ok(batch)], schema))
}

/// The columns as the host gets them. Not every Arrow library reads string views.
pub fn exported(schema: &Schema, string_views: bool) -> Schema {
    match string_views {
        true => schema.clone(),
        false => Schema::new(Vec::from_iter(schema.fields().iter().map(field_without_views))),
    }
}

fn field_without_views(field: &FieldRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(without_views(field.data_type())))
}

fn without_views(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Utf8View => Utf8,
        BinaryView => Binary,
        Dictionary(keys, values) => Dictionary(keys.clone(), without_views(values).into()),
        List(item) => List(field_without_views(item)),
        Map(entries, is_sorted) => Map(field_without_views(entries), *is_sorted),
        Struct(parts) => Struct(parts.iter().map(field_without_views).collect()),
        other => other.clone(),
    }
}

fn cast(batch: &RecordBatch, schema: &SchemaRef) -> sigla::Result<RecordBatch> {
    let strict = arrow_cast::CastOptions { safe: false, ..Default::default() };
    let mut columns = Vec::new();
    for (column, field) in batch.columns().iter().zip(schema.fields()) {
        let value_type = types::normalize(field.data_type());
        let column = match types::normalize(column.data_type()) == value_type {
            true => column.clone(),
            false => types::cast(column, &value_type)?,
        };
        columns.push(arrow_cast::cast_with_options(&column, field.data_type(), &strict)?);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}
