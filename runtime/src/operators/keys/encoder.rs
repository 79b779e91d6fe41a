//! From a batch's key columns to numbers, words, strings and bytes.
//!
//! A [`KeyLayout`] fixes each column's encoding from the batches seen so far. Numbered columns are
//! packed side by side into words, so that most keys are hashed and compared as one integer. What
//! is worked out for a dictionary is kept while batches share it.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, BinaryViewArray, StringViewArray};
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use sigla_kernels::keys::Keys;
use sigla_kernels::numbers::float_rank;
use sigla_kernels::{CodeBuffer, PackedKeys, Scratch, filter};
use sigla_planner::types;

use super::layout::NULL_RANK;
use super::{KeyEncoding, KeyLayout};
use crate::vector::{Amortized, Interner, InternerCache, Translator, Vector};
use crate::{Error, Result};

/// One job's encoder. Each method gives nothing for a batch that the layout is too narrow for.
#[derive(Clone)]
pub(in crate::operators) struct KeyEncoder {
    pub layout: Arc<KeyLayout>,
    columns: Vec<ColumnCache>,
    words: Vec<PackedKeys>,
    keys: Keys,
}

/// What is remembered of one column's last dictionary.
#[derive(Clone)]
enum ColumnCache {
    Translator(Translator),
    Numbers(Amortized<CodeBuffer>, Option<Box<InternerCache>>),
}

impl KeyEncoder {
    pub fn new(layout: &Arc<KeyLayout>) -> Self {
        let columns = layout.columns.iter().map(|column| match column.encoding.domain() {
            Some(domain) => ColumnCache::Translator(Translator::new(&domain.dictionary)),
            None => ColumnCache::Numbers(Amortized::default(), None),
        });
        let words = vec![PackedKeys::default(); layout.words.len()];
        Self { layout: layout.clone(), columns: columns.collect(), words, keys: Keys::default() }
    }

    /// Each row's number, for a column whose encoding has a bound of 32 bits.
    pub fn numbers<'a>(
        &mut self,
        scratch: Scratch<'_>,
        column: usize,
        vector: &'a Vector,
    ) -> Result<Option<Cow<'a, CodeBuffer>>> {
        numbers(&self.layout.columns[column].encoding, &mut self.columns[column], scratch, vector)
    }

    /// Makes the tables that all of these rows would repay, for clones that each see a part of them.
    pub fn expect(&mut self, scratch: Scratch<'_>, vectors: &[Vector]) -> Result<()> {
        for ((cache, vector), column) in
            self.columns.iter_mut().zip(vectors).zip(&self.layout.columns)
        {
            if let (ColumnCache::Translator(it), Some(true)) =
                (cache, column.encoding.domain().map(|it| it.has_codes()))
            {
                it.expect(scratch, vector)?;
            }
        }
        Ok(())
    }

    /// The keys, if [they are one word](KeyLayout::is_one_word).
    pub fn word(&mut self, scratch: Scratch<'_>, vectors: &[&Vector]) -> Result<Option<&[u64]>> {
        Ok(self.pack(scratch, vectors)?.then(|| self.words[0].words()))
    }

    pub fn keys(&mut self, scratch: Scratch<'_>, vectors: &[&Vector]) -> Result<Option<&Keys>> {
        self.keys.words.clear();
        if !self.pack(scratch, vectors)? {
            return Ok(None);
        }
        self.keys
            .words
            .extend(self.words.iter().map(|it| scratch.buffer(it.words().iter().copied())));
        Ok(Some(&self.keys))
    }

    /// What [`keys`](Self::keys) last gave.
    pub fn last_keys(&self) -> &Keys {
        &self.keys
    }

    fn pack(&mut self, scratch: Scratch<'_>, vectors: &[&Vector]) -> Result<bool> {
        let isa = scratch.isa;
        self.words.iter_mut().for_each(PackedKeys::clear);
        self.keys.strings.clear();
        self.keys.bytes.clear();
        for ((column, cache), vector) in
            self.layout.columns.iter().zip(&mut self.columns).zip(vectors)
        {
            let (encoding, bits) = (&column.encoding, column.encoding.bits().unwrap_or(0));
            match (encoding, cache) {
                (KeyEncoding::Strings, _) => self.keys.strings.push(strings(scratch, vector)?),
                (KeyEncoding::Intervals, _) => {
                    self.keys.bytes.push(super::intervals::encode(&vector.to_plain(scratch)?)?)
                }
                (KeyEncoding::Bytes(encoder), _) => {
                    let rows = encoder.encode([vector.to_array(scratch)?])?;
                    // Views of the bytes where they are, unless 32-bit offsets cannot hold those.
                    self.keys.bytes.push(match i32::try_from(rows.size()) {
                        Ok(_) => BinaryViewArray::from(&rows.try_into_binary()?),
                        Err(_) => {
                            BinaryViewArray::from_iter_values(rows.iter().map(|it| it.data()))
                        }
                    });
                }
                (KeyEncoding::Float, _) => {
                    self.words[column.place].push_words(isa, &ranks(scratch, vector)?, bits)?
                }
                (_, ColumnCache::Translator(translator))
                    if encoding.domain().is_some_and(|it| !it.has_codes()) =>
                {
                    let Some(vector) = fitted(encoding, scratch, vector)? else { return Ok(false) };
                    self.words[column.place].push_words(
                        isa,
                        &translator.words(scratch, &vector)?,
                        bits,
                    )?;
                }
                (_, cache) => {
                    let Some(numbers) = numbers(encoding, cache, scratch, vector)? else {
                        return Ok(false);
                    };
                    let numbers = numbers.codes().with_bound(isa, encoding.bound().unwrap_or(0))?;
                    self.words[column.place].push_codes(isa, numbers)?;
                }
            }
        }
        Ok(true)
    }
}

fn numbers<'a>(
    encoding: &KeyEncoding,
    cache: &mut ColumnCache,
    scratch: Scratch<'_>,
    vector: &'a Vector,
) -> Result<Option<Cow<'a, CodeBuffer>>> {
    match (encoding, cache) {
        (KeyEncoding::Interned(interner, bound), ColumnCache::Numbers(known, cache)) => {
            let numbers =
                interned((interner, cache.get_or_insert_default()), known, scratch, vector)?;
            Ok((numbers.codes().bound() <= *bound).then_some(Cow::Owned(numbers)))
        }
        (_, ColumnCache::Translator(translator)) => Ok(match fitted(encoding, scratch, vector)? {
            Some(Cow::Borrowed(vector)) => Some(translator.codes(scratch, vector)?),
            Some(Cow::Owned(vector)) => {
                Some(Cow::Owned(translator.codes(scratch, &vector)?.into_owned()))
            }
            None => None,
        }),
        _ => Err(Error::invalid_plan("a key has no numbers")),
    }
}

/// The vector, unless the encoding is a range that may not hold its values.
fn fitted<'a>(
    encoding: &KeyEncoding,
    scratch: Scratch<'_>,
    vector: &'a Vector,
) -> Result<Option<Cow<'a, Vector>>> {
    let KeyEncoding::Range(domain) = encoding else { return Ok(Some(Cow::Borrowed(vector))) };
    let vector = match vector.bounds() {
        Some(_) => Cow::Borrowed(vector),
        None => Cow::Owned(vector.decoded(scratch)?),
    };
    let bounds = vector.bounds().zip(domain.dictionary.bounds());
    Ok(bounds.is_some_and(|(own, range)| range.0 <= own.0 && own.1 <= range.1).then_some(vector))
}

fn interned(
    (interner, cache): (&Interner, &mut InternerCache),
    known: &mut Amortized<CodeBuffer>,
    scratch: Scratch<'_>,
    vector: &Vector,
) -> Result<CodeBuffer> {
    let mut intern = |vector: &Vector| cache.numbers(scratch, interner, strings(scratch, vector)?);
    if let Some((codes, dictionary)) = vector.codes() {
        let all = || intern(&Vector::entries(scratch, dictionary)?);
        if let Some(numbers) = known.get(dictionary, vector.len(), all)? {
            return Ok(filter::remap(scratch, numbers.codes(), codes.codes())?);
        }
    }
    intern(vector)
}

fn strings(scratch: Scratch<'_>, vector: &Vector) -> Result<StringViewArray> {
    let lost = || Error::invalid_plan("a key lost its type");
    vector.to_array(scratch)?.as_string_view_opt().cloned().ok_or_else(lost)
}

fn ranks(scratch: Scratch<'_>, vector: &Vector) -> Result<ScalarBuffer<u64>> {
    let floats = types::cast(&vector.to_array(scratch)?, &DataType::Float64)?;
    let floats = floats.as_primitive::<Float64Type>();
    Ok(match floats.null_count() {
        0 => scratch.buffer(floats.values().iter().map(|value| float_rank(*value) as u64)),
        _ => scratch.buffer(floats.iter().map(|value| value.map_or(NULL_RANK, float_rank) as u64)),
    })
}
