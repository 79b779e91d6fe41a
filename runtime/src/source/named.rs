//! A source as the planner sees it.

use std::fmt;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use itertools::Itertools;
use sigla_planner::{ColumnStatistics, DictionaryStatus, TableDefinition};

use super::{TableSource, check_definition, normalize};
use crate::Result;

/// Large enough that a source of unknown size probes a join, rather than being built.
const ASSUMED_ROWS: u64 = 10_000_000;
/// What the planner takes the size of a dictionary to be, before any batch has shown it.
const ASSUMED_VALUES: u64 = 256;

/// A source under a table's name, with SQL's types for its columns.
#[derive(Clone)]
pub(crate) struct NamedSource {
    pub definition: Arc<TableDefinition>,
    pub source: Arc<dyn TableSource>,
}

impl NamedSource {
    pub fn new(name: &str, source: Arc<dyn TableSource>) -> Result<Self> {
        Ok(Self { definition: definition(name, &source.schema())?, source })
    }

    pub fn estimated_rows(&self) -> u64 {
        self.source.rows().map_or(ASSUMED_ROWS, |rows| rows as u64)
    }

    /// A dictionary that cannot be made is left out. The scan asks again, and reports why.
    pub fn statistics(&self, column: usize) -> ColumnStatistics {
        let Some(field) = self.definition.schema.fields().get(column) else {
            return ColumnStatistics::default();
        };
        let mut statistics = self.source.statistics(column);
        statistics.range.take_if(|(least, greatest)| {
            [least, greatest].iter().any(|it| it.is_null() || it.data_type() != field.data_type())
        });
        if *field.data_type() != DataType::Utf8View {
            statistics.dictionary = DictionaryStatus::Absent;
            return statistics;
        }
        let has_dictionary =
            |field: &Arc<Field>| matches!(field.data_type(), DataType::Dictionary(..));
        let values = match self.source.dictionary(column) {
            Ok(Some(dictionary)) => Some(dictionary.len() as u64),
            _ if self.source.schema().fields().get(column).is_some_and(has_dictionary) => {
                Some(statistics.distinct.unwrap_or(ASSUMED_VALUES))
            }
            _ => None,
        };
        if let Some(values) = values {
            statistics.distinct = Some(values);
            statistics.dictionary = DictionaryStatus::Global { values };
        }
        statistics
    }
}

/// The table that a source of this schema is.
pub(super) fn definition(name: &str, schema: &Schema) -> Result<Arc<TableDefinition>> {
    let normalized = normalize(schema, &[]);
    let fields = normalized.fields().iter();
    let fields = fields.map(|field| Field::new(field.name(), field.data_type().clone(), true));
    let definition = TableDefinition::new(name, Arc::new(Schema::new(fields.collect_vec())));
    check_definition(&definition).map(|()| Arc::new(definition))
}

impl fmt::Debug for NamedSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.definition.fmt(f)
    }
}
