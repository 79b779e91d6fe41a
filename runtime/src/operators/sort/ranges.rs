//! Range partitioning, the first pass of a sample sort.
//!
//! A sample of the rows is sorted, and evenly spaced ones become splitters. Each chunk of the input is
//! then put in the order of the ranges between those, so that a range is one slice of every chunk.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Codes, Scratch, filter, strings};

use super::Sorter;
use super::order::{Keys, Wanted};
use crate::Result;
use crate::exec::{Context, Field, Kernel};
use crate::operators::materialize::{Materialized, Partitioning, concat};
use crate::vector::{Batch, Selection, Vector};

/// With more, a chunk would have too few rows for each.
const MOST_RANGES: usize = 1 << 10;
/// So many sampled rows for each range keep its size within about a quarter of the mean.
const SAMPLED_ROWS: usize = 16;
/// A chunk has about as many rows as this many ranges.
const CHUNK_RANGES: usize = 2;

pub(super) struct Ranges {
    /// The keys of the rows between the ranges.
    splitters: Vec<Vector>,
    /// How many rows come before each range, and then how many there are.
    starts: Vec<usize>,
    /// The ranges that overlap the window. Only their rows are kept.
    pub wanted: Range<usize>,
    /// Each is one batch.
    chunks: Vec<(Partitioning, Materialized)>,
}

impl Ranges {
    pub async fn new(
        rows: Materialized,
        sorter: &Arc<Sorter>,
        window: Range<usize>,
        context: &Context,
    ) -> Result<Self> {
        context.meter.chose(Kernel::Partitions);
        let total = rows.rows();
        let count = total.div_ceil(sorter.range_rows()).min(MOST_RANGES);
        let splitters = context.meter.time(|| splitters(&rows, count, sorter))?;
        let (own, keys) = (sorter.clone(), splitters.clone());
        let place = move |chunk: Materialized, scratch: Scratch<'_>| {
            let ranges = ranges_of(&chunk, &keys, &own, scratch)?;
            let memory = own.context.reserve(ranges.buffer().len())?;
            Ok((Partitioning::count(scratch.isa, ranges.codes())?, chunk, ranges, memory))
        };
        let placed =
            context.map(total, rows.into_chunks(CHUNK_RANGES * sorter.range_rows()), place).await?;

        let before = |range| placed.iter().map(|(counts, ..)| counts.rows(0..range).len()).sum();
        let starts: Vec<usize> = (0..=count).map(before).collect();
        let wanted = starts[1..].partition_point(|end| *end <= window.start)
            ..starts[..count].partition_point(|start| *start < window.end);
        let (own, kept) = (sorter.clone(), wanted.clone());
        let scatter = move |(_, chunk, ranges, _memory), scratch: Scratch<'_>| {
            scatter(chunk, &ranges, kept.clone(), &own, scratch)
        };
        let chunks = context.map(total, placed, scatter).await?;
        Ok(Self { splitters, starts, wanted, chunks })
    }

    pub fn rows_before(&self, range: usize) -> usize {
        self.starts[range]
    }

    /// The rows of one wanted range, in any order.
    pub fn rows(&self, range: usize, sorter: &Sorter, scratch: Scratch<'_>) -> Result<Batch> {
        let slices = self.chunks.iter().flat_map(|(partitioning, chunk)| {
            chunk.batches().map(|batch| (batch, partitioning.rows(range..range + 1)))
        });
        let slices = slices.filter(|(_, rows)| !rows.is_empty()).collect_vec();
        let columns = sorter.layout.fields().iter().enumerate().map(|(position, field)| {
            let parts = slices.iter().map(|(batch, rows)| {
                Selection::Range(rows.clone()).of(scratch, &batch.columns[position])
            });
            concat(
                scratch,
                &parts.collect::<Result<Vec<_>>>()?.iter().collect_vec(),
                field,
                &sorter.context,
            )
        });
        Ok(Batch {
            columns: columns.try_collect()?,
            rows: self.starts[range + 1] - self.starts[range],
        })
    }

    /// Keys that no wanted row sorts after, unless the last range is wanted.
    pub fn upper_bound(&self, scratch: Scratch<'_>) -> Result<Option<Vec<Vector>>> {
        let (end, last) =
            (self.wanted.end, Selection::Range(self.wanted.end.saturating_sub(1)..self.wanted.end));
        (end + 1 < self.starts.len())
            .then(|| self.splitters.iter().map(|key| last.of(scratch, key)).collect())
            .transpose()
    }

    /// The rows of all wanted ranges.
    pub fn into_rows(self, context: &Context) -> Materialized {
        let mut all = Materialized::new(context);
        self.chunks.into_iter().for_each(|(_, chunk)| all.append(chunk));
        all
    }
}

fn key_fields(sorter: &Sorter) -> impl Iterator<Item = (usize, &Field)> {
    sorter.keys.iter().map(|(position, _)| (*position, &sorter.layout.fields()[*position]))
}

/// The keys of `ranges - 1` rows, in order, that cut the rows into about equal ranges.
fn splitters(rows: &Materialized, ranges: usize, sorter: &Sorter) -> Result<Vec<Vector>> {
    let (context, sampled) = (&sorter.context, (ranges * SAMPLED_ROWS).min(rows.rows()));
    let (scratch, stride) = (context.isa.into(), rows.rows() / sampled);
    // One row from each stretch, at a place that varies, since the keys may repeat with a period.
    let jitter = |index: usize| (index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) as usize >> 32;
    let mut picks =
        (0..sampled).map(|index| index * rows.rows() / sampled + jitter(index) % stride).peekable();
    let (mut parts, mut end) = (Vec::new(), 0);
    for batch in rows.batches() {
        end += batch.rows;
        let own = picks
            .peeking_take_while(|row| *row < end)
            .map(|row| (row + batch.rows - end) as u32)
            .collect_vec();
        parts.extend((!own.is_empty()).then_some((batch, own)));
    }
    let sample = key_fields(sorter).map(|(position, field)| {
        let picked = parts.iter().map(|(batch, own)| {
            Selection::List(Codes::new(context.isa, &own[..], batch.rows)?)
                .of(scratch, &batch.columns[position])
        });
        concat(scratch, &picked.collect::<Result<Vec<_>>>()?.iter().collect_vec(), field, context)
    });
    let sample: Vec<_> = sample.try_collect()?;
    let keys =
        Keys::new(sample.iter().zip(sorter.keys.iter().map(|(_, key)| key)), sampled, context);
    let order = keys.order(Wanted::Sorted(0..sampled))?;
    let chosen = (1..ranges).map(|range| order.as_slice()[range * sampled / ranges]).collect_vec();
    let chosen = Selection::List(Codes::new(context.isa, &chosen[..], sampled)?);
    sample.iter().map(|key| chosen.of(scratch, key)).collect()
}

/// The range of each of a chunk's rows.
fn ranges_of(
    chunk: &Materialized,
    splitters: &[Vector],
    sorter: &Sorter,
    scratch: Scratch<'_>,
) -> Result<CodeBuffer> {
    let columns = key_fields(sorter).zip(splitters).map(|((position, field), splitters)| {
        concat(scratch, &[chunk.column(position), vec![splitters]].concat(), field, &sorter.context)
    });
    let (columns, count): (Vec<_>, _) =
        (columns.try_collect()?, splitters.first().map_or(0, Vector::len));
    let keys = Keys::new(
        columns.iter().zip(sorter.keys.iter().map(|(_, key)| key)),
        chunk.rows() + count,
        &sorter.context,
    );
    Ok(CodeBuffer::narrowed(scratch.isa, keys.partition(count)?.codes()))
}

/// A chunk's rows of the wanted ranges, in the order of those.
fn scatter(
    chunk: Materialized,
    ranges: &CodeBuffer,
    wanted: Range<usize>,
    sorter: &Sorter,
    scratch: Scratch<'_>,
) -> Result<(Partitioning, Materialized)> {
    let (isa, context, mut mask) = (scratch.isa, &sorter.context, scratch.mask(chunk.rows()));
    filter::keep_range(isa, ranges.codes(), wanted, &mut mask)?;
    let (mut parts, mut own, mut start) = (Vec::new(), scratch.mask(0), 0);
    for batch in chunk.batches() {
        own.copy_from(&mask, start..start + batch.rows);
        start += batch.rows;
        match own.count(isa) {
            0 => {}
            all if all == batch.rows => parts.push(batch.clone()),
            _ => parts.push(batch.pick(scratch, &Selection::Mask { start: 0, mask: &own })?),
        }
    }
    let (partitioning, order) =
        Partitioning::order(isa, filter::compact_codes(scratch, ranges.codes(), &mask)?.codes())?;
    let columns = sorter.layout.fields().iter().enumerate().map(|(position, field)| {
        let all = concat(
            scratch,
            &parts.iter().map(|part| &part.columns[position]).collect_vec(),
            field,
            context,
        )?;
        Ok(match Selection::List(order.codes()).of(isa.into(), &all)? {
            // A range then reads its strings from a few stretches, and not from all over.
            Vector::Plain(array) if !field.is_resident && array.data_type().is_string() => {
                Vector::Plain(Arc::new(strings::compact(
                    arrow_array::cast::AsArray::as_string_view(&array),
                )))
            }
            other => other,
        })
    });
    let ordered = Batch { columns: columns.collect::<Result<_>>()?, rows: order.len() };
    drop((parts, chunk));
    let mut kept = Materialized::new(context);
    kept.push(scratch, &ordered, &sorter.layout).map(|()| (partitioning, kept))
}
