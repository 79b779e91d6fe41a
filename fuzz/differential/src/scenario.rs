//! Everything that one seed stands for.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_cast::cast;
use arrow_schema::{DataType, Schema};
use itertools::Itertools;
use sigla::planner::types;
use sigla::{Database, DatabaseBuilder, TableOptions};

use crate::Result;
use crate::data::{self, Facts, Kind};
use crate::random::Random;
use crate::sql::{Author, Query, Source};

/// Tables, and the statements to run on them in order.
pub struct Scenario {
    pub(crate) seed: u64,
    pub(crate) tables: Vec<Table>,
    /// The `low_cardinality_threshold`, where a set-up does not choose its own.
    pub(crate) threshold: usize,
    pub(crate) steps: Vec<Step>,
}

pub(crate) struct Table {
    pub name: String,
    pub rows: RecordBatch,
    pub primary_key: Vec<String>,
}

/// One statement of a scenario.
pub enum Step {
    /// It changes a table.
    Write(String),
    /// It only reads.
    Query(Query),
}

/// A table's spare rows are appended in this many parts.
const APPENDS: usize = 3;

impl Scenario {
    /// A scenario with this many queries. Asking for more only adds to its end.
    ///
    /// One seed in 10, those that end in 9, has a table that is large enough to run in parallel.
    /// One in 50 has more than 65,536 rows.
    pub fn new(seed: u64, queries: usize) -> Result<Self> {
        Self::of_kinds(seed, &Kind::WEIGHTED, queries)
    }

    /// The same with this many rows in its largest table.
    pub fn with_rows(seed: u64, rows: usize, queries: usize) -> Result<Self> {
        Self::of_size(seed, Random::new(seed), &Kind::WEIGHTED, rows, queries)
    }

    /// The same as [`new`](Self::new) without intervals, blobs, UUIDs and times, for a comparison with another engine.
    pub fn portable(seed: u64, queries: usize) -> Result<Self> {
        Self::of_kinds(seed, Kind::PORTABLE, queries)
    }

    fn of_kinds(seed: u64, kinds: &[Kind], queries: usize) -> Result<Self> {
        let random = Random::new(seed);
        let largest = match seed % 50 {
            49 => random.pick(&[70_000, 140_000]),
            _ if seed % 10 == 9 => random.pick(&[21_000, 33_000]),
            _ => random.pick(&[20, 64, 130, 300, 600, 1500, 5000]),
        };
        Self::of_size(seed, random, kinds, largest, queries)
    }

    /// A scenario whose tables have about `largest` rows at most.
    pub(crate) fn of_size(
        seed: u64,
        random: Random,
        kinds: &[Kind],
        largest: usize,
        queries: usize,
    ) -> Result<Self> {
        let sizes = [
            largest,
            random.pick(&[largest, largest / 3, 257.min(largest), 40]),
            random.pick(&[0, 1, 2, 7, 7, 30, 30, 65]),
        ];
        let (mut tables, mut sources, mut appends) = (Vec::new(), Vec::new(), Vec::new());
        for (number, size) in sizes.into_iter().enumerate() {
            let (table, source) = table(&random, format!("t{number}"), kinds, size)?;
            let spare = random.pick(&[0, 5.min(size), size / 20, size / 3]);
            let (name, rows) = (&table.name, &table.rows);
            appends.extend((0..APPENDS).map(|part| {
                format!(
                    "INSERT INTO {name} SELECT * FROM {name}_spare \
                     WHERE abs(id) % {APPENDS} = {part}"
                )
            }));
            tables.push(Table {
                name: format!("{name}_spare"),
                rows: rows.slice(size - spare, spare),
                primary_key: Vec::new(),
            });
            tables.push(Table { rows: rows.slice(0, size - spare), ..table });
            sources.push(source);
        }
        random.shuffle(&mut appends);
        let threshold = random.pick(&[65_535, 65_535, 65_535, 100_000, 255, 16]);

        let (author, mut steps) =
            (Author::new(&random, &sources, kinds == Kind::PORTABLE), Vec::new());
        for _ in 0..queries {
            if random.percent(15) {
                let write = match random.below(10) {
                    0 => Some(format!("VACUUM t{}", random.below(sizes.len()))),
                    1..6 => appends.pop(),
                    _ => author.change(),
                };
                steps.extend(write.map(Step::Write));
            }
            steps.push(Step::Query(author.query()));
        }
        Ok(Self { seed, tables, threshold, steps })
    }

    /// The statements, in order.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// A database with the tables as they are before the first step.
    pub fn load(&self, builder: DatabaseBuilder) -> Result<Database> {
        let database = builder.build()?;
        for Table { name, rows, primary_key } in &self.tables {
            let options = TableOptions::default().primary_key(primary_key);
            database.create_table(name, rows.schema_ref(), [rows.clone()], &options)?;
        }
        Ok(database)
    }
}

/// A table with a unique `id`, and a column of each kind or more.
fn table(random: &Random, name: String, kinds: &[Kind], rows: usize) -> Result<(Table, Source)> {
    let (start, step) = random.pick(&[(0, 1), (0, 1), (-5, 1), (0, 7), (0, 1_000_000_007)]);
    let mut ids = (0..rows as i64).map(|row| start + row * step).collect_vec();
    if random.percent(40) {
        random.shuffle(&mut ids);
    }
    let id = Facts {
        top_share: 1.0 / rows.max(1) as f64,
        samples: ids.iter().step_by(rows / 12 + 1).map(|id| format!("({id})")).collect(),
        ..Facts::of(Kind::Integer, (rows as i64 * step + 5) as f64)
    };
    let ids: ArrayRef = Arc::new(Int64Array::from(ids));
    let (mut arrays, mut columns) = (vec![ids], vec![("id".to_owned(), id)]);
    for (number, kind) in kinds.iter().copied().enumerate() {
        let (mut values, facts) = data::column(random, kind, rows)?;
        if kind == Kind::Text {
            let coded = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
            values = cast(&values, &random.pick(&[DataType::Utf8, DataType::Utf8View, coded]))?;
        }
        arrays.push(values);
        columns.push((format!("{kind:?}{number}").to_lowercase(), facts));
    }

    let mut primary_key = Vec::new();
    if random.percent(60) {
        let can_be_key = |at: &usize| {
            let kind = columns[*at].1.kind;
            let is_exact = !matches!(kind, Kind::Float | Kind::Array | Kind::Interval | Kind::Blob);
            is_exact && arrays[*at].logical_null_count() == 0
        };
        let prefix = Some(random.below(columns.len() - 1) + 1).filter(can_be_key);
        primary_key.extend(prefix.into_iter().chain([0]).map(|at| columns[at].0.clone()));
    }
    // A UUID is known by its field.
    let fields = columns
        .iter()
        .zip(&arrays)
        .map(|((name, _), it)| types::field(name, it.data_type().clone()));
    let batch = RecordBatch::try_new(Schema::new(fields.collect_vec()).into(), arrays)?;
    let source =
        Source { sql: name.clone(), columns, rows: rows as f64, primary_key: primary_key.clone() };
    Ok((Table { name, rows: batch, primary_key }, source))
}
