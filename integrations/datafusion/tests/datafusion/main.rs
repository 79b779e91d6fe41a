//! DataFusion with sigla, against DataFusion alone.

mod control;
mod generated;
mod install;
mod limits;
mod meaning;
mod parquet;
mod partitions;
mod pools;
mod pushdown;
mod reader;
mod spilling;
mod stages;
mod tables;
mod versions;
mod windows;
mod yardstick;

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::object_store::memory::InMemory;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::stream;
use sigla_datafusion::rewrite_stage;
use sigla_harness::{Answer, Result, Sessions, Source};

/// Only a test that would otherwise hang waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Small batches, so that a small table has many.
fn config() -> SessionConfig {
    SessionConfig::new().with_target_partitions(2).with_batch_size(2048)
}

/// Sessions in which `t` has the rows of a query.
async fn sessions_with(source: Source, rows: &str) -> Result<Sessions> {
    let sessions = Sessions::new(&config())?;
    sessions.add(source, "t", Answer::of(&sessions.plain, rows).await?.batches)?;
    Ok(sessions)
}

/// The answer with sigla, which must be the one without.
async fn agreed(sessions: &Sessions, sql: &str) -> Result<Answer> {
    let expected =
        Answer::of(&sessions.plain, sql).await.map_err(|it| format!("alone, {sql}: {it}"))?;
    let answer = Answer::of(&sessions.sigla, sql).await.map_err(|it| format!("{sql}: {it}"))?;
    answer.check_against(&expected).map_err(|it| format!("{sql}: {it}\n{}", answer.explain()))?;
    Ok(answer)
}

/// DataFusion's finished plan for a query, run as Ballista's executor would run a stage.
async fn as_stage(sessions: &Sessions, sql: &str) -> Result<Answer> {
    let Sessions { plain, database, .. } = sessions;
    let planned = plain.sql(sql).await?.create_physical_plan().await?;
    let plan = rewrite_stage(planned, database, &plain.runtime_env()).await?;
    Ok(Answer::of_plan(plain, sql, plan).await?)
}

/// Gives sessions one store in memory, at `memory:///`. DataFusion's own scan reads its files.
fn add_remote_store(contexts: &[&SessionContext]) -> Result {
    let (url, store) = (ObjectStoreUrl::parse("memory://")?, Arc::new(InMemory::new()));
    for context in contexts {
        context.register_object_store(url.as_ref(), store.clone());
    }
    Ok(())
}

/// A table whose batches come as a stream, of which DataFusion knows nothing.
fn streamed(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Arc<StreamingTable>> {
    #[derive(Debug)]
    struct Batches(SchemaRef, Vec<RecordBatch>);

    impl PartitionStream for Batches {
        fn schema(&self) -> &SchemaRef {
            &self.0
        }

        fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
            let batches = stream::iter(self.1.clone().into_iter().map(Ok));
            Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.0), batches))
        }
    }

    let partition = Arc::new(Batches(Arc::clone(&schema), batches));
    Ok(Arc::new(StreamingTable::try_new(schema, vec![partition])?))
}

/// Whether sigla ran some of the plan.
fn sigla_ran(answer: &Answer) -> bool {
    answer.counter("sigla_runs") > 0
}

/// The filters, aggregates, joins, sorts, windows and unions that DataFusion ran itself.
fn left_to_datafusion(answer: &Answer) -> Vec<&'static str> {
    let plan = answer.explain();
    let kinds =
        ["FilterExec", "AggregateExec", "JoinExec", "SortExec", "WindowAggExec", "UnionExec"];
    kinds.into_iter().filter(|kind| plan.contains(kind)).collect()
}
