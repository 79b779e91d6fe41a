//! From a primary key to the id of its row.
//!
//! A key is given as a function from the number of one of its parts to that part's value, so that
//! it is never copied out of a row, a batch or a list of parameters.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Range;

use arrow_schema::DataType;
use foldhash::quality::RandomState;
use itertools::Itertools;
use sigla_kernels::Isa;
use sigla_kernels::probe::{HashIndex, KeyIndex, NO_ROW};
use sigla_planner::TableDefinition;

use super::budget::{Budget, Charge};
use super::store::{RowId, Store};
use crate::Result;
use crate::exec::Control;
use crate::vector::{Integers, ValueRef};

#[derive(Debug)]
pub(super) struct Index {
    /// The key's positions in the table.
    columns: Vec<usize>,
    map: Map,
    memory: Charge,
}

/// What an index asks while it grows.
#[derive(Clone, Copy)]
pub(super) struct GrowthLimits<'a> {
    pub budget: &'a Budget,
    pub control: &'a Control,
}

impl GrowthLimits<'_> {
    fn permit(self, memory: &mut Charge) -> impl FnMut(usize) -> Result<()> {
        move |bytes| self.control.check().and_then(|()| self.budget.resize(memory, bytes))
    }
}

#[derive(Debug)]
enum Map {
    /// The key's types fit one word together, so a match needs no look at the row.
    Packed(Vec<PackedPart>, KeyIndex),
    Hashed(RandomState, HashIndex),
}

#[derive(Clone, Debug)]
struct PackedPart {
    least: i128,
    greatest: i128,
    bits: u32,
    is_boolean: bool,
}

impl PackedPart {
    fn of(data_type: &DataType) -> Option<Self> {
        let (least, greatest) = Integers::type_bounds(data_type)?;
        let bits = u128::BITS - greatest.abs_diff(least).leading_zeros();
        Some(Self { least, greatest, bits, is_boolean: *data_type == DataType::Boolean })
    }
}

/// The key as a word, unless it has a part that no row can have.
#[inline(always)]
fn pack<'a>(parts: &[PackedPart], key: impl Fn(usize) -> ValueRef<'a>) -> Option<u64> {
    let mut word = 0_u64;
    for (number, part) in parts.iter().enumerate() {
        let value = match key(number) {
            ValueRef::Integer(value) if !part.is_boolean => value,
            ValueRef::Boolean(value) if part.is_boolean => value.into(),
            _ => return None,
        };
        if !(part.least..=part.greatest).contains(&value) {
            return None;
        }
        // Adding the signed value keeps keys dense across zero.
        word = word.wrapping_shl(part.bits).wrapping_add(value as u64);
    }
    Some(word)
}

#[inline]
fn hash<'a>(seed: &RandomState, parts: usize, key: impl Fn(usize) -> ValueRef<'a>) -> u64 {
    let mut hasher = seed.build_hasher();
    for number in 0..parts {
        match key(number) {
            ValueRef::Boolean(value) => value.hash(&mut hasher),
            ValueRef::Integer(value) => value.hash(&mut hasher),
            ValueRef::String(value) => value.hash(&mut hasher),
            _ => {}
        }
    }
    hasher.finish()
}

#[inline]
fn has_key<'a>(
    columns: &[usize],
    store: &Store,
    id: RowId,
    key: impl Fn(usize) -> ValueRef<'a>,
) -> bool {
    let row = store.row(id);
    columns.iter().enumerate().all(|(number, column)| row.value(*column) == key(number))
}

impl Index {
    /// An empty index, if the table has a key.
    pub fn new(isa: Isa, table: &TableDefinition, budget: &Budget) -> Option<Self> {
        let columns = table.primary_key.clone();
        let types = columns.iter().map(|column| table.schema.field(*column).data_type());
        let map = match types.map(PackedPart::of).collect::<Option<Vec<_>>>() {
            Some(parts) if parts.is_empty() => return None,
            Some(parts) if parts.iter().map(|part| part.bits).sum::<u32>() <= u64::BITS => {
                Map::Packed(parts, KeyIndex::new(isa))
            }
            _ => Map::Hashed(RandomState::default(), HashIndex::new(isa)),
        };
        Some(Self { columns, map, memory: budget.nothing() })
    }

    /// The key's row, whose cells in the `wanted` columns are then on their way to the cache.
    #[inline(always)]
    pub fn find<'a>(
        &self,
        store: &Store,
        key: impl Fn(usize) -> ValueRef<'a>,
        wanted: &[usize],
    ) -> Option<RowId> {
        match &self.map {
            Map::Packed(parts, map) => {
                let id = map.get(pack(
                    parts,
                    #[inline(always)]
                    |part| key(part).as_key(),
                )?)?;
                store.row(id).prefetch(wanted);
                Some(id)
            }
            Map::Hashed(seed, map) => {
                let key = |part| key(part).as_key();
                map.get(hash(seed, self.columns.len(), key), |id| {
                    // A candidate is nearly always the row, so its cells do not wait for the comparison.
                    store.row(id).prefetch(&self.columns);
                    store.row(id).prefetch(wanted);
                    has_key(&self.columns, store, id, key)
                })
            }
        }
    }

    /// The row of each of `count` keys. `key` takes the number of a key, and that of a part.
    pub fn find_all<'a>(
        &self,
        store: &Store,
        count: usize,
        key: impl Fn(usize, usize) -> ValueRef<'a>,
    ) -> Result<Vec<Option<RowId>>> {
        let (mut ids, key) = (vec![NO_ROW; count], |number, part| key(number, part).as_key());
        let found = |id: RowId| (id != NO_ROW).then_some(id);
        match &self.map {
            Map::Packed(parts, map) => {
                let words = (0..count).map(|n| pack(parts, |part| key(n, part))).collect_vec();
                map.get_batch(&words.iter().map(|word| word.unwrap_or(0)).collect_vec(), &mut ids)?;
                Ok(words.iter().zip(ids).map(|(word, id)| word.and(found(id))).collect())
            }
            Map::Hashed(seed, map) => {
                let hashes =
                    (0..count).map(|n| hash(seed, self.columns.len(), |part| key(n, part)));
                let hashes = hashes.collect_vec();
                // All candidates' keys are asked for before the first is compared.
                map.get_batch(&hashes, &mut ids, |_, id| {
                    store.row(id).prefetch(&self.columns);
                    true
                })?;
                for (n, id) in ids.iter_mut().enumerate().filter(|(_, id)| **id != NO_ROW) {
                    let is_it = |id| has_key(&self.columns, store, id, |part| key(n, part));
                    if !is_it(*id) {
                        *id = map.get(hashes[n], is_it).unwrap_or(NO_ROW);
                    }
                }
                Ok(ids.into_iter().map(found).collect())
            }
        }
    }

    /// A copy with room for `more` new keys.
    pub fn copy(&self, more: usize, limits: GrowthLimits) -> Result<Self> {
        let mut memory = limits.budget.nothing();
        let map = {
            let permit = &mut limits.permit(&mut memory);
            match &self.map {
                Map::Packed(parts, map) => {
                    Map::Packed(parts.clone(), map.copy_within(more, permit)?)
                }
                Map::Hashed(seed, map) => Map::Hashed(seed.clone(), map.copy_within(more, permit)?),
            }
        };
        Ok(Self { columns: self.columns.clone(), map, memory })
    }

    pub fn reserve(&mut self, more: usize, limits: GrowthLimits) -> Result<()> {
        let permit = &mut limits.permit(&mut self.memory);
        match &mut self.map {
            Map::Packed(_, map) => map.reserve_within(more, permit),
            Map::Hashed(_, map) => map.reserve_within(more, permit),
        }
    }

    /// Gives back what growing took beyond the index's new size.
    pub fn settle(&mut self) {
        let bytes = self.bytes();
        self.memory.shrink_to(bytes);
    }

    /// Asks for what linking a later one of `ids` will read, for a loop that has come to `id`.
    #[inline]
    pub fn prefetch_after(&self, store: &Store, id: RowId, ids: &Range<RowId>) {
        /// Each link misses the cache. This many are asked for ahead, so that their misses overlap.
        const ROWS_AHEAD: RowId = 12;
        if ids.end - id <= ROWS_AHEAD {
            return;
        }
        let key = |part: usize| store.row(id + ROWS_AHEAD).value(self.columns[part]);
        match &self.map {
            Map::Packed(parts, map) => map.prefetch(|| pack(parts, key).unwrap_or(0)),
            Map::Hashed(seed, map) => map.prefetch(hash(seed, self.columns.len(), key)),
        }
    }

    /// Points the row's key at the row, and gives the row that had that key.
    pub fn link(
        &mut self,
        store: &Store,
        id: RowId,
        limits: GrowthLimits,
    ) -> Result<Option<RowId>> {
        let permit = &mut limits.permit(&mut self.memory);
        let (row, columns) = (store.row(id), &self.columns);
        let key = |part: usize| row.value(columns[part]);
        Ok(match &mut self.map {
            Map::Packed(parts, map) => {
                // Arrow does not check a decimal against its precision.
                let beyond = || crate::Error::value("a key has more digits than its type allows");
                map.insert_within(pack(parts, key).ok_or_else(beyond)?, id, permit)?
            }
            Map::Hashed(seed, map) => {
                let has_key = |other| has_key(columns, store, other, key);
                map.insert_within(hash(seed, columns.len(), key), id, has_key, permit)?
            }
        })
    }

    /// Forgets the key of a live row, and says whether it was still linked.
    pub fn unlink(&mut self, store: &Store, id: RowId) -> bool {
        let (row, columns) = (store.row(id), &self.columns);
        let key = |part: usize| row.value(columns[part]);
        match &mut self.map {
            Map::Packed(parts, map) => pack(parts, key).and_then(|word| map.remove(word)),
            Map::Hashed(seed, map) => {
                map.remove(hash(seed, columns.len(), key), |other| other == id)
            }
        }
        .is_some()
    }

    pub fn is_empty(&self) -> bool {
        match &self.map {
            Map::Packed(_, map) => map.is_empty(),
            Map::Hashed(_, map) => map.is_empty(),
        }
    }

    pub fn bytes(&self) -> usize {
        match &self.map {
            Map::Packed(_, map) => map.bytes(),
            Map::Hashed(_, map) => map.bytes(),
        }
    }
}
