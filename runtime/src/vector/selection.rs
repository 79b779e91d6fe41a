//! Ways to pick some rows of a column.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, ListArray, PrimitiveArray, UInt8Array,
    UInt16Array, UInt32Array,
};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow_schema::{DataType, FieldRef};
use bytemuck::Pod;
use sigla_kernels::filter;
use sigla_kernels::{CodeBuffer, CodeSlice, Codes, Isa, Mask};

use super::{Integers, Vector, lists};
use crate::Result;

/// Some rows of a column.
#[derive(Clone, Debug)]
pub(crate) enum Selection<'a> {
    /// A stretch, which takes no copy.
    Range(Range<usize>),
    /// Those that a mask keeps, its first bit being the row `start`. Best when many are kept.
    Mask { start: usize, mask: &'a Mask },
    /// These, in this order.
    List(Codes<'a>),
}

impl Selection<'_> {
    pub fn len(&self, isa: Isa) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Mask { mask, .. } => mask.count(isa),
            Self::List(rows) => rows.len(),
        }
    }

    /// These rows of `vector`, in its encoding.
    pub fn of(&self, isa: Isa, vector: &Vector) -> Result<Vector> {
        Ok(match vector {
            Vector::Coded { codes, dictionary } => {
                Vector::Coded { codes: self.of_codes(isa, codes)?, dictionary: dictionary.clone() }
            }
            Vector::Integers(integers) => Vector::Integers(self.of_integers(isa, integers)?),
            Vector::CodedLists { lists, dictionary } => Vector::CodedLists {
                lists: self.of_array(isa, lists)?,
                dictionary: dictionary.clone(),
            },
            Vector::Plain(array) => Vector::Plain(self.of_array(isa, array)?),
        })
    }

    pub fn of_codes(&self, isa: Isa, codes: &CodeBuffer) -> Result<CodeBuffer> {
        Ok(match self {
            Self::Range(range) => codes.slice(range.clone()),
            Self::Mask { start, mask } => {
                filter::compact_codes(isa, codes.codes().slice(*start..start + mask.len()), mask)?
            }
            Self::List(rows) => filter::remap(isa, codes.codes(), *rows)?,
        })
    }

    fn of_integers(&self, isa: Isa, integers: &Integers) -> Result<Integers> {
        let nulls = self.of_nulls(isa, integers.nulls.as_ref())?;
        Ok(integers.with_rows(self.of_values(isa, &integers.values)?, nulls))
    }

    fn of_values<T: ArrowNativeType + Pod>(
        &self,
        isa: Isa,
        values: &ScalarBuffer<T>,
    ) -> Result<ScalarBuffer<T>> {
        Ok(match self {
            Self::Range(range) => values.slice(range.start, range.len()),
            Self::Mask { start, mask } => {
                filter::compact(isa, &values[*start..][..mask.len()], mask)?.into()
            }
            Self::List(rows) => filter::lookup(values, *rows)?.into(),
        })
    }

    fn of_nulls(&self, isa: Isa, nulls: Option<&NullBuffer>) -> Result<Option<NullBuffer>> {
        let Some(nulls) = nulls else { return Ok(None) };
        Ok(Some(match self {
            Self::Range(range) => nulls.slice(range.start, range.len()),
            Self::Mask { start, mask } => {
                let valid = Mask::from(&nulls.inner().slice(*start, mask.len()));
                NullBuffer::new(filter::compact_bits(isa, &valid, mask)?.into())
            }
            Self::List(rows) => rows.iter().map(|row| nulls.is_valid(row)).collect(),
        }))
    }

    fn of_numbers<T: ArrowPrimitiveType<Native: Pod>>(
        &self,
        isa: Isa,
        array: &dyn Array,
    ) -> Result<ArrayRef> {
        let values = self.of_values(isa, array.as_primitive::<T>().values())?;
        Ok(Arc::new(PrimitiveArray::<T>::try_new(values, self.of_nulls(isa, array.nulls())?)?))
    }

    /// No loop runs over one list: most are short, and no branch predictor can guess their lengths.
    fn of_lists(&self, isa: Isa, field: &FieldRef, lists: &ListArray) -> Result<ArrayRef> {
        let (offsets, elements) = match self {
            Self::Range(range) => return Ok(Arc::new(lists.slice(range.start, range.len()))),
            Self::Mask { start, mask } => {
                let offsets = lists.offsets().slice(*start, mask.len());
                let lengths: Vec<i32> =
                    offsets[1..].iter().zip(&offsets[..]).map(|(end, start)| end - start).collect();
                let elements =
                    Selection::Mask { start: offsets[0] as usize, mask: &mask.spread(&offsets)? };
                let lengths = filter::compact(isa, &lengths, mask)?;
                (lists::offsets_of(&lengths)?, elements.of_array(isa, lists.values())?)
            }
            Self::List(rows) => {
                let (offsets, elements) = lists::elements_of(lists.offsets(), *rows)?;
                let elements = Codes::new(isa, &elements[..], lists.values().len())?;
                (offsets, Selection::List(elements).of_array(isa, lists.values())?)
            }
        };
        let nulls = self.of_nulls(isa, lists.nulls())?;
        Ok(Arc::new(ListArray::try_new(field.clone(), offsets, elements, nulls)?))
    }

    pub fn of_array(&self, isa: Isa, array: &dyn Array) -> Result<ArrayRef> {
        Ok(match (self, array.data_type()) {
            (Self::Range(range), _) => array.slice(range.start, range.len()),
            (_, DataType::List(field)) => self.of_lists(isa, field, array.as_list())?,
            // Arrow's kernels take several times as long on the commonest plain numbers.
            (_, DataType::Int32) => self.of_numbers::<Int32Type>(isa, array)?,
            (_, DataType::Float64) => self.of_numbers::<Float64Type>(isa, array)?,
            (Self::Mask { start, mask }, _) => {
                let kept = BooleanArray::from(BooleanBuffer::from(Mask::clone(mask)));
                arrow_select::filter::filter(&array.slice(*start, mask.len()), &kept)?
            }
            (Self::List(rows), _) => {
                fn copy<T: ArrowNativeType>(rows: &[T]) -> ScalarBuffer<T> {
                    rows.to_vec().into()
                }
                let rows: ArrayRef = match rows.as_slice() {
                    CodeSlice::U8(rows) => Arc::new(UInt8Array::new(copy(rows), None)),
                    CodeSlice::U16(rows) => Arc::new(UInt16Array::new(copy(rows), None)),
                    CodeSlice::U32(rows) => Arc::new(UInt32Array::new(copy(rows), None)),
                };
                arrow_select::take::take(array, &rows, None)?
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_picked_as_arrow_takes_them() -> Result<()> {
        // Lengths on both sides of one and two strides, with NULL arrays and NULL elements.
        let array = |len: i32| (0..len).map(move |n| (n % 5 != 3).then_some(len * 100 + n));
        let arrays = (0..40).map(|row| (row % 7 != 2).then(|| array(row % 19)));
        let lists = ListArray::from_iter_primitive::<Int32Type, _, _>(arrays).slice(3, 35);
        let (isa, shuffled) = (Isa::detect(), (0..70).map(|n| n * 11 % 35).collect());
        for rows in [vec![], vec![16], vec![5, 5, 16], vec![2, 3, 9, 34], shuffled] {
            let expected =
                arrow_select::take::take(&lists, &UInt32Array::from(rows.clone()), None)?;
            let listed = Selection::List(Codes::new(isa, &rows[..], 35)?);
            assert_eq!(&listed.of_array(isa, &lists)?, &expected, "{rows:?}");
            if rows.is_sorted_by(|a, b| a < b) {
                let mask = &(2..35).map(|row| rows.contains(&row)).collect();
                assert_eq!(&Selection::Mask { start: 2, mask }.of_array(isa, &lists)?, &expected);
            }
        }
        Ok(())
    }
}
