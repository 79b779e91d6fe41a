//! From key columns to a group id for each row.

use std::borrow::Cow;
use std::hash::BuildHasher;

use arrow_row::{Row, Rows};
use foldhash::quality::RandomState;
use hashbrown::HashTable;
use itertools::Itertools;
use sigla_kernels::aggregate::{GroupTable, Strategy};
use sigla_kernels::{CodeBuffer, Codes, Indices, Isa, filter};

use super::states::bytes_of;
use crate::Result;
use crate::exec::Context;
use crate::exec::keys::{Packer, RowEncoder};
use crate::exec::layout::Layout;
use crate::vector::{Domain, Translator, Vector};

/// A domain this small is always dense.
const SMALL_DOMAIN: usize = 1 << 12;
/// No larger one is: at 12 bytes or so for each group, this is 400 MB for each thread.
const LARGEST_DOMAIN: usize = 1 << 25;
/// Clearing and scanning this many slots costs about as much as hashing one row saves.
const SLOTS_PER_ROW: usize = 4;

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
        let domains: Option<Vec<Domain>> = keys
            .fields()
            .iter()
            .map(|field| field.domain.clone().filter(|_| !field.data_type().is_nested()))
            .collect();
        if let Some(domains) = domains {
            let affordable = (keys.rows.saturating_mul(SLOTS_PER_ROW) / context.threads.count())
                .clamp(SMALL_DOMAIN, LARGEST_DOMAIN);
            let all_threads = |dense: &Dense| dense.size * group_bytes * context.threads.count();
            let is_granted = |dense: &Dense| {
                dense.size <= SMALL_DOMAIN || context.could_reserve(all_threads(dense))
            };
            if let Some(dense) = Dense::new(context.isa, &domains)
                .filter(|dense| dense.size <= affordable && is_granted(dense))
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

/// Group ids that are mixed-radix numbers of the keys' codes, and so need no table.
#[derive(Clone)]
pub(super) struct Dense {
    /// The most significant first.
    digits: Vec<Digit>,
    size: usize,
    /// The ids, if they are one column's translated codes.
    only_digit: Option<CodeBuffer>,
}

#[derive(Clone)]
struct Digit {
    key: usize,
    domain: Domain,
    translator: Translator,
}

impl Dense {
    fn new(isa: Isa, domains: &[Domain]) -> Option<Self> {
        let size =
            domains.iter().try_fold(1_usize, |size, domain| size.checked_mul(domain.size()))?;
        let digits = domains.iter().enumerate().map(|(key, domain)| Digit {
            key,
            domain: domain.clone(),
            translator: Translator::new(isa, &domain.dictionary),
        });
        // A key that follows from another, as a nation does from a city, has fewer values. With such
        // keys first, the ids that occur lie together and take few cache lines.
        let digits = digits.sorted_by_key(|digit| digit.domain.size()).collect();
        Some(Self { digits, size, only_digit: None })
    }

    fn assign<'a>(
        &'a mut self,
        isa: Isa,
        keys: &[&'a Vector],
        rows: usize,
        ids: &'a mut Indices,
    ) -> Result<Codes<'a>> {
        let constant = self.digits.partition_point(|digit| digit.domain.size() == 1);
        match &mut self.digits[constant..] {
            [] => {
                self.only_digit.take_if(|zeros| zeros.codes().len() < rows);
                let zeros =
                    self.only_digit.take().map_or_else(|| CodeBuffer::repeat(0, rows), Ok)?;
                Ok(self.only_digit.insert(zeros).codes().slice(0..rows))
            }
            [only] => {
                let codes = match only.translator.codes(keys[only.key])? {
                    Cow::Borrowed(codes) => codes,
                    Cow::Owned(codes) => self.only_digit.insert(codes),
                };
                Ok(codes.codes().with_bound(isa, self.size)?)
            }
            digits => {
                for (place, digit) in digits.iter_mut().enumerate() {
                    let codes = digit.translator.codes(keys[digit.key])?;
                    let codes = codes.codes().with_bound(isa, digit.domain.size())?;
                    if place == 0 {
                        ids.start_digits(isa, codes)
                    } else {
                        ids.push_digit(isa, codes)?
                    }
                }
                Ok(ids.codes())
            }
        }
    }

    /// One key of these groups.
    pub fn key(&self, isa: Isa, key: usize, ids: &[u32]) -> Result<Vector> {
        let place = self.digits.iter().position(|digit| digit.key == key).unwrap_or_default();
        let stride = self.digits[place + 1..]
            .iter()
            .map(|digit| digit.domain.size() as u32)
            .product::<u32>();
        let (domain, radix) = (&self.digits[place].domain, self.digits[place].domain.size() as u32);
        domain.vector_of_words(isa, ids.iter().map(|id| u64::from(id / stride % radix)))
    }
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
