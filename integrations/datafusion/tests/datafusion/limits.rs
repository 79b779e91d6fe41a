//! Where sigla's limits are not DataFusion's, the session still gives DataFusion's rows.

use datafusion::common::DataFusionError;
use sigla_harness::{Answer, Result, Sessions, Source};

use crate::{agreed, as_stage, config, left_to_datafusion, sessions_with};

const ROWS: &str = "SELECT n FROM range(200000) r(n)";

/// DataFusion lets a decimal use all of its 128 bits, and its sums wrap around. Only the last batch
/// has such values, so both engines' arithmetic runs in one query.
#[tokio::test]
async fn a_decimal_may_have_39_digits() -> Result {
    let rows = "SELECT 'w' || (n % 2) AS w, n,
                       (CASE WHEN n < 20000 THEN n::TEXT ELSE '6' || repeat('0', 37) END)::DECIMAL(38, 0) AS d
                FROM range(20005) r(n)";
    for source in [Source::Tables, Source::BatchDictionaries] {
        let sessions = sessions_with(source, rows).await?;
        for sql in [
            "SELECT w, sum(d), sum(-d) FROM t GROUP BY w",
            "SELECT w, sum(d + d), max(d + d), min(0 - d - d), max(d * 2) FROM t GROUP BY w",
            "SELECT w, sum(DISTINCT d + n) FROM t GROUP BY w",
            "SELECT w, n FROM t WHERE d + d > 30000 AND (n % 1000 = 0 OR d > 20000) ORDER BY n",
            "SELECT w, count(*) FROM t GROUP BY w, d + d",
            "SELECT w, n FROM t ORDER BY d + d DESC, n LIMIT 7",
            // The first side has 39 digits once it has the other's scale.
            "SELECT w, max((CASE WHEN n < 9 THEN d ELSE ('12' || repeat('0', 36))::DECIMAL(38, 0) END) + 0.5::DECIMAL(2, 1)) FROM t GROUP BY w",
        ] {
            let answer = agreed(&sessions, sql).await?;
            assert_eq!(left_to_datafusion(&answer), [""; 0], "{sql}");
            as_stage(&sessions, sql).await?.check_against(&answer)?;
        }
    }
    Ok(())
}

/// The types do not rule out an overflow, but the values' bounds do.
#[tokio::test]
async fn a_sum_of_wide_products_is_siglas() -> Result {
    let rows = "SELECT (n / 7.0)::DECIMAL(15, 2) AS price, (n % 10 / 100.0)::DECIMAL(15, 2) AS rate
                FROM range(9000) r(n)";
    let sessions = sessions_with(Source::Tables, rows).await?;
    let sql = "SELECT sum(price * (1 - rate) * (1 + rate)) FROM t";
    let plan = agreed(&sessions, sql).await?.explain();
    // Only the last product could overflow, and sigla can stand in for a function that is just that.
    assert!(plan.contains("[a * b](price * (1.00 - rate), 1.00 + rate)"), "{plan}");
    assert!(plan.contains("Aggregate sum[wrapping]("), "{plan}");
    Ok(())
}

/// Neither engine reads the other side of a join with no rows, or far past a limit.
#[tokio::test]
async fn a_row_that_is_never_reached_fails_nothing() -> Result {
    let sessions = Sessions::new(&config().with_target_partitions(1))?;
    sessions.add(Source::Tables, "t", Answer::of(&sessions.plain, ROWS).await?.batches)?;
    let sql = "SELECT 1 FROM t WHERE 10 / (n - 190000) = 0 LIMIT 1";
    assert_eq!(agreed(&sessions, sql).await?.row_count(), 1);
    let sql =
        "SELECT b.n FROM t a JOIN t b ON a.n + 1 = b.n WHERE a.n IN (-1, -2) AND 10 / b.n = 1";
    assert_eq!(agreed(&sessions, sql).await?.row_count(), 0);
    Ok(())
}

/// A table that is replaced under a plan stands for any error that is sigla's own.
#[tokio::test]
async fn siglas_own_error_comes_back_as_it_is() -> Result {
    let Sessions { sigla, database, .. } = sessions_with(Source::Tables, ROWS).await?;
    let plan = sigla.sql("SELECT sum(n) FROM t").await?.create_physical_plan().await?;
    database.session().execute("CREATE OR REPLACE TABLE t (other INTEGER)")?;
    let error =
        datafusion::physical_plan::collect(plan, sigla.task_ctx()).await.err().ok_or("it ran")?;
    assert!(
        matches!(error.find_root(), DataFusionError::External(it) if it.is::<sigla::Error>()),
        "{error}"
    );
    Ok(())
}
