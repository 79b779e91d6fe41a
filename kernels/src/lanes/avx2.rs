//! Lanes for AVX2.

use std::arch::x86_64::*;
use std::mem::MaybeUninit;

use bytemuck::{Pod, cast, pod_read_unaligned};

use super::{Avx2, BIT_OF_POSITION, Block, Lanes, SET_POSITIONS, Scalar};

/// For each four bits, the halves of the 64-bit lanes whose bits are set.
static SET_HALVES: [[u32; 8]; 16] = {
    let (mut table, mut at) = ([[0; 8]; 16], 0);
    while at < 16 * 8 {
        table[at / 8][at % 8] = 2 * SET_POSITIONS[at / 8][at % 8 / 2] as u32 + at as u32 % 2;
        at += 1;
    }
    table
};

/// Only four 64-bit values fill a vector, so up to this many of a block move faster one by one.
const FEW_WORDS: u32 = 32;

// SAFETY: each method does what the trait documents, and `compress` writes a value for each set bit.
unsafe impl Lanes for Avx2 {
    type Bytes = [__m256i; 2];

    // On Zen 5, a table of 256 bytes takes four fifths as long as loads. Replicated
    // accumulators catch up at about 75 groups for counts (Zen 4), and at 4 or 5 for sums (Zen 3).
    const TABLE_BYTES: usize = 256;
    const COUNTED_GROUPS: usize = 64;
    const FOLDED_GROUPS: usize = 4;

    #[inline(always)]
    fn load(self, bytes: &Block<u8>) -> Self::Bytes {
        cast(*bytes)
    }

    #[inline(always)]
    fn store(self, bytes: Self::Bytes) -> Block<u8> {
        cast(bytes)
    }

    #[inline(always)]
    fn movemask(self, [low, high]: Self::Bytes) -> u64 {
        let (low, high) =
            (self.avx2._mm256_movemask_epi8(low), self.avx2._mm256_movemask_epi8(high));
        u64::from(low as u32) | u64::from(high as u32) << 32
    }

    #[cfg(feature = "dictionary")]
    #[inline(always)]
    fn flags(self, mask: u64) -> Self::Bytes {
        let (avx2, bits) = (self.avx2, cast([BIT_OF_POSITION; 4]));
        let mut flags: Self::Bytes = cast(super::BYTE_OF_ROW);
        for half in &mut flags {
            let bytes = avx2._mm256_shuffle_epi8(cast([mask; 4]), *half);
            *half = avx2._mm256_cmpeq_epi8(avx2._mm256_and_si256(bytes, bits), bits);
        }
        flags
    }

    #[inline(always)]
    fn lookup(self, table: &[u8; 256], entries: usize, mut indices: Self::Bytes) -> Self::Bytes {
        let avx2 = self.avx2;
        let mut found: Self::Bytes = cast([0_u8; 64]);
        for sixteen in table.as_chunks::<16>().0.iter().take(entries.div_ceil(16)) {
            let part: __m256i = cast([*sixteen; 2]);
            for half in 0..2 {
                // An index past this part saturates into the top bit, which shuffles in a zero.
                let own = avx2._mm256_adds_epu8(indices[half], cast([0x70_u8; 32]));
                found[half] =
                    avx2._mm256_or_si256(found[half], avx2._mm256_shuffle_epi8(part, own));
                indices[half] = avx2._mm256_sub_epi8(indices[half], cast([16_u8; 32]));
            }
        }
        found
    }

    #[inline(always)]
    fn test_bits(self, mut bytes: Self::Bytes, positions: Self::Bytes) -> u64 {
        let avx2 = self.avx2;
        for half in 0..2 {
            let bit = avx2._mm256_shuffle_epi8(cast([BIT_OF_POSITION; 4]), positions[half]);
            bytes[half] = avx2._mm256_cmpeq_epi8(avx2._mm256_and_si256(bytes[half], bit), bit);
        }
        self.movemask(bytes)
    }

    #[inline(always)]
    fn compress<T: Pod>(self, values: &Block<T>, mask: u64, out: &mut Block<MaybeUninit<T>>) {
        if size_of::<T>() == 8 && mask.count_ones() > FEW_WORDS {
            let mut kept = 0;
            for (index, four) in values.as_chunks::<4>().0.iter().enumerate() {
                let bits = (mask >> (4 * index)) as usize & 15;
                let four = pod_read_unaligned(bytemuck::cast_slice(four));
                let packed = self.avx2._mm256_permutevar8x32_epi32(four, cast(SET_HALVES[bits]));
                // SAFETY: the token proves AVX. `kept` is at most the number of values before these
                // four, so four more fit in `out` from there.
                unsafe { _mm256_storeu_si256(out.as_mut_ptr().add(kept).cast(), packed) };
                kept += bits.count_ones() as usize;
            }
            return;
        }
        if !matches!(size_of::<T>(), 1 | 2 | 4) {
            return Scalar.compress(values, mask, out);
        }
        let mut kept = 0;
        for (eight, bits) in values.as_chunks::<8>().0.iter().zip(mask.to_le_bytes()) {
            let eight: &[u8] = bytemuck::cast_slice(eight);
            let positions: __m128i = cast([SET_POSITIONS[usize::from(bits)], [0; 8]]);
            // SAFETY: the token proves AVX2. `kept` is at most the number of values before these
            // eight, so eight more fit in `out` from there.
            unsafe {
                let target = out.as_mut_ptr().add(kept);
                match size_of::<T>() {
                    1 => {
                        let vector = _mm_cvtsi64_si128(pod_read_unaligned(eight));
                        _mm_storel_epi64(target.cast(), _mm_shuffle_epi8(vector, positions));
                    }
                    2 => {
                        let pairs = _mm_unpacklo_epi8(positions, positions);
                        let bytes = _mm_add_epi8(_mm_add_epi8(pairs, pairs), _mm_set1_epi16(0x100));
                        _mm_storeu_si128(
                            target.cast(),
                            _mm_shuffle_epi8(pod_read_unaligned(eight), bytes),
                        );
                    }
                    _ => {
                        let lanes = _mm256_cvtepu8_epi32(positions);
                        let packed = _mm256_permutevar8x32_epi32(pod_read_unaligned(eight), lanes);
                        _mm256_storeu_si256(target.cast(), packed);
                    }
                }
            }
            kept += bits.count_ones() as usize;
        }
    }

    /// Before Zen 3, AMD runs this as a loop over the mask's bits, much as the plain code does.
    #[inline(always)]
    fn deposit(self, bits: u64, mask: u64) -> u64 {
        // SAFETY: the token proves BMI2.
        unsafe { _pdep_u64(bits, mask) }
    }

    /// In SSE2, which inlines into code without AVX2, so that a single probe makes no call.
    #[inline(always)]
    fn find_word(self, line: &[u64; 8], word: u64) -> usize {
        let [a, b, c, d]: [__m128i; 4] = cast(*line);
        // SAFETY: SSE2 is part of x86-64.
        unsafe {
            let word = _mm_set1_epi64x(word as i64);
            let low = _mm_packs_epi32(_mm_cmpeq_epi32(a, word), _mm_cmpeq_epi32(b, word));
            let high = _mm_packs_epi32(_mm_cmpeq_epi32(c, word), _mm_cmpeq_epi32(d, word));
            // A byte for each half of a word, of which both must be equal.
            let equal = _mm_cmpeq_epi16(_mm_packs_epi16(low, high), _mm_set1_epi8(-1));
            (_mm_movemask_epi8(equal) | 1 << 16).trailing_zeros() as usize / 2
        }
    }
}
