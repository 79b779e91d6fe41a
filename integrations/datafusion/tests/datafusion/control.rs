//! DataFusion's memory pool, its cancellation and its threads.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use datafusion::arrow::array::{DictionaryArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Int32Type, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::{DataFusionError, plan_err};
use datafusion::execution::memory_pool::{GreedyMemoryPool, PeakRecordingPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::SessionContext;
use futures::stream::{self, BoxStream, StreamExt};
use sigla::Database;
use sigla_datafusion::install;
use sigla_harness::{Answer, Result, Source};
use tokio::runtime::Builder;
use tokio::sync::{Notify, mpsc};
use tokio::task::yield_now;
use tokio::time::timeout;

use crate::{PATIENCE, config, sessions_with, sigla_ran};

const ROWS: &str = "SELECT n * 1000003000 AS n FROM range(200000) r(n)";
const GROUPS: &str = "SELECT n, count(*) FROM t GROUP BY n";

fn limited(database: &Database, bytes: usize) -> Result<SessionContext> {
    let pool = PeakRecordingPool::new(Arc::new(GreedyMemoryPool::new(bytes)));
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(pool)).build_arc()?;
    let context = SessionContext::new_with_config_rt(config().with_target_partitions(1), runtime);
    install(&context, database)?;
    Ok(context)
}

#[tokio::test]
async fn working_memory_comes_from_the_pool_and_goes_back() -> Result {
    let database = sessions_with(Source::Tables, ROWS).await?.database;
    let context = limited(&database, 1 << 30)?;
    assert!(sigla_ran(&Answer::of(&context, GROUPS).await?));
    let pool = Arc::clone(&context.runtime_env().memory_pool);
    let peak = PeakRecordingPool::from_pool(pool.as_ref()).ok_or("another pool")?.peak_reserved();
    assert!(peak >= 200_000 * size_of::<i64>(), "{peak}");
    assert_eq!(pool.reserved(), 0);
    Ok(())
}

#[tokio::test]
async fn a_function_need_not_expect_a_value_that_no_row_has() -> Result {
    let context = words(|| stream::empty().boxed())?;
    let body = Arc::new(|arguments: &[ColumnarValue]| {
        assert_eq!(arguments[0].to_array(1)?.logical_null_count(), 0);
        Ok(arguments[0].clone())
    });
    context.register_udf(create_udf(
        "strict",
        vec![DataType::Utf8],
        DataType::Utf8,
        Volatility::Immutable,
        body,
    ));
    let answer =
        Answer::of(&context, "SELECT strict(word), count(*) FROM words GROUP BY 1").await?;
    assert_eq!((answer.row_count(), sigla_ran(&answer)), (2, true));
    Ok(())
}

/// Each batch outlasts a time slice, and the runtime's one thread must come back after it.
#[test]
fn dropping_a_query_stops_the_work() -> Result {
    let (rows, entered) = (Arc::new(AtomicUsize::new(0)), Arc::new(Notify::new()));
    let shared = (Arc::clone(&rows), Arc::clone(&entered));
    let body = Arc::new(move |arguments: &[ColumnarValue]| {
        let (rows, entered) = &shared;
        rows.fetch_add(arguments[0].to_array(1).map_or(0, |it| it.len()), SeqCst);
        entered.notify_one();
        thread::sleep(Duration::from_millis(2));
        Ok(arguments[0].clone())
    });
    let slow =
        create_udf("slow", vec![DataType::Int64], DataType::Int64, Volatility::Immutable, body);

    let runtime = Builder::new_current_thread().event_interval(1).build()?;
    let sessions = runtime.block_on(sessions_with(Source::Tables, ROWS))?;
    sessions.sigla.register_udf(slow);
    runtime.block_on(async {
        tokio::select! {
            biased;
            () = entered.notified() => {}
            _ = Answer::of(&sessions.sigla, "SELECT sum(slow(n)) FROM t") => panic!("it ended"),
        }
        for _ in 0..100 {
            yield_now().await;
        }
    });
    let rows = rows.load(SeqCst);
    assert!((1..50_000).contains(&rows), "{rows} of 200,000 rows were read");
    assert_eq!(sessions.sigla.runtime_env().memory_pool.reserved(), 0);
    Ok(())
}

/// The runtime's only blocking thread is taken, and its other thread also runs the source.
#[test]
fn a_query_needs_no_thread_that_waits() -> Result {
    let runtime = Builder::new_current_thread().max_blocking_threads(1).enable_time().build()?;
    let (_release, released) = mpsc::channel::<()>(1);
    runtime.spawn_blocking(move || { released }.blocking_recv());
    let context = words(|| stream::once(yield_now()).flat_map(|()| stream::empty()).boxed())?;
    let answer = async { timeout(PATIENCE, Answer::of(&context, WORD_COUNTS)).await };
    assert!(sigla_ran(&runtime.block_on(answer)??));
    Ok(())
}

type Batches = BoxStream<'static, datafusion::error::Result<RecordBatch>>;

/// A source that gives one batch of dictionary strings, and then `rest`.
struct Words {
    first: RecordBatch,
    rest: Box<dyn Fn() -> Batches + Send + Sync>,
}

impl std::fmt::Debug for Words {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.first.fmt(f)
    }
}

impl PartitionStream for Words {
    fn schema(&self) -> &SchemaRef {
        self.first.schema_ref()
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = stream::iter([Ok(self.first.clone())]).chain((self.rest)());
        Box::pin(RecordBatchStreamAdapter::new(self.first.schema(), batches))
    }
}

fn words(rest: impl Fn() -> Batches + Send + Sync + 'static) -> Result<SessionContext> {
    let word: DictionaryArray<Int32Type> = ["b", "a", "b"].into_iter().collect();
    let first = RecordBatch::try_from_iter([("word", Arc::new(word) as _)])?;
    let table = StreamingTable::try_new(
        first.schema(),
        vec![Arc::new(Words { first, rest: Box::new(rest) })],
    )?;
    let context = SessionContext::new_with_config(config().with_target_partitions(1));
    install(&context, &Database::new()?)?;
    context.register_table("words", Arc::new(table))?;
    Ok(context)
}

const WORD_COUNTS: &str = "SELECT word, count(*) FROM words GROUP BY word";

#[tokio::test]
async fn dropping_a_query_drops_a_source_that_it_waits_for() -> Result {
    // The source hands out a sender, whose channel closes when its stream is dropped.
    let (opened, mut watchers) = mpsc::unbounded_channel();
    let context = words(move || {
        let (watcher, mut alive) = mpsc::channel(1);
        _ = opened.send(watcher);
        stream::poll_fn(move |task| alive.poll_recv(task)).boxed()
    })?;
    let watcher = tokio::select! {
        _ = Answer::of(&context, WORD_COUNTS) => panic!("it ended"),
        watcher = watchers.recv() => watcher.ok_or("the source was not read")?,
    };
    Ok(timeout(PATIENCE, watcher.closed()).await?)
}

#[tokio::test]
async fn a_sources_error_comes_back_as_it_was() -> Result {
    assert!(sigla_ran(&Answer::of(&words(|| stream::empty().boxed())?, WORD_COUNTS).await?));
    let context = words(|| stream::iter([plan_err!("the disk is gone")]).boxed())?;
    let error = Answer::of(&context, WORD_COUNTS).await.err().ok_or("it ran")?;
    assert!(matches!(&error, DataFusionError::Plan(cause) if cause.contains("disk")), "{error}");
    Ok(())
}

#[tokio::test]
async fn distinct_with_a_limit_still_stops_early() -> Result {
    let word: DictionaryArray<Int32Type> = ["c"; 100].into_iter().collect();
    let batch = RecordBatch::try_from_iter([("word", Arc::new(word) as _)])?;
    let context = words(move || stream::repeat(batch.clone()).map(Ok).boxed())?;
    let answer = Answer::of(&context, "SELECT DISTINCT word FROM words LIMIT 3");
    assert_eq!(timeout(PATIENCE, answer).await??.row_count(), 3);
    Ok(())
}
