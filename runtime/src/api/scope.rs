//! Everything that one statement can read: its inputs, the database's names, and files.
//!
//! A scope is the planner's catalog and also the executor's way to its tables, so both see the same ones.
//! The optimizer's questions cannot fail, so an error that one meets, such as a cancellation, is kept
//! aside. Every call of the planner must therefore go through [`Scope::planned`], which gives it back.

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use itertools::Itertools;
use parking_lot::Mutex;
use sigla_planner::function::{AggregateFunction, Function};
use sigla_planner::logical::Metadata;
use sigla_planner::{Catalog, ColumnStatistics, Files, Scalar, TableDefinition, View};

use super::database::{Snapshot, has_drifted};
use crate::aggregates::AggregateBody;
use crate::exec::Control;
use crate::files::{Opener, ReadOptions};
use crate::operators::Tables;
use crate::source::{NamedSource, TableSource};
use crate::vector::{Batch, ValueRef, Vector};
use crate::{Database, Error, Input, Result};

/// An input hides a table of the same name. A name keeps what it first stood for, and files are opened
/// once, so that the planner and the scans see the same ones.
pub(super) struct Scope {
    pub snapshot: Snapshot,
    inputs: Vec<NamedSource>,
    /// None if the session may not read files.
    file_access: Option<FileAccess>,
    views: Mutex<Vec<Arc<View>>>,
    /// Files, and the host's registered sources.
    sources: Mutex<Vec<NamedSource>>,
    now: OnceLock<SystemTime>,
}

pub(super) struct FileAccess {
    pub database: Database,
    pub defaults: Option<Arc<ReadOptions>>,
    pub exact_csv: bool,
}

/// What a statement was bound to. It keeps no rows alive.
#[derive(Debug)]
pub(super) struct Dependencies {
    tables: Vec<Arc<TableDefinition>>,
    views: Vec<Arc<View>>,
    /// Each with its rows.
    sources: Vec<(Arc<TableDefinition>, u64)>,
    has_read_clock: bool,
}

impl Scope {
    pub fn new(
        snapshot: Snapshot,
        inputs: &[Input],
        file_access: Option<FileAccess>,
    ) -> Result<Arc<Self>> {
        let inputs = inputs.iter().map(|input| input.source().clone()).collect_vec();
        let is_repeated = |(a, b): &(&NamedSource, &NamedSource)| is_named(a, &b.definition.name);
        if let Some((input, _)) = inputs.iter().tuple_combinations().find(is_repeated) {
            return Err(Error::bind(format!("two inputs are named \"{}\"", input.definition.name)));
        }
        let (views, sources, now) = Default::default();
        Ok(Arc::new(Self { snapshot, inputs, file_access, views, sources, now }))
    }

    /// The statement's cancellation, deadline and budget, from its binding to its last row.
    pub fn control(&self) -> &Control {
        &self.snapshot.control
    }

    /// What the binder or the optimizer gave, unless the catalog met an error that it could not tell them.
    pub fn planned<T>(&self, outcome: sigla_planner::Result<T>) -> Result<T> {
        Ok(self.snapshot.unless_stopped(outcome)??)
    }

    /// An input or a registered source.
    fn named(&self, name: &str) -> Option<NamedSource> {
        let mut sources = self.sources.lock();
        if let Some(known) = self.inputs.iter().chain(&*sources).find(|it| is_named(it, name)) {
            return Some(known.clone());
        }
        let is_stored = self.snapshot.table(name).is_some();
        let source = (!is_stored).then(|| self.snapshot.registry.source(name))??;
        sources.push(source.clone());
        Some(source)
    }

    pub fn open(&self, files: &Files) -> Result<NamedSource> {
        let is_it = |it: &&NamedSource| it.definition.files.as_deref() == Some(files);
        if let Some(known) = self.sources.lock().iter().find(is_it) {
            return Ok(known.clone());
        }
        let FileAccess { database, defaults, exact_csv } =
            self.file_access.as_ref().ok_or(Error::FilesForbidden)?;
        let (config, cache) = (&*database.config, &*database.files);
        let opener = Opener { config, control: self.control(), cache };
        let options = ReadOptions::of(files, defaults.as_deref(), *exact_csv)?;
        let mut opened = NamedSource::new(&files.to_string(), opener.files(files, &options)?)?;
        Arc::make_mut(&mut opened.definition).files = Some(Arc::new(files.clone()));
        self.sources.lock().push(opened.clone());
        Ok(opened)
    }

    /// The source of a table that the database does not store. A plan may describe another one than is
    /// there now.
    pub fn outside(&self, table: &TableDefinition) -> Result<Option<NamedSource>> {
        let found = match &table.files {
            Some(files) => Some(self.open(files)?),
            None => self.named(&table.name),
        };
        match found {
            Some(found) if found.definition.schema != table.schema => {
                let [given, wanted] = [&*found.definition, table].map(|table| {
                    let column = |it: &arrow_schema::FieldRef| {
                        format!("{} {}", it.name(), sigla_planner::types::name(it.data_type()))
                    };
                    table.schema.fields().iter().map(column).join(", ")
                });
                let what = self.describe(table);
                Err(Error::bind(format!(
                    "{what} is not as the plan describes it: it has ({given}), not ({wanted})"
                )))
            }
            found => Ok(found),
        }
    }

    fn describe(&self, table: &TableDefinition) -> String {
        match &table.files {
            Some(files) => files.to_string(),
            None if self.inputs.iter().any(|it| is_named(it, &table.name)) => {
                format!("input \"{}\"", table.name)
            }
            None => format!("source \"{}\"", table.name),
        }
    }

    /// [`outside`](Self::outside) for the optimizer, which hears of no error. After one, it is told
    /// nothing, so that no file is read in vain again.
    fn estimate<T: Default>(
        &self,
        table: &TableDefinition,
        outside: impl FnOnce(&NamedSource) -> T,
        stored: impl FnOnce(&Snapshot) -> T,
    ) -> T {
        match (!self.snapshot.is_stopped()).then(|| self.outside(table)) {
            Some(Ok(Some(source))) => outside(&source),
            Some(Ok(None)) => stored(&self.snapshot),
            Some(Err(error)) => {
                self.snapshot.stop(error);
                T::default()
            }
            None => T::default(),
        }
    }

    /// The database's tables, for what only they can do.
    fn stored(&self, table: &TableDefinition) -> Result<&Snapshot> {
        match self.is_stored(table) {
            true => Ok(&self.snapshot),
            false => Err(Error::bind(format!(
                "{} has no metadata and no primary key",
                self.describe(table)
            ))),
        }
    }

    /// Whether a plan holds for as long as its tables do: it has read no view and not the clock.
    pub fn has_only_tables(&self) -> bool {
        self.views.lock().is_empty() && self.now.get().is_none()
    }

    /// Everything that has been named so far.
    pub fn dependencies(&self) -> Dependencies {
        let sources = self.sources.lock().clone();
        Dependencies {
            has_read_clock: self.now.get().is_some(),
            tables: self.snapshot.named_tables(),
            views: self.views.lock().clone(),
            sources: sources
                .iter()
                .map(|it| (it.definition.clone(), it.estimated_rows()))
                .collect(),
        }
    }

    /// Whether a statement that was bound to these would be bound alike now.
    pub fn has(&self, dependencies: &Dependencies) -> bool {
        let Dependencies { tables, views, sources, has_read_clock } = dependencies;
        let has_view =
            |old: &Arc<View>| self.view(&old.name).is_some_and(|new| Arc::ptr_eq(old, &new));
        let has_source = |(table, rows): &(Arc<TableDefinition>, u64)| matches!(self.outside(table), Ok(Some(now)) if !has_drifted(*rows, now.estimated_rows()));
        !has_read_clock
            && self.snapshot.has_tables(tables)
            && views.iter().all(has_view)
            && sources.iter().all(has_source)
    }
}

fn is_named(source: &NamedSource, name: &str) -> bool {
    source.definition.files.is_none() && source.definition.name.eq_ignore_ascii_case(name)
}

impl Catalog for Scope {
    fn now(&self) -> SystemTime {
        *self.now.get_or_init(SystemTime::now)
    }

    fn table(&self, name: &str) -> Option<Arc<TableDefinition>> {
        self.named(name).map(|source| source.definition).or_else(|| self.snapshot.table(name))
    }

    fn view(&self, name: &str) -> Option<Arc<View>> {
        let mut views = self.views.lock();
        if let Some(known) = views.iter().find(|view| view.name.eq_ignore_ascii_case(name)) {
            return Some(known.clone());
        }
        self.snapshot.registry.view(name).inspect(|view| views.push(view.clone()))
    }

    fn files(&self, files: &Files) -> sigla_planner::Result<Arc<TableDefinition>> {
        self.open(files).map(|opened| opened.definition).map_err(|error| match error {
            Error::Query(error) => error,
            other => {
                let stand_in = sigla_planner::Error::bind(other.to_string());
                self.snapshot.stop(other);
                stand_in
            }
        })
    }

    fn is_stored(&self, table: &TableDefinition) -> bool {
        table.files.is_none() && self.named(&table.name).is_none()
    }

    fn table_names(&self) -> Vec<String> {
        let inputs = self.inputs.iter().map(|input| input.definition.name.clone());
        inputs.chain(self.snapshot.registry.names()).collect()
    }

    fn can_rescan(&self, table: &TableDefinition) -> bool {
        self.estimate(table, |it| it.source.can_rescan(), |_| true)
    }

    fn row_count(&self, table: &TableDefinition) -> u64 {
        self.estimate(table, NamedSource::estimated_rows, |stored| stored.row_count(table))
    }

    fn statistics(&self, table: &TableDefinition, column: usize) -> ColumnStatistics {
        self.estimate(table, |it| it.statistics(column), |stored| stored.statistics(table, column))
    }

    fn sample(&self, table: &TableDefinition, column: usize) -> Option<Arc<sigla_planner::Sample>> {
        self.estimate(table, |_| None, |stored| stored.sample(table, column))
    }

    fn function(&self, name: &str) -> Option<Function> {
        self.snapshot.registry.function(name)
    }

    fn aggregate(&self, name: &str) -> Option<AggregateFunction> {
        self.snapshot.registry.aggregate(name)
    }

    fn function_names(&self) -> Vec<String> {
        self.snapshot.registry.function_names()
    }
}

impl Tables for Scope {
    fn has_inputs(&self) -> bool {
        !self.inputs.is_empty()
    }

    fn source(&self, table: &TableDefinition) -> Result<Arc<dyn TableSource>> {
        match self.outside(table)? {
            Some(outside) => Ok(outside.source),
            None => Ok(self.snapshot.version_of(table)?.source(self.control())),
        }
    }

    /// A plan that probes reads nothing else, so the latest version is as good as any.
    fn probe(
        &self,
        table: &TableDefinition,
        keys: &[Vec<Scalar>],
        columns: &[usize],
    ) -> Result<Batch> {
        let table = self.stored(table)?.table_of(table)?;
        let (arrays, rows) = table.probe(keys, ValueRef::from, columns)?;
        Ok(Batch { columns: arrays.into_iter().map(Vector::Plain).collect(), rows })
    }

    fn metadata(&self, table: &TableDefinition, fact: Metadata) -> Result<Scalar> {
        // Row ids have no metadata, and only a scan may ask for them.
        self.stored(table)?.table_of(table)?;
        self.snapshot.version_of(table)?.metadata(fact, self.control())
    }

    fn aggregate_body(&self, name: &str) -> Result<Arc<dyn AggregateBody>> {
        self.snapshot
            .registry
            .aggregate_body(name)
            .ok_or_else(|| self.snapshot.registry.unknown_function(name))
    }
}
