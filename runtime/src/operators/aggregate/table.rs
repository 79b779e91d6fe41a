//! Groups and their accumulators, while rows are added and once no more are.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::ScalarBuffer;
use sigla_kernels::aggregate::GroupTable;
use sigla_kernels::keys::{Keys, WideGroupTable};
use sigla_kernels::{Indices, Scratch};

use super::grouping::Grouping;
use super::shape::Shape;
use super::states::{States, used_slots};
use crate::Result;
use crate::exec::{Reservation, stretches};
use crate::operators::keys::KeyLayout;
use crate::operators::materialize::{RUN_BYTES, RUN_ROWS};
use crate::vector::{Batch, Selection, Vector};

/// Numbers keys in the order that they first come.
pub(super) enum HashedKeys {
    Words(GroupTable),
    Wide(WideGroupTable),
}

impl HashedKeys {
    pub fn new(layout: &KeyLayout, grouping: &Grouping) -> Self {
        if layout.is_one_word() {
            Self::Words(GroupTable::default())
        } else {
            Self::Wide(WideGroupTable::sharing(layout.resident_strings(grouping.keys.fields())))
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

    /// Finds each key's group. It hashes the keys if it must, and `hashes` has none.
    pub fn assign(
        &mut self,
        scratch: Scratch<'_>,
        (layout, keys): (&KeyLayout, &Keys),
        hashes: Option<ScalarBuffer<u64>>,
        ids: &mut Indices,
    ) -> Result<()> {
        Ok(match self {
            Self::Words(table) => table.assign(scratch.isa, &keys.words[0], ids),
            Self::Wide(table) => {
                let hashes = hashes.map_or_else(|| layout.hasher.hash(scratch, keys), Ok)?;
                table.assign(scratch, keys, &hashes, ids)
            }
        }?)
    }

    /// Each group's key, and its hash unless the key is one word.
    pub fn into_keys(self) -> (Keys, Option<ScalarBuffer<u64>>) {
        match self {
            Self::Words(table) => {
                (Keys { words: vec![table.into_keys().into()], ..Keys::default() }, None)
            }
            Self::Wide(table) => {
                let (keys, hashes) = table.into_keys();
                (keys, Some(hashes.into()))
            }
        }
    }
}

/// Groups that take no more rows, and that any job may read.
pub(super) struct Frozen {
    pub shape: Arc<Shape>,
    /// How many ids there are. In a dense shape, some may have no group.
    pub ids: usize,
    pub keys: Keys,
    pub hashes: Option<ScalarBuffer<u64>>,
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

    /// One key column of these groups, which are in order.
    pub fn key(&self, key: usize, ids: &Indices, scratch: Scratch<'_>) -> Result<Vector> {
        let Shape { keys: layout, dense } = &*self.shape;
        let rows = match (dense, ids.as_slice()) {
            (Some(dense), ids) => return dense.key(layout, key, ids, scratch),
            (None, [first, .., last]) if (last - first) as usize + 1 == ids.len() => {
                Selection::Range(*first as usize..*last as usize + 1)
            }
            _ => Selection::List(ids.codes()),
        };
        layout.decode(scratch, (&self.keys, &rows), key)
    }

    /// The keys of the groups among these ids, and then their states.
    pub fn batch(&self, ids: Range<usize>, grouping: &Grouping) -> Result<Batch> {
        let (ids, scratch) = (self.groups(ids, grouping)?, grouping.context.isa.into());
        let keys = (0..grouping.keys.fields().len()).map(|key| self.key(key, &ids, scratch));
        let mut columns = keys.collect::<Result<Vec<_>>>()?;
        columns.extend(self.states.states(grouping, &ids, scratch)?);
        Ok(Batch { columns, rows: ids.len() })
    }

    /// Stretches of its ids, each with few enough states to be copied in one step.
    pub fn stretches(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let fitting = self.ids.saturating_mul(RUN_BYTES) / self.states.bytes().max(1);
        stretches(self.ids, fitting.clamp(1, RUN_ROWS / 2))
    }
}
