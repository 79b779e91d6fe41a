//! Picking rows of view arrays, joining arrays, and giving one its own bytes.

use std::collections::HashMap;

use arrow_array::types::ByteViewType;
use arrow_array::{Array, GenericByteViewArray};
use arrow_buffer::{NullBuffer, NullBufferBuilder, ScalarBuffer};

use super::store::Store;
use super::view::{self, INLINE_BYTES};
use crate::error::same_length;
use crate::{Codes, Mask, Result, Scratch};

/// The strings at `rows`, with these NULLs in the place of their own.
pub fn gather<T: ByteViewType>(
    scratch: Scratch<'_>,
    strings: &GenericByteViewArray<T>,
    rows: Codes<'_>,
    nulls: Option<NullBuffer>,
) -> Result<GenericByteViewArray<T>> {
    // SAFETY: these are the array's own views.
    unsafe { with_views(strings, crate::filter::lookup_in(scratch, strings.views(), rows)?, nulls) }
}

/// The strings that `mask` keeps, whose first bit is the row `start`, with these NULLs.
pub fn filter<T: ByteViewType>(
    scratch: Scratch<'_>,
    strings: &GenericByteViewArray<T>,
    start: usize,
    mask: &Mask,
    nulls: Option<NullBuffer>,
) -> Result<GenericByteViewArray<T>> {
    let views = strings.views().get(start..start.saturating_add(mask.len())).unwrap_or_default();
    same_length(views.len(), mask.len())?;
    let (mut rows, kept) = (mask.rows(), mask.count(scratch.isa));
    let views = scratch.buffer((0..kept).map(|_| rows.next().map_or(0, |row| views[row])));
    // SAFETY: these are the array's own views.
    unsafe { with_views(strings, views, nulls) }
}

/// The next of the strings for each row that `valid` keeps, and NULL for each other row.
pub fn spread<T: ByteViewType>(
    scratch: Scratch<'_>,
    strings: &GenericByteViewArray<T>,
    valid: &Mask,
) -> Result<GenericByteViewArray<T>> {
    let views = crate::decode::spread(scratch, strings.views(), valid, 0)?;
    // SAFETY: these are the array's own views, and empty ones.
    unsafe { with_views(strings, views, Some(NullBuffer::new(scratch.bits(valid)))) }
}

/// The same strings, with these NULLs in the place of their own.
pub fn with_nulls<T: ByteViewType>(
    strings: GenericByteViewArray<T>,
    nulls: Option<NullBuffer>,
) -> Result<GenericByteViewArray<T>> {
    // SAFETY: these are the array's own views.
    unsafe { with_views(&strings, strings.views().clone(), nulls) }
}

/// # Safety
/// Every view is empty, or is one of the array's, which Arrow has checked even under a NULL.
unsafe fn with_views<T: ByteViewType>(
    strings: &GenericByteViewArray<T>,
    views: ScalarBuffer<u128>,
    nulls: Option<NullBuffer>,
) -> Result<GenericByteViewArray<T>> {
    same_length(views.len(), nulls.as_ref().map_or(views.len(), NullBuffer::len))?;
    let (_, buffers, _) = strings.clone().into_parts();
    // SAFETY: by the caller's promise, each view is valid for these buffers.
    Ok(unsafe { GenericByteViewArray::new_unchecked(views, buffers, nulls) })
}

/// The strings of all `parts`, which share their bytes. Unlike Arrow's, it lists a buffer only once,
/// however many parts were cut from it.
pub fn concat<T: ByteViewType>(parts: &[&GenericByteViewArray<T>]) -> GenericByteViewArray<T> {
    let rows = parts.iter().map(|part| part.len()).sum();
    let (mut views, mut nulls) = (Vec::with_capacity(rows), NullBufferBuilder::new(rows));
    let (mut buffers, mut known, mut numbers) = (Vec::new(), HashMap::new(), Vec::new());
    let mut numbered: &[_] = &[];
    for part in parts {
        let own = part.data_buffers();
        // Slices of one array share one list.
        if !std::ptr::eq(numbered, own) {
            numbered = own;
            numbers.clear();
            numbers.extend(own.iter().map(|buffer| {
                *known.entry((buffer.as_ptr(), buffer.len())).or_insert_with(|| {
                    buffers.push(buffer.clone());
                    buffers.len() - 1
                })
            }));
        }
        views.extend(part.views().iter().map(|&own| {
            let (buffer, offset) = view::place(own);
            if view::len(own) <= INLINE_BYTES {
                own
            } else {
                view::moved(own, numbers[buffer], offset)
            }
        }));
        match part.nulls() {
            Some(own) => nulls.append_buffer(own),
            None => nulls.append_n_non_nulls(part.len()),
        }
    }
    // SAFETY: each view still names its own bytes.
    unsafe { GenericByteViewArray::new_unchecked(views.into(), buffers, nulls.finish()) }
}

/// How many bytes the strings take outside their views.
pub fn long_bytes<T: ByteViewType>(strings: &GenericByteViewArray<T>) -> usize {
    if strings.data_buffers().is_empty() { 0 } else { view::long_bytes(strings.views()) }
}

/// The same strings in buffers of their own, in order, which hold nothing else. Arrow calls this
/// garbage collection too.
pub fn gc<T: ByteViewType>(strings: &GenericByteViewArray<T>) -> GenericByteViewArray<T> {
    let (mut views, mut store, nulls) =
        (strings.views().to_vec(), Store::default(), strings.nulls());
    nulls.inspect(|nulls| (!nulls.inner()).set_indices().for_each(|row| views[row] = 0));
    store.adopt(&mut views, strings.data_buffers());
    // SAFETY: each view names a copy of its own bytes.
    unsafe { GenericByteViewArray::new_unchecked(views.into(), store.buffers, nulls.cloned()) }
}

/// The same strings, and then one NULL.
pub fn with_null<T: ByteViewType>(strings: &GenericByteViewArray<T>) -> GenericByteViewArray<T> {
    let (views, buffers, own_nulls) = strings.clone().into_parts();
    let mut nulls = NullBufferBuilder::new(views.len() + 1);
    match own_nulls {
        Some(own) => nulls.append_buffer(&own),
        None => nulls.append_n_non_nulls(views.len()),
    }
    nulls.append_null();
    let views = [&views[..], &[0]].concat().into();
    // SAFETY: each view is the array's own, or that of an empty string.
    unsafe { GenericByteViewArray::new_unchecked(views, buffers, nulls.finish()) }
}
