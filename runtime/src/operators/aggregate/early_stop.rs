//! A `DISTINCT` under a `LIMIT`, which can stop once it has seen enough different rows.
//!
//! The groups of several jobs cannot be counted before they are merged. So some of the batches also
//! go through one shared set. It gets a small share of them, which costs little if there never are enough.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;
use sigla_kernels::Scratch;

use crate::Result;
use crate::exec::{Context, Layout, Stream};
use crate::operators::keys::Seen;
use crate::operators::materialize::Spool;
use crate::vector::{Batch, Selection};

/// Beyond this many wanted rows, the set would cost more than it is likely to save.
const MOST_ROWS: usize = 1 << 17;
/// The set is shown this many rows for each that is wanted, and then one in [`SAMPLED`].
const FIRST_ROWS: usize = 16;
const SAMPLED: usize = 256;
/// More than most rows take in the set.
const ROW_BYTES: usize = 1 << 10;

pub(super) struct EarlyStop {
    wanted: usize,
    /// The keys' positions in the input, and their layout.
    keys: Vec<usize>,
    layout: Layout,
    offered: AtomicUsize,
    is_reached: AtomicBool,
    found: Mutex<Found>,
    context: Context,
}

struct Found {
    seen: Seen,
    /// How many rows the set has been shown, and the new ones among those.
    shown: usize,
    rows: Spool,
}

impl EarlyStop {
    pub fn new(
        wanted: usize,
        keys: &[usize],
        input: &Layout,
        context: &Context,
    ) -> Result<Option<Self>> {
        let layout = input.pick(keys);
        // The set cannot spill. With a tight budget, only the aggregate's own partitions are sure to fit.
        if keys.is_empty()
            || wanted > MOST_ROWS
            || !context.has_room((wanted + context.batch_rows) * ROW_BYTES)
        {
            return Ok(None);
        }
        let seen = Seen::new(layout.fields(), context)?;
        let found = Mutex::new(Found { seen, shown: 0, rows: Spool::default() });
        let (offered, is_reached, context) = (0.into(), false.into(), context.clone());
        Ok(Some(Self { wanted, keys: keys.to_vec(), layout, offered, is_reached, found, context }))
    }

    pub fn is_reached(&self) -> bool {
        self.is_reached.load(Relaxed)
    }

    pub fn offer(&self, batch: &Batch, scratch: Scratch<'_>) -> Result<()> {
        let offered = self.offered.fetch_add(batch.rows, Relaxed) + batch.rows;
        let Some(mut found) = self.found.try_lock() else { return Ok(()) };
        let Found { seen, shown, rows } = &mut *found;
        let due =
            (self.wanted * FIRST_ROWS + offered / SAMPLED).saturating_sub(*shown).min(batch.rows);
        let part = batch.project(&self.keys).pick(scratch, &Selection::Range(0..due))?;
        if due > 0 {
            rows.push(
                scratch,
                &seen.new_rows(scratch, &part)?,
                self.layout.fields(),
                &self.context,
            )?;
        }
        *shown += due;
        self.is_reached.store(rows.rows() >= self.wanted, Relaxed);
        Ok(())
    }

    /// The rows of the set, if they are enough.
    pub fn rows(&self) -> Option<Stream> {
        let rows = self.is_reached().then(|| std::mem::take(&mut self.found.lock().rows))?;
        Some(rows.stream(&self.layout, &self.context))
    }
}
