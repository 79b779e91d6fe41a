//! Finding the codes of many values at once, by their hashes.

use std::hash::BuildHasher;

use arrow_array::builder::make_view;
use arrow_array::{Array, StringViewArray};
use foldhash::fast::RandomState;
use sigla_kernels::probe::HashIndex;
use sigla_kernels::{Isa, Mask};

use super::entry::Entry;
use crate::Result;

/// Values are hashed, probed and compared a strip at a time, so that their cache misses overlap.
/// This many strings stay in the L1 cache meanwhile.
const STRIP: usize = 128;

/// The codes of one dictionary, NULL's included.
#[derive(Debug)]
pub(super) struct ValueIndex {
    hasher: RandomState,
    codes: HashIndex,
    /// The code after the last, which a value that is not here gets.
    absent: u32,
    /// Of few strings: a bit for each one's length and first bytes, as its view has them.
    heads: Option<Mask>,
}

/// The size of [`ValueIndex::heads`], and the most strings for which most of its bits stay clear.
const HEAD_BITS: u32 = 15;
const FEW_STRINGS: usize = 1 << 12;

fn head_bit(view: u128) -> usize {
    ((view as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - HEAD_BITS)) as usize
}

impl ValueIndex {
    pub fn new<'a>(
        isa: Isa,
        entries: impl ExactSizeIterator<Item = Option<Entry<'a>>>,
    ) -> Result<Self> {
        let (hasher, mut codes, len) = (RandomState::default(), HashIndex::new(isa), entries.len());
        codes.reserve(len)?;
        let mut heads = (len <= FEW_STRINGS).then(|| Mask::none(1 << HEAD_BITS));
        for (code, entry) in entries.enumerate() {
            if let (Some(heads), Some(Entry::String(string))) = (&mut heads, entry) {
                heads.set(head_bit(make_view(string.as_bytes(), 0, 0)), true);
            }
            codes.insert(hasher.hash_one(entry), code as u32, |_| false)?;
        }
        Ok(Self { hasher, codes, absent: len as u32, heads })
    }

    /// [`codes_of`](Self::codes_of), which reads the bytes of only the strings that may be here.
    pub fn codes_of_strings<'e>(
        &self,
        strings: &StringViewArray,
        entry: impl Fn(usize) -> Option<Entry<'e>>,
    ) -> Result<Vec<u32>> {
        let Some(heads) = &self.heads else {
            return self.codes_of(strings.iter().map(|it| it.map(Entry::String)), entry);
        };
        let (mut rows, mut len) = (vec![0; strings.len()], 0);
        for (row, view) in strings.views().iter().enumerate() {
            rows[len] = row;
            len += usize::from(heads.get(head_bit(*view)));
        }
        let values = rows[..len].iter().map(|row| Some(Entry::String(strings.value(*row))));
        let mut codes = vec![self.absent; strings.len()];
        rows.iter().zip(self.codes_of(values, entry)?).for_each(|(row, code)| codes[*row] = code);
        if let Some(nulls) = strings.nulls() {
            (!nulls.inner()).set_indices().for_each(|row| codes[row] = self.absent - 1);
        }
        Ok(codes)
    }

    /// Each value's code. `entry` gives the value of a code, since the index keeps only hashes.
    pub fn codes_of<'a, 'e>(
        &self,
        mut values: impl Iterator<Item = Option<Entry<'a>>>,
        entry: impl Fn(usize) -> Option<Entry<'e>>,
    ) -> Result<Vec<u32>> {
        let mut codes = Vec::with_capacity(values.size_hint().0);
        let (mut strip, mut hashes, mut found) = ([None; STRIP], [0; STRIP], [0; STRIP]);
        loop {
            let mut len = 0;
            for ((slot, hash), value) in strip.iter_mut().zip(&mut hashes).zip(&mut values) {
                (*slot, *hash) = (value, self.hasher.hash_one(value));
                len += 1;
            }
            self.codes.get_batch(&hashes[..len], &mut found[..len], |at, code| {
                entry(code as usize) == strip[at]
            })?;
            // A miss is the greatest number of all.
            codes.extend(found[..len].iter().map(|code| self.absent.min(*code)));
            if len < STRIP {
                return Ok(codes);
            }
        }
    }
}
