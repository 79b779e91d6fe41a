//! The latest state of a table, and the one kind of change that every write comes down to.
//!
//! A [`Change`] deletes some rows, adds others, and replaces segments whose columns were rewritten. New
//! rows get their ids first, and then the key index is changed, which is the step that may find a
//! duplicate or run out of memory. Only after it do scans see the new rows and lose the old ones, so a
//! failure has little to undo.

use std::sync::{Arc, OnceLock};

use sigla_planner::TableDefinition;

use super::budget::Budget;
use super::encode::Encoder;
use super::index::{GrowthLimits, Index};
use super::relink::{KEYS_PER_CHECK, Relinking};
use super::segment::Segment;
use super::store::{RowId, Store, TailBatch};
use super::version::{Version, VersionId};
use crate::Result;
use crate::config::Config;

/// Rows that were checked against a table's columns, and are ready to be written.
#[derive(Debug)]
pub(crate) enum NewRows {
    /// Few enough for the tail, in plain vectors.
    Few(Vec<TailBatch>),
    Many(Vec<Segment>),
}

/// What a write does with a row whose key is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnDuplicate {
    Fail,
    Replace,
}

/// One write.
pub(super) struct Change {
    /// Live rows to delete, in any order. With a primary key, one may be there more than once.
    pub old: Vec<RowId>,
    pub new: NewRows,
    pub on_duplicate: OnDuplicate,
    /// New versions of some segments, with the same keys, by their slots.
    pub rewritten: Vec<(usize, Arc<Segment>)>,
}

impl Change {
    pub fn adding(new: NewRows, on_duplicate: OnDuplicate) -> Self {
        Self { old: Vec::new(), new, on_duplicate, rewritten: Vec::new() }
    }

    /// How many keys it is known to add.
    pub fn more_keys(&self) -> usize {
        match self.on_duplicate {
            OnDuplicate::Fail => self.new.len().saturating_sub(self.old.len()),
            OnDuplicate::Replace => 0,
        }
    }
}

/// What a failed write does with the state that it has begun to change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnFailure {
    Undo,
    /// The state is a copy, which its writer drops.
    Abandon,
}

/// What a write did.
#[derive(Default)]
pub(super) struct Applied {
    /// How many of its new rows stay.
    pub added: usize,
    /// How many old rows it deleted, without those that new ones replaced.
    pub deleted: usize,
    /// Whether it left a segment wasteful.
    pub is_wasteful: bool,
}

#[derive(Debug)]
pub(super) struct State {
    pub store: Store,
    pub index: Option<Index>,
    pub version_id: VersionId,
    /// Whether the table was dropped or replaced.
    pub is_retired: bool,
    /// Made by the first scan after a write, so that a write copies no list of segments.
    version: OnceLock<Arc<Version>>,
}

impl NewRows {
    pub fn len(&self) -> usize {
        match self {
            Self::Few(batches) => batches.iter().map(|own| own.batch.rows).sum(),
            Self::Many(segments) => segments.iter().map(|segment| segment.rows).sum(),
        }
    }
}

impl State {
    pub fn new(table: &TableDefinition, config: &Config, budget: &Budget) -> Self {
        Self {
            store: Store::new(config.segment_rows),
            index: Index::new(config.isa, table, budget),
            version_id: VersionId::default(),
            is_retired: false,
            version: OnceLock::new(),
        }
    }

    /// A copy for a writer to change on the side, with room for `more` new keys. It shares the rows.
    pub fn copy(&self, more: usize, limits: GrowthLimits) -> Result<Self> {
        let index = self.index.as_ref().map(|index| index.copy(more, limits)).transpose()?;
        Ok(Self { store: self.store.clone(), index, version: OnceLock::new(), ..*self })
    }

    pub fn version(&self, encoder: impl FnOnce() -> Encoder) -> Arc<Version> {
        let make = || Arc::new(Version::new(self.version_id, &self.store, encoder()));
        self.version.get_or_init(make).clone()
    }

    /// Makes the next scan pick up a new version.
    pub fn advance(&mut self) {
        self.version.take();
        self.version_id.number += 1;
    }

    /// Deletes the old rows and adds the new ones.
    pub fn apply(
        &mut self,
        table: &TableDefinition,
        change: Change,
        limits: GrowthLimits,
        on_failure: OnFailure,
    ) -> Result<Applied> {
        let (more_keys, Change { old, new, on_duplicate, rewritten }) =
            (change.more_keys(), change);
        let (rows, mut slots, mut tail_batches) = (new.len(), Vec::new(), 0);
        let ids: Result<Vec<_>> = match new {
            NewRows::Few(batches) => {
                tail_batches = batches.len();
                Ok(batches.into_iter().map(|batch| self.store.push_tail(batch)).collect())
            }
            NewRows::Many(segments) => {
                let place = |segment| {
                    let slot = self.store.place(segment)?;
                    slots.push(slot);
                    Ok(self.store.ids_of(slot))
                };
                segments.into_iter().map(place).collect()
            }
        };
        let mut keys = Relinking::new(table, old);
        let mut outcome = ids.map(|ids| keys.new = ids);
        if let (Some(index), Ok(())) = (&mut self.index, &outcome) {
            outcome = index.reserve(more_keys, limits);
            outcome = outcome.and_then(|()| keys.run(index, &self.store, on_duplicate, limits));
            if outcome.is_err() && on_failure == OnFailure::Undo {
                keys.undo(index, &self.store, limits.budget)?;
            }
            index.settle();
        }
        if self.index.is_none() {
            keys.unlinked = keys.old.len();
        }
        if let Err(error) = outcome {
            slots.into_iter().for_each(|slot| self.store.release(slot));
            (0..tail_batches).for_each(|_| self.store.pop_tail());
            return Err(error);
        }
        self.advance();
        self.store.extend(slots);
        self.version_id.epoch += u64::from(!rewritten.is_empty());
        rewritten.into_iter().for_each(|(slot, segment)| self.store.replace(slot, segment));
        let (old, mut is_wasteful) = (&keys.old[..keys.unlinked], false);
        for ids in old.chunks(KEYS_PER_CHECK).chain(keys.replaced.chunks(KEYS_PER_CHECK)) {
            if on_failure == OnFailure::Abandon {
                limits.control.check()?;
            }
            is_wasteful |= self.store.delete(ids);
        }
        Ok(Applied { added: rows - keys.repeats, deleted: old.len(), is_wasteful })
    }
}
