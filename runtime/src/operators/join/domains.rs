//! The domains that a join's keys are translated into, and the sets that filter its probe side.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use itertools::Itertools;
use parking_lot::Mutex;
use sigla_kernels::join::{Bloom, present_codes};
use sigla_kernels::{CodeAssembly, CodeBuffer, Mask, OneThread, Scratch};

use crate::Result;
use crate::exec::{Context, Field, Kernel, reclaim, stretches};
use crate::operators::filter::KeySet;
use crate::operators::keys::{KeyEncoder, KeyEncoding, KeyLayout};
use crate::vector::{Dictionary, Domain, Integers, Selection, Translator, Vector, hull};

/// A bitmap is worth this many codes for each row of either side, and always [`SMALL_DOMAIN`].
const CODES_PER_ROW: usize = 64;
const SMALL_DOMAIN: usize = 1 << 20;
/// Up to this many strings are sorted into a dictionary of their own, to filter a scan.
const LISTED_STRINGS: usize = 1 << 14;
/// A job takes this many of the build side's rows at a time.
pub(super) const PART_ROWS: usize = 1 << 16;
/// A simple pass over this many rows takes about as long as one row takes in a pipeline.
const PASSES_PER_ROW: usize = 8;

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

/// What `work` gives for each part of a column, with its number.
async fn in_parts<T: Send + 'static>(
    column: &Vector,
    context: &Context,
    work: impl Fn(usize, &Vector, Scratch<'_>) -> Result<T> + Send + Sync + 'static,
) -> Result<Vec<T>> {
    let (rows, column) = (column.len(), column.clone());
    let work = move |(part, rows), scratch: Scratch<'_>| {
        work(part, &Selection::Range(rows).of(scratch, &column)?, scratch)
    };
    context
        .map(rows / PASSES_PER_ROW, stretches(rows, PART_ROWS).enumerate().collect_vec(), work)
        .await
}

/// The smallest domain at hand for the build side's keys.
pub(super) async fn build_domain(
    field: &Field,
    keys: &Vector,
    context: &Context,
) -> Result<Option<Domain>> {
    match &field.domain {
        _ if field.data_type().is_nested() => return Ok(None),
        Some(domain) if domain.size() <= SMALL_DOMAIN || domain.dictionary.bounds().is_none() => {
            return Ok(Some(domain.clone()));
        }
        _ if Integers::type_bounds(field.data_type()).is_none() => return Ok(None),
        _ => {}
    }
    let parts = in_parts(keys, context, |_, part, scratch| bounds(scratch, part)).await?;
    let bounds = parts.into_iter().reduce(|a, b| Some(hull(a?, b?))).unwrap_or(Some((0, 0)));
    Ok(bounds.and_then(|bounds| Domain::range(field.data_type(), bounds, true)))
}

/// The least and the greatest key, if they are integers.
fn bounds(scratch: Scratch<'_>, keys: &Vector) -> Result<Option<(i64, i64)>> {
    Ok(match keys {
        Vector::Coded { codes, dictionary } if dictionary.bounds().is_some() => {
            // NULL's code stands for the greatest value, which only widens the range.
            let value =
                |code: u32| dictionary.get((code as usize).min(dictionary.len() - 1))?.integer();
            let (least, greatest) = codes.codes().min_max(scratch.isa).unwrap_or_default();
            value(least).zip(value(greatest))
        }
        _ => keys
            .integers(scratch)?
            .map(|all| Integers::new(scratch, all.data_type, all.values, all.nulls).bounds),
    })
}

/// Each key's code in `domain`, and a bit for each code that some key has, up to the absent one.
pub(super) async fn codes_in(
    domain: &Domain,
    keys: &Vector,
    context: &Context,
) -> Result<(CodeBuffer, Mask)> {
    let (rows, bound) = (keys.len(), domain.dictionary.absent_code() + 1);
    let mut translator = Translator::new(&domain.dictionary);
    let codes = match translator.own_codes(keys) {
        Some(codes) => codes.clone(),
        None => {
            translator.expect(context.isa.into(), keys)?;
            let all =
                Arc::new(CodeAssembly::new(stretches(rows, PART_ROWS).map(|it| it.len()), bound));
            let shared = all.clone();
            let write = move |part, keys: &Vector, scratch: Scratch<'_>| {
                Ok(shared.write(
                    scratch.isa,
                    part,
                    translator.clone().codes(scratch, keys)?.codes(),
                )?)
            };
            in_parts(keys, context, write).await?;
            reclaim(all)?.finish()?
        }
    };
    // Each piece fills a bitmap of its own, so it has enough rows to repay merging that.
    let (present, piece) = (Arc::new(Mutex::new(None::<Mask>)), (4 * PART_ROWS).max(bound / 16));
    let (shared, all) = (present.clone(), codes.clone());
    let mark = move |rows: Range<usize>, scratch: Scratch<'_>| {
        let mut own =
            present_codes(&OneThread, all.codes().slice(rows).with_bound(scratch.isa, bound)?)?;
        let mut present = shared.lock();
        present.iter().try_for_each(|others| own.or(others))?;
        *present = Some(own);
        Ok(())
    };
    context.map(rows / PASSES_PER_ROW, stretches(rows, piece).collect_vec(), mark).await?;
    Ok((codes, reclaim(present)?.into_inner().unwrap_or_else(|| Mask::none(bound))))
}

/// The values of one build key.
pub(super) async fn key_set(
    field: &Field,
    keys: &Vector,
    probe_rows: usize,
    context: &Context,
) -> Result<Option<KeySet>> {
    let is_sparse = field.domain.as_ref().is_none_or(|it| keys.len() * CODES_PER_ROW < it.size());
    if field.data_type().is_string() && is_sparse && keys.len() <= LISTED_STRINGS {
        let strings = keys.to_array(context.isa.into())?;
        let strings = strings.as_string_view_opt().into_iter().flatten().collect_vec();
        let listed = Dictionary::of_strings(context.isa, strings.into_iter(), usize::MAX)?;
        let set = |(own, _): (Dictionary, _)| {
            let all = Mask::all(own.absent_code() + 1);
            KeySet::of_values(&Arc::new(own), all, context)
        };
        return listed.map(set).transpose();
    }
    let Some(domain) = build_domain(field, keys, context).await? else { return Ok(None) };
    let bitmap_bytes = keys.len() * size_of::<u32>() + domain.size() / 8;
    if context.allows(Kernel::Set)
        && suits_bitmap(&domain, keys.len().max(probe_rows))
        && context.has_room(bitmap_bytes)
    {
        let _memory = context.reserve(bitmap_bytes)?;
        let (_, present) = codes_in(&domain, keys, context).await?;
        return KeySet::of_values(&domain.dictionary, present, context).map(Some);
    }
    let memory = context.reserve(Bloom::bytes_for(keys.len()))?;
    let layout = KeyLayout::new([(field.data_type().clone(), KeyEncoding::Lookup(domain.clone()))]);
    let (bloom, encoder) = (Arc::new(Bloom::empty(keys.len())), KeyEncoder::new(&Arc::new(layout)));
    let shared = bloom.clone();
    let insert = move |_, part: &Vector, scratch: Scratch<'_>| {
        shared.insert(encoder.clone().word(scratch, &[part])?.unwrap_or_default());
        Ok(())
    };
    in_parts(keys, context, insert).await?;
    Ok(Some(KeySet::of_bloom(domain.dictionary, reclaim(bloom)?, memory)))
}
