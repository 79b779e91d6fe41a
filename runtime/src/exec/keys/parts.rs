//! Encoding the keys of a whole input, a part on each thread.

use itertools::Itertools;
use sigla_kernels::CodeBuffer;

use crate::Result;
use crate::exec::Context;
use crate::threads::stretches;
use crate::vector::{Domain, Selection, Translator, Vector};

/// The rows that one thread encodes at a time.
pub(super) const PART_ROWS: usize = 1 << 14;

/// The codes in `domain` of a whole input's column, translated on all threads.
pub(in crate::exec) fn all_codes(
    domain: &Domain,
    vector: &Vector,
    context: Context<'_>,
) -> Result<CodeBuffer> {
    let (isa, rows) = (context.isa, vector.len());
    let translator = Translator::new(isa, &domain.dictionary);
    if let Some(codes) = translator.own_codes(vector) {
        return Ok(codes.clone());
    }
    let context = context.for_copying(rows);
    let parts = encode_parts(translator, &[vector], rows, context, |translator, part| {
        Ok(translator.codes(&part[0])?.into_owned())
    })?;
    Ok(CodeBuffer::concat(isa, &context, &parts.iter().map(CodeBuffer::codes).collect_vec())?)
}

pub(in crate::exec) fn concat_values<T: Copy + Send + Sync>(
    parts: &[Vec<T>],
    context: Context<'_>,
) -> Result<Vec<T>> {
    Ok(sigla_kernels::concat(&context, &parts.iter().map(Vec::as_slice).collect_vec())?)
}

/// What `encode` makes of each part of the rows, with a clone of `encoder`.
pub(super) fn encode_parts<E: Clone + Sync, T: Send>(
    mut encoder: E,
    vectors: &[&Vector],
    rows: usize,
    context: Context<'_>,
    encode: impl Fn(&mut E, &[Vector]) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let part = |rows| -> Result<Vec<_>> {
        let rows = Selection::Range(rows);
        vectors.iter().map(|all| rows.of(context.isa, all)).collect()
    };
    // This translates the dictionaries once, for all clones.
    encode(&mut encoder, &part(0..0)?)?;
    context.map(stretches(rows, PART_ROWS), |rows| encode(&mut encoder.clone(), &part(rows)?))
}

/// What `work` gives for each part of a whole input's column. Even an empty one has a part.
pub(in crate::exec) fn in_parts<T: Send>(
    vector: &Vector,
    context: Context<'_>,
    work: impl Fn(Vector) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if vector.len() <= PART_ROWS {
        return Ok(vec![work(vector.clone())?]);
    }
    let context = context.for_copying(vector.len());
    context.map(stretches(vector.len(), PART_ROWS), |rows| {
        work(Selection::Range(rows).of(context.isa, vector)?)
    })
}
