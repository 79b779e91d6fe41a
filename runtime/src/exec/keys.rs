//! Several key columns as one value that can be hashed: a word if they fit one, and else bytes.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrayRef, Int32Array};
use arrow_row::{Row, RowConverter, Rows, SortField};
use arrow_schema::{DataType, SortOptions};
use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Isa, PackedKeys};

use super::Context;
use super::layout::Field;
use super::memory::Reservation;
use crate::Result;
use crate::threads::stretches;
use crate::vector::{Domain, Selection, Translator, Vector};

/// The rows of a whole input that one thread encodes at a time.
const PART_ROWS: usize = 1 << 14;

/// Packs each row's codes side by side. Each thread has its own clone.
#[derive(Clone)]
pub(super) struct Packer {
    isa: Isa,
    /// Each column's domain, and the bound of its codes.
    columns: Vec<(Domain, usize, Translator)>,
    keys: PackedKeys,
}

impl Packer {
    /// A packer for codes below `bound` of each domain, if those fit in a word together.
    pub fn new(isa: Isa, domains: &[Domain], bound: impl Fn(&Domain) -> usize) -> Option<Self> {
        let columns = domains.iter().map(|domain| {
            (domain.clone(), bound(domain), Translator::new(isa, &domain.dictionary))
        });
        let packer = Self { isa, columns: columns.collect(), keys: PackedKeys::default() };
        (packer.bits_from(0) <= u64::BITS).then_some(packer)
    }

    pub fn pack<'a>(&mut self, vectors: impl Iterator<Item = &'a Vector>) -> Result<&[u64]> {
        self.keys.clear();
        for ((domain, bound, translator), vector) in self.columns.iter_mut().zip(vectors) {
            if domain.has_codes() {
                self.keys.push_codes(
                    self.isa,
                    translator.codes(vector)?.codes().with_bound(self.isa, *bound)?,
                )?;
            } else {
                self.keys.push_words(
                    self.isa,
                    &translator.words(vector)?,
                    PackedKeys::bits_below(*bound as u64),
                )?;
            }
        }
        Ok(self.keys.words())
    }

    /// [`pack`](Self::pack) for the `rows` rows of a whole input, on all threads.
    pub fn pack_all(
        &self,
        vectors: &[&Vector],
        rows: usize,
        context: Context<'_>,
    ) -> Result<Vec<u64>> {
        let context = context.for_copying(rows);
        let parts = in_parts(self.clone(), vectors, rows, context, |packer, part| {
            Ok(packer.pack(part.iter())?.to_vec())
        })?;
        concat_words(&parts, context)
    }

    /// One column of these keys.
    pub fn unpack(&self, column: usize, keys: &[u64]) -> Result<Vector> {
        let (shift, mask) =
            (self.bits_from(column + 1), !u64::MAX.unbounded_shl(self.bits_from(column)));
        self.columns[column]
            .0
            .vector_of_words(self.isa, keys.iter().map(|key| (key & mask).unbounded_shr(shift)))
    }

    fn bits_from(&self, column: usize) -> u32 {
        self.columns[column..]
            .iter()
            .map(|(_, bound, _)| PackedKeys::bits_below(*bound as u64))
            .sum()
    }
}

/// Writes each row's keys as arrow-row's bytes, which compare as the keys do. Strings that have a
/// domain go in as their codes. Each thread has its own clone, and all clones' rows are compatible.
#[derive(Clone)]
pub(super) struct RowEncoder {
    isa: Isa,
    converter: Arc<RowConverter>,
    coded: Vec<Option<(Domain, Translator)>>,
}

impl RowEncoder {
    pub fn new<'a>(
        isa: Isa,
        fields: impl IntoIterator<Item = (&'a Field, SortOptions)>,
    ) -> Result<Self> {
        let (mut columns, mut coded) = (Vec::new(), Vec::new());
        for (field, options) in fields {
            let domain = field.domain.as_ref().filter(|_| *field.data_type() == DataType::Utf8View);
            let data_type =
                if domain.is_some() { DataType::Int32 } else { field.data_type().clone() };
            columns.push(SortField::new_with_options(data_type, options));
            coded.push(
                domain.map(|domain| (domain.clone(), Translator::new(isa, &domain.dictionary))),
            );
        }
        Ok(Self { isa, converter: Arc::new(RowConverter::new(columns)?), coded })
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
            None => vector.to_array(self.isa).map(canonical_floats),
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
        let parts = in_parts(self.clone(), vectors, rows, context, |encoder, part| {
            let (bytes, mut memory) = (encoder.encode(part.iter())?, context.reservation());
            memory.grow(bytes.size())?;
            Ok((bytes, memory))
        })?;
        Ok(AllRows(parts))
    }

    pub fn decode<'a>(&self, rows: impl IntoIterator<Item = Row<'a>>) -> Result<Vec<Vector>> {
        let columns = self.converter.convert_rows(rows)?.into_iter().zip(&self.coded);
        columns
            .map(|(array, coded)| {
                match coded.as_ref().zip(array.as_any().downcast_ref::<Int32Array>()) {
                    Some(((domain, _), keys)) => {
                        Vector::from_keys(self.isa, keys, domain.dictionary.clone())
                    }
                    None => Ok(Vector::Plain(array)),
                }
            })
            .try_collect()
    }
}

/// The codes in `domain` of a whole input's column, translated on all threads.
pub(super) fn all_codes(
    domain: &Domain,
    vector: &Vector,
    context: Context<'_>,
) -> Result<CodeBuffer> {
    let (isa, rows) = (context.isa, vector.len());
    let translator = Translator::new(isa, &domain.dictionary);
    if let Some(codes) = translator.own_codes(vector) {
        return Ok(codes.clone());
    }
    let context = context.for_copying(rows);
    let parts = in_parts(translator, &[vector], rows, context, |translator, part| {
        Ok(translator.codes(&part[0])?.into_owned())
    })?;
    Ok(CodeBuffer::concat(isa, &context, &parts.iter().map(CodeBuffer::codes).collect_vec())?)
}

pub(super) fn concat_words(parts: &[Vec<u64>], context: Context<'_>) -> Result<Vec<u64>> {
    Ok(sigla_kernels::concat(&context, &parts.iter().map(Vec::as_slice).collect_vec())?)
}

/// What `encode` makes of each part of the rows, with a clone of `encoder`.
fn in_parts<E: Clone + Sync, T: Send>(
    mut encoder: E,
    vectors: &[&Vector],
    rows: usize,
    context: Context<'_>,
    encode: impl Fn(&mut E, &[Vector]) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let part = |rows| -> Result<Vec<_>> {
        let rows = Selection::Range(rows);
        vectors.iter().map(|all| rows.of(context.isa, all)).collect()
    };
    // This translates the dictionaries once, for all clones.
    encode(&mut encoder, &part(0..0)?)?;
    context.map(stretches(rows, PART_ROWS), |rows| encode(&mut encoder.clone(), &part(rows)?))
}

/// Many rows' bytes, in parts, with their shares of the memory budget.
pub(super) struct AllRows(Vec<(Rows, Reservation)>);

impl AllRows {
    pub fn parts(&self) -> impl Iterator<Item = &Rows> {
        self.0.iter().map(|(rows, _)| rows)
    }

    pub fn row(&self, row: usize) -> Row<'_> {
        self.0[row / PART_ROWS].0.row(row % PART_ROWS)
    }
}

/// arrow-row tells the two zeros apart, and NaNs from each other; SQL does not.
fn canonical_floats(array: ArrayRef) -> ArrayRef {
    match array.data_type() {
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
