//! How a database and its tables are set up.

use std::sync::Arc;

use arrow_schema::Schema;
use itertools::Itertools;
use parking_lot::RwLock;
use rayon::{ThreadPool, ThreadPoolBuilder};
use sigla_kernels::Isa;
use sigla_planner::{IfExists, TableDefinition};

use crate::config::{Config, DictionaryLimits};
use crate::exec::{DefaultBudget, Pool, Threads};
use crate::{Error, MemoryBudget, MemoryLimit, Result, Spill};

pub(crate) const MAX_THREADS: usize = 1024;
const MAX_SEGMENT_ROWS: usize = 1 << 17;
const DEFAULT_BATCH_ROWS: usize = 8192;
const DEFAULT_DICTIONARY_CACHE_BYTES: usize = 1 << 30;

/// Sets up a [`Database`](crate::Database).
#[derive(Clone, Debug)]
pub struct DatabaseBuilder {
    workers: Workers,
    isa: Option<Isa>,
    limits: DictionaryLimits,
    pub(super) dictionary_cache_bytes: usize,
    table_budget: Option<Arc<dyn MemoryBudget>>,
    batch_rows: usize,
    segment_rows: usize,
}

#[derive(Clone, Debug)]
enum Workers {
    AllCores,
    Count(usize),
    Host(Arc<ThreadPool>),
}

impl Default for DatabaseBuilder {
    fn default() -> Self {
        Self {
            workers: Workers::AllCores,
            isa: None,
            limits: DictionaryLimits::default(),
            dictionary_cache_bytes: DEFAULT_DICTIONARY_CACHE_BYTES,
            table_budget: None,
            batch_rows: DEFAULT_BATCH_ROWS,
            segment_rows: MAX_SEGMENT_ROWS,
        }
    }
}

impl DatabaseBuilder {
    /// Runs queries and loads on this many threads, up to 1,024. The default is one for each core.
    /// With 1, no thread is started and all work runs on the caller's.
    pub fn threads(self, threads: usize) -> Self {
        Self { workers: Workers::Count(threads), ..self }
    }

    /// Runs queries and loads on the host's pool, which is of the version of [`rayon`] that
    /// sigla re-exports.
    pub fn rayon_pool(self, pool: Arc<ThreadPool>) -> Self {
        Self { workers: Workers::Host(pool), ..self }
    }

    /// The instruction set. The default is the CPU's widest, or what `SIGLA_ISA` lowers that to.
    pub fn isa(self, isa: Isa) -> Self {
        Self { isa: Some(isa), ..self }
    }

    /// The most distinct strings that a column's dictionary may hold, up to `i32::MAX`. A column with
    /// more is kept as plain strings. By default any column may have 65,535, and one with eight rows
    /// for each value up to 1,048,576.
    pub fn low_cardinality_threshold(self, values: usize) -> Self {
        Self { limits: self.limits.with_threshold(values), ..self }
    }

    /// The most memory that the strings of one dictionary may take: 256 MiB by default.
    pub fn max_dictionary_bytes(self, bytes: usize) -> Self {
        Self { limits: DictionaryLimits { bytes, ..self.limits }, ..self }
    }

    /// The memory for keeping global dictionaries and their remap tables from one query to the
    /// next: 1 GiB by default. One that does not fit is built again when it is needed.
    pub fn dictionary_cache_bytes(self, bytes: usize) -> Self {
        Self { dictionary_cache_bytes: bytes, ..self }
    }

    /// Makes tables ask `budget` for their memory: rows, dictionaries, key indexes, the old versions
    /// that readers still hold, and what a load or a write has in hand. By default they have no limit.
    ///
    /// A load or a write that is refused fails with [`Error::TablesFull`], and changes nothing. Queries,
    /// `DELETE` and `DROP TABLE` work however full it is. It is called with a table's locks held, so
    /// it must not call the database.
    pub fn table_budget(self, budget: Arc<dyn MemoryBudget>) -> Self {
        Self { table_budget: Some(budget), ..self }
    }

    /// The most rows that an operator handles at a time: 8,192 by default, and up to 131,072. An
    /// aggregate gets up to four times as many, if each takes only a byte or two.
    pub fn batch_rows(self, rows: usize) -> Self {
        Self { batch_rows: rows, ..self }
    }

    /// The most rows in one segment of a table: 131,072 by default, and at most.
    pub fn segment_rows(self, rows: usize) -> Self {
        Self { segment_rows: rows, ..self }
    }

    pub(super) fn config(self) -> Result<Config> {
        let in_range = |name: &str, value: usize, most: usize| match value {
            1.. if value <= most => Ok(value),
            _ => Err(Error::limit(format!("{name} must be from 1 to {most}, not {value}"))),
        };
        let own_pool = |count: usize| -> Result<Threads> {
            if count == 1 {
                return Ok(Threads::Caller);
            }
            let builder = ThreadPoolBuilder::new().thread_name(|number| format!("sigla-{number}"));
            let pool = builder.num_threads(count).build();
            let pool = pool.map_err(|error| Error::Threads { reason: error.to_string() })?;
            Ok(Threads::Pool(Pool::new(Arc::new(pool))))
        };
        let is_host_pool = matches!(self.workers, Workers::Host(_));
        let threads = match self.workers {
            Workers::AllCores => {
                own_pool(std::thread::available_parallelism().map_or(1, usize::from))?
            }
            Workers::Count(count) => own_pool(in_range("threads", count, MAX_THREADS)?)?,
            Workers::Host(pool) => Threads::Pool(Pool::new(pool)),
        };
        let machine_bytes = MemoryLimit::machine_bytes(threads.count());
        Ok(Config {
            isa: self.isa.map_or_else(Isa::from_env, Ok)?,
            batch_rows: in_range("batch_rows", self.batch_rows, MAX_SEGMENT_ROWS)?,
            segment_rows: in_range("segment_rows", self.segment_rows, MAX_SEGMENT_ROWS)?,
            limits: RwLock::new(self.limits.checked()?),
            default_budget: Arc::new(DefaultBudget::new(machine_bytes, self.table_budget)),
            default_spill: Spill::default(),
            is_host_pool,
            threads,
        })
    }
}

/// How a new table is kept.
#[derive(Clone, Debug, Default)]
pub struct TableOptions {
    primary_key: Vec<String>,
    no_global_dictionary: Vec<String>,
    replace: bool,
}

impl TableOptions {
    /// Names the columns of the primary key, which are integers, decimals, dates, timestamps,
    /// booleans or strings.
    pub fn primary_key(self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { primary_key: columns.into_iter().map_into().collect(), ..self }
    }

    /// Names the string columns that get no global dictionary, and so run as plain strings.
    pub fn no_global_dictionary(self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { no_global_dictionary: columns.into_iter().map_into().collect(), ..self }
    }

    /// Whether it takes the place of a table with its name, as in `CREATE OR REPLACE TABLE`. The old
    /// one stays if the new one cannot be made.
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    pub(crate) fn if_exists(&self) -> IfExists {
        if self.replace { IfExists::Replace } else { IfExists::Fail }
    }

    pub(crate) fn definition(&self, name: &str, schema: &Schema) -> Result<TableDefinition> {
        let positions = |names: &[String]| -> Result<Vec<usize>> {
            names.iter().map(|name| crate::source::position(schema, name)).collect()
        };
        let primary_key = positions(&self.primary_key)?;
        let mut definition =
            TableDefinition::new(name, crate::source::normalize(schema, &primary_key));
        definition.primary_key = primary_key;
        definition.no_global_dictionary = positions(&self.no_global_dictionary)?;
        Ok(definition)
    }
}
