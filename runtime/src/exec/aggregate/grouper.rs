//! From key columns to a group id for each row.

use std::hash::BuildHasher;

use arrow_row::{Row, Rows};
use foldhash::quality::RandomState;
use hashbrown::HashTable;
use sigla_kernels::aggregate::{GroupTable, Strategy};
use sigla_kernels::{Codes, Indices, Isa, filter};

use super::dense::Dense;
use super::followers::Follower;
use super::states::bytes_of;
use crate::Result;
use crate::exec::Context;
use crate::exec::keys::{Packer, RowEncoder};
use crate::exec::layout::{Field, Layout};
use crate::vector::{Domain, Vector};

/// The groups of a domain this small stay in the L2 cache, however many keys make it.
const CACHED_DOMAIN: usize = 1 << 16;

/// Numbers one thread's groups.
#[derive(Clone)]
pub(super) enum Grouper {
    Dense(Dense),
    Packed(Packer, GroupTable),
    Wide(RowEncoder, RowTable),
}

impl Grouper {
    /// Each group's accumulators take about `group_bytes`.
    pub fn new(keys: &Layout, group_bytes: usize, context: Context<'_>) -> Result<Self> {
        if let Some(domains) = domains(keys) {
            if let Some(dense) = Dense::new(context.isa, &domains, Vec::new())
                .filter(|dense| dense.is_affordable(keys.rows, group_bytes, context))
            {
                return Ok(Self::Dense(dense));
            }
            if let Some(packer) = Packer::new(context.isa, &domains, Domain::size) {
                return Ok(Self::Packed(packer, GroupTable::default()));
            }
        }
        let encoder = RowEncoder::ascending(context.isa, keys.fields())?;
        let table = RowTable::new(encoder.no_rows(), RandomState::default());
        Ok(Self::Wide(encoder, table))
    }

    /// A grouper that leaves out the keys that follow from others in `sample`, if that gains.
    pub fn with_followers(
        keys: &Layout,
        sample: &[&Vector],
        group_bytes: usize,
        context: Context<'_>,
    ) -> Result<Option<Self>> {
        let is_large = |domains: &Vec<Domain>| {
            domains.iter().map(Domain::size).fold(1, usize::saturating_mul) > CACHED_DOMAIN
        };
        let Some(domains) = domains(keys).filter(is_large) else { return Ok(None) };
        let followers = Follower::find(context.isa, &domains, sample, sample[0].len())?;
        Ok(Dense::new(context.isa, &domains, followers)
            .filter(|dense| !dense.followers.is_empty())
            .filter(|dense| dense.is_affordable(keys.rows, group_bytes, context))
            .map(Self::Dense))
    }

    pub fn followers(&mut self) -> &mut [Follower] {
        match self {
            Self::Dense(dense) => &mut dense.followers,
            Self::Packed(..) | Self::Wide(..) => &mut [],
        }
    }

    /// Each of the `rows` rows' group id, in `ids` or borrowed from the keys.
    pub fn assign<'a>(
        &'a mut self,
        isa: Isa,
        keys: &[&'a Vector],
        rows: usize,
        ids: &'a mut Indices,
    ) -> Result<Codes<'a>> {
        match self {
            Self::Dense(dense) => return dense.assign(isa, keys, rows, ids),
            Self::Packed(packer, table) => {
                table.assign(isa, packer.pack(keys.iter().copied())?, ids)?
            }
            Self::Wide(encoder, table) => {
                let (rows, hasher) = (encoder.encode(keys.iter().copied())?, table.hasher.clone());
                *ids =
                    table.assign(isa, rows.iter().map(|row| (hasher.hash_one(row.data()), row)))?;
            }
        }
        Ok(ids.codes())
    }

    /// Every key of these groups.
    pub fn keys(&self, isa: Isa, groups: &Indices, count: usize) -> Result<Vec<Vector>> {
        match self {
            Self::Dense(dense) => {
                (0..count).map(|key| dense.key(isa, key, groups.as_slice())).collect()
            }
            Self::Packed(packer, table) => {
                let words = filter::lookup(table.keys(), groups.codes())?;
                (0..count).map(|key| packer.unpack(key, &words)).collect()
            }
            Self::Wide(encoder, table) => {
                encoder.decode(groups.codes().iter().map(|group| table.rows.row(group)))
            }
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Dense(_) => 0,
            Self::Packed(_, table) => table.bytes(),
            Self::Wide(_, table) => {
                table.rows.size() + bytes_of(&table.hashes) + table.ids.allocation_size()
            }
        }
    }

    pub fn kernel(&self, isa: Isa) -> &'static str {
        match self {
            Self::Dense(dense) if !dense.followers.is_empty() => "dense array of leading keys",
            Self::Dense(dense) => match Strategy::for_counting(isa, dense.size) {
                Strategy::Registers => "registers",
                Strategy::Replicated => "replicated array",
                _ => "dense array",
            },
            Self::Packed(..) => "hash of words",
            Self::Wide(..) => "hash of bytes",
        }
    }

    /// One more than the greatest id so far.
    pub fn groups(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.size,
            Self::Packed(_, table) => table.keys().len(),
            Self::Wide(_, table) => table.hashes.len(),
        }
    }
}

fn domains(keys: &Layout) -> Option<Vec<Domain>> {
    let domain = |field: &Field| field.domain.clone().filter(|_| !field.data_type().is_nested());
    keys.fields().iter().map(domain).collect()
}

/// Numbers keys of any width, by their bytes.
#[derive(Clone)]
pub(super) struct RowTable {
    /// The same in every thread's table, so that their hashes can be compared.
    pub hasher: RandomState,
    pub rows: Rows,
    pub hashes: Vec<u64>,
    ids: HashTable<u32>,
}

impl RowTable {
    pub fn new(no_rows: Rows, hasher: RandomState) -> Self {
        Self { hasher, rows: no_rows, hashes: Vec::new(), ids: HashTable::new() }
    }

    pub fn assign<'a>(
        &mut self,
        isa: Isa,
        keys: impl Iterator<Item = (u64, Row<'a>)>,
    ) -> Result<Indices> {
        let Self { rows, hashes, ids, .. } = self;
        let found = keys.map(|(hash, row)| {
            let entry =
                ids.entry(hash, |id| rows.row(*id as usize) == row, |id| hashes[*id as usize]);
            if let hashbrown::hash_table::Entry::Occupied(known) = entry {
                return *known.get();
            }
            let id = *entry.insert(hashes.len() as u32).get();
            rows.push(row);
            hashes.push(hash);
            id
        });
        let found = found.collect();
        Ok(Indices::new(isa, found, self.hashes.len())?)
    }
}
