//! Groups and their accumulators, while rows are added and once no more are.

use std::ops::Range;
use std::sync::Arc;

use sigla_kernels::aggregate::GroupTable;
use sigla_kernels::keys::{KeyTable, Keys};
use sigla_kernels::{Indices, Scratch};

use super::grouping::Grouping;
use super::shape::Shape;
use super::states::{States, used_slots};
use crate::Result;
use crate::exec::Reservation;
use crate::operators::keys::{self, KeyLayout};
use crate::vector::{Selection, Vector};

/// Numbers keys in the order that they first come.
pub(super) enum HashedKeys {
    Words(GroupTable),
    Wide(KeyTable),
}

impl HashedKeys {
    pub fn new(layout: &KeyLayout) -> Self {
        if layout.is_one_word() {
            Self::Words(GroupTable::default())
        } else {
            Self::Wide(KeyTable::default())
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Words(table) => table.keys().len(),
            Self::Wide(table) => table.len(),
        }
    }

    /// The memory that it takes, at its peak while `more` keys are added.
    pub fn bytes(&self, more: usize) -> usize {
        match self {
            Self::Words(table) => table.bytes() + table.growth(more),
            Self::Wide(table) => table.bytes() + table.growth(more),
        }
    }

    pub fn reserve(&mut self, more: usize) {
        match self {
            Self::Words(table) => table.reserve(more),
            Self::Wide(table) => table.reserve(more),
        }
    }

    /// A table of words needs no hashes.
    pub fn assign(
        &mut self,
        scratch: Scratch<'_>,
        keys: &Keys,
        hashes: &[u64],
        ids: &mut Indices,
    ) -> Result<()> {
        Ok(match self {
            Self::Words(table) => table.assign(scratch.isa, &keys.words[0], ids),
            Self::Wide(table) => table.assign(scratch, keys, hashes, ids),
        }?)
    }

    /// Each group's key, and its hash unless the key is one word.
    pub fn into_keys(self) -> (Keys, Vec<u64>) {
        match self {
            Self::Words(table) => {
                (Keys { words: vec![table.into_keys().into()], ..Keys::default() }, Vec::new())
            }
            Self::Wide(table) => table.into_keys(),
        }
    }
}

/// Groups that take no more rows, and that any job may read.
pub(super) struct Frozen {
    pub shape: Arc<Shape>,
    /// How many ids there are. In a dense shape, some may have no group.
    pub ids: usize,
    pub keys: Keys,
    pub hashes: Vec<u64>,
    pub states: States,
    pub _memory: Reservation,
}

impl Frozen {
    /// The groups among these ids.
    pub fn groups(&self, ids: Range<usize>, grouping: &Grouping) -> Result<Indices> {
        // Without GROUP BY there is one group, even of no rows.
        match self.shape.dense.is_some() && !self.shape.keys.columns.is_empty() {
            true => used_slots(grouping.context.isa, [&self.states].into_iter(), ids),
            false => Ok(Indices::of_range(ids)?),
        }
    }

    /// A way to read each key column of these groups, which are in order.
    pub fn key_reader<'a>(
        &'a self,
        ids: &'a Indices,
        scratch: Scratch<'a>,
    ) -> Result<impl Fn(usize) -> Result<Vector> + 'a> {
        let (Shape { keys: layout, dense }, first) =
            (&*self.shape, ids.as_slice().first().map_or(0, |id| *id as usize));
        let keys = keys::pick(scratch, &self.keys, &Selection::Range(first..first + ids.len()))?;
        Ok(move |key| match dense {
            Some(dense) => dense.key(layout, key, ids.as_slice(), scratch),
            None => layout.decode(scratch, &keys, key),
        })
    }
}
