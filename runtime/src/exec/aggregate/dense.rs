//! Group ids that are mixed-radix numbers of the keys' codes, and so need no table.

use std::borrow::Cow;

use itertools::Itertools;
use sigla_kernels::aggregate::append_digit;
use sigla_kernels::{CodeBuffer, Codes, Isa};

use super::followers::Follower;
use super::numbering::Numbering;
use crate::Result;
use crate::exec::Context;
use crate::kernel::Kernel;
use crate::vector::{Domain, Vector};

/// A domain this small is always dense.
const SMALL_DOMAIN: usize = 1 << 12;
/// The groups of a domain this small stay in the L2 cache, however many keys make it.
const CACHED_DOMAIN: usize = 1 << 16;
/// No larger one is: at 12 bytes or so for each group, this is 400 MB for each thread.
const LARGEST_DOMAIN: usize = 1 << 25;
/// Clearing and scanning this many slots costs about as much as hashing one row saves.
const SLOTS_PER_ROW: usize = 4;

#[derive(Clone)]
pub(super) struct Dense {
    /// The most significant first.
    digits: Vec<Digit>,
    pub followers: Vec<Follower>,
    pub size: usize,
    /// The last batch's ids, unless they were a column's own codes.
    ids: Option<CodeBuffer>,
}

#[derive(Clone)]
struct Digit {
    key: usize,
    numbering: Numbering,
}

impl Dense {
    /// Suits itself to `sample`, a batch's keys, unless that is empty.
    pub fn new(
        domains: &[Domain],
        sample: &[&Vector],
        context: Context<'_>,
    ) -> Result<Option<Self>> {
        let isa = context.isa;
        let is_large =
            domains.iter().map(Domain::size).fold(1, usize::saturating_mul) > CACHED_DOMAIN;
        let seeks_followers = context.leash.forced().has(Kernel::LeadingKeys)
            || is_large && context.allows(Kernel::LeadingKeys);
        let followers = match sample.first() {
            Some(first) if seeks_followers => Follower::find(isa, domains, sample, first.len())?,
            _ => Vec::new(),
        };
        let leads = |key: &usize| followers.iter().all(|follower| follower.key != *key);
        // A key that mostly follows from another has fewer values. With such keys first, the ids
        // that occur lie together and take few cache lines.
        let keys = (0..domains.len()).filter(leads).sorted_by_key(|key| domains[*key].size());
        let Some(size) =
            keys.clone().try_fold(1_usize, |size, key| size.checked_mul(domains[key].size()))
        else {
            return Ok(None);
        };
        let digit = |key| {
            Ok(Digit {
                key,
                numbering: Numbering::new(isa, &domains[key], sample.get(key).copied())?,
            })
        };
        Ok(Some(Self {
            digits: keys.map(digit).collect::<Result<_>>()?,
            followers,
            size,
            ids: None,
        }))
    }

    /// Whether a sample has shaped it.
    pub fn is_suited(&self) -> bool {
        !self.followers.is_empty() || self.digits.iter().any(|digit| digit.numbering.is_anchored())
    }

    pub fn is_affordable(&self, rows: usize, group_bytes: usize, context: Context<'_>) -> bool {
        let threads = context.threads.count();
        if !context.allows(Kernel::DenseArray) {
            // With no keys there is nothing to hash.
            return self.digits.is_empty();
        }
        let rows = if context.leash.forced().has(Kernel::DenseArray) {
            rows.max(CACHED_DOMAIN * threads)
        } else {
            rows
        };
        self.size <= SMALL_DOMAIN
            || self.size <= LARGEST_DOMAIN.min(rows.saturating_mul(SLOTS_PER_ROW) / threads)
                && context.could_reserve(self.size * group_bytes * threads)
    }

    pub fn assign<'a>(
        &'a mut self,
        isa: Isa,
        keys: &[&'a Vector],
        rows: usize,
    ) -> Result<Codes<'a>> {
        let constant = self.digits.partition_point(|digit| digit.numbering.size() == 1);
        let Some((first, others)) = self.digits[constant..].split_first_mut() else {
            self.ids.take_if(|zeros| zeros.codes().len() < rows);
            let zeros = self.ids.take().map_or_else(|| CodeBuffer::repeat(0, rows), Ok)?;
            return Ok(self.ids.insert(zeros).codes().slice(0..rows));
        };
        let mut ids = first.numbering.numbers(isa, keys[first.key])?;
        let mut size = first.numbering.size();
        for Digit { key, numbering } in others {
            let digit = numbering.numbers(isa, keys[*key])?;
            let digit = digit.codes().with_bound(isa, numbering.size())?;
            ids = Cow::Owned(append_digit(isa, ids.codes().with_bound(isa, size)?, digit)?);
            size *= numbering.size();
        }
        let ids = match ids {
            Cow::Borrowed(codes) => codes,
            Cow::Owned(codes) => self.ids.insert(codes),
        };
        Ok(ids.codes().with_bound(isa, size)?)
    }

    /// One key of these groups.
    pub fn key(&self, isa: Isa, key: usize, ids: &[u32]) -> Result<Vector> {
        let follower = self.followers.iter().find(|follower| follower.key == key);
        let key = follower.map_or(key, |follower| follower.leader);
        let place = self.digits.iter().position(|digit| digit.key == key).unwrap_or_default();
        let stride = self.digits[place + 1..]
            .iter()
            .map(|digit| digit.numbering.size() as u32)
            .product::<u32>();
        let numbering = &self.digits[place].numbering;
        let codes = ids.iter().map(|id| numbering.code(id / stride % numbering.size() as u32));
        match follower {
            Some(follower) => {
                follower.domain.vector_of_words(isa, codes.map(|code| follower.code(code).into()))
            }
            None => numbering.domain.vector_of_words(isa, codes.map(u64::from)),
        }
    }
}
