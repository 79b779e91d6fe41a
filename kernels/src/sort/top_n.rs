//! Top-N: setting apart the few rows that can come first, so that no other is moved.
//!
//! The Nth key of any sample of the rows is a cutoff that none of the first N rows is above. With one
//! row in √(rows / N) as the sample, about as many rows pass the cutoff as were sampled. So nearly
//! all the work is one vector comparison for each row, whatever order the rows are in.

use super::SortKeys;
use crate::Result;
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Blocks, Lanes};
use crate::mask::set_bits;
use crate::pool::stretches;

/// A cutoff pays if at most one row in this many is wanted, and one in its root passes.
const FEW_WANTED: usize = 64;

impl SortKeys<'_> {
    /// The radix sort's items for some rows that include the first `wanted`, if those can be few.
    pub(super) fn top_n_candidates(&self, wanted: usize) -> Result<Option<Vec<u64>>> {
        let is_few = (1..=self.rows / FEW_WANTED).contains(&wanted);
        let Some(words) = self.levels.first().filter(|_| is_few) else { return Ok(None) };
        // An odd stride seldom falls in step with a pattern in the rows.
        let stride = (self.rows / wanted).isqrt() | 1;
        let mut sample: Vec<u64> = words.iter().copied().step_by(stride).collect();
        let cutoff = *sample.select_nth_unstable(wanted - 1).1;
        let needs_ties = self.continues_after(0);
        let passing = || sample.iter().filter(|word| **word <= cutoff).count();
        if needs_ties && passing() > sample.len() / FEW_WANTED.isqrt() {
            return Ok(None);
        }
        let row_bits = self.row_bits;
        let parts =
            self.pool.map(self.rows, stretches(self.rows, self.pool.part_len()), |part| {
                let (first, words, mut items) = (part.start, &words[part], Vec::new());
                let blocks = Blocks::new(words);
                with_lanes!(self.isa, |lanes| for start in (0..words.len()).step_by(BLOCK) {
                    // Once there are enough rows, one that only ties with the cutoff adds nothing.
                    let end = cutoff + u64::from(needs_ties || items.len() < wanted);
                    let block = blocks.get(start / BLOCK);
                    // Words have at most 63 bits, so the difference has a sign.
                    let passed = lanes.mask_where(
                        #[inline(always)]
                        |row| (block[row].wrapping_sub(end) as i64) < 0,
                    );
                    for row in set_bits(passed) {
                        if let Some(word) = words.get(start + row) {
                            items.push(word << row_bits | (first + start + row) as u64);
                        }
                    }
                });
                items
            })?;
        Ok(Some(parts.concat()))
    }
}
