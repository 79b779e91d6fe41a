//! One dictionary for all the segments of a column.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::filter;

use super::adopt::adopt;
use super::encoder::Encoder;
use super::merge::merge;
use crate::Result;
use crate::exec::{Control, Threads};
use crate::table::segment::{Segment, SegmentColumn, charge_dictionary};
use crate::vector::{Dictionary, Vector};

/// What a merge holds for each value of each part: its number, its code and its remap table's entry.
const MERGE_BYTES: usize = 12;
/// And for each distinct value: its slot, hash and view, and its sort key.
const DISTINCT_BYTES: usize = 160;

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
    threads.map(columns, |(field, mut parts)| {
        let (isa, budget) = (encoder.isa, &encoder.budget);
        if *field.data_type() == DataType::Utf8View
            && parts.iter().any(|it| it.vector.codes().is_none())
        {
            return encode_together(encoder, &mut parts, control);
        }
        // No segment would take a dictionary that is too large for its own codes' width.
        let limits = encoder.limits.with_threshold(encoder.limits.unrepeated_values);
        let vectors = parts.iter().map(|part| &part.vector).collect_vec();
        let dictionaries = vectors.iter().filter_map(|vector| vector.dictionary());
        let lists = dictionaries.filter(|own| own.range_start().is_none());
        let lists = lists.unique_by(|own| Arc::as_ptr(own)).collect_vec();
        // The merge gives up past the limit on values, so its own are a bounded part of all.
        let values: usize = lists.iter().map(|own| own.len()).sum();
        let bytes: usize = lists.iter().map(|own| own.value_bytes()).sum();
        let own_bytes = (bytes / values.max(1)).saturating_mul(values.min(limits.values));
        let mut merging = budget.charge(values * MERGE_BYTES + own_bytes)?;
        let Ok(merged) = merge(isa, field.data_type(), &vectors, limits, None, control)? else {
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

/// Gives one dictionary to a column of strings that has too many in some segment for that to have one
/// of its own, if the whole column repeats them enough.
fn encode_together(
    Encoder { isa, limits, budget, .. }: &Encoder,
    parts: &mut [&mut SegmentColumn],
    control: &Control,
) -> Result<()> {
    let rows: usize = parts.iter().map(|part| part.vector.len()).sum();
    let most = limits.values_for(rows);
    // It only makes queries faster, so a load that has no room for it goes on without.
    let work = budget.charge(rows * size_of::<u32>() + most.min(rows) * DISTINCT_BYTES);
    if most <= limits.unrepeated_values || work.is_err() {
        return Ok(());
    }
    let values = parts.iter().map(|part| {
        let values = match part.vector.codes() {
            Some((_, dictionary)) => Vector::entries((*isa).into(), dictionary)?,
            None => part.vector.clone(),
        };
        Ok(values.to_array((*isa).into())?.as_string_view().clone())
    });
    let values = values.collect::<Result<Vec<_>>>()?;
    let encoded = Dictionary::of_arrays(*isa, &values, most, &|| control.check())?;
    let Some((dictionary, codes)) = encoded.filter(|(it, _)| it.value_bytes() <= limits.bytes)
    else {
        return Ok(());
    };
    drop((values, work));
    let dictionary = Arc::new(dictionary);
    let memory = charge_dictionary(Some(&dictionary), budget)?;
    for (part, codes) in parts.iter_mut().zip(codes) {
        let codes = match part.vector.codes() {
            Some((own, _)) => filter::remap(*isa, codes.codes(), own.codes())?,
            None => codes,
        };
        let bound = dictionary.len() + usize::from(part.zone_map.null_count != Some(0));
        let codes = codes.with_bound(*isa, bound)?;
        part.vector = Vector::Coded { codes, dictionary: dictionary.clone() };
        part.dictionary_memory = memory.clone();
        part.recharge(budget)?;
    }
    Ok(())
}
