//! Facts about a column that count only the rows which are not deleted.
//!
//! Zone maps and dictionaries are made when a segment is sealed, so they still hold deleted values.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::{Isa, Mask};
use sigla_planner::Scalar;

use super::encode;
use super::segment::LiveSegment;
use crate::Result;
use crate::exec::Control;
use crate::source::merge_min_max;
use crate::vector::{Dictionary, Selection, Translator, Vector};

/// The least and the greatest value. Only segments with deletes are read.
pub(super) fn min_max(
    isa: Isa,
    segments: &[LiveSegment],
    column: usize,
    data_type: &DataType,
    control: &Control,
) -> Result<Option<(Scalar, Scalar)>> {
    let of_segment = |rows: &LiveSegment| {
        if rows.live.is_none() {
            return Ok(rows.segment.columns[column].zone_map.range.clone());
        }
        control.check()?;
        let values = values(isa, rows, column)?;
        if values.nulls(isa.into())?.map_or(0, |nulls| nulls.null_count()) == values.len() {
            return Ok(None);
        }
        // Decoded, the values have no bounds but their own.
        let plain = Vector::Plain(values.to_array(isa.into())?);
        encode::min_max(&plain.integers(isa.into())?.map_or(plain, Vector::Integers), data_type)
    };
    let parts: Vec<_> = segments.iter().map(of_segment).try_collect()?;
    Ok(merge_min_max(parts.iter().flatten()))
}

/// The codes of the column's global `dictionary` that some row has.
///
/// Segments share dictionaries, so even one without deletes may list a value that only a deleted
/// row had. They are read until every value has been seen, which seldom takes more than the first.
pub(super) fn codes(
    isa: Isa,
    segments: &[LiveSegment],
    column: usize,
    dictionary: &Arc<Dictionary>,
    control: &Control,
) -> Result<Mask> {
    let mut used = Mask::none(dictionary.absent_code() + 1);
    let mut translator = Translator::new(dictionary);
    for rows in segments {
        control.check()?;
        let mut strings = values(isa, rows, column)?;
        if let Vector::CodedLists { lists, dictionary } = strings {
            let valid = arrow_arith::boolean::is_not_null(&lists)?;
            let lists = Vector::trim_lists(&arrow_select::filter::filter(&lists, &valid)?)?;
            strings = Vector::from_keys(isa.into(), lists.values().as_primitive(), dictionary)?;
        }
        translator
            .codes(isa.into(), &strings)?
            .codes()
            .iter()
            .for_each(|code| used.set(code, true));
        if used.slice(0..dictionary.len()).count(isa) == dictionary.len() {
            break;
        }
    }
    Ok(used)
}

fn values(isa: Isa, rows: &LiveSegment, column: usize) -> Result<Vector> {
    let all = &rows.segment.columns[column].vector;
    rows.live
        .as_ref()
        .map_or(Ok(all.clone()), |mask| Selection::Mask { start: 0, mask }.of(isa.into(), all))
}
