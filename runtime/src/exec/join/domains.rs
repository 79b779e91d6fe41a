//! The domains that a join's keys are translated into, and the sets that filter its probe side.

use std::slice;
use std::sync::Arc;

use sigla_kernels::Isa;
use sigla_kernels::join::{Bloom, present_codes};

use crate::Result;
use crate::exec::Context;
use crate::exec::filter::KeySet;
use crate::exec::keys::{Packer, all_codes};
use crate::exec::layout::Field;
use crate::kernel::Kernel;
use crate::vector::{Domain, Integers, Vector};

/// A bitmap is worth this many codes for each row of either side, and always [`SMALL_DOMAIN`].
const CODES_PER_ROW: usize = 64;
const SMALL_DOMAIN: usize = 1 << 20;

pub(super) fn suits_bitmap(domain: &Domain, rows: usize) -> bool {
    domain.has_codes() && domain.size() <= rows.saturating_mul(CODES_PER_ROW).max(SMALL_DOMAIN)
}

/// The domain that both sides' keys are translated into. It holds every value of at least one side,
/// so a value that is absent from it never meets another.
pub(super) fn common_domain(
    isa: Isa,
    probe: &Field,
    build: &Field,
    keys: &Vector,
    probe_rows: usize,
) -> Result<Option<Domain>> {
    Ok(match &probe.domain {
        _ if probe.data_type().is_nested() => None,
        // The build side is translated once, and the probe side's codes serve as they are.
        Some(domain)
            if suits_bitmap(domain, probe_rows) || domain.dictionary.bounds().is_none() =>
        {
            Some(domain.clone())
        }
        _ => own_domain(isa, build, keys)?,
    })
}

/// The smallest domain at hand for the build side's keys.
fn own_domain(isa: Isa, field: &Field, keys: &Vector) -> Result<Option<Domain>> {
    if let Some(domain) = field
        .domain
        .as_ref()
        .filter(|domain| domain.size() <= SMALL_DOMAIN || domain.dictionary.bounds().is_none())
    {
        return Ok(Some(domain.clone()).filter(|_| !field.data_type().is_nested()));
    }
    let bounds = match keys {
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
    };
    Ok(bounds.and_then(|bounds| Domain::range(field.data_type(), bounds, true)))
}

/// The values of one build key, for the probe side's scan to test.
pub(super) fn key_set(
    field: &Field,
    keys: &Vector,
    probe_rows: usize,
    context: Context<'_>,
) -> Result<Option<KeySet>> {
    let (isa, context) = (context.isa, context.for_rows(keys.len()));
    let Some(domain) = own_domain(isa, field, keys)? else { return Ok(None) };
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
