//! From a stream to batches in memory, and back.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, new_empty_array};
use arrow_buffer::NullBufferBuilder;
use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Isa};

use super::layout::{Field, Layout};
use super::meter::Reservation;
use super::pipeline::{Origin, Reader, Sink, Source, Stream};
use super::{Context, driver};
use crate::Result;
use crate::vector::{Batch, Domain, Integers, Rows, Translator, Vector, hull};

/// Batches in memory are shared among threads in morsels of at most this many rows.
const MORSEL_ROWS: usize = 1 << 15;

/// Batches, and their share of the memory budget.
pub(super) struct Held {
    pub batches: Vec<Batch>,
    pub memory: Reservation,
    /// A table's strings stay in memory anyway, but a stream's must not be kept alive by a few rows.
    trims_strings: bool,
}

impl Held {
    pub fn new(context: Context<'_>) -> Self {
        Self {
            batches: Vec::new(),
            memory: context.reservation(),
            trims_strings: context.tables.has_feeds(),
        }
    }

    /// The batches that `make` gives for each of `parts`, made in parallel.
    pub fn make<T: Send>(
        parts: impl IntoIterator<Item = T>,
        context: Context<'_>,
        make: impl Fn(T) -> Result<Batch> + Sync,
    ) -> Result<Self> {
        let parts = context.map(parts, |part| {
            let mut held = Self::new(context);
            held.push(make(part)?).map(|()| held)
        })?;
        Ok(parts.into_iter().fold(Self::new(context), Self::append))
    }

    pub fn push(&mut self, mut batch: Batch) -> Result<()> {
        for vector in batch.columns.iter_mut().filter(|_| self.trims_strings) {
            if let Vector::Plain(array) = vector {
                *array = Vector::trim_strings(array.clone())?;
            }
        }
        self.memory.grow(batch.bytes())?;
        self.batches.push(batch);
        Ok(())
    }

    pub fn append(mut self, other: Self) -> Self {
        self.batches.extend(other.batches);
        self.memory.absorb(other.memory);
        self
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(|batch| batch.rows).sum()
    }

    /// All the batches as one, with its columns made in parallel.
    pub fn concat(self, fields: &[Field], context: Context<'_>) -> Result<(Batch, Reservation)> {
        let (rows, mut memory) = (self.rows(), context.reservation());
        memory.grow(self.batches.iter().map(Batch::bytes).sum())?;
        let columns =
            context.for_rows(rows).map(fields.iter().enumerate(), |(position, field)| {
                concat_column(context.isa, &self.column(position), field)
            })?;
        Ok((Batch { columns, rows }, memory))
    }

    /// The batches as a stream. A column that had no domain gets the one that it turns out to have.
    pub fn replay(self, mut fields: Vec<Field>, context: Context<'_>) -> Result<Stream> {
        for (position, field) in
            fields.iter_mut().enumerate().filter(|(_, field)| field.domain.is_none())
        {
            field.domain = Domain::of(context.isa, field.data_type(), &self.column(position))?;
        }
        let layout = Layout::new(fields, self.rows());
        Ok(Stream::new(Replay::new(self, context)?, layout, context))
    }

    fn column(&self, position: usize) -> Vec<&Vector> {
        self.batches.iter().map(|batch| &batch.columns[position]).collect()
    }
}

/// Every row of the stream, in order.
pub(super) fn all(stream: Stream, context: Context<'_>) -> Result<Held> {
    let locals = driver::drain(stream, &Collector(context), context)?;
    let (origins, parts): (Vec<Vec<Origin>>, Vec<Held>) = locals.into_iter().unzip();
    let held = parts.into_iter().fold(Held::new(context), Held::append);
    let ordered =
        origins.into_iter().flatten().zip(held.batches).sorted_by_key(|(origin, _)| *origin);
    Ok(Held { batches: ordered.map(|(_, batch)| batch).collect(), ..held })
}

struct Collector<'a>(Context<'a>);

impl Sink for Collector<'_> {
    type Local = (Vec<Origin>, Held);

    fn local(&self) -> Result<Self::Local> {
        Ok((Vec::new(), Held::new(self.0)))
    }

    fn consume(
        &self,
        (origins, held): &mut Self::Local,
        origin: Origin,
        batch: Batch,
    ) -> Result<()> {
        origins.push(origin);
        held.push(batch)
    }
}

/// `0..rows` in pieces of at most `most` rows.
pub(super) fn stretches(rows: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(most).map(move |start| start..rows.min(start + most))
}

pub(super) struct Replay {
    isa: Isa,
    batch_rows: usize,
    morsels: Held,
}

struct ReplayReader {
    source: Arc<Replay>,
    morsel: usize,
    given: usize,
}

impl Replay {
    pub fn new(mut held: Held, context: Context<'_>) -> Result<Self> {
        for batch in std::mem::take(&mut held.batches) {
            for rows in stretches(batch.rows, MORSEL_ROWS) {
                held.batches.push(batch.pick(context.isa, &Rows::Range(rows))?);
            }
        }
        Ok(Self { isa: context.isa, batch_rows: context.batch_rows, morsels: held })
    }
}

impl Source for Replay {
    fn morsels(&self) -> Vec<usize> {
        self.morsels.batches.iter().map(|batch| batch.rows).collect()
    }

    fn reader(self: Arc<Self>) -> Box<dyn Reader> {
        Box::new(ReplayReader { source: self, morsel: 0, given: 0 })
    }
}

impl Reader for ReplayReader {
    fn open(&mut self, morsel: usize) -> Result<()> {
        (self.morsel, self.given) = (morsel, 0);
        Ok(())
    }

    fn next(&mut self) -> Result<Option<Batch>> {
        let morsel = &self.source.morsels.batches[self.morsel];
        let rows = self.given..morsel.rows.min(self.given + self.source.batch_rows);
        self.given = rows.end;
        (!rows.is_empty()).then(|| morsel.pick(self.source.isa, &Rows::Range(rows))).transpose()
    }
}

/// One column, as codes of one dictionary if its parts allow that.
fn concat_column(isa: Isa, parts: &[&Vector], field: &Field) -> Result<Vector> {
    let arrays = |arrays: Vec<ArrayRef>| {
        arrow_select::concat::concat(
            &arrays.iter().map(|array| &**array as &dyn Array).collect_vec(),
        )
    };
    if parts.is_empty() {
        return Ok(Vector::Plain(new_empty_array(field.data_type())));
    }
    let domain = field
        .domain
        .clone()
        .map_or_else(|| Domain::of(isa, field.data_type(), parts), |known| Ok(Some(known)))?;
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
