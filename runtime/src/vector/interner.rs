//! Numbers the strings of a column whose dictionaries arrive while a query runs.
//!
//! Numbers are given in the order of arrival and never change, so all threads agree on them and
//! nothing is sorted. Most dictionaries bring no new string, and each job finds those in a cache of its
//! own, with no lock.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::{Array, StringViewArray};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parking_lot::RwLock;
use sigla_kernels::keys::{KeyHasher, Keys, WideGroupTable};
use sigla_kernels::{CodeBuffer, Codes, Indices, Scratch, filter};

use super::{Dictionary, Selection, Vector};
use crate::{Error, Result};

/// A string of up to this many bytes lies whole in its view.
const INLINE_BYTES: usize = 12;

/// NULL has the number 0.
#[derive(Default)]
pub(crate) struct Interner {
    hasher: RandomState,
    strings: RwLock<Strings>,
}

#[derive(Default)]
struct Strings {
    /// Each string's view, its number, and where it starts in `text`. A long one's view has only its
    /// length and first bytes.
    table: HashTable<(u128, u32, usize)>,
    text: String,
    /// Where each string ends in `text`.
    ends: Vec<usize>,
    /// The strings so far, if nothing has been added since they were asked for.
    dictionary: Option<Arc<Dictionary>>,
}

impl Strings {
    /// The string of a number other than 0.
    fn get(&self, number: u32) -> &str {
        let index = number as usize - 1;
        &self.text[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    #[inline]
    fn find(&self, (hash, view): (u64, u128), string: &str) -> Option<u32> {
        let is_it = |(own, _, start): &(u128, u32, usize)| {
            let text = || &self.text.as_bytes()[*start..][..string.len()];
            *own == view && (string.len() <= INLINE_BYTES || text() == string.as_bytes())
        };
        self.table.find(hash, is_it).map(|(_, number, _)| *number)
    }
}

impl Interner {
    /// One more than the greatest number so far.
    pub fn size(&self) -> usize {
        self.strings.read().ends.len() + 1
    }

    pub fn bytes(&self) -> usize {
        let strings = self.strings.read();
        strings.table.allocation_size() + strings.text.capacity() + strings.ends.capacity() * 8
    }

    /// Gives `found` the number of each row of `values`.
    fn intern(&self, values: &StringViewArray, mut found: impl FnMut(usize, u32)) {
        let (known, mut new) = (self.strings.read(), Vec::new());
        for row in 0..values.len() {
            if values.is_null(row) {
                found(row, 0);
                continue;
            }
            let string = values.value(row);
            match known.find(self.key(values.views()[row], string), string) {
                Some(number) => found(row, number),
                None => new.push(row),
            }
        }
        drop(known);
        if new.is_empty() {
            return;
        }
        let strings = &mut *self.strings.write();
        for row in new {
            let string = values.value(row);
            let key = self.key(values.views()[row], string);
            found(
                row,
                strings.find(key, string).unwrap_or_else(|| self.insert(strings, key, string)),
            );
        }
    }

    #[inline]
    fn key(&self, view: u128, string: &str) -> (u64, u128) {
        match string.len() {
            ..=INLINE_BYTES => (self.hasher.hash_one(view), view),
            _ => (self.hasher.hash_one(string.as_bytes()), u128::from(view as u64)),
        }
    }

    fn insert(&self, strings: &mut Strings, (hash, view): (u64, u128), string: &str) -> u32 {
        let start = strings.text.len();
        strings.text.push_str(string);
        strings.ends.push(strings.text.len());
        strings.dictionary = None;
        let (number, mut table) = (strings.ends.len() as u32, std::mem::take(&mut strings.table));
        table.insert_unique(hash, (view, number, start), |(view, own, _)| {
            self.key(*view, strings.get(*own)).0
        });
        strings.table = table;
        number
    }

    /// An unsorted dictionary, in which a string's code is one less than its number.
    pub fn dictionary(&self, scratch: Scratch<'_>) -> Result<Arc<Dictionary>> {
        if let Some(dictionary) = &self.strings.read().dictionary {
            return Ok(dictionary.clone());
        }
        let strings = &mut *self.strings.write();
        if let Some(dictionary) = &strings.dictionary {
            return Ok(dictionary.clone());
        }
        let block = strings.text.len().clamp(1, i32::MAX as usize) as u32;
        let mut values =
            StringViewBuilder::with_capacity(strings.ends.len()).with_fixed_block_size(block);
        (1..=strings.ends.len() as u32)
            .try_for_each(|it| values.try_append_value(strings.get(it)))?;
        let values = Dictionary::unsorted(scratch, &Vector::Plain(Arc::new(values.finish())))?;
        let (dictionary, _) =
            values.ok_or_else(|| Error::invalid_plan("strings got no dictionary"))?;
        Ok(strings.dictionary.insert(Arc::new(dictionary)).clone())
    }
}

/// The numbers of the strings that one job has met.
#[derive(Clone)]
pub(crate) struct InternerCache {
    hasher: KeyHasher,
    table: WideGroupTable,
    ids: Indices,
    /// The interner's number for each of the table's ids, and one more than the greatest.
    numbers: Vec<u32>,
    bound: u32,
}

impl Default for InternerCache {
    fn default() -> Self {
        let (table, ids, numbers) = Default::default();
        Self { hasher: KeyHasher::random(), table, ids, numbers, bound: 1 }
    }
}

impl InternerCache {
    /// The budget does not count it, so past this it starts afresh.
    const MOST_BYTES: usize = 8 << 20;

    /// The number of each row.
    pub fn numbers(
        &mut self,
        scratch: Scratch<'_>,
        interner: &Interner,
        values: StringViewArray,
    ) -> Result<CodeBuffer> {
        if self.table.bytes() > Self::MOST_BYTES {
            *self = Self::default();
        }
        let (isa, keys) = (scratch.isa, Keys { strings: vec![values], ..Keys::default() });
        self.table.assign(scratch, &keys, &self.hasher.hash(scratch, &keys)?, &mut self.ids)?;
        let known = self.numbers.len();
        if self.table.len() > known {
            let mut rows = vec![0_u32; self.table.len() - known];
            for (id, row) in self.ids.as_slice().iter().zip(0..) {
                (*id as usize).checked_sub(known).inspect(|new| rows[*new] = row);
            }
            let rows = Selection::List(Codes::new(isa, &rows[..], self.ids.len())?);
            self.numbers.resize(self.table.len(), 0);
            interner.intern(&rows.of_views(scratch, &keys.strings[0])?, |new, number| {
                (self.numbers[known + new], self.bound) = (number, self.bound.max(number + 1));
            });
        }
        let numbers = filter::lookup_in(scratch, &self.numbers, self.ids.codes())?;
        Ok(CodeBuffer::narrowed(scratch, Codes::new(isa, &numbers[..], self.bound as usize)?))
    }
}
