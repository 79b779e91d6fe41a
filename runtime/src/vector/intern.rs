//! From values to their sorted distinct list and a code for each.

use std::hash::Hash;

use hashbrown::HashMap;
use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Codes, Isa, filter};

use crate::Result;

/// Says whether long work may go on.
pub(super) type Check<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// How many values are handled between two checks. A segment has no more.
pub(super) const STEP: usize = 1 << 17;

/// The distinct values in order and each row's code, with NULL as the code after the last value;
/// or nothing if there are more than `limit` distinct values.
pub(super) fn intern<T: Copy + Hash + Ord>(
    isa: Isa,
    values: impl Iterator<Item = Option<T>>,
    limit: usize,
    check: Check<'_>,
) -> Result<Option<(Vec<T>, CodeBuffer)>> {
    // Values are numbered from 1 as they arrive, and NULL is 0.
    let (mut numbers, mut distinct) = (HashMap::new(), Vec::new());
    let (mut rows, mut has_null) = (Vec::with_capacity(values.size_hint().0), false);
    for value in values {
        has_null |= value.is_none();
        rows.push(value.map_or(0, |value| {
            *numbers.entry(value).or_insert_with(|| {
                distinct.push((value, distinct.len() as u32 + 1));
                distinct.len() as u32
            })
        }));
        if distinct.len() > limit.min(i32::MAX as usize) {
            return Ok(None);
        } else if rows.len() % STEP == 0 {
            check()?;
        }
    }
    let distinct = sorted(distinct, check)?;

    let mut ranks = vec![if has_null { distinct.len() as u32 } else { 0 }; distinct.len() + 1];
    for (rank, (_, number)) in distinct.iter().enumerate() {
        ranks[*number as usize] = rank as u32;
    }
    let bound = (distinct.len() + usize::from(has_null)).max(1);
    let ranks = CodeBuffer::narrowed(isa, Codes::new(isa, &ranks[..], bound)?);
    let codes = filter::remap(isa, ranks.codes(), Codes::new(isa, &rows[..], distinct.len() + 1)?)?;
    Ok(Some((distinct.into_iter().map(|(value, _)| value).collect(), codes)))
}

fn sorted<T: Copy + Ord>(mut values: Vec<(T, u32)>, check: Check<'_>) -> Result<Vec<(T, u32)>> {
    // The stable sort merges runs, and dictionaries that are being merged are sorted already.
    for run in values.chunks_mut(STEP) {
        run.sort_by_key(|(value, _)| *value);
        check()?;
    }
    if values.len() <= STEP {
        return Ok(values);
    }
    let mut merge = values.chunks(STEP).kmerge_by(|a, b| a.0 < b.0);
    let mut merged = Vec::with_capacity(values.len());
    while merged.len() < values.len() {
        merged.extend(merge.by_ref().take(STEP));
        check()?;
    }
    Ok(merged)
}
