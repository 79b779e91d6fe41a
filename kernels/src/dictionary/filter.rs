//! Testing a dictionary array's rows, and keeping some of them.

use arrow_array::types::ArrowDictionaryKeyType;
use arrow_array::{Array, ArrayRef, BooleanArray, DictionaryArray, PrimitiveArray};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow_schema::ArrowError;
use bytemuck::Pod;

use super::encoded::Encoded;
use crate::error::same_length;
use crate::filter::{CodeSet, compact_bits, compact_in, keep_set};
use crate::{Isa, Mask, Result};

/// Which rows have a value for which `predicate` is true. A NULL row is false.
///
/// `predicate` is called once, with the dictionary's values or a part of them, and gives a flag for
/// each. A part may have a NULL that the dictionary lacks. Any of arrow-rs's comparisons will do.
pub fn matches(
    isa: Isa,
    array: &dyn Array,
    predicate: impl FnOnce(&ArrayRef) -> Result<BooleanArray, ArrowError>,
) -> Result<BooleanArray, ArrowError> {
    let array = Encoded::new(isa, array)?;
    let wanted = predicate(&array.values)?;
    Ok(rows_with(isa, &array, &wanted)?)
}

fn rows_with(isa: Isa, array: &Encoded, wanted: &BooleanArray) -> Result<BooleanArray> {
    same_length(array.values.len(), wanted.len())?;
    let (mut members, mut rows) = (array.valid_codes(), Mask::all(array.codes().len()));
    keep_true(&mut members, wanted);
    keep_set(isa, array.codes(), &CodeSet::new(isa, members), &mut rows)?;
    Ok(BooleanBuffer::from(rows).into())
}

/// The rows at which `predicate` is true, with the same dictionary.
pub fn filter<K: ArrowDictionaryKeyType>(
    isa: Isa,
    array: &DictionaryArray<K>,
    predicate: &BooleanArray,
) -> Result<DictionaryArray<K>, ArrowError> {
    let keys = array.keys();
    let (bytes, nulls) =
        kept_keys(isa, (keys.values().inner(), size_of::<K::Native>()), keys.nulls(), predicate)?;
    let keys = PrimitiveArray::try_new(bytes.into(), nulls)?;
    // SAFETY: these are some of the array's keys, each still with its validity.
    Ok(unsafe { DictionaryArray::new_unchecked(keys, array.values().clone()) })
}

fn kept_keys(
    isa: Isa,
    (keys, width): (&Buffer, usize),
    nulls: Option<&NullBuffer>,
    predicate: &BooleanArray,
) -> Result<(Buffer, Option<NullBuffer>)> {
    fn kept<T: Pod + ArrowNativeType>(isa: Isa, keys: &Buffer, rows: &Mask) -> Result<Buffer> {
        compact_in::<T>(isa.into(), keys.typed_data(), rows).map(ScalarBuffer::into_inner)
    }
    let mut rows = Mask::all(predicate.len());
    keep_true(&mut rows, predicate);
    let keys = match width {
        1 => kept::<u8>(isa, keys, &rows),
        2 => kept::<u16>(isa, keys, &rows),
        4 => kept::<u32>(isa, keys, &rows),
        _ => kept::<u64>(isa, keys, &rows),
    }?;
    let valid = nulls.map(|nulls| compact_bits(isa, &nulls.inner().into(), &rows)).transpose()?;
    let nulls = valid.map(|valid| NullBuffer::new(valid.into()));
    Ok((keys, nulls.filter(|nulls| nulls.null_count() > 0)))
}

fn keep_true(mask: &mut Mask, flags: &BooleanArray) {
    mask.and_bits(flags.values());
    if let Some(nulls) = flags.nulls() {
        mask.and_bits(nulls.inner());
    }
}
