//! Joining a column's parts end to end, on all threads.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, Float64Array, new_empty_array};
use arrow_buffer::{NullBuffer, NullBufferBuilder};
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::CodeBuffer;

use super::Context;
use super::layout::Field;
use crate::Result;
use crate::vector::{Domain, Integers, Translator, Vector, hull};

/// Arrow lists every part's string buffers in the whole, repeats too, and copies that list for each
/// batch that is taken from it. So a part with more buffers than this gets one of its own.
const MOST_BUFFERS: usize = 8;

/// One column, as codes of one dictionary if its parts allow that.
pub(super) fn concat(parts: &[&Vector], field: &Field, context: Context<'_>) -> Result<Vector> {
    if parts.is_empty() {
        return Ok(Vector::Plain(new_empty_array(field.data_type())));
    }
    let (isa, rows) = (context.isa, parts.iter().map(|part| part.len()).sum());
    let context = context.for_copying(rows);
    let domain = match &field.domain {
        Some(known) => Some(known.clone()),
        None => Domain::of(isa, field.data_type(), parts)?,
    };
    if let Some(domain) = domain.filter(Domain::has_codes) {
        return concat_codes(parts, &domain, context);
    }
    let integers = context.map(parts, |part| part.integers(isa))?;
    match integers.into_iter().collect::<Option<Vec<_>>>() {
        Some(parts) => concat_integers(&parts, context).map(Vector::Integers),
        None => {
            let arrays = context.map(parts, |part| part.to_array(isa).map(with_few_buffers))?;
            match field.data_type() {
                DataType::Float64 => concat_floats(&arrays, context),
                _ => concat_arrays(&arrays),
            }
            .map(Vector::Plain)
        }
    }
}

fn concat_codes(parts: &[&Vector], domain: &Domain, context: Context<'_>) -> Result<Vector> {
    let is_foreign =
        |part: &&Vector| part.dictionary().is_none_or(|own| !Arc::ptr_eq(own, &domain.dictionary));
    let foreign = parts.iter().copied().filter(is_foreign).map(Vector::len).sum();
    // Neighbours tend to have one dictionary, and so one table to translate by.
    let shares = parts.chunks(parts.len().div_ceil(context.threads.count()));
    let parts = context.for_copying(foreign).map(shares, |share| {
        let mut translator = Translator::new(context.isa, &domain.dictionary);
        let recode = |part: &&Vector| context.leash.check().and_then(|()| translator.recode(part));
        share.iter().map(recode).collect::<Result<Vec<_>>>()
    })?;
    let (mut codes, mut lists) = (Vec::new(), Vec::new());
    for part in parts.iter().flatten() {
        match part {
            Vector::Coded { codes: part, .. } => codes.push(part.codes()),
            Vector::CodedLists { lists: part, .. } => lists.push(part.clone()),
            Vector::Integers(_) | Vector::Plain(_) => {}
        }
    }
    Ok(if lists.is_empty() {
        domain.vector(CodeBuffer::concat(context.isa, &context, &codes)?)
    } else {
        Vector::CodedLists { lists: concat_arrays(&lists)?, dictionary: domain.dictionary.clone() }
    })
}

fn concat_integers(parts: &[Integers], context: Context<'_>) -> Result<Integers> {
    let values = parts.iter().map(|part| &part.values[..]).collect_vec();
    let values = sigla_kernels::concat(&context, &values)?;
    let nulls = concat_nulls(parts.iter().map(|part| (part.nulls.as_ref(), part.values.len())));
    let bounds = parts.iter().map(|part| part.bounds).reduce(hull).unwrap_or_default();
    Ok(Integers { bounds, ..parts[0].with_rows(values.into(), nulls) })
}

fn concat_floats(parts: &[ArrayRef], context: Context<'_>) -> Result<ArrayRef> {
    let values = parts.iter().map(|part| &part.as_primitive::<Float64Type>().values()[..]);
    let values = sigla_kernels::concat(&context, &values.collect_vec())?;
    let nulls = concat_nulls(parts.iter().map(|part| (part.nulls(), part.len())));
    Ok(Arc::new(Float64Array::try_new(values.into(), nulls)?))
}

fn concat_nulls<'a>(
    parts: impl Iterator<Item = (Option<&'a NullBuffer>, usize)>,
) -> Option<NullBuffer> {
    let mut all = NullBufferBuilder::new(0);
    for (nulls, rows) in parts {
        match nulls {
            Some(nulls) => all.append_buffer(nulls),
            None => all.append_n_non_nulls(rows),
        }
    }
    all.finish()
}

fn concat_arrays(parts: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(arrow_select::concat::concat(&parts.iter().map(AsRef::as_ref).collect_vec())?)
}

fn with_few_buffers(array: ArrayRef) -> ArrayRef {
    match array.as_string_view_opt() {
        Some(strings) if strings.data_buffers().len() > MOST_BUFFERS => Arc::new(strings.gc()),
        _ => array,
    }
}
