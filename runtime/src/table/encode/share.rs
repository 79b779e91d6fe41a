//! One dictionary for all the segments of a column.

use std::sync::Arc;

use itertools::Itertools;

use super::adopt::adopt;
use super::encoder::Encoder;
use super::merge::merge;
use crate::Result;
use crate::exec::{Control, Threads};
use crate::table::segment::{Segment, charge_dictionary};
use crate::vector::Dictionary;

/// What a merge holds for each value of each part: its number, its code and its remap table's entry.
const MERGE_BYTES: usize = 12;

/// Gives each column of `segments` one dictionary, wherever that makes the codes no wider.
pub(in crate::table) fn share(
    encoder: &Encoder,
    segments: &mut [Segment],
    threads: &Threads,
    control: &Control,
) -> Result<()> {
    if segments.len() < 2 {
        return Ok(());
    }
    let mut columns = encoder.schema.fields().iter().map(|field| (field, Vec::new())).collect_vec();
    for segment in segments {
        for ((_, parts), column) in columns.iter_mut().zip(&mut segment.columns) {
            parts.push(column);
        }
    }
    threads.map(columns, |(field, parts)| {
        let (isa, budget) = (encoder.isa, &encoder.budget);
        let vectors = parts.iter().map(|part| &part.vector).collect_vec();
        let dictionaries = vectors.iter().filter_map(|vector| vector.dictionary());
        let lists = dictionaries.filter(|own| own.range_start().is_none());
        let lists = lists.unique_by(|own| Arc::as_ptr(own)).collect_vec();
        // The merge gives up past the limit on values, so its own are a bounded part of all.
        let values: usize = lists.iter().map(|own| own.len()).sum();
        let bytes: usize = lists.iter().map(|own| own.value_bytes()).sum();
        let own_bytes = (bytes / values.max(1)).saturating_mul(values.min(encoder.limits.values));
        let mut merging = budget.charge(values * MERGE_BYTES + own_bytes)?;
        let Ok(merged) = merge(isa, field.data_type(), &vectors, encoder.limits, None, control)?
        else {
            return Ok(());
        };
        let target = Dictionary::without_remaps(&merged);
        merging.shrink_to(merged.bytes() - merged.value_bytes());
        let is_target = |own: &Arc<Dictionary>| Arc::ptr_eq(own, &target);
        let memory = match parts.iter().find(|part| part.vector.dictionary().is_some_and(is_target))
        {
            Some(part) => part.dictionary_memory.clone(),
            None => charge_dictionary(Some(&target), budget)?,
        };
        parts.into_iter().try_for_each(|part| {
            control.check()?;
            adopt(isa, part, (&target, &memory), &merged, budget)
        })
    })?;
    Ok(())
}
