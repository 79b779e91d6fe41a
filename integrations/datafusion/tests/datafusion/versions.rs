//! A query reads one version of each table, however many `SiglaExec`s it has.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use sigla_harness::{Answer, Result, Sessions};

use crate::config;

const BUMP: &str = "UPDATE t SET v = v + 1";

/// In any one version of `t`, every row has the same `v`. Calling `bump` writes the next.
fn counters(rows: usize) -> Result<Sessions> {
    let sessions = Sessions::new(&config().with_target_partitions(1))?;
    let mut session = sessions.database.session();
    session.execute("CREATE TABLE t (id BIGINT PRIMARY KEY, v BIGINT, f DOUBLE)")?;
    session.execute("INSERT INTO t VALUES (0, 0, 0)")?;
    for step in (0..).map(|power| 1 << power).take_while(|step| *step < rows) {
        session.execute(&format!("INSERT INTO t SELECT id + {step}, v, f + {step} FROM t"))?;
    }
    let database = sessions.database.clone();
    let body = Arc::new(move |arguments: &[ColumnarValue]| {
        database.session().execute(BUMP).expect("the write works");
        Ok(arguments[0].clone())
    });
    let (types, volatile) = (vec![DataType::Int64], Volatility::Volatile);
    sessions.sigla.register_udf(create_udf("bump", types, DataType::Int64, volatile, body));
    Ok(sessions)
}

#[tokio::test]
async fn a_write_between_two_reads_is_not_seen() -> Result {
    let Sessions { sigla, .. } = counters(8)?;
    for (sql, rows) in [
        ("SELECT id FROM t WHERE v = (SELECT bump(max(v)) FROM t)", 8),
        // Each of these alone would be a key probe, which reads the latest version.
        (
            "SELECT id FROM (SELECT id, v FROM t WHERE id = 3) WHERE v + floor(random()) = (SELECT bump(v) FROM t WHERE id = 1)",
            1,
        ),
        (
            "WITH RECURSIVE r AS (SELECT 0 AS n, NULL::BIGINT AS v UNION ALL
            SELECT n + 1, bump(t.v) FROM r, t WHERE id = n AND coalesce(r.v, t.v) = t.v)
          SELECT * FROM r",
            9,
        ),
    ] {
        assert_eq!(Answer::of(&sigla, sql).await?.row_count(), rows, "{sql}");
    }
    Ok(())
}

/// A join on floats stays with DataFusion, so each side is a `SiglaExec`.
#[tokio::test]
async fn a_self_join_beside_a_writer_sees_one_version() -> Result {
    let Sessions { sigla, database, .. } = counters(8)?;
    let is_done = Arc::new(AtomicBool::new(false));
    let stop = Arc::clone(&is_done);
    let writer = thread::spawn(move || {
        while !stop.load(SeqCst) {
            database.session().execute(BUMP)?;
        }
        Ok::<_, sigla::Error>(())
    });
    let mut answers = Vec::new();
    for _ in 0..30 {
        let sql = "SELECT a.id FROM t a JOIN t b ON a.f = b.f AND a.v = b.v";
        answers.push(Answer::of(&sigla, sql).await);
    }
    is_done.store(true, SeqCst);
    writer.join().expect("the writer does not panic")?;
    for answer in answers {
        let answer = answer?;
        assert_eq!((answer.counter("sigla_runs"), answer.row_count()), (2, 8));
    }
    Ok(())
}

#[tokio::test]
async fn each_run_of_a_dataframe_reads_the_latest_version() -> Result {
    let Sessions { sigla, database, .. } = counters(8)?;
    let frame =
        sigla.sql("SELECT id FROM t WHERE v = 0 UNION ALL SELECT id FROM t WHERE v = 0").await?;
    assert_eq!(frame.clone().count().await?, 16);
    database.session().execute(BUMP)?;
    assert_eq!(frame.count().await?, 0);
    Ok(())
}
