//! Results as a JSON array of objects, one to a line.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, StringViewArray};
use arrow_json::writer::{EncoderOptions, make_encoder};
use arrow_schema::{Field, Schema};

use super::text::column_as_text;
use crate::error::Result;
use crate::printable::printable;

pub fn write(out: &mut impl Write, schema: &Schema, batches: &[RecordBatch]) -> Result<()> {
    let names = StringViewArray::from_iter_values(schema.fields().iter().map(|field| field.name()));
    let names = encode(&names)?;
    let mut separator = "";
    write!(out, "[")?;
    for batch in batches {
        let columns = batch.columns().iter().map(column_as_json).collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            write!(out, "{separator}{{")?;
            for (index, (name, values)) in names.iter().zip(&columns).enumerate() {
                write!(out, "{}{name}:{}", if index > 0 { "," } else { "" }, values[row])?;
            }
            write!(out, "}}")?;
            separator = ",\n ";
        }
    }
    Ok(writeln!(out, "]")?)
}

/// What JSON has no value for, such as a date or NaN, is a string, spelled as in other formats.
fn column_as_json(column: &ArrayRef) -> Result<Vec<String>> {
    if column.data_type().is_temporal() {
        return encode(&column_as_text(column)?);
    }
    let mut values = encode(column)?;
    if column.data_type().is_floating() {
        for (row, value) in values.iter_mut().enumerate() {
            if value == "null" && column.is_valid(row) {
                *value = format!("\"{}\"", column_as_text(&column.slice(row, 1))?.value(0));
            }
        }
    }
    Ok(values)
}

fn encode(array: &dyn Array) -> Result<Vec<String>> {
    let field = Arc::new(Field::new("", array.data_type().clone(), true));
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let mut encoder = make_encoder(&field, array, &options)?;
    let mut json = Vec::new();
    let values = (0..array.len()).map(|row| {
        if encoder.is_null(row) {
            return "null".to_owned();
        }
        json.clear();
        encoder.encode(row, &mut json);
        // JSON allows some control characters to stand raw.
        printable(&String::from_utf8_lossy(&json)).into_owned()
    });
    Ok(values.collect())
}
