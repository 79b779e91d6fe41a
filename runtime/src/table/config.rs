//! The settings that all of a database's tables and sessions share.

use std::sync::Arc;

use parking_lot::RwLock;
use sigla_kernels::Isa;

use super::Budget;
use crate::exec::{Resources, Threads};
use crate::{Error, MemoryBudget, Result};

#[derive(Debug)]
pub(crate) struct Config {
    pub isa: Isa,
    pub threads: Threads,
    /// Whether the pool also runs the host's tasks.
    pub is_host_pool: bool,
    pub batch_rows: usize,
    pub segment_rows: usize,
    pub limits: RwLock<DictionaryLimits>,
    pub table_budget: Option<Arc<dyn MemoryBudget>>,
}

/// How large a dictionary of strings may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DictionaryLimits {
    pub values: usize,
    pub bytes: usize,
}

impl DictionaryLimits {
    pub fn checked(self) -> Result<Self> {
        if i32::try_from(self.values).is_ok() {
            return Ok(self);
        }
        let (most, values) = (i32::MAX, self.values);
        Err(Error::limit(format!("low_cardinality_threshold must be at most {most}, not {values}")))
    }
}

impl Config {
    pub fn limits(&self) -> DictionaryLimits {
        *self.limits.read()
    }

    pub fn budget_of(&self, table: &str) -> Budget {
        Budget::new(table, self.table_budget.as_ref())
    }

    pub fn resources(&self) -> Resources {
        let (dictionary_values, pool) = (self.limits().values, self.threads.pool().cloned());
        Resources { isa: self.isa, batch_rows: self.batch_rows, dictionary_values, pool }
    }

    /// Where a writer may run work while other writers wait for it.
    ///
    /// Those writers may be tasks that fill the host's pool, or that a waiting rayon worker would
    /// pick up. Either way the work would never finish.
    pub fn writer_threads(&self) -> &Threads {
        if self.is_host_pool || rayon::current_thread_index().is_some() {
            &Threads::Caller
        } else {
            &self.threads
        }
    }
}
