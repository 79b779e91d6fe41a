//! A column's global dictionary, from those of its segments.

use std::sync::Arc;

use arrow_array::Array;
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::Isa;
use sigla_planner::DictionaryStatus;

use super::integers;
use super::strings::has_strings;
use crate::Result;
use crate::config::DictionaryLimits;
use crate::exec::Control;
use crate::vector::{Dictionary, Integers, Vector, hull};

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
    control: &Control,
) -> Result<Merged> {
    let merge_up_to = |limit: usize| {
        let earlier = earlier.and_then(|earlier| earlier.as_ref().ok());
        let earlier = earlier.filter(|earlier| earlier.range_start().is_none());
        let parts = vectors.iter().filter_map(|vector| vector.dictionary());
        let new = parts.filter(|part| earlier.is_none_or(|earlier| !earlier.was_merged_from(part)));
        merge_parts(isa, earlier.into_iter().chain(new), limit, control)
    };
    let unencoded = vectors.iter().find(|vector| vector.dictionary().is_none());

    if has_strings(data_type) {
        let rows = vectors.iter().map(|vector| vector.values()).sum();
        return Ok(match (earlier, unencoded) {
            (Some(Err(status)), _) => Err(*status),
            (_, Some(Vector::Plain(array))) if array.get_buffer_memory_size() > limits.bytes => {
                Err(DictionaryStatus::TooManyBytes)
            }
            (_, Some(_)) => Err(DictionaryStatus::TooManyValues),
            (_, None) => match merge_up_to(limits.values_for(rows))? {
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
    let bounds =
        vectors.iter().filter_map(|vector| vector.bounds()).reduce(hull).unwrap_or_default();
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
    control: &Control,
) -> Result<Option<Arc<Dictionary>>> {
    /// Searching for this many values takes a small part of a millisecond.
    const SEARCHED_VALUES: usize = 1024;
    let parts = parts.unique_by(|part| Arc::as_ptr(part)).cloned().collect_vec();
    let Some(merged) = Dictionary::merge_while(isa, &parts, limit, &|| control.check())? else {
        return Ok(None);
    };
    let others = parts.iter().map(|part| part.len()).sum::<usize>().saturating_sub(merged.len());
    let whole = parts.into_iter().find(|part| part.len() == merged.len());
    Ok(Some(whole.filter(|_| others <= SEARCHED_VALUES).unwrap_or(merged)))
}
