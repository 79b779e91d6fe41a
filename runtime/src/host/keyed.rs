//! From a host's dictionary arrays to codes.
//!
//! A column has one sorted dictionary, which grows when a wave brings new values. So the operators
//! above see few dictionaries, however many the host has.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, UInt64Array};
use arrow_schema::DataType;
use arrow_select::take::take;
use hashbrown::HashMap;
use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Codes, Isa, filter};
use sigla_planner::types;

use crate::exec::Context;
use crate::vector::{Dictionary, Entry};
use crate::{Error, Result};

/// Looking a string up takes about as long as this many rows take in a pipeline.
const ROWS_PER_STRING: usize = 16;

/// The state of a column that runs on codes.
pub(super) struct Keyed {
    dictionary: Arc<Dictionary>,
    /// How far the dictionary may grow; none if it was declared.
    most_values: Option<usize>,
    /// For the last wave's dictionaries.
    remaps: HashMap<Values, Remap>,
}

/// A column of one wave.
pub(super) struct Admitted {
    pub dictionary: Arc<Dictionary>,
    /// Whether this wave added to the dictionary.
    pub has_grown: bool,
    /// One for each batch.
    remaps: Vec<Remap>,
}

/// A host's dictionary, known by its buffers: Arrow's Parquet reader wraps the same ones in a new
/// array for each batch. A plain array is its own dictionary.
#[derive(Clone)]
struct Values(ArrayRef);

/// Our code for each of a host dictionary's keys, and then NULL's.
#[derive(Clone)]
struct Remap {
    codes: CodeBuffer,
    is_identity: bool,
}

/// The sorted, distinct strings of `values`.
pub(super) fn declared_dictionary(isa: Isa, values: &ArrayRef) -> Result<Arc<Dictionary>> {
    let strings = types::cast(values, &DataType::Utf8View)?;
    let encoded = Dictionary::of_strings(isa, strings.as_string_view().iter(), usize::MAX)?;
    encoded
        .map(|(dictionary, _)| Arc::new(dictionary))
        .ok_or_else(|| Error::limit("a dictionary has over 2^31 values"))
}

impl Keyed {
    pub fn new(declared: Option<Arc<Dictionary>>, most_values: usize) -> Self {
        Self {
            most_values: declared.is_none().then_some(most_values),
            dictionary: declared.unwrap_or_else(|| Arc::new(Dictionary::no_strings())),
            remaps: HashMap::new(),
        }
    }

    /// Finds codes for the dictionaries of a wave's arrays, unless the column has too many values.
    pub fn admit<'a>(
        &mut self,
        arrays: impl Iterator<Item = &'a ArrayRef> + Clone,
        context: Context<'_>,
    ) -> Result<Option<Admitted>> {
        let rows: usize = arrays.clone().map(|array| array.len()).sum();
        let all = arrays.map(Values::of).collect_vec();
        let (mut known, mut new) = (HashMap::new(), Vec::new());
        for values in all.iter().unique() {
            match self.remaps.remove_entry(values) {
                Some((values, remap)) => _ = known.insert(values, remap),
                None => new.push(values),
            }
        }
        let strings: usize = new.iter().map(|values| values.0.len()).sum();
        // A wave of few rows leaves the pool asleep, however large its dictionaries are.
        let new = context.for_rows(rows.min(strings * ROWS_PER_STRING)).map(new, |values| {
            Ok((
                values.clone(),
                Remap::new(values.codes_in(context.isa, &self.dictionary)?, &self.dictionary),
            ))
        })?;
        known.extend(new);
        self.remaps = known;
        let before = self.dictionary.len();
        Ok(self.grow(context.isa)?.then(|| Admitted {
            dictionary: self.dictionary.clone(),
            has_grown: self.dictionary.len() > before,
            remaps: all.iter().map(|values| self.remaps[values].clone()).collect(),
        }))
    }

    /// Adds the strings that the remaps lack, and says whether there was room.
    fn grow(&mut self, isa: Isa) -> Result<bool> {
        let absent = self.dictionary.absent_code();
        let lacks_some = |remap: &Remap| remap.codes.codes().bound() > absent;
        let Some(most_values) = self.most_values.filter(|_| self.remaps.values().any(lacks_some))
        else {
            return Ok(true);
        };
        let mut lacking = Vec::new();
        for (values, remap) in &self.remaps {
            if lacks_some(remap) {
                let keys = remap.codes.codes().iter().positions(|code| code == absent);
                let keys = UInt64Array::from_iter_values(keys.map(|key| key as u64));
                lacking.push(types::cast(&take(&values.0, &keys, None)?, &DataType::Utf8View)?);
            }
        }
        let old = (0..absent).map(|code| self.dictionary.get(code)?.string());
        let new = lacking.iter().flat_map(|strings| strings.as_string_view());
        let Some((grown, codes)) = Dictionary::of_strings(isa, old.chain(new), most_values)? else {
            return Ok(false);
        };
        // `codes` says where each old code has moved, and then what each lacking string has got.
        let moved = codes.codes().iter().map(|code| code as u32).collect_vec();
        let mut next_new = absent;
        for remap in self.remaps.values_mut() {
            let codes = remap.codes.codes().iter().map(|code| {
                next_new += usize::from(code == absent);
                moved[if code == absent { next_new - 1 } else { code }]
            });
            let codes = codes.collect_vec();
            let codes = Codes::new(isa, &codes[..], grown.absent_code())?;
            *remap = Remap::new(CodeBuffer::narrowed(isa, codes), &grown);
        }
        self.dictionary = Arc::new(grown);
        Ok(true)
    }
}

impl Admitted {
    /// The codes of `array`, which was at this index in the wave.
    pub fn codes(&self, isa: Isa, index: usize, array: &ArrayRef) -> Result<CodeBuffer> {
        let Remap { codes: table, is_identity } = &self.remaps[index];
        let values = table.codes().len() - 1;
        let Some(keyed) = array.as_any_dictionary_opt() else { return Ok(table.slice(0..values)) };
        let keys = arrow_cast::cast(keyed.keys(), &DataType::Int32)?;
        let keys = keys.as_primitive::<Int32Type>();
        if *is_identity && keys.null_count() == 0 {
            return Ok(CodeBuffer::from_keys(isa, keys.values().clone(), values)?);
        }
        let mut scratch = Vec::new();
        let keys = Codes::from_keys(isa, keys.values(), keys.nulls(), values, &mut scratch)?;
        // Without NULL's code in the bound, no operator has to look for it.
        let table = table.codes().slice(0..keys.bound());
        let table = table.with_bound(isa, self.dictionary.len()).unwrap_or(table);
        // Bytes are looked up in registers.
        let bytes =
            (table.bound() <= 256 && keys.bound() <= 256).then(|| CodeBuffer::narrowed(isa, keys));
        Ok(filter::remap(isa, table, bytes.as_ref().map_or(keys, CodeBuffer::codes))?)
    }
}

impl Values {
    fn of(array: &ArrayRef) -> Self {
        Self(array.as_any_dictionary_opt().map_or(array, |keyed| keyed.values()).clone())
    }

    fn codes_in(&self, isa: Isa, dictionary: &Dictionary) -> Result<CodeBuffer> {
        fn entries<'a>(
            strings: impl IntoIterator<Item = Option<&'a str>>,
        ) -> impl Iterator<Item = Option<Entry<'a>>> {
            strings.into_iter().chain([None]).map(|string| string.map(Entry::String))
        }
        if let Some(strings) = self.0.as_string_opt::<i32>() {
            return dictionary.codes_of(isa, entries(strings));
        }
        let strings = types::cast(&self.0, &DataType::Utf8View)?;
        dictionary.codes_of(isa, entries(strings.as_string_view()))
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.to_data().ptr_eq(&other.0.to_data())
    }
}

impl Eq for Values {}

impl Hash for Values {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_data().buffers().first().map(|buffer| buffer.as_ptr()).hash(state);
    }
}

impl Remap {
    fn new(codes: CodeBuffer, dictionary: &Dictionary) -> Self {
        let values = codes.codes().len() - 1;
        let is_identity =
            values <= dictionary.len() && codes.codes().iter().take(values).eq(0..values);
        Self { codes, is_identity }
    }
}
