//! The latest version of a table, and the one change that writes make to it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use sigla_planner::TableDefinition;

use super::encode::Encoder;
use super::index::Index;
use super::store::{RowId, Store};
use super::version::{Stamp, Version};
use crate::table::Config;
use crate::vector::{Batch, Segment};
use crate::{Error, Result};

/// Rows that were checked against a table's columns, and are ready to be written.
#[derive(Debug)]
pub(crate) enum NewRows {
    /// Few enough for the tail, in plain vectors.
    Few(Vec<Batch>),
    Many(Vec<Segment>),
}

/// What a write does with a row whose key is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnDuplicate {
    Fail,
    Replace,
}

/// What a write did.
pub(super) struct Applied {
    /// How many of its new rows stay.
    pub added: usize,
    /// Whether it left a segment wasteful.
    pub is_wasteful: bool,
}

#[derive(Debug)]
pub(super) struct State {
    pub store: Store,
    pub index: Option<Index>,
    pub stamp: Stamp,
    /// Whether the table was dropped or replaced.
    pub is_retired: bool,
    /// Made by the first scan after a write, so that a write copies no list of segments.
    version: OnceLock<Arc<Version>>,
}

impl NewRows {
    pub fn len(&self) -> usize {
        match self {
            Self::Few(batches) => batches.iter().map(|batch| batch.rows).sum(),
            Self::Many(segments) => segments.iter().map(|segment| segment.rows).sum(),
        }
    }
}

impl State {
    pub fn new(table: &TableDefinition, config: &Config) -> Self {
        Self {
            store: Store::new(config.segment_rows),
            index: Index::new(config.isa, table),
            stamp: Stamp::default(),
            is_retired: false,
            version: OnceLock::new(),
        }
    }

    pub fn version(&self, encoder: impl FnOnce() -> Encoder) -> Arc<Version> {
        let make = || Arc::new(Version::new(self.stamp, &self.store, encoder()));
        self.version.get_or_init(make).clone()
    }

    /// Makes the next scan pick up a new version.
    pub fn advance(&mut self) {
        self.version.take();
        self.stamp.number += 1;
    }

    /// Deletes the rows `old` and adds the rows `new`, or fails and changes nothing.
    pub fn apply(
        &mut self,
        table: &TableDefinition,
        old: &[RowId],
        new: NewRows,
        on_duplicate: OnDuplicate,
    ) -> Result<Applied> {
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
        match ids.and_then(|ids| self.relink(table, old, &ids, on_duplicate)) {
            Ok((replaced, repeats)) => {
                self.advance();
                self.store.extend(slots);
                let deleted = old.iter().chain(&replaced);
                let is_wasteful = deleted.fold(false, |any, id| self.store.delete(*id) | any);
                Ok(Applied { added: rows - repeats, is_wasteful })
            }
            Err(error) => {
                slots.into_iter().for_each(|slot| self.store.release(slot));
                (0..tail_batches).for_each(|_| self.store.pop_tail());
                Err(error)
            }
        }
    }

    /// The index's part of [`apply`](Self::apply). Gives the rows that lost their keys, and how
    /// many of those are new.
    fn relink(
        &mut self,
        table: &TableDefinition,
        old: &[RowId],
        new: &[Range<RowId>],
        on_duplicate: OnDuplicate,
    ) -> Result<(Vec<RowId>, usize)> {
        let (Some(index), store) = (&mut self.index, &self.store) else {
            return Ok((Vec::new(), 0));
        };
        let rows: usize = new.iter().map(ExactSizeIterator::len).sum();
        if on_duplicate == OnDuplicate::Fail {
            index.reserve(rows.saturating_sub(old.len()))?;
        }
        old.iter().for_each(|id| index.unlink(store, *id));

        let sorted = new.iter().sorted_by_key(|ids| ids.start).collect_vec();
        let is_new = |id: RowId| {
            let ids = sorted.get(sorted.partition_point(|ids| ids.end <= id));
            ids.is_some_and(|ids| ids.contains(&id))
        };
        let new = new.iter().cloned().flatten();
        let (mut linked, mut replaced) = (0, Vec::new());
        let outcome = new.clone().try_for_each(|id| {
            let other = index.link(store, id)?;
            linked += 1;
            match other {
                // Of new rows with one key, the first stays.
                Some(first) if is_new(first) => replaced.extend(index.link(store, first)?),
                _ => replaced.extend(other),
            }
            match (other, on_duplicate) {
                (Some(_), OnDuplicate::Fail) => Err(duplicate_key(table, store, id)?),
                _ => Ok(()),
            }
        });
        if outcome.is_ok() {
            let repeats = replaced.iter().filter(|id| is_new(**id)).count();
            return Ok((replaced, repeats));
        }
        // Linking in reverse leaves each key with its old row, if it had one.
        for id in replaced.iter().rev() {
            index.link(store, *id)?;
        }
        for id in new.take(linked) {
            let key = |part: usize| store.row(id).value(table.primary_key[part]);
            if index.find(store, key) == Some(id) {
                index.unlink(store, id);
            }
        }
        for id in old {
            index.link(store, *id)?;
        }
        outcome.map(|()| (Vec::new(), 0))
    }
}

fn duplicate_key(table: &TableDefinition, store: &Store, id: RowId) -> Result<Error> {
    let parts = table.primary_key.iter().map(|column| -> Result<String> {
        let field = table.schema.field(*column);
        let value = store.row(id).value(*column).to_scalar(field.data_type())?;
        Ok(format!("{} = {value}", field.name()))
    });
    let key = parts.process_results(|mut parts| parts.join(", "))?;
    let message = format!("duplicate key ({key}) in table \"{}\"", table.name);
    Ok(Error::Constraint { message })
}
