//! The join table for sparse and composite keys.
//!
//! It is built by partitions, each small enough for the cache, so that no two threads write to one
//! line and no insert waits for memory. A bucket is a cache line that holds keys with their first
//! rows, as in the table of groups. So a probe is one miss, which is prefetched, and one SIMD compare.
//!
//! Beside the buckets is a directory with a 16-bit Bloom filter, the tag, for each. It is a 32nd of
//! their size and so stays in the cache, and most keys that are absent never touch a bucket.

use std::slice::from_ref;
use std::sync::OnceLock;

use bytemuck::Zeroable;

use super::{Chains, Matches};
use crate::bucket::Bucket;
use crate::error::{at_most, part_of};
use crate::hash::WordHasher;
use crate::isa::with_lanes;
use crate::lanes::{Blocks, Lanes};
use crate::memory::exclusive_prefix_sum;
use crate::pool::stretches;
use crate::prefetch::{prefetch, prefetch_to_l2};
use crate::row::NO_ROW;
use crate::{Error, Isa, Pool, Result, Scratch, ScratchMask, filter};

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
    partitions: Vec<OnceLock<Partition>>,
    chains: Chains,
    rows: usize,
}

#[derive(Debug)]
struct Partition {
    buckets: Box<[Bucket]>,
    /// For each bucket, the bits of every key that belongs there.
    tags: Box<[u16]>,
}

/// Some build rows in the order of their partitions, from [`HashTable::scatter`].
#[derive(Debug)]
pub struct Scattered {
    /// That of their table, whose seed chose their partitions.
    hasher: WordHasher,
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
        let filled = pool.map(rows, 0..table.partitions(), |at| table.fill(isa, at, &parts))?;
        filled.into_iter().collect::<Result<()>>().map(|()| table)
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
        let buckets = Bucket::needed(rows).saturating_mul(size_of::<Bucket>() + size_of::<u16>());
        buckets.saturating_add(rows.saturating_mul(size_of::<u32>()))
    }

    /// How many partitions there are.
    pub fn partitions(&self) -> usize {
        self.partitions.len()
    }

    /// Orders the rows from `first_row` on, which have these keys, by their partitions.
    pub fn scatter(&self, isa: Isa, keys: &[u64], first_row: usize) -> Result<Scattered> {
        at_most("the number of build rows", first_row.saturating_add(keys.len()), self.rows)?;
        let (hasher, count) = (self.hasher, self.partitions.len());
        let partitions = with_lanes!(isa, |_| Scratch::from(isa)
            .temporary(keys.iter().map(move |key| place(hasher.hash(*key), count).0 as u16)));
        // Each partition's cursor lies one place late, and so ends as the next one's start.
        let mut starts = vec![0_u32; count + 1];
        partitions.iter().for_each(|partition| starts[usize::from(*partition) + 1] += 1);
        exclusive_prefix_sum(&mut starts);
        let (mut moved, mut rows) = (vec![0; keys.len()], vec![0; keys.len()]);
        for ((key, partition), row) in keys.iter().zip(&*partitions).zip(first_row as u32..) {
            let next = &mut starts[usize::from(*partition) + 1];
            (moved[*next as usize], rows[*next as usize]) = (*key, row);
            *next += 1;
        }
        Ok(Scattered { hasher, keys: moved, rows, starts })
    }

    /// Builds one partition from all of the table's scattered rows. Threads may fill different ones
    /// at the same time.
    pub fn fill(&self, isa: Isa, partition: usize, parts: &[Scattered]) -> Result<()> {
        let place_of_buckets = part_of(&self.partitions, partition)?;
        if parts.iter().any(|part| part.hasher != self.hasher) {
            return Err(Error::ForeignRows);
        }
        // Inserting the rows again would change the links of the filled partition.
        if place_of_buckets.get().is_some() {
            return Err(Error::WrittenTwice { part: partition });
        }
        let own =
            |part: &Scattered| part.starts[partition] as usize..part.starts[partition + 1] as usize;
        let rows: usize = parts.iter().map(|part| own(part).len()).sum();
        // A key that repeats takes one slot, so a partition that it swells starts smaller, and grows.
        let mut room = rows.min(2 * self.rows.div_ceil(self.partitions.len()));
        let filled = loop {
            let count = Bucket::needed(room);
            let mut filled = Partition {
                buckets: vec![Bucket::zeroed(); count].into(),
                tags: vec![0; count].into(),
            };
            let mut free = room;
            let fits = parts.iter().all(|part| {
                let (keys, rows) = (&part.keys[own(part)], &part.rows[own(part)]);
                with_lanes!(isa, |lanes| self.insert(lanes, &mut filled, keys, rows, &mut free))
            });
            if fits {
                break filled;
            }
            room = rows;
        };
        place_of_buckets.set(filled).map_err(|_| Error::WrittenTwice { part: partition })
    }

    /// Says whether there were no more new keys than `free` allows.
    #[inline(always)]
    fn insert(
        &self,
        lanes: impl Lanes,
        Partition { buckets, tags }: &mut Partition,
        keys: &[u64],
        rows: &[u32],
        free: &mut usize,
    ) -> bool {
        for (key, row) in keys.iter().zip(rows) {
            let hash = self.hasher.hash(*key);
            let mut at = Bucket::home(place(hash, self.partitions.len()).1, buckets.len());
            tags[at] |= tag(hash);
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

    /// Finds the matches of a batch of keys, once every partition is filled.
    pub fn probe<'a>(
        &self,
        scratch: impl Into<Scratch<'a>>,
        keys: &[u64],
        matches: &mut Matches,
    ) -> Result<()> {
        self.probe_in(scratch.into(), keys, matches)
    }

    fn probe_in(&self, scratch: Scratch<'_>, keys: &[u64], matches: &mut Matches) -> Result<()> {
        if let Some(partition) = self.partitions.iter().position(|it| it.get().is_none()) {
            return Err(Error::Unfilled { partition });
        }
        let partitions = self
            .partitions
            .iter()
            .map(|it| it.get().map(|it| (&it.buckets[..], &it.tags[..])).unwrap_or_default());
        let (partitions, hasher) = (&scratch.temporary(partitions)[..], self.hasher);
        let uses_tags = !matches.mostly_hit();
        with_lanes!(scratch.isa, |lanes| {
            let hashes = &scratch.temporary(keys.iter().map(move |key| hasher.hash(*key)))[..];
            let mut rows = scratch.buffer((0..keys.len()).map(|row| row as u32));
            if uses_tags {
                rows = filter::compact_in(
                    scratch,
                    &rows,
                    &likely(lanes, scratch, partitions, hashes),
                )?;
            }
            let homes = scratch.temporary(rows.iter().map(
                #[inline(always)]
                |row| {
                    let (partition, rest) = place(hashes[*row as usize], partitions.len());
                    let buckets = partitions[partition].0;
                    &buckets[Bucket::home(rest, buckets.len())]
                },
            ));
            let (rows, homes) = (&rows[..], &homes[..]);
            homes.iter().take(ROWS_TO_L2).for_each(|home| prefetch_to_l2(from_ref(*home), 0));
            // SAFETY: the list has only rows of the batch.
            unsafe {
                matches.start_among(
                    (keys.len(), rows.len()),
                    #[inline(always)]
                    |at| {
                        if let Some(far) = homes.get(at + ROWS_TO_L2) {
                            prefetch_to_l2(from_ref(*far), 0);
                            prefetch(from_ref(homes[at + ROWS_TO_L1]), 0);
                        }
                        let (row, home) = (rows[at] as usize, homes[at]);
                        let first = home.find_or(lanes, keys[row], NO_ROW);
                        // One branch, which is seldom taken whether keys hit or miss.
                        if (first == NO_ROW) & home.has_overflowed() {
                            return (
                                rows[at],
                                overflowed(lanes, partitions, hashes[row], keys[row]),
                            );
                        }
                        (rows[at], first)
                    },
                )
            }
        })
    }

    /// The links between rows of one key.
    pub fn chains(&self) -> &Chains {
        &self.chains
    }
}

/// The buckets and the tags of each partition.
type Partitions<'a> = &'a [(&'a [Bucket], &'a [u16])];

/// Three of a tag's bits. With 2.5 keys to a tag, about one absent key in 15 passes.
#[inline(always)]
fn tag(hash: u64) -> u16 {
    let bit = |shift: u32| 1_u32 << (hash as u32 >> shift & 15);
    (bit(20) | bit(24) | bit(28)) as u16
}

/// The rows whose tags have their keys' bits.
#[inline(always)]
fn likely<'a>(
    lanes: impl Lanes,
    scratch: Scratch<'a>,
    partitions: Partitions<'_>,
    hashes: &[u64],
) -> ScratchMask<'a> {
    let places = scratch.temporary(hashes.iter().map(
        #[inline(always)]
        |hash| {
            let (partition, rest) = place(*hash, partitions.len());
            let tags = partitions[partition].1;
            &tags[Bucket::home(rest, tags.len())]
        },
    ));
    let found = scratch.temporary(places.iter().enumerate().map(
        #[inline(always)]
        |(row, tag)| {
            places.get(row + ROWS_TO_L2).inspect(|far| prefetch(from_ref(**far), 0));
            **tag
        },
    ));
    let (mut mask, hashes, found) =
        (scratch.mask(hashes.len()), Blocks::new(hashes), Blocks::new(&found));
    mask.refine(
        lanes,
        #[inline(always)]
        |block, _| {
            let (hashes, found) = (hashes.get(block), found.get(block));
            lanes.mask_where(
                #[inline(always)]
                |row| tag(hashes[row]) & !found[row] == 0,
            )
        },
    );
    mask
}

#[inline(always)]
fn overflowed(lanes: impl Lanes, partitions: Partitions<'_>, hash: u64, key: u64) -> u32 {
    let (partition, rest) = place(hash, partitions.len());
    let buckets = partitions[partition].0;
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
