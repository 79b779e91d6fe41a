//! The bitmap of a build side's keys.

use crate::codes::{Code, with_slice};
use crate::lanes::BLOCK;
use crate::pool::stretches;
use crate::{Codes, Error, Mask, Pool, Result};

/// With this many rows for each code, a bit is tested before it is set. The codes soon all repeat, and
/// a load alone does not wait for the last row's store. With fewer, the test would be mispredicted.
const REPEATING_ROWS: usize = 8;

/// A bit for each code below the bound, which is set if some row has that code.
///
/// Threads fill bitmaps of their own, since an atomic OR takes several times as long as a plain one.
/// There are never so many that joining them would cost more than the rows do.
pub fn present_codes(pool: &dyn Pool, codes: Codes<'_>) -> Result<Mask> {
    let (rows, words) = (codes.len(), codes.bound().div_ceil(BLOCK));
    let threads = pool.threads_for(rows).min(rows / words.max(1)).max(1);
    let shares = stretches(rows, rows.div_ceil(threads));
    let masks = pool.map(rows, shares, |share| mark(pool, codes.slice(share)))?;
    let mut masks: Vec<Mask> = masks.into_iter().collect::<Result<_>>()?;
    let mut all = masks.pop().unwrap_or_else(|| Mask::none(codes.bound()));
    pool.update(all.words_mut(), |part, words| {
        for mask in &masks {
            words.iter_mut().zip(&mask.words()[part.clone()]).for_each(|(all, own)| *all |= own);
        }
    })?;
    Ok(all)
}

fn mark(pool: &dyn Pool, codes: Codes<'_>) -> Result<Mask> {
    let mut present = Mask::none(codes.bound());
    let words = present.words_mut();
    let many = codes.bound() > codes.len() / REPEATING_ROWS;
    for part in stretches(codes.len(), pool.part_len()) {
        if pool.is_cancelled() {
            return Err(Error::Cancelled);
        }
        with_slice!(codes.slice(part), |codes| for code in codes {
            let (word, bit) = (&mut words[code.index() / BLOCK], 1 << (code.index() % BLOCK));
            if many || *word & bit == 0 {
                *word |= bit;
            }
        });
    }
    Ok(present)
}
