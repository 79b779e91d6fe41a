//! One dictionary for all the segments of a column.

use itertools::Itertools;

use super::adopt::adopt;
use super::encoder::Encoder;
use super::merge::merge;
use crate::Result;
use crate::exec::Control;
use crate::exec::Threads;
use crate::vector::{Dictionary, Segment};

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
        vectors.into_iter().try_for_each(|vector| {
            control.check()?;
            adopt(isa, vector, &target, &merged)
        })
    })?;
    Ok(())
}
