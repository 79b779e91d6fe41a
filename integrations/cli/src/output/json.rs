//! Results as a JSON array of objects, one to a line.

use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, StringViewArray, make_array};
use arrow_json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Schema};

use super::Batches;
use super::text::column_as_text;
use crate::error::Result;
use crate::printable::printable;

pub fn write(out: &mut impl Write, schema: &Schema, batches: Batches) -> Result<()> {
    let names = StringViewArray::from_iter_values(schema.fields().iter().map(|field| field.name()));
    let names = encode(&names)?;
    let mut separator = "";
    write!(out, "[")?;
    for batch in batches {
        let batch = batch?;
        let columns = batch.columns().iter().map(|column| encode(column));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            write!(out, "{separator}{{")?;
            for (index, (name, values)) in names.iter().zip(&columns).enumerate() {
                write!(out, "{}{name}:{}", if index > 0 { "," } else { "" }, values[row])?;
            }
            write!(out, "}}")?;
            separator = ",\n ";
        }
        out.flush()?;
    }
    Ok(writeln!(out, "]")?)
}

/// What JSON has no value for, such as a date, bytes or NaN, is a string at any depth, spelled as
/// in other formats.
#[derive(Debug)]
struct AsText;

impl EncoderFactory for AsText {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let texts = |array: &dyn Array| {
            column_as_text(&make_array(array.to_data()))
                .map_err(|error| ArrowError::ExternalError(error.into()))
        };
        let values = match array.data_type() {
            DataType::Float32 | DataType::Float64 => {
                let mut values = encode_with(array, EncoderOptions::default())?;
                for (row, value) in values.iter_mut().enumerate() {
                    if value == "null" && array.is_valid(row) {
                        *value = format!("\"{}\"", texts(&array.slice(row, 1))?.value(0));
                    }
                }
                values
            }
            DataType::Map(..) if !array.as_map().key_type().is_string() => encode(&texts(array)?)?,
            DataType::Union(..) => encode(&texts(array)?)?,
            other if other.is_temporal() || other.is_binary() => encode(&texts(array)?)?,
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(Box::new(Encoded(values)), array.logical_nulls())))
    }
}

struct Encoded(Vec<String>);

impl Encoder for Encoded {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        out.extend(self.0[row].as_bytes());
    }
}

fn encode(array: &dyn Array) -> Result<Vec<String>, ArrowError> {
    let options = EncoderOptions::default().with_explicit_nulls(true);
    encode_with(array, options.with_encoder_factory(Arc::new(AsText)))
}

fn encode_with(array: &dyn Array, options: EncoderOptions) -> Result<Vec<String>, ArrowError> {
    let field = Arc::new(Field::new("", array.data_type().clone(), true));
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
