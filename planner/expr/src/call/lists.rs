//! Results that are arrays.

use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::{ArrayRef, ListArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};

use super::Call;
use super::output::is_valid;
use crate::{Error, ErrorKind, Result, types};

/// Takes the next element of a row's array.
pub(crate) type Push<'a> = &'a mut dyn FnMut(Option<&str>) -> Result<()>;

impl Call<'_> {
    /// An array of strings for each row that is not among `nulls`.
    pub fn string_arrays(
        &self,
        nulls: Option<NullBuffer>,
        mut write: impl FnMut(usize, Push) -> Result<()>,
    ) -> Result<ArrayRef> {
        let (mut elements, mut ends, mut count) = (StringViewBuilder::new(), vec![0], 0);
        for row in 0..self.rows {
            if is_valid(&nulls, row) {
                write(row, &mut |element| {
                    // The list of views doubles as it grows.
                    self.reserve(3 * size_of::<u128>() + element.map_or(0, str::len))?;
                    self.spend(size_of::<u128>())?;
                    elements.append_option(element);
                    count += 1;
                    Ok(())
                })?;
            }
            ends.push(offset(count)?);
        }
        arrays(Arc::new(elements.finish()), ends, nulls)
    }
}

/// Where an array ends, after this many elements of all rows.
pub(crate) fn offset(elements: usize) -> Result<i32> {
    let message = || format!("the arrays of one batch of rows hold at most {} elements", i32::MAX);
    elements.try_into().map_err(|_| Error::new(ErrorKind::Limit, message()))
}

pub(crate) fn arrays(
    elements: ArrayRef,
    offsets: Vec<i32>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let field = Arc::new(types::field("item", elements.data_type().clone()));
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::new(offsets.into()), elements, nulls)?))
}
