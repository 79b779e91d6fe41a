//! sigla's own Parquet reader, in the place of DataFusion's scan.

use std::fs;

use sigla_harness::{Answer, Result, Sessions};
use tempfile::TempDir;

use crate::{agreed, as_stage, config, sigla_ran};

/// `t` has a file for each list of columns, in folders named by `part`. `n` goes on from file to file.
async fn files(lists: &[&str], declared: &str) -> Result<(Sessions, TempDir)> {
    let config = config().with_repartition_file_min_size(1);
    let (sessions, folder) = (Sessions::new(&config)?, TempDir::new()?);
    let path = folder.path().display();
    for (part, columns) in lists.iter().enumerate() {
        let rows = format!(
            "SELECT 'w' || (n % 3) AS word, {columns} FROM range({part} * 6000, {part} * 6000 + 6000) r(n)"
        );
        let file = format!("'{path}/part={part}/rows.parquet' OPTIONS (max_row_group_size 2000)");
        Answer::of(&sessions.plain, &format!("COPY ({rows}) TO {file}")).await?;
    }
    let create = format!("CREATE EXTERNAL TABLE t {declared} STORED AS PARQUET LOCATION '{path}/'");
    for context in [&sessions.plain, &sessions.sigla] {
        context.sql(&create).await?;
    }
    Ok((sessions, folder))
}

/// How many files sigla read itself, for DataFusion's answer.
async fn own_files(sessions: &Sessions, sql: &str) -> Result<usize> {
    let answer = agreed(sessions, sql).await?;
    assert!(sigla_ran(&answer), "{sql}\n{}", answer.explain());
    Ok(answer.counter("sigla_files"))
}

#[tokio::test]
async fn files_are_read_by_name_and_skipped_by_what_datafusion_knows() -> Result {
    let (sessions, _folder) = files(&["n, -n AS m", "-n AS m, n", "n, -n AS m"], "").await?;
    for (sql, files) in [
        ("SELECT word, part, sum(n), min(m) FROM t GROUP BY word, part", 3),
        ("SELECT word, sum(m) FROM t WHERE n BETWEEN 7000 AND 7010 GROUP BY word", 1),
        ("SELECT word, sum(m) FROM t WHERE part <> '0' GROUP BY word", 2),
        ("SELECT word, m FROM t JOIN (VALUES (5), (6)) v(k) ON n = k", 1),
        ("SELECT max(word) FROM t JOIN (VALUES (-1), (-2)) v(k) ON n = k", 0),
    ] {
        assert_eq!(own_files(&sessions, sql).await?, files, "{sql}");
    }
    assert!(own_files(&sessions, "SELECT word, n FROM t ORDER BY n DESC LIMIT 3").await? > 0);
    let sql = "SELECT word, sum(n) FROM t GROUP BY word";
    assert_eq!(as_stage(&sessions, sql).await?.counter("sigla_files"), 3);
    Ok(())
}

#[tokio::test]
async fn a_file_that_differs_from_the_table_is_left_to_datafusion() -> Result {
    let lists = ["n", "n::INT AS n", "n AS other", "n::TEXT AS n", "n"];
    let (sessions, _folder) = files(&lists, "(word TEXT, n BIGINT)").await?;
    let sql = "SELECT word, count(*), sum(n) FROM t GROUP BY word";
    assert_eq!(own_files(&sessions, sql).await?, 2);
    assert_eq!(own_files(&sessions, "SELECT word, count(*) FROM t GROUP BY word").await?, 5);
    Ok(())
}

#[tokio::test]
async fn values_that_sigla_would_refuse_are_left_to_datafusion() -> Result {
    let columns = |last| {
        format!(
            "arrow_cast(CASE WHEN n % 6000 = 5999 THEN {last} >> 32 ELSE n END::INT, 'Date32') AS day,
             arrow_cast(CASE WHEN n % 6000 = 5999 THEN {last} ELSE n END, 'Timestamp(µs)') AS time"
        )
    };
    let (sessions, _folder) = files(&[&columns(7), &columns(i64::MAX)], "").await?;
    for column in ["day", "time"] {
        let sql = format!("SELECT word, count({column}), min({column}) FROM t GROUP BY word");
        assert_eq!(own_files(&sessions, &sql).await?, 1, "{sql}");
    }
    Ok(())
}

#[tokio::test]
async fn a_scan_that_filters_rows_itself_stays_with_datafusion() -> Result {
    let (sessions, _folder) = files(&["n"], "").await?;
    sessions.sigla.sql("SET datafusion.execution.parquet.pushdown_filters = true").await?;
    let sql = "SELECT word, sum(n) FROM t WHERE n % 7 = 0 GROUP BY word";
    assert_eq!(own_files(&sessions, sql).await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_damaged_file_fails_the_query_and_is_named() -> Result {
    let (sessions, folder) = files(&["n"], "").await?;
    let path = folder.path().join("part=0/rows.parquet");
    let mut bytes = fs::read(&path)?;
    bytes[4..200].fill(0xff);
    fs::write(&path, bytes)?;
    let run = Answer::of(&sessions.sigla, "SELECT word, sum(n) FROM t GROUP BY word");
    let error = run.await.err().ok_or("it ran")?;
    assert!(error.to_string().contains("part=0/rows.parquet"), "{error}");
    Ok(())
}
