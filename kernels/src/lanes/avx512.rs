//! Lanes for AVX-512 with the byte permutes and compresses of VBMI and VBMI2.

use std::arch::x86_64::*;
use std::mem::MaybeUninit;

use bytemuck::{Pod, cast, pod_read_unaligned};

use super::{BIT_OF_POSITION, BLOCK, Block, Lanes, Scalar};

pulp::simd_type! {
    pub(crate) struct Avx512 {
        popcnt: "popcnt",
        bmi1: "bmi1",
        bmi2: "bmi2",
        lzcnt: "lzcnt",
        avx2: "avx2",
        avx512f: "avx512f",
        avx512bw: "avx512bw",
        avx512dq: "avx512dq",
        avx512vl: "avx512vl",
        avx512vbmi: "avx512vbmi",
        avx512vbmi2: "avx512vbmi2",
        avx512vpopcntdq: "avx512vpopcntdq",
    }
}

// SAFETY: each method does what the trait documents, and `compress` writes a value for each set bit.
unsafe impl Lanes for Avx512 {
    type Bytes = __m512i;

    // On Zen 5, a table of 2 KiB takes two thirds as long as loads. Replicated accumulators
    // catch up at 7 groups for sums, and on Zen 4 at about 220 for counts.
    const TABLE_BYTES: usize = 2048;
    const COUNTED_GROUPS: usize = 192;
    const FOLDED_GROUPS: usize = 6;
    // Zen 5 reads one stream faster than four.
    const STREAMS: usize = 1;
    // Extracting takes half as long again on Ice Lake. With AVX2 it takes a fifth less on Zen 5.
    const LOADS_EACH_INDEX: bool = true;

    #[inline(always)]
    fn load(self, bytes: &Block<u8>) -> __m512i {
        cast(*bytes)
    }

    #[inline(always)]
    fn store(self, bytes: __m512i) -> Block<u8> {
        cast(bytes)
    }

    #[inline(always)]
    fn movemask(self, flags: __m512i) -> u64 {
        // SAFETY: the token proves AVX-512BW.
        unsafe { _mm512_movepi8_mask(flags) }
    }

    #[cfg(feature = "dictionary")]
    #[inline(always)]
    fn flags(self, mask: u64) -> __m512i {
        // SAFETY: the token proves AVX-512BW.
        unsafe { _mm512_movm_epi8(mask) }
    }

    #[inline(always)]
    fn lookup(self, table: &[u8; 256], entries: usize, indices: __m512i) -> __m512i {
        let [a, b, c, d]: [__m512i; 4] = cast(*table);
        // SAFETY: the token proves AVX-512BW and VBMI.
        unsafe {
            let low = _mm512_permutex2var_epi8(a, indices, b);
            if entries <= 128 {
                return low;
            }
            let high = _mm512_permutex2var_epi8(c, indices, d);
            _mm512_mask_blend_epi8(_mm512_movepi8_mask(indices), low, high)
        }
    }

    #[inline(always)]
    fn test_bits(self, bytes: __m512i, positions: __m512i) -> u64 {
        // SAFETY: the token proves AVX-512BW.
        unsafe {
            _mm512_test_epi8_mask(bytes, _mm512_shuffle_epi8(cast([BIT_OF_POSITION; 8]), positions))
        }
    }

    #[inline(always)]
    fn compress<T: Pod>(self, values: &Block<T>, mask: u64, out: &mut Block<MaybeUninit<T>>) {
        if !matches!(size_of::<T>(), 1 | 2 | 4 | 8) {
            return Scalar.compress(values, mask, out);
        }
        let lanes = BLOCK / size_of::<T>();
        let mut kept = 0;
        for part in 0..size_of::<T>() {
            let vector = pod_read_unaligned(bytemuck::cast_slice(&values[part * lanes..][..lanes]));
            let bits = mask >> (part * lanes) & u64::MAX >> (BLOCK - lanes);
            // Compress to memory is microcoded on Zen 4, so compress in a register and store.
            // SAFETY: the token proves AVX-512F and VBMI2. `kept` is at most `part * lanes`, so
            // a whole vector fits in `out` from there.
            unsafe {
                let packed = match size_of::<T>() {
                    1 => _mm512_mask_compress_epi8(vector, bits, vector),
                    2 => _mm512_mask_compress_epi16(vector, bits as u32, vector),
                    4 => _mm512_mask_compress_epi32(vector, bits as u16, vector),
                    _ => _mm512_mask_compress_epi64(vector, bits as u8, vector),
                };
                _mm512_storeu_si512(out.as_mut_ptr().add(kept).cast(), packed);
            }
            kept += bits.count_ones() as usize;
        }
    }

    #[inline(always)]
    fn deposit(self, bits: u64, mask: u64) -> u64 {
        // SAFETY: the token proves BMI2.
        unsafe { _pdep_u64(bits, mask) }
    }

    /// Assembly, unlike an intrinsic, inlines into code without AVX-512, so that a single probe
    /// makes no call. Registers from `zmm16` on need no `vzeroupper`.
    #[inline(always)]
    fn find_word(self, line: &[u64; 8], word: u64) -> usize {
        let position;
        // SAFETY: the token proves AVX-512F and BMI1. Only `line` is read.
        unsafe {
            std::arch::asm!(
                "vpbroadcastq zmm16, {word}",
                "vpcmpeqq k1, zmm16, [{line}]",
                "kmovw {position:e}, k1",
                "tzcnt {position:e}, {position:e}",
                word = in(reg) word,
                line = in(reg) line,
                position = lateout(reg) position,
                out("zmm16") _,
                out("k1") _,
                options(pure, readonly, nostack),
            );
        }
        position
    }
}
