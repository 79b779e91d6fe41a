//! What is known of a column's values.

use std::sync::Arc;

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Isa, PackedKeys, Scratch, numbers};

use super::{Dictionary, Integers, Vector, hull};
use crate::Result;

/// Everything that a column can hold, known before its first row is read. For arrays of strings,
/// it describes the elements.
#[derive(Clone, Debug)]
pub(crate) struct Domain {
    pub dictionary: Arc<Dictionary>,
    pub nullable: bool,
}

impl Domain {
    /// The integers within `bounds`, if a word can number them.
    pub fn range(data_type: &DataType, bounds: (i64, i64), nullable: bool) -> Option<Self> {
        Some(Self { dictionary: Arc::new(Dictionary::range(data_type.clone(), bounds)?), nullable })
    }

    /// A domain that holds the values of all `domains`.
    pub fn merge(isa: Isa, data_type: &DataType, domains: &[&Self]) -> Result<Option<Self>> {
        let nullable = domains.iter().any(|domain| domain.nullable);
        if domains.iter().any(|domain| domain.dictionary.range_start().is_some()) {
            let bounds =
                domains.iter().filter_map(|domain| domain.dictionary.bounds()).reduce(hull);
            return Ok(bounds.and_then(|bounds| Self::range(data_type, bounds, nullable)));
        }
        let dictionaries = domains.iter().map(|domain| domain.dictionary.clone()).collect_vec();
        Ok(Dictionary::merge(isa, &dictionaries, usize::MAX)?
            .map(|dictionary| Self { dictionary, nullable }))
    }

    /// The domain that the encodings of `vectors` show, unless there are none, one is plain, or
    /// their dictionaries of strings have more than `limit` values together.
    pub fn of(
        isa: Isa,
        data_type: &DataType,
        vectors: &[&Vector],
        limit: usize,
    ) -> Result<Option<Self>> {
        let (mut dictionaries, mut bounds, mut nullable) = (Vec::new(), None, false);
        let mut are_sorted = true;
        for vector in vectors {
            nullable |= match vector {
                Vector::Coded { codes, dictionary } | Vector::Keyed { codes, dictionary } => {
                    codes.codes().bound() > dictionary.len()
                }
                Vector::Integers(integers) => integers.nulls.is_some(),
                Vector::CodedLists { .. } => true,
                Vector::Plain(_) => return Ok(None),
            };
            bounds = bounds.into_iter().chain(vector.bounds()).reduce(hull);
            are_sorted &= vector.dictionary().is_some_and(|it| it.range_start().is_none());
            let dictionary = vector.dictionary().or(vector.codes().map(|(_, it)| it));
            dictionaries.extend(
                dictionary
                    .filter(|it| !dictionaries.last().is_some_and(|last| Arc::ptr_eq(it, last)))
                    .cloned(),
            );
        }
        Ok(match (bounds, &dictionaries[..]) {
            (Some(bounds), _) if !are_sorted => Self::range(data_type, bounds, nullable),
            (_, []) => None,
            (_, [only]) if are_sorted => Some(Self { dictionary: only.clone(), nullable }),
            _ => Dictionary::merge(isa, &dictionaries, limit)?
                .map(|dictionary| Self { dictionary, nullable }),
        })
    }

    /// How many codes there are. Leaving NULL out where it cannot occur keeps products small.
    pub fn size(&self) -> usize {
        (self.dictionary.len() + usize::from(self.nullable)).max(1)
    }

    /// How many bits hold any code.
    pub fn bits(&self) -> u32 {
        PackedKeys::bits_below(self.size() as u64)
    }

    /// Whether its codes, the absent one included, fit the kernels' 32 bits.
    pub fn has_codes(&self) -> bool {
        self.dictionary.absent_code() < u32::MAX as usize
    }

    /// The column that these codes stand for.
    pub fn vector(&self, codes: CodeBuffer) -> Vector {
        Vector::Coded { codes, dictionary: self.dictionary.clone() }
    }

    /// The column that these codes, of any width, stand for.
    pub fn vector_of_words(
        &self,
        scratch: Scratch<'_>,
        words: impl ExactSizeIterator<Item = u64>,
    ) -> Result<Vector> {
        let (start, null) =
            (self.dictionary.range_start().unwrap_or(0), self.dictionary.len() as u64);
        if self.has_codes() {
            let codes = scratch.buffer(words.map(|word| word as i64));
            return Ok(self.vector(numbers::narrow(scratch, &codes, 0, self.size())?));
        }
        let values = scratch.buffer(words.map(|word| start.wrapping_add(word as i64)));
        let is_valid = |value: &i64| value.wrapping_sub(start) as u64 != null;
        Ok(Vector::Integers(Integers {
            data_type: self.dictionary.data_type().clone(),
            nulls: self.nullable.then(|| values.iter().map(is_valid).collect()),
            values,
            bounds: self.dictionary.bounds().unwrap_or_default(),
        }))
    }
}
