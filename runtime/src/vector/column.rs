//! One column's values in any of their encodings.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int32Array, ListArray};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_schema::{DataType, Field};
use sigla_kernels::{CodeBuffer, Codes, Indices, Mask, Scratch, filter, numbers, strings};

use super::dictionary::Entries;
use super::{Dictionary, Integers};
use crate::Result;

/// A column of a segment or of a batch. Cloning one copies no rows.
#[derive(Clone, Debug)]
pub(crate) enum Vector {
    /// Codes of strings or integers, which order and compare as their values do. Their bound says
    /// whether one may be NULL's.
    Coded { codes: CodeBuffer, dictionary: Arc<Dictionary> },
    /// The same in an [unsorted](Dictionary::unsorted) dictionary, as a host or a file has it. What
    /// is computed for a value still holds for all rows with its code.
    Keyed { codes: CodeBuffer, dictionary: Arc<Dictionary> },
    /// Integers whose range is too wide for codes, or that were just computed.
    Integers(Integers),
    /// Arrays of strings, as Arrow lists of `Int32` codes in which NULL is Arrow's own, so that
    /// array functions run on them unchanged.
    CodedLists { lists: ArrayRef, dictionary: Arc<Dictionary> },
    /// Values of any type.
    Plain(ArrayRef),
}

/// A column that is handed to sigla. A host makes one from an Arrow array, in any of Arrow's layouts
/// for its type.
#[derive(Clone, Debug)]
pub struct ColumnData {
    pub(crate) vector: Vector,
    /// Whether it is an array whose layout operators may not know.
    pub(crate) is_foreign: bool,
}

impl ColumnData {
    pub(crate) fn own(vector: Vector) -> Self {
        Self { vector, is_foreign: false }
    }
}

impl From<ArrayRef> for ColumnData {
    fn from(array: ArrayRef) -> Self {
        Self { vector: Vector::Plain(array), is_foreign: true }
    }
}

impl Vector {
    /// Each value of a dictionary, and then NULL, as plain values.
    pub fn entries(scratch: Scratch<'_>, dictionary: &Arc<Dictionary>) -> Result<Self> {
        if let Entries::Strings(strings) = dictionary.entries() {
            return Ok(Self::Plain(Arc::new(strings.clone())));
        }
        let codes = Indices::of_range(0..dictionary.len() + 1)?.into();
        Self::Keyed { codes, dictionary: dictionary.clone() }.decoded(scratch)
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
    pub fn from_keys(
        scratch: Scratch<'_>,
        keys: &Int32Array,
        dictionary: Arc<Dictionary>,
    ) -> Result<Self> {
        let codes = CodeBuffer::of_keys(scratch, keys.values(), keys.nulls(), dictionary.len())?;
        Ok(Self::Coded { codes, dictionary })
    }

    /// The opposite of [`from_keys`](Self::from_keys).
    pub fn to_keys(
        scratch: Scratch<'_>,
        codes: Codes<'_>,
        dictionary: &Dictionary,
    ) -> Result<Int32Array> {
        let keys = CodeBuffer::from(Indices::widened(scratch.isa, codes));
        let keys = ScalarBuffer::new(keys.buffer().clone(), 0, codes.len());
        Ok(Int32Array::try_new(keys, nulls_of_codes(scratch, codes, dictionary)?)?)
    }

    /// Its codes and what they stand for, in order or not, if each row has one.
    #[inline]
    pub fn codes(&self) -> Option<(&CodeBuffer, &Arc<Dictionary>)> {
        match self {
            Self::Coded { codes, dictionary } | Self::Keyed { codes, dictionary } => {
                Some((codes, dictionary))
            }
            _ => None,
        }
    }

    /// The sorted dictionary of its values or their elements, if it has one.
    pub fn dictionary(&self) -> Option<&Arc<Dictionary>> {
        match self {
            Self::Coded { dictionary, .. } | Self::CodedLists { dictionary, .. } => {
                Some(dictionary)
            }
            _ => None,
        }
    }

    /// Whether its values have this SQL type.
    pub fn has_type(&self, data_type: &DataType) -> bool {
        match self {
            Self::Coded { dictionary, .. } | Self::Keyed { dictionary, .. } => {
                dictionary.data_type() == data_type
            }
            Self::Integers(integers) => integers.data_type == *data_type,
            Self::CodedLists { .. } => matches!(data_type, DataType::List(_)),
            Self::Plain(array) => array.data_type().equals_datatype(data_type),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Coded { codes, .. } | Self::Keyed { codes, .. } => codes.codes().len(),
            Self::Integers(integers) => integers.values.len(),
            Self::CodedLists { lists: array, .. } | Self::Plain(array) => array.len(),
        }
    }

    /// About how much memory its rows take, without their dictionary.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Coded { codes, .. } | Self::Keyed { codes, .. } => codes.buffer().len(),
            Self::Integers(integers) => integers.values.inner().len(),
            Self::CodedLists { lists: array, .. } | Self::Plain(array) => array_bytes(array),
        }
    }

    /// The least and the greatest value that it may have, if it is integers and they are known.
    pub fn bounds(&self) -> Option<(i64, i64)> {
        match self {
            Self::Integers(integers) => Some(integers.bounds),
            other => other.codes()?.1.bounds(),
        }
    }

    /// Which rows are not NULL, if any is.
    pub fn nulls(&self, scratch: Scratch<'_>) -> Result<Option<NullBuffer>> {
        let nulls = match self {
            Self::Coded { codes, dictionary } | Self::Keyed { codes, dictionary } => {
                nulls_of_codes(scratch, codes.codes(), dictionary)?
            }
            Self::Integers(integers) => integers.nulls.clone(),
            Self::CodedLists { lists: array, .. } | Self::Plain(array) => array.logical_nulls(),
        };
        Ok(nulls.filter(|nulls| nulls.null_count() > 0))
    }

    /// Drops the rows that are NULL from `mask`.
    pub fn keep_valid(&self, scratch: Scratch<'_>, mask: &mut Mask) -> Result<()> {
        self.nulls(scratch)?.inspect(|nulls| mask.and_bits(nulls.inner()));
        Ok(())
    }

    /// The values as `i64` lanes, if their type is integer-like and they fit.
    pub fn integers(&self, scratch: Scratch<'_>) -> Result<Option<Integers>> {
        Ok(match self {
            Self::Coded { codes, dictionary } | Self::Keyed { codes, dictionary } => {
                let values = match dictionary.entries() {
                    Entries::Range { start, .. } => {
                        numbers::widen_in(scratch, codes.codes(), *start)
                    }
                    Entries::Integers(entries) => {
                        filter::lookup_in(scratch, entries, codes.codes())?
                    }
                    Entries::Strings(_) => return Ok(None),
                };
                Some(Integers {
                    data_type: dictionary.data_type().clone(),
                    values,
                    nulls: self.nulls(scratch)?,
                    bounds: dictionary.bounds().unwrap_or_default(),
                })
            }
            Self::Integers(integers) => Some(integers.clone()),
            Self::CodedLists { .. } => None,
            Self::Plain(array) => Integers::from_array(scratch, array),
        })
    }

    /// The same values with no dictionary, and as lanes if they fit.
    pub fn decoded(&self, scratch: Scratch<'_>) -> Result<Self> {
        Ok(match self.integers(scratch)? {
            Some(integers) => Self::Integers(integers),
            None => Self::Plain(self.to_array(scratch)?),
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
    if let Some(width) = array.data_type().primitive_width() {
        return array.len() * width;
    }
    if let Some(texts) = array.as_string_view_opt() {
        return texts.views().inner().len() + strings::long_bytes(texts);
    }
    if let Some(blobs) = array.as_binary_view_opt() {
        return blobs.views().inner().len() + strings::long_bytes(blobs);
    }
    if let Some(lists) = array.as_list_opt::<i32>() {
        let offsets = lists.value_offsets();
        let (first, last) = (offsets[0] as usize, offsets[lists.len()] as usize);
        return size_of_val(offsets) + array_bytes(&lists.values().slice(first, last - first));
    }
    match array.as_struct_opt() {
        Some(parts) => parts.columns().iter().map(array_bytes).sum(),
        None if array.as_boolean_opt().is_some() => array.len().div_ceil(8),
        None => array
            .to_data()
            .get_slice_memory_size()
            .unwrap_or_else(|_| array.get_buffer_memory_size()),
    }
}

pub(super) fn nulls_of_codes(
    scratch: Scratch<'_>,
    codes: Codes<'_>,
    dictionary: &Dictionary,
) -> Result<Option<NullBuffer>> {
    if codes.bound() <= dictionary.len() {
        return Ok(None);
    }
    // The code after NULL's is that of an absent value, which is not NULL.
    let mut valid = scratch.mask(codes.len());
    filter::keep_range(scratch.isa, codes, dictionary.len()..dictionary.absent_code(), &mut valid)?;
    valid.negate();
    Ok(Some(NullBuffer::new(scratch.bits(&valid))).filter(|nulls| nulls.null_count() > 0))
}
