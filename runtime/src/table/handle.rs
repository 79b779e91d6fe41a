//! A table that threads share, and the ways to read it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::DataType;
use crossbeam_utils::sync::{ShardedLock, ShardedLockReadGuard, ShardedLockWriteGuard};
use hashbrown::HashSet;
use itertools::Itertools;
use parking_lot::Mutex;
use sigla_planner::{DictionaryStatus, TableDefinition, types};

use super::cache::DictionaryCache;
use super::encode::{self, Encoder, Merged};
use super::load::{self, Loader, Part};
use super::state::{NewRows, State};
use super::store::{Sealed, Tail};
use super::version::Version;
use crate::config::Config;
use crate::exec::Threads;
use crate::vector::{Batch, Vector};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Table {
    id: u64,
    pub definition: Arc<TableDefinition>,
    pub(super) config: Arc<Config>,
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
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            state: ShardedLock::new(State::new(&definition, &config)),
            definition: Arc::new(definition),
            writer: Mutex::new(()),
            config,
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

    /// The latest version.
    pub fn version(&self) -> Arc<Version> {
        let state = self.state();
        state.version(|| self.encoder(state.store.segments()))
    }

    /// A column's global dictionary in one of this table's versions.
    pub fn dictionary(&self, version: &Version, column: usize) -> Result<Merged> {
        if self.definition.no_global_dictionary.contains(&column) && self.has_strings(column) {
            return Ok(Err(DictionaryStatus::Forbidden));
        }
        self.dictionaries.get((self.id, column), version, self.config.limits())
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
        let mut empty = State::new(&self.definition, &self.config);
        empty.is_retired = true;
        std::mem::swap(&mut *self.state_mut(), &mut empty);
        self.dictionaries.forget(self.id, self.definition.schema.fields().len());
    }

    /// An encoder whose model is the newest of the larger `neighbours`.
    pub(super) fn encoder<'a>(
        &self,
        neighbours: impl Iterator<Item = &'a Sealed> + Clone,
    ) -> Encoder {
        let segments = neighbours.map(|sealed| &sealed.rows.segment);
        let most_rows = segments.clone().map(|segment| segment.rows).max().unwrap_or(0);
        Encoder {
            isa: self.config.isa,
            schema: self.definition.schema.clone(),
            limits: self.config.limits(),
            model: segments.filter(|segment| segment.rows * 2 > most_rows).last().cloned(),
        }
    }

    pub(super) fn tail_capacity(&self) -> usize {
        Tail::MAX_ROWS.min(self.config.segment_rows)
    }

    fn loader<'a>(&'a self, threads: &'a Threads) -> Loader<'a> {
        let encoder = self.encoder(self.state().store.segments());
        Loader { table: &self.definition, encoder, segment_rows: self.config.segment_rows, threads }
    }

    /// Checks and encodes rows for a write.
    pub fn stage(
        &self,
        batches: impl IntoIterator<Item = RecordBatch>,
        threads: &Threads,
    ) -> Result<NewRows> {
        let (mut batches, mut first, mut rows) = (batches.into_iter(), Vec::new(), 0);
        while let Some(batch) = batches.next() {
            load::check_columns(&self.definition.name, self.definition.schema.fields(), &batch)?;
            rows += batch.num_rows();
            first.extend((batch.num_rows() > 0).then_some(batch));
            if rows > self.tail_capacity() {
                let all = first.into_iter().chain(batches).map(Ok);
                return Ok(NewRows::Many(self.loader(threads).batches(all)?));
            }
        }
        let plain = |batch: &RecordBatch| -> Result<Batch> {
            let mut batch = load::conform(&self.definition, batch)?;
            for vector in &mut batch.columns {
                *vector = Vector::Plain(encode::plain(self.config.isa, vector)?);
            }
            Ok(batch)
        };
        Ok(NewRows::Few(first.iter().map(plain).try_collect()?))
    }

    /// Like [`stage`](Self::stage), with each part on a thread of the pool.
    pub fn stage_parts(&self, parts: Vec<Part<'_>>) -> Result<NewRows> {
        Ok(NewRows::Many(self.loader(&self.config.threads).parts(parts)?))
    }

    /// An array as plain values of one of the table's columns.
    pub(super) fn plain_column(&self, column: usize, array: &ArrayRef) -> Result<ArrayRef> {
        let field = self.definition.schema.field(column).clone().with_nullable(true);
        let array = load::conform_column(&self.definition.name, &field, array)?;
        encode::plain(self.config.isa, &Vector::Plain(array))
    }

    /// Checks that a batch has the primary key's columns, in order.
    pub fn check_key_columns(&self, keys: &RecordBatch) -> Result<()> {
        let TableDefinition { name, schema, primary_key, .. } = &*self.definition;
        self.check_key_parts(keys.num_columns())?;
        let fields = primary_key.iter().map(|column| schema.fields()[*column].clone());
        load::check_columns(name, &fields.collect_vec(), keys)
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

pub(crate) fn check_definition(table: &TableDefinition) -> Result<()> {
    let (name, fields) = (&table.name, table.schema.fields());
    if fields.is_empty() {
        return Err(Error::bind(format!("table \"{name}\" needs at least one column")));
    }
    let mut seen = HashSet::new();
    if let Some(field) = fields.iter().find(|field| !seen.insert(field.name().to_ascii_lowercase()))
    {
        let column = field.name();
        return Err(Error::bind(format!("table \"{name}\" has two columns named \"{column}\"")));
    }
    if let Some(column) = table.primary_key.iter().duplicates().next() {
        let column = fields[*column].name();
        return Err(Error::bind(format!("the primary key names column \"{column}\" twice")));
    }
    for field in table.primary_key.iter().map(|column| &fields[*column]) {
        let data_type = field.data_type();
        if !types::is_integer_like(data_type)
            && !matches!(data_type, DataType::Utf8View | DataType::Boolean)
        {
            let (column, data_type) = (field.name(), types::name(data_type));
            return Err(Error::bind(format!(
                "column \"{column}\" is {data_type}, which cannot be part of a primary key"
            )));
        }
    }
    Ok(())
}
