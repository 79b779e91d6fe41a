//! Functional dependencies among keys: a city determines its nation.
//!
//! A dependent key splits no group, and yet multiplies the domain. So the first batch is searched for
//! them, and they are left out of the group id. Every later batch is checked, which costs a table
//! lookup for each row, and at the first exception the groups are numbered by all the keys.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Codes, Scratch, filter};

use crate::Result;
use crate::operators::keys::KeyEncoder;
use crate::vector::Vector;

/// The search compares every pair of keys.
const MOST_KEYS: usize = 16;

/// What one batch shows.
#[derive(PartialEq)]
pub(super) enum Outcome {
    Holds,
    Broken,
    /// The batch has a value that the keys' codes lack.
    DoesNotFit,
}

/// A key whose number has been the same for each number of its determinant.
#[derive(Clone)]
pub(super) struct Dependency {
    pub key: usize,
    pub determinant: usize,
    /// The key's bound, which stands for a number that no job has seen.
    unseen: u32,
    /// Its number for each of the determinant's.
    shared: Arc<[AtomicU32]>,
    /// This job's copy, which may lack the latest.
    known: CodeBuffer,
}

impl Dependency {
    /// The keys that depend on others in one batch. None of them is a determinant.
    pub fn find(
        encoder: &mut KeyEncoder,
        sizes: &[usize],
        keys: &[&Vector],
        scratch: Scratch<'_>,
    ) -> Result<Vec<Self>> {
        let (mut determinants, mut found) = (Vec::new(), Vec::new());
        // A batch says little about a key whose values it does not repeat.
        let candidates =
            (0..sizes.len()).filter(|key| (2..=keys[*key].len() / 2).contains(&sizes[*key]));
        'keys: for key in candidates.take(MOST_KEYS).sorted_by_key(|key| sizes[*key]).rev() {
            for determinant in determinants.iter().rev().copied() {
                let (unseen, numbers): (_, usize) = (sizes[key] as u32, sizes[determinant]);
                let shared = (0..numbers).map(|_| AtomicU32::new(unseen)).collect();
                let mut dependency = Self {
                    key,
                    determinant,
                    unseen,
                    shared,
                    known: CodeBuffer::repeat(unseen, numbers)?,
                };
                if dependency.check(encoder, keys, scratch)? == Outcome::Holds {
                    found.push(dependency);
                    continue 'keys;
                }
            }
            determinants.push(key);
        }
        Ok(found)
    }

    /// Whether it still holds, with these rows too.
    pub fn check(
        &mut self,
        encoder: &mut KeyEncoder,
        keys: &[&Vector],
        scratch: Scratch<'_>,
    ) -> Result<Outcome> {
        let isa = scratch.isa;
        let leading = encoder.numbers(scratch, self.determinant, keys[self.determinant])?;
        let Some((leading, own)) =
            leading.zip(encoder.numbers(scratch, self.key, keys[self.key])?)
        else {
            return Ok(Outcome::DoesNotFit);
        };
        let (leading, own) = (leading.codes().with_bound(isa, self.shared.len())?, own.codes());
        let expected = filter::remap(scratch, self.known.codes(), leading)?;
        if expected.codes().as_slice() == own.as_slice() {
            return Ok(Outcome::Holds);
        }
        let agrees = |(leading, own): (usize, usize)| {
            let (entry, own) = (&self.shared[leading], own as u32);
            entry.load(Relaxed) == own
                || entry
                    .compare_exchange(self.unseen, own, Relaxed, Relaxed)
                    .err()
                    .is_none_or(|seen| seen == own)
        };
        let holds = leading.iter().zip(own.iter()).all(agrees);
        let latest = scratch.temporary(self.shared.iter().map(|entry| entry.load(Relaxed)));
        self.known =
            CodeBuffer::narrowed(scratch, Codes::new(isa, &latest[..], self.unseen as usize + 1)?);
        Ok(if holds { Outcome::Holds } else { Outcome::Broken })
    }

    /// Its number where the determinant has this one, which some row has had.
    pub fn number(&self, leading: u32) -> u32 {
        self.shared[leading as usize].load(Relaxed)
    }
}
