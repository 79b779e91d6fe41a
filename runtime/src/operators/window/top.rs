//! Drops rows that cannot be among the first few of their partition, before they are sorted.
//!
//! A partition's cutoff is the first key of its last wanted row so far. A row that is beyond it has
//! too many others before it. Rows that tie with it stay, so the other keys need no look.
//!
//! Where partitions have dense numbers, this is a filter on the input, and all jobs share the
//! cutoffs. Otherwise it is done for each part, once its rows are grouped by their partitions.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::cast::AsArray;
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use sigla_kernels::{Codes, Scratch, numbers};
use sigla_planner::logical::{SortKey, Window, WindowFunction};

use super::Plan;
use super::keys::{DenseKeys, ranks};
use super::parts::bytes_for;
use super::sorted::Sorted;
use crate::Result;
use crate::exec::{Context, Field, Kernel, Layout, Reservation, Stream};
use crate::operators::materialize::Spool;
use crate::vector::{Batch, Selection, Translator, Vector};

/// Each better row moves up to this many others.
const MOST_WANTED: u64 = 1 << 10;
/// The most keys that one job remembers for all partitions together.
const MOST_KEYS: usize = 1 << 23;

#[derive(Clone, Copy)]
pub(super) struct Top {
    wanted: usize,
    /// Whether equal keys count once.
    counts_values: bool,
    position: usize,
    key: SortKey,
}

/// One job's filter.
#[derive(Clone)]
struct Filter {
    top: Top,
    dense: DenseKeys,
    strings: Option<Translator>,
    /// A cutoff holds whichever job stored it, so a race can only leave a looser one.
    cutoffs: Arc<(Vec<AtomicI64>, Reservation)>,
    /// Each partition's best keys among this job's rows, unless the cutoff is the only one.
    best: Vec<i64>,
}

impl Top {
    pub fn new(window: &Window, order_by: &[(usize, SortKey)], context: &Context) -> Option<Self> {
        let wanted =
            window.top.filter(|top| *top <= MOST_WANTED && context.allows(Kernel::TopN))?;
        let (position, key) = *order_by.first()?;
        let counts_values =
            window.columns.iter().any(|it| it.function == WindowFunction::DenseRank);
        context.meter.chose(Kernel::TopN);
        Some(Self { wanted: wanted.max(1) as usize, counts_values, position, key })
    }

    /// Applies and takes `top`, if the partitions are dense and not too many.
    pub fn filter(
        top: &mut Option<Self>,
        input: Stream,
        partition_by: &[usize],
        context: &Context,
    ) -> Result<Stream> {
        let Some((own, dense)) = top.zip(DenseKeys::new(&input.layout, partition_by, context))
        else {
            return Ok(input);
        };
        let keys = dense.size * own.wanted;
        let copied = if own.wanted > 1 { keys * context.threads() } else { 0 };
        let bytes = (dense.size + copied) * size_of::<i64>();
        let is_worthwhile = keys <= input.layout.rows.clamp(context.batch_rows, MOST_KEYS);
        // The rows that are left need memory too.
        if !is_worthwhile || !context.could_reserve(4 * bytes) {
            return Ok(input);
        }
        let cutoffs = (0..dense.size).map(|_| AtomicI64::new(i64::MAX)).collect();
        let cutoffs = Arc::new((cutoffs, context.reserve(bytes)?));
        let strings = own.translator(&input.layout);
        let mut filter = Filter { top: own, dense, strings, cutoffs, best: Vec::new() };
        let layout = input.layout.clone();
        *top = None;
        Ok(input.map(layout, context, move |batch, out, scratch| filter.apply(batch, out, scratch)))
    }

    /// The rows of a part that may be wanted.
    pub async fn select(&self, part: Spool, plan: &Plan, job: &Context) -> Result<Spool> {
        let (mut kept, mut best) = (Spool::default(), vec![0; self.wanted]);
        let room = job.room(bytes_for(part.rows(), part.bytes(), plan));
        let fits = |rows, bytes| rows <= plan.large_rows && bytes_for(rows, bytes, plan) <= room;
        for chunk in part.split(fits) {
            let grouped = Sorted::new(chunk, plan, &[], job).await?;
            let (scratch, mut rows) = (job.isa.into(), Vec::new());
            let column = grouped.column(self.position, 0..grouped.len(), scratch)?;
            let keys = self.keys(&column, &mut self.translator(&plan.layout), scratch)?;
            for span in grouped.partitions.all() {
                best.fill(i64::MAX);
                keys[span.rows()].iter().for_each(|key| self.offer(&mut best, *key));
                let is_wanted = |row: &u32| keys[*row as usize] <= best[self.wanted - 1];
                rows.extend((span.start..span.end).filter(is_wanted));
            }
            kept.push(scratch, &grouped.pick(rows, scratch)?, plan.layout.fields(), job)?;
        }
        Ok(kept)
    }

    fn translator(&self, layout: &Layout) -> Option<Translator> {
        let Field { domain, column, .. } = &layout.fields()[self.position];
        let domain = domain.as_ref().filter(|_| column.data_type == DataType::Utf8View);
        domain.map(|domain| Translator::new(&domain.dictionary))
    }

    /// For each row a number that is no greater than that of any row after it in the order.
    fn keys(
        &self,
        vector: &Vector,
        strings: &mut Option<Translator>,
        scratch: Scratch<'_>,
    ) -> Result<ScalarBuffer<i64>> {
        let values = match (strings, vector.integers(scratch)?) {
            (Some(strings), _) => {
                numbers::widened(scratch, strings.codes(scratch, vector)?.codes(), 0)
            }
            (None, Some(integers)) => integers.values,
            (None, None) => coarse_keys(vector, scratch)?,
        };
        let (flip, nulls) = (-i64::from(self.key.descending), vector.nulls(scratch)?);
        let null = if self.key.nulls_first { i64::MIN } else { i64::MAX };
        Ok(scratch.buffer_with((0, values.len()), |keys| {
            keys.iter_mut().zip(&values).for_each(|(key, value)| *key = value ^ flip);
            nulls.inspect(|nulls| (!nulls.inner()).set_indices().for_each(|row| keys[row] = null));
        }))
    }

    /// Puts `key` among the `best`, which are in order.
    fn offer(&self, best: &mut [i64], key: i64) {
        let last = best.len() - 1;
        if key < best[last] {
            let place = best.partition_point(|other| *other < key);
            if !self.counts_values || best[place] != key {
                best.copy_within(place..last, place + 1);
                best[place] = key;
            }
        }
    }
}

/// Numbers in the order of values that are not `i64`s, though unequal values may share one. An
/// integer that fits keeps its value, since other batches may have only such.
fn coarse_keys(vector: &Vector, scratch: Scratch<'_>) -> Result<ScalarBuffer<i64>> {
    let array = vector.to_array(scratch)?;
    if let Some(strings) = array.as_string_view_opt() {
        let prefix = |text: &[u8]| std::array::from_fn(|at| text.get(at).copied().unwrap_or(0));
        let key = |text| i64::from_be_bytes(prefix(text)) ^ i64::MIN;
        return Ok(strings.bytes_iter().map(key).collect());
    }
    if let Some(floats) = ranks(&Vector::Plain(array), scratch)? {
        return Ok(floats.values);
    }
    let clamped =
        |value: Option<i128>| value.unwrap_or(0).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
    Ok(match super::frame::wide_ranks(vector, scratch)? {
        Some(values) => values.into_iter().map(clamped).collect(),
        None => vec![0; vector.len()].into(),
    })
}

impl Filter {
    fn apply(&mut self, batch: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<()> {
        let (ids, top) = (self.dense.ids(batch, scratch)?, self.top);
        let keys = top.keys(&batch.columns[top.position], &mut self.strings, scratch)?;
        let cutoffs = &self.cutoffs.0[..];
        // With no branch, the loads of many rows' cutoffs can miss the cache at once.
        let keep = |rows: &mut [u32]| {
            let mut kept = 0;
            for at in 0..rows.len() {
                let row = rows[at] as usize;
                rows[kept] = row as u32;
                kept += usize::from(keys[row] <= cutoffs[ids[row] as usize].load(Relaxed));
            }
            kept
        };
        let mut rows = scratch.temporary(0..batch.rows as u32);
        let candidates = keep(&mut rows);
        if top.wanted > 1 {
            self.best.resize(self.dense.size * top.wanted, i64::MAX);
        }
        for row in &rows[..candidates] {
            let (id, mut key) = (ids[*row as usize] as usize, keys[*row as usize]);
            if top.wanted > 1 {
                let best = &mut self.best[id * top.wanted..][..top.wanted];
                top.offer(best, key);
                key = best[top.wanted - 1];
            }
            if key < cutoffs[id].load(Relaxed) {
                cutoffs[id].store(key, Relaxed);
            }
        }
        let kept = keep(&mut rows[..candidates]);
        if kept > 0 {
            // These rows are kept, so they take no buffer of the job's.
            let rows = Selection::List(Codes::new(scratch.isa, &rows[..kept], batch.rows)?);
            *out = batch.pick(scratch.isa.into(), &rows)?;
        }
        Ok(())
    }
}
