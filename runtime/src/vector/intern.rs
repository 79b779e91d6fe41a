//! From values to their sorted distinct list and a code for each.

use std::hash::Hash;

use hashbrown::HashMap;
use sigla_kernels::{CodeBuffer, Codes, Isa, filter};

use crate::Result;

/// The distinct values in order and each row's code, with NULL as the code after the last value;
/// or nothing if there are more than `limit` distinct values.
pub(super) fn intern<T: Copy + Hash + Ord>(
    isa: Isa,
    values: impl Iterator<Item = Option<T>>,
    limit: usize,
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
        }
    }
    // The stable sort merges runs, and dictionaries that are being merged are sorted already.
    distinct.sort_by_key(|(value, _)| *value);

    let mut ranks = vec![if has_null { distinct.len() as u32 } else { 0 }; distinct.len() + 1];
    for (rank, (_, number)) in distinct.iter().enumerate() {
        ranks[*number as usize] = rank as u32;
    }
    let bound = (distinct.len() + usize::from(has_null)).max(1);
    let ranks = CodeBuffer::narrowed(isa, Codes::new(isa, &ranks[..], bound)?);
    let codes = filter::remap(isa, ranks.codes(), Codes::new(isa, &rows[..], distinct.len() + 1)?)?;
    Ok(Some((distinct.into_iter().map(|(value, _)| value).collect(), codes)))
}
