//! A set of rows, which tells the new ones among any that it is shown.

use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::keys::WideGroupTable;
use sigla_kernels::{Indices, Mask, Scratch};

use super::{KeyEncoder, KeyEncoding, KeyLayout};
use crate::exec::{Context, Field, Reservation};
use crate::vector::{Batch, Selection};
use crate::{Error, Result};

/// Every row so far, as a key. Keys are of plain values, so batches may have any dictionaries.
pub(in crate::operators) struct Seen {
    encoder: KeyEncoder,
    table: WideGroupTable,
    memory: Reservation,
}

impl Seen {
    pub fn new(fields: &[Field], context: &Context) -> Result<Self> {
        let code = |it: &Field| Ok((it.data_type().clone(), KeyEncoding::plain(it.data_type())?));
        let layout = KeyLayout::new(fields.iter().map(code).collect::<Result<Vec<_>>>()?);
        let encoder = KeyEncoder::new(&Arc::new(layout));
        Ok(Self { encoder, table: WideGroupTable::default(), memory: context.reservation() })
    }

    /// The first of each of these rows that has not been seen.
    pub fn new_rows(&mut self, scratch: Scratch<'_>, batch: &Batch) -> Result<Batch> {
        let layout = self.encoder.layout.clone();
        let keys = self.encoder.keys(scratch, &batch.columns.iter().collect_vec())?;
        let keys = keys.ok_or_else(|| Error::invalid_plan("a row has no key"))?;
        let (known, mut ids) = (self.table.len(), Indices::default());
        self.memory.resize(self.table.bytes() + self.table.growth(batch.rows))?;
        self.table.assign(scratch, keys, &layout.hasher.hash(scratch, keys)?, &mut ids)?;
        self.memory.resize(self.table.bytes())?;
        let mut is_due = vec![true; self.table.len() - known];
        let is_new = |id: &u32| {
            (*id as usize).checked_sub(known).is_some_and(|at| std::mem::take(&mut is_due[at]))
        };
        let mask: Mask = ids.as_slice().iter().map(is_new).collect();
        batch.pick(scratch, &Selection::Mask { start: 0, mask: &mask })
    }
}
