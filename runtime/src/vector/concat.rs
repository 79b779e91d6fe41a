//! Joining a column's parts end to end.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, new_empty_array};
use arrow_buffer::NullBufferBuilder;
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Isa};

use super::{Domain, Integers, Translator, Vector, hull};
use crate::Result;

/// Arrow lists every part's string buffers in the whole, repeats too, and copies that list for each
/// batch that is taken from it. So a part with more buffers than this gets one of its own.
const MOST_BUFFERS: usize = 8;

/// One column, as codes of one dictionary if its parts allow that.
pub(crate) fn concat(
    isa: Isa,
    parts: &[&Vector],
    data_type: &DataType,
    domain: Option<&Domain>,
) -> Result<Vector> {
    let arrays = |arrays: Vec<ArrayRef>| {
        arrow_select::concat::concat(
            &arrays.iter().map(|array| &**array as &dyn Array).collect_vec(),
        )
    };
    if parts.is_empty() {
        return Ok(Vector::Plain(new_empty_array(data_type)));
    }
    let domain = domain
        .map_or_else(|| Domain::of(isa, data_type, parts), |known| Ok(Some(known.clone())))?;
    if let Some(domain) = domain.filter(Domain::has_codes) {
        let mut translator = Translator::new(isa, &domain.dictionary);
        let parts: Vec<Vector> = parts.iter().map(|part| translator.recode(part)).try_collect()?;
        let (mut codes, mut lists) = (Vec::new(), Vec::new());
        for part in &parts {
            match part {
                Vector::Coded { codes: part, .. } => codes.push(part.codes()),
                Vector::CodedLists { lists: part, .. } => lists.push(part.clone()),
                Vector::Integers(_) | Vector::Plain(_) => {}
            }
        }
        return Ok(if lists.is_empty() {
            domain.vector(CodeBuffer::concat(isa, &codes))
        } else {
            Vector::CodedLists { lists: arrays(lists)?, dictionary: domain.dictionary.clone() }
        });
    }
    let integers: Option<Vec<Integers>> =
        parts.iter().map(|part| part.integers(isa)).try_collect()?;
    let Some(integers) = integers else {
        return Ok(Vector::Plain(arrays(
            parts.iter().map(|part| part.to_array(isa).map(with_few_buffers)).try_collect()?,
        )?));
    };
    let values = integers.iter().map(|part| &part.values[..]).collect_vec().concat();
    let mut nulls = NullBufferBuilder::new(values.len());
    for part in &integers {
        match &part.nulls {
            Some(part) => nulls.append_buffer(part),
            None => nulls.append_n_non_nulls(part.values.len()),
        }
    }
    let bounds = integers.iter().map(|part| part.bounds).reduce(hull).unwrap_or_default();
    Ok(Vector::Integers(Integers {
        bounds,
        ..integers[0].with_rows(values.into(), nulls.finish())
    }))
}

fn with_few_buffers(array: ArrayRef) -> ArrayRef {
    match array.as_string_view_opt() {
        Some(strings) if strings.data_buffers().len() > MOST_BUFFERS => Arc::new(strings.gc()),
        _ => array,
    }
}
