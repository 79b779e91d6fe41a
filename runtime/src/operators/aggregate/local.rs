//! One job's share of a grouping: its table, and what it has set aside.
//!
//! A table pays while it has most rows' groups already, or will have once it has grown. Otherwise it
//! only costs a cache miss for each row, so it is emptied into runs, and for a while rows go straight
//! to runs too. Then a table is tried again, since the data may have changed. A table is also emptied
//! when the budget has no room for it, since runs can be spilled.

use std::sync::Arc;

use sigla_kernels::{Codes, Indices, Scratch};
use smallvec::SmallVec;

use super::dense::Dense;
use super::grouping::{Grouping, InputKind};
use super::run::Runs;
use super::shape::Shape;
use super::states::{Columns, States};
use super::table::{Frozen, HashedKeys};
use crate::Result;
use crate::exec::{Context, Kernel, Reservation};
use crate::operators::keys::KeyEncoder;
use crate::operators::materialize::{RUN_ROWS, Spool};
use crate::vector::{Batch, Vector};

/// A table of this many groups stays in the cache, and is kept whatever it gains.
const CACHED_GROUPS: usize = 1 << 15;
/// A larger one than this is emptied, which bounds a job's memory and the time of one rehash.
const MOST_GROUPS: usize = 1 << 21;
/// The same for keys of more than a word. Outside the cache each hit is several misses, and partitions
/// take a quarter less time for three million skewed addresses.
const MOST_WIDE_GROUPS: usize = 1 << 17;
/// A table is worth growing if each of its groups will have about this many rows.
const LEAST_REDUCTION: usize = 3;
/// At most this many columns are prefetched, so that their list needs no allocation.
const PREFETCHED_COLUMNS: usize = 16;

pub(super) struct Local {
    grouping: Arc<Grouping>,
    table: Option<Table>,
    is_full: bool,
    /// Tables of earlier shapes.
    pub retired: Vec<Frozen>,
    /// The keys and states of such tables, where there was no room for them.
    pub evicted: Spool,
    pub runs: Vec<Runs>,
    /// How many more rows go past the table.
    bypass: usize,
    /// How many did so the last time that it was futile.
    last_bypass: usize,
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

impl Local {
    pub fn new(grouping: &Arc<Grouping>) -> Self {
        let (table, is_full, retired, evicted, runs, bypass, last_bypass) = Default::default();
        Self {
            grouping: grouping.clone(),
            table,
            is_full,
            retired,
            evicted,
            runs,
            bypass,
            last_bypass,
        }
    }

    pub fn add(&mut self, kind: InputKind, batch: &Batch, scratch: Scratch<'_>) -> Result<()> {
        let (keys, payload) = self.grouping.positions(kind);
        let keys: Columns<'_> = keys.map(|at| &batch.columns[at]).collect();
        let payload: Columns<'_> = payload.map(|at| &batch.columns[at]).collect();
        while !self.try_add(kind, batch, (&keys, &payload), scratch)? {
            let (outgrown, grouping) = (self.table.take(), self.grouping.clone());
            let is_broken = matches!(&outgrown, Some(Table { grouper: Grouper::Dense(it), .. }) if it.has_broken_dependency);
            let shape = grouping.shapes.after(
                outgrown.as_ref().map(|it| &it.shape),
                is_broken,
                &keys,
                &grouping,
                scratch,
            )?;
            self.retired.extend(outgrown.and_then(Table::freeze));
            self.table = Table::new(shape, &grouping)?;
            if self.table.is_none() {
                grouping.shapes.stop_being_dense(&grouping.context);
                self.is_full = true;
            }
        }
        Ok(())
    }

    /// Says whether the batch fitted the table's shape.
    fn try_add(
        &mut self,
        kind: InputKind,
        batch: &Batch,
        (keys, payload): (&[&Vector], &[&Vector]),
        scratch: Scratch<'_>,
    ) -> Result<bool> {
        if self.bypass > 0 {
            return self.set_aside(kind, batch.rows, (keys, payload), scratch);
        }
        let Some(Table { encoder, grouper, states, memory, shape }) = &mut self.table else {
            return Ok(false);
        };
        let (grouping, map) = (&*self.grouping, self.grouping.payload_map(kind));
        let (context, continued) = (&grouping.context, continued_columns(batch, &grouping.context));
        match grouper {
            Grouper::Dense(dense) => {
                let Some(ids) = dense.assign(encoder, keys, batch.rows, scratch)? else {
                    return Ok(false);
                };
                states.add(grouping, map, (ids, payload), &continued, scratch)?;
                match keys {
                    [] => memory.resize(states.bytes())?,
                    _ => {
                        self.is_full |=
                            !context.afford(memory, states.bytes())? || context.must_spill()
                    }
                }
            }
            Grouper::Hashed(table, ids) => {
                let before = table.len();
                if !context.afford(memory, table.bytes(batch.rows) + states.bytes())? {
                    (self.is_full, self.bypass) = (true, RUN_ROWS);
                    return self.set_aside(kind, batch.rows, (keys, payload), scratch);
                }
                if let HashedKeys::Words(table) = table {
                    let Some(words) = encoder.word(scratch, keys)? else { return Ok(false) };
                    table.assign(scratch.isa, words, ids)?;
                } else {
                    let Some(keys) = encoder.keys(scratch, keys)? else { return Ok(false) };
                    table.assign(scratch, (&shape.keys, keys), None, ids)?;
                }
                states.add(grouping, map, (ids.codes(), payload), &continued, scratch)?;
                let has_room = context.afford(memory, table.bytes(0) + states.bytes())?;
                let (groups, hits) = (table.len(), batch.rows - (table.len() - before));
                let most = if shape.keys.is_one_word() { MOST_GROUPS } else { MOST_WIDE_GROUPS };
                let is_futile = is_futile((groups, most), hits, batch.rows, grouping);
                self.is_full |= is_futile || groups >= most || !has_room;
                if is_futile {
                    self.last_bypass = (2 * self.last_bypass).max(RUN_ROWS);
                    self.bypass = self.last_bypass;
                }
            }
        }
        Ok(true)
    }

    fn set_aside(
        &mut self,
        kind: InputKind,
        rows: usize,
        (keys, payload): (&[&Vector], &[&Vector]),
        scratch: Scratch<'_>,
    ) -> Result<bool> {
        let Some(table) = &mut self.table else { return Ok(false) };
        let Some(keys) = table.encoder.keys(scratch, keys)? else { return Ok(false) };
        let runs = runs_of(&mut self.runs, (&table.shape, kind), &self.grouping);
        runs.push(scratch, (keys, None), payload.iter().copied().cloned(), &self.grouping.context)?;
        self.bypass = self.bypass.saturating_sub(rows);
        Ok(true)
    }

    /// Makes runs of all the rows that wait for one.
    pub fn seal(&mut self) -> Result<()> {
        self.runs.iter_mut().try_for_each(|runs| runs.rows.seal(&self.grouping.context))
    }

    pub fn must_flush(&self) -> bool {
        self.is_full
    }

    /// Empties its tables into chunks, which can be spilled.
    pub async fn flush(&mut self, job: &Context) -> Result<()> {
        let grouping = self.grouping.clone();
        self.is_full = false;
        match self.take_table() {
            Some(table) if table.shape.dense.is_none() => {
                for ids in table.stretches() {
                    let runs =
                        runs_of(&mut self.runs, (&table.shape, InputKind::States), &grouping);
                    job.meter.time(|| runs.push_states(&table, ids, &grouping))?;
                    job.tick().await;
                }
            }
            // Its slots would be as many however few groups it had.
            Some(dense) => {
                grouping.shapes.stop_being_dense(job);
                self.retired.push(dense);
            }
            None => {}
        }
        let layout = grouping.replayed(InputKind::States);
        for table in std::mem::take(&mut self.retired) {
            for ids in table.stretches() {
                let batch = job.meter.time(|| table.batch(ids, &grouping))?;
                self.evicted.push(job.isa.into(), &batch, layout.fields(), job)?;
                job.tick().await;
            }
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

fn runs_of<'a>(
    all: &'a mut Vec<Runs>,
    (shape, kind): (&Arc<Shape>, InputKind),
    grouping: &Grouping,
) -> &'a mut Runs {
    let known = all.iter().position(|it| Arc::ptr_eq(&it.shape, shape) && it.kind == kind);
    let position = known.unwrap_or_else(|| {
        all.push(Runs::new(shape, kind, 0, grouping));
        all.len() - 1
    });
    &mut all[position]
}

/// Whether a table of `groups` groups, which had those of `hits` of the last `rows` rows, will not pay.
/// It may have `most`.
fn is_futile(
    (groups, most): (usize, usize),
    hits: usize,
    rows: usize,
    grouping: &Grouping,
) -> bool {
    let context = &grouping.context;
    if context.forces(Kernel::Partitions) || context.must_spill() {
        return true;
    }
    // If all keys are equally likely, the table has the same share of them as of the rows.
    let all_groups = groups.saturating_mul(rows) / hits.max(1);
    let job_rows = grouping.keys.rows / context.threads();
    groups >= CACHED_GROUPS && 2 * hits < rows && all_groups > most.min(job_rows / LEAST_REDUCTION)
}

impl Table {
    /// An empty table, unless the shape is dense and there is no room for its slots.
    fn new(shape: Arc<Shape>, grouping: &Grouping) -> Result<Option<Self>> {
        let slots = shape.dense.as_ref().map(|dense| dense.size);
        let (mut memory, bytes) =
            (grouping.context.reservation(), slots.unwrap_or(0) * grouping.group_bytes());
        if shape.keys.columns.is_empty() {
            memory.resize(bytes)?;
        } else if !memory.try_resize(bytes)? {
            return Ok(None);
        }
        let hashed = || Grouper::Hashed(HashedKeys::new(&shape.keys, grouping), Indices::default());
        let grouper = shape.dense.clone().map_or_else(hashed, Grouper::Dense);
        let (encoder, states) = (KeyEncoder::new(&shape.keys), States::new(grouping, slots)?);
        Ok(Some(Self { encoder, grouper, states, memory, shape }))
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
fn continued_columns<'a>(
    batch: &'a Batch,
    context: &Context,
) -> SmallVec<[Codes<'a>; PREFETCHED_COLUMNS]> {
    let columns = batch.columns.iter().filter(|_| batch.rows.is_multiple_of(context.batch_rows));
    columns.filter_map(|column| Some(column.codes()?.0.codes())).take(PREFETCHED_COLUMNS).collect()
}
