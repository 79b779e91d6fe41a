//! Keys that follow from other keys, as a nation does from a city.
//!
//! Such a key splits no group, and yet multiplies the domain. So the first batch is searched for
//! them, and they are left out of the group id. Every later batch is checked, which costs a table
//! lookup for each row, and at the first exception the groups move to a table on all the keys.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Codes, Isa, filter};

use crate::Result;
use crate::vector::{Domain, Translator, Vector};

/// The search compares every pair of keys.
const MOST_KEYS: usize = 16;

/// A key whose code has been the same for each code of its leader.
#[derive(Clone)]
pub(super) struct Follower {
    pub key: usize,
    pub leader: usize,
    pub domain: Domain,
    /// The leader's, and its own.
    translators: [Translator; 2],
    /// Its code for each of the leader's, or the size of its domain if no thread has seen that.
    shared: Arc<[AtomicU32]>,
    /// This thread's copy, which may lack the latest.
    known: CodeBuffer,
}

impl Follower {
    /// The keys that follow from others in one batch of `rows` rows. None of them is a leader.
    pub fn find(isa: Isa, domains: &[Domain], keys: &[&Vector], rows: usize) -> Result<Vec<Self>> {
        let (mut leaders, mut followers) = (Vec::new(), Vec::new());
        // A batch says little about a leader whose values it does not repeat.
        let candidates =
            (0..domains.len()).filter(|key| (2..=rows / 2).contains(&domains[*key].size()));
        'keys: for key in candidates.take(MOST_KEYS).sorted_by_key(|key| domains[*key].size()).rev()
        {
            for leader in leaders.iter().rev() {
                let mut follower = Self::new(isa, domains, key, *leader)?;
                if follower.holds(isa, keys)? {
                    followers.push(follower);
                    continue 'keys;
                }
            }
            leaders.push(key);
        }
        Ok(followers)
    }

    fn new(isa: Isa, domains: &[Domain], key: usize, leader: usize) -> Result<Self> {
        let (unseen, leader_codes) = (domains[key].size() as u32, domains[leader].size());
        Ok(Self {
            key,
            leader,
            domain: domains[key].clone(),
            translators: [leader, key].map(|key| Translator::new(isa, &domains[key].dictionary)),
            shared: (0..leader_codes).map(|_| AtomicU32::new(unseen)).collect(),
            known: CodeBuffer::repeat(unseen, leader_codes)?,
        })
    }

    /// Whether the key still follows, with these rows too.
    pub fn holds(&mut self, isa: Isa, keys: &[&Vector]) -> Result<bool> {
        let leading = self.translators[0].codes(keys[self.leader])?;
        let leading = leading.codes().with_bound(isa, self.shared.len())?;
        let own = self.translators[1].codes(keys[self.key])?;
        let expected = filter::remap(isa, self.known.codes(), leading)?;
        if expected.codes().as_slice() == own.codes().as_slice() {
            return Ok(true);
        }
        let unseen = self.domain.size() as u32;
        let agrees = |(leading, own): (usize, usize)| {
            let (entry, own) = (&self.shared[leading], own as u32);
            entry.load(Relaxed) == own
                || entry
                    .compare_exchange(unseen, own, Relaxed, Relaxed)
                    .err()
                    .is_none_or(|seen| seen == own)
        };
        let holds = leading.iter().zip(own.codes().iter()).all(agrees);
        let latest = self.shared.iter().map(|entry| entry.load(Relaxed)).collect_vec();
        self.known = CodeBuffer::narrowed(isa, Codes::new(isa, &latest[..], unseen as usize + 1)?);
        Ok(holds)
    }

    /// Its code where the leader has this one, which some row has had.
    pub fn code(&self, leading: u32) -> u32 {
        self.shared[leading as usize].load(Relaxed)
    }
}
