//! A seeded hash of one word.

use std::hash::{BuildHasher, RandomState};

/// Hashes words with a secret, so that nobody can choose keys that collide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WordHasher {
    seed: u64,
}

impl WordHasher {
    pub(crate) fn random() -> Self {
        Self { seed: RandomState::new().hash_one(0_u8) }
    }

    /// Only the high bits are well mixed. There is no 128-bit product, which no vector unit has.
    #[inline(always)]
    pub(crate) fn hash(self, key: u64) -> u64 {
        let once = (key ^ self.seed).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (once ^ (once >> 32)).wrapping_mul(0xD6E8_FEB8_6659_FD93)
    }
}
