//! Results of a fixed width, made row by row. Each is NULL where an argument is.
//!
//! Unless a helper says otherwise, it also runs its closure on the NULL rows, whose values mean
//! nothing. That saves a branch, so the closure must not panic on any value.

use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use itertools::Itertools;

use super::Call;
use crate::function::Operand;
use crate::types::{self, calendar, exact, format};
use crate::{Error, ErrorKind, Result};

impl Call<'_> {
    /// A boolean for each row.
    pub fn booleans(&self, test: impl FnMut(usize) -> bool) -> Result<ArrayRef> {
        Ok(Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(self.rows, test), self.nulls())))
    }

    /// The same from a closure that may [fail](Self::fail), and sees no NULL row.
    pub fn try_booleans(&self, mut test: impl FnMut(usize) -> Result<bool>) -> Result<ArrayRef> {
        let (nulls, mut error) = (self.nulls(), None);
        let values = BooleanBuffer::collect_bool(self.rows, |row| {
            error.is_none()
                && is_valid(&nulls, row)
                && test(row).map_err(|cause| error = Some(cause)).unwrap_or_default()
        });
        error.map_or_else(|| Ok(Arc::new(BooleanArray::new(values, nulls)) as _), Err)
    }

    /// A `BIGINT` for each row.
    pub fn integers(&self, value: impl FnMut(usize) -> i64) -> Result<ArrayRef> {
        self.values::<Int64Type>(value)
    }

    /// A value of any primitive type for each row.
    pub fn values<T: ArrowPrimitiveType>(
        &self,
        value: impl FnMut(usize) -> T::Native,
    ) -> Result<ArrayRef> {
        Ok(Arc::new(PrimitiveArray::<T>::new((0..self.rows).map(value).collect(), self.nulls())))
    }

    /// The same from a closure that gives nothing for a row that fails with `error`.
    pub fn values_or<T: ArrowPrimitiveType>(
        &self,
        value: impl FnMut(usize) -> Option<T::Native>,
        error: impl Fn(usize) -> Error,
    ) -> Result<ArrayRef> {
        let nulls = self.nulls();
        Ok(Arc::new(PrimitiveArray::<T>::new(self.fill(&nulls, value, error)?.into(), nulls)))
    }

    /// A value of the result's type, which is integer-like or a time, for each row. A row that has none, or one
    /// that the type cannot hold, overflows.
    pub fn exact_values(&self, value: impl FnMut(usize) -> Option<i128>) -> Result<ArrayRef> {
        self.exact_values_or(value, |row| self.overflow(row))
    }

    /// The same with an error of its own for such a row.
    pub fn exact_values_or(
        &self,
        mut value: impl FnMut(usize) -> Option<i128>,
        error: impl Fn(usize) -> Error,
    ) -> Result<ArrayRef> {
        let in_a_day = || 0..=calendar::DAY / calendar::tick(self.result);
        let (range, nulls) = (exact::range(self.result).unwrap_or_else(in_a_day), self.nulls());
        let values = self.fill(&nulls, |row| value(row).filter(|it| range.contains(it)), error)?;
        exact::array(self.result, &values, nulls)
    }

    #[inline]
    fn fill<T: Copy + Default>(
        &self,
        nulls: &Option<NullBuffer>,
        mut value: impl FnMut(usize) -> Option<T>,
        error: impl Fn(usize) -> Error,
    ) -> Result<Vec<T>> {
        let mut values = vec![T::default(); self.rows];
        for (row, slot) in values.iter_mut().enumerate() {
            match value(row) {
                Some(value) => *slot = value,
                None if is_valid(nulls, row) => self.fail(row, || error(row))?,
                None => {}
            }
        }
        Ok(values)
    }

    /// The error of a row whose arguments have no result, for this reason.
    pub fn invalid(&self, row: usize, reason: &str) -> Error {
        let text = |arg: &Operand| format::excerpt(arg.values(), arg.index(row));
        Error::new(ErrorKind::Value, format!("{reason}: {}", self.args.iter().map(text).join(", ")))
    }

    /// The error of a row whose result does not fit its type.
    pub fn overflow(&self, row: usize) -> Error {
        let text = |arg: &Operand| format::excerpt(arg.values(), arg.index(row));
        let (values, result) = (self.args.iter().map(text).join(" and "), types::name(self.result));
        Error::new(ErrorKind::Value, format!("the result for {values} overflows {result}"))
    }
}

/// Whether a row is not among `nulls`.
#[inline]
pub(crate) fn is_valid(nulls: &Option<NullBuffer>, row: usize) -> bool {
    nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
}
