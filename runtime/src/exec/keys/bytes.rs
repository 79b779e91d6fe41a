//! Keys as a string of bytes for each row.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, DecimalType, Float32Type, Float64Type};
use arrow_array::{ArrayRef, Int32Array};
use arrow_row::{Row, RowConverter, Rows, SortField};
use arrow_schema::{DataType, SortOptions};
use itertools::Itertools;
use sigla_kernels::Isa;
use sigla_planner::types::{self, INTERVAL};

use super::parts::{PART_ROWS, encode_parts};
use crate::Result;
use crate::exec::Context;
use crate::exec::layout::Field;
use crate::exec::memory::Reservation;
use crate::vector::{Domain, Translator, Vector};

/// Writes each row's keys as arrow-row's bytes, which compare as the keys do. Strings that have a
/// domain go in as their codes. Each thread has its own clone, and all clones' rows are compatible.
#[derive(Clone)]
pub(in crate::exec) struct RowEncoder {
    isa: Isa,
    converter: Arc<RowConverter>,
    coded: Vec<Option<(Domain, Translator)>>,
    /// Which keys are intervals. They go in as their lengths, and come out as any of that length.
    intervals: Vec<bool>,
}

impl RowEncoder {
    pub fn new<'a>(
        isa: Isa,
        fields: impl IntoIterator<Item = (&'a Field, SortOptions)>,
    ) -> Result<Self> {
        let (mut columns, mut coded, mut intervals) = (Vec::new(), Vec::new(), Vec::new());
        for (field, options) in fields {
            let domain = field.domain.as_ref().filter(|_| *field.data_type() == DataType::Utf8View);
            let data_type = match field.data_type() {
                _ if domain.is_some() => DataType::Int32,
                &INTERVAL => Decimal128Type::DEFAULT_TYPE,
                other => other.clone(),
            };
            intervals.push(*field.data_type() == INTERVAL);
            columns.push(SortField::new_with_options(data_type, options));
            coded.push(
                domain.map(|domain| (domain.clone(), Translator::new(isa, &domain.dictionary))),
            );
        }
        Ok(Self { isa, converter: Arc::new(RowConverter::new(columns)?), coded, intervals })
    }

    /// An encoder for keys that are only tested for equality, or compared in ascending order.
    pub fn ascending<'a>(isa: Isa, fields: impl IntoIterator<Item = &'a Field>) -> Result<Self> {
        Self::new(
            isa,
            fields
                .into_iter()
                .map(|field| (field, SortOptions { descending: false, nulls_first: false })),
        )
    }

    pub fn no_rows(&self) -> Rows {
        self.converter.empty_rows(0, 0)
    }

    pub fn encode<'a>(&mut self, vectors: impl Iterator<Item = &'a Vector>) -> Result<Rows> {
        let arrays = self.coded.iter_mut().zip(vectors).map(|(coded, vector)| match coded {
            Some((domain, translator)) => Ok(Arc::new(Vector::to_keys(
                self.isa,
                translator.codes(vector)?.codes(),
                &domain.dictionary,
            )?) as _),
            None => vector.to_array(self.isa).map(canonical),
        });
        Ok(self.converter.convert_columns(&arrays.collect::<Result<Vec<_>>>()?)?)
    }

    /// [`encode`](Self::encode) for the `rows` rows of a whole input, on all threads.
    pub fn encode_all(
        &self,
        vectors: &[&Vector],
        rows: usize,
        context: Context<'_>,
    ) -> Result<AllRows> {
        let parts = encode_parts(self.clone(), vectors, rows, context, |encoder, part| {
            let (bytes, mut memory) = (encoder.encode(part.iter())?, context.reservation());
            memory.grow(bytes.size())?;
            Ok((bytes, memory))
        })?;
        Ok(AllRows(parts))
    }

    pub fn decode<'a>(&self, rows: impl IntoIterator<Item = Row<'a>>) -> Result<Vec<Vector>> {
        let columns = self.converter.convert_rows(rows)?.into_iter().zip(&self.coded);
        columns
            .zip(&self.intervals)
            .map(|((array, coded), is_interval)| {
                match coded.as_ref().zip(array.as_any().downcast_ref::<Int32Array>()) {
                    Some(((domain, _), keys)) => {
                        Vector::from_keys(self.isa, keys, domain.dictionary.clone())
                    }
                    None if *is_interval => Ok(Vector::Plain(Arc::new(
                        types::intervals_of_lengths(array.as_primitive()),
                    ))),
                    None => Ok(Vector::Plain(array)),
                }
            })
            .try_collect()
    }
}

/// Many rows' bytes, in parts, with their shares of the memory budget.
pub(in crate::exec) struct AllRows(Vec<(Rows, Reservation)>);

impl AllRows {
    pub fn parts(&self) -> impl Iterator<Item = &Rows> {
        self.0.iter().map(|(rows, _)| rows)
    }

    pub fn row(&self, row: usize) -> Row<'_> {
        self.0[row / PART_ROWS].0.row(row % PART_ROWS)
    }
}

/// arrow-row tells apart the two zeros, the many NaNs, and a day from 24 hours; SQL does not.
fn canonical(array: ArrayRef) -> ArrayRef {
    match array.data_type() {
        &INTERVAL => Arc::new(types::interval_lengths(array.as_primitive())),
        DataType::Float32 => Arc::new(
            array
                .as_primitive::<Float32Type>()
                .unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x + 0.0 }),
        ),
        DataType::Float64 => Arc::new(
            array
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x + 0.0 }),
        ),
        _ => array,
    }
}
