//! Runs: chunks of rows or states in the order of their keys' hash partitions.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::ScalarBuffer;
use sigla_kernels::keys::Keys;
use sigla_kernels::{Codes, Indices, Scratch};

use super::grouping::{Grouping, Intake};
use super::shape::Shape;
use super::table::Frozen;
use crate::Result;
use crate::exec::Reservation;
use crate::operators::keys;
use crate::operators::materialize::Partitioning;
use crate::vector::{Retainer, Selection, Vector};

/// A partition is chosen by a hash's top byte.
pub(super) const PARTITIONS: usize = 256;
/// A run of this many rows is made within the cache, and has a few hundred for each partition.
pub(super) const RUN_ROWS: usize = 1 << 17;

pub(super) struct Run {
    pub shape: Arc<Shape>,
    pub intake: Intake,
    pub partitioning: Partitioning,
    pub keys: Keys,
    /// Empty if a key is one word.
    pub hashes: ScalarBuffer<u64>,
    pub payload: Vec<Vector>,
    _memory: Reservation,
}

impl Run {
    /// A run of these keys. `payload` gives the other columns, of the rows in some order.
    pub fn new(
        (shape, intake): (&Arc<Shape>, Intake),
        keys: &Keys,
        hashes: Option<&[u64]>,
        payload: impl FnOnce(&Indices) -> Result<Vec<Vector>>,
        grouping: &Grouping,
    ) -> Result<Self> {
        let (isa, layout) = (grouping.context.isa, &shape.keys);
        let scratch = Scratch::from(isa);
        let computed = hashes.is_none().then(|| layout.hasher.hash(scratch, keys)).transpose()?;
        let hashes = computed.as_deref().or(hashes).unwrap_or_default();
        let partitions = scratch.buffer(hashes.iter().map(|hash| (hash >> 56) as u8));
        let (partitioning, order) =
            Partitioning::order(isa, Codes::new(isa, &partitions[..], PARTITIONS)?)?;

        let keys = keys::compact(&keys::pick(scratch, keys, &Selection::List(order.codes()))?);
        let hashes = match layout.is_one_word() {
            true => Vec::new().into(),
            false => sigla_kernels::filter::gather(scratch, hashes, order.codes())?,
        };
        let (mut payload, mut bytes) =
            (payload(&order)?, keys::bytes(&keys) + hashes.inner().len());
        for (vector, field) in payload.iter_mut().zip(&grouping.route(intake).fields) {
            let (kept, own) =
                Retainer::default().retain(scratch, vector, field.keeps_alive(vector))?;
            (*vector, bytes) = (kept, bytes + own);
        }
        let _memory = grouping.context.reserve(bytes)?;
        Ok(Self { shape: shape.clone(), intake, partitioning, keys, hashes, payload, _memory })
    }

    /// The states of these groups of a hash table.
    pub fn of_states(table: &Frozen, ids: Range<usize>, grouping: &Grouping) -> Result<Self> {
        let isa = grouping.context.isa;
        let keys = keys::pick(isa.into(), &table.keys, &Selection::Range(ids.clone()))?;
        let states = |order: &Indices| {
            let ordered = order.as_slice().iter().map(|row| row + ids.start as u32).collect();
            table.states.states(grouping, &Indices::new(isa, ordered, ids.end)?, isa.into())
        };
        Self::new(
            (&table.shape, Intake::States),
            &keys,
            table.hashes.get(ids.clone()),
            states,
            grouping,
        )
    }

    pub fn rows(&self) -> usize {
        self.partitioning.rows(0..PARTITIONS).len()
    }
}
