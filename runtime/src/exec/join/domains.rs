//! The domains that a join's keys are translated into, and the sets that filter its probe side.

use std::sync::Arc;

use sigla_kernels::Isa;
use sigla_kernels::join::Bloom;

use crate::Result;
use crate::exec::Context;
use crate::exec::filter::KeySet;
use crate::exec::layout::Field;
use crate::kernel::Kernel;
use crate::vector::{Domain, Integers, Translator, Vector};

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
    let Some(keys) = keys.integers(isa)? else { return Ok(None) };
    let exact = Integers::new(isa, keys.data_type, keys.values, keys.nulls);
    Ok(Domain::range(&exact.data_type, exact.bounds, true))
}

/// The values of one build key, for the probe side's scan to test.
pub(super) fn key_set(
    field: &Field,
    keys: &Vector,
    probe_rows: usize,
    context: Context<'_>,
) -> Result<Option<KeySet>> {
    let isa = context.isa;
    let Some(domain) = own_domain(isa, field, keys)? else { return Ok(None) };
    if context.allows(Kernel::Set) && suits_bitmap(&domain, keys.len().max(probe_rows)) {
        return KeySet::exact(isa, &domain, keys).map(Some);
    }
    let bloom = Bloom::new(&Translator::new(isa, &domain.dictionary).words(keys)?);
    Ok(Some(KeySet::Likely(domain.dictionary, Arc::new(bloom))))
}
