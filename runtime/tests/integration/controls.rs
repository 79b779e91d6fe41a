//! Cancellation, timeouts, memory budgets, profiles and the host's pool.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rayon::prelude::*;
use sigla::{Cancellation, Database, Error, MemoryBudget, MemoryLimit, Row};

use crate::support::{
    ask, assert_fails, batch, create, integers, run, small_segments, strings, text,
};

/// Each holds several megabytes in another operator.
const HUNGRY: [&str; 8] = [
    "WITH RECURSIVE r AS (SELECT n FROM t UNION SELECT n + 1 FROM r WHERE n % 2 = 0) SELECT count(*) FROM r",
    "WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r, (VALUES (0), (1)) WHERE n < 20) SELECT count(*) FROM r",
    "SELECT count(*) FROM (SELECT n, s FROM t GROUP BY n, s)",
    "SELECT count(DISTINCT n) FROM t",
    "SELECT s FROM t ORDER BY n DESC OFFSET 99999",
    "SELECT n FROM t ORDER BY s, n OFFSET 99999",
    "SELECT max(a.s), max(b.s) FROM t a JOIN t b ON a.n = b.n",
    "SELECT n, s FROM t",
];

fn filled(database: Database) -> Database {
    let n = integers((0..100_000).map(|row| row * 1_000_003));
    let s = strings((0..100_000).map(|row| format!("the row numbered {row}")));
    create(&database, &[], vec![batch([("n", n), ("s", s)])]);
    database
}

#[test]
fn with_no_spilling_a_query_past_its_budget_fails_and_gives_everything_back() {
    let mut session = filled(small_segments(30_000)).session();
    session.set_spill(None);
    for query in HUNGRY {
        for (bytes, fits) in [(500_000, false), (100 << 20, true)] {
            let limit = Arc::new(MemoryLimit::new(bytes));
            session.set_memory_budget(Some(limit.clone()));
            match session.execute(query) {
                Err(Error::OutOfMemory { .. }) if !fits => {}
                Ok(_) if fits => {}
                other => panic!("{query} in {bytes} bytes: {:?}", other.map(drop)),
            }
            assert_eq!(limit.used(), 0, "{query}");
            assert_eq!(run(&mut session, "SELECT count(*) FROM t WHERE n > 0"), "99999");
        }
    }
}

#[test]
fn a_dropped_stream_gives_its_memory_back() {
    let (mut session, limit) =
        (filled(small_segments(30_000)).session(), Arc::new(MemoryLimit::new(1 << 30)));
    session.set_memory_budget(Some(limit.clone()));
    let mut stream =
        session.stream("SELECT a.s, b.s FROM t a JOIN t b ON a.n = b.n", Vec::new()).unwrap();
    stream.next().unwrap().unwrap();
    assert!(limit.used() > 1_000_000);
    drop(stream);
    assert_eq!(limit.used(), 0);
}

#[test]
fn a_recursion_with_no_end_holds_little_and_can_be_stopped() {
    let endless = "WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r)";
    let (mut session, limit) = (small_segments(10).session(), Arc::new(MemoryLimit::new(100_000)));
    session.set_memory_budget(Some(limit.clone()));
    assert_eq!(run(&mut session, &format!("{endless} FROM r LIMIT 1 OFFSET 5000")), "5000");
    assert_eq!(limit.used(), 0);

    let cancellation = Cancellation::default();
    session.set_cancellation(Some(cancellation.clone()));
    let tripwire = Tripwire { requests_left: AtomicUsize::new(500), cancellation };
    session.set_memory_budget(Some(Arc::new(tripwire)));
    let result = session.execute(&format!("{endless} SELECT count(*) FROM r"));
    assert!(matches!(result, Err(Error::Cancelled)));
}

/// Cancels a query when it has asked for memory a given number of times, which is in mid-flight.
#[derive(Debug)]
struct Tripwire {
    requests_left: AtomicUsize,
    cancellation: Cancellation,
}

impl MemoryBudget for Tripwire {
    fn try_grow(&self, _: usize) -> Result<(), String> {
        if self.requests_left.fetch_sub(1, Relaxed) == 1 {
            self.cancellation.cancel();
        }
        Ok(())
    }

    fn shrink(&self, _: usize) {}
}

/// Refuses one request, as a budget that others share may.
#[derive(Debug)]
struct Fickle {
    requests_left: AtomicUsize,
}

impl MemoryBudget for Fickle {
    fn try_grow(&self, _: usize) -> Result<(), String> {
        if self.requests_left.fetch_sub(1, Relaxed) == 1 { Err("not now".into()) } else { Ok(()) }
    }

    fn shrink(&self, _: usize) {}
}

#[test]
fn a_refusal_at_any_moment_gives_an_error_or_the_right_answer() {
    // `b` follows from `a` until late in each segment, where every thread chooses a grouper anew.
    let a = (0..160_000).map(|row| row % 300);
    let b = (0..160_000).map(|row| (row + i64::from(row % 20_000 == 19_999)) % 300);
    let database = small_segments(20_000);
    create(&database, &[], vec![batch([("a", integers(a)), ("b", integers(b))])]);
    let mut session = database.session();
    let query = "SELECT count(*), sum(n) FROM (SELECT count(*) n FROM t GROUP BY a, b)";
    let mut answers = 0;
    for refused in 1..40 {
        let budget = Arc::new(Fickle { requests_left: AtomicUsize::new(refused) });
        session.set_memory_budget(Some(budget));
        match session.execute(query) {
            Err(Error::OutOfMemory { .. }) => continue,
            outcome => assert_eq!(text(outcome), "303 160000", "after refusal {refused}"),
        }
        answers += 1;
    }
    assert!(answers > 0);
}

#[test]
fn every_operator_can_be_cancelled() {
    let (mut session, cancellation) =
        (filled(small_segments(10_000)).session(), Cancellation::default());
    session.set_cancellation(Some(cancellation.clone()));
    for query in HUNGRY {
        let requests_left = AtomicUsize::new(2);
        session.set_memory_budget(Some(Arc::new(Tripwire {
            requests_left,
            cancellation: cancellation.clone(),
        })));
        assert!(matches!(session.execute(query), Err(Error::Cancelled)), "{query}");
        cancellation.reset();
        assert!(session.execute(query).is_ok(), "{query}");
    }
}

#[test]
fn a_cancelled_session_answers_no_point_query() {
    let database = small_segments(10);
    create(&database, &["n"], vec![batch([("n", integers(0..30))])]);
    let (mut session, cancellation) = (database.session(), Cancellation::default());
    session.set_cancellation(Some(cancellation.clone()));
    let point = session.prepare("SELECT n FROM t WHERE n = ?").unwrap();
    assert!(point.query_row(&[7.into()], &mut Row::new()).unwrap());
    cancellation.cancel();
    assert!(matches!(point.query_row(&[7.into()], &mut Row::new()), Err(Error::Cancelled)));
}

#[test]
fn a_delete_that_is_cancelled_once_it_has_found_its_rows_changes_nothing() {
    let database = small_segments(1000);
    create(&database, &["n"], vec![batch([("n", integers(0..30)), ("v", integers(0..30))])]);
    let (mut session, cancellation) = (database.session(), Cancellation::default());
    session.set_cancellation(Some(cancellation.clone()));
    let budget = Tripwire { requests_left: AtomicUsize::new(1), cancellation };
    session.set_memory_budget(Some(Arc::new(budget)));
    assert!(matches!(session.execute("DELETE FROM t WHERE v > 5"), Err(Error::Cancelled)));
    assert_eq!(ask(&database, "SELECT count(*), sum(v) FROM t"), "30 435");
}

#[test]
fn a_stopped_session_runs_no_statement() {
    let (database, cancellation) = (small_segments(10), Cancellation::default());
    create(&database, &[], vec![batch([("n", integers(0..30))])]);
    let (mut cancelled, mut late) = (database.session(), database.session());
    cancellation.cancel();
    cancelled.set_cancellation(Some(cancellation));
    late.set_timeout(Some(Duration::ZERO));
    for (mut session, cause) in [(cancelled, "cancelled"), (late, "timeout")] {
        for sql in ["VACUUM t", "DROP TABLE t", "CREATE TABLE u (n INT)", "SHOW TABLES"] {
            assert_fails(session.execute(sql), cause);
            assert_fails(session.prepare(sql).unwrap().execute(&[]), cause);
        }
    }
    assert_eq!(database.table_names(), ["t"]);
}

#[test]
fn a_setting_reads_back() {
    let mut session = small_segments(10).session();
    run(&mut session, "SET exact_csv = on; SET short_circuit_max_keys = 7");
    assert_eq!(session.setting("Exact_CSV").unwrap(), true.into());
    assert_eq!(session.setting("short_circuit_max_keys").unwrap(), 7_u64.into());
    assert_eq!(session.setting("low_cardinality_threshold").unwrap(), "auto".into());
    assert_eq!(session.execute("SET EXACT_CSV = off").unwrap().setting_changed, Some("exact_csv"));
    assert_eq!(session.execute("SELECT 1").unwrap().setting_changed, None);
    assert_fails(session.setting("exact_cvs"), "did you mean \"exact_csv\"");
}

#[test]
fn an_endless_query_times_out() {
    let mut session = filled(small_segments(30_000)).session();
    session.set_timeout(Some(Duration::from_millis(10)));
    for condition in ["a.n + b.n > c.n", "a.n + b.n + c.n = -1"] {
        let outcome =
            session.execute(&format!("SELECT count(*) FROM t a, t b, t c WHERE {condition}"));
        assert!(matches!(outcome, Err(Error::TimedOut(_))), "{outcome:?}");
    }
}

#[test]
fn queries_that_fill_the_hosts_pool_do_not_deadlock() {
    let pool = Arc::new(rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap());
    let database =
        filled(Database::builder().rayon_pool(pool.clone()).segment_rows(9000).build().unwrap());
    let rows = |_| -> usize {
        let stream =
            database.session().stream("SELECT n FROM t WHERE n % 2 = 0 ORDER BY n", Vec::new());
        stream.unwrap().map(|batch| batch.unwrap().num_rows()).sum()
    };
    assert_eq!(pool.install(|| (0..8).into_par_iter().map(rows).collect::<Vec<_>>()), [50_000; 8]);
}

#[test]
fn sql_touches_files_only_if_the_host_allows_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.csv");
    let sql = format!("COPY (SELECT ? AS n) TO '{}'", path.display());
    let mut session = Database::new().unwrap().session();
    assert_fails(session.execute("SET file_access = true"), "unknown setting");
    assert_fails(session.execute(&sql.replace('?', "1")), "forbidden");
    assert_fails(session.prepare(&sql).unwrap().execute(&[1.into()]), "forbidden");
    assert!(!path.exists());

    session.set_file_access(true);
    session.prepare(&sql).unwrap().execute(&[7.into()]).unwrap();
    assert_eq!(std::fs::read_to_string(path).unwrap(), "n\n7\n");
}

#[test]
fn a_profile_has_each_operators_rows_memory_and_kernels() {
    let mut session = filled(small_segments(30_000)).session();
    let query = "SELECT s, count(*) FROM t WHERE n < 1000000000 GROUP BY s LIMIT 2000";
    assert!(session.execute(query).unwrap().profile.is_none());
    session.set_profiling(true);
    let operators = session.execute(query).unwrap().profile.unwrap().operators;
    let [limit, aggregate, scan] = &operators[..] else { panic!("{operators:?}") };
    assert_eq!([limit.rows, aggregate.rows, scan.rows], [1000; 3]);
    assert_eq!(aggregate.kernels, ["dense array"]);
    assert!(aggregate.peak_memory > 20_000 && scan.peak_memory == 0);
    assert!(run(&mut session, &format!("EXPLAIN ANALYZE {query}")).contains("rows=1000 time="));
}
