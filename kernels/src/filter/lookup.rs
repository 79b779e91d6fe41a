//! Indexing a table by codes: decoding, translating between dictionaries, and gathering rows.

use crate::codes::{Code, with_slice};
use crate::error::covers;
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Blocks, Lanes};
use crate::memory::{collect, prefetch_to_l2};
use crate::{CodeBuffer, CodeSlice, Codes, Isa, Result};

/// A larger table is likely a column that comes from memory. On Zen 4, prefetching this far ahead
/// takes a tenth to a quarter off a gather of one row in 30 to 100.
const CACHED_BYTES: usize = 1 << 16;
const PREFETCH_ROWS: usize = 64;

/// `table[code]` for each code.
///
/// The loads are scalar: on Zen 5, a hardware gather takes a quarter to a half longer.
pub fn lookup<T: Copy>(table: &[T], codes: Codes<'_>) -> Result<Vec<T>> {
    covers(table.len(), codes.bound())?;
    // SAFETY: every code is below the bound, which the table covers.
    let entry = |code: usize| unsafe { *table.get_unchecked(code) };
    Ok(with_slice!(codes, |codes| if size_of_val(table) <= CACHED_BYTES {
        collect(codes.iter().map(|code| entry(code.index())))
    } else {
        collect(codes.iter().enumerate().map(|(row, code)| {
            if let Some(coming) = codes.get(row + PREFETCH_ROWS) {
                prefetch_to_l2(table, coming.index());
            }
            entry(code.index())
        }))
    }))
}

/// [`lookup`] in a table of codes. The result has the table's width and bound.
pub fn remap(isa: Isa, table: Codes<'_>, codes: Codes<'_>) -> Result<CodeBuffer> {
    covers(table.len(), codes.bound())?;
    if let (CodeSlice::U8(entries), CodeSlice::U8(bytes)) = (table.as_slice(), codes.as_slice()) {
        let entries = &entries[..codes.bound().min(256)];
        let mapped = with_lanes!(isa, |lanes| remap_bytes(lanes, entries, bytes));
        // SAFETY: each is one of the table's codes.
        return Ok(unsafe { CodeBuffer::new_unchecked(mapped, table.bound()) });
    }
    with_slice!(table, |entries| {
        let mapped = lookup(entries, codes)?;
        // SAFETY: each is one of the table's codes.
        Ok(unsafe { CodeBuffer::new_unchecked(mapped, table.bound()) })
    })
}

#[inline(always)]
fn remap_bytes(lanes: impl Lanes, entries: &[u8], codes: &[u8]) -> Vec<u8> {
    let mut table = [0; 256];
    table[..entries.len()].copy_from_slice(entries);
    let blocks = Blocks::new(codes);
    let mut mapped = collect((0..codes.len().div_ceil(BLOCK)).map(
        #[inline(always)]
        |index| lanes.store(lanes.lookup(&table, entries.len(), lanes.load(blocks.get(index)))),
    ))
    .into_flattened();
    mapped.truncate(codes.len());
    mapped
}
