//! The join table for sparse and composite keys.
//!
//! It is built by partitions, each small enough for the cache, so that no two threads write to one
//! line and no insert waits for memory. A bucket is a cache line that holds keys with their first
//! rows, as in the table of groups. So a probe is one miss, which is prefetched, and one SIMD compare.

use std::sync::OnceLock;

use bytemuck::Zeroable;

use super::{Chains, Matches};
use crate::bucket::Bucket;
use crate::error::{covers, fits_u32};
use crate::hash::WordHasher;
use crate::isa::with_lanes;
use crate::lanes::Lanes;
use crate::memory::{prefetch, prefetch_to_l2};
use crate::pool::stretches;
use crate::row::NO_ROW;
use crate::{Isa, Pool, Result, Scratch};

/// The buckets of so many rows take about 400 KB.
const PARTITION_ROWS: usize = 1 << 14;
/// With more, scattering the rows would miss the cache.
const MOST_PARTITIONS: usize = 1 << 10;
/// A line is fetched in two steps, since the L2 cache can wait for more lines than the L1.
const ROWS_TO_L2: usize = 64;
const ROWS_TO_L1: usize = 8;

/// Finds the build rows that have a key.
#[derive(Debug)]
pub struct HashTable {
    hasher: WordHasher,
    /// Each has a bucket that is not full. A key that finds its own full goes to the next.
    partitions: Vec<OnceLock<Box<[Bucket]>>>,
    chains: Chains,
    rows: usize,
}

/// Some build rows in the order of their partitions, from [`HashTable::scatter`].
#[derive(Debug)]
pub struct Scattered {
    keys: Vec<u64>,
    rows: Vec<u32>,
    /// Where each partition starts, and then where the last one ends.
    starts: Vec<u32>,
}

impl HashTable {
    /// A table of build rows with these keys.
    pub fn new(isa: Isa, pool: &dyn Pool, keys: Vec<u64>) -> Result<Self> {
        let (table, rows) = (Self::empty(keys.len())?, keys.len());
        let parts = stretches(rows, pool.part_len());
        let parts =
            pool.map(rows, parts, |rows| table.scatter(isa, &keys[rows.clone()], rows.start))?;
        let parts: Vec<_> = parts.into_iter().collect::<Result<_>>()?;
        pool.map(rows, 0..table.partitions(), |partition| table.fill(isa, partition, &parts))?;
        Ok(table)
    }

    /// A table for `rows` rows. A caller with threads of its own then [scatters](Self::scatter) all
    /// the rows, and [fills](Self::fill) each partition.
    pub fn empty(rows: usize) -> Result<Self> {
        let partitions = rows.div_ceil(PARTITION_ROWS).clamp(1, MOST_PARTITIONS);
        Ok(Self {
            hasher: WordHasher::random(),
            partitions: (0..partitions).map(|_| OnceLock::new()).collect(),
            chains: Chains::new(rows)?,
            rows,
        })
    }

    /// The most memory that a table of this many rows takes, once its scattered rows are dropped.
    pub fn bytes_for(rows: usize) -> usize {
        let buckets = Bucket::needed(rows).saturating_mul(size_of::<Bucket>());
        buckets.saturating_add(rows.saturating_mul(size_of::<u32>()))
    }

    /// How many partitions there are.
    pub fn partitions(&self) -> usize {
        self.partitions.len()
    }

    /// Orders the rows from `first_row` on, which have these keys, by their partitions.
    pub fn scatter(&self, isa: Isa, keys: &[u64], first_row: usize) -> Result<Scattered> {
        covers(self.rows, first_row.saturating_add(keys.len()))?;
        fits_u32("a join's build side", keys.len())?;
        let (hasher, count) = (self.hasher, self.partitions.len());
        let partitions = with_lanes!(isa, |_| Scratch::from(isa)
            .temporary(keys.iter().map(move |key| place(hasher.hash(*key), count).0 as u16)));
        let mut starts = vec![0_u32; count + 2];
        partitions.iter().for_each(|partition| starts[usize::from(*partition) + 2] += 1);
        (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let (mut moved, mut rows) = (vec![0; keys.len()], vec![0; keys.len()]);
        for ((key, partition), row) in keys.iter().zip(&*partitions).zip(first_row as u32..) {
            let next = &mut starts[usize::from(*partition) + 1];
            (moved[*next as usize], rows[*next as usize]) = (*key, row);
            *next += 1;
        }
        starts.pop();
        Ok(Scattered { keys: moved, rows, starts })
    }

    /// Builds one partition from all of the table's scattered rows. Threads may fill different ones
    /// at the same time.
    pub fn fill(&self, isa: Isa, partition: usize, parts: &[Scattered]) {
        let Some(place_of_buckets) = self.partitions.get(partition) else { return };
        let own = |part: &Scattered| match part.starts.get(partition..partition + 2) {
            Some([start, end]) => *start as usize..*end as usize,
            _ => 0..0,
        };
        let rows: usize = parts.iter().map(|part| own(part).len()).sum();
        // A key that repeats takes one slot, so a partition that it swells starts smaller, and grows.
        let mut room = rows.min(2 * self.rows.div_ceil(self.partitions.len()));
        let buckets = loop {
            let mut buckets = vec![Bucket::zeroed(); Bucket::needed(room)].into_boxed_slice();
            let mut free = room;
            let fits = parts.iter().all(|part| {
                let (keys, rows) = (&part.keys[own(part)], &part.rows[own(part)]);
                with_lanes!(isa, |lanes| self.insert(lanes, &mut buckets, keys, rows, &mut free))
            });
            if fits {
                break buckets;
            }
            room = rows;
        };
        place_of_buckets.get_or_init(|| buckets);
    }

    /// Says whether there were no more new keys than `free` allows.
    #[inline(always)]
    fn insert(
        &self,
        lanes: impl Lanes,
        buckets: &mut [Bucket],
        keys: &[u64],
        rows: &[u32],
        free: &mut usize,
    ) -> bool {
        for (key, row) in keys.iter().zip(rows) {
            let mut at =
                Bucket::home(place(self.hasher.hash(*key), self.partitions.len()).1, buckets.len());
            loop {
                if let Some(first) = buckets[at].find_mut(lanes, *key) {
                    if (*row as usize) < self.rows {
                        self.chains.links().set(*row as usize, std::mem::replace(first, *row));
                    }
                    break;
                }
                if *free == 0 {
                    return false;
                }
                if buckets[at].push(*key, *row) {
                    *free -= 1;
                    break;
                }
                at = Bucket::after(at, buckets.len());
            }
        }
        true
    }

    /// Finds the matches of a batch of keys.
    pub fn probe<'a>(
        &self,
        scratch: impl Into<Scratch<'a>>,
        keys: &[u64],
        matches: &mut Matches,
    ) -> Result<()> {
        self.probe_in(scratch.into(), keys, matches)
    }

    fn probe_in(&self, scratch: Scratch<'_>, keys: &[u64], matches: &mut Matches) -> Result<()> {
        let nothing = [Bucket::zeroed()];
        let partitions = self.partitions.iter().map(|it| it.get().map_or(&nothing[..], |it| it));
        let partitions = &scratch.temporary(partitions)[..];
        let (hasher, count) = (self.hasher, partitions.len());
        with_lanes!(scratch.isa, |lanes| {
            let hashes = scratch.temporary(keys.iter().map(move |key| hasher.hash(*key)));
            let homes = scratch.temporary(hashes.iter().map(
                #[inline(always)]
                |hash| {
                    let (partition, rest) = place(*hash, count);
                    let buckets = partitions[partition];
                    std::slice::from_ref(&buckets[Bucket::home(rest, buckets.len())])
                },
            ));
            let homes = &homes[..];
            homes.iter().take(ROWS_TO_L2).for_each(|home| prefetch_to_l2(home, 0));
            matches.start(
                keys.len(),
                #[inline(always)]
                |row| {
                    if let Some(far) = homes.get(row + ROWS_TO_L2) {
                        prefetch_to_l2(far, 0);
                        prefetch(homes[row + ROWS_TO_L1], 0);
                    }
                    let home = &homes[row][0];
                    let first = home.find_or(lanes, keys[row], NO_ROW);
                    // One branch, which is seldom taken whether keys hit or miss.
                    if (first == NO_ROW) & home.has_overflowed() {
                        return overflowed(lanes, partitions, hashes[row], keys[row]);
                    }
                    first
                },
            )
        })
    }

    /// The links between rows of one key.
    pub fn chains(&self) -> &Chains {
        &self.chains
    }
}

#[inline(always)]
fn overflowed(lanes: impl Lanes, partitions: &[&[Bucket]], hash: u64, key: u64) -> u32 {
    let (partition, rest) = place(hash, partitions.len());
    let buckets = partitions[partition];
    let mut at = Bucket::home(rest, buckets.len());
    loop {
        at = Bucket::after(at, buckets.len());
        match buckets[at].find(lanes, key) {
            Some(row) => return row,
            None if !buckets[at].has_overflowed() => return NO_ROW,
            None => {}
        }
    }
}

/// A hash's partition, and the bits that are left to choose a bucket.
#[inline(always)]
fn place(hash: u64, partitions: usize) -> (usize, u32) {
    let product = (hash >> 32) * partitions as u64;
    ((product >> 32) as usize, product as u32)
}
