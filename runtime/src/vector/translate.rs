//! Bringing columns with dictionaries of their own into one.
//!
//! A [`Translator`] gives a batch's codes in a target dictionary. Between two ranges of integers
//! that is an addition. Otherwise it is a remap table for the batch's dictionary, or a search for
//! each row until the rows have repaid making that table.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use sigla_kernels::{CodeBuffer, Codes, Scratch, filter, numbers};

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

/// The same for work that could be done for each row instead. It is done for a dictionary's values
/// once the rows that came with it would have cost about as much, so neither a large dictionary of
/// one small batch nor a small one of many rows takes more than twice the best time.
#[derive(Clone, Debug)]
pub(crate) struct Amortized<T>(ByDictionary<(usize, Option<T>)>);

impl<T> Default for Amortized<T> {
    fn default() -> Self {
        Self(ByDictionary::default())
    }
}

impl<T> Amortized<T> {
    /// What `compute` gives for the dictionary, or nothing if these `rows` rows had better do without.
    pub fn get(
        &mut self,
        dictionary: &Arc<Dictionary>,
        rows: usize,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<Option<&mut T>> {
        let (seen, computed) = self.0.get(dictionary, || Ok((0, None)))?;
        *seen += rows;
        if computed.is_none() && *seen >= dictionary.len() {
            *computed = Some(compute()?);
        }
        Ok(computed.as_mut())
    }
}

/// Gives the codes that columns have in one dictionary. A value that is not in it gets its
/// [`absent_code`](Dictionary::absent_code).
#[derive(Clone, Debug)]
pub(crate) struct Translator {
    target: Arc<Dictionary>,
    remap: Amortized<CodeBuffer>,
}

impl Translator {
    /// A remap table is not worth building for a longer range of integers than this.
    const TABLE_ENTRIES: usize = 1 << 16;

    pub fn new(target: &Arc<Dictionary>) -> Self {
        Self { target: target.clone(), remap: Amortized::default() }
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

    /// Makes any table that all of `vector` would repay, for clones that each see a part of it.
    pub fn expect(&mut self, scratch: Scratch<'_>, vector: &Vector) -> Result<()> {
        self.table(scratch, vector).map(drop)
    }

    /// The target's code for each of the vector's, if that is worth having.
    fn table(&mut self, scratch: Scratch<'_>, vector: &Vector) -> Result<Option<&CodeBuffer>> {
        let target = &self.target;
        // Between two ranges, arithmetic beats any table that does not fit in registers.
        let longest_range = if target.range_start().is_some() { 255 } else { Self::TABLE_ENTRIES };
        let suits = |it: &&Arc<Dictionary>| it.range_start().is_none() || it.len() <= longest_range;
        let Some(dictionary) = vector.codes().map(|(_, it)| it).filter(suits) else {
            return Ok(None);
        };
        let rows = if target.was_merged_from(dictionary) { dictionary.len() } else { vector.len() };
        Ok(self
            .remap
            .get(dictionary, rows, || target.remap_from(scratch.isa, dictionary))?
            .map(|it| &*it))
    }

    /// Each row's code. The target must [have codes](super::Domain::has_codes).
    pub fn codes<'a>(
        &mut self,
        scratch: Scratch<'_>,
        vector: &'a Vector,
    ) -> Result<Cow<'a, CodeBuffer>> {
        if let Some(codes) = self.own_codes(vector) {
            return Ok(Cow::Borrowed(codes));
        }
        if let Some((table, (codes, _))) = self.table(scratch, vector)?.zip(vector.codes()) {
            return Ok(Cow::Owned(filter::remap(scratch, table.codes(), codes.codes())?));
        }
        if let Some(codes) = self.between_ranges(scratch, vector) {
            return Ok(Cow::Owned(codes?));
        }
        let (isa, target) = (scratch.isa, &self.target);
        Ok(Cow::Owned(match (vector.integers(scratch)?, target.range_start()) {
            (Some(integers), Some(start))
                if integers.nulls.is_none() && self.holds(integers.bounds) =>
            {
                numbers::narrow(scratch, &integers.values, start, target.len())?
            }
            (Some(integers), None) => {
                target.codes_of(isa, integers.iter().map(|value| value.map(Entry::Integer)))?
            }
            _ if *target.data_type() == DataType::Utf8View => {
                let array = vector.to_array(scratch)?;
                let strings = array.as_string_view_opt().ok_or_else(|| self.mismatch(&array))?;
                target.codes_of_strings(isa, strings)?
            }
            (integers, _) => {
                let is_held = integers.as_ref().is_some_and(|integers| self.holds(integers.bounds));
                let words = self
                    .words(scratch, &integers.map_or_else(|| vector.clone(), Vector::Integers))?;
                let bound = self.target.absent_code() + usize::from(!is_held);
                numbers::narrow(scratch, bytemuck::cast_slice(&words), 0, bound)?
            }
        }))
    }

    /// The codes in one pass, if they and the target's are both offsets in ranges near each other.
    fn between_ranges(
        &self,
        scratch: Scratch<'_>,
        vector: &Vector,
    ) -> Option<sigla_kernels::Result<CodeBuffer>> {
        let ((codes, own), target) = (vector.codes()?, &self.target);
        let shift = i32::try_from(own.range_start()?.checked_sub(target.range_start()?)?).ok()?;
        let [len, new_len] = [own, target]
            .map(|it| i32::try_from(it.absent_code()).is_ok().then_some(it.len() as u32));
        let bound = match self.holds(own.bounds()?) {
            true => target.len() + usize::from(codes.codes().bound() > own.len()),
            false => target.absent_code() + 1,
        };
        Some(numbers::rebased(scratch, codes.codes(), len?, shift, new_len?, bound))
    }

    /// Each row's code as a word, for a target that is a range of any length.
    pub fn words(&self, scratch: Scratch<'_>, vector: &Vector) -> Result<ScalarBuffer<u64>> {
        let target = &self.target;
        let Some((integers, start)) = vector.integers(scratch)?.zip(target.range_start()) else {
            // Some value is too large for an `i64`, and so is absent.
            let array = vector.to_array(scratch)?;
            let scalars =
                (0..array.len()).map(|row| sigla_planner::Scalar::from_array(&array, row));
            let code = |scalar: sigla_planner::Scalar| match Entry::of(&scalar) {
                None if !scalar.is_null() => target.absent_code(),
                entry => target.code_of(entry),
            };
            return scalars.map(|scalar| Ok(code(scalar?) as u64)).collect();
        };
        let valid = integers.nulls.as_ref().map(|nulls| scratch.mask_of(nulls.inner()));
        Ok(numbers::offsets(
            scratch,
            &integers.values,
            valid.as_deref(),
            start,
            target.len() as u64,
        )?)
    }

    /// The column with the target as its dictionary, which must hold all its values.
    pub fn recode(&mut self, scratch: Scratch<'_>, vector: &Vector) -> Result<Vector> {
        let (isa, dictionary) = (scratch.isa, self.target.clone());
        let (lists, elements) = match vector {
            Vector::CodedLists { dictionary: own, .. } if Arc::ptr_eq(own, &dictionary) => {
                return Ok(vector.clone());
            }
            Vector::CodedLists { lists, dictionary: own } => {
                let lists = Vector::trim_lists(lists)?;
                let elements = Vector::from_keys(
                    scratch,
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
                let codes = self.codes(scratch, vector)?;
                let bound = codes.codes().bound();
                let codes = if bound > dictionary.len() + 1 {
                    CodeBuffer::narrowed(isa, codes.codes().with_bound(isa, dictionary.len() + 1)?)
                } else {
                    codes.into_owned()
                };
                return Ok(Vector::Coded { codes, dictionary });
            }
        };
        let codes = self.codes(scratch, &elements)?;
        let codes: Codes<'_> = codes.codes();
        let keys = Arc::new(Vector::to_keys(scratch, codes, &dictionary)?);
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
