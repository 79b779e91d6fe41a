//! A part in the order of its partitions and their keys, and where partitions and peers begin.
//!
//! The rows stay where they are, and are read through their order. Rows that come in the window's
//! order, as a log's do, are only counted into their partitions.

use std::ops::Range;

use itertools::Itertools;
use sigla_kernels::{Codes, Indices, Scratch};
use sigla_planner::logical::SortKey;

use super::frame::Span;
use super::parts::IDS_PER_ROW;
use super::{Plan, in_steps};
use crate::exec::{Context, Kernel, Reservation};
use crate::operators::materialize::{Spool, stream_of};
use crate::operators::sort::{Keys, ROW_BYTES, Sort, Wanted};
use crate::vector::{Batch, RowEncoder, Selection, Vector, affordable_rows, affordable_stretch};
use crate::{Error, Result};

pub(super) struct Sorted {
    rows: Batch,
    /// None if the rows are in order.
    order: Option<Indices>,
    pub partitions: Boundaries,
    /// Empty unless they were asked for.
    pub peers: Boundaries,
    _memory: Reservation,
}

/// The first row of a range, or the row after its last.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Start,
    End,
}

impl Side {
    /// The side that a move of this many rows may pass.
    pub fn towards(rows: i64) -> Self {
        if rows > 0 { Self::End } else { Self::Start }
    }
}

/// Stretches of rows that are equal in some keys.
#[derive(Default)]
pub(super) struct Boundaries {
    /// Each row's run.
    pub ids: Vec<u32>,
    /// Each run's first row, and then the number of rows.
    pub starts: Vec<u32>,
}

impl Boundaries {
    /// The run of each of these rows.
    pub fn of(&self, rows: Range<usize>) -> impl ExactSizeIterator<Item = Span> {
        let span = |id: usize| Span { start: self.starts[id], end: self.starts[id + 1] };
        self.ids[rows].iter().map(move |id| span(*id as usize))
    }

    /// That side of each of these rows' runs.
    pub fn edges(&self, rows: Range<usize>, side: Side) -> Vec<u32> {
        let (ids, starts) = (&self.ids[rows], &self.starts[side as usize..]);
        match *ids {
            [first, .., last] if first == last => vec![starts[first as usize]; ids.len()],
            [first, .., last] if (last - first) as usize + 1 == ids.len() => {
                starts[first as usize..=last as usize].to_vec()
            }
            _ => ids.iter().map(|id| starts[*id as usize]).collect(),
        }
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = Span> {
        self.starts.windows(2).map(|ends| Span { start: ends[0], end: ends[1] })
    }
}

impl Sorted {
    /// Sorts a part that has rows by its partitions, and within those by `order_by`.
    pub async fn new(
        part: Spool,
        plan: &Plan,
        order_by: &[(usize, SortKey)],
        job: &Context,
    ) -> Result<Self> {
        if part.rows() >= u32::MAX as usize {
            return Err(Error::limit("a window's partition is past the limit of 4 billion rows"));
        }
        let fields = plan.layout.fields();
        let (mut rows, mut memory) = part.load(fields, job).await?.into_batch(fields, job).await?;
        let mut span = None;
        if let Some(mut dense) = plan.dense.clone() {
            let mut ids = Vec::with_capacity(rows.rows);
            memory.grow(rows.rows * size_of::<u32>())?;
            in_steps(rows.rows, job, |step, scratch| {
                ids.extend(dense.ids(&rows.pick(scratch, &Selection::Range(step))?, scratch)?);
                Ok(())
            })
            .await?;
            let ends = Codes::new(job.isa, &ids[..], dense.size)?.min_max(job.isa);
            span = ends.map(|(least, greatest)| (ids, least..greatest + 1));
        }
        let is_one = span.as_ref().is_some_and(|(_, range)| range.len() == 1);
        let partition_by = if is_one { &[][..] } else { &plan.partition_by };
        let ascending = |at: &usize| (*at, SortKey::ascending(plan.layout.fields()[*at].column.id));
        let keys = partition_by.iter().map(ascending).chain(order_by.iter().copied()).collect_vec();

        let in_order = is_in_order(&rows, order_by, job).await?;
        let mut counted = None;
        let order = match span {
            _ if in_order && is_one => None,
            _ if rows.rows > plan.large_rows => {
                drop(memory);
                let input = stream_of(&rows, &plan.layout, job)?;
                drop(rows);
                let keys = keys.iter().map(|(_, key)| *key).collect_vec();
                let all =
                    plan.layout.fields().iter().map(|it| it.column.clone().into()).collect_vec();
                let sorted = Box::pin(Sort::new(&keys, 0..usize::MAX, job).run(input, &all, job));
                let sorted = Spool::of(sorted.await?, job).await?.load(fields, job).await?;
                (rows, memory) = sorted.into_batch(fields, job).await?;
                None
            }
            Some((ids, range)) if in_order && range.len() <= IDS_PER_ROW * rows.rows => {
                job.meter.chose(Kernel::Counting);
                let (order, runs) = counting_sort(&ids, range);
                counted = Some(runs);
                Some(Indices::new(job.isa, order, rows.rows)?)
            }
            _ => {
                let _memory = job.reserve(rows.rows * ROW_BYTES)?;
                let keys = keys.iter().map(|(position, key)| (&rows.columns[*position], key));
                Some(Keys::new(keys, rows.rows, job).order(Wanted::Sorted(0..rows.rows))?)
            }
        };
        // The order, and at most two numbers for each row's partition and two for its peers.
        memory.grow(rows.rows * 5 * size_of::<u32>())?;
        let (partitions, peers) = Default::default();
        let mut sorted = Self { rows, order, partitions, peers, _memory: memory };
        sorted.partitions = match counted {
            Some(runs) => runs,
            None => sorted.runs(partition_by, None, job).await?,
        };
        Ok(sorted)
    }

    pub async fn find_peers(&mut self, plan: &Plan, job: &Context) -> Result<()> {
        let keys = plan.order_by.iter().map(|(position, _)| *position).collect_vec();
        self.peers = self.runs(&keys, Some(&self.partitions), job).await?;
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.rows.rows
    }

    /// The rows at these positions of the order, of one column.
    pub fn column(
        &self,
        position: usize,
        rows: Range<usize>,
        scratch: Scratch<'_>,
    ) -> Result<Vector> {
        let rows = match &self.order {
            Some(order) => Selection::List(order.codes().slice(rows)),
            None => Selection::Range(rows),
        };
        rows.of(scratch, &self.rows.columns[position])
    }

    /// How many of those, from the first, one batch may have.
    pub fn affordable(&self, position: usize, rows: Range<usize>) -> usize {
        let column = &self.rows.columns[position];
        match &self.order {
            Some(order) => affordable_rows(column, &order.as_slice()[rows]),
            None => affordable_stretch(std::slice::from_ref(column), rows).len(),
        }
    }

    /// The rows at these positions of the order.
    pub fn pick(&self, mut rows: Vec<u32>, scratch: Scratch<'_>) -> Result<Batch> {
        if let Some(order) = &self.order {
            rows.iter_mut().for_each(|row| *row = order.as_slice()[*row as usize]);
        }
        self.rows.pick(scratch, &Selection::List(Codes::new(scratch.isa, &rows[..], self.len())?))
    }

    /// The runs of rows that are equal in `keys`, and lie in one of the runs `within`.
    async fn runs(
        &self,
        keys: &[usize],
        within: Option<&Boundaries>,
        job: &Context,
    ) -> Result<Boundaries> {
        if keys.is_empty() && within.is_none() {
            return Ok(Boundaries { ids: vec![0; self.len()], starts: vec![0, self.len() as u32] });
        }
        let (mut ids, mut starts) = (Vec::with_capacity(self.len()), vec![0]);
        ids.push(0);
        in_steps(self.len() - 1, job, |step, scratch| {
            // Whether each row differs from the next.
            let mut differs = scratch.temporary(std::iter::repeat_n(false, step.len()));
            let rows = step.start..step.end + 1;
            within.inspect(|runs| mark(&runs.ids[rows.clone()], &mut differs));
            for key in keys {
                mark_changes(&self.column(*key, rows.clone(), scratch)?, &mut differs, scratch)?;
            }
            let mut count = starts.len();
            if differs.iter().fold(true, |all, differs| all & differs) {
                ids.extend(count as u32..(count + step.len()) as u32);
                starts.extend(step.start as u32 + 1..step.end as u32 + 1);
                return Ok(());
            }
            starts.resize(count + step.len(), 0);
            ids.extend(differs.iter().zip(step).map(|(differs, row)| {
                starts[count] = row as u32 + 1;
                count += usize::from(*differs);
                count as u32 - 1
            }));
            starts.truncate(count);
            Ok(())
        })
        .await?;
        starts.push(self.len() as u32);
        Ok(Boundaries { ids, starts })
    }
}

/// Whether the first key shows that the rows are in order already.
async fn is_in_order(rows: &Batch, keys: &[(usize, SortKey)], job: &Context) -> Result<bool> {
    let Some((position, key)) = keys.first() else { return Ok(true) };
    let (flip, may_tie) = (-i64::from(key.descending), keys.len() == 1);
    let mut in_order = true;
    in_steps(rows.rows - 1, job, |step, scratch| {
        if in_order {
            let own =
                Selection::Range(step.start..step.end + 1).of(scratch, &rows.columns[*position])?;
            in_order = own.ranks(scratch)?.filter(|it| it.nulls.is_none()).is_some_and(|own| {
                let pairs = own.values.iter().zip(&own.values[1..]);
                pairs.fold(true, |all, (a, b)| all & ((a ^ flip < b ^ flip) | may_tie & (a == b)))
            });
        }
        Ok(())
    })
    .await?;
    Ok(in_order)
}

/// The rows in the order of their ids, which lie in `range`, and the runs of those. The rows of one
/// id keep their order.
fn counting_sort(ids: &[u32], range: Range<u32>) -> (Vec<u32>, Boundaries) {
    let (mut places, mut order) = (vec![0_u32; range.len()], vec![0; ids.len()]);
    ids.iter().for_each(|id| places[(id - range.start) as usize] += 1);
    let mut runs = Boundaries { ids: vec![0; ids.len() + 1], starts: vec![0; places.len() + 1] };
    let (mut total, mut count) = (0, 0);
    for place in &mut places {
        let rows = std::mem::replace(place, total);
        total += rows;
        count += usize::from(rows > 0);
        (runs.starts[count], runs.ids[total as usize]) = (total, 1);
    }
    runs.starts.truncate(count + 1);
    runs.ids.pop();
    // So far the first row of each run has a 1. The least id has rows, so the very first has none.
    let mut run = 0;
    for id in &mut runs.ids {
        run += *id;
        *id = run;
    }
    for (row, id) in ids.iter().enumerate() {
        let place = &mut places[(id - range.start) as usize];
        order[*place as usize] = row as u32;
        *place += 1;
    }
    (order, runs)
}

fn mark<T: PartialEq>(values: &[T], differs: &mut [bool]) {
    let pairs = values.iter().zip(&values[1..]);
    differs.iter_mut().zip(pairs).for_each(|(differs, (a, b))| *differs |= a != b);
}

fn mark_changes(vector: &Vector, differs: &mut [bool], scratch: Scratch<'_>) -> Result<()> {
    use sigla_kernels::CodeSlice::{U8, U16, U32};
    if let Vector::Coded { codes, .. } = vector {
        match codes.codes().as_slice() {
            U8(codes) => mark(codes, differs),
            U16(codes) => mark(codes, differs),
            U32(codes) => mark(codes, differs),
        }
    } else if let Some(own) = vector.ranks(scratch)? {
        match own.nulls {
            None => mark(&own.values, differs),
            Some(_) => mark(&own.iter().collect_vec(), differs),
        }
    } else {
        let array = vector.to_array(scratch)?;
        let bytes = RowEncoder::ascending([array.data_type()])?.encode([array.clone()])?;
        mark(&bytes.iter().collect_vec(), differs);
    }
    Ok(())
}
