//! Lanes for NEON.

use std::arch::aarch64::*;
use std::mem::MaybeUninit;

use bytemuck::{Pod, cast, pod_read_unaligned};

use super::{BIT_OF_POSITION, Block, Lanes, Neon, SET_POSITIONS, Scalar};

// SAFETY: each method does what the trait documents, and `compress` writes a value for each set bit.
unsafe impl Lanes for Neon {
    type Bytes = [uint8x16_t; 4];

    // Not timed: the first is from counts of instructions, and the others from the width of a vector.
    const TABLE_BYTES: usize = 512;
    const COUNTED_GROUPS: usize = 32;
    const FOLDED_GROUPS: usize = 2;

    #[inline(always)]
    fn load(self, bytes: &Block<u8>) -> Self::Bytes {
        cast(*bytes)
    }

    #[inline(always)]
    fn store(self, bytes: Self::Bytes) -> Block<u8> {
        cast(bytes)
    }

    #[inline(always)]
    fn movemask(self, [a, b, c, d]: Self::Bytes) -> u64 {
        // NEON has no movemask: give each byte its own bit, and add neighbours three times.
        let bits: uint8x16_t = cast([BIT_OF_POSITION; 2]);
        // SAFETY: the token proves NEON.
        unsafe {
            let low = vpaddq_u8(vandq_u8(a, bits), vandq_u8(b, bits));
            let high = vpaddq_u8(vandq_u8(c, bits), vandq_u8(d, bits));
            let fours = vpaddq_u8(low, high);
            vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpaddq_u8(fours, fours)))
        }
    }

    #[cfg(feature = "dictionary")]
    #[inline(always)]
    fn flags(self, mask: u64) -> Self::Bytes {
        let mut flags: Self::Bytes = cast(super::BYTE_OF_ROW);
        for quarter in &mut flags {
            // SAFETY: the token proves NEON.
            *quarter = unsafe {
                vtstq_u8(vqtbl1q_u8(cast([mask; 2]), *quarter), cast([BIT_OF_POSITION; 2]))
            };
        }
        flags
    }

    #[inline(always)]
    fn lookup(self, table: &[u8; 256], entries: usize, mut indices: Self::Bytes) -> Self::Bytes {
        let mut found = indices;
        for part in table.as_chunks::<64>().0.iter().take(entries.div_ceil(64)) {
            let [a, b, c, d] = self.load(part);
            for quarter in 0..4 {
                // SAFETY: the token proves NEON.
                unsafe {
                    // An index past this part leaves its byte as it is.
                    found[quarter] =
                        vqtbx4q_u8(found[quarter], uint8x16x4_t(a, b, c, d), indices[quarter]);
                    indices[quarter] = vsubq_u8(indices[quarter], vdupq_n_u8(64));
                }
            }
        }
        found
    }

    #[inline(always)]
    fn test_bits(self, mut bytes: Self::Bytes, positions: Self::Bytes) -> u64 {
        for quarter in 0..4 {
            // SAFETY: the token proves NEON.
            bytes[quarter] = unsafe {
                vtstq_u8(
                    bytes[quarter],
                    vshlq_u8(vdupq_n_u8(1), vreinterpretq_s8_u8(positions[quarter])),
                )
            };
        }
        self.movemask(bytes)
    }

    #[inline(always)]
    fn compress<T: Pod>(self, values: &Block<T>, mask: u64, out: &mut Block<MaybeUninit<T>>) {
        if !matches!(size_of::<T>(), 1 | 2 | 4) {
            return Scalar.compress(values, mask, out);
        }
        let mut kept = 0;
        for (eight, bits) in values.as_chunks::<8>().0.iter().zip(mask.to_le_bytes()) {
            let eight: &[u8] = bytemuck::cast_slice(eight);
            let positions: uint8x8_t = cast(SET_POSITIONS[usize::from(bits)]);
            // SAFETY: the token proves NEON. `kept` is at most the number of values before these
            // eight, so eight more fit in `out` from there.
            unsafe {
                let target = out.as_mut_ptr().add(kept).cast::<u8>();
                let wide = vmovl_u8(positions);
                match size_of::<T>() {
                    1 => vst1_u8(target, vtbl1_u8(pod_read_unaligned(eight), positions)),
                    2 => {
                        let bytes = vmlaq_n_u16(vdupq_n_u16(0x100), wide, 0x202);
                        vst1q_u8(target, vqtbl1q_u8(pod_read_unaligned(eight), cast(bytes)));
                    }
                    _ => {
                        let [low, high]: [uint8x16_t; 2] = pod_read_unaligned(eight);
                        let halves = [vmovl_u16(vget_low_u16(wide)), vmovl_high_u16(wide)];
                        for (half, lanes) in halves.into_iter().enumerate() {
                            let bytes = vmlaq_n_u32(vdupq_n_u32(0x0302_0100), lanes, 0x0404_0404);
                            vst1q_u8(
                                target.add(16 * half),
                                vqtbl2q_u8(uint8x16x2_t(low, high), cast(bytes)),
                            );
                        }
                    }
                }
            }
            kept += bits.count_ones() as usize;
        }
    }

    #[inline(always)]
    fn find_word(self, line: &[u64; 8], word: u64) -> usize {
        let [a, b, c, d]: [uint64x2_t; 4] = cast(*line);
        // SAFETY: the token proves NEON.
        let equal: u64 = unsafe {
            let word = vdupq_n_u64(word);
            let low = vuzp1q_u32(cast(vceqq_u64(a, word)), cast(vceqq_u64(b, word)));
            let high = vuzp1q_u32(cast(vceqq_u64(c, word)), cast(vceqq_u64(d, word)));
            cast(vmovn_u16(vuzp1q_u16(cast(low), cast(high))))
        };
        equal.trailing_zeros() as usize / 8
    }

    #[inline(always)]
    fn blend(self, mask: u64, new: &Block<i64>, values: &mut Block<i64>) {
        let bits: [uint64x2_t; 4] = cast([1_u64, 2, 4, 8, 16, 32, 64, 128]);
        let eights = values.as_chunks_mut::<8>().0.iter_mut().zip(new.as_chunks::<8>().0);
        for ((values, new), byte) in eights.zip(mask.to_le_bytes()) {
            let (mut pairs, new): ([int64x2_t; 4], [int64x2_t; 4]) = (cast(*values), cast(*new));
            for ((pair, new), bits) in pairs.iter_mut().zip(new).zip(bits) {
                // SAFETY: the token proves NEON.
                *pair = unsafe { vbslq_s64(vtstq_u64(vdupq_n_u64(byte.into()), bits), new, *pair) };
            }
            *values = cast(pairs);
        }
    }

    #[cfg(feature = "arrow")]
    #[inline(always)]
    fn equal_views(self, views: &Block<u128>, view: u128) -> u64 {
        let (mut flags, view) = (self.load(&[0; _]), cast(view));
        for (flags, sixteen) in flags.iter_mut().zip(views.as_chunks::<16>().0) {
            let mut equal: [uint32x4_t; 16] = cast(*sixteen);
            // SAFETY: the token proves NEON.
            unsafe {
                for own in &mut equal {
                    *own = vceqq_u32(*own, view);
                }
                // Four rounds of minima of neighbours leave one byte of each view's sixteen.
                for vectors in [8, 4, 2, 1] {
                    for at in 0..vectors {
                        equal[at] = cast(vpminq_u8(cast(equal[2 * at]), cast(equal[2 * at + 1])));
                    }
                }
            }
            *flags = cast(equal[0]);
        }
        self.movemask(flags)
    }
}
