//! Keys as one word for each row.

use sigla_kernels::{Isa, PackedKeys};

use super::parts::{concat_values, encode_parts};
use crate::Result;
use crate::exec::Context;
use crate::vector::{Domain, Translator, Vector};

/// Packs each row's codes side by side. Each thread has its own clone.
#[derive(Clone)]
pub(in crate::exec) struct Packer {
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
        let parts = encode_parts(self.clone(), vectors, rows, context, |packer, part| {
            Ok(packer.pack(part.iter())?.to_vec())
        })?;
        concat_values(&parts, context)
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
