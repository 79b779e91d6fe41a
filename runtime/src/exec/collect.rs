//! From a stream to batches in memory, and back.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::{Array, new_empty_array};
use arrow_buffer::NullBufferBuilder;
use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Isa};

use super::Context;
use super::layout::{Field, Layout};
use super::pipeline::{Demand, Origin, Reader, Sink, Source, Stream};
use crate::Result;
use crate::vector::{Batch, Domain, Integers, Rows, Translator, Vector};

/// Batches in memory are shared among threads in morsels of at most this many rows.
const MORSEL_ROWS: usize = 1 << 15;

/// Every row of the stream, in order.
pub(super) fn all(stream: Stream, context: Context<'_>) -> Result<Vec<Batch>> {
    window(stream, 0..usize::MAX, context)
}

/// The rows at these positions of the stream. It is read no further than they need.
pub(super) fn window(
    stream: Stream,
    window: Range<usize>,
    context: Context<'_>,
) -> Result<Vec<Batch>> {
    let collector = Collector {
        wanted: if window.is_empty() { 0 } else { window.end },
        rows: AtomicUsize::new(0),
    };
    let collected = stream.drain(&collector, context)?.into_iter().flat_map(|local| local.batches);
    let (mut batches, mut start) = (Vec::new(), 0);
    for (_, batch) in collected.sorted_by_key(|(origin, _)| *origin) {
        let rows =
            window.start.saturating_sub(start)..window.end.saturating_sub(start).min(batch.rows);
        start += batch.rows;
        if rows.len() == batch.rows {
            batches.push(batch);
        } else if !rows.is_empty() {
            batches.push(batch.pick(context.isa, &Rows::Range(rows))?);
        }
    }
    Ok(batches)
}

/// Morsels are claimed in order, and each is read to its end or until it alone has enough rows. So
/// what is collected starts with the first `wanted` rows of the stream.
struct Collector {
    wanted: usize,
    rows: AtomicUsize,
}

#[derive(Default)]
struct Collected {
    batches: Vec<(Origin, Batch)>,
    rows_of_morsel: usize,
}

impl Sink for Collector {
    type Local = Collected;

    fn local(&self) -> Result<Collected> {
        Ok(Collected::default())
    }

    fn consume(&self, local: &mut Collected, origin: Origin, batch: Batch) -> Result<Demand> {
        if local.batches.last().is_none_or(|(last, _)| *last != origin) {
            local.rows_of_morsel = 0;
        }
        local.rows_of_morsel += batch.rows;
        self.rows.fetch_add(batch.rows, Relaxed);
        local.batches.push((origin, batch));
        Ok(if local.rows_of_morsel < self.wanted { Demand::More } else { Demand::Enough })
    }

    fn wants_morsel(&self) -> bool {
        self.rows.load(Relaxed) < self.wanted
    }
}

/// The batches as a stream. Integer columns that had no domain get the one that they turn out to
/// have.
pub(super) fn replay(
    batches: Vec<Batch>,
    mut fields: Vec<Field>,
    context: Context<'_>,
) -> Result<Stream> {
    for (position, field) in
        fields.iter_mut().enumerate().filter(|(_, field)| field.domain.is_none())
    {
        let found = batches.iter().map(|batch| match &batch.columns[position] {
            Vector::Integers(integers) => Some((integers.bounds, integers.nulls.is_some())),
            _ => None,
        });
        let all =
            found.reduce(|a, b| a.zip(b).map(|(a, b)| (hull(a.0, b.0), a.1 || b.1))).flatten();
        field.domain =
            all.and_then(|(bounds, nullable)| Domain::range(field.data_type(), bounds, nullable));
    }
    let layout = Layout::new(fields, batches.iter().map(|batch| batch.rows).sum());
    let mut morsels = Vec::new();
    for batch in batches {
        for rows in stretches(batch.rows, MORSEL_ROWS) {
            morsels.push(batch.pick(context.isa, &Rows::Range(rows))?);
        }
    }
    Ok(Stream::new(Replay { isa: context.isa, batch_rows: context.batch_rows, morsels }, layout))
}

/// `0..rows` in pieces of at most `most` rows.
pub(super) fn stretches(rows: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(most).map(move |start| start..rows.min(start + most))
}

fn hull(a: (i64, i64), b: (i64, i64)) -> (i64, i64) {
    (a.0.min(b.0), a.1.max(b.1))
}

struct Replay {
    isa: Isa,
    batch_rows: usize,
    morsels: Vec<Batch>,
}

struct ReplayReader<'a> {
    source: &'a Replay,
    morsel: usize,
    given: usize,
}

impl Source for Replay {
    fn morsels(&self) -> Vec<usize> {
        self.morsels.iter().map(|batch| batch.rows).collect()
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(ReplayReader { source: self, morsel: 0, given: 0 })
    }
}

impl Reader for ReplayReader<'_> {
    fn open(&mut self, morsel: usize) -> Result<()> {
        (self.morsel, self.given) = (morsel, 0);
        Ok(())
    }

    fn next(&mut self) -> Result<Option<Batch>> {
        let Replay { isa, batch_rows, morsels } = self.source;
        let rows = self.given..morsels[self.morsel].rows.min(self.given + batch_rows);
        self.given = rows.end;
        (!rows.is_empty()).then(|| morsels[self.morsel].pick(*isa, &Rows::Range(rows))).transpose()
    }
}

/// All the batches as one, with its columns made in parallel.
pub(super) fn concat(batches: &[Batch], fields: &[Field], context: Context<'_>) -> Result<Batch> {
    let rows = batches.iter().map(|batch| batch.rows).sum();
    let columns =
        context.threads.for_rows(rows).map(fields.iter().enumerate(), |(position, field)| {
            concat_column(
                context.isa,
                &batches.iter().map(|batch| &batch.columns[position]).collect_vec(),
                field,
            )
        })?;
    Ok(Batch { columns, rows })
}

/// One column, as codes of the field's domain if it has any.
fn concat_column(isa: Isa, parts: &[&Vector], field: &Field) -> Result<Vector> {
    let arrays = |arrays: Vec<arrow_array::ArrayRef>| {
        arrow_select::concat::concat(
            &arrays.iter().map(|array| &**array as &dyn Array).collect_vec(),
        )
    };
    if parts.is_empty() {
        return Ok(Vector::Plain(new_empty_array(field.data_type())));
    }
    if let Some(domain) = field.domain.as_ref().filter(|domain| domain.has_codes()) {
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
            parts.iter().map(|part| part.to_array(isa)).try_collect()?,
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
