//! Ways to pick some rows of a column.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::GenericByteViewArray;
use arrow_array::cast::AsArray;
use arrow_array::types::{ByteViewType, Float64Type, Int32Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, ListArray, PrimitiveArray, StructArray,
    UInt8Array, UInt16Array, UInt32Array,
};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow_schema::{DataType, FieldRef};
use bytemuck::Pod;
use itertools::Itertools;
use sigla_kernels::{CodeBuffer, CodeSlice, Codes, Isa, Mask, Scratch, filter, strings};
use sigla_planner::types;

use super::{Vector, lists};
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
    pub fn of(&self, scratch: Scratch<'_>, vector: &Vector) -> Result<Vector> {
        Ok(match vector {
            _ if matches!(self, Self::Range(rows) if rows.len() == vector.len()) => vector.clone(),
            Vector::Coded { codes, dictionary } => Vector::Coded {
                codes: self.of_codes(scratch, codes)?,
                dictionary: dictionary.clone(),
            },
            Vector::Keyed { codes, dictionary } => Vector::Keyed {
                codes: self.of_codes(scratch, codes)?,
                dictionary: dictionary.clone(),
            },
            Vector::Integers(integers) => {
                let nulls = self.of_nulls(scratch, integers.nulls.as_ref())?;
                Vector::Integers(
                    integers.with_rows(self.of_values(scratch, &integers.values)?, nulls),
                )
            }
            Vector::CodedLists { lists, dictionary } => Vector::CodedLists {
                lists: self.of_array(scratch, lists)?,
                dictionary: dictionary.clone(),
            },
            Vector::Plain(array) => Vector::Plain(self.of_array(scratch, array)?),
        })
    }

    pub fn of_codes(&self, scratch: Scratch<'_>, codes: &CodeBuffer) -> Result<CodeBuffer> {
        Ok(match self {
            Self::Range(range) => codes.slice(range.clone()),
            Self::Mask { start, mask } => filter::compact_codes(
                scratch,
                codes.codes().slice(*start..start + mask.len()),
                mask,
            )?,
            Self::List(rows) => filter::remap(scratch, codes.codes(), *rows)?,
        })
    }

    pub fn of_values<T: ArrowNativeType + Pod>(
        &self,
        scratch: Scratch<'_>,
        values: &ScalarBuffer<T>,
    ) -> Result<ScalarBuffer<T>> {
        Ok(match self {
            Self::Range(range) => values.slice(range.start, range.len()),
            Self::Mask { start, mask } => {
                filter::compact_in(scratch, &values[*start..][..mask.len()], mask)?
            }
            Self::List(rows) => filter::lookup_in(scratch, values, *rows)?,
        })
    }

    fn of_bits(&self, scratch: Scratch<'_>, bits: &BooleanBuffer) -> Result<BooleanBuffer> {
        Ok(match self {
            Self::Range(range) => bits.slice(range.start, range.len()),
            Self::Mask { start, mask } => {
                let (all, mut kept) =
                    (scratch.mask_of(&bits.slice(*start, mask.len())), scratch.mask(0));
                filter::compact_bits_into(scratch.isa, &all, mask, &mut kept)?;
                scratch.bits(&kept)
            }
            Self::List(rows) => filter::gather_bits(scratch, bits, *rows)?,
        })
    }

    fn of_nulls(
        &self,
        scratch: Scratch<'_>,
        nulls: Option<&NullBuffer>,
    ) -> Result<Option<NullBuffer>> {
        let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else { return Ok(None) };
        Ok(Some(NullBuffer::new(self.of_bits(scratch, nulls.inner())?))
            .filter(|it| it.null_count() > 0))
    }

    fn of_numbers<T: ArrowPrimitiveType<Native: Pod>>(
        &self,
        scratch: Scratch<'_>,
        array: &dyn Array,
    ) -> Result<ArrayRef> {
        let values = self.of_values(scratch, array.as_primitive::<T>().values())?;
        Ok(scratch
            .array(PrimitiveArray::<T>::try_new(values, self.of_nulls(scratch, array.nulls())?)?))
    }

    pub fn of_views<T: ByteViewType>(
        &self,
        scratch: Scratch<'_>,
        views: &GenericByteViewArray<T>,
    ) -> Result<GenericByteViewArray<T>> {
        let nulls = || self.of_nulls(scratch, views.nulls());
        Ok(match self {
            Self::Range(range) => views.slice(range.start, range.len()),
            Self::Mask { start, mask } => strings::filter(scratch, views, *start, mask, nulls()?)?,
            Self::List(rows) => strings::gather(scratch, views, *rows, nulls()?)?,
        })
    }

    /// No loop runs over one list: most are short, and no branch predictor can guess their lengths.
    fn of_lists(
        &self,
        scratch: Scratch<'_>,
        field: &FieldRef,
        lists: &ListArray,
    ) -> Result<ListArray> {
        let isa = scratch.isa;
        let (offsets, elements) = match self {
            Self::Range(range) => return Ok(lists.slice(range.start, range.len())),
            Self::Mask { start, mask } => {
                let offsets = lists.offsets().slice(*start, mask.len());
                let lengths: Vec<i32> =
                    offsets[1..].iter().zip(&offsets[..]).map(|(end, start)| end - start).collect();
                let elements = Selection::Mask {
                    start: offsets[0] as usize,
                    mask: &mask.of_elements(&offsets)?,
                };
                let lengths = filter::compact(isa, &lengths, mask)?;
                (lists::offsets_of(&lengths)?, elements.of_array(scratch, lists.values())?)
            }
            Self::List(rows) => {
                let (offsets, elements) = lists::elements_of(lists.offsets(), *rows)?;
                let elements = Codes::new(isa, &elements[..], lists.values().len())?;
                (offsets, Selection::List(elements).of_array(scratch, lists.values())?)
            }
        };
        let nulls = self.of_nulls(scratch, lists.nulls())?;
        Ok(ListArray::try_new(field.clone(), offsets, elements, nulls)?)
    }

    fn of_structs(&self, scratch: Scratch<'_>, structs: &StructArray) -> Result<StructArray> {
        let columns = structs.columns().iter().map(|column| self.of_array(scratch, column));
        let (columns, nulls) = (columns.try_collect()?, self.of_nulls(scratch, structs.nulls())?);
        let (fields, rows) = (structs.fields().clone(), self.len(scratch.isa));
        Ok(StructArray::try_new_with_length(fields, columns, nulls, rows)?)
    }

    pub fn of_array(&self, scratch: Scratch<'_>, array: &dyn Array) -> Result<ArrayRef> {
        Ok(match (self, array.data_type()) {
            // Arrow's kernels take several times as long on the commonest types, and allocate.
            (_, DataType::Int32) => self.of_numbers::<Int32Type>(scratch, array)?,
            (_, DataType::Float64) => self.of_numbers::<Float64Type>(scratch, array)?,
            (_, DataType::Utf8View) => {
                scratch.array(self.of_views(scratch, array.as_string_view())?)
            }
            (_, DataType::BinaryView) => Arc::new(self.of_views(scratch, array.as_binary_view())?),
            (_, DataType::Boolean) => scratch.array(BooleanArray::new(
                self.of_bits(scratch, array.as_boolean().values())?,
                self.of_nulls(scratch, array.nulls())?,
            )),
            // Arrow's would give each batch its own list of all the buffers of the strings within.
            (_, DataType::List(field)) => {
                Arc::new(self.of_lists(scratch, field, array.as_list())?)
            }
            (_, DataType::Struct(_)) => Arc::new(self.of_structs(scratch, array.as_struct())?),
            (_, DataType::Map(entry, is_sorted)) => {
                let lists = self.of_lists(scratch, entry, &array.as_map().clone().into())?;
                Arc::new(types::maps_of(lists, *is_sorted)?)
            }
            (Self::Range(range), _) => array.slice(range.start, range.len()),
            (Self::Mask { start, mask }, _) => {
                let kept = BooleanArray::from(scratch.bits(mask));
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
                types::take(array, &rows)?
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
            assert_eq!(&listed.of_array(isa.into(), &lists)?, &expected, "{rows:?}");
            if rows.is_sorted_by(|a, b| a < b) {
                let mask = &(2..35).map(|row| rows.contains(&row)).collect();
                assert_eq!(
                    &Selection::Mask { start: 2, mask }.of_array(isa.into(), &lists)?,
                    &expected
                );
            }
        }
        Ok(())
    }
}
