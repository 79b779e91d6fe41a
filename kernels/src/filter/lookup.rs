//! Indexing a table by codes: decoding, translating between dictionaries, and gathering rows.
//!
//! All three are a gather, which needs no bounds check since the table covers the codes' bound. A
//! large table is prefetched. Where the codes are bytes and the entries narrow, the table is held in
//! vector registers, and byte shuffles look up a block at a time.

use std::mem::MaybeUninit;

use arrow_buffer::{ArrowNativeType, BooleanBuffer, ScalarBuffer};

use crate::codes::{Code, with_slice};
use crate::error::covers;
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Blocks, Lanes};
use crate::memory::write_all;
use crate::prefetch::prefetch_to_l2;
use crate::{CodeBuffer, CodeSlice, Codes, Result, Scratch};

/// A larger table is likely a column that comes from memory. On Zen 4, prefetching this far ahead
/// takes a tenth to a quarter off a gather of one row in 30 to 100.
const CACHED_BYTES: usize = 1 << 16;
/// A table up to this size is soon in the cache all the same, if most of it is read.
const WARMED_BYTES: usize = 1 << 20;
const PREFETCH_ROWS: usize = 256;

/// `table[code]` for each code.
///
/// The loads are scalar: on Zen 5, a hardware gather takes a quarter to a half longer.
pub fn lookup<T: Copy>(table: &[T], codes: Codes<'_>) -> Result<Vec<T>> {
    covers(table.len(), codes.bound())?;
    let mut out = Vec::with_capacity(codes.len());
    // SAFETY: the table covers the codes, and that many slots are written.
    unsafe {
        let written = write_entries(table, codes, out.spare_capacity_mut());
        out.set_len(written);
    }
    Ok(out)
}

/// [`lookup`], in the memory of `scratch`.
pub fn lookup_in<T: ArrowNativeType>(
    scratch: Scratch<'_>,
    table: &[T],
    codes: Codes<'_>,
) -> Result<ScalarBuffer<T>> {
    covers(table.len(), codes.bound())?;
    // SAFETY: the table covers the codes, and `write_entries` says how many slots it has written.
    Ok(unsafe { scratch.write(codes.len(), |out| write_entries(table, codes, out)) })
}

/// [`lookup_in`] for bits, such as those of a validity bitmap.
pub fn gather_bits(
    scratch: Scratch<'_>,
    table: &BooleanBuffer,
    codes: Codes<'_>,
) -> Result<BooleanBuffer> {
    covers(table.len(), codes.bound())?;
    let (bytes, offset) = (table.values(), table.offset());
    let bit = |code: usize| u64::from(bytes[(code + offset) / 8] >> ((code + offset) % 8) & 1);
    let words =
        with_slice!(codes, |codes| scratch.buffer(codes.chunks(BLOCK).map(|block| {
            block.iter().rev().fold(0, |word, code| word << 1 | bit(code.index()))
        })));
    Ok(BooleanBuffer::new(words.into_inner(), 0, codes.len()))
}

/// # Safety
/// The table covers the codes' bound.
unsafe fn write_entries<T: Copy>(
    table: &[T],
    codes: Codes<'_>,
    out: &mut [MaybeUninit<T>],
) -> usize {
    // SAFETY: every code is below the bound, which the table covers.
    let entry = |code: usize| unsafe { *table.get_unchecked(code) };
    let cached = if 2 * codes.len() >= table.len() { WARMED_BYTES } else { CACHED_BYTES };
    with_slice!(codes, |codes| if size_of_val(table) <= cached {
        write_all(out, codes.iter().map(|code| entry(code.index())))
    } else {
        codes.iter().take(PREFETCH_ROWS).for_each(|code| prefetch_to_l2(table, code.index()));
        let entries = codes.iter().enumerate().map(|(row, code)| {
            if let Some(coming) = codes.get(row + PREFETCH_ROWS) {
                prefetch_to_l2(table, coming.index());
            }
            entry(code.index())
        });
        write_all(out, entries)
    })
}

/// [`lookup`] in a table of codes. The result has the table's width and bound.
pub fn remap<'a>(
    scratch: impl Into<Scratch<'a>>,
    table: Codes<'_>,
    codes: Codes<'_>,
) -> Result<CodeBuffer> {
    remap_in(scratch.into(), table, codes)
}

fn remap_in(scratch: Scratch<'_>, table: Codes<'_>, codes: Codes<'_>) -> Result<CodeBuffer> {
    covers(table.len(), codes.bound())?;
    if let CodeSlice::U8(bytes) = codes.as_slice() {
        let (len, bound) = (codes.bound().min(256), table.bound());
        // SAFETY: each is one of the table's codes.
        let mapped = with_lanes!(scratch.isa, |lanes| unsafe {
            match table.as_slice() {
                CodeSlice::U8(entries) => {
                    let mapped = remap_bytes::<_, 1>(lanes, scratch, &entries[..len], bytes);
                    Some(CodeBuffer::new_unchecked(mapped, bound))
                }
                CodeSlice::U16(entries) if 2 * len <= table_bytes(lanes) => {
                    let mapped = remap_bytes::<_, 2>(lanes, scratch, &entries[..len], bytes);
                    Some(CodeBuffer::new_unchecked(mapped, bound))
                }
                _ => None,
            }
        });
        if let Some(mapped) = mapped {
            return Ok(mapped);
        }
    }
    with_slice!(table, |entries| {
        let mapped = lookup_in(scratch, entries, codes)?;
        // SAFETY: each is one of the table's codes.
        Ok(unsafe { CodeBuffer::new_unchecked(mapped, table.bound()) })
    })
}

fn table_bytes<L: Lanes>(_: L) -> usize {
    L::TABLE_BYTES
}

/// Each of an entry's one or two bytes has a table of its own, in registers.
#[inline(always)]
fn remap_bytes<C: Code, const WIDTH: usize>(
    lanes: impl Lanes,
    scratch: Scratch<'_>,
    entries: &[C],
    codes: &[u8],
) -> ScalarBuffer<C> {
    let mut tables = [[0; 256]; WIDTH];
    for (byte, table) in tables.iter_mut().enumerate() {
        for (slot, entry) in table.iter_mut().zip(entries) {
            *slot = (entry.index() >> (8 * byte)) as u8;
        }
    }
    let blocks = Blocks::new(codes);
    // SAFETY: every block of slots is written, and they cover the codes.
    unsafe {
        scratch.write(
            codes.len().next_multiple_of(BLOCK),
            #[inline(always)]
            |slots| {
                for (index, slots) in slots.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
                    let (codes, mut bytes) = (lanes.load(blocks.get(index)), [[0; BLOCK]; WIDTH]);
                    for (bytes, table) in bytes.iter_mut().zip(&tables) {
                        *bytes = lanes.store(lanes.lookup(table, entries.len(), codes));
                    }
                    for (row, slot) in slots.iter_mut().enumerate() {
                        let byte = |at: usize| u32::from(bytes[at][row]) << (8 * at);
                        slot.write(C::truncate(byte(0) | byte(WIDTH - 1)));
                    }
                }
                codes.len()
            },
        )
    }
}
