//! A number for each of a window's partitions, from its keys' codes.

use sigla_kernels::{CodeSlice, Scratch};

use crate::Result;
use crate::exec::{Context, Kernel, Layout};
use crate::vector::{Batch, Translator};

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
