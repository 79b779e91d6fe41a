//! The tables' budget, and stopping a load or a write at any moment.
//!
//! Every phase asks the budget for something, so a budget that refuses or cancels at its nth request
//! reaches each in turn.

use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use arrow_schema::DataType;
use sigla::{
    Cancellation, Database, Error, HostFunction, LoadOptions, MemoryBudget, MemoryLimit, Row,
    Session, TableOptions,
};

use crate::support::{assert_fails, batch, create, integers, run, strings};

/// A budget whose limit can be moved, and which can refuse or cancel at a chosen request.
#[derive(Debug, Default)]
struct Watched {
    state: Mutex<Watch>,
    cancellation: Cancellation,
}

#[derive(Debug, Default)]
struct Watch {
    used: usize,
    peak: usize,
    limit: Option<usize>,
    requests: usize,
    refuse_from: Option<usize>,
    cancel_at: Option<usize>,
}

impl MemoryBudget for Watched {
    fn try_grow(&self, bytes: usize) -> Result<(), String> {
        let mut watch = self.state.lock().unwrap();
        watch.requests += 1;
        if watch.cancel_at == Some(watch.requests) {
            self.cancellation.cancel();
        }
        if watch.refuse_from.is_some_and(|first| watch.requests >= first)
            || watch.limit.is_some_and(|limit| watch.used + bytes > limit)
        {
            return Err("there is no room".into());
        }
        watch.used += bytes;
        watch.peak = watch.peak.max(watch.used);
        Ok(())
    }

    fn shrink(&self, bytes: usize) {
        let used = self.used().checked_sub(bytes);
        assert!(used.is_some(), "more came back than was granted");
        self.state.lock().unwrap().used -= bytes;
    }
}

impl Watched {
    fn used(&self) -> usize {
        self.state.lock().unwrap().used
    }

    fn requests(&self) -> usize {
        self.state.lock().unwrap().requests
    }

    /// Starts counting afresh, with these traps.
    fn set(&self, traps: Watch) {
        let mut watch = self.state.lock().unwrap();
        *watch = Watch { used: watch.used, ..traps };
        self.cancellation.reset();
    }

    fn fill(&self) {
        self.set(Watch { limit: Some(self.used()), ..Watch::default() });
    }
}

fn watched(threads: usize, segment_rows: usize) -> (Database, Session, Arc<Watched>) {
    let budget = Arc::new(Watched::default());
    let builder = Database::builder().threads(threads).segment_rows(segment_rows);
    let database = builder.table_budget(budget.clone()).build().unwrap();
    let mut session = database.session();
    session.set_cancellation(Some(budget.cancellation.clone()));
    session.set_file_access(true);
    (database, session, budget)
}

/// A sparse key, a number, and strings with a dictionary.
fn rows(count: i64) -> RecordBatch {
    let tags = strings((0..count).map(|row| format!("the tag numbered {}", row / 40)));
    batch([
        ("k", integers((0..count).map(|row| row * 1000))),
        ("v", integers(0..count)),
        ("s", tags),
    ])
}

const CONTENTS: &str = "SELECT count(*), sum(k), sum(v), count(DISTINCT s) FROM t";

/// What a scan sees, and how many of its rows the key's index finds.
fn contents(database: &Database) -> String {
    let mut session = database.session();
    let keys = run(&mut session, "SELECT k FROM t WHERE v % 7 = 0");
    let (lookup, mut row) = (database.lookup("t", &["k"]).unwrap(), Row::new());
    let mut has = |key: i64| lookup.get(&[key.into()], &mut row).unwrap();
    assert!(keys.split(", ").filter_map(|key| key.parse().ok()).all(&mut has));
    let probed = (0..9000).filter(|row| has(row * 500)).count();
    format!("{:?} {} {probed}", database.table_names(), run(&mut session, CONTENTS))
}

/// Small and large ones, which change the key's index in place and on a copy.
const WRITES: [&str; 9] = [
    "INSERT INTO t VALUES (500, 1, 'new')",
    "INSERT INTO t SELECT k + 500, v, s FROM t WHERE v < 1100",
    "INSERT INTO t SELECT k + 500, v, s || '!' FROM t",
    "INSERT OR REPLACE INTO t SELECT k / 2 * 3, 0, s FROM t",
    "UPDATE t SET k = k + 500 WHERE v < 300",
    "UPDATE t SET k = k + 500, s = upper(s)",
    "CREATE TABLE u AS SELECT * FROM t",
    "CREATE OR REPLACE TABLE t (k BIGINT PRIMARY KEY, v BIGINT, s VARCHAR); INSERT INTO t VALUES (1, 2, 'a')",
    "VACUUM t",
];

#[test]
fn a_write_that_is_refused_or_cancelled_at_any_request_changes_nothing() {
    for (write, cancels) in WRITES.into_iter().flat_map(|write| [(write, false), (write, true)]) {
        let (before, write) = write.split_once("; ").unwrap_or(("", write));
        let start = || {
            let (database, mut session, budget) = watched(1, 2000);
            create(&database, &["k"], vec![rows(4000)]);
            run(&mut session, before);
            (contents(&database), budget.used(), database, session, budget)
        };
        let (old, used, database, mut session, budget) = start();
        let (.., other, mut undisturbed, _) = start();
        run(&mut undisturbed, write);

        let succeeds = (1..).find(|&request| {
            let (refuse_from, cancel_at) =
                ((!cancels).then_some(request), cancels.then_some(request));
            budget.set(Watch { refuse_from, cancel_at, ..Watch::default() });
            let outcome = session.execute(write);
            // At most the rest of one column's encoding, and its segment.
            assert!(!cancels || budget.requests() <= request + 4, "{write} at {request}");
            budget.set(Watch::default());
            match outcome {
                Ok(_) => return true,
                Err(Error::Cancelled) if cancels => {}
                Err(error) => assert_fails(Err::<(), _>(error), "bytes, but there is no room"),
            }
            assert_eq!(budget.used(), used, "{write} at {request}");
            assert!(request % 8 != 1 || contents(&database) == old, "{write} at {request}");
            false
        });
        assert!(succeeds > Some(1), "{write}");
        assert_eq!(contents(&database), contents(&other), "{write}");
        database.table_names().iter().for_each(|name| database.drop_table(name).unwrap());
        assert_eq!(budget.used(), 0, "{write}");
    }
}

#[test]
fn filling_the_key_index_stops_before_its_end() {
    // The last row's key is taken, so a write that came that far would say so.
    for added in [5000, 40_000] {
        let (database, mut session, budget) = watched(1, 1 << 17);
        create(&database, &["k"], vec![rows(40_000)]);
        let write = format!(
            "INSERT INTO t SELECT k + (v < {added} - 1)::INT, v, s FROM t WHERE v < {added}"
        );
        let old = contents(&database);
        assert_fails(session.execute(&write), "duplicate key");
        // The last request is that of the last segment, or of the index.
        budget.set(Watch::default());
        assert_fails(session.execute(&write), "duplicate key");
        budget.set(Watch { cancel_at: Some(budget.requests()), ..Watch::default() });
        assert_fails(session.execute(&write), "cancelled");
        assert_eq!(contents(&database), old);
    }
}

fn files(folder: &Path) -> [std::path::PathBuf; 3] {
    let (database, mut session, _) = watched(1, 1 << 17);
    create(&database, &[], vec![rows(900)]);
    ["parquet", "arrow", "csv"].map(|format| {
        let folder = folder.join(format);
        std::fs::create_dir(&folder).unwrap();
        for part in 0..3 {
            let path = folder.join(format!("{part}.{format}"));
            let query =
                format!("SELECT * FROM t WHERE v / 300 >= {part} AND v < 300 * ({part} + 1)");
            run(&mut session, &format!("COPY ({query}) TO '{}'", path.display()));
        }
        folder
    })
}

#[test]
fn a_load_that_is_refused_or_cancelled_at_any_request_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for path in files(folder.path()) {
        for (threads, cancels) in [(1, false), (1, true), (2, false)] {
            let (database, mut session, budget) = watched(threads, 250);
            let options = LoadOptions::default()
                .table(TableOptions::default().primary_key(["k"]))
                .cancellation(budget.cancellation.clone());
            let succeeds = (1..).find(|&request| {
                let (refuse_from, cancel_at) =
                    ((!cancels).then_some(request), cancels.then_some(request));
                budget.set(Watch { refuse_from, cancel_at, ..Watch::default() });
                match database.load("t", &path, &options) {
                    Ok(()) => return true,
                    Err(Error::Cancelled) if cancels => assert!(budget.requests() <= request + 4),
                    Err(Error::TablesFull { table, .. }) if !cancels => assert_eq!(table, "t"),
                    Err(other) => panic!("{path:?} at {request}: {other}"),
                }
                assert_eq!((database.table_names().len(), budget.used()), (0, 0));
                false
            });
            assert!(succeeds > Some(20));
            assert_eq!(run(&mut session, CONTENTS), "900 404550000 404550 23");
        }
    }
}

#[test]
fn a_cancelled_load_lists_and_opens_nothing() {
    let (folder, (database, _, budget)) = (tempfile::tempdir().unwrap(), watched(1, 100));
    budget.cancellation.cancel();
    let options = LoadOptions::default().cancellation(budget.cancellation.clone());
    for path in files(folder.path()) {
        assert!(matches!(database.load("t", path, &options), Err(Error::Cancelled)));
    }
    assert_eq!(budget.requests(), 0);
}

#[test]
fn full_tables_can_be_read_and_deleted_from_and_give_the_space_back() {
    let (database, mut session, budget) = watched(2, 5000);
    run(&mut session, "SET low_cardinality_threshold = 100");
    let names = strings((0..20_000).map(|row| format!("a name of some length, {row:>60}")));
    create(&database, &["k"], vec![batch([("k", integers(0..20_000)), ("s", names)])]);
    run(&mut session, "INSERT INTO t VALUES (-1, 'in the tail')");
    let full = budget.used();
    budget.fill();
    assert_fails(session.execute("INSERT INTO t VALUES (-2, '')"), "\"t\" needs");
    assert_eq!(run(&mut session, "SELECT count(DISTINCT s) FROM t"), "20001");

    run(&mut session, "DELETE FROM t WHERE k % 4 > 0");
    assert!(budget.used() < full / 3, "{} of {full}", budget.used());
    run(&mut session, "INSERT INTO t VALUES (-2, '')");
    assert_eq!(run(&mut session, "SELECT count(*), max(k) FROM t"), "5002 19996");

    budget.fill();
    run(&mut session, "DELETE FROM t");
    assert!(budget.used() < 4000, "{}", budget.used());
    budget.fill();
    run(&mut session, "DROP TABLE t");
    assert_eq!(budget.used(), 0);
}

#[test]
fn an_old_version_counts_until_its_reader_ends() {
    for change in ["DROP TABLE t", "DELETE FROM t"] {
        let (database, mut session, budget) = watched(1, 5000);
        create(&database, &["k"], vec![rows(20_000)]);
        let rows = budget.used() - database.index_bytes("t").unwrap();
        let mut reader = session.stream("SELECT * FROM t", Vec::new()).unwrap();
        let first = reader.next().unwrap().unwrap().num_rows();
        budget.fill();
        run(&mut session, change);
        assert!(budget.used() >= rows, "{change}");
        assert_eq!(reader.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 20_000 - first);
        assert_eq!(budget.used(), 0, "{change}");
    }
}

#[test]
fn a_table_does_not_keep_the_batch_that_its_rows_were_cut_from() {
    let floats: ArrayRef = Arc::new(Float64Array::from_iter_values((0..100_000).map(f64::from)));
    let wide = integers((0..100_000).map(|row| row << 40));
    let all = batch([("f", floats), ("w", wide)]);
    for count in [1, 10_000] {
        let (database, _, budget) = watched(1, 1 << 17);
        create(&database, &[], vec![all.slice(7, count)]);
        assert!(budget.used() < 2000 + 17 * count, "{}", budget.used());
        assert!(all.columns().iter().all(|own| own.to_data().buffers()[0].strong_count() == 2));
    }
}

#[test]
fn a_write_streams_past_a_query_budget_smaller_than_its_rows() {
    let (database, mut session, _) = watched(2, 10_000);
    create(&database, &["k"], vec![rows(60_000)]);
    let limit = Arc::new(MemoryLimit::new(600_000));
    session.set_memory_budget(Some(limit.clone()));
    assert_fails(session.execute("SELECT * FROM t"), "out of memory");
    run(&mut session, "CREATE TABLE u AS SELECT * FROM t; INSERT INTO u SELECT * FROM t");
    run(&mut session, "UPDATE t SET v = 1; INSERT OR REPLACE INTO t SELECT k, v + 1, s FROM t");
    assert_eq!(
        run(&mut session, "SELECT sum(v), (SELECT count(*) FROM u) FROM t"),
        "120000 120000"
    );
    assert_eq!(limit.used(), 0);
}

#[test]
fn a_writer_that_waits_for_another_can_be_stopped() {
    let (database, mut session, budget) = watched(1, 100);
    create(&database, &["k"], vec![rows(1)]);
    let ((started, is_started), (release, is_released)) = (mpsc::channel(), mpsc::channel::<()>());
    let is_released = Mutex::new(is_released);
    let hold =
        HostFunction::new("hold", [DataType::Int64], DataType::Int64, move |arguments, _| {
            started.send(()).ok();
            is_released.lock().unwrap().recv().ok();
            Ok(arguments[0].clone())
        });
    database.register_function(hold.volatile()).unwrap();
    thread::scope(|scope| {
        let _release = release;
        scope.spawn(|| run(&mut database.session(), "UPDATE t SET v = hold(v) + 1"));
        is_started.recv().unwrap();
        // The rows are staged first, so this cancels just before the wait.
        budget.set(Watch { cancel_at: Some(1), ..Watch::default() });
        assert_fails(session.execute("INSERT INTO t VALUES (1, 1, '')"), "cancelled");
        budget.set(Watch::default());
        session.set_timeout(Some(Duration::from_millis(30)));
        assert_fails(session.execute("DELETE FROM t"), "timeout");
    });
    assert_eq!(run(&mut database.session(), "SELECT k, v FROM t"), "0 1");
}

#[test]
fn planning_stops_before_it_has_merged_a_global_dictionary() {
    let (database, session, budget) = watched(1, 5000);
    let names = strings((0..20_000).map(|row| (row / 25).to_string()));
    create(&database, &[], vec![batch([("s", names)])]);
    let (sql, used) = ("SELECT s FROM t GROUP BY s", budget.used());
    budget.cancellation.cancel();
    assert_fails(session.plan(sql, &[]), "cancelled");
    assert_fails(session.prepare(sql), "cancelled");
    assert_fails(session.stream(sql, Vec::new()), "cancelled");
    assert_eq!(database.cached_dictionary_bytes(), 0);

    budget.cancellation.reset();
    session.plan(sql, &[]).unwrap();
    assert!(database.cached_dictionary_bytes() > 0);
    assert_eq!(budget.used(), used + database.cached_dictionary_bytes());
}

#[test]
fn a_setting_that_cannot_encode_the_tables_again_stays_as_it_was() {
    let (database, mut session, budget) = watched(1, 1000);
    run(&mut session, "SET low_cardinality_threshold = 5");
    create(&database, &[], vec![rows(4000)]);
    let raise = "SET low_cardinality_threshold = 500";
    for (traps, cause) in [
        (Watch { cancel_at: Some(3), ..Watch::default() }, "cancelled"),
        (Watch { refuse_from: Some(3), ..Watch::default() }, "no room"),
    ] {
        budget.set(traps);
        assert_fails(session.execute(raise), cause);
        assert_eq!(session.setting("low_cardinality_threshold").unwrap(), 5_u64.into());
    }
    budget.set(Watch::default());
    run(&mut session, raise);
    assert!(run(&mut session, "SHOW DICTIONARIES").starts_with("t s 100 "));
}

#[test]
fn copy_holds_its_row_groups_within_the_sessions_budget() {
    let (database, mut session, _) = watched(1, 1 << 17);
    let noise = |row: usize| format!("{:032x}", fastrand::Rng::with_seed(row as u64).u128(..));
    let texts = strings((0..20_000).map(|row| noise(row).repeat(25)));
    create(&database, &[], vec![batch([("s", texts)])]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    let copy = format!("COPY t TO '{}' (COMPRESSION uncompressed)", path.display());
    let [roomy, tight] = [None, Some(1 << 20)].map(|limit| {
        let budget = Arc::new(Watched::default());
        budget.set(Watch { limit, ..Watch::default() });
        session.set_memory_budget(Some(budget.clone()));
        run(&mut session, &copy);
        assert_eq!(budget.used(), 0);

        // A load reports each row group.
        let (groups, other) = (Arc::new(AtomicUsize::new(0)), Database::new().unwrap());
        let count = groups.clone();
        let options = LoadOptions::default().on_progress(move |_| _ = count.fetch_add(1, Relaxed));
        other.load("t", &path, &options).unwrap();
        assert_eq!(run(&mut other.session(), "SELECT count(DISTINCT s) FROM t"), "20000");
        (groups.load(Relaxed), budget.state.lock().unwrap().peak)
    });
    assert!(roomy.0 == 1 && roomy.1 > 13_000_000, "{roomy:?}");
    assert!(tight.0 >= 4, "{tight:?}");

    // It stops between the parts of one batch, and leaves the old file.
    let (budget, length) = (Arc::new(Watched::default()), path.metadata().unwrap().len());
    budget.set(Watch { cancel_at: Some(1), ..Watch::default() });
    session.set_memory_budget(Some(budget.clone()));
    session.set_cancellation(Some(budget.cancellation.clone()));
    assert_fails(session.execute(&copy), "cancelled");
    assert_eq!((budget.requests(), path.metadata().unwrap().len()), (1, length));
}

#[test]
fn a_progress_callback_may_call_the_database() {
    let folder = tempfile::tempdir().unwrap();
    let [small, ..] = files(folder.path());
    let large = folder.path().join("large.parquet");
    let pool = Arc::new(rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap());
    for is_host_pool in [false, true] {
        let builder = Database::builder().threads(2);
        let builder = if is_host_pool { builder.rayon_pool(pool.clone()) } else { builder };
        let database = builder.build().unwrap();
        create(&database, &["k"], vec![rows(5000)]);
        let mut session = database.session();
        session.set_file_access(true);
        let product = "SELECT a.v FROM t a, t b WHERE b.v < 110";
        run(&mut session, &format!("COPY ({product}) TO '{}'", large.display()));

        let calls = Arc::new(AtomicUsize::new(0));
        let load = |name: &str| {
            let (inner, small, calls) = (database.clone(), small.clone(), calls.clone());
            let caller = thread::current().id();
            let options = LoadOptions::default().on_progress(move |_| {
                assert_eq!(thread::current().id(), caller);
                let name = format!("small{}", calls.fetch_add(1, Relaxed));
                inner.load(&name, &small, &LoadOptions::default()).unwrap();
                run(
                    &mut inner.session(),
                    "UPDATE t SET v = v + 1; SELECT count(*) FROM t GROUP BY s",
                );
            });
            database.load(name, &large, &options).unwrap();
        };
        // Two loads at once, which on the host's pool take all of its threads.
        pool.join(|| load("a"), || load("b"));
        let calls = calls.load(Relaxed);
        assert!(calls >= 10, "each load has five row groups, but there were {calls} calls");
        assert_eq!(run(&mut session, "SELECT min(v) FROM t"), calls.to_string());
    }
}
