//! Equality and order among a dictionary's values, of any type.
//!
//! Strings go to the kernels as views. Any other type goes as arrow-row's bytes, which are equal and
//! ordered as the values are.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray, StringArray, StringViewArray};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{ArrowError, DataType, SortOptions};

use crate::keys::{KeyHasher, Keys, WideGroupTable};
use crate::sort::{NormalizedColumn, NormalizedKeys, Order, SortKeys};
use crate::strings::parts::view_of;
use crate::{Indices, Isa, OneThread};

/// Numbers distinct values in the order in which they come.
pub(super) struct Numbering {
    isa: Isa,
    hasher: KeyHasher,
    table: WideGroupTable,
}

impl Numbering {
    /// Makes room for `values` values, in all calls together.
    pub fn new(isa: Isa, values: usize) -> Self {
        let mut table = WideGroupTable::sharing(vec![true]);
        table.reserve(values);
        Self { isa, hasher: KeyHasher::random(), table }
    }

    /// Each value's number. All calls give values of one type.
    pub fn assign(&mut self, values: &ArrayRef) -> Result<Indices, ArrowError> {
        let keys = match strings(values) {
            Some(strings) => Keys { strings: vec![strings], ..Keys::default() },
            None => {
                let bytes =
                    BinaryViewArray::from_iter_values(&rows(values, SortOptions::default())?);
                Keys { bytes: vec![bytes], ..Keys::default() }
            }
        };
        let (hashes, mut ids) = (self.hasher.hash(self.isa.into(), &keys)?, Indices::default());
        self.table.assign(self.isa.into(), &keys, &hashes, &mut ids)?;
        Ok(ids)
    }
}

/// The positions of the first `limit` values in their order. None of them is NULL.
pub(super) fn order(
    isa: Isa,
    values: &ArrayRef,
    options: SortOptions,
    limit: usize,
) -> Result<Indices, ArrowError> {
    let (tails, bytes);
    let mut keys = SortKeys::new(isa, &OneThread, values.len())?;
    if let Some(strings) = strings(values) {
        let order = Order { descending: options.descending, nulls_first: options.nulls_first };
        tails =
            NormalizedKeys::new(isa, values.len(), &[NormalizedColumn::Strings(&strings, order)])?;
        keys.set_tails(tails.rows())?;
    } else {
        bytes = rows(values, options)?;
        keys.set_tails(bytes.iter().map(|row| row.data()).collect())?;
    }
    Ok(keys.sort(0..limit)?)
}

fn strings(values: &dyn Array) -> Option<StringViewArray> {
    match values.data_type() {
        DataType::Utf8 => Some(views(values.as_string())),
        DataType::LargeUtf8 => Some(values.as_string::<i64>().into()),
        _ => values.as_string_view_opt().cloned(),
    }
}

/// arrow-rs's own conversion makes two calls for each string.
fn views(strings: &StringArray) -> StringViewArray {
    let bytes = strings.values();
    let view = |ends: &[i32]| view_of(0, bytes, ends[0] as usize..ends[1] as usize);
    let views = strings.offsets().windows(2).map(view).collect();
    // SAFETY: each view is of one of the strings, in the first and only buffer.
    unsafe { StringViewArray::new_unchecked(views, [bytes.clone()], strings.nulls().cloned()) }
}

fn rows(values: &ArrayRef, options: SortOptions) -> Result<Rows, ArrowError> {
    let field = SortField::new_with_options(values.data_type().clone(), options);
    RowConverter::new(vec![field])?.convert_columns(std::slice::from_ref(values))
}
