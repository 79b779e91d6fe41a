//! What the planner may ask about tables, views, files and functions.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::SystemTime;

use arrow_schema::{DataType, Field, Schema, SchemaRef};

use crate::function::{AggregateFunction, Function};
use crate::logical::LogicalPlan;
use crate::{Error, Files, Result, Sample, Scalar};

/// The planner's view of a database. Answers must not change while one statement is planned.
pub trait Catalog {
    /// The table with this name, in any letter case.
    fn table(&self, name: &str) -> Option<Arc<TableDefinition>>;

    /// The view with this name, in any letter case. It is asked for only if there is no such table.
    fn view(&self, _name: &str) -> Option<Arc<View>> {
        None
    }

    /// The table that these files make.
    fn files(&self, _files: &Files) -> Result<Arc<TableDefinition>> {
        Err(Error::unsupported("reading files"))
    }

    /// Whether the database stores the table's rows, so that it has metadata and can be written.
    fn is_stored(&self, _table: &TableDefinition) -> bool {
        true
    }

    /// The name of every table and view, to suggest the nearest after a typo.
    fn table_names(&self) -> Vec<String>;

    /// The scalar function with this name, which is in lower case. A catalog that adds functions
    /// should look among its own first, and fall back on [`Function::builtin`]. Operators and other
    /// syntax are not looked up.
    fn function(&self, name: &str) -> Option<Function> {
        Function::builtin(name)
    }

    /// The aggregate function with this name, which is in lower case.
    fn aggregate(&self, name: &str) -> Option<AggregateFunction> {
        AggregateFunction::core(name)
    }

    /// Every function's name, to suggest the nearest after a typo.
    fn function_names(&self) -> Vec<String> {
        Function::builtin_names()
            .map(str::to_owned)
            .chain(AggregateFunction::core_names())
            .collect()
    }

    /// The time at which the statement started. One that asks for it is good for just one run.
    fn now(&self) -> SystemTime {
        SystemTime::now()
    }

    /// Whether a query may scan the table more than once.
    fn can_rescan(&self, _table: &TableDefinition) -> bool {
        true
    }

    /// How many rows the table has.
    fn row_count(&self, table: &TableDefinition) -> u64;

    /// What is known of one column. This may build a dictionary, so it is asked only for the
    /// columns that a query reads, and never for a point query.
    fn statistics(&self, table: &TableDefinition, column: usize) -> ColumnStatistics;

    /// Some of one column's values. They are asked for only by a query that has a join.
    fn sample(&self, _table: &TableDefinition, _column: usize) -> Option<Arc<Sample>> {
        None
    }
}

/// The part of a table that writes do not change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct TableDefinition {
    /// The name, as it was written when the table was made.
    pub name: String,
    /// The columns. Strings are `Utf8View`, and no type is a dictionary.
    #[cfg_attr(feature = "serde", serde(with = "sigla_expr::serial"))]
    pub schema: SchemaRef,
    /// The positions of the primary key's columns; empty if there is no key.
    pub primary_key: Vec<usize>,
    /// The positions of the columns for which an option forbids a global dictionary.
    pub no_global_dictionary: Vec<usize>,
    /// The files that hold its rows, if it is not found by its name.
    pub files: Option<Arc<Files>>,
}

impl Hash for TableDefinition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl TableDefinition {
    /// A table with no primary key.
    pub fn new(name: impl Into<String>, schema: SchemaRef) -> Self {
        Self {
            name: name.into(),
            schema,
            primary_key: Vec::new(),
            no_global_dictionary: Vec::new(),
            files: None,
        }
    }

    /// The same stored table with a last column that tells its rows apart, until it is next written.
    pub fn with_row_ids(&self) -> Self {
        let id = Arc::new(Field::new("rowid", DataType::UInt32, false));
        let fields: Vec<_> = self.schema.fields().iter().cloned().chain([id]).collect();
        Self { schema: Arc::new(Schema::new(fields)), ..self.clone() }
    }

    /// The table of these files, which is named after them.
    pub fn of_files(files: Files, schema: SchemaRef) -> Self {
        let name = files.to_string();
        Self { files: Some(Arc::new(files)), ..Self::new(name, schema) }
    }

    /// The result of `DESCRIBE`: the name of each of its columns, and a value for each of the table's.
    pub fn description(&self) -> [(&'static str, Vec<Option<String>>); 4] {
        let fields = || self.schema.fields().iter();
        let nulls = fields().map(|field| if field.is_nullable() { "YES" } else { "NO" });
        let keys = (0..fields().len()).map(|it| self.primary_key.contains(&it).then_some("PRI"));
        let types = fields().map(|field| crate::types::name(field.data_type()).to_string());
        [
            ("column_name", fields().map(|field| Some(field.name().clone())).collect()),
            ("column_type", types.map(Some).collect()),
            ("null", nulls.map(|it| Some(it.to_owned())).collect()),
            ("key", keys.map(|it| it.map(str::to_owned)).collect()),
        ]
    }
}

/// A query with a name.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    /// The name, as it was written when the view was made.
    pub name: String,
    /// New names for the query's first columns.
    pub columns: Vec<String>,
    /// What gives its rows.
    pub query: ViewQuery,
}

/// The query of a [`View`].
#[derive(Clone, Debug, PartialEq)]
pub enum ViewQuery {
    /// Text, which is bound at each use.
    Sql(String),
    /// A tree from the plan builder.
    Plan(Box<LogicalPlan>),
}

/// Estimates for one column. They guide the plan, and never decide an answer.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ColumnStatistics {
    /// The least and the greatest value.
    pub range: Option<(Scalar, Scalar)>,
    /// About how many distinct values there are, or an upper bound on that.
    pub distinct: Option<u64>,
    /// About how many rows are NULL.
    pub nulls: u64,
    /// For strings and arrays of strings: whether they can be read as codes.
    pub dictionary: DictionaryStatus,
}

/// Whether a column has a global dictionary, or why not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DictionaryStatus {
    /// It has one.
    Global {
        /// How many values the dictionary holds, without NULL.
        values: u64,
    },
    /// It has more values than `low_cardinality_threshold` allows, which may depend on its rows.
    TooManyValues,
    /// Its values take more bytes than a dictionary may.
    TooManyBytes,
    /// An option of the table or the column forbids one.
    Forbidden,
    /// Its source offers none.
    #[default]
    Absent,
}
