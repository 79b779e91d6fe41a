//! Lanes for any CPU.

use std::mem::MaybeUninit;

use bytemuck::Pod;

use super::{BLOCK, Block, Lanes, block_of, compress_bits};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scalar;

// SAFETY: each method does what the trait documents, and `compress` writes a value for each set bit.
unsafe impl Lanes for Scalar {
    type Bytes = Block<u8>;

    // These are the lowest of any instruction set: with only the target's baseline vectors, the
    // strategies that work in registers gain little over those that work in memory.
    const TABLE_BYTES: usize = 32;
    const COUNTED_GROUPS: usize = 16;
    const FOLDED_GROUPS: usize = 1;

    #[inline(always)]
    fn load(self, bytes: &Block<u8>) -> Self::Bytes {
        *bytes
    }

    #[inline(always)]
    fn store(self, bytes: Self::Bytes) -> Block<u8> {
        bytes
    }

    #[inline(always)]
    fn movemask(self, flags: Self::Bytes) -> u64 {
        // The product gathers the low bit of each of eight bytes in its top byte.
        let gather = |eight: [u8; 8]| {
            (u64::from_le_bytes(eight) & 0x0101_0101_0101_0101).wrapping_mul(0x0102_0408_1020_4080)
        };
        let eights: [[u8; 8]; 8] = bytemuck::cast(flags);
        u64::from_le_bytes(eights.map(|eight| (gather(eight) >> 56) as u8))
    }

    #[cfg(feature = "dictionary")]
    #[inline(always)]
    fn flags(self, mask: u64) -> Self::Bytes {
        // Each byte keeps its own bit of a copy, and the addition carries that to the byte's top.
        let spread = |bits: u8| {
            let own = (u64::from(bits) * 0x0101_0101_0101_0101) & super::BIT_OF_POSITION;
            ((own + 0x7F7F_7F7F_7F7F_7F7F) >> 7 & 0x0101_0101_0101_0101) * 0xFF
        };
        bytemuck::cast(mask.to_le_bytes().map(spread))
    }

    #[inline(always)]
    fn lookup(self, table: &[u8; 256], _entries: usize, indices: Self::Bytes) -> Self::Bytes {
        block_of(|row| table[usize::from(indices[row])])
    }

    #[inline(always)]
    fn test_bits(self, bytes: Self::Bytes, positions: Self::Bytes) -> u64 {
        self.mask_where(|row| bytes[row] >> (positions[row] & 7) & 1 == 1)
    }

    #[inline(always)]
    fn compress<T: Pod>(self, values: &Block<T>, mask: u64, out: &mut Block<MaybeUninit<T>>) {
        compress_bits(|row| values[row % BLOCK], mask, out);
    }

    #[inline(always)]
    fn find_word(self, line: &[u64; 8], word: u64) -> usize {
        let equal = (0..8).fold(0_u32, |bits, lane| bits | u32::from(line[lane] == word) << lane);
        equal.trailing_zeros() as usize
    }
}
