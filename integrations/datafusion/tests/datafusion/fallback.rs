//! Where sigla must stop and DataFusion need not, the session still gives DataFusion's rows.

use std::sync::Arc;

use datafusion::common::DataFusionError;
use datafusion::common::tree_node::TreeNode;
use sigla_harness::{Answer, Result, Sessions, Source, register_files};
use tempfile::TempDir;

use crate::pools::{Refusing, limit_memory, set_pool};
use crate::{agreed, config, left_to_datafusion, sessions_with, streamed};

const ROWS: &str = "SELECT n * 1000003000 AS n FROM range(200000) r(n)";
const SMALL_POOL: usize = 2 << 20;

/// sigla hands the query back, and the answer is DataFusion's.
async fn fallen_back(sessions: &Sessions, sql: &str) -> Result<Answer> {
    let expected =
        Answer::of(&sessions.plain, sql).await.map_err(|it| format!("alone, {sql}: {it}"))?;
    let answer = Answer::allowing_fallbacks(&sessions.sigla, sql).await;
    let answer = answer.map_err(|it| format!("{sql}: {it}"))?;
    answer.check_against(&expected).map_err(|it| format!("{sql}: {it}"))?;
    assert_eq!(answer.fallbacks(), 1, "{sql}\n{}", answer.explain());
    Ok(answer)
}

/// With several partitions in one small pool, whether DataFusion alone succeeds would be a race.
async fn with_table(rows: &str) -> Result<Sessions> {
    let sessions = Sessions::new(&config().with_target_partitions(1))?;
    sessions.add(Source::Tables, "t", Answer::of(&sessions.plain, rows).await?.batches)?;
    Ok(sessions)
}

/// `t` has `ROWS`, and the Parquet file `p` has the rows of a query.
async fn with_file(rows: &str) -> Result<(Sessions, TempDir)> {
    let sessions = with_table(ROWS).await?;
    let folder = TempDir::new()?;
    let copy = format!("COPY ({rows}) TO '{}/p.parquet'", folder.path().display());
    Answer::of(&sessions.plain, &copy).await?;
    for context in [&sessions.plain, &sessions.sigla] {
        register_files(context, folder.path()).await?;
    }
    Ok((sessions, folder))
}

async fn add_stream(sessions: &Sessions, name: &str, rows: &str) -> Result {
    let rows = Answer::of(&sessions.plain, rows).await?;
    let batches = Source::BatchDictionaries.lay_out(&rows.batches, 0)?;
    let table = streamed(batches[0].schema(), batches)?;
    for context in [&sessions.plain, &sessions.sigla] {
        context.register_table(name, table.clone())?;
    }
    Ok(())
}

#[tokio::test]
async fn datafusion_takes_over_and_spills_when_the_pool_is_too_small() -> Result {
    let sessions = with_table(ROWS).await?;
    let sql = "SELECT n, count(*) FROM t GROUP BY n";
    limit_memory(&sessions, SMALL_POOL)?;
    fallen_back(&sessions, sql).await?;
    let unasked = Answer::of(&sessions.sigla, sql).await;
    assert!(unasked.is_err_and(|error| error.to_string().contains("fell back")));
    Ok(())
}

#[tokio::test]
async fn datafusion_starts_a_half_read_file_again() -> Result {
    let rows = "SELECT n * 1000003000 AS n, 'w' || (n % 5) AS w FROM range(300000) r(n)";
    let (sessions, _folder) = with_file(rows).await?;
    limit_memory(&sessions, 4 << 20)?;
    fallen_back(&sessions, "SELECT n, w, count(*) FROM p GROUP BY n, w").await.map(drop)
}

/// An aggregate and a top-N each tell their scan to skip what cannot beat the best row so far.
#[tokio::test]
async fn the_second_run_does_not_skip_what_the_first_has_seen() -> Result {
    let (sessions, _folder) =
        with_file("SELECT n AS v, n % 5 AS g FROM range(1, 100) r(n)").await?;
    // An aggregate has such a filter only if it runs in two phases.
    for context in [&sessions.plain, &sessions.sigla] {
        context.sql("SET datafusion.execution.target_partitions = 2").await?;
        context.sql("SET datafusion.optimizer.repartition_aggregations = false").await?;
    }
    limit_memory(&sessions, SMALL_POOL)?;
    for least in [
        "SELECT max(v) m FROM p WHERE g <> 9",
        "SELECT min(v) m FROM p WHERE g <> 9",
        "SELECT v m FROM p ORDER BY v DESC LIMIT 1",
    ] {
        let sql = format!("SELECT n, count(*) FROM t, ({least}) x WHERE n >= m GROUP BY n");
        assert_eq!(fallen_back(&sessions, &sql).await?.row_count(), 199_999);
    }
    let sql = "SELECT n, count(*) FROM t WHERE n >= (SELECT max(v) FROM p WHERE g <> 9) GROUP BY n";
    fallen_back(&sessions, sql).await.map(drop)
}

#[tokio::test]
async fn a_nested_loop_join_takes_over_and_spills() -> Result {
    let sessions = Sessions::new(&config().with_batch_size(100))?;
    let rows =
        Answer::of(&sessions.plain, "SELECT n, n * 1000003000 AS m FROM range(3000) r(n)").await?;
    sessions.add(Source::Tables, "t", rows.batches)?;
    limit_memory(&sessions, 12 << 10)?;
    let sql =
        "SELECT a.m, b.m FROM t a JOIN t b ON a.n > b.n + 2990 WHERE a.n % 9 > 0 AND b.n % 9 > 1";
    fallen_back(&sessions, sql).await.map(drop)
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
    limit_memory(&sessions, 12 << 10)?;
    let sql = "SELECT n, m FROM (SELECT n FROM t WHERE n + random() >= 0)
               JOIN range(3) r(m) ON n + floor(random()) < m";
    let answer = agreed(&sessions, sql).await?;
    assert!(answer.explain().contains("RepartitionExec"), "{}", answer.explain());
    let spills =
        answer.plan.exists(|node| Ok(node.metrics().and_then(|it| it.spill_count()) > Some(0)))?;
    assert_eq!((answer.row_count(), spills), (3, true));
    Ok(())
}

/// A stream and a recursive query's rows come once, and a join keeps its table after a run.
#[tokio::test]
async fn under_a_limit_sigla_takes_only_what_can_start_again() -> Result {
    let (sessions, _folder) = with_file("SELECT n AS v FROM range(3) r(n)").await?;
    add_stream(&sessions, "s", "SELECT 5 AS v").await?;
    limit_memory(&sessions, SMALL_POOL)?;
    for sql in [
        "SELECT n, count(*) FROM s, t WHERE n > v GROUP BY n",
        "SELECT n, count(*) FROM (SELECT DISTINCT a.v FROM p a JOIN p b ON a.v = 2e0 * b.v) x, t
         WHERE n > v GROUP BY n",
        "WITH RECURSIVE r AS (SELECT 1 AS v UNION ALL SELECT count(*) + min(v) FROM
           (SELECT n, min(v) AS v FROM r, t WHERE n > v AND v < 5 GROUP BY n) HAVING count(*) > 0)
         SELECT * FROM r",
    ] {
        assert!(agreed(&sessions, sql).await?.row_count() > 1, "{sql}");
    }
    Ok(())
}

/// DataFusion charges a batch for every buffer that it points into.
#[tokio::test]
async fn a_tables_batches_fit_a_pool_that_datafusions_own_would() -> Result {
    let rows = "SELECT n::DOUBLE AS f, repeat(n::TEXT, 20) AS s FROM range(100000) r(n)";
    let sessions = with_table(rows).await?;
    limit_memory(&sessions, 1 << 20)?;
    agreed(&sessions, "SELECT f, s FROM t ORDER BY f LIMIT 3").await.map(drop)
}

/// DataFusion lets a decimal use all of its 128 bits, and sigla stops at 38 digits.
#[tokio::test]
async fn a_decimal_may_have_39_digits() -> Result {
    let rows = |from| {
        format!(
            "SELECT 'w' AS w, n,
                    (CASE WHEN n < {from} THEN '1' ELSE '6' || repeat('0', 37) END)::DECIMAL(38, 0) AS d
             FROM range({from} + 2) r(n)"
        )
    };
    let sessions = sessions_with(Source::Tables, &rows(0)).await?;
    add_stream(&sessions, "s", &rows(0)).await?;
    sessions.add(
        Source::Tables,
        "long",
        Answer::of(&sessions.plain, &rows(450_000)).await?.batches,
    )?;

    fallen_back(&sessions, "SELECT w, sum(d)::TEXT FROM t GROUP BY w").await?;
    fallen_back(&sessions, "SELECT max(d + d)::TEXT FROM t").await?;
    for sql in [
        // These could not start again.
        "SELECT w, sum(d)::TEXT FROM s GROUP BY w",
        "SELECT w, max(d + d)::TEXT FROM s GROUP BY w",
        "SELECT n FROM long WHERE d + d > 0 AND (n % 1000 = 0 OR d > 1)",
        // sigla reads such a value from DataFusion.
        "SELECT t.n, total::TEXT FROM t JOIN (SELECT sum(d) AS total FROM s) ON total > d ORDER BY total, n",
    ] {
        agreed(&sessions, sql).await?;
    }
    Ok(())
}

/// DataFusion does not read the other side of a join with no rows, or past a limit.
#[tokio::test]
async fn a_row_that_datafusion_never_reaches_fails_nothing() -> Result {
    let sessions = with_table(ROWS).await?;
    let sql = "SELECT 1 FROM t WHERE 10 / (n - 4000 * 1000003000) = 0 LIMIT 1";
    assert_eq!(fallen_back(&sessions, sql).await?.row_count(), 1);
    let sql = "SELECT b.n FROM t a JOIN t b ON a.n + 1 = b.n WHERE a.n IN (1, 2) AND 10 / b.n = 1";
    assert_eq!(agreed(&sessions, sql).await?.row_count(), 0);
    Ok(())
}

#[tokio::test]
async fn a_limit_that_is_set_later_counts() -> Result {
    let sessions = with_table(ROWS).await?;
    add_stream(&sessions, "s", "SELECT 5 AS v").await?;
    let sql = "SELECT n, count(*) FROM s, t WHERE n > v GROUP BY n";
    assert_eq!(left_to_datafusion(&agreed(&sessions, sql).await?), [""; 0]);
    sessions.sigla.sql("SET datafusion.runtime.memory_limit = '2M'").await?;
    agreed(&sessions, sql).await.map(drop)
}

/// A table that is replaced under a plan stands for any error that is sigla's own.
#[tokio::test]
async fn siglas_own_error_is_not_tried_again() -> Result {
    let Sessions { sigla, database, .. } = sessions_with(Source::Tables, ROWS).await?;
    let plan = sigla.sql("SELECT sum(n) FROM t").await?.create_physical_plan().await?;
    database.session().execute("CREATE OR REPLACE TABLE t (other INTEGER)")?;
    let error = datafusion::physical_plan::collect(plan.clone(), sigla.task_ctx())
        .await
        .err()
        .ok_or("it ran")?;
    assert!(
        matches!(error.find_root(), DataFusionError::External(it) if it.is::<sigla::Error>()),
        "{error}"
    );
    let fallbacks = plan.metrics().and_then(|metrics| metrics.sum_by_name("sigla_fallbacks"));
    assert_eq!(fallbacks.map(|count| count.as_usize()), Some(0));
    Ok(())
}

/// DataFusion alone would get its memory from this pool, and so succeed.
#[tokio::test]
async fn a_panic_is_not_tried_again() -> Result {
    let Sessions { sigla, .. } = with_table(ROWS).await?;
    set_pool(&sigla, Arc::new(Refusing::by_panicking()))?;
    let run = Answer::allowing_fallbacks(&sigla, "SELECT n, count(*) FROM t GROUP BY n").await;
    let error = run.err().ok_or("it ran")?;
    let DataFusionError::External(cause) = error.find_root() else { return Err(error.into()) };
    assert!(matches!(cause.downcast_ref(), Some(sigla::Error::Panicked { .. })), "{error}");
    Ok(())
}
