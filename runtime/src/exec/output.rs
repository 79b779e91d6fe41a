//! From a plan's batches to Arrow.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, DictionaryArray, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use sigla_kernels::Isa;
use sigla_planner::physical::{Output, PhysicalPlan};

use super::Context;
use crate::vector::{Batch, Dictionary, Vector};
use crate::{Error, Result};

/// The result of `plan`. Strings that are still encoded become dictionary arrays.
pub(crate) fn to_record_batches(
    plan: &PhysicalPlan,
    batches: Vec<Batch>,
    context: Context<'_>,
) -> Result<(SchemaRef, Vec<RecordBatch>)> {
    let fields =
        plan.output.iter().map(|output| Field::new(&*output.column.name, arrow_type(output), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let rows = batches.iter().map(|batch| batch.rows).sum();
    let batches = context.threads.for_rows(rows).map(batches, |batch| {
        let columns = batch.columns.iter().zip(schema.fields()).map(|(vector, field)| match field
            .data_type()
        {
            DataType::Dictionary(..) => dictionary_array(context.isa, vector, rows),
            _ => vector.to_array(context.isa),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(batch.rows));
        Ok(RecordBatch::try_new_with_options(
            schema.clone(),
            columns.collect::<Result<_>>()?,
            &options,
        )?)
    })?;
    Ok((schema, batches))
}

fn arrow_type(Output { column, dictionary }: &Output) -> DataType {
    match (&column.data_type, dictionary) {
        (DataType::Utf8View, Some(_)) => {
            DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8View))
        }
        (other, _) => other.clone(),
    }
}

/// A result of `result_rows` rows does not carry a dictionary that is larger than itself.
fn dictionary_array(isa: Isa, vector: &Vector, result_rows: usize) -> Result<ArrayRef> {
    let (codes, dictionary) = match vector {
        Vector::Coded { codes, dictionary } if dictionary.len() <= result_rows => {
            (codes.clone(), dictionary.clone())
        }
        _ => {
            Dictionary::of_strings(isa, vector.to_array(isa)?.as_string_view().iter(), usize::MAX)?
                .map(|(dictionary, codes)| (codes, Arc::new(dictionary)))
                .ok_or_else(|| Error::value("a batch has too many strings for a dictionary"))?
        }
    };
    let values = dictionary
        .strings()
        .ok_or_else(|| Error::invalid_plan("an encoded column holds no strings"))?;
    Ok(Arc::new(DictionaryArray::try_new(
        Vector::to_keys(isa, codes.codes(), &dictionary)?,
        Arc::new(values),
    )?))
}
