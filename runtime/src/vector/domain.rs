//! Bringing columns with dictionaries of their own into one.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Codes, Isa, PackedKeys, filter, numbers};

use super::{Dictionary, Entry, Integers, Vector, hull};
use crate::{Error, Result};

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

    /// The domain that the encodings of `vectors` show, unless there are none or one is plain.
    pub fn of(isa: Isa, data_type: &DataType, vectors: &[&Vector]) -> Result<Option<Self>> {
        let own = vectors.iter().map(|vector| match vector {
            Vector::Coded { codes, dictionary } => Some(Self {
                dictionary: dictionary.clone(),
                nullable: codes.codes().bound() > dictionary.len(),
            }),
            Vector::CodedLists { dictionary, .. } => {
                Some(Self { dictionary: dictionary.clone(), nullable: true })
            }
            Vector::Integers(integers) => {
                Self::range(data_type, integers.bounds, integers.nulls.is_some())
            }
            Vector::Plain(_) => None,
        });
        match own.collect::<Option<Vec<_>>>() {
            Some(own) if !own.is_empty() => Self::merge(isa, data_type, &own.iter().collect_vec()),
            _ => Ok(None),
        }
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
    pub fn vector_of_words(&self, isa: Isa, words: impl Iterator<Item = u64>) -> Result<Vector> {
        let (start, null) =
            (self.dictionary.range_start().unwrap_or(0), self.dictionary.len() as u64);
        if self.has_codes() {
            let codes = words.map(|word| word as i64).collect_vec();
            return Ok(self.vector(numbers::narrow(isa, &codes, 0, self.size())?));
        }
        let values = words.map(|word| start.wrapping_add(word as i64)).collect_vec();
        let is_valid = |value: &i64| value.wrapping_sub(start) as u64 != null;
        Ok(Vector::Integers(Integers {
            data_type: self.dictionary.data_type().clone(),
            nulls: self.nullable.then(|| values.iter().map(is_valid).collect()),
            values: values.into(),
            bounds: self.dictionary.bounds().unwrap_or_default(),
        }))
    }
}

/// Something computed from a batch's dictionary, and kept for as long as batches share that.
#[derive(Clone, Debug)]
pub(crate) struct ByDictionary<T>(Option<(Arc<Dictionary>, T)>);

impl<T> Default for ByDictionary<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> ByDictionary<T> {
    pub fn get(
        &mut self,
        dictionary: &Arc<Dictionary>,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<&mut T> {
        let kept = match self.0.take_if(|(last, _)| Arc::ptr_eq(last, dictionary)) {
            Some(kept) => kept,
            None => (dictionary.clone(), compute()?),
        };
        Ok(&mut self.0.insert(kept).1)
    }
}

/// Gives the codes that columns have in one dictionary. A value that is not in it gets its
/// [`absent_code`](Dictionary::absent_code).
#[derive(Clone, Debug)]
pub(crate) struct Translator {
    isa: Isa,
    target: Arc<Dictionary>,
    remap: ByDictionary<CodeBuffer>,
}

impl Translator {
    /// A remap table is not worth building for a longer range of integers than this.
    const TABLE_ENTRIES: usize = 1 << 16;

    pub fn new(isa: Isa, target: &Arc<Dictionary>) -> Self {
        Self { isa, target: target.clone(), remap: ByDictionary::default() }
    }

    /// Each row's code. The target must [have codes](Domain::has_codes).
    pub fn codes<'a>(&mut self, vector: &'a Vector) -> Result<Cow<'a, CodeBuffer>> {
        let (isa, target) = (self.isa, &self.target);
        if let Vector::Coded { codes, dictionary } = vector {
            let start = dictionary.range_start();
            let is_prefix = start.is_some()
                && start == target.range_start()
                && (dictionary.len() == target.len()
                    || codes.codes().bound() <= dictionary.len().min(target.len()));
            if is_prefix || Arc::ptr_eq(dictionary, target) {
                return Ok(Cow::Borrowed(codes));
            }
            // Between two ranges, arithmetic beats any table that does not fit in registers.
            let longest_range =
                if target.range_start().is_some() { 255 } else { Self::TABLE_ENTRIES };
            if start.is_none() || dictionary.len() <= longest_range {
                let remap = self.remap.get(dictionary, || target.remap_from(isa, dictionary))?;
                return Ok(Cow::Owned(filter::remap(isa, remap.codes(), codes.codes())?));
            }
        }
        Ok(Cow::Owned(match (vector.integers(isa)?, target.range_start()) {
            (Some(integers), Some(start))
                if integers.nulls.is_none() && self.holds(integers.bounds) =>
            {
                numbers::narrow(isa, &integers.values, start, target.len())?
            }
            (Some(integers), None) => {
                target.codes_of(isa, integers.iter().map(|value| value.map(Entry::Integer)))?
            }
            _ if *target.data_type() == DataType::Utf8View => {
                let array = vector.to_array(isa)?;
                let strings = array.as_string_view_opt().ok_or_else(|| self.mismatch(&array))?;
                target.codes_of(isa, strings.iter().map(|value| value.map(Entry::String)))?
            }
            _ => {
                let words = self.words(vector)?.into_iter().map(|word| word as i64).collect_vec();
                numbers::narrow(isa, &words, 0, self.target.absent_code() + 1)?
            }
        }))
    }

    /// Each row's code as a word, for a target that is a range of any length.
    pub fn words(&self, vector: &Vector) -> Result<Vec<u64>> {
        let target = &self.target;
        let Some((integers, start)) = vector.integers(self.isa)?.zip(target.range_start()) else {
            // Some value is too large for an `i64`, and so is absent.
            let array = vector.to_array(self.isa)?;
            let scalars =
                (0..array.len()).map(|row| sigla_planner::Scalar::from_array(&array, row));
            let code = |scalar: sigla_planner::Scalar| match Entry::of(&scalar) {
                None if !scalar.is_null() => target.absent_code(),
                entry => target.code_of(entry),
            };
            return scalars.map(|scalar| Ok(code(scalar?) as u64)).collect();
        };
        let (null, absent) = (target.len() as u64, target.absent_code() as u64);
        let offsets = integers.values.iter().map(|value| value.wrapping_sub(start) as u64);
        let mut words = if self.holds(integers.bounds) {
            offsets.collect_vec()
        } else {
            offsets.map(|offset| if offset < null { offset } else { absent }).collect()
        };
        if let Some(nulls) = &integers.nulls {
            (!nulls.inner()).set_indices().for_each(|row| words[row] = null);
        }
        Ok(words)
    }

    /// The column with the target as its dictionary, which must hold all its values.
    pub fn recode(&mut self, vector: &Vector) -> Result<Vector> {
        let (isa, dictionary) = (self.isa, self.target.clone());
        let (lists, elements) = match vector {
            Vector::CodedLists { dictionary: own, .. } if Arc::ptr_eq(own, &dictionary) => {
                return Ok(vector.clone());
            }
            Vector::CodedLists { lists, dictionary: own } => {
                let lists = Vector::trim_lists(lists)?;
                let elements = Vector::from_keys(
                    isa,
                    lists.values().as_primitive::<Int32Type>(),
                    own.clone(),
                )?;
                (lists, elements)
            }
            Vector::Plain(lists) if matches!(lists.data_type(), DataType::List(_)) => {
                let lists = Vector::trim_lists(lists)?;
                let elements = Vector::Plain(lists.values().clone());
                (lists, elements)
            }
            _ => {
                let codes = self.codes(vector)?;
                let bound = codes.codes().bound();
                let codes = if bound > dictionary.len() + 1 {
                    CodeBuffer::narrowed(isa, codes.codes().with_bound(isa, dictionary.len() + 1)?)
                } else {
                    codes.into_owned()
                };
                return Ok(Vector::Coded { codes, dictionary });
            }
        };
        let codes = self.codes(&elements)?;
        let codes: Codes<'_> = codes.codes();
        let keys = Arc::new(Vector::to_keys(isa, codes, &dictionary)?);
        Ok(Vector::CodedLists { lists: Vector::lists_of(&lists, keys)?, dictionary })
    }

    fn holds(&self, (least, greatest): (i64, i64)) -> bool {
        self.target.bounds().is_some_and(|bounds| bounds.0 <= least && greatest <= bounds.1)
    }

    fn mismatch(&self, array: &ArrayRef) -> Error {
        Error::invalid_plan(format!(
            "{} values met a dictionary of {}",
            array.data_type(),
            self.target.data_type()
        ))
    }
}
