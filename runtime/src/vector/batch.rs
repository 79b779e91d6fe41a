//! Rows of several columns, and ways to pick some of them.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, UInt8Array, UInt16Array, UInt32Array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer, ScalarBuffer};
use sigla_kernels::filter::{self, Mask};
use sigla_kernels::{CodeBuffer, CodeSlice, Codes, Isa};

use super::{Integers, Vector, lists};
use crate::Result;

/// What one operator hands to the next.
#[derive(Clone, Debug, Default)]
pub(crate) struct Batch {
    pub columns: Vec<Vector>,
    /// Kept apart, since a batch may have rows and no columns.
    pub rows: usize,
}

/// Some rows of a column.
#[derive(Clone, Debug)]
pub(crate) enum Rows<'a> {
    /// A stretch, which takes no copy.
    Range(Range<usize>),
    /// Those that a mask keeps, its first bit being the row `start`. Best when many are kept.
    Mask { start: usize, mask: &'a Mask },
    /// These, in this order.
    List(Codes<'a>),
}

impl Batch {
    /// About how much memory its rows take.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(Vector::bytes).sum::<usize>()
            + size_of::<Self>()
            + size_of_val(&self.columns[..])
    }

    pub fn pick(&self, isa: Isa, rows: &Rows<'_>) -> Result<Self> {
        let columns =
            self.columns.iter().map(|column| rows.of(isa, column)).collect::<Result<_>>()?;
        Ok(Self { columns, rows: rows.len(isa) })
    }
}

impl Rows<'_> {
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
            Vector::CodedLists { lists, dictionary } => {
                Vector::CodedLists { lists: self.of_array(lists)?, dictionary: dictionary.clone() }
            }
            Vector::Plain(array) => Vector::Plain(self.of_array(array)?),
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
        let values = match self {
            Self::Range(range) => integers.values.slice(range.start, range.len()),
            Self::Mask { start, mask } => {
                filter::compact(isa, &integers.values[*start..][..mask.len()], mask)?.into()
            }
            Self::List(rows) => filter::lookup(&integers.values, *rows)?.into(),
        };
        let nulls = integers.nulls.as_ref().map(|nulls| match self {
            Self::Range(range) => nulls.slice(range.start, range.len()),
            Self::Mask { start, mask } => {
                mask.rows().map(|row| nulls.is_valid(start + row)).collect()
            }
            Self::List(rows) => rows.iter().map(|row| nulls.is_valid(row)).collect::<NullBuffer>(),
        });
        Ok(integers.with_rows(values, nulls))
    }

    pub fn of_array(&self, array: &dyn Array) -> Result<ArrayRef> {
        Ok(match (self, array.as_list_opt::<i32>()) {
            (Self::Range(range), _) => array.slice(range.start, range.len()),
            (Self::Mask { start, mask }, Some(array)) => {
                let mut rows = Vec::with_capacity(mask.len());
                mask.rows().for_each(|row| rows.push(start + row));
                lists::pick(array, &rows)?
            }
            (Self::List(rows), Some(array)) => {
                lists::pick(array, &rows.iter().collect::<Vec<_>>())?
            }
            (Self::Mask { start, mask }, None) => {
                let kept = BooleanArray::from(BooleanBuffer::from(Mask::clone(mask)));
                arrow_select::filter::filter(&array.slice(*start, mask.len()), &kept)?
            }
            (Self::List(rows), None) => {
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
