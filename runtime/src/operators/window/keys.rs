//! A window's keys as numbers: ranks that order as the values do, and a number for each partition.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_schema::DataType;
use sigla_kernels::numbers::{self, float_rank};
use sigla_kernels::{CodeSlice, Scratch};
use sigla_planner::types;

use crate::Result;
use crate::exec::{Context, Kernel, Layout};
use crate::vector::{Batch, Integers, Translator, Vector};

/// Integers that order and compare as this vector's values do, if it has such. Sorted codes are
/// their own ranks.
pub(super) fn ranks(vector: &Vector, scratch: Scratch<'_>) -> Result<Option<Integers>> {
    let (values, bounds) = match vector {
        Vector::Coded { codes, dictionary } => {
            (numbers::widened(scratch, codes.codes(), 0), (0, dictionary.len() as i64))
        }
        Vector::Plain(array) if array.data_type().is_floating() => {
            let floats = types::cast(array, &DataType::Float64)?;
            let floats = floats.as_primitive::<Float64Type>().values();
            (scratch.buffer(floats.iter().map(|it| float_rank(*it))), (-i64::MAX, i64::MAX))
        }
        _ => return vector.integers(scratch),
    };
    Ok(Some(Integers { data_type: DataType::Int64, values, nulls: vector.nulls(scratch)?, bounds }))
}

/// Numbers the partitions from their keys' codes, with no table.
#[derive(Clone)]
pub(super) struct DenseKeys {
    /// Each key's position, and how many codes it has.
    keys: Vec<(usize, u32, Translator)>,
    /// Every number is below this.
    pub size: usize,
}

impl DenseKeys {
    /// Nothing, unless every key has a domain and their product fits 31 bits.
    pub fn new(layout: &Layout, positions: &[usize], context: &Context) -> Option<Self> {
        let (mut keys, mut size) = (Vec::new(), 1_usize);
        for position in positions {
            let field = &layout.fields()[*position];
            let is_usable = !field.data_type().is_nested() && context.allows(Kernel::DenseArray);
            let domain = field.domain.as_ref().filter(|_| is_usable)?;
            size = size.checked_mul(domain.size()).filter(|size| *size < 1 << 31)?;
            keys.push((*position, domain.size() as u32, Translator::new(&domain.dictionary)));
        }
        Some(Self { keys, size })
    }

    /// The same numbers, for batches that start with the keys.
    pub fn of_leading_columns(&self) -> Self {
        let mut moved = self.clone();
        moved.keys.iter_mut().zip(0..).for_each(|(key, position)| key.0 = position);
        moved
    }

    /// Each row's number.
    pub fn ids(&mut self, batch: &Batch, scratch: Scratch<'_>) -> Result<Vec<u32>> {
        fn append<T: Copy + Into<u32>>(ids: &mut [u32], codes: &[T], size: u32) {
            ids.iter_mut().zip(codes).for_each(|(id, code)| *id = *id * size + (*code).into());
        }
        let mut ids = vec![0; batch.rows];
        for (position, size, translator) in &mut self.keys {
            match translator.codes(scratch, &batch.columns[*position])?.codes().as_slice() {
                CodeSlice::U8(codes) => append(&mut ids, codes, *size),
                CodeSlice::U16(codes) => append(&mut ids, codes, *size),
                CodeSlice::U32(codes) => append(&mut ids, codes, *size),
            }
        }
        Ok(ids)
    }
}
