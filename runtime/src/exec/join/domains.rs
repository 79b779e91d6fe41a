//! The domains that a join's keys are translated into, and the sets that filter its probe side.

use std::slice;
use std::sync::Arc;

use sigla_kernels::Isa;
use sigla_kernels::join::{Bloom, present_codes};

use crate::Result;
use crate::exec::Context;
use crate::exec::filter::KeySet;
use crate::exec::keys::{Packer, all_codes, in_parts};
use crate::exec::layout::Field;
use crate::kernel::Kernel;
use crate::vector::{Domain, Integers, Vector, hull};

/// A bitmap is worth this many codes for each row of either side, and always [`SMALL_DOMAIN`].
const CODES_PER_ROW: usize = 64;
const SMALL_DOMAIN: usize = 1 << 20;

pub(super) fn suits_bitmap(domain: &Domain, rows: usize) -> bool {
    domain.has_codes() && domain.size() <= rows.saturating_mul(CODES_PER_ROW).max(SMALL_DOMAIN)
}

/// The probe side's domain, if it suits a join. Then the build side is translated once, and the probe
/// side's codes serve as they are.
pub(super) fn probe_domain(field: &Field, rows: usize) -> Option<Domain> {
    let suits =
        |domain: &Domain| suits_bitmap(domain, rows) || domain.dictionary.bounds().is_none();
    field.domain.clone().filter(|domain| suits(domain) && !field.data_type().is_nested())
}

/// The smallest domain at hand for the build side's keys.
pub(super) fn build_domain(
    field: &Field,
    keys: &Vector,
    context: Context<'_>,
) -> Result<Option<Domain>> {
    match &field.domain {
        _ if field.data_type().is_nested() => return Ok(None),
        Some(domain) if domain.size() <= SMALL_DOMAIN || domain.dictionary.bounds().is_none() => {
            return Ok(Some(domain.clone()));
        }
        _ => {}
    }
    let parts = in_parts(keys, context, |part| extremes(context.isa, &part))?;
    let bounds = parts.into_iter().reduce(|a, b| Some(hull(a?, b?))).flatten();
    Ok(bounds.and_then(|bounds| Domain::range(field.data_type(), bounds, true)))
}

/// The least and the greatest key, if they are integers.
fn extremes(isa: Isa, keys: &Vector) -> Result<Option<(i64, i64)>> {
    Ok(match keys {
        Vector::Coded { codes, dictionary } if dictionary.bounds().is_some() => {
            // NULL's code stands for the greatest value, which only widens the range.
            let value =
                |code: u32| dictionary.get((code as usize).min(dictionary.len() - 1))?.integer();
            let (least, greatest) = codes.codes().extremes(isa).unwrap_or_default();
            value(least).zip(value(greatest))
        }
        _ => keys
            .integers(isa)?
            .map(|all| Integers::new(isa, all.data_type, all.values, all.nulls).bounds),
    })
}

/// The values of one build key, for the probe side's scan to test.
pub(super) fn key_set(
    field: &Field,
    keys: &Vector,
    probe_rows: usize,
    context: Context<'_>,
) -> Result<Option<KeySet>> {
    let (isa, context) = (context.isa, context.for_rows(keys.len()));
    let Some(domain) = build_domain(field, keys, context)? else { return Ok(None) };
    let bound = domain.dictionary.absent_code() + 1;
    if context.allows(Kernel::Set) && suits_bitmap(&domain, keys.len().max(probe_rows)) {
        let codes = all_codes(&domain, keys, context)?;
        let members = present_codes(&context, codes.codes().with_bound(isa, bound)?)?;
        return Ok(Some(KeySet::of_values(isa, &domain.dictionary, members)));
    }
    let Some(packer) = Packer::new(isa, slice::from_ref(&domain), |_| bound) else {
        return Ok(None);
    };
    let bloom = Bloom::new(&context, &packer.pack_all(&[keys], keys.len(), context)?)?;
    Ok(Some(KeySet::Likely(domain.dictionary, Arc::new(bloom))))
}
