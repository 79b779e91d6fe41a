//! One column's values in any of their encodings.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int32Array, ListArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::Field;
use sigla_kernels::filter;
use sigla_kernels::{CodeBuffer, Codes, Isa, Mask, numbers};

use super::dictionary::Entries;
use super::{Dictionary, Integers};
use crate::Result;

/// A column of a segment or of a batch. Cloning one copies no rows.
#[derive(Clone, Debug)]
pub(crate) enum Vector {
    /// Codes of strings or integers. Their bound says whether one may be NULL's.
    Coded { codes: CodeBuffer, dictionary: Arc<Dictionary> },
    /// Integers whose range is too wide for codes, or that were just computed.
    Integers(Integers),
    /// Arrays of strings, as Arrow lists of `Int32` codes in which NULL is Arrow's own, so that
    /// array functions run on them unchanged.
    CodedLists { lists: ArrayRef, dictionary: Arc<Dictionary> },
    /// Values of any type.
    Plain(ArrayRef),
}

impl Vector {
    /// Each value of a dictionary, and then NULL.
    pub fn entries(isa: Isa, dictionary: &Arc<Dictionary>) -> Result<Self> {
        let all: Vec<u32> = (0..=dictionary.len() as u32).collect();
        let codes = sigla_kernels::Indices::new(isa, all, dictionary.len() + 1)?.into();
        Ok(Self::Coded { codes, dictionary: dictionary.clone() })
    }

    /// `lists` with each element replaced by that of `elements` at the same position.
    pub fn lists_of(lists: &ListArray, elements: ArrayRef) -> Result<ArrayRef> {
        let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
        Ok(Arc::new(ListArray::try_new(
            field,
            lists.offsets().clone(),
            elements,
            lists.nulls().cloned(),
        )?))
    }

    /// Codes from Arrow keys, in which NULL is Arrow's own.
    pub fn from_keys(isa: Isa, keys: &Int32Array, dictionary: Arc<Dictionary>) -> Result<Self> {
        let mut scratch = Vec::new();
        let codes =
            Codes::from_keys(isa, keys.values(), keys.nulls(), dictionary.len(), &mut scratch)?;
        Ok(Self::Coded { codes: CodeBuffer::narrowed(isa, codes), dictionary })
    }

    /// The opposite of [`from_keys`](Self::from_keys).
    pub fn to_keys(isa: Isa, codes: Codes<'_>, dictionary: &Dictionary) -> Result<Int32Array> {
        let keys = sigla_kernels::Indices::widened(isa, codes);
        let keys = keys.into_vec().into_iter().map(|code| code as i32).collect();
        Ok(Int32Array::try_new(keys, nulls_of_codes(isa, codes, dictionary)?)?)
    }

    /// What the codes stand for, if there are any.
    pub fn dictionary(&self) -> Option<&Arc<Dictionary>> {
        match self {
            Self::Coded { dictionary, .. } | Self::CodedLists { dictionary, .. } => {
                Some(dictionary)
            }
            Self::Integers(_) | Self::Plain(_) => None,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Coded { codes, .. } => codes.codes().len(),
            Self::Integers(integers) => integers.values.len(),
            Self::CodedLists { lists: array, .. } | Self::Plain(array) => array.len(),
        }
    }

    /// About how much memory its rows take, without what they share with others.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Coded { codes, .. } => codes.buffer().len(),
            Self::Integers(integers) => integers.values.inner().len(),
            Self::CodedLists { lists: array, .. } | Self::Plain(array) => array_bytes(array),
        }
    }

    /// The least and the greatest value that it may have, if it is integers and they are known.
    pub fn bounds(&self) -> Option<(i64, i64)> {
        match self {
            Self::Integers(integers) => Some(integers.bounds),
            other => other.dictionary()?.bounds(),
        }
    }

    /// Which rows are not NULL, if any is.
    pub fn nulls(&self, isa: Isa) -> Result<Option<NullBuffer>> {
        let nulls = match self {
            Self::Coded { codes, dictionary } => nulls_of_codes(isa, codes.codes(), dictionary)?,
            Self::Integers(integers) => integers.nulls.clone(),
            Self::CodedLists { lists: array, .. } | Self::Plain(array) => array.logical_nulls(),
        };
        Ok(nulls.filter(|nulls| nulls.null_count() > 0))
    }

    /// The values as `i64` lanes, if their type is integer-like and they fit.
    pub fn integers(&self, isa: Isa) -> Result<Option<Integers>> {
        Ok(match self {
            Self::Coded { codes, dictionary } => {
                let values = match dictionary.entries() {
                    Entries::Range { start, .. } => {
                        let mut values = Vec::new();
                        numbers::widen(isa, codes.codes(), *start, &mut values);
                        values
                    }
                    Entries::Integers(entries) => filter::lookup(entries, codes.codes())?,
                    Entries::Strings(_) => return Ok(None),
                };
                Some(Integers {
                    data_type: dictionary.data_type().clone(),
                    values: values.into(),
                    nulls: self.nulls(isa)?,
                    bounds: dictionary.bounds().unwrap_or_default(),
                })
            }
            Self::Integers(integers) => Some(integers.clone()),
            Self::CodedLists { .. } => None,
            Self::Plain(array) => Integers::from_array(isa, array),
        })
    }

    /// The lists with only their own elements: a slice still holds those of the whole array.
    pub fn trim_lists(lists: &dyn Array) -> Result<ListArray> {
        let (field, offsets, elements, nulls) = lists.as_list::<i32>().clone().into_parts();
        let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
        let elements = elements.slice(first as usize, (last - first) as usize);
        let offsets =
            arrow_buffer::OffsetBuffer::new(offsets.iter().map(|offset| offset - first).collect());
        Ok(ListArray::try_new(field, offsets, elements, nulls)?)
    }
}

fn array_bytes(array: &ArrayRef) -> usize {
    if let Some(strings) = array.as_string_view_opt() {
        return strings.views().inner().len() + strings.total_buffer_bytes_used();
    }
    match array.as_list_opt::<i32>().map(|lists| Vector::trim_lists(lists)) {
        Some(Ok(lists)) => size_of_val(lists.value_offsets()) + array_bytes(lists.values()),
        _ => array
            .to_data()
            .get_slice_memory_size()
            .unwrap_or_else(|_| array.get_buffer_memory_size()),
    }
}

fn nulls_of_codes(
    isa: Isa,
    codes: Codes<'_>,
    dictionary: &Dictionary,
) -> Result<Option<NullBuffer>> {
    if codes.bound() <= dictionary.len() {
        return Ok(None);
    }
    // The code after NULL's is that of an absent value, which is not NULL.
    let mut valid = Mask::all(codes.len());
    filter::keep_range(isa, codes, dictionary.len()..dictionary.absent_code(), &mut valid)?;
    valid.negate();
    Ok(Some(NullBuffer::new(BooleanBuffer::from(valid))))
}
