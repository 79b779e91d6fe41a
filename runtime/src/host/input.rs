//! One stream of a host's batches.

use std::fmt;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{ArrowError, DataType, Field, Schema};
use itertools::Itertools;
use sigla_planner::TableDefinition;

use crate::{Error, IntoBatch, Result, table};

/// Large enough that an input of unknown size probes a join, rather than being built.
const ASSUMED_ROWS: u64 = 10_000_000;

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>;

/// Batches that a query reads under a table's name, with nothing loaded.
///
/// A column that the schema gives as a dictionary of strings runs on codes, whether the batches
/// share one dictionary or each brings its own. A query reads an input once, so it may name it only
/// once. The batches are asked for only by the thread that reads the result, which they may block.
///
/// ```
/// use std::sync::Arc;
/// use arrow_array::{DictionaryArray, RecordBatch, types::Int32Type};
/// use sigla::{Database, Input};
///
/// let cities: DictionaryArray<Int32Type> = ["Oslo", "Lima", "Oslo"].into_iter().collect();
/// let batch = RecordBatch::try_from_iter([("city", Arc::new(cities) as _)])?;
/// let visits = Input::new("visits", &batch.schema(), [batch])?;
///
/// let session = Database::new()?.session();
/// let mut cities = session.stream("SELECT DISTINCT city FROM visits", vec![visits])?;
/// assert_eq!(cities.next().unwrap()?.num_rows(), 2);
/// # Ok::<(), sigla::Error>(())
/// ```
pub struct Input {
    pub(super) outline: Outline,
    pub(super) batches: Batches,
}

/// What is known of an input before it is read.
#[derive(Clone, Debug)]
pub(super) struct Outline {
    pub definition: Arc<TableDefinition>,
    pub rows: u64,
    pub strings: Vec<Strings>,
}

/// How a column's strings arrive.
#[derive(Clone, Debug)]
pub(super) enum Strings {
    /// As plain values, or it holds something else.
    Plain,
    /// As dictionary arrays.
    Keyed,
    /// As dictionary arrays of just these values.
    Declared(ArrayRef),
}

impl Input {
    /// An input whose batches have `schema`'s columns, in any of Arrow's layouts for their types.
    pub fn new(
        name: &str,
        schema: &Schema,
        batches: impl IntoIterator<Item: IntoBatch, IntoIter: Send + 'static>,
    ) -> Result<Self> {
        let fields = table::normalize(schema, &[])
            .fields()
            .iter()
            .map(|field| Field::new(field.name(), field.data_type().clone(), true))
            .collect_vec();
        let definition = TableDefinition::new(name, Arc::new(Schema::new(fields)));
        table::check_definition(&definition)?;
        let strings = schema.fields().iter().map(|field| match field.data_type() {
            DataType::Dictionary(_, values) if values.is_string() => Strings::Keyed,
            _ => Strings::Plain,
        });
        let outline = Outline {
            definition: Arc::new(definition),
            rows: ASSUMED_ROWS,
            strings: strings.collect(),
        };
        let batches = batches.into_iter().map(|batch| {
            batch.into_batch().map_err(|error| match error {
                Error::Arrow(error) => error,
                other => ArrowError::ExternalError(other.into()),
            })
        });
        Ok(Self { outline, batches: Box::new(batches) })
    }

    /// About how many rows there are, for the join order and the choice of kernels. The default is
    /// ten million.
    pub fn estimated_rows(mut self, rows: u64) -> Self {
        self.outline.rows = rows;
        self
    }

    /// Declares every string that a column will have; any other fails the query.
    ///
    /// If `values` are sorted and distinct, batches whose dictionary is this very array have their
    /// `i32` keys used in place. Other batches are translated.
    pub fn global_dictionary(mut self, column: &str, values: ArrayRef) -> Result<Self> {
        let position = table::position(&self.outline.definition.schema, column)?;
        if matches!(self.outline.strings[position], Strings::Plain)
            || !values.data_type().is_string()
        {
            let message = format!(
                "column \"{column}\" must be a dictionary array, and its dictionary must hold strings"
            );
            return Err(Error::bind(message));
        }
        self.outline.strings[position] = Strings::Declared(values);
        Ok(self)
    }

    /// The table that the plan builder scans to read this input.
    pub fn definition(&self) -> Arc<TableDefinition> {
        self.outline.definition.clone()
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.outline.fmt(f)
    }
}
