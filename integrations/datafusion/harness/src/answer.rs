//! A query's result, and whether two results agree.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Float64Type, SchemaRef};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::physical_plan::{ExecutionPlan, collect, displayable};
use datafusion::prelude::SessionContext;
use itertools::Itertools;

use crate::Result;

/// Float sums depend on the order of their terms.
const TOLERANCE: f64 = 1e-9;

/// What a query gave.
pub struct Answer {
    /// The plan, after it has run.
    pub plan: Arc<dyn ExecutionPlan>,
    /// The rows.
    pub batches: Vec<RecordBatch>,
    /// From the SQL text to the last batch.
    pub time: Duration,
    is_ordered: bool,
}

/// The doubles as numbers, and all other values as text.
#[derive(Clone, Debug, Default)]
struct Row {
    texts: Vec<String>,
    doubles: Vec<f64>,
}

impl Answer {
    /// Runs a query. If it has `ORDER BY`, that must decide the order of all of its rows.
    pub async fn of(context: &SessionContext, sql: &str) -> datafusion::error::Result<Self> {
        let start = Instant::now();
        let plan = context.sql(sql).await?.create_physical_plan().await?;
        let answer = Self::of_plan(context, sql, plan).await?;
        Ok(Self { time: start.elapsed(), ..answer })
    }

    /// Runs a plan that was made for a query.
    pub async fn of_plan(
        context: &SessionContext,
        sql: &str,
        plan: Arc<dyn ExecutionPlan>,
    ) -> datafusion::error::Result<Self> {
        let start = Instant::now();
        let batches = collect(Arc::clone(&plan), context.task_ctx()).await?;
        Ok(Self { plan, batches, time: start.elapsed(), is_ordered: sql.contains("ORDER BY") })
    }

    /// How many rows there are.
    pub fn row_count(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    /// The plan, as `EXPLAIN` prints it.
    pub fn explain(&self) -> String {
        displayable(self.plan.as_ref()).indent(true).to_string()
    }

    /// The sum of a counter over the plan's nodes.
    pub fn counter(&self, name: &str) -> usize {
        let (mut pending, mut sum) = (vec![&self.plan], 0);
        while let Some(node) = pending.pop() {
            pending.extend(node.children());
            let count = node.metrics().and_then(|metrics| metrics.sum_by_name(name));
            sum += count.map_or(0, |count| count.as_usize());
        }
        sum
    }

    /// Fails unless the schemas are the same.
    pub fn check_schema_against(&self, expected: &Self) -> Result {
        let schemas = [self.schemas(), expected.schemas()];
        if let Some(odd) = schemas[0].iter().find(|schema| !schemas[1].contains(schema)) {
            return Err(format!("the schema is {odd:?}, not {:?}", schemas[1]).into());
        }
        Ok(())
    }

    /// Fails unless the schemas and the rows are the same.
    pub fn check_against(&self, expected: &Self) -> Result {
        self.check_schema_against(expected)?;
        let (rows, expected) = (self.rows()?, expected.rows()?);
        if rows.len() != expected.len() {
            return Err(format!("there are {} rows, not {}", rows.len(), expected.len()).into());
        }
        match rows.iter().zip(&expected).find(|(row, expected)| !row.agrees_with(expected)) {
            Some((row, expected)) => Err(format!("a row is {row:?}, not {expected:?}").into()),
            None => Ok(()),
        }
    }

    /// The plan's schema and the batches'.
    fn schemas(&self) -> Vec<SchemaRef> {
        let schemas = self.batches.iter().map(RecordBatch::schema);
        schemas.chain([self.plan.schema()]).dedup().collect()
    }

    fn rows(&self) -> Result<Vec<Row>> {
        let (mut all, options) = (Vec::new(), FormatOptions::new().with_null("<null>"));
        for batch in &self.batches {
            let mut rows = vec![Row::default(); batch.num_rows()];
            for column in batch.columns() {
                let texts = ArrayFormatter::try_new(column, &options)?;
                let doubles = column.as_primitive_opt::<Float64Type>();
                for (index, row) in rows.iter_mut().enumerate() {
                    let double =
                        doubles.filter(|_| column.is_valid(index)).map(|it| it.value(index));
                    match double.filter(|double| double.is_normal()) {
                        Some(double) => row.doubles.push(double),
                        None => row.texts.push(texts.value(index).to_string()),
                    }
                }
            }
            all.extend(rows);
        }
        if !self.is_ordered {
            let bits = |row: &Row| row.doubles.iter().map(|it| it.to_bits()).collect_vec();
            all.sort_by(|a, b| a.texts.cmp(&b.texts).then_with(|| bits(a).cmp(&bits(b))));
        }
        Ok(all)
    }
}

impl Row {
    fn agrees_with(&self, other: &Self) -> bool {
        let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= TOLERANCE * b.abs();
        self.texts == other.texts && self.doubles.iter().zip(&other.doubles).all(is_near)
    }
}
