//! From a plan's batches to Arrow.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, DictionaryArray, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Schema, SchemaRef};
use sigla_kernels::Isa;
use sigla_planner::physical::{Output, PhysicalPlan};
use sigla_planner::types;

use super::Context;
use crate::vector::{Batch, Dictionary, Vector};
use crate::{Error, Result};

/// A result of fewer rows gets its own copy of its strings. A larger one shares its table's.
const SMALL_RESULT: usize = 4096;

/// The columns of `plan`'s result. Strings that are still encoded become dictionary arrays.
pub(crate) fn schema(plan: &PhysicalPlan) -> SchemaRef {
    let fields =
        plan.output.iter().map(|output| types::field(&*output.column.name, arrow_type(output)));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// About how many more bytes these batches take once their codes and lanes have Arrow's widths.
pub(super) fn growth(schema: &Schema, batches: &[Batch]) -> usize {
    let columns = batches.iter().flat_map(|batch| batch.columns.iter().zip(schema.fields()));
    columns.map(|(vector, field)| vector_growth(vector, field.data_type())).sum()
}

fn vector_growth(vector: &Vector, data_type: &DataType) -> usize {
    let width = match (vector, data_type) {
        (Vector::Plain(_) | Vector::CodedLists { .. }, _) | (_, DataType::Boolean) => return 0,
        (_, DataType::Dictionary(..)) => size_of::<i32>(),
        (_, DataType::Utf8View) => size_of::<u128>(),
        (_, other) => other.primitive_width().unwrap_or(0),
    };
    (width * vector.len()).saturating_sub(vector.bytes())
}

pub(super) fn to_record_batches(
    schema: &SchemaRef,
    batches: Vec<Batch>,
    context: Context<'_>,
) -> Result<Vec<RecordBatch>> {
    let rows = batches.iter().map(|batch| batch.rows).sum();
    context.for_rows(rows).map(batches, |batch| {
        let columns = batch.columns.iter().zip(schema.fields()).map(|(vector, field)| match field
            .data_type()
        {
            DataType::Dictionary(..) => dictionary_array(context.isa, vector, rows),
            _ if rows < SMALL_RESULT => vector.to_array(context.isa).and_then(Vector::trim_strings),
            _ => vector.to_array(context.isa),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(batch.rows));
        Ok(RecordBatch::try_new_with_options(
            schema.clone(),
            columns.collect::<Result<_>>()?,
            &options,
        )?)
    })
}

fn arrow_type(Output { column, dictionary, .. }: &Output) -> DataType {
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

#[cfg(test)]
mod tests {
    use arrow_array::BooleanArray;

    use super::*;

    #[test]
    fn only_what_widens_is_charged() {
        let booleans = Vector::Plain(Arc::new(BooleanArray::from(vec![true; 100])));
        assert_eq!(vector_growth(&booleans, &DataType::Boolean), 0);

        let strings = std::iter::repeat_n(Some("a"), 100);
        let (dictionary, codes) =
            Dictionary::of_strings(Isa::detect(), strings, 1).unwrap().unwrap();
        let bytes = Vector::Coded { codes, dictionary: Arc::new(dictionary) };
        let keys = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8View.into());
        let types = [DataType::Boolean, keys, DataType::Int64, DataType::Utf8View];
        assert_eq!(types.map(|data_type| vector_growth(&bytes, &data_type)), [0, 300, 700, 1500]);
    }
}
