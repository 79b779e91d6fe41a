//! Sorted dictionaries for strings and arrays of strings.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, ListArray, downcast_dictionary_array};
use arrow_buffer::{ArrowNativeType, NullBufferBuilder, OffsetBuffer};
use arrow_schema::{DataType, Field};
use foldhash::quality::FixedState;
use hashbrown::HashMap;
use itertools::Itertools;
use sigla_kernels::{CodeSlice, Codes, Isa, filter};

use crate::config::DictionaryLimits;
use crate::vector::{Dictionary, Vector};
use crate::{Error, Result};

/// Whether a column of this type holds strings or arrays of them.
pub(in crate::table) fn has_strings(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) => *item.data_type() == DataType::Utf8View,
        other => *other == DataType::Utf8View,
    }
}

/// The strings of all `pieces` as codes, unless their dictionary would pass a limit.
pub(super) fn encode(
    isa: Isa,
    pieces: &[&Vector],
    limits: DictionaryLimits,
) -> Result<Option<Vector>> {
    let mut used = UsedStrings::default();
    used.rows.reserve(pieces.iter().map(|piece| piece.len()).sum());
    pieces.iter().try_for_each(|piece| used.add(piece))?;
    if are_clearly_more(&used.strings, limits.values) {
        return Ok(None);
    }
    let encoded = Dictionary::of_strings(isa, used.strings.iter().copied(), limits.values)?;
    let Some((dictionary, codes)) =
        encoded.filter(|(dictionary, _)| dictionary.value_bytes() <= limits.bytes)
    else {
        return Ok(None);
    };
    let rows = Codes::new(isa, &used.rows[..], used.strings.len())?;
    let codes = filter::remap(isa, codes.codes(), rows)?;
    Ok(Some(Vector::Coded { codes, dictionary: Arc::new(dictionary) }))
}

/// Whether a sample shows that more than `limit` are distinct, which saves hashing that many.
///
/// With no more, each string has at least `len / limit - 1` equals on average, and a sample keeps a
/// known share of those pairs.
fn are_clearly_more(strings: &[Option<&str>], limit: usize) -> bool {
    const ONE_IN: u64 = 16;
    /// With fewer pairs expected, chance would decide.
    const FEWEST_PAIRS: f64 = 100.0;
    /// How many standard deviations the count must fall short by. A wrong yes costs the dictionary.
    const DEVIATIONS: f64 = 5.0;

    let len = strings.len() as f64;
    let least_pairs = len * (len / limit.max(1) as f64 - 1.0) / 2.0 / ONE_IN.pow(2) as f64;
    if least_pairs < FEWEST_PAIRS || strings.len() / ONE_IN as usize > limit {
        return false;
    }
    let hasher = FixedState::default();
    let sample = (0..strings.len()).filter(|row| hasher.hash_one(row).is_multiple_of(ONE_IN));
    let (mut counts, mut pairs) = (HashMap::new(), 0_u64);
    for row in sample {
        let count = counts.entry(strings[row]).or_insert(0);
        (pairs, *count) = (pairs + *count, *count + 1);
    }
    (pairs as f64) < least_pairs - DEVIATIONS * least_pairs.sqrt()
}

/// Like [`encode`], for the elements of arrays.
pub(super) fn encode_lists(
    isa: Isa,
    pieces: &[&Vector],
    limits: DictionaryLimits,
) -> Result<Option<Vector>> {
    let (mut elements, mut lengths) = (Vec::new(), Vec::new());
    let mut nulls = NullBufferBuilder::new(0);
    for piece in pieces {
        let lists = match piece {
            Vector::CodedLists { lists, .. } => Vector::trim_lists(lists)?,
            other => Vector::trim_lists(&other.to_array(isa.into())?)?,
        };
        elements.push(match piece.dictionary() {
            Some(dictionary) => {
                let keys = lists.values().as_primitive::<Int32Type>();
                Vector::from_keys(isa.into(), keys, dictionary.clone())?
            }
            None => Vector::Plain(lists.values().clone()),
        });
        lengths.extend(lists.offsets().lengths());
        (0..lists.len()).for_each(|row| nulls.append(lists.is_valid(row)));
    }
    if i32::try_from(lengths.iter().sum::<usize>()).is_err() {
        return Err(Error::limit("the arrays of one segment have more than 2^31 elements"));
    }
    let Some(Vector::Coded { codes, dictionary }) =
        encode(isa, &elements.iter().collect_vec(), limits)?
    else {
        return Ok(None);
    };
    let lists = ListArray::try_new(
        Arc::new(Field::new_list_field(DataType::Int32, true)),
        OffsetBuffer::from_lengths(lengths),
        Arc::new(Vector::to_keys(isa.into(), codes.codes(), &dictionary)?),
        nulls.finish(),
    )?;
    Ok(Some(Vector::CodedLists { lists: Arc::new(lists), dictionary }))
}

/// The strings that rows refer to, in which an entry of a dictionary stands for all its rows.
#[derive(Default)]
struct UsedStrings<'a> {
    strings: Vec<Option<&'a str>>,
    /// Each row's place in `strings`.
    rows: Vec<u32>,
    /// The address of the last piece's dictionary, which the next one is likely to share.
    source: usize,
    /// For each of its keys and for NULL: the place in `strings` plus one, or 0 if not used yet.
    places: Vec<u32>,
}

impl<'a> UsedStrings<'a> {
    fn add(&mut self, piece: &'a Vector) -> Result<()> {
        let mismatch = || Error::invalid_plan("a column of strings was given other values");
        match piece {
            Vector::Coded { codes, dictionary } | Vector::Keyed { codes, dictionary } => {
                let source = (Arc::as_ptr(dictionary).addr(), dictionary.len());
                let entry = |code| dictionary.get(code)?.string();
                match codes.codes().as_slice() {
                    CodeSlice::U8(all) => {
                        self.add_keys(source, all.iter().map(|it| it.as_usize()), entry)
                    }
                    CodeSlice::U16(all) => {
                        self.add_keys(source, all.iter().map(|it| it.as_usize()), entry)
                    }
                    CodeSlice::U32(all) => {
                        self.add_keys(source, all.iter().map(|it| it.as_usize()), entry)
                    }
                }
            }
            Vector::Plain(array) => downcast_dictionary_array!(
                array => {
                    let (keys, values) = (array.keys(), array.values());
                    let (source, null) = ((Arc::as_ptr(values).addr(), values.len()), values.len());
                    let entry = |key| string_at(values, key);
                    if keys.null_count() == 0 {
                        self.add_keys(source, keys.values().iter().map(|key| key.as_usize()), entry);
                    } else {
                        let keys = keys.iter().map(|key| key.map_or(null, |key| key.as_usize()));
                        self.add_keys(source, keys, entry);
                    }
                }
                _ => self.add_rows(array.as_string_view_opt().ok_or_else(mismatch)?.iter())
            ),
            _ => return Err(mismatch()),
        }
        Ok(())
    }

    fn add_rows(&mut self, strings: impl Iterator<Item = Option<&'a str>>) {
        let first = self.strings.len() as u32;
        self.strings.extend(strings);
        self.rows.extend(first..self.strings.len() as u32);
    }

    /// `keys` go up to `entries`, which is NULL.
    fn add_keys(
        &mut self,
        (source, entries): (usize, usize),
        keys: impl ExactSizeIterator<Item = usize>,
        entry: impl Fn(usize) -> Option<&'a str>,
    ) {
        /// Clearing this many places takes about as long as hashing one string.
        const PLACES_PER_ROW: usize = 64;
        if source != self.source {
            if entries / PLACES_PER_ROW > keys.len() {
                return self.add_rows(keys.map(entry));
            }
            (self.source, self.places) = (source, vec![0; entries + 1]);
        }
        let (strings, places) = (&mut self.strings, &mut self.places[..]);
        self.rows.extend(keys.map(|key| {
            if places[key] == 0 {
                strings.push(entry(key));
                places[key] = strings.len() as u32;
            }
            places[key] - 1
        }));
    }
}

/// A string in any of Arrow's layouts. Past the end is NULL.
fn string_at(strings: &ArrayRef, row: usize) -> Option<&str> {
    (row < strings.len() && strings.is_valid(row)).then(|| match strings.data_type() {
        DataType::Utf8 => strings.as_string::<i32>().value(row),
        DataType::LargeUtf8 => strings.as_string::<i64>().value(row),
        _ => strings.as_string_view().value(row),
    })
}
