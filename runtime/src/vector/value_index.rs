//! Finding the codes of many values at once, by their hashes.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use sigla_kernels::Isa;
use sigla_kernels::probe::HashIndex;

use super::{Dictionary, Entry};
use crate::Result;

/// Values are hashed, probed and compared a strip at a time, so that their cache misses overlap.
/// This many strings stay in the L1 cache meanwhile.
const STRIP: usize = 128;

/// The codes of one dictionary, NULL's included.
#[derive(Debug)]
pub(super) struct ValueIndex {
    hasher: RandomState,
    codes: HashIndex,
}

impl ValueIndex {
    pub fn new(isa: Isa, dictionary: &Dictionary) -> Result<Self> {
        let (hasher, mut codes) = (RandomState::default(), HashIndex::new(isa));
        codes.reserve(dictionary.len() + 1)?;
        for code in 0..=dictionary.len() {
            codes.insert(hasher.hash_one(dictionary.get(code)), code as u32, |_| false)?;
        }
        Ok(Self { hasher, codes })
    }

    /// Each value's code in `dictionary`, which this was made from.
    pub fn codes_of<'a>(
        &self,
        dictionary: &Dictionary,
        mut values: impl Iterator<Item = Option<Entry<'a>>>,
    ) -> Result<Vec<u32>> {
        let mut codes = Vec::with_capacity(values.size_hint().0);
        let (mut strip, mut hashes, mut found) = ([None; STRIP], [0; STRIP], [0; STRIP]);
        let absent = dictionary.absent_code() as u32;
        loop {
            let mut len = 0;
            for ((slot, hash), value) in strip.iter_mut().zip(&mut hashes).zip(&mut values) {
                (*slot, *hash) = (value, self.hasher.hash_one(value));
                len += 1;
            }
            self.codes.get_batch(&hashes[..len], &mut found[..len], |at, code| {
                dictionary.get(code as usize) == strip[at]
            })?;
            // A miss is the greatest number of all.
            codes.extend(found[..len].iter().map(|code| absent.min(*code)));
            if len < STRIP {
                return Ok(codes);
            }
        }
    }
}
