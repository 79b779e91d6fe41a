//! Drops rows that cannot be among the first few of their partition, before they are sorted.
//!
//! A partition's cutoff is the first key of its last wanted row so far. A row that is beyond it has
//! too many others before it. Rows that tie with it stay, so the other keys need no look.
//!
//! Where a few dense numbers cover the partitions, each job filters the input as it comes. Otherwise
//! that is done for each part, whose cutoffs then stay in the cache.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use sigla_kernels::aggregate::Groups;
use sigla_kernels::filter::{self, Comparison, Operands};
use sigla_kernels::numbers::{self, Operand};
use sigla_kernels::{Codes, Scratch};
use sigla_planner::logical::{SortKey, Window, WindowFunction};

use super::Plan;
use super::keys::DenseKeys;
use super::parts::{IDS_PER_ROW, bytes_for};
use super::sorted::Sorted;
use crate::Result;
use crate::exec::{Context, Field, Kernel, Layout, Stream};
use crate::operators::materialize::Spool;
use crate::vector::{Batch, Selection, Translator, Vector};

/// Each better row moves up to this many others.
const MOST_WANTED: u64 = 1 << 10;
/// The most keys that one job remembers for all partitions together. They fit the L2 cache.
const MOST_KEYS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(super) struct Top {
    wanted: usize,
    /// Whether equal keys count once.
    counts_values: bool,
    position: usize,
    key: SortKey,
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
        let Some((own, mut dense)) = top.zip(DenseKeys::new(&input.layout, partition_by, context))
        else {
            return Ok(input);
        };
        let keys = dense.size * own.wanted;
        let bytes = keys * context.threads() * size_of::<i64>();
        let is_worthwhile = keys <= input.layout.rows.max(context.batch_rows).min(MOST_KEYS);
        // The rows that are left need memory too.
        if !is_worthwhile || !context.could_reserve(4 * bytes) {
            return Ok(input);
        }
        let (memory, mut best) = (Arc::new(context.reserve(bytes)?), vec![i64::MAX; keys]);
        let (layout, mut strings) = (input.layout.clone(), own.translator(&input.layout));
        *top = None;
        Ok(input.map(layout, context, move |batch, out, scratch| {
            let (_held, ids) = (&memory, dense.ids(batch, scratch)?);
            let keys = own.keys(&batch.columns[own.position], &mut strings, scratch)?;
            *out = own.survivors(batch, (&ids, &keys), &mut best, scratch)?;
            Ok(())
        }))
    }

    /// The rows of a part that may be wanted.
    pub async fn select(&self, part: Spool, plan: &Plan, job: &Context) -> Result<Spool> {
        let (mut kept, fields) = (Spool::default(), plan.layout.fields());
        let room = job.room(bytes_for(part.rows(), part.bytes(), plan));
        let fits = |rows, bytes| rows <= plan.large_rows && bytes_for(rows, bytes, plan) <= room;
        for chunk in part.split(fits) {
            let rows = match self.select_dense(&chunk, plan, job)? {
                Some(rows) => rows,
                None => {
                    self.select_grouped(&Sorted::new(chunk, plan, &[], job).await?, plan, job)?
                }
            };
            kept.push(job.isa.into(), &rows, fields, job)?;
            job.tick().await;
        }
        Ok(kept)
    }

    /// Nothing, unless the partitions' numbers lie close together.
    fn select_dense(&self, rows: &Spool, plan: &Plan, job: &Context) -> Result<Option<Batch>> {
        let Some(mut dense) = plan.dense.clone() else { return Ok(None) };
        let _memory = job.reserve(bytes_for(rows.rows(), rows.bytes(), plan))?;
        let scratch = job.isa.into();
        let rows = rows.concat(scratch, plan.layout.fields(), job)?;
        let mut ids = dense.ids(&rows, scratch)?;
        let ends = Codes::new(job.isa, &ids[..], dense.size)?.min_max(job.isa);
        let (least, greatest) = ends.unwrap_or_default();
        let count = (greatest - least + 1) as usize * self.wanted;
        if count > IDS_PER_ROW * rows.rows {
            return Ok(None);
        }
        ids.iter_mut().for_each(|id| *id -= least);
        let strings = &mut self.translator(&plan.layout);
        let keys = self.keys(&rows.columns[self.position], strings, scratch)?;
        self.survivors(&rows, (&ids, &keys), &mut vec![i64::MAX; count], scratch).map(Some)
    }

    fn select_grouped(&self, grouped: &Sorted, plan: &Plan, job: &Context) -> Result<Batch> {
        let (scratch, mut rows, mut best) = (job.isa.into(), Vec::new(), vec![0; self.wanted]);
        let column = grouped.column(self.position, 0..grouped.len(), scratch)?;
        let keys = self.keys(&column, &mut self.translator(&plan.layout), scratch)?;
        for span in grouped.partitions.all() {
            best.fill(i64::MAX);
            keys[span.rows()].iter().for_each(|key| self.offer(&mut best, *key));
            let is_wanted = |row: &u32| keys[*row as usize] <= best[self.wanted - 1];
            rows.extend((span.start..span.end).filter(is_wanted));
        }
        grouped.pick(rows, scratch)
    }

    /// Adds the rows' keys to the `best` of their partitions, and gives those that are within the
    /// cutoffs then.
    fn survivors(
        &self,
        rows: &Batch,
        (ids, keys): (&[u32], &[i64]),
        best: &mut [i64],
        scratch: Scratch<'_>,
    ) -> Result<Batch> {
        let (wanted, mut mask) = (self.wanted, scratch.mask(rows.rows));
        let cutoff = |best: &[i64], id: u32| best[id as usize * wanted + wanted - 1];
        if wanted == 1 {
            // No branch could guess which rows of small partitions are better.
            let ids = Codes::new(scratch.isa, ids, best.len())?;
            Groups::new(scratch.isa, ids).min(keys, best)?;
        } else {
            for (id, key) in ids.iter().zip(keys) {
                if *key < cutoff(best, *id) {
                    self.offer(&mut best[*id as usize * wanted..][..wanted], *key);
                }
            }
        }
        let cutoffs = scratch.temporary(ids.iter().map(|id| cutoff(best, *id)));
        let operands = Operands::I64(keys, Operand::Column(&cutoffs));
        filter::keep_compared(scratch.isa, Comparison::LessOrEqual, operands, &mut mask)?;
        match mask.count(scratch.isa) {
            0 => Ok(Batch::default()),
            // These rows are kept, so they take no buffer of the job's.
            _ => rows.pick(scratch.isa.into(), &Selection::Mask { start: 0, mask: &mask }),
        }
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
                numbers::widen_in(scratch, strings.codes(scratch, vector)?.codes(), 0)
            }
            (None, Some(integers)) => integers.values,
            (None, None) => coarse_keys(vector, scratch)?,
        };
        let (flip, nulls) = (-i64::from(self.key.descending), vector.nulls(scratch)?);
        let null = if self.key.nulls_first { i64::MIN } else { i64::MAX };
        Ok(match nulls {
            None if flip == 0 => values,
            None => scratch.buffer(values.iter().map(|value| !value)),
            Some(nulls) => scratch.buffer_with(0, values.len(), |keys| {
                keys.iter_mut().zip(&values).for_each(|(key, value)| *key = value ^ flip);
                (!nulls.inner()).set_indices().for_each(|row| keys[row] = null);
            }),
        })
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
    if let Some(floats) = Vector::Plain(array).ranks(scratch)? {
        return Ok(floats.values);
    }
    let clamped =
        |value: Option<i128>| value.unwrap_or(0).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
    Ok(match vector.wide_ranks(scratch)? {
        Some(values) => values.into_iter().map(clamped).collect(),
        None => vec![0; vector.len()].into(),
    })
}
