//! How each key column is encoded, and where it lies among the words, strings and bytes.

use std::sync::Arc;

use arrow_array::Float64Array;
use arrow_schema::DataType;
use sigla_kernels::keys::{KeyHasher, Keys};
use sigla_kernels::numbers::{self, float_of_rank};
use sigla_kernels::{PackedKeys, Scratch};
use sigla_planner::types;

use super::intervals;
use crate::vector::{Domain, Integers, Interner, RowEncoder, Selection, Vector};
use crate::{Error, Result};

/// No float has this rank, since all NaNs share another.
pub(super) const NULL_RANK: i64 = i64::MIN;

/// What stands for one key column's values.
#[derive(Clone)]
pub(in crate::operators) enum KeyEncoding {
    /// Codes of a domain that holds every value.
    Closed(Domain),
    /// Codes of a domain, with its absent code for any other value.
    Lookup(Domain),
    /// Offsets in the range of the values so far.
    Range(Domain),
    /// An interner's numbers, while they are below the bound.
    Interned(Arc<Interner>, usize),
    Float,
    Strings,
    Intervals,
    Bytes(RowEncoder),
}

impl KeyEncoding {
    /// For values of which nothing is known.
    pub fn plain(data_type: &DataType) -> Result<Self> {
        Ok(match data_type {
            DataType::Float32 | DataType::Float64 => Self::Float,
            DataType::Utf8View => Self::Strings,
            other if *other == types::INTERVAL => Self::Intervals,
            other => Self::Bytes(RowEncoder::ascending([other])?),
        })
    }

    pub fn domain(&self) -> Option<&Domain> {
        match self {
            Self::Closed(domain) | Self::Lookup(domain) | Self::Range(domain) => Some(domain),
            _ => None,
        }
    }

    /// What every row's number is below, if the column is numbered.
    pub fn bound(&self) -> Option<usize> {
        match self {
            Self::Closed(domain) | Self::Range(domain) => Some(domain.size()),
            Self::Lookup(domain) => Some(domain.dictionary.absent_code() + 1),
            Self::Interned(_, bound) => Some(*bound),
            Self::Float | Self::Strings | Self::Intervals | Self::Bytes(_) => None,
        }
    }

    pub(super) fn bits(&self) -> Option<u32> {
        match self {
            Self::Float => Some(u64::BITS),
            _ => self.bound().map(|bound| PackedKeys::bits_below(bound as u64)),
        }
    }

    /// The column that these numbers stand for.
    pub fn vector(
        &self,
        scratch: Scratch<'_>,
        data_type: &DataType,
        numbers: impl ExactSizeIterator<Item = u64>,
    ) -> Result<Vector> {
        match self {
            Self::Closed(domain) | Self::Lookup(domain) => domain.vector_of_words(scratch, numbers),
            // The range is padded, and operators above gain from knowing the true one.
            Self::Range(domain) => {
                Ok(match domain.vector_of_words(scratch, numbers)?.decoded(scratch)? {
                    Vector::Integers(it) => {
                        Vector::Integers(Integers::new(scratch, it.data_type, it.values, it.nulls))
                    }
                    other => other,
                })
            }
            Self::Interned(interner, _) => {
                // NULL's number is 0, and so becomes the last code.
                let dictionary = interner.dictionary(scratch)?;
                let numbers = scratch.buffer(numbers.map(|number| number as i64));
                let codes = numbers::narrow(scratch, &numbers, 1, dictionary.len() + 1)?;
                Ok(Vector::Keyed { codes, dictionary })
            }
            Self::Float => {
                let ranks = numbers.map(|word| word as i64);
                let floats: Float64Array =
                    ranks.map(|it| (it != NULL_RANK).then(|| float_of_rank(it))).collect();
                Ok(Vector::Plain(types::cast(&(Arc::new(floats) as _), data_type)?))
            }
            Self::Strings | Self::Intervals | Self::Bytes(_) => {
                Err(Error::invalid_plan("a key has no numbers"))
            }
        }
    }
}

/// The same keys of any thread give the same words, strings, bytes and hashes.
pub(in crate::operators) struct KeyLayout {
    pub columns: Vec<KeyColumn>,
    /// How many bits of each word are in use.
    pub(super) words: Vec<u32>,
    pub hasher: KeyHasher,
}

pub(in crate::operators) struct KeyColumn {
    pub data_type: DataType,
    pub encoding: KeyEncoding,
    /// Which of the words, the strings or the bytes has it.
    pub(super) place: usize,
    /// In a word, how many bits are taken by it and the columns before it, which lie above it.
    end: u32,
}

impl KeyLayout {
    pub fn new(codes: impl IntoIterator<Item = (DataType, KeyEncoding)>) -> Self {
        let (mut words, mut strings, mut bytes) = (Vec::<u32>::new(), 0.., 0..);
        let columns = codes.into_iter().map(|(data_type, encoding)| {
            let (place, end) = match (encoding.bits(), &encoding) {
                (Some(bits), _) => {
                    let place = words
                        .iter()
                        .position(|used| used + bits <= u64::BITS)
                        .unwrap_or(words.len());
                    words.resize(words.len().max(place + 1), 0);
                    words[place] += bits;
                    (Some(place), words[place])
                }
                (None, KeyEncoding::Strings) => (strings.next(), 0),
                (None, _) => (bytes.next(), 0),
            };
            KeyColumn { data_type, encoding, place: place.unwrap_or_default(), end }
        });
        Self { columns: columns.collect(), words, hasher: KeyHasher::random() }
    }

    /// Whether a key is one word and no more.
    pub fn is_one_word(&self) -> bool {
        self.words.len() == 1 && self.columns.iter().all(|column| column.encoding.bits().is_some())
    }

    /// One column of these rows of the keys.
    pub fn decode(
        &self,
        scratch: Scratch<'_>,
        (keys, rows): (&Keys, &Selection<'_>),
        column: usize,
    ) -> Result<Vector> {
        let KeyColumn { data_type, encoding, place, end } = &self.columns[column];
        match encoding {
            KeyEncoding::Strings => {
                Ok(Vector::Plain(Arc::new(rows.of_views(scratch, &keys.strings[*place])?)))
            }
            KeyEncoding::Intervals => {
                Ok(Vector::Plain(intervals::decode(&rows.of_views(scratch, &keys.bytes[*place])?)))
            }
            KeyEncoding::Bytes(encoder) => {
                let bytes = rows.of_views(scratch, &keys.bytes[*place])?;
                Vector::Plain(encoder.decode(bytes.bytes_iter())?.remove(0)).decoded(scratch)
            }
            _ => {
                let (shift, mask) = (
                    self.words[*place] - end,
                    !u64::MAX.unbounded_shl(encoding.bits().unwrap_or(0)),
                );
                let words = rows.of_values(scratch, &keys.words[*place])?;
                let numbers = words.iter().map(|word| word.unbounded_shr(shift) & mask);
                encoding.vector(scratch, data_type, numbers)
            }
        }
    }
}
