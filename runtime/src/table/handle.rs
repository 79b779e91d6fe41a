//! A table that threads share, and its two locks.
//!
//! A mutex admits one writer at a time, for the whole of its write. A sharded read-write lock guards
//! the latest state: a lookup holds it for one probe, a scan only to take a version, and the writer
//! only to apply what it has prepared. Readers on different threads mostly touch different shards, and
//! so do not slow one another.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crossbeam_utils::sync::{ShardedLock, ShardedLockReadGuard, ShardedLockWriteGuard};
use parking_lot::Mutex;
use sigla_planner::{DictionaryStatus, TableDefinition};

use super::budget::Budget;
use super::cache::DictionaryCache;
use super::encode::{self, Encoder, Merged};
use super::segment::Segment;
use super::state::State;
use super::store::Sealed;
use super::version::Version;
use crate::config::Config;
use crate::exec::Control;
use crate::source::check_definition;
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Table {
    id: u64,
    pub definition: Arc<TableDefinition>,
    pub(super) config: Arc<Config>,
    pub(super) budget: Budget,
    dictionaries: Arc<DictionaryCache>,
    /// Held for a whole write. Only its holder changes `state`.
    pub(super) writer: Mutex<()>,
    /// Each thread reads through a lock of its own, and a writer takes them all for a moment.
    state: ShardedLock<State>,
}

impl Table {
    /// An empty table.
    pub fn new(
        definition: TableDefinition,
        config: Arc<Config>,
        dictionaries: Arc<DictionaryCache>,
    ) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        check_definition(&definition)?;
        let budget = Budget::new(&definition.name, config.default_budget.tables.clone());
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            state: ShardedLock::new(State::new(&definition, &config, &budget)),
            definition: Arc::new(definition),
            writer: Mutex::new(()),
            config,
            budget,
            dictionaries,
        })
    }

    #[inline]
    pub(super) fn state(&self) -> ShardedLockReadGuard<'_, State> {
        self.state.read().expect("no writer panics")
    }

    pub(super) fn state_mut(&self) -> ShardedLockWriteGuard<'_, State> {
        self.state.write().expect("no writer panics")
    }

    pub(super) fn empty_state(&self) -> State {
        State::new(&self.definition, &self.config, &self.budget)
    }

    /// Makes a state that the writer built on the side the latest.
    pub(super) fn commit(&self, mut next: State) {
        let mut state = self.state_mut();
        next.is_retired = state.is_retired;
        std::mem::swap(&mut *state, &mut next);
        // Readers need not wait while the old one is freed.
        drop(state);
    }

    /// The latest version.
    pub fn version(&self) -> Arc<Version> {
        let state = self.state();
        let budget = || self.budget.overdrawing();
        state.version(|| Encoder { budget: budget(), ..self.encoder(state.store.segments()) })
    }

    /// A column's global dictionary in one of this table's versions.
    pub fn dictionary(
        &self,
        version: &Version,
        column: usize,
        control: &Control,
    ) -> Result<Merged> {
        if self.definition.no_global_dictionary.contains(&column) && self.has_strings(column) {
            return Ok(Err(DictionaryStatus::Forbidden));
        }
        self.dictionaries.get(
            (self.id, column),
            version,
            self.config.limits(),
            &self.budget,
            control,
        )
    }

    /// Whether the column holds strings or arrays of them.
    pub fn has_strings(&self, column: usize) -> bool {
        encode::has_strings(self.definition.schema.field(column).data_type())
    }

    /// Whether some segment keeps strings without a dictionary.
    pub fn has_plain_strings(&self) -> Result<bool> {
        let version = self.version();
        let mut columns =
            version.segments()?.flat_map(|rows| rows.segment.columns.iter().enumerate());
        Ok(columns.any(|(at, column)| self.has_strings(at) && column.vector.dictionary().is_none()))
    }

    pub fn index_bytes(&self) -> usize {
        self.state().index.as_ref().map_or(0, |index| index.bytes())
    }

    /// Tells lookups that the table's name no longer stands for it.
    pub fn retire(&self) {
        self.state_mut().is_retired = true;
    }

    pub fn is_retired(&self) -> bool {
        self.state().is_retired
    }

    /// Frees the rows of a table that no statement can read any more.
    pub fn release(&self) {
        let mut empty = self.empty_state();
        empty.is_retired = true;
        std::mem::swap(&mut *self.state_mut(), &mut empty);
        self.forget_dictionaries();
    }

    /// Frees the cached global dictionaries, which are of no use once rows have been dropped.
    pub(super) fn forget_dictionaries(&self) {
        self.dictionaries.forget(self.id, self.definition.schema.fields().len());
    }

    /// An encoder whose model is the newest of the larger `neighbours`.
    pub(super) fn encoder<'a>(
        &self,
        neighbours: impl Iterator<Item = &'a Sealed> + Clone,
    ) -> Encoder {
        let segments = neighbours.map(|sealed| &sealed.rows.segment);
        let most_rows = segments.clone().map(|segment| segment.rows).max().unwrap_or(0);
        self.encoder_with(segments.filter(|segment| segment.rows * 2 > most_rows).last())
    }

    pub(super) fn encoder_with(&self, model: Option<&Arc<Segment>>) -> Encoder {
        Encoder {
            isa: self.config.isa,
            schema: self.definition.schema.clone(),
            limits: self.config.limits(),
            budget: self.budget.clone(),
            model: model.cloned(),
        }
    }

    #[inline]
    pub fn check_key_parts(&self, given: usize) -> Result<()> {
        match self.definition.primary_key.len() {
            0 => Err(self.no_key()),
            parts if parts == given => Ok(()),
            parts => Err(Error::bind(format!(
                "the key of table \"{}\" has {parts} columns, but {given} were given",
                self.definition.name
            ))),
        }
    }

    pub(super) fn no_key(&self) -> Error {
        Error::bind(format!("table \"{}\" has no primary key", self.definition.name))
    }
}
