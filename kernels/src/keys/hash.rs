//! A seeded hash of whole keys.

use std::hash::{BuildHasher, Hasher};

use arrow_buffer::ScalarBuffer;
use foldhash::fast::RandomState;

use super::Keys;
use crate::hash::WordHasher;
use crate::isa::with_lanes;
use crate::strings::view::{self, INLINE_BYTES, PREFETCH_ROWS};
use crate::{Result, Scratch};

/// Hashes keys with a secret, so that nobody can choose ones that collide. Clones agree.
#[derive(Clone, Debug)]
pub struct KeyHasher {
    words: WordHasher,
    strings: RandomState,
}

impl KeyHasher {
    /// A hasher with a new secret.
    pub fn random() -> Self {
        Self { words: WordHasher::random(), strings: RandomState::default() }
    }

    /// Each row's hash, whose high bits are the best mixed. Keys of one word never collide.
    pub fn hash(&self, scratch: Scratch<'_>, keys: &Keys) -> Result<ScalarBuffer<u64>> {
        let mix = self.words;
        Ok(scratch.buffer_with(0_u64, keys.rows()?, |hashes| {
            for words in &keys.words {
                with_lanes!(scratch.isa, |_| for (hash, word) in hashes.iter_mut().zip(words) {
                    *hash = mix.hash(hash.rotate_left(32) ^ word);
                });
            }
            for strings in keys.views() {
                for (row, hash) in hashes.iter_mut().enumerate() {
                    strings.prefetch(row + PREFETCH_ROWS);
                    let (own, mut hasher) = (strings.at(row), self.strings.build_hasher());
                    match view::len(own) {
                        ..=INLINE_BYTES => hasher.write_u128(own),
                        _ => hasher.write(view::long(own, strings.buffers)),
                    }
                    *hash = mix.hash(hash.rotate_left(32) ^ hasher.finish());
                }
            }
        }))
    }
}
