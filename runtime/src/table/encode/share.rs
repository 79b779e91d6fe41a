//! One dictionary for all the segments of a column.

use std::sync::Arc;

use arrow_array::Array;
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Isa, filter};
use sigla_planner::DictionaryStatus;

use super::{Encoder, FEW_ROWS, has_strings, integers};
use crate::Result;
use crate::config::DictionaryLimits;
use crate::threads::Threads;
use crate::vector::{Dictionary, Domain, Integers, Segment, Translator, Vector};

/// A column's global dictionary, or why it has none.
pub(crate) type Merged = std::result::Result<Arc<Dictionary>, DictionaryStatus>;

/// A dictionary of every value of `vectors`, made from their metadata alone.
///
/// `earlier` is the result for an earlier version of the column, from which no value has been
/// dropped since. Only the dictionaries that are new to it are read.
pub(in crate::table) fn merge(
    isa: Isa,
    data_type: &DataType,
    vectors: &[&Vector],
    limits: DictionaryLimits,
    earlier: Option<&Merged>,
) -> Result<Merged> {
    let merge_up_to = |limit: usize| {
        let earlier = earlier.and_then(|earlier| earlier.as_ref().ok());
        let earlier = earlier.filter(|earlier| earlier.range_start().is_none());
        let parts = vectors.iter().filter_map(|vector| vector.dictionary());
        let new = parts.filter(|part| earlier.is_none_or(|earlier| !earlier.was_merged_from(part)));
        merge_parts(isa, earlier.into_iter().chain(new), limit)
    };
    let unencoded = vectors.iter().find(|vector| vector.dictionary().is_none());

    if has_strings(data_type) {
        return Ok(match (earlier, unencoded) {
            (Some(Err(status)), _) => Err(*status),
            (_, Some(Vector::Plain(array))) if array.get_buffer_memory_size() > limits.bytes => {
                Err(DictionaryStatus::TooManyBytes)
            }
            (_, Some(_)) => Err(DictionaryStatus::TooManyValues),
            (_, None) => match merge_up_to(limits.values)? {
                Some(merged) if merged.value_bytes() <= limits.bytes => Ok(merged),
                Some(_) => Err(DictionaryStatus::TooManyBytes),
                None => Err(DictionaryStatus::TooManyValues),
            },
        });
    }

    let is_plain = |vector: &&Vector| matches!(vector, Vector::Plain(_));
    if Integers::type_bounds(data_type).is_none() || vectors.iter().any(is_plain) {
        return Ok(Err(DictionaryStatus::Absent));
    }
    let bounds = vectors.iter().filter_map(|vector| match vector {
        Vector::Integers(integers) => Some(integers.bounds),
        other => other.dictionary()?.bounds(),
    });
    let bounds = bounds.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
    let (ranges, lists): (Vec<_>, Vec<_>) = vectors
        .iter()
        .filter_map(|vector| vector.dictionary())
        .partition(|dictionary| dictionary.range_start().is_some());
    if unencoded.is_none()
        && lists.iter().any(|list| list.len() > 0)
        && let Some(merged) = merge_up_to(integers::most_values(bounds))?
    {
        return Ok(Ok(merged));
    }
    let shared = ranges.into_iter().find(|range| range.bounds() == Some(bounds)).cloned();
    let range = shared.or_else(|| Dictionary::range(data_type.clone(), bounds).map(Arc::new));
    Ok(range.ok_or(DictionaryStatus::Absent))
}

/// The merge of `parts`, which is the largest of them itself if that has every value. Its segments
/// then need no translation, and those of the others find their few codes by searching.
fn merge_parts<'a>(
    isa: Isa,
    parts: impl Iterator<Item = &'a Arc<Dictionary>>,
    limit: usize,
) -> Result<Option<Arc<Dictionary>>> {
    /// Searching for this many values takes a small part of a millisecond.
    const SEARCHED_VALUES: usize = 1024;
    let parts = parts.unique_by(|part| Arc::as_ptr(part)).cloned().collect_vec();
    let Some(merged) = Dictionary::merge(isa, &parts, limit)? else { return Ok(None) };
    let others = parts.iter().map(|part| part.len()).sum::<usize>().saturating_sub(merged.len());
    let whole = parts.into_iter().find(|part| part.len() == merged.len());
    Ok(Some(whole.filter(|_| others <= SEARCHED_VALUES).unwrap_or(merged)))
}

/// Gives each column of `segments` one dictionary, wherever that makes the codes no wider.
pub(in crate::table) fn share(
    encoder: &Encoder,
    segments: &mut [Segment],
    threads: &Threads,
) -> Result<()> {
    if segments.len() < 2 {
        return Ok(());
    }
    let mut columns = encoder.schema.fields().iter().map(|field| (field, Vec::new())).collect_vec();
    for segment in segments {
        for ((_, vectors), column) in columns.iter_mut().zip(&mut segment.columns) {
            vectors.push(&mut column.vector);
        }
    }
    threads.map(columns, |(field, vectors)| {
        let (isa, parts) = (encoder.isa, vectors.iter().map(|vector| &**vector).collect_vec());
        let Ok(merged) = merge(isa, field.data_type(), &parts, encoder.limits, None)? else {
            return Ok(());
        };
        let target = Dictionary::without_remaps(&merged);
        vectors.into_iter().try_for_each(|vector| adopt(isa, vector, &target, &merged))
    })?;
    Ok(())
}

/// Moves `vector` to `target`, if that holds its dictionary's values and makes its codes no wider.
/// `merged` has the same values as `target`, and perhaps a remap table for `vector`.
pub(super) fn adopt(
    isa: Isa,
    vector: &mut Vector,
    target: &Arc<Dictionary>,
    merged: &Dictionary,
) -> Result<()> {
    let Some(own) = vector.dictionary().filter(|own| !Arc::ptr_eq(own, target)) else {
        return Ok(());
    };
    let domain = Domain { dictionary: target.clone(), nullable: false };
    if own.len() > target.len() || !domain.has_codes() {
        return Ok(());
    }
    let Vector::Coded { codes, .. } = &*vector else {
        let table = merged.remap_from(isa, own)?;
        if !table.codes().iter().contains(&target.absent_code()) {
            *vector = Translator::new(isa, target).recode(vector)?;
        }
        return Ok(());
    };
    let has_null = codes.codes().bound() > own.len();
    let bound = target.len() + usize::from(has_null);
    if vector.len() > FEW_ROWS && width(bound) > width(codes.codes().bound()) {
        return Ok(());
    }
    let codes = if let (Some(start), Some(own_start)) = (target.range_start(), own.range_start()) {
        if own_start < start || own.bounds().map(|b| b.1) > target.bounds().map(|b| b.1) {
            return Ok(());
        }
        match own.len() == target.len() {
            true => codes.clone(),
            false => match vector.integers(isa)? {
                Some(values) => integers::offsets(isa, &values, target)?,
                None => return Ok(()),
            },
        }
    } else {
        let table = merged.remap_from(isa, own)?;
        // Only a value that the target lacks has a code beyond the bound.
        let Ok(table) = table.codes().slice(0..codes.codes().bound()).with_bound(isa, bound) else {
            return Ok(());
        };
        match own.len() == target.len() {
            true => codes.clone(),
            false => filter::remap(isa, CodeBuffer::narrowed(isa, table).codes(), codes.codes())?,
        }
    };
    *vector = domain.vector(codes);
    Ok(())
}

/// The bytes in a code that is below `bound`.
fn width(bound: usize) -> usize {
    match bound {
        ..=0x100 => 1,
        0x101..=0x1_0000 => 2,
        _ => 4,
    }
}
