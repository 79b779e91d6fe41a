//! Dictionary arrays from DataFusion's Parquet scan.

use datafusion::prelude::SessionConfig;
use sigla_harness::{Answer, Result, Sessions};
use tempfile::TempDir;

use crate::{agreed, as_stage, config, sigla_ran};

/// `t` has three files, in folders named by `part`. In the second, `city` has no dictionary, and the
/// last lacks `note`.
async fn files(config: &SessionConfig) -> Result<(Sessions, TempDir)> {
    let (sessions, folder) = (Sessions::new(config)?, TempDir::new()?);
    let path = folder.path().display();
    let columns = "['Oslo', 'Lima', NULL][1 + n % 3] AS city, 'batch-' || (n / 4000) AS batch,
                   md5(n::TEXT) AS serial, nullif(n % 9, n % 3 * 4) AS amount, (n / 7.0)::DECIMAL(9, 2) AS price";
    for (part, note, options) in [
        (1, ", nullif('fine', n::TEXT) AS note", ""),
        (2, ", nullif('late', n::TEXT) AS note", ", 'dictionary_enabled::city' false"),
        (3, "", ""),
    ] {
        let rows = format!("SELECT {columns}{note} FROM range(8000) r(n) ORDER BY n");
        let options = format!("OPTIONS (max_row_group_size 4000{options})");
        let copy = format!("COPY ({rows}) TO '{path}/part={part}/rows.parquet' {options}");
        Answer::of(&sessions.plain, &copy).await?;
    }
    for context in [&sessions.plain, &sessions.sigla] {
        context
            .sql(&format!("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{path}/'"))
            .await?;
    }
    Ok((sessions, folder))
}

#[tokio::test]
async fn schemas_and_rows_hold_under_each_of_the_scans_settings() -> Result {
    let setting = |name, on| config().set_bool(&format!("datafusion.execution.{name}"), on);
    for config in [
        config(),
        setting("parquet.pushdown_filters", true),
        setting("parquet.schema_force_view_types", false),
        setting("parquet.skip_metadata", false),
        setting("collect_statistics", false),
    ] {
        let (sessions, _folder) = files(&config).await?;
        for sql in [
            "SELECT city, note, part, count(*), sum(amount) FROM t GROUP BY city, note, part",
            "SELECT city, min(serial) FROM t WHERE city LIKE '%o' AND part <> '2' GROUP BY city",
            "SELECT batch, upper(city), max(city) FROM t WHERE note IS NULL GROUP BY 1, 2",
        ] {
            let answer = agreed(&sessions, sql).await?;
            assert!(sigla_ran(&answer), "{sql}\n{}", answer.explain());
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_filter_on_a_dictionary_column_still_skips_row_groups() -> Result {
    let (sessions, _folder) = files(&config()).await?;
    let bytes = async |filter| -> Result<usize> {
        let sql = format!("SELECT batch, max(serial) FROM t WHERE {filter} GROUP BY batch");
        let answer = agreed(&sessions, &sql).await?;
        assert!(sigla_ran(&answer), "{}", answer.explain());
        Ok(answer.counter("bytes_scanned"))
    };
    assert!(3 * bytes("batch = 'batch-1'").await? < 2 * bytes("batch <> 'none'").await?);
    Ok(())
}

#[tokio::test]
async fn what_would_not_gain_stays_with_datafusion() -> Result {
    let (sessions, _folder) = files(&config()).await?;
    for sql in [
        "SELECT serial, sum(amount) FROM t GROUP BY serial",
        "SELECT city, amount FROM t WHERE city = 'Oslo'",
        "SELECT serial FROM t ORDER BY serial",
    ] {
        assert!(!sigla_ran(&agreed(&sessions, sql).await?), "{sql}");
    }
    Ok(())
}

/// The plan is DataFusion's finished one, so its own final aggregate merges what sigla gives.
#[tokio::test]
async fn a_partial_aggregate_gives_datafusions_state() -> Result {
    let (sessions, _folder) = files(&config()).await?;
    for sql in [
        "SELECT city, count(*), count(amount), sum(amount), avg(amount), sum(price), avg(price),
                min(note), max(price), avg(amount) FILTER (WHERE amount > 100) FROM t GROUP BY city",
        "SELECT count(*), avg(price), avg(amount), max(city) FROM t WHERE city > 'M'",
        "SELECT count(*), avg(price), avg(amount), max(city) FROM t WHERE city LIKE '%z%'",
    ] {
        let answer = as_stage(&sessions, sql).await?;
        assert!(sigla_ran(&answer) && answer.explain().contains("mode=Final"), "{}", answer.explain());
        answer.check_against(&Answer::of(&sessions.plain, sql).await?)?;
    }
    Ok(())
}
