//! Queries whose state does not fit their budget, and stores that fail them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use arrow_array::RecordBatch;
use itertools::Itertools;
use parking_lot::Mutex;
use sigla::{
    ArrowTable, Cancellation, Database, Error, Kernel, MemoryBudget, MemoryLimit, Outcome, Session,
    Spill, SpillFile, SpillStore,
};

use crate::support::{assert_fails, batch, cells, create, integers, rows_text, strings};

/// One for each operator that spills, and for each way in which a join's rows depend on others.
const QUERIES: &[&str] = &[
    "SELECT count(*), sum(n), max(url) FROM (SELECT url, tag, count(*) AS n FROM t GROUP BY 1, 2)",
    "SELECT count(DISTINCT url || id), count(DISTINCT sparse), min(url) FROM t",
    "SELECT count(*), min(u), sum(length(u)) FROM (SELECT id // 2, max(url || id) AS u FROM t GROUP BY 1)",
    "SELECT url, count(*) AS n FROM t GROUP BY url ORDER BY n DESC, url LIMIT 3",
    "SELECT id, url FROM t ORDER BY url DESC, id LIMIT 3 OFFSET 15000",
    "SELECT sum(length(url)) FROM (SELECT url FROM t ORDER BY tag, url OFFSET 1)",
    "SELECT count(*), sum(a.id * b.id), max(a.url || b.url) FROM t a JOIN t b ON a.sparse = b.sparse",
    "SELECT count(a.url), count(b.url), count(*) FROM t a FULL JOIN t b ON a.url = b.url AND a.id < b.id",
    "SELECT count(*), count(nullif(sparse, 0) IN (SELECT nullif(sparse, 7) + 1 FROM t)) FROM t",
    "SELECT count(*) FROM t a WHERE NOT EXISTS (SELECT 1 FROM t b WHERE a.sparse = b.sparse AND a.url < b.url)",
    "WITH w AS (SELECT url || tag AS u, id FROM t WHERE random() < 2) SELECT max(u), sum(id) FROM (SELECT * FROM w UNION ALL SELECT * FROM w)",
];

fn rows(ids: std::ops::Range<i64>) -> RecordBatch {
    let page = |id: i64| id * 7919 % 100_003 / 3;
    batch([
        ("id", integers(ids.clone())),
        (
            "sparse",
            integers(ids.clone().map(|id| (id / 2).wrapping_mul(0x1234_5678_9ABC_DEF1) >> 8)),
        ),
        ("tag", strings(ids.clone().map(|id| format!("tag {}", id % 5)))),
        (
            "url",
            strings(ids.map(|id| format!("https://example.com/a/long/path/to/page/{}", page(id)))),
        ),
    ])
}

/// With `t` as a table, and as a view whose strings are computed, and so have to be kept.
fn databases(count: i64, threads: usize) -> [Database; 2] {
    let builder =
        || Database::builder().threads(threads).batch_rows(512).low_cardinality_threshold(100);
    let (loaded, in_place) =
        (builder().segment_rows(4096).build().unwrap(), builder().build().unwrap());
    let batches = (0..count).step_by(1000).map(|start| rows(start..start + 1000)).collect_vec();
    let table = ArrowTable::new(batches[0].schema(), batches.clone()).unwrap();
    in_place.register_source("raw", Arc::new(table)).unwrap();
    let view = "CREATE VIEW t AS SELECT id, sparse, tag, lower(url) AS url FROM raw";
    in_place.session().execute(view).unwrap();
    create(&loaded, &[], batches);
    [loaded, in_place]
}

fn answer(session: &mut Session, query: &str) -> sigla::Result<String> {
    session.execute(query).map(|result| rows_text(&result.batches))
}

fn limited(database: &Database, bytes: usize) -> (Session, Arc<MemoryLimit>) {
    let (mut session, limit) = (database.session(), Arc::new(MemoryLimit::new(bytes)));
    session.set_memory_budget(Some(limit.clone()));
    session.set_profiling(true);
    (session, limit)
}

/// Checks that the query gives the answer that it has with no limit, and says what it spilled.
#[track_caller]
fn spilled_bytes(database: &Database, bytes: usize, query: &str) -> u64 {
    let (mut session, limit) = limited(database, bytes);
    let result = session.execute(query).unwrap_or_else(|error| panic!("{error}: {query}"));
    assert_eq!(
        rows_text(&result.batches),
        answer(&mut database.session(), query).unwrap(),
        "{query}"
    );
    assert_eq!((limit.used(), session.spill().unwrap().stored_bytes()), (0, 0), "{query}");
    let counts = result.profile.unwrap().operators.into_iter().flat_map(|it| it.counts);
    counts.filter(|(name, _)| *name == "bytes spilled").map(|(_, bytes)| bytes).sum()
}

#[test]
fn every_operator_spills_and_keeps_its_answer() {
    for (database, query) in databases(40_000, 2).iter().cartesian_product(QUERIES) {
        assert!(spilled_bytes(database, 400 << 10, query) > 0, "{query}");
        assert_eq!(spilled_bytes(database, 1 << 30, query), 0, "{query}");
    }
}

#[test]
fn a_huge_key_and_a_join_with_no_key_work() {
    let [_, database] = databases(20_000, 2);
    let few = "(SELECT id, id % 3 AS k, url FROM t, (VALUES (1), (2)) v(x), (VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9)) w(y) WHERE id + (x + y) * 20000 < 40009)";
    let huge = "(SELECT id, CASE WHEN id % 100 = 0 THEN id ELSE 1 END AS k, url FROM t)";
    for join in ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"] {
        for on in ["a.k = b.k AND b.id > a.id * 3000", "b.id > a.id * 3000 + 10"] {
            // The planner takes the few rows for more, and so builds the other side.
            let from = format!("{few} a {join} {huge} b ON {on}");
            let query = format!("SELECT count(*), count(a.url), max(b.url), sum(b.id) FROM {from}");
            assert!(spilled_bytes(&database, 400 << 10, &query) > 0, "{query}");
        }
    }
}

#[test]
fn skew_neither_fails_a_query_nor_makes_it_spill_more() {
    let [_, database] = databases(40_000, 1);
    let hot = "(SELECT id, url, CASE WHEN id % 5 < 2 THEN 0 ELSE sparse + id END AS k FROM t)";
    let nulls = "(SELECT url, CASE WHEN id % 10 = 0 THEN id END AS k FROM t)";
    let wide = "(SELECT id, CASE WHEN id % 100 = 0 THEN 0 ELSE id END AS k, \
        CASE WHEN id % 100 = 0 THEN repeat(url, 200) ELSE tag END AS w FROM t)";
    let distincts = (1..9).map(|n| format!("count(DISTINCT sparse + id * {n})")).join(", ");
    for query in [
        format!("SELECT count(DISTINCT k) FROM {hot}"),
        format!(
            "SELECT count(*), max(a.url), max(b.url) FROM {nulls} a FULL JOIN {nulls} b USING (k)"
        ),
        format!("SELECT sum(length(a.w || b.w)) FROM {wide} a JOIN {wide} b ON a.id = b.k"),
        format!("SELECT {distincts} FROM t"),
    ] {
        assert!((1..40 << 20).contains(&spilled_bytes(&database, 600 << 10, &query)), "{query}");
    }
}

#[test]
fn a_partition_that_is_still_too_large_is_split_again() {
    let [_, database] = databases(20_000, 1);
    // 256 partitions of these 80 MB would each take more than the budget.
    let wide = "(SELECT id, repeat(url, 90) || id AS wide FROM t)";
    for query in [
        format!("SELECT count(*), sum(length(wide)) FROM (SELECT DISTINCT wide FROM {wide})"),
        format!(
            "SELECT count(*), max(right(a.wide || b.wide, 9)) FROM {wide} a JOIN {wide} b USING (id)"
        ),
        format!(
            "SELECT id, length(wide) FROM (SELECT * FROM {wide} ORDER BY wide LIMIT 2 OFFSET 9000)"
        ),
    ] {
        let mut session = limited(&database, 300 << 10).0;
        assert_eq!(
            answer(&mut session, &query).unwrap(),
            answer(&mut database.session(), &query).unwrap()
        );
    }
}

#[test]
fn values_of_every_type_come_back_as_they_were() {
    let [database, _] = databases(3000, 1);
    let columns = "id, tag, url, nullif(id % 3, 0) > 1, -(id % 2)::DOUBLE, (id / 8)::FLOAT, \
        id::DECIMAL(38, 2) * 100000000000000000000, DATE '2020-01-01' + id::INTEGER, \
        INTERVAL 1 DAY * (id % 40), [tag, NULL, url], nullif(url, 'https://example.com/a/long/path/to/page/0') || 'é'";
    let query =
        format!("SELECT * FROM (SELECT {columns} FROM t ORDER BY sparse, id OFFSET 1) ORDER BY id");
    let (mut plain, mut spilling) = (database.session(), database.session());
    spilling.force_kernels(&[Kernel::Spill, Kernel::Partitions]);
    assert_eq!(
        cells(&spilling.execute(&query).unwrap().batches),
        cells(&plain.execute(&query).unwrap().batches)
    );
}

#[test]
fn with_spilling_off_or_full_a_query_fails_and_says_why() {
    let [_, database] = databases(40_000, 2);
    let (mut session, limit) = limited(&database, 400 << 10);
    let folder = tempfile::tempdir().unwrap();
    for (spill, cause) in [
        (None, "out of memory"),
        (Some(Spill::to_folder(folder.path(), Some(100_000))), "of the spill limit's 100000 bytes"),
        (Some(Spill::to_folder(folder.path().join("missing"), None)), "missing: No such file"),
    ] {
        session.set_spill(spill);
        assert_fails(session.execute(QUERIES[1]), cause);
        assert_eq!((limit.used(), session.spill().map_or(0, Spill::stored_bytes)), (0, 0));
    }
}

#[test]
fn a_sort_whose_collected_result_cannot_fit_fails_before_it_fills_the_disk() {
    let [database, _] = databases(40_000, 2);
    let mut session = limited(&database, 1 << 20).0;
    session.set_spill(Some(Spill::to_folder(std::env::temp_dir(), Some(16 << 20))));
    assert_fails(
        session.execute("SELECT a.id, b.tag FROM t a, t b ORDER BY 1, 2"),
        "out of memory",
    );
}

#[test]
fn a_host_gets_memory_back_from_a_waiting_query_whose_files_have_no_names() {
    let ([_, database], folder) = (databases(200_000, 1), tempfile::tempdir().unwrap());
    let (mut session, limit) = limited(&database, 1 << 30);
    let (spill, cancellation) = (Spill::to_folder(folder.path(), None), Cancellation::default());
    session.set_spill(Some(spill.clone()));
    session.set_cancellation(Some(cancellation.clone()));
    for is_cancelled in [false, true] {
        let Outcome::Stream(mut rows) =
            session.execute_streaming("SELECT url FROM t ORDER BY url").unwrap()
        else {
            panic!("a query streams");
        };
        let mut batches = vec![rows.next().unwrap().unwrap()];
        let (before, reclaimable) = (limit.used(), spill.reclaimable_bytes());
        assert!(reclaimable > 10 << 20);
        assert_eq!(spill.reclaim(usize::MAX).unwrap(), reclaimable);
        assert_eq!(limit.used(), before - reclaimable);
        assert!(spill.stored_bytes() > 0 && folder.path().read_dir().unwrap().next().is_none());
        if is_cancelled {
            cancellation.cancel();
            assert!(rows.any(|batch| matches!(batch, Err(Error::Cancelled))));
        } else {
            batches.extend(rows.by_ref().map(Result::unwrap));
            assert!(cells(&batches).is_sorted() && cells(&batches).len() == 200_000);
        }
        drop(rows);
        assert_eq!((limit.used(), spill.stored_bytes()), (0, 0));
    }
}

#[test]
fn memory_can_be_taken_back_at_any_moment() {
    let [_, database] = databases(20_000, 2);
    let (mut session, is_done) = (database.session(), AtomicBool::new(false));
    let expected = QUERIES.iter().map(|query| answer(&mut session, query).unwrap()).collect_vec();
    let spill = session.spill().unwrap().clone();
    let (found, reclaimed) = std::thread::scope(|scope| {
        let host = scope.spawn(|| {
            let turns = std::iter::repeat_with(|| std::thread::sleep(Duration::from_millis(1)));
            turns
                .take_while(|()| !is_done.load(Relaxed))
                .map(|()| spill.reclaim(1 << 20).unwrap())
                .sum()
        });
        let found = QUERIES.iter().map(|query| answer(&mut session, query).ok()).collect_vec();
        is_done.store(true, Relaxed);
        (found, host.join().unwrap_or(0_usize))
    });
    assert!(reclaimed > 0);
    assert_eq!(found, expected.into_iter().map(Some).collect_vec());
}

#[test]
fn a_query_spills_the_rows_of_another_that_shares_its_budget() {
    let [_, database] = databases(200_000, 1);
    let (mut first, limit) = limited(&database, 32 << 20);
    let mut second = first.clone();
    let Outcome::Stream(mut rows) =
        first.execute_streaming("SELECT url FROM t ORDER BY url").unwrap()
    else {
        panic!("a query streams");
    };
    let mut count = rows.next().unwrap().unwrap().num_rows();
    // A collected result cannot be spilled, and these two do not fit together.
    let held = limit.used();
    let result = second.execute("SELECT url || url FROM t").unwrap();
    assert!(
        held + result.batches.iter().map(RecordBatch::num_rows).sum::<usize>() * 100 > 32 << 20
    );
    count += rows.map(|batch| batch.unwrap().num_rows()).sum::<usize>();
    assert_eq!(count, 200_000);
}

/// Goes wrong at its nth call.
#[derive(Debug, Default)]
struct Fuse {
    calls: AtomicUsize,
    first_bad: AtomicUsize,
    has_blown: AtomicBool,
}

impl Fuse {
    /// Whether this call is among the `count` bad ones.
    fn blows(&self, count: usize) -> bool {
        let call = self.calls.fetch_add(1, Relaxed);
        let is_bad = call.checked_sub(self.first_bad.load(Relaxed)).is_some_and(|it| it < count);
        self.has_blown.fetch_or(is_bad, Relaxed);
        is_bad
    }

    /// Runs `test` with the first call bad, then the second, and so on until it makes no more.
    fn at_every_call(&self, mut test: impl FnMut()) {
        for call in 0.. {
            self.first_bad.store(call, Relaxed);
            self.calls.store(0, Relaxed);
            test();
            if !self.has_blown.swap(false, Relaxed) {
                return assert!(call > 0);
            }
        }
    }
}

#[derive(Debug)]
struct Fickle {
    fuse: Fuse,
    refusals: usize,
    granted: MemoryLimit,
}

impl MemoryBudget for Fickle {
    fn try_grow(&self, bytes: usize) -> Result<(), String> {
        if self.fuse.blows(self.refusals) {
            Err("not now".to_owned())
        } else {
            self.granted.try_grow(bytes)
        }
    }

    fn shrink(&self, bytes: usize) {
        self.granted.shrink(bytes);
    }
}

#[test]
fn a_refusal_at_any_point_gives_the_answer_or_an_error() {
    let [_, database] = databases(3000, 1);
    for (query, refusals) in QUERIES.iter().zip([12, 12, 1].into_iter().cycle()) {
        let (mut session, granted) = (database.session(), MemoryLimit::new(usize::MAX));
        let expected = answer(&mut session, query).unwrap();
        let budget = Arc::new(Fickle { fuse: Fuse::default(), refusals, granted });
        session.set_memory_budget(Some(budget.clone()));
        budget.fuse.at_every_call(|| {
            match answer(&mut session, query) {
                Err(Error::OutOfMemory { reason, .. }) if refusals > 1 => {
                    assert_eq!(reason, "not now")
                }
                found => assert_eq!(found.unwrap(), expected, "{query}"),
            }
            assert_eq!((budget.granted.used(), session.spill().unwrap().stored_bytes()), (0, 0));
        });
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Full,
    Damaged,
}

/// A host's store in memory. Its fuse counts the writes.
#[derive(Clone, Debug)]
struct Faulty(Fault, Arc<Fuse>);

impl SpillStore for Faulty {
    fn create(&self) -> io::Result<Box<dyn SpillFile>> {
        Ok(Box::new(FaultyFile(self.clone(), Mutex::default())))
    }
}

struct FaultyFile(Faulty, Mutex<Vec<u8>>);

impl SpillFile for FaultyFile {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (Faulty(fault, fuse), mut all) = (&self.0, self.1.lock());
        assert_eq!(offset, all.len() as u64);
        all.extend_from_slice(bytes);
        match (fuse.blows(1), fault) {
            (true, Fault::Full) => return Err(io::ErrorKind::StorageFull.into()),
            (true, Fault::Damaged) => {
                all[offset as usize + fuse.calls.load(Relaxed) * 7919 % bytes.len()] ^= 4
            }
            _ => {}
        }
        Ok(())
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        bytes.copy_from_slice(&self.1.lock()[offset as usize..][..bytes.len()]);
        Ok(())
    }
}

#[test]
fn a_failed_or_damaged_write_at_any_point_gives_an_error_and_no_wrong_answer() {
    let [_, database] = databases(3000, 1);
    for (query, fault) in QUERIES.iter().cartesian_product([Fault::Full, Fault::Damaged]) {
        let ((mut session, limit), fuse) = (limited(&database, 1 << 30), Arc::<Fuse>::default());
        let (expected, mut errors) = (answer(&mut session, query).unwrap(), 0);
        let spill = Spill::to_store(Arc::new(Faulty(fault, fuse.clone())), None);
        session.set_spill(Some(spill.clone()));
        session.force_kernels(&[Kernel::Spill]);
        fuse.at_every_call(|| {
            let outcome = answer(&mut session, query);
            errors += usize::from(outcome.is_err());
            match (outcome, fault) {
                // A limit may stop the query before it reads the damage.
                (Ok(found), _) if fault == Fault::Damaged || !fuse.has_blown.load(Relaxed) => {
                    assert_eq!(found, expected)
                }
                (outcome, Fault::Full) => {
                    assert_fails(outcome, "spilling failed: no storage space")
                }
                (outcome, Fault::Damaged) => assert_fails(outcome, "a spill file is damaged"),
            }
            assert_eq!((limit.used(), spill.stored_bytes()), (0, 0));
        });
        assert!(errors > 0, "{query}");
    }
}

#[test]
fn a_join_on_alternatives_leaves_room_for_an_index_of_each() {
    let database = Database::builder().threads(1).batch_rows(512).build().unwrap();
    let keys = (0..8).map(|n| format!("i * {} AS k{n}", 1_000_003 + 30 * n)).join(", ");
    let on = (0..8).map(|n| format!("k = k{n}")).join(" OR ");
    let query = format!(
        "WITH q AS MATERIALIZED (SELECT {keys} FROM range(10000) t(i)) \
         SELECT count(*) FROM (SELECT i * 1000003 AS k FROM range(20000) t(i)) LEFT JOIN q ON {on}"
    );
    for kilobytes in [2500, 3200, 4000] {
        spilled_bytes(&database, kilobytes << 10, &query);
    }
}

#[test]
fn numbering_rows_keeps_none_of_them() {
    let database = Database::builder().threads(2).batch_rows(512).build().unwrap();
    let (mut session, _) = limited(&database, 100 << 10);
    let numbered =
        |rows: u64| format!("(SELECT i, row_number() OVER () AS n FROM range({rows}) t(i))");
    let all = format!("SELECT count(*) FROM {} WHERE n = i + 1", numbered(200_000));
    assert_eq!(answer(&mut session, &all).unwrap(), "200000");
    let first = format!("SELECT n FROM {} LIMIT 1 OFFSET 1000", numbered(1 << 40));
    assert_eq!(answer(&mut session, &first).unwrap(), "1001");
}
