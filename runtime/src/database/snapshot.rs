//! The tables as one statement sees them.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use sigla_planner::function::Function;
use sigla_planner::logical::Metadata;
use sigla_planner::{Catalog, ColumnStatistics, DictionaryStatus, Scalar, TableDefinition};

use super::registry::{Registered, Registry};
use crate::exec::Tables;
use crate::table::{Table, View};
use crate::vector::{Batch, Domain, LiveSegment};
use crate::{Error, Result};

/// A name keeps the table that it first stood for, and a table the version that was first read.
/// Binding reads no version, so a write may bind first and then wait for its turn.
pub(crate) struct Snapshot<'a> {
    registry: Cow<'a, Arc<Registry>>,
    tables: Mutex<Vec<Arc<Pinned>>>,
    assumptions: Mutex<Vec<Assumption>>,
    shared: Option<TableVersions>,
}

#[derive(Debug)]
struct Pinned {
    table: Arc<Registered>,
    view: OnceLock<View>,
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
        Some(Arc::new(Self { table: registry.find(name)?, view: OnceLock::new() }))
    }

    fn is(&self, name: &str) -> bool {
        self.table.definition.name.eq_ignore_ascii_case(name)
    }

    fn view(&self) -> &View {
        self.view.get_or_init(|| View::latest(&self.table))
    }
}

fn is_encoded(statistics: &ColumnStatistics) -> bool {
    matches!(statistics.dictionary, DictionaryStatus::Global { .. })
}

impl<'a> Snapshot<'a> {
    pub(super) fn new(registry: &'a Arc<Registry>) -> Self {
        Self {
            registry: Cow::Borrowed(registry),
            tables: Mutex::default(),
            assumptions: Mutex::default(),
            shared: None,
        }
    }

    /// Takes its tables from `versions`. No plan on it may probe.
    pub fn sharing(self, versions: &TableVersions) -> Self {
        Self { shared: Some(versions.clone()), ..self }
    }

    /// The same, for a result that outlives the call that starts it.
    pub fn into_owned(self) -> Snapshot<'static> {
        Snapshot {
            registry: Cow::Owned(self.registry.into_owned()),
            tables: self.tables,
            assumptions: self.assumptions,
            shared: self.shared,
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
        let pinned = self.pin(&table.name).ok_or_else(|| self.registry.unknown(&table.name))?;
        let actual = &*pinned.table.definition;
        if !std::ptr::eq(actual, table) && actual != table {
            let name = &table.name;
            return Err(Error::bind(format!("table \"{name}\" is not as the plan describes it")));
        }
        Ok(pinned)
    }

    /// The table that a statement names.
    pub fn table_of(&self, table: &TableDefinition) -> Result<Arc<Table>> {
        Ok(Arc::clone(&self.resolve(table)?.table))
    }

    /// Every table that has been named so far.
    pub fn named_tables(&self) -> Vec<Arc<TableDefinition>> {
        self.tables.lock().iter().map(|pinned| pinned.table.definition.clone()).collect()
    }

    /// Whether the name of each of these tables still stands for it.
    pub fn has_tables(&self, tables: &[Arc<TableDefinition>]) -> bool {
        tables.iter().all(|old| self.table(&old.name).is_some_and(|new| Arc::ptr_eq(old, &new)))
    }

    /// What the planner has been told since this was last called.
    pub fn take_assumptions(&self) -> Vec<Assumption> {
        std::mem::take(&mut self.assumptions.lock())
    }

    /// Whether a plan that was made under `assumptions` can run now, and is still a sensible one.
    pub fn upholds(&self, assumptions: &[Assumption]) -> bool {
        /// A table that grew or shrank this many times may call for another join order.
        const DRIFT: u64 = 4;
        assumptions.iter().all(|Assumption { table, fact }| {
            self.resolve(table).is_ok_and(|pinned| match *fact {
                Fact::Rows(then) => {
                    let now = pinned.view().rows() as u64;
                    now.max(then) < DRIFT * (now.min(then) + 1)
                }
                Fact::Encoded { column, is_encoded: then } => {
                    pinned.view().statistics(column).is_ok_and(|now| is_encoded(&now) == then)
                }
            })
        })
    }

    fn assume(&self, pinned: &Pinned, fact: Fact) {
        self.assumptions.lock().push(Assumption { table: pinned.table.definition.clone(), fact });
    }
}

/// A failure here leaves the planner with no estimate. Execution meets it again, and reports it.
impl Catalog for Snapshot<'_> {
    fn table(&self, name: &str) -> Option<Arc<TableDefinition>> {
        self.pin(name).map(|pinned| pinned.table.definition.clone())
    }

    fn table_names(&self) -> Vec<String> {
        self.registry.names()
    }

    fn function(&self, name: &str) -> Option<Function> {
        self.registry.function(name)
    }

    fn function_names(&self) -> Vec<String> {
        self.registry.function_names()
    }

    fn row_count(&self, table: &TableDefinition) -> u64 {
        let Ok(pinned) = self.resolve(table) else { return 0 };
        let rows = pinned.view().rows() as u64;
        self.assume(&pinned, Fact::Rows(rows));
        rows
    }

    fn statistics(&self, table: &TableDefinition, column: usize) -> ColumnStatistics {
        let Ok(pinned) = self.resolve(table) else { return ColumnStatistics::default() };
        let Ok(statistics) = pinned.view().statistics(column) else {
            return ColumnStatistics::default();
        };
        if pinned.table.has_strings(column) {
            self.assume(&pinned, Fact::Encoded { column, is_encoded: is_encoded(&statistics) });
        }
        statistics
    }
}

impl Tables for Snapshot<'_> {
    fn segments(&self, table: &TableDefinition) -> Result<Vec<LiveSegment>> {
        self.resolve(table)?.view().segments()
    }

    fn domain(&self, table: &TableDefinition, column: usize) -> Result<Option<Domain>> {
        self.resolve(table)?.view().domain(column)
    }

    /// A plan that probes reads nothing else, so the latest version is as good as any.
    fn probe(
        &self,
        table: &TableDefinition,
        keys: &[Vec<Scalar>],
        columns: &[usize],
    ) -> Result<Batch> {
        self.resolve(table)?.table.probe(keys, columns)
    }

    fn metadata(&self, table: &TableDefinition, fact: Metadata) -> Result<Scalar> {
        self.resolve(table)?.view().metadata(fact)
    }
}
