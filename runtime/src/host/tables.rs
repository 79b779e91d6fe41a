//! A statement's inputs, in front of the database's tables.

use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use sigla_planner::function::Function;
use sigla_planner::logical::Metadata;
use sigla_planner::{Catalog, ColumnStatistics, DictionaryStatus, Scalar, TableDefinition};

use super::Input;
use super::ingest::Ingest;
use super::input::{Batches, Outline, Strings};
use super::keyed::{Keyed, declared_dictionary};
use crate::config::Config;
use crate::database::Snapshot;
use crate::exec::{SegmentFeed, Tables};
use crate::vector::{Batch, Dictionary, Domain, LiveSegment};
use crate::{Error, Result};

/// What the planner takes the size of a dictionary to be, before any batch has shown it.
const ASSUMED_VALUES: u64 = 256;

/// An input hides a table of the same name.
pub(crate) struct Hosted {
    snapshot: Snapshot<'static>,
    inputs: Vec<Attached>,
    most_values: usize,
}

struct Attached {
    outline: Outline,
    declared: Vec<Option<Arc<Dictionary>>>,
    /// Gone once a scan has them.
    batches: Mutex<Option<Batches>>,
}

impl Hosted {
    pub fn new(snapshot: Snapshot<'static>, inputs: Vec<Input>, config: &Config) -> Result<Self> {
        let names = inputs.iter().map(|input| input.outline.definition.name.to_ascii_lowercase());
        if let Some(name) = names.duplicates().next() {
            return Err(Error::bind(format!("two inputs are named \"{name}\"")));
        }
        let inputs = inputs.into_iter().map(|Input { outline, batches }| {
            let declared = outline.strings.iter().map(|strings| match strings {
                Strings::Declared(values) => declared_dictionary(config.isa, values).map(Some),
                _ => Ok(None),
            });
            Ok(Attached {
                declared: declared.collect::<Result<_>>()?,
                outline,
                batches: Mutex::new(Some(batches)),
            })
        });
        Ok(Self {
            snapshot,
            inputs: inputs.collect::<Result<_>>()?,
            most_values: config.limits().values,
        })
    }

    /// The same names and estimates, with no batches: enough to plan.
    pub fn describing(
        snapshot: Snapshot<'static>,
        inputs: &[Input],
        config: &Config,
    ) -> Result<Self> {
        let empty = |input: &Input| Input {
            outline: input.outline.clone(),
            batches: Box::new(std::iter::empty()),
        };
        Self::new(snapshot, inputs.iter().map(empty).collect(), config)
    }

    fn find(&self, name: &str) -> Option<&Attached> {
        self.inputs.iter().find(|input| input.outline.definition.name.eq_ignore_ascii_case(name))
    }

    /// A plan from the builder may describe an input other than the one that came with it.
    fn resolve(&self, table: &TableDefinition) -> Result<Option<&Attached>> {
        match self.find(&table.name) {
            Some(input) if *input.outline.definition != *table => Err(Error::bind(format!(
                "input \"{}\" is not as the plan describes it",
                table.name
            ))),
            found => Ok(found),
        }
    }

    /// The database's tables, for what only they can do.
    fn stored(&self, table: &TableDefinition) -> Result<&Snapshot<'static>> {
        match self.find(&table.name) {
            Some(_) => Err(Error::bind(format!(
                "input \"{}\" has no metadata and no primary key",
                table.name
            ))),
            None => Ok(&self.snapshot),
        }
    }
}

impl Catalog for Hosted {
    fn table(&self, name: &str) -> Option<Arc<TableDefinition>> {
        self.find(name)
            .map(|input| input.outline.definition.clone())
            .or_else(|| self.snapshot.table(name))
    }

    fn table_names(&self) -> Vec<String> {
        self.inputs
            .iter()
            .map(|input| input.outline.definition.name.clone())
            .chain(self.snapshot.table_names())
            .collect()
    }

    fn can_rescan(&self, table: &TableDefinition) -> bool {
        self.find(&table.name).is_none()
    }

    fn row_count(&self, table: &TableDefinition) -> u64 {
        self.find(&table.name)
            .map_or_else(|| self.snapshot.row_count(table), |input| input.outline.rows)
    }

    fn statistics(&self, table: &TableDefinition, column: usize) -> ColumnStatistics {
        let Some(input) = self.find(&table.name) else {
            return self.snapshot.statistics(table, column);
        };
        let mut statistics = ColumnStatistics::default();
        statistics.distinct = match input.outline.strings.get(column) {
            Some(Strings::Declared(values)) => Some(values.len() as u64),
            Some(Strings::Keyed) => Some(ASSUMED_VALUES),
            _ => None,
        };
        if let Some(values) = statistics.distinct {
            statistics.dictionary = DictionaryStatus::Global { values };
        }
        statistics
    }

    fn function(&self, name: &str) -> Option<Function> {
        self.snapshot.function(name)
    }

    fn function_names(&self) -> Vec<String> {
        self.snapshot.function_names()
    }
}

impl Tables for Hosted {
    fn segments(&self, table: &TableDefinition) -> Result<Vec<LiveSegment>> {
        self.stored(table)?.segments(table)
    }

    fn feed(
        &self,
        table: &TableDefinition,
        columns: &[usize],
    ) -> Result<Option<Box<dyn SegmentFeed>>> {
        let Some(input) = self.resolve(table)? else { return Ok(None) };
        let again = || {
            Error::bind(format!(
                "input \"{}\" can be read only once, but the query reads it twice",
                table.name
            ))
        };
        let batches = input.batches.lock().take().ok_or_else(again)?;
        let keyed = |column: usize| {
            let is_keyed = !matches!(input.outline.strings[column], Strings::Plain);
            is_keyed.then(|| Keyed::new(input.declared[column].clone(), self.most_values))
        };
        let columns = columns.iter().map(|column| (*column, keyed(*column))).collect();
        Ok(Some(Box::new(Ingest::new(input.outline.definition.clone(), batches, columns))))
    }

    fn has_feeds(&self) -> bool {
        !self.inputs.is_empty()
    }

    fn domain(&self, table: &TableDefinition, column: usize) -> Result<Option<Domain>> {
        let Some(input) = self.resolve(table)? else { return self.snapshot.domain(table, column) };
        Ok(input
            .declared
            .get(column)
            .cloned()
            .flatten()
            .map(|dictionary| Domain { dictionary, nullable: true }))
    }

    fn probe(
        &self,
        table: &TableDefinition,
        keys: &[Vec<Scalar>],
        columns: &[usize],
    ) -> Result<Batch> {
        self.stored(table)?.probe(table, keys, columns)
    }

    fn metadata(&self, table: &TableDefinition, fact: Metadata) -> Result<Scalar> {
        self.stored(table)?.metadata(table, fact)
    }
}
