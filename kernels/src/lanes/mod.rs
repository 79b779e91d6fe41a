//! The few operations that differ between instruction sets.
//!
//! Kernels work on blocks of 64 rows, so that a block's mask is one word. Plain arithmetic and
//! comparisons on a block are left to the compiler, which vectorizes them for whichever set it is
//! compiling. [`Lanes`] holds what it cannot find alone: movemask, table lookup and compress. It
//! also holds, with plain code as their default, the loops that it vectorizes only for some sets.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod scalar;

use std::mem::MaybeUninit;

#[cfg(target_arch = "x86_64")]
pub(crate) use avx512::Avx512;
use bytemuck::Pod;
#[cfg(target_arch = "aarch64")]
pub(crate) use pulp::aarch64::Neon;
#[cfg(target_arch = "x86_64")]
pub(crate) use pulp::x86::V3 as Avx2;
pub(crate) use scalar::Scalar;

/// The rows of a block.
pub(crate) const BLOCK: usize = 64;

/// One value for each row of a block.
pub(crate) type Block<T> = [T; BLOCK];

/// The bytes of a cache line.
pub(crate) const CACHE_LINE: usize = 64;

/// The vector operations of one instruction set. A value of the type proves that the CPU has it.
///
/// # Safety
/// Kernels assume memory initialised, and codes within their bounds, on the word of these methods.
/// So each must give exactly what it documents. In particular, [`compress`](Self::compress)
/// initialises a slot for each set bit and uninitialises none, [`lookup`](Self::lookup) gives the
/// table's own entries, and a mask has no bit for a row that failed its test.
pub(crate) unsafe trait Lanes: Copy {
    /// A block of bytes, in registers.
    type Bytes: Copy;

    /// The longest byte table for which [`lookup`](Self::lookup) beats a load for each row.
    const TABLE_BYTES: usize;
    /// The most groups that are counted faster in bit planes than by incrementing in memory.
    const COUNTED_GROUPS: usize;
    /// The most groups that are summed faster by masked passes than in memory.
    const FOLDED_GROUPS: usize;
    /// A long run of blocks is read at this many places in turn. The CPU's prefetcher keeps only so many
    /// lines on their way for each stream: on Zen 3, four streams read 38 GB a second, and one reads 26.
    const STREAMS: usize = 4;
    /// Whether a code that indexes memory is faster loaded by itself than extracted from a vector.
    const LOADS_EACH_INDEX: bool = false;

    fn load(self, bytes: &Block<u8>) -> Self::Bytes;

    fn store(self, bytes: Self::Bytes) -> Block<u8>;

    /// One bit for each byte, which must be 0 or 255.
    fn movemask(self, flags: Self::Bytes) -> u64;

    /// The opposite of [`movemask`](Self::movemask): 255 for each set bit, and 0 for each other.
    #[cfg(feature = "dictionary")]
    fn flags(self, mask: u64) -> Self::Bytes;

    /// `table[index]` for each index below `entries`; others give any byte.
    fn lookup(self, table: &[u8; 256], entries: usize, indices: Self::Bytes) -> Self::Bytes;

    /// For each byte, its bit at the position (0 to 7) that `positions` gives.
    fn test_bits(self, bytes: Self::Bytes, positions: Self::Bytes) -> u64;

    /// Writes the values whose bits are set to the front of `out`, and anything after them.
    fn compress<T: Pod>(self, values: &Block<T>, mask: u64, out: &mut Block<MaybeUninit<T>>);

    /// The position of the first word of a cache line that equals `word`; 8 or more if none does.
    fn find_word(self, line: &[u64; 8], word: u64) -> usize;

    /// The low bits of `bits`, each in the place of the next set bit of `mask`.
    #[inline(always)]
    fn deposit(self, mut bits: u64, mut mask: u64) -> u64 {
        let mut deposited = 0;
        while mask != 0 {
            deposited |= mask & mask.wrapping_neg() & (bits & 1).wrapping_neg();
            (bits, mask) = (bits >> 1, mask & (mask - 1));
        }
        deposited
    }

    /// One bit for each row of a block.
    #[inline(always)]
    fn mask_where(self, holds: impl Fn(usize) -> bool) -> u64 {
        self.movemask(self.load(&block_of(
            #[inline(always)]
            |row| if holds(row) { u8::MAX } else { 0 },
        )))
    }

    /// Overwrites the values whose bits are set with those of `new`.
    #[inline(always)]
    fn blend(self, mask: u64, new: &Block<i64>, values: &mut Block<i64>) {
        for (bit, (value, new)) in BIT_OF_ROW.iter().zip(values.iter_mut().zip(new)) {
            // An `if` would choose between the two addresses, one value at a time.
            *value = std::hint::select_unpredictable(mask & bit != 0, *new, *value);
        }
    }

    /// A bit for each string view that equals `view`.
    #[cfg(feature = "arrow")]
    #[inline(always)]
    fn equal_views(self, views: &Block<u128>, view: u128) -> u64 {
        self.mask_where(
            #[inline(always)]
            |row| views[row] == view,
        )
    }
}

/// On scalar lanes, a load from here is quicker than a shift by the row.
const BIT_OF_ROW: Block<u64> = {
    let (mut bits, mut row) = ([0; BLOCK], 0);
    while row < BLOCK {
        bits[row] = 1 << row;
        row += 1;
    }
    bits
};

/// Like `array::from_fn`, but always inlined.
#[inline(always)]
pub(crate) fn block_of<T: Pod>(value: impl Fn(usize) -> T) -> Block<T> {
    let mut block = [T::zeroed(); BLOCK];
    for (row, slot) in block.iter_mut().enumerate() {
        *slot = value(row);
    }
    block
}

/// Writes `value(row)` for each set bit to the front of `out`, and after them up to four times
/// `value(BLOCK)`.
#[inline(always)]
pub(crate) fn compress_bits<T>(
    value: impl Fn(usize) -> T,
    mut mask: u64,
    out: &mut Block<MaybeUninit<T>>,
) {
    // Four at a time, wanted or not, makes the loop's end easy to predict.
    for four in out.as_chunks_mut::<4>().0 {
        for slot in four {
            slot.write(value(mask.trailing_zeros() as usize));
            mask &= mask.wrapping_sub(1);
        }
        if mask == 0 {
            break;
        }
    }
}

/// A slice as whole blocks, the last one padded with zeros.
pub(crate) struct Blocks<'a, T> {
    whole: &'a [Block<T>],
    last: Block<T>,
}

impl<'a, T: Pod> Blocks<'a, T> {
    #[inline(always)]
    pub(crate) fn new(values: &'a [T]) -> Self {
        let (whole, rest) = values.as_chunks();
        let mut last = [T::zeroed(); BLOCK];
        last[..rest.len()].copy_from_slice(rest);
        Self { whole, last }
    }

    /// Endless blocks of one value.
    #[inline(always)]
    pub(crate) fn repeat(value: T) -> Self {
        Self { whole: &[], last: [value; BLOCK] }
    }

    /// How many blocks a loop asks for before it needs them. On Zen 5, that reads memory up to twice as
    /// fast as the CPU does by itself.
    pub(crate) const AHEAD: usize = 4096_usize.div_ceil(size_of::<Block<T>>().next_power_of_two());

    #[inline(always)]
    pub(crate) fn prefetch_after(&self, index: usize) {
        self.prefetch(index + Self::AHEAD);
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, index: usize) {
        for row in (0..BLOCK).step_by(CACHE_LINE / size_of::<T>().clamp(1, CACHE_LINE)) {
            crate::prefetch::prefetch(self.whole.as_flattened(), index * BLOCK + row);
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, index: usize) -> &Block<T> {
        // Without `black_box`, the compiler splits `last` and chooses anew for each vector in it.
        self.whole.get(index).unwrap_or_else(|| std::hint::black_box(&self.last))
    }
}

/// For each byte, the positions of its set bits: the shuffle that compresses eight lanes.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
static SET_POSITIONS: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 0;
    while byte < 256 {
        let (mut bits, mut found) = (byte as u8, 0);
        while bits != 0 {
            table[byte][found] = bits.trailing_zeros() as u8;
            bits &= bits - 1;
            found += 1;
        }
        byte += 1;
    }
    table
};

/// Byte `n` is `1 << n`.
#[cfg(any(feature = "dictionary", target_arch = "x86_64", target_arch = "aarch64"))]
const BIT_OF_POSITION: u64 = 0x8040_2010_0804_0201;

/// For each row of a block, the byte of a mask that has its bit.
#[cfg(all(feature = "dictionary", any(target_arch = "x86_64", target_arch = "aarch64")))]
const BYTE_OF_ROW: [[u8; 8]; 8] = [[0; 8], [1; 8], [2; 8], [3; 8], [4; 8], [5; 8], [6; 8], [7; 8]];
