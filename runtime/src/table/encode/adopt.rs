//! Moving a segment's column to a dictionary that others use.

use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Isa, filter};

use super::{FEW_ROWS, integers};
use crate::Result;
use crate::table::segment::SegmentColumn;
use crate::table::{Budget, Charge};
use crate::vector::{Dictionary, Domain, Translator, Vector};

/// Moves `column` to `target`, if that holds its dictionary's values and makes its codes no wider.
/// `merged` has the same values as `target`, and perhaps a remap table for the column.
pub(super) fn adopt(
    isa: Isa,
    column: &mut SegmentColumn,
    (target, target_memory): (&Arc<Dictionary>, &Arc<Charge>),
    merged: &Dictionary,
    budget: &Budget,
) -> Result<()> {
    recode(isa, &mut column.vector, target, merged)?;
    if column.vector.dictionary().is_some_and(|own| Arc::ptr_eq(own, target)) {
        column.dictionary_memory = target_memory.clone();
    }
    column.recharge(budget)
}

fn recode(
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
            *vector = Translator::new(target).recode(isa.into(), vector)?;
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
            false => match vector.integers(isa.into())? {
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
