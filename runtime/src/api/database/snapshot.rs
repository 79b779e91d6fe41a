//! The tables as one statement sees them, and what its plan assumes of them.
//!
//! Each table is pinned when the statement first names it, and its version when it is first read. So
//! snapshot isolation holds for each table by itself, and not across tables.
//!
//! The row counts and encodings that the planner is told are recorded as assumptions. A prepared
//! statement keeps its plan for as long as a later snapshot upholds them.

use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use sigla_planner::{ColumnStatistics, DictionaryStatus, TableDefinition};

use super::registry::{Registered, Registry};
use crate::exec::Control;
use crate::table::{Table, TableSnapshot};
use crate::{Error, Result};

/// A name keeps the table that it first stood for, and a table the version that was first read.
/// Binding reads no version, so a write may bind first and then wait for its turn.
pub(crate) struct Snapshot {
    pub registry: Arc<Registry>,
    tables: Mutex<Vec<Arc<Pinned>>>,
    assumptions: Mutex<Vec<Assumption>>,
    shared: Option<TableVersions>,
    /// Stops the building of global dictionaries.
    pub control: Control,
    /// Why the planner was left without an answer.
    stopped: Mutex<Option<Error>>,
}

/// Makes several [streams](crate::Session::stream_plan_at) read the same version of each table: the
/// one that is current when the first of them reads it.
///
/// Clones share the versions, whose rows stay in memory until the last clone is dropped. Writers
/// do not wait.
#[derive(Clone, Debug, Default)]
pub struct TableVersions(Arc<Mutex<Vec<SharedPin>>>);

/// With the table's database, since streams of several may share a [`TableVersions`].
type SharedPin = (Weak<Registry>, Arc<Pinned>);

impl TableVersions {
    fn pin(&self, registry: &Arc<Registry>, name: &str) -> Option<Arc<Pinned>> {
        let (mut pins, owner) = (self.0.lock(), Arc::downgrade(registry));
        let known = pins.iter().find(|(of, pinned)| of.ptr_eq(&owner) && pinned.is(name));
        if let Some((_, pinned)) = known {
            return Some(pinned.clone());
        }
        let pinned = Pinned::new(registry, name)?;
        pins.push((owner, pinned.clone()));
        Some(pinned)
    }
}

#[derive(Debug)]
struct Pinned {
    table: Arc<Registered>,
    snapshot: OnceLock<Arc<TableSnapshot>>,
}

/// An answer that the planner was given, and that a later write may make untrue.
#[derive(Debug)]
pub(crate) struct Assumption {
    table: Arc<TableDefinition>,
    fact: Fact,
}

#[derive(Debug)]
enum Fact {
    Rows(u64),
    Encoded { column: usize, is_encoded: bool },
}

impl Pinned {
    fn new(registry: &Registry, name: &str) -> Option<Arc<Self>> {
        Some(Arc::new(Self { table: registry.find(name)?, snapshot: OnceLock::new() }))
    }

    fn is(&self, name: &str) -> bool {
        self.table.definition.name.eq_ignore_ascii_case(name)
    }

    fn table_snapshot(&self) -> &Arc<TableSnapshot> {
        self.snapshot.get_or_init(|| Arc::new(TableSnapshot::latest(&self.table)))
    }
}

fn is_encoded(statistics: &ColumnStatistics) -> bool {
    matches!(statistics.dictionary, DictionaryStatus::Global { .. })
}

/// Whether a table has grown or shrunk so much that it may call for another join order.
pub(crate) fn has_drifted(then: u64, now: u64) -> bool {
    /// A factor, so that a table that keeps growing is planned again ever more seldom.
    const DRIFT: u64 = 4;
    now.max(then) / DRIFT > now.min(then)
}

impl Snapshot {
    /// No plan may probe one that takes its tables from `shared`.
    pub fn new(registry: &Arc<Registry>, shared: Option<TableVersions>, control: Control) -> Self {
        Self {
            registry: registry.clone(),
            tables: Mutex::default(),
            assumptions: Mutex::default(),
            shared,
            control,
            stopped: Mutex::default(),
        }
    }

    fn pin(&self, name: &str) -> Option<Arc<Pinned>> {
        let mut tables = self.tables.lock();
        if let Some(pinned) = tables.iter().find(|pinned| pinned.is(name)) {
            return Some(pinned.clone());
        }
        tables.push(match &self.shared {
            Some(versions) => versions.pin(&self.registry, name)?,
            None => Pinned::new(&self.registry, name)?,
        });
        tables.last().cloned()
    }

    /// A plan from the builder may describe a table that is gone, or that never was.
    fn resolve(&self, table: &TableDefinition) -> Result<Arc<Pinned>> {
        self.resolve_if(table, |actual| *table == actual.with_row_ids())
    }

    /// `also_fits` is asked if the table is not exactly as described.
    fn resolve_if(
        &self,
        table: &TableDefinition,
        also_fits: impl Fn(&TableDefinition) -> bool,
    ) -> Result<Arc<Pinned>> {
        let pinned = self.pin(&table.name).ok_or_else(|| self.registry.no_table(&table.name))?;
        let actual = &*pinned.table.definition;
        if !std::ptr::eq(actual, table) && actual != table && !also_fits(actual) {
            return Err(Error::not_as_planned("table", &table.name));
        }
        Ok(pinned)
    }

    /// The table that a statement names.
    pub fn table_of(&self, table: &TableDefinition) -> Result<Arc<Table>> {
        Ok(Arc::clone(&self.resolve_if(table, |_| false)?.table))
    }

    /// The version of it that the statement reads.
    pub fn version_of(&self, table: &TableDefinition) -> Result<Arc<TableSnapshot>> {
        Ok(self.resolve(table)?.table_snapshot().clone())
    }

    /// Every table that has been named so far.
    pub fn named_tables(&self) -> Vec<Arc<TableDefinition>> {
        self.tables.lock().iter().map(|pinned| pinned.table.definition.clone()).collect()
    }

    /// Whether the name of each of these tables still stands for it.
    pub fn has_tables(&self, tables: &[Arc<TableDefinition>]) -> bool {
        tables.iter().all(|old| self.table(&old.name).is_some_and(|new| Arc::ptr_eq(old, &new)))
    }

    /// Keeps an error for [`unless_stopped`](Self::unless_stopped).
    pub fn stop(&self, error: Error) {
        self.stopped.lock().get_or_insert(error);
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.lock().is_some()
    }

    /// What was just planned, unless the statement was stopped meanwhile. The planner hears of no
    /// error, and has then gone on without statistics, so its plan must not be shown or kept.
    pub fn unless_stopped<T>(&self, planned: T) -> Result<T> {
        self.stopped.lock().take().map_or(Ok(planned), Err)
    }

    /// Lets go of the versions that the statement has read, so that a write can free their rows.
    pub fn release_versions(&self) {
        for pinned in self.tables.lock().iter_mut() {
            Arc::get_mut(pinned).and_then(|pinned| pinned.snapshot.take());
        }
    }

    /// What the planner has been told since this was last called.
    pub fn take_assumptions(&self) -> Vec<Assumption> {
        std::mem::take(&mut self.assumptions.lock())
    }

    /// Whether a plan that was made under `assumptions` can run now, and is still a sensible one.
    pub fn upholds(&self, assumptions: &[Assumption]) -> bool {
        assumptions.iter().all(|Assumption { table, fact }| {
            self.resolve(table).is_ok_and(|pinned| match *fact {
                Fact::Rows(then) => !has_drifted(then, pinned.table_snapshot().rows() as u64),
                Fact::Encoded { column, is_encoded: then } => pinned
                    .table_snapshot()
                    .statistics(column, &self.control)
                    .is_ok_and(|now| is_encoded(&now) == then),
            })
        })
    }

    fn assume(&self, pinned: &Pinned, fact: Fact) {
        self.assumptions.lock().push(Assumption { table: pinned.table.definition.clone(), fact });
    }

    pub fn table(&self, name: &str) -> Option<Arc<TableDefinition>> {
        self.pin(name).map(|pinned| pinned.table.definition.clone())
    }

    /// A failure here leaves the planner with no estimate. Execution meets it again, and reports it.
    pub fn row_count(&self, table: &TableDefinition) -> u64 {
        let Ok(pinned) = self.resolve(table) else { return 0 };
        let rows = pinned.table_snapshot().rows() as u64;
        self.assume(&pinned, Fact::Rows(rows));
        rows
    }

    pub fn sample(
        &self,
        table: &TableDefinition,
        column: usize,
    ) -> Option<Arc<sigla_planner::Sample>> {
        self.resolve(table).ok()?.table_snapshot().sample(column)
    }

    pub fn statistics(&self, table: &TableDefinition, column: usize) -> ColumnStatistics {
        let Ok(pinned) = self.resolve(table) else { return ColumnStatistics::default() };
        let statistics = match pinned.table_snapshot().statistics(column, &self.control) {
            Ok(statistics) => statistics,
            Err(error) => {
                if matches!(error, Error::Cancelled | Error::TimedOut(_)) {
                    self.stop(error);
                }
                return ColumnStatistics::default();
            }
        };
        if pinned.table.has_strings(column) {
            self.assume(&pinned, Fact::Encoded { column, is_encoded: is_encoded(&statistics) });
        }
        statistics
    }
}
