//! The settings that all of a database's tables and sessions share.

use std::sync::Arc;

use parking_lot::RwLock;
use sigla_kernels::Isa;

use crate::exec::{DefaultBudget, Resources, Threads};
use crate::{Error, Result, Spill};

#[derive(Debug)]
pub(crate) struct Config {
    pub isa: Isa,
    pub threads: Threads,
    /// Whether the pool also runs the host's tasks.
    pub is_host_pool: bool,
    pub batch_rows: usize,
    pub segment_rows: usize,
    pub limits: RwLock<DictionaryLimits>,
    /// That of a session which was given none. It also hears what the tables take.
    pub default_budget: Arc<DefaultBudget>,
    pub default_spill: Spill,
}

/// How large a dictionary of strings may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DictionaryLimits {
    pub values: usize,
    /// Past this many values, a column must also repeat them.
    pub unrepeated_values: usize,
    pub bytes: usize,
}

/// With fewer rows for each value, work on a large dictionary costs about as much as work on the rows.
const ROWS_PER_VALUE: usize = 8;

impl Default for DictionaryLimits {
    fn default() -> Self {
        Self { values: 1 << 20, unrepeated_values: u16::MAX.into(), bytes: 256 << 20 }
    }
}

impl DictionaryLimits {
    /// A threshold that a user has chosen holds however few rows there are.
    pub fn with_threshold(self, values: usize) -> Self {
        Self { values, unrepeated_values: values, ..self }
    }

    /// The threshold that a user has chosen, if any.
    pub fn threshold(self) -> Option<usize> {
        (self.values == self.unrepeated_values).then_some(self.values)
    }

    pub fn without_threshold(self) -> Self {
        Self { bytes: self.bytes, ..Self::default() }
    }

    /// Whether these allow some dictionary that the `other` limits do not.
    pub fn exceeds(self, other: Self) -> bool {
        self.values > other.values
            || self.unrepeated_values > other.unrepeated_values
            || self.bytes > other.bytes
    }

    /// Why a column of this many rows has too many values for a dictionary.
    pub fn too_many_values(self, rows: usize) -> String {
        let Self { values, unrepeated_values, .. } = self;
        match self.values_for(rows) < values {
            true => format!(
                "it has over {unrepeated_values} values and repeats them too seldom: each needs \
                 {ROWS_PER_VALUE} rows, unless low_cardinality_threshold is set"
            ),
            false => format!("it has more values than low_cardinality_threshold allows ({values})"),
        }
    }

    /// The most values for a column of this many rows.
    pub fn values_for(self, rows: usize) -> usize {
        (rows / ROWS_PER_VALUE).max(self.unrepeated_values).min(self.values)
    }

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

    pub fn resources(&self) -> Resources {
        let limits = self.limits();
        Resources {
            isa: self.isa,
            batch_rows: self.batch_rows,
            dictionary_values: limits.unrepeated_values,
            repeated_values: limits.values,
            pool: self.threads.pool().cloned(),
        }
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
