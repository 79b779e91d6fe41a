//! Under a pool with a limit, sigla spills through the disk manager and gives the same rows.

use std::io::{self, Write};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::DataFusionError;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::disk_manager::{DiskManager, DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::{SpillFile, SpillWriter, TempFileFactory};
use datafusion::prelude::SessionContext;
use futures::{Stream, StreamExt, TryStreamExt};
use sigla_harness::{Answer, Result, Sessions, Source, register_files};
use tempfile::TempDir;

use crate::pools::{Watched, fair, greedy, set_runtime, unbounded};
use crate::{agreed, config, left_to_datafusion, sessions_with, streamed};

const ROWS: &str = "SELECT n * 1000003000 AS n, 'w' || (n % 5) AS w FROM range(150000) r(n)";
const GROUPS: &str = "SELECT n, w, count(*) FROM t GROUP BY n, w";
const SORT: &str = "SELECT n, w FROM t ORDER BY w, n DESC";
const JOIN: &str =
    "SELECT a.w, b.w, count(*), max(a.n) FROM t a JOIN t b ON a.n = b.n GROUP BY 1, 2";
const SMALL_POOL: usize = 1 << 20;

/// The answer in this pool, which must be DataFusion's with no limit.
async fn spilled(sessions: &Sessions, pool: Arc<dyn MemoryPool>, sql: &str) -> Result<Answer> {
    let pool = Watched::install(&sessions.sigla, pool)?;
    let answer = agreed(sessions, sql).await.map_err(|error| format!("in {pool}, {error}"))?;
    assert!(pool.has_spilled(), "in {pool}, {sql}\n{}", answer.explain());
    Ok(answer)
}

async fn all_operators_spill(sessions: &Sessions) -> Result {
    for pool in [greedy, fair] {
        for sql in [GROUPS, SORT, JOIN] {
            let answer = spilled(sessions, pool(SMALL_POOL), sql).await?;
            assert_eq!(left_to_datafusion(&answer), [""; 0], "{sql}");
            Watched::of(&sessions.sigla)?.check_settled().await?;
        }
    }
    Ok(())
}

/// A query in one partition does no work but while it is polled.
async fn in_one_partition() -> Result<Sessions> {
    let sessions = Sessions::new(&config().with_target_partitions(1))?;
    sessions.add(Source::Tables, "t", Answer::of(&sessions.plain, ROWS).await?.batches)?;
    Ok(sessions)
}

fn set_disk(context: &SessionContext, disk: DiskManagerBuilder) -> Result {
    set_runtime(context, |runtime| runtime.with_disk_manager_builder(disk))
}

/// The error of a query that needs more than the pool and this disk give.
async fn exhausted(disk: DiskManagerBuilder) -> Result<String> {
    let sessions = sessions_with(Source::Tables, ROWS).await?;
    set_disk(&sessions.sigla, disk)?;
    let pool = Watched::install(&sessions.sigla, greedy(SMALL_POOL))?;
    let error = Answer::of(&sessions.sigla, SORT).await.err().ok_or("it ran")?;
    assert!(matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)), "{error}");
    pool.check_settled().await?;
    agreed(&sessions, "SELECT w, count(*) FROM t GROUP BY w").await?;
    Ok(error.to_string())
}

#[tokio::test(flavor = "multi_thread")]
async fn over_a_table() -> Result {
    all_operators_spill(&sessions_with(Source::Tables, ROWS).await?).await
}

#[tokio::test]
async fn over_a_file() -> Result {
    let (sessions, folder) = (Sessions::new(&config())?, TempDir::new()?);
    // A sort holds a whole dictionary of numbers, which by default is as large as this pool.
    let options = "OPTIONS ('format.dictionary_page_size_limit' '16384')";
    let copy = format!("COPY ({ROWS}) TO '{}/t.parquet' {options}", folder.path().display());
    Answer::of(&sessions.plain, &copy).await?;
    for context in [&sessions.plain, &sessions.sigla] {
        register_files(context, folder.path()).await?;
    }
    all_operators_spill(&sessions).await
}

#[tokio::test]
async fn over_a_stream() -> Result {
    let sessions = Sessions::new(&config())?;
    let rows = Answer::of(&sessions.plain, ROWS).await?;
    let batches = Source::BatchDictionaries.lay_out(&rows.batches, 0)?;
    let table = streamed(batches[0].schema(), batches)?;
    for context in [&sessions.plain, &sessions.sigla] {
        context.register_table("t", table.clone())?;
    }
    all_operators_spill(&sessions).await
}

/// A sort by a float stays with DataFusion, and takes all that it can get of the pool.
#[tokio::test]
async fn both_engines_spill_in_one_pool() -> Result {
    let config = config().with_target_partitions(1).with_sort_spill_reservation_bytes(64 << 10);
    let sessions = Sessions::new(&config)?;
    sessions.add(Source::Tables, "t", Answer::of(&sessions.plain, ROWS).await?.batches)?;
    let above = "SELECT n, count(*) FROM t GROUP BY n ORDER BY n::DOUBLE";
    let below = "SELECT t.w, count(*) FROM t JOIN (SELECT DISTINCT n::DOUBLE AS f FROM t) x
                 ON n = f::BIGINT GROUP BY 1";
    for pool in [greedy, fair] {
        for sql in [above, below] {
            let answer = spilled(&sessions, pool(2 * SMALL_POOL), sql).await?;
            assert_eq!(left_to_datafusion(&answer).len(), 1, "{}", answer.explain());
        }
    }
    Ok(())
}

/// The first query waits for its reader, in another session, with its sorted rows in the pool.
#[tokio::test]
async fn a_query_spills_the_rows_of_another_in_its_pool() -> Result {
    let sessions = in_one_partition().await?;
    let pool = Watched::install(&sessions.sigla, greedy(4 * SMALL_POOL))?;
    let other = SessionContext::new_with_config_rt(
        config().with_target_partitions(1),
        sessions.sigla.runtime_env(),
    );
    sigla_datafusion::install(&other, &sessions.database)?;
    let (mut waiting, mut rows) = (Vec::new(), 0);
    for context in [&other, &sessions.sigla].repeat(3) {
        let mut stream = context.sql(SORT).await?.execute_stream().await?;
        rows += stream.try_next().await?.ok_or("no rows")?.num_rows();
        waiting.push(stream);
    }
    agreed(&sessions, GROUPS).await?;
    for mut stream in waiting {
        while let Some(batch) = stream.try_next().await? {
            rows += batch.num_rows();
        }
    }
    assert_eq!((rows, pool.has_spilled()), (6 * 150_000, true));
    pool.check_settled().await
}

#[tokio::test]
async fn files_have_no_name_and_go_with_a_dropped_query() -> Result {
    let (sessions, folder) = (in_one_partition().await?, TempDir::new()?);
    let mode = DiskManagerMode::Directories(vec![folder.path().to_owned()]);
    set_disk(&sessions.sigla, DiskManager::builder().with_mode(mode))?;
    let pool = Watched::install(&sessions.sigla, greedy(SMALL_POOL))?;
    let mut stream = sessions.sigla.sql(SORT).await?.execute_stream().await?;
    stream.next().await.ok_or("no rows")??;

    let disk = Arc::clone(&sessions.sigla.runtime_env().disk_manager);
    assert!(disk.used_disk_space() > 0);
    let [own] = &disk.temp_dir_paths()[..] else { return Err("not one folder".into()) };
    assert!(own.starts_with(folder.path()));
    assert_eq!(own.read_dir()?.count(), 0);
    drop(stream);
    pool.check_settled().await
}

#[tokio::test]
async fn a_full_disk_is_named() -> Result {
    let error = exhausted(DiskManager::builder().with_max_temp_directory_size(100 << 10)).await?;
    assert!(error.contains("max_temp_directory_size"), "{error}");
    Ok(())
}

#[tokio::test]
async fn a_disabled_disk_is_named() -> Result {
    let error = exhausted(DiskManager::builder().with_mode(DiskManagerMode::Disabled)).await?;
    assert!(error.contains("the disk manager is disabled"), "{error}");
    Ok(())
}

/// How a host's files differ from DataFusion's.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Custom {
    Plain,
    WithoutPath,
    /// The bytes at the path are not those that were written.
    Inverted,
}

struct Factory(Arc<DiskManager>, Custom);
struct HostFile(Arc<dyn SpillFile>, Custom);
struct HostWriter(Box<dyn SpillWriter>, Custom);

impl Custom {
    fn recode(self, bytes: &[u8]) -> Vec<u8> {
        bytes.iter().map(|byte| if self == Self::Inverted { !byte } else { *byte }).collect()
    }
}

impl TempFileFactory for Factory {
    fn create_temp_file(&self, purpose: &str) -> datafusion::error::Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(HostFile(self.0.create_tmp_file(purpose)?, self.1)))
    }
}

impl SpillFile for HostFile {
    fn path(&self) -> Option<&Path> {
        self.0.path().filter(|_| self.1 != Custom::WithoutPath)
    }

    fn size(&self) -> Option<u64> {
        self.0.size()
    }

    fn read_stream(
        &self,
    ) -> datafusion::error::Result<
        Pin<Box<dyn Stream<Item = datafusion::error::Result<Bytes>> + Send>>,
    > {
        let custom = self.1;
        Ok(self.0.read_stream()?.map_ok(move |bytes| custom.recode(&bytes).into()).boxed())
    }

    fn open_writer(&self) -> datafusion::error::Result<Box<dyn SpillWriter>> {
        Ok(Box::new(HostWriter(self.0.open_writer()?, self.1)))
    }
}

impl Write for HostWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(&self.1.recode(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl SpillWriter for HostWriter {
    fn finish(&mut self) -> datafusion::error::Result<()> {
        self.0.finish()
    }
}

#[tokio::test]
async fn a_hosts_files_are_used_by_the_engine_that_can_read_them() -> Result {
    let sessions = in_one_partition().await?;
    for custom in [Custom::Plain, Custom::WithoutPath, Custom::Inverted] {
        let files = Arc::new(DiskManager::builder().build()?);
        let factory = Arc::new(Factory(Arc::clone(&files), custom));
        set_disk(&sessions.sigla, DiskManager::builder().with_temp_file_factory(factory))?;
        for (pool, is_taken) in
            [(unbounded(), true), (greedy(2 * SMALL_POOL), custom == Custom::Plain)]
        {
            let pool = Watched::install(&sessions.sigla, pool)?;
            let answer = agreed(&sessions, GROUPS).await?;
            assert_eq!(left_to_datafusion(&answer).is_empty(), is_taken, "{custom:?}");
            pool.check_settled().await?;
        }
        assert_eq!(files.spilling_progress().active_files_count, 0);
    }
    Ok(())
}

#[tokio::test]
async fn a_limit_that_is_set_later_counts() -> Result {
    let sessions = sessions_with(Source::Tables, ROWS).await?;
    sessions.sigla.sql("SET datafusion.runtime.memory_limit = '1M'").await?;
    agreed(&sessions, SORT).await?;
    sessions.sigla.sql("SET datafusion.runtime.max_temp_directory_size = '1K'").await?;
    let error = Answer::of(&sessions.sigla, SORT).await.err().ok_or("it ran")?;
    assert!(matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)), "{error}");
    Ok(())
}

/// Only the last batches are wide.
#[tokio::test]
async fn a_result_that_has_begun_stays_within_the_pool() -> Result {
    let sessions = sessions_with(Source::Tables, "SELECT n FROM range(420000) r(n)").await?;
    let pool = Watched::install(&sessions.sigla, greedy(SMALL_POOL))?;
    let answer = Answer::of(&sessions.sigla, "SELECT repeat('x', n / 410000 * 500) FROM t").await?;
    assert_eq!(answer.row_count(), 420_000);
    pool.check_settled().await
}

#[tokio::test]
async fn a_pools_panic_fails_the_query() -> Result {
    let Sessions { sigla, .. } = sessions_with(Source::Tables, ROWS).await?;
    Watched::install(&sigla, unbounded())?.on_request(|_| panic!("the test panics in sigla"));
    let error = Answer::of(&sigla, SORT).await.err().ok_or("it ran")?;
    let DataFusionError::External(cause) = error.find_root() else { return Err(error.into()) };
    assert!(matches!(cause.downcast_ref(), Some(sigla::Error::Panicked { .. })), "{error}");
    Ok(())
}

#[tokio::test]
async fn a_nested_loop_join_fits_a_small_pool() -> Result {
    let sessions = sessions_with(Source::Tables, ROWS).await?;
    let sql = "SELECT count(*), max(a.n) FROM t a JOIN (SELECT n FROM t WHERE n < 3000010000) b
               ON a.n > b.n";
    let pool = Watched::install(&sessions.sigla, greedy(SMALL_POOL / 4))?;
    assert_eq!(left_to_datafusion(&agreed(&sessions, sql).await?), [""; 0]);
    pool.check_settled().await
}

/// The join is DataFusion's, since it compares with a volatile value, and has too little memory.
#[tokio::test]
async fn a_nested_loop_join_may_read_a_repartitioned_side_twice() -> Result {
    let config = config()
        .set_bool("datafusion.optimizer.join_reordering", false)
        .with_repartition_file_scans(false);
    let sessions = Sessions::new(&config)?;
    let rows = Answer::of(&sessions.plain, "SELECT n FROM range(2000) r(n)").await?;
    sessions.add(Source::Tables, "t", rows.batches)?;
    Watched::install(&sessions.sigla, greedy(12 << 10))?;
    let sql = "SELECT n, m FROM (SELECT n FROM t WHERE n + random() >= 0)
               JOIN range(3) r(m) ON n + floor(random()) < m";
    let answer = agreed(&sessions, sql).await?;
    assert!(answer.explain().contains("RepartitionExec"), "{}", answer.explain());
    let spills =
        answer.plan.exists(|node| Ok(node.metrics().and_then(|it| it.spill_count()) > Some(0)))?;
    assert_eq!((answer.row_count(), spills), (3, true));
    Ok(())
}

/// DataFusion charges a batch for every buffer that it points into.
#[tokio::test]
async fn a_tables_batches_fit_a_pool_that_datafusions_own_would() -> Result {
    let rows = "SELECT n::DOUBLE AS f, repeat(n::TEXT, 20) AS s FROM range(100000) r(n)";
    let sessions = Sessions::new(&config().with_target_partitions(1))?;
    sessions.add(Source::Tables, "t", Answer::of(&sessions.plain, rows).await?.batches)?;
    Watched::install(&sessions.sigla, greedy(SMALL_POOL))?;
    agreed(&sessions, "SELECT f, s FROM t ORDER BY f LIMIT 3").await.map(drop)
}
