//! Range partitioning, the first pass of a sample sort.
//!
//! A sample of the rows is sorted, and evenly spaced ones become splitters. Each part of the input is
//! then put in the order of the ranges between those, so that a range is one slice of every chunk.
//! Where a limit wants only some ranges, a pass that counts their rows first finds out which.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Codes, Mask, Scratch, filter};

use super::Sorter;
use super::order::{Keys, Wanted};
use crate::exec::{Context, Field, Kernel};
use crate::operators::materialize::{Materialized, RUN_BYTES, Spool, concat, reordered};
use crate::vector::{Batch, Domain, Partitioning, Selection, Vector};
use crate::{Error, Result};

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
    pub rows: Spool,
}

impl Ranges {
    pub async fn new(
        rows: Spool,
        sorter: &Arc<Sorter>,
        window: Range<usize>,
        context: &Context,
    ) -> Result<Self> {
        context.meter.chose(Kernel::Partitions);
        let (total, room) = (rows.rows(), context.serial().room(RUN_BYTES));
        // A sample of wide rows has to fit too.
        let affordable = room / rows.bytes().div_ceil(total.max(1)).max(1);
        let count = sorter.ranges_for(&rows).min(MOST_RANGES).min(affordable).min(total).max(2);
        let sampled = (count * SAMPLED_ROWS).min(affordable).max(count).min(total);
        let most_rows = CHUNK_RANGES * sorter.range_rows();
        let parts = rows.split(|rows, bytes| rows <= most_rows && bytes <= room);
        let splitters = splitters(&parts, (sampled, count), sorter, context).await?;

        let (mut starts, mut wanted) = (Vec::new(), 0..count);
        let mut parts = parts.into_iter().map(|part| (part, None)).collect_vec();
        if window.start > 0 || window.end < total {
            let (own, keys) = (sorter.clone(), splitters.clone());
            let place = move |(part, _): (Spool, _), _: Scratch<'_>| {
                let batches: Vec<_> = part.read(own.context.isa).try_collect()?;
                let ranges = ranges_of(&batches, &keys, &own)?;
                let counts = Partitioning::count(own.context.isa, ranges.codes())?;
                Ok((counts, (part, Some(keep(ranges, &own.context)?))))
            };
            let counts: Vec<_>;
            (counts, parts) = context.map(total, parts, place).await?.into_iter().unzip();
            starts.extend(
                (0..=count).map(|end| counts.iter().map(|it| it.rows(0..end).len()).sum::<usize>()),
            );
            wanted = starts[1..].partition_point(|end| *end <= window.start)
                ..starts[..count].partition_point(|start| *start < window.end);
        }
        let (own, keys, kept) = (sorter.clone(), splitters.clone(), wanted.clone());
        let scatter = move |(part, ranges): (Spool, Option<Spool>), _: Scratch<'_>| {
            let batches: Vec<_> = part.read(own.context.isa).try_collect()?;
            drop(part);
            let ranges = ranges.map_or_else(
                || ranges_of(&batches, &keys, &own),
                |it| kept_codes(&it, &own.context),
            )?;
            scatter(batches, ranges.codes(), kept.clone(), &own)
        };
        let rows: Spool = context.map(total, parts, scatter).await?.into_iter().collect();
        if starts.is_empty() {
            starts.extend((0..=count).map(|end| rows.rows_in(0..end)));
        }
        Ok(Self { splitters, starts, wanted, rows })
    }

    /// How many rows come before one wanted range, and its own in any order.
    pub fn range(&self, range: usize) -> (usize, Spool) {
        (self.starts[range], self.rows.partitions(range..range + 1))
    }

    /// Keys that no wanted row sorts after, unless the last range is wanted.
    pub fn upper_bound(&self, scratch: Scratch<'_>) -> Result<Option<Vec<Vector>>> {
        let (end, last) =
            (self.wanted.end, Selection::Range(self.wanted.end.saturating_sub(1)..self.wanted.end));
        (end + 1 < self.starts.len())
            .then(|| self.splitters.iter().map(|key| last.of(scratch, key)).collect())
            .transpose()
    }
}

fn key_fields(sorter: &Sorter) -> impl Iterator<Item = (usize, &Field)> {
    sorter.keys.iter().map(|(position, _)| (*position, &sorter.layout.fields()[*position]))
}

/// The keys of `ranges - 1` rows, in order, that cut the rows into about equal ranges.
async fn splitters(
    parts: &[Spool],
    (sampled, ranges): (usize, usize),
    sorter: &Arc<Sorter>,
    context: &Context,
) -> Result<Vec<Vector>> {
    let total: usize = parts.iter().map(Spool::rows).sum();
    // One row from each stretch, at a place that varies, since the keys may repeat with a period.
    let jitter = |index: usize| (index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) as usize >> 32;
    let picks =
        (0..sampled).map(|index| index * total / sampled + jitter(index) % (total / sampled));
    let (mut picks, mut shares) = (picks.peekable(), Vec::new());
    parts.iter().fold(0, |start, part| {
        let own = picks.peeking_take_while(|row| *row < start + part.rows()).map(|row| row - start);
        shares.push((part.clone(), own.collect_vec()));
        start + part.rows()
    });
    shares.retain(|(_, rows)| !rows.is_empty());
    let own = sorter.clone();
    let sample = move |(part, rows): (Spool, Vec<_>), _: Scratch<'_>| sample(&part, &rows, &own);
    let samples = context.map(total / SAMPLED_ROWS, shares, sample).await?;

    let (scratch, batches) = (context.isa.into(), samples.iter().flat_map(Materialized::batches));
    let sample = key_fields(sorter).enumerate().map(|(key, (_, field))| {
        concat(scratch, &batches.clone().map(|it| &it.columns[key]).collect_vec(), field, context)
    });
    let sample: Vec<_> = sample.try_collect()?;
    let keys = sample.iter().zip(sorter.keys.iter().map(|(_, key)| key));
    let order = Keys::new(keys, sampled, context).order(Wanted::Sorted(0..sampled))?;
    let chosen = (1..ranges).map(|range| order.as_slice()[range * sampled / ranges]).collect_vec();
    let chosen = Selection::List(Codes::new(context.isa, &chosen[..], sampled)?);
    sample.iter().map(|key| chosen.of(scratch, key)).collect()
}

/// The keys of these rows, which are in order.
fn sample(part: &Spool, rows: &[usize], sorter: &Sorter) -> Result<Materialized> {
    let (isa, mut rows, mut start) = (sorter.context.isa, rows.iter().peekable(), 0);
    let (positions, fields): (Vec<_>, Vec<_>) =
        key_fields(sorter).map(|(at, it)| (at, it.clone())).unzip();
    let mut sample = Materialized::new(&sorter.context);
    for batch in part.read(isa) {
        let batch = batch?.project(&positions);
        let own = rows.peeking_take_while(|row| **row < start + batch.rows);
        let own = own.map(|row| (row - start) as u32).collect_vec();
        if !own.is_empty() {
            let own = Selection::List(Codes::new(isa, &own[..], batch.rows)?);
            sample.push(isa.into(), &batch.pick(isa.into(), &own)?, &fields)?;
        }
        start += batch.rows;
    }
    Ok(sample)
}

/// The range of each of the batches' rows.
fn ranges_of(batches: &[Batch], splitters: &[Vector], sorter: &Sorter) -> Result<CodeBuffer> {
    let context = &sorter.context;
    let columns = key_fields(sorter).zip(splitters).map(|((position, field), splitters)| {
        let parts = batches.iter().map(|batch| &batch.columns[position]).chain([splitters]);
        concat(context.isa.into(), &parts.collect_vec(), field, context)
    });
    let (columns, count): (Vec<_>, _) =
        (columns.try_collect()?, splitters.first().map_or(0, Vector::len));
    let rows = batches.iter().map(|batch| batch.rows).sum::<usize>() + count;
    let keys = Keys::new(columns.iter().zip(sorter.keys.iter().map(|(_, key)| key)), rows, context);
    Ok(CodeBuffer::narrowed(context.isa, keys.partition(count)?.codes()))
}

/// Keeps some rows' ranges from one pass to the next.
fn keep(ranges: CodeBuffer, context: &Context) -> Result<Spool> {
    let (field, rows) = (Field::unnamed(&arrow_schema::DataType::Int64), ranges.codes().len());
    let domain =
        Domain::range(field.data_type(), (0, MOST_RANGES as i64), false).ok_or_else(lost)?;
    let (batch, mut kept) =
        (Batch { columns: vec![domain.vector(ranges)], rows }, Spool::default());
    kept.push(context.isa.into(), &batch, &[field], context).map(|()| kept)
}

fn kept_codes(kept: &Spool, context: &Context) -> Result<CodeBuffer> {
    let batch = kept.read(context.isa).next().ok_or_else(lost)??;
    Ok(batch.columns[0].codes().ok_or_else(lost)?.0.clone())
}

fn lost() -> Error {
    Error::invalid_plan("a sort lost its rows' ranges")
}

/// The batches' rows of the wanted ranges, as one chunk in the order of those.
fn scatter(
    batches: Vec<Batch>,
    ranges: Codes<'_>,
    wanted: Range<usize>,
    sorter: &Sorter,
) -> Result<Spool> {
    let (isa, context, fields) = (sorter.context.isa, &sorter.context, sorter.layout.fields());
    let (mut mask, mut own, mut start) = (Mask::all(ranges.len()), Mask::default(), 0);
    filter::keep_range(isa, ranges, wanted, &mut mask)?;
    let mut kept = Vec::new();
    for batch in batches {
        own.copy_from(&mask, start..start + batch.rows);
        start += batch.rows;
        match own.count(isa) {
            0 => {}
            all if all == batch.rows => kept.push(batch),
            _ => kept.push(batch.pick(isa.into(), &Selection::Mask { start: 0, mask: &own })?),
        }
    }
    let (partitioning, order) =
        Partitioning::order(isa, filter::compact_codes(isa, ranges, &mask)?.codes())?;
    let (ordered, mut chunk) = (reordered(&kept, fields, &order, context)?, Spool::default());
    drop(kept);
    chunk.push_partitioned(isa.into(), (&ordered, partitioning), fields, context).map(|()| chunk)
}
