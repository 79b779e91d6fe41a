//! Lists of values, which codes stand for.
//!
//! A sorted dictionary is order-preserving: its codes compare as its values do. A range of integers
//! is one too, the frame-of-reference encoding, so strings and small integers share all the code
//! above this. Merging dictionaries gives another, and a remap table for each part.

use std::sync::{Arc, OnceLock, Weak};

use arrow_array::builder::StringViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, StringViewArray};
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use hashbrown::HashMap;
use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Codes, Indices, Isa, Mask, Scratch, filter, numbers, strings};

use super::distinct::{self, Distinct};
use super::entry::Entry;
use super::intern::{Check, intern};
use super::value_index::ValueIndex;
use super::{Vector, hull};
use crate::{Error, Result};

/// Distinct values in order, unless it is [unsorted](Self::unsorted). Their codes count from 0, and NULL's code is [`len`](Self::len).
///
/// An offset from a minimum is a dictionary too, whose values need no memory.
#[derive(Debug)]
pub(crate) struct Dictionary {
    data_type: DataType,
    entries: Entries,
    is_sorted: bool,
    /// The least and the greatest value, if there are any and they are integers.
    bounds: Option<(i64, i64)>,
    /// For a merged dictionary, by the address of each part: our code for each of the part's codes.
    /// The weak pointer keeps that address from being used again.
    remaps: HashMap<usize, (Weak<Dictionary>, CodeBuffer)>,
    /// The codes by their values' hashes, made when many values are first looked up.
    index: OnceLock<ValueIndex>,
}

/// The lists end with an entry for NULL, so that any code indexes them.
#[derive(Clone, Debug)]
pub(super) enum Entries {
    Range { start: i64, len: usize },
    Integers(ScalarBuffer<i64>),
    Strings(StringViewArray),
}

/// A dictionary, and the code of each value that it was made from.
type Encoded = (Dictionary, CodeBuffer);

impl Dictionary {
    fn new(data_type: DataType, entries: Entries) -> Self {
        let bounds = match &entries {
            Entries::Range { start, len } => {
                Some((*start, start.wrapping_add_unsigned(*len as u64 - 1)))
            }
            Entries::Integers(values) if values.len() > 1 => {
                Some((values[0], values[values.len() - 2]))
            }
            _ => None,
        };
        let (remaps, index) = Default::default();
        Self { data_type, entries, is_sorted: true, bounds, remaps, index }
    }

    /// The strings or integers as they come, repeats too, with nothing hashed or compared. Where
    /// some are NULL, each one's code follows.
    pub fn unsorted(
        scratch: Scratch<'_>,
        values: &Vector,
    ) -> Result<Option<(Self, Option<CodeBuffer>)>> {
        let (isa, len) = (scratch.isa, values.len());
        let (data_type, entries, bounds) = match values.decoded(scratch)? {
            Vector::Integers(integers) => {
                let entries = [&integers.values[..], &[0]].concat().into();
                (integers.data_type, Entries::Integers(entries), Some(integers.bounds))
            }
            Vector::Plain(array) if array.as_string_view_opt().is_some() => {
                let entries = strings::with_null(array.as_string_view());
                (DataType::Utf8View, Entries::Strings(entries), None)
            }
            _ => return Ok(None),
        };
        let codes = values.nulls(scratch)?.map(|nulls| {
            let keys = Vec::from_iter(0..len as i32);
            CodeBuffer::of_keys(isa.into(), &keys, Some(&nulls), len)
        });
        Ok(Some((
            Self { is_sorted: false, bounds, ..Self::new(data_type, entries) },
            codes.transpose()?,
        )))
    }

    /// A dictionary of strings that has none.
    pub fn no_strings() -> Self {
        Self::new(DataType::Utf8View, Entries::Strings(StringViewArray::new_null(1)))
    }

    /// Every integer within `bounds`, unless a word cannot number them, NULL and an absent value.
    pub fn range(data_type: DataType, (least, greatest): (i64, i64)) -> Option<Self> {
        let len = usize::try_from(greatest.abs_diff(least)).ok()?.checked_add(3)? - 2;
        Some(Self::new(data_type, Entries::Range { start: least, len }))
    }

    /// Encodes strings, unless more than `limit` are distinct.
    pub fn of_strings<'a>(
        isa: Isa,
        values: impl Iterator<Item = Option<&'a str>>,
        limit: usize,
    ) -> Result<Option<Encoded>> {
        let Some((distinct, codes)) = intern(isa, values, limit, &|| Ok(()))? else {
            return Ok(None);
        };
        let long_bytes: usize =
            distinct.iter().map(|value| value.len()).filter(|len| *len > 12).sum();
        // One exact block, since every decoded array holds on to all of them.
        let block = long_bytes.clamp(1, i32::MAX as usize) as u32;
        let mut strings =
            StringViewBuilder::with_capacity(distinct.len() + 1).with_fixed_block_size(block);
        distinct.iter().try_for_each(|value| strings.try_append_value(value))?;
        strings.append_null();
        Ok(Some((Self::new(DataType::Utf8View, Entries::Strings(strings.finish())), codes)))
    }

    /// The same for whole arrays, with the codes of each.
    pub fn of_arrays(
        isa: Isa,
        arrays: &[StringViewArray],
        limit: usize,
        check: Check<'_>,
    ) -> Result<Option<(Self, Vec<CodeBuffer>)>> {
        Ok(distinct::of_arrays(isa, arrays, limit, check)?.map(Self::of_distinct))
    }

    fn of_distinct((values, codes): Distinct) -> (Self, Vec<CodeBuffer>) {
        let entries = Entries::Strings(strings::with_null(&strings::gc(&values)));
        (Self::new(DataType::Utf8View, entries), codes)
    }

    /// Encodes integers, unless more than `limit` are distinct.
    pub fn of_integers(
        isa: Isa,
        data_type: DataType,
        values: impl Iterator<Item = Option<i64>>,
        limit: usize,
    ) -> Result<Option<Encoded>> {
        Ok(intern(isa, values, limit, &|| Ok(()))?
            .map(|it| Self::of_sorted_integers(data_type, it)))
    }

    fn of_sorted_integers(
        data_type: DataType,
        (mut values, codes): (Vec<i64>, CodeBuffer),
    ) -> Encoded {
        values.push(0);
        (Self::new(data_type, Entries::Integers(values.into())), codes)
    }

    /// The values of all `parts`, which have one type, unless there are more than `limit`.
    ///
    /// The result keeps a remap table for each part and, if that was merged, for each of its own
    /// parts that is still alive. So the next version of a global dictionary is the merge of the
    /// last one and the new segments' dictionaries.
    pub fn merge(isa: Isa, parts: &[Arc<Self>], limit: usize) -> Result<Option<Arc<Self>>> {
        Self::merge_while(isa, parts, limit, &|| Ok(()))
    }

    /// [`merge`](Self::merge), which calls `check` every few milliseconds and stops at its error.
    pub fn merge_while(
        isa: Isa,
        parts: &[Arc<Self>],
        limit: usize,
        check: Check<'_>,
    ) -> Result<Option<Arc<Self>>> {
        let mut parts = parts.iter().unique_by(|part| Arc::as_ptr(part)).collect_vec();
        if parts.iter().any(|part| part.len() > limit) {
            return Ok(None);
        }
        if let [only] = parts[..]
            && only.is_sorted
        {
            return Ok(Some(only.clone()));
        }
        parts.sort_by_key(|part| std::cmp::Reverse(part.len()));
        let encoded = match parts.first().map(|part| &part.data_type) {
            None | Some(DataType::Utf8View) => Self::merged_strings(isa, &parts, limit, check)?,
            Some(_) => Self::merged_integers(isa, &parts, limit, check)?,
        };
        let Some((mut merged, remaps)) = encoded else { return Ok(None) };
        for (part, remap) in parts.into_iter().zip(remaps) {
            check()?;
            for (address, (source, earlier)) in
                part.remaps.iter().filter(|(_, (source, _))| source.strong_count() > 0)
            {
                check()?;
                merged.remaps.insert(
                    *address,
                    (source.clone(), filter::remap(isa, remap.codes(), earlier.codes())?),
                );
            }
            merged.remaps.insert(Arc::as_ptr(part).addr(), (Arc::downgrade(part), remap));
        }
        Ok(Some(Arc::new(merged)))
    }

    /// The merge of `parts`, the longest first, and the remap table of each.
    fn merged_strings(
        isa: Isa,
        parts: &[&Arc<Self>],
        limit: usize,
        check: Check<'_>,
    ) -> Result<Option<(Self, Vec<CodeBuffer>)>> {
        /// Searching for a string takes about as long as hashing and sorting this many.
        const SEARCH_COST: usize = 8;
        let entries = parts.iter().filter_map(|part| match &part.entries {
            Entries::Strings(entries) => Some(entries.clone()),
            _ => None,
        });
        let (entries, all) =
            (entries.collect_vec(), parts.iter().map(|it| it.len()).sum::<usize>());
        let most =
            parts.first().filter(|it| it.is_sorted && (all - it.len()) * SEARCH_COST < it.len());
        let Some(most) = most.and_then(|most| most.strings()) else {
            return Self::of_arrays(isa, &entries, limit, check);
        };
        let others = distinct::of_arrays(isa, &entries[1..], limit, check)?;
        let all = others.map(|others| distinct::inserted(isa, &most, others)).transpose()?;
        Ok(all.filter(|(values, _)| values.len() <= limit).map(Self::of_distinct))
    }

    fn merged_integers(
        isa: Isa,
        parts: &[&Arc<Self>],
        limit: usize,
        check: Check<'_>,
    ) -> Result<Option<(Self, Vec<CodeBuffer>)>> {
        let entries =
            parts.iter().flat_map(|part| (0..=part.len()).map(|code| part.get(code)?.integer()));
        let Some(encoded) = intern(isa, entries, limit, check)? else { return Ok(None) };
        let (merged, codes) = Self::of_sorted_integers(parts[0].data_type.clone(), encoded);
        let remaps = parts.iter().scan(0, |end, part| {
            *end += part.len() + 1;
            Some(CodeBuffer::narrowed(isa, codes.codes().slice(*end - part.len() - 1..*end)))
        });
        Ok(Some((merged, remaps.collect())))
    }

    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// How many values there are, which is also NULL's code.
    pub fn len(&self) -> usize {
        match &self.entries {
            Entries::Range { len, .. } => *len,
            Entries::Integers(values) => values.len() - 1,
            Entries::Strings(values) => values.len() - 1,
        }
    }

    /// The code that translation gives to a value that is not here.
    pub fn absent_code(&self) -> usize {
        self.len() + 1
    }

    /// The memory that the values and the remap tables take.
    pub fn bytes(&self) -> usize {
        let remaps: usize = self.remaps.values().map(|(_, remap)| remap.buffer().len()).sum();
        remaps + self.value_bytes()
    }

    /// The memory that the values take.
    pub fn value_bytes(&self) -> usize {
        match &self.entries {
            Entries::Range { .. } => 0,
            Entries::Integers(values) => values.inner().len(),
            Entries::Strings(values) => values.get_buffer_memory_size(),
        }
    }

    /// Whether this keeps a remap table for `part`.
    pub fn was_merged_from(&self, part: &Arc<Self>) -> bool {
        self.remaps.contains_key(&Arc::as_ptr(part).addr())
    }

    /// The same values, for segments to hold long after the parts of a merge are gone.
    pub fn without_remaps(this: &Arc<Self>) -> Arc<Self> {
        if this.remaps.is_empty() {
            return this.clone();
        }
        Arc::new(Self::new(this.data_type.clone(), this.entries.clone()))
    }

    /// The value of code 0, if this is an offset encoding.
    pub fn range_start(&self) -> Option<i64> {
        match self.entries {
            Entries::Range { start, .. } => Some(start),
            _ => None,
        }
    }

    /// The values, if they are strings.
    pub fn strings(&self) -> Option<StringViewArray> {
        match &self.entries {
            Entries::Strings(values) => Some(values.slice(0, self.len())),
            _ => None,
        }
    }

    /// The least and the greatest value, if there are any and they are integers.
    pub fn bounds(&self) -> Option<(i64, i64)> {
        self.bounds
    }

    /// The value of a code; none for NULL.
    #[inline]
    pub fn get(&self, code: usize) -> Option<Entry<'_>> {
        (code < self.len()).then(|| match &self.entries {
            Entries::Range { start, .. } => Entry::Integer(start.wrapping_add(code as i64)),
            Entries::Integers(values) => Entry::Integer(values[code]),
            Entries::Strings(values) => Entry::String(values.value(code)),
        })
    }

    /// The code of a value or, as an error, that of the first greater value.
    pub fn search(&self, value: Entry<'_>) -> std::result::Result<usize, usize> {
        debug_assert!(self.is_sorted);
        let (mut low, mut high) = (0, self.len());
        if let (Some(start), Entry::Integer(value)) = (self.range_start(), value) {
            low = (i128::from(value) - i128::from(start)).clamp(0, high as i128) as usize;
            high = low;
        }
        while low < high {
            let middle = low + (high - low) / 2;
            if self.get(middle) < Some(value) { low = middle + 1 } else { high = middle }
        }
        if self.get(low) == Some(value) { Ok(low) } else { Err(low) }
    }

    /// The code of a value, of NULL, or [`absent_code`](Self::absent_code).
    pub fn code_of(&self, value: Option<Entry<'_>>) -> usize {
        value.map_or(self.len(), |value| self.search(value).unwrap_or(self.absent_code()))
    }

    /// [`code_of`](Self::code_of) each value.
    pub fn codes_of<'a>(
        &self,
        isa: Isa,
        values: impl Iterator<Item = Option<Entry<'a>>>,
    ) -> Result<CodeBuffer> {
        let codes = if self.uses_index(values.size_hint().0) {
            self.index(isa)?.codes_of(values, |code| self.get(code))?
        } else {
            values
                .map(|value| u32::try_from(self.code_of(value)))
                .try_collect()
                .map_err(|_| Error::invalid_plan("a range of values is too wide for codes"))?
        };
        narrowed(isa, &codes)
    }

    /// The same for an array.
    pub fn codes_of_strings(&self, isa: Isa, strings: &StringViewArray) -> Result<CodeBuffer> {
        match self.uses_index(strings.len()) {
            true => {
                narrowed(isa, &self.index(isa)?.codes_of_strings(strings, |code| self.get(code))?)
            }
            false => self.codes_of(isa, strings.iter().map(|value| value.map(Entry::String))),
        }
    }

    /// A binary search takes about as long as indexing a few entries.
    fn uses_index(&self, values: usize) -> bool {
        self.range_start().is_none() && values * 16 > self.len() || self.index.get().is_some()
    }

    /// Our code for each of `source`'s codes, NULL's included.
    pub fn remap_from(&self, isa: Isa, source: &Arc<Self>) -> Result<CodeBuffer> {
        if let Some((_, remap)) = self.remaps.get(&Arc::as_ptr(source).addr()) {
            return Ok(remap.clone());
        }
        let (Entries::Integers(values), Some(start)) = (&source.entries, self.range_start()) else {
            return self.codes_of(isa, (0..=source.len()).map(|code| source.get(code)));
        };
        let mut valid = Mask::all(values.len());
        valid.set(source.len(), false);
        let codes = numbers::offsets(isa.into(), values, Some(&valid), start, self.len() as u64)?;
        let is_held =
            source.bounds.zip(self.bounds).is_some_and(|(own, all)| hull(own, all) == all);
        let bound = self.absent_code() + usize::from(!is_held);
        Ok(numbers::narrow(isa, bytemuck::cast_slice(&codes), 0, bound)?)
    }

    fn index(&self, isa: Isa) -> Result<&ValueIndex> {
        if let Some(index) = self.index.get() {
            return Ok(index);
        }
        let index = ValueIndex::new(isa, (0..self.absent_code()).map(|code| self.get(code)))?;
        Ok(self.index.get_or_init(|| index))
    }

    pub(super) fn entries(&self) -> &Entries {
        &self.entries
    }
}

fn narrowed(isa: Isa, codes: &[u32]) -> Result<CodeBuffer> {
    let bound = codes.iter().copied().max().map_or(0, |greatest| greatest as usize + 1);
    Ok(CodeBuffer::narrowed(isa, Codes::new(isa, codes, bound)?))
}

impl Vector {
    /// The same rows as codes of an unsorted dictionary, if they are strings or integers. Rows that
    /// are picked from it then share what is computed for each value.
    pub fn keyed(self, scratch: Scratch<'_>) -> Result<Self> {
        let Some((dictionary, codes)) = Dictionary::unsorted(scratch, &self)? else {
            return Ok(self);
        };
        let codes = match codes {
            Some(codes) => codes,
            None => CodeBuffer::narrowed(scratch.isa, Indices::of_range(0..self.len())?.codes()),
        };
        Ok(Self::Keyed { codes, dictionary: Arc::new(dictionary) })
    }
}
