//! Finding the codes of many values at once, by their hashes.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use sigla_kernels::Isa;
use sigla_kernels::probe::HashIndex;

use super::entry::Entry;
use crate::Result;

/// Values are hashed, probed and compared a strip at a time, so that their cache misses overlap.
/// This many strings stay in the L1 cache meanwhile.
const STRIP: usize = 128;

/// The codes of one dictionary, NULL's included.
#[derive(Debug)]
pub(super) struct ValueIndex {
    hasher: RandomState,
    codes: HashIndex,
    /// The code after the last, which a value that is not here gets.
    absent: u32,
}

impl ValueIndex {
    pub fn new<'a>(
        isa: Isa,
        entries: impl ExactSizeIterator<Item = Option<Entry<'a>>>,
    ) -> Result<Self> {
        let (hasher, mut codes, len) = (RandomState::default(), HashIndex::new(isa), entries.len());
        codes.reserve(len)?;
        for (code, entry) in entries.enumerate() {
            codes.insert(hasher.hash_one(entry), code as u32, |_| false)?;
        }
        Ok(Self { hasher, codes, absent: len as u32 })
    }

    /// Each value's code. `entry` gives the value of a code, since the index keeps only hashes.
    pub fn codes_of<'a, 'e>(
        &self,
        mut values: impl Iterator<Item = Option<Entry<'a>>>,
        entry: impl Fn(usize) -> Option<Entry<'e>>,
    ) -> Result<Vec<u32>> {
        let mut codes = Vec::with_capacity(values.size_hint().0);
        let (mut strip, mut hashes, mut found) = ([None; STRIP], [0; STRIP], [0; STRIP]);
        loop {
            let mut len = 0;
            for ((slot, hash), value) in strip.iter_mut().zip(&mut hashes).zip(&mut values) {
                (*slot, *hash) = (value, self.hasher.hash_one(value));
                len += 1;
            }
            self.codes.get_batch(&hashes[..len], &mut found[..len], |at, code| {
                entry(code as usize) == strip[at]
            })?;
            // A miss is the greatest number of all.
            codes.extend(found[..len].iter().map(|code| self.absent.min(*code)));
            if len < STRIP {
                return Ok(codes);
            }
        }
    }
}
