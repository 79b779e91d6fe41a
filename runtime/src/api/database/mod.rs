//! A set of tables that threads share, and the ways to write them without SQL.

mod load;
mod lookup;
mod options;
mod registry;
mod snapshot;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use sigla_planner::builder::PlanBuilder;
use sigla_planner::function::{AggregateFunction, Function};
use sigla_planner::logical::LogicalPlan;
use sigla_planner::{IfExists, TableDefinition, View, ViewQuery};

pub use self::load::{LoadOptions, LoadProgress};
pub use self::lookup::Lookup;
pub(super) use self::options::MAX_THREADS;
pub use self::options::{DatabaseBuilder, TableOptions};
use self::registry::{AddedFunction, Registry};
pub(super) use self::registry::{Entry, EntryKind};
pub use self::snapshot::TableVersions;
pub(crate) use self::snapshot::{Assumption, Snapshot, has_drifted};
use crate::config::{Config, DictionaryLimits};
use crate::exec::Control;
use crate::files::FileCache;
use crate::source::{NamedSource, TableSource};
use crate::table::{DictionaryCache, NewRows, OnDuplicate, Table, Writer};
use crate::{HostAggregate, HostFunction, IntoBatch, Result};

/// Tables in memory. Clones share them, and any number of threads may read and write at once.
///
/// Each write is atomic: a reader sees all of it or none of it, and one that fails changes nothing.
/// That includes a write whose [source of batches](IntoBatch) gives an error.
#[derive(Clone, Debug)]
pub struct Database {
    pub(crate) config: Arc<Config>,
    pub(crate) registry: Arc<Registry>,
    pub(super) files: Arc<FileCache>,
    dictionaries: Arc<DictionaryCache>,
}

impl DatabaseBuilder {
    /// Makes the database, and starts its threads.
    pub fn build(self) -> Result<Database> {
        Ok(Database {
            dictionaries: Arc::new(DictionaryCache::new(self.dictionary_cache_bytes)),
            config: Arc::new(self.config()?),
            registry: Arc::default(),
            files: Arc::default(),
        })
    }
}

impl Database {
    /// An empty database with the default settings.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts to set up a database.
    pub fn builder() -> DatabaseBuilder {
        DatabaseBuilder::default()
    }

    /// The table or the registered source with this name, in any letter case, as the plan builder
    /// takes it.
    pub fn table(&self, name: &str) -> Result<Arc<TableDefinition>> {
        match self.registry.source(name) {
            Some(source) => Ok(source.definition),
            None => Ok(self.registry.get(name)?.definition.clone()),
        }
    }

    /// The names of all tables and registered sources.
    pub fn table_names(&self) -> Vec<String> {
        self.registry.names_of(|kind| kind != EntryKind::View)
    }

    /// Lets every session read a host's source as a table of this name. Its schema must not change.
    pub fn register_source(&self, name: &str, source: Arc<dyn TableSource>) -> Result<()> {
        self.registry.add(Entry::Source(NamedSource::new(name, source)?), IfExists::Fail).map(drop)
    }

    /// [`register_source`](Self::register_source), in the place of any source with this name. A query
    /// finds one or the other.
    pub fn replace_source(&self, name: &str, source: Arc<dyn TableSource>) -> Result<()> {
        let source = Entry::Source(NamedSource::new(name, source)?);
        self.registry.add(source, IfExists::Replace).map(drop)
    }

    /// Removes a registered source. Queries that are reading it run to their end.
    pub fn drop_source(&self, name: &str) -> Result<()> {
        self.registry.remove(EntryKind::Source, name, false)
    }

    /// Makes a view of a query from the plan builder. It can be read for as long as the tables and
    /// files that it scans have the columns that it describes.
    pub fn create_view(&self, name: &str, query: LogicalPlan) -> Result<()> {
        let query = ViewQuery::Plan(PlanBuilder::new().embed(query)?.build().into());
        let view = View { name: name.to_owned(), columns: Vec::new(), query };
        self.registry.add(Entry::View(Arc::new(view)), IfExists::Fail).map(drop)
    }

    /// Removes a view.
    pub fn drop_view(&self, name: &str) -> Result<()> {
        self.registry.remove(EntryKind::View, name, false)
    }

    /// Adds a scalar function for every session. It hides a built-in one of its name from statements
    /// that are planned later. A name that was added before, or is SQL's syntax or an aggregate's,
    /// is refused.
    pub fn register_function(&self, function: HostFunction) -> Result<()> {
        self.registry.add_function(AddedFunction::Scalar(Function::new(function)))
    }

    /// Adds an aggregate function for every session, under the same rules.
    pub fn register_aggregate(&self, function: HostAggregate) -> Result<()> {
        self.registry.add_function(AddedFunction::Aggregate(Arc::new(function)))
    }

    /// The aggregate function with this name, built in or registered, as the plan builder takes it.
    pub fn aggregate(&self, name: &str) -> Result<AggregateFunction> {
        self.registry.aggregate(name).ok_or_else(|| self.registry.unknown_function(name))
    }

    /// The built-in aggregate with this name in lower case, unless a host's function has taken it.
    pub fn builtin_aggregate(&self, name: &str) -> Option<AggregateFunction> {
        self.registry.aggregate(name).filter(|_| !self.registry.is_added(name))
    }

    /// The scalar function with this name, built in or registered, as the plan builder takes it.
    pub fn function(&self, name: &str) -> Result<Function> {
        self.registry.function(name).ok_or_else(|| self.registry.unknown_function(name))
    }

    /// Makes a table of these batches.
    ///
    /// Their columns match the schema's by position and SQL type, in any of Arrow's layouts for
    /// that type. A field that is not nullable becomes a `NOT NULL` column.
    pub fn create_table(
        &self,
        name: &str,
        schema: &Schema,
        batches: impl IntoIterator<Item: IntoBatch>,
        options: &TableOptions,
    ) -> Result<()> {
        let (definition, control) = (options.definition(name, schema)?, &Control::default());
        let rows = |table: &Table| table.stage(batches, &self.config.threads, control);
        self.create(definition, options.if_exists(), control, rows).map(drop)
    }

    /// Fills a table before anyone can see it. Gives the number of rows added to the database.
    pub(crate) fn create(
        &self,
        definition: TableDefinition,
        if_exists: IfExists,
        control: &Control,
        rows: impl FnOnce(&Table) -> Result<NewRows>,
    ) -> Result<usize> {
        if !self.registry.accepts(&definition.name, if_exists)? {
            return Ok(0);
        }
        let table = Table::new(definition, self.config.clone(), self.dictionaries.clone())?;
        let added = Writer::new(&table, control)?.insert(rows(&table)?, OnDuplicate::Fail)?;
        control.check()?;
        Ok(if self.registry.add(Entry::of_table(table), if_exists)? { added } else { 0 })
    }

    /// Removes a table. Queries that are reading it run to their end.
    pub fn drop_table(&self, name: &str) -> Result<()> {
        self.registry.remove(EntryKind::Table, name, false)
    }

    /// Adds rows, as `INSERT` does, and says how many. The batches are as for
    /// [`create_table`](Self::create_table).
    pub fn append(
        &self,
        table: &str,
        batches: impl IntoIterator<Item: IntoBatch>,
    ) -> Result<usize> {
        self.insert(table, batches, OnDuplicate::Fail)
    }

    /// Adds rows in the place of any with the same primary keys, as `INSERT OR REPLACE` does, and
    /// says how many. Of new rows with one key, only the first is added.
    pub fn upsert(
        &self,
        table: &str,
        batches: impl IntoIterator<Item: IntoBatch>,
    ) -> Result<usize> {
        self.insert(table, batches, OnDuplicate::Replace)
    }

    fn insert(
        &self,
        table: &str,
        batches: impl IntoIterator<Item: IntoBatch>,
        on_duplicate: OnDuplicate,
    ) -> Result<usize> {
        let (table, control) = (self.registry.get(table)?, &Control::default());
        let rows = table.stage(batches, &self.config.threads, control)?;
        Writer::new(&table, control)?.insert(rows, on_duplicate)
    }

    /// Changes some columns of existing rows, and says how many rows there were.
    ///
    /// A batch has the primary key's columns and those to change, by name and in any order. A key
    /// that the table lacks is passed over. Of rows with one key, only the first counts.
    pub fn update(
        &self,
        table: &str,
        batches: impl IntoIterator<Item: IntoBatch>,
    ) -> Result<usize> {
        let (table, batches) = (self.registry.get(table)?, read_all(batches)?);
        Writer::new(&table, &Control::default())?.update_by_key(&batches)
    }

    /// Deletes the rows that have these keys, and says how many there were. A batch has exactly
    /// the primary key's columns, in its order.
    pub fn delete(&self, table: &str, keys: impl IntoIterator<Item: IntoBatch>) -> Result<usize> {
        let (table, keys) = (self.registry.get(table)?, read_all(keys)?);
        keys.iter().try_for_each(|keys| table.check_key_columns(keys))?;
        Writer::new(&table, &Control::default())?.delete_and_insert(keys.into_iter().map(Ok))
    }

    /// Rewrites a table as a bulk load would leave it, without deleted rows or their values.
    ///
    /// Writes compact by themselves as they go, so speed and memory do not depend on this.
    pub fn compact(&self, table: &str) -> Result<()> {
        Writer::new(&*self.registry.get(table)?, &Control::default())?.compact()
    }

    /// Prepares to read these columns of a table by its primary key.
    pub fn lookup(&self, table: &str, columns: &[&str]) -> Result<Lookup> {
        Lookup::new(Arc::clone(&*self.registry.get(table)?), columns)
    }

    /// The memory that a table's primary-key index takes.
    pub fn index_bytes(&self, table: &str) -> Result<usize> {
        Ok(self.registry.get(table)?.index_bytes())
    }

    /// The memory that the [cached global dictionaries](DatabaseBuilder::dictionary_cache_bytes) take.
    pub fn cached_dictionary_bytes(&self) -> usize {
        self.dictionaries.bytes()
    }

    /// Changes the limits on dictionaries. Strings that the old ones kept plain are encoded again.
    pub(crate) fn change_limits(
        &self,
        control: &Control,
        change: impl FnOnce(DictionaryLimits) -> DictionaryLimits,
    ) -> Result<()> {
        let mut limits = self.config.limits.write();
        let (old, new) = (*limits, change(*limits));
        *limits = new.checked()?;
        drop(limits);
        if !new.exceeds(old) {
            return Ok(());
        }
        let outcome = self.registry.all().iter().try_for_each(|table| {
            control.check()?;
            match table.has_plain_strings()? {
                true => Writer::new(table, control)?.compact(),
                false => Ok(()),
            }
        });
        // Tables that are done need no undoing, since a limit may be lowered at any time.
        let mut limits = self.config.limits.write();
        if outcome.is_err() && *limits == new {
            *limits = old;
        }
        outcome
    }
}

/// A host's source may block, so it is read before other writers are kept waiting.
fn read_all(batches: impl IntoIterator<Item: IntoBatch>) -> Result<Vec<RecordBatch>> {
    batches.into_iter().map(IntoBatch::into_batch).collect()
}
