//! Bringing columns with dictionaries of their own into one.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Codes, Isa, filter, numbers};

use super::{Dictionary, Entry, Vector};
use crate::{Error, Result};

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

    /// The vector's own codes, if they need no translation.
    pub fn own_codes<'a>(&self, vector: &'a Vector) -> Option<&'a CodeBuffer> {
        let Vector::Coded { codes, dictionary } = vector else { return None };
        let (start, target) = (dictionary.range_start(), &self.target);
        let is_prefix = start.is_some()
            && start == target.range_start()
            && (dictionary.len() == target.len()
                || codes.codes().bound() <= dictionary.len().min(target.len()));
        (is_prefix || Arc::ptr_eq(dictionary, target)).then_some(codes)
    }

    /// Each row's code. The target must [have codes](super::Domain::has_codes).
    pub fn codes<'a>(&mut self, vector: &'a Vector) -> Result<Cow<'a, CodeBuffer>> {
        if let Some(codes) = self.own_codes(vector) {
            return Ok(Cow::Borrowed(codes));
        }
        let (isa, target) = (self.isa, &self.target);
        if let Vector::Coded { codes, dictionary } = vector {
            // Between two ranges, arithmetic beats any table that does not fit in registers.
            let longest_range =
                if target.range_start().is_some() { 255 } else { Self::TABLE_ENTRIES };
            if dictionary.range_start().is_none() || dictionary.len() <= longest_range {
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
