//! Numbering keys of any width.
//!
//! The table of words numbers their hashes. The rows that got new numbers then give their groups
//! their keys, and all other rows are compared with those. Both passes take a column at a time, so
//! their loops are short and their cache misses overlap.

use super::{Keys, Pairs, Views, compare_words, same_shape};
use crate::aggregate::GroupTable;
use crate::error::same_length;
use crate::lanes::BLOCK;
use crate::strings::store::Store;
use crate::{Indices, Result, Scratch, filter};

/// Gives each distinct key the next group id.
#[derive(Clone, Debug, Default)]
pub struct WideGroupTable {
    table: GroupTable,
    /// Each group's hash and key.
    hashes: Vec<u64>,
    words: Vec<Vec<u64>>,
    /// The strings, and then the other bytes.
    strings: Vec<(Vec<u128>, Store)>,
    shape: [usize; 3],
    shares: Vec<bool>,
    /// Room for a list of one call's rows.
    listed: Indices,
}

impl WideGroupTable {
    /// A table that copies no string of the columns that `shares` marks, but holds on to their
    /// buffers. That suits strings that stay in memory anyway.
    pub fn sharing(shares: Vec<bool>) -> Self {
        Self { shares, ..Self::default() }
    }

    /// How many groups there are.
    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    /// The memory that it has allocated.
    pub fn bytes(&self) -> usize {
        let words = self.words.iter().chain([&self.hashes]).map(|words| words.capacity() * 8);
        let strings = self.strings.iter().map(|(views, own)| views.capacity() * 16 + own.bytes());
        self.table.bytes() + words.chain(strings).sum::<usize>()
    }

    /// The bytes that `more` new keys may need at once, while the table of hashes grows.
    pub fn growth(&self, more: usize) -> usize {
        self.table.growth(more)
    }

    /// Makes room for `more` new keys in the table of hashes.
    pub fn reserve(&mut self, more: usize) {
        self.table.reserve(more);
    }

    /// Finds each key's group id, and makes one for a key that is new. All calls give the same
    /// columns, with hashes from one hasher.
    pub fn assign(
        &mut self,
        scratch: Scratch<'_>,
        keys: &Keys,
        hashes: &[u64],
        ids: &mut Indices,
    ) -> Result<()> {
        same_length(keys.rows()?, hashes.len())?;
        if self.is_empty() {
            let shares = |at| at < keys.strings.len() && self.shares.get(at) == Some(&true);
            let stores = (0..keys.views().count()).map(|at| (Vec::new(), Store::new(shares(at))));
            (self.shape, self.strings) = (keys.shape(), stores.collect());
            self.words = vec![Vec::new(); keys.words.len()];
        }
        same_shape(self.shape, keys.shape())?;
        self.table.assign(scratch.isa, hashes, ids)?;

        let (mut rows, mut next) = (scratch.mask(hashes.len()), self.len() as u32);
        for (word, ids) in rows.words_mut().iter_mut().zip(ids.as_slice().chunks(BLOCK)) {
            *word = ids.iter().enumerate().fold(0, |word, (row, id)| {
                let is_new = *id == next;
                next += u32::from(is_new);
                word | u64::from(is_new) << row
            });
        }
        let mut listed = std::mem::take(&mut self.listed);
        filter::select(scratch.isa, &rows, &mut listed)?;
        self.push(keys, hashes, listed.as_slice());
        rows.negate();
        filter::select(scratch.isa, &rows, &mut listed)?;
        let collided = self.differing(
            keys,
            (listed.as_slice(), &filter::compact_in(scratch, ids.as_slice(), &rows)?),
        );
        self.listed = listed;
        if collided.is_empty() {
            return Ok(());
        }
        let mut all = ids.as_slice().to_vec();
        for row in collided {
            all[row as usize] = self.displace(scratch, keys, hashes, row)?;
        }
        *ids = Indices::new(scratch.isa, all, self.len())?;
        Ok(())
    }

    /// Makes the next groups, with the keys of these rows.
    fn push(&mut self, keys: &Keys, hashes: &[u64], rows: &[u32]) {
        let (rows, room) = (rows.iter().map(|row| *row as usize), self.table.capacity());
        let given = keys.words.iter().map(|words| &words[..]).chain([hashes]);
        for (own, given) in self.words.iter_mut().chain([&mut self.hashes]).zip(given) {
            own.reserve_exact(room.saturating_sub(own.len()));
            own.extend(rows.clone().map(|row| given[row]));
        }
        for ((own, store), given) in self.strings.iter_mut().zip(keys.views()) {
            let before = own.len();
            own.reserve_exact(room.saturating_sub(before));
            own.extend(rows.clone().map(|row| given.at(row)));
            store.adopt(&mut own[before..], given.buffers);
        }
    }

    /// Those of the rows whose keys are not their groups'. A row may come more than once.
    fn differing(&self, keys: &Keys, pairs: Pairs<'_>) -> Vec<u32> {
        let mut rows = Vec::new();
        for (given, own) in keys.words.iter().zip(&self.words) {
            compare_words(given, own, pairs, |pair| rows.push(pairs.0[pair]));
        }
        for (given, (views, store)) in keys.views().zip(&self.strings) {
            let own = Views { views, buffers: &store.buffers, nulls: None };
            given.compare(own, pairs, |pair| rows.push(pairs.0[pair]));
        }
        rows
    }

    /// The group of a key whose hash is another's. It has the next word that is free, or its own.
    #[cold]
    fn displace(
        &mut self,
        scratch: Scratch<'_>,
        keys: &Keys,
        hashes: &[u64],
        row: u32,
    ) -> Result<u32> {
        let (mut word, mut ids) = (hashes[row as usize], Indices::default());
        loop {
            word = word.wrapping_add(1);
            self.table.assign(scratch.isa, &[word], &mut ids)?;
            if ids.as_slice()[0] as usize == self.len() {
                self.push(keys, hashes, &[row]);
            }
            if self.differing(keys, (&[row], ids.as_slice())).is_empty() {
                return Ok(ids.as_slice()[0]);
            }
        }
    }

    /// The key and the hash of each group, by id.
    pub fn into_keys(self) -> (Keys, Vec<u64>) {
        let mut columns = self.strings.into_iter();
        // SAFETY: each column has only had values of its own type, as `assign` checks.
        let (strings, bytes) = unsafe {
            let strings = columns.by_ref().take(self.shape[1]);
            let strings = strings.map(|(views, store)| store.array(views)).collect();
            (strings, columns.map(|(views, store)| store.array(views)).collect())
        };
        (
            Keys { words: self.words.into_iter().map(Into::into).collect(), strings, bytes },
            self.hashes,
        )
    }
}
