//! One job's share of a grouping: its table, and what it has set aside.
//!
//! A table pays while it has most rows' groups already, or will have once it has grown. Otherwise it
//! only costs a cache miss for each row, so it is emptied into runs, and for a while rows go straight
//! to runs too. Then a table is tried again, since the data may have changed.

use std::sync::Arc;

use sigla_kernels::keys::Keys;
use sigla_kernels::{Codes, Indices, Scratch};
use smallvec::SmallVec;

use super::dense::Dense;
use super::grouping::{Grouping, Intake};
use super::run::{RUN_ROWS, Run};
use super::shape::Shape;
use super::states::{Columns, States};
use super::table::{Frozen, HashedKeys};
use crate::Result;
use crate::exec::{Context, Kernel, Reservation, stretches};
use crate::operators::keys::{self, KeyEncoder};
use crate::operators::materialize::Materialized;
use crate::vector::{Batch, Selection, Vector};

/// A table of this many groups stays in the cache, and is kept whatever it gains.
const CACHED_GROUPS: usize = 1 << 15;
/// A larger one than this is emptied, which bounds a job's memory and the time of one rehash.
const MOST_GROUPS: usize = 1 << 21;
/// A table is worth growing if each of its groups will have about this many rows.
const LEAST_REDUCTION: usize = 3;
/// Rows that wait for their run are written once they take this many bytes.
const RUN_BYTES: usize = 8 << 20;

pub(super) struct Local {
    grouping: Arc<Grouping>,
    table: Option<Table>,
    is_full: bool,
    /// Tables of earlier shapes.
    pub retired: Vec<Frozen>,
    pub runs: Vec<Run>,
    pending: Option<Pending>,
    /// How many more rows go past the table, and how many did last time.
    bypass: (usize, usize),
}

struct Table {
    shape: Arc<Shape>,
    encoder: KeyEncoder,
    grouper: Grouper,
    states: States,
    memory: Reservation,
}

enum Grouper {
    Dense(Dense),
    Hashed(HashedKeys, Indices),
}

/// Rows for the next run.
struct Pending {
    kind: (Arc<Shape>, Intake),
    keys: Vec<Keys>,
    key_memory: Reservation,
    payload: Materialized,
}

impl Local {
    pub fn new(grouping: &Arc<Grouping>) -> Self {
        let (table, retired, runs, pending) = Default::default();
        Self {
            grouping: grouping.clone(),
            table,
            is_full: false,
            retired,
            runs,
            pending,
            bypass: (0, 0),
        }
    }

    pub fn add(&mut self, intake: Intake, batch: &Batch, scratch: Scratch<'_>) -> Result<()> {
        let grouping = self.grouping.clone();
        let (keys, payload) = grouping.positions(intake);
        let keys: Columns<'_> = keys.map(|at| &batch.columns[at]).collect();
        let payload: Columns<'_> = payload.map(|at| &batch.columns[at]).collect();
        while !self.try_add(intake, batch, (&keys, &payload), scratch)? {
            let outgrown = self.table.take();
            let is_broken = matches!(&outgrown, Some(Table { grouper: Grouper::Dense(it), .. }) if it.has_broken_dependency);
            let shape = grouping.shapes.after(
                outgrown.as_ref().map(|it| &it.shape),
                is_broken,
                &keys,
                &grouping,
                scratch,
            )?;
            self.retired.extend(outgrown.and_then(Table::freeze));
            self.table = Some(Table::new(shape, &grouping)?);
        }
        Ok(())
    }

    /// Says whether the batch fitted the table's shape.
    fn try_add(
        &mut self,
        intake: Intake,
        batch: &Batch,
        (keys, payload): (&[&Vector], &[&Vector]),
        scratch: Scratch<'_>,
    ) -> Result<bool> {
        if self.bypass.0 > 0 {
            return self.set_aside(intake, batch.rows, (keys, payload), scratch);
        }
        let Some(Table { encoder, grouper, states, memory, shape }) = &mut self.table else {
            return Ok(false);
        };
        let (grouping, route) = (&*self.grouping, self.grouping.route(intake));
        let continued = continued_columns(batch, &grouping.context);
        match grouper {
            Grouper::Dense(dense) => {
                let Some(ids) = dense.assign(encoder, keys, batch.rows, scratch)? else {
                    return Ok(false);
                };
                states.add(grouping, route, (ids, payload), &continued, scratch)?;
                memory.resize(states.bytes())?;
            }
            Grouper::Hashed(table, ids) => {
                let before = table.len();
                memory.resize(table.bytes(batch.rows) + states.bytes())?;
                if let HashedKeys::Words(table) = table {
                    let Some(words) = encoder.word(scratch, keys)? else { return Ok(false) };
                    table.assign(scratch.isa, words, ids)?;
                } else {
                    let Some(keys) = encoder.keys(scratch, keys)? else { return Ok(false) };
                    table.assign(scratch, keys, &shape.keys.hasher.hash(scratch, keys)?, ids)?;
                }
                states.add(grouping, route, (ids.codes(), payload), &continued, scratch)?;
                memory.resize(table.bytes(0) + states.bytes())?;
                let (groups, hits) = (table.len(), batch.rows - (table.len() - before));
                let is_futile = is_futile(groups, hits, batch.rows, grouping);
                self.is_full = is_futile || groups >= MOST_GROUPS;
                if is_futile {
                    let rows = (2 * self.bypass.1).max(RUN_ROWS);
                    self.bypass = (rows, rows);
                }
            }
        }
        Ok(true)
    }

    fn set_aside(
        &mut self,
        intake: Intake,
        rows: usize,
        (keys, payload): (&[&Vector], &[&Vector]),
        scratch: Scratch<'_>,
    ) -> Result<bool> {
        let Some(shape) = self.table.as_ref().map(|table| table.shape.clone()) else {
            return Ok(false);
        };
        if self
            .pending
            .as_ref()
            .is_some_and(|it| !Arc::ptr_eq(&it.kind.0, &shape) || it.kind.1 != intake)
        {
            self.write_pending()?;
        }
        let Some(table) = &mut self.table else { return Ok(false) };
        let Some(keys) = table.encoder.keys(scratch, keys)? else { return Ok(false) };
        let (grouping, context) = (&self.grouping, &self.grouping.context);
        let pending = self.pending.get_or_insert_with(|| Pending {
            kind: (shape, intake),
            keys: Vec::new(),
            key_memory: context.reservation(),
            payload: Materialized::new(context),
        });
        let is_resident =
            grouping.keys.fields().iter().all(|it| it.is_resident || !it.data_type().is_string());
        pending.key_memory.grow(keys::bytes(keys))?;
        pending.keys.push(if is_resident { keys.clone() } else { keys::compact(keys) });
        pending.payload.retain(
            scratch,
            rows,
            payload.iter().copied().zip(&grouping.route(intake).fields),
        )?;
        self.bypass.0 = self.bypass.0.saturating_sub(rows);
        if pending.payload.rows() >= RUN_ROWS
            || pending.payload.bytes() + pending.key_memory.bytes() >= RUN_BYTES
        {
            self.write_pending()?;
        }
        Ok(true)
    }

    pub fn write_pending(&mut self) -> Result<()> {
        let Some(Pending { kind: (shape, intake), keys, payload, key_memory: _memory }) =
            self.pending.take()
        else {
            return Ok(());
        };
        let (grouping, scratch) = (&self.grouping, self.grouping.context.isa.into());
        let ordered = |order: &Indices| {
            let all = payload.concat(scratch, &grouping.route(intake).fields, &grouping.context)?;
            Ok(all.pick(scratch, &Selection::List(order.codes()))?.columns)
        };
        self.runs.push(Run::new((&shape, intake), &keys::concat(&keys), None, ordered, grouping)?);
        Ok(())
    }

    pub fn must_flush(&self) -> bool {
        self.is_full
    }

    /// Empties the table into runs.
    pub async fn flush(&mut self, job: &Context) -> Result<()> {
        self.is_full = false;
        let Some(table) = self.take_table() else { return Ok(()) };
        self.table = Some(Table::new(table.shape.clone(), &self.grouping)?);
        for ids in stretches(table.ids, RUN_ROWS) {
            self.runs.push(job.meter.time(|| Run::of_states(&table, ids, &self.grouping))?);
            job.tick().await;
        }
        Ok(())
    }

    pub fn shape(&self) -> Option<&Arc<Shape>> {
        self.table.as_ref().map(|table| &table.shape)
    }

    pub fn take_table(&mut self) -> Option<Frozen> {
        self.table.take().and_then(Table::freeze)
    }
}

/// Whether a table of `groups` groups, which had those of `hits` of the last `rows` rows, will not pay.
fn is_futile(groups: usize, hits: usize, rows: usize, grouping: &Grouping) -> bool {
    let context = &grouping.context;
    if context.forces(Kernel::Partitions) {
        return true;
    }
    // If all keys are equally likely, the table has the same share of them as of the rows.
    let all_groups = groups.saturating_mul(rows) / hits.max(1);
    let job_rows = grouping.keys.rows / context.threads();
    groups >= CACHED_GROUPS
        && 2 * hits < rows
        && all_groups > MOST_GROUPS.min(job_rows / LEAST_REDUCTION)
}

impl Table {
    fn new(shape: Arc<Shape>, grouping: &Grouping) -> Result<Self> {
        let slots = shape.dense.as_ref().map(|dense| dense.size);
        let memory = grouping.context.reserve(slots.unwrap_or(0) * grouping.group_bytes())?;
        let hashed = || Grouper::Hashed(HashedKeys::new(&shape.keys), Indices::default());
        let grouper = shape.dense.clone().map_or_else(hashed, Grouper::Dense);
        Ok(Self {
            encoder: KeyEncoder::new(&shape.keys),
            grouper,
            states: States::new(grouping, slots)?,
            memory,
            shape,
        })
    }

    /// Its groups, if it has any.
    fn freeze(self) -> Option<Frozen> {
        let Self { shape, grouper, states, memory, .. } = self;
        let (ids, (keys, hashes)) = match grouper {
            Grouper::Dense(dense) => {
                (if states.is_empty() { 0 } else { dense.size }, Default::default())
            }
            Grouper::Hashed(table, _) => (table.len(), table.into_keys()),
        };
        (ids > 0).then_some(Frozen { shape, ids, keys, hashes, states, _memory: memory })
    }
}

/// The codes of a full batch, which is likely a stretch of a segment that the next one continues.
fn continued_columns<'a>(batch: &'a Batch, context: &Context) -> SmallVec<[Codes<'a>; 16]> {
    let columns = batch.columns.iter().filter(|_| batch.rows == context.batch_rows);
    columns.filter_map(|column| Some(column.codes()?.0.codes())).take(16).collect()
}
