//! Which work wakes the pool.

use std::sync::{Arc, Barrier, RwLock, mpsc};
use std::thread;
use std::time::Duration;

use itertools::Itertools;
use sigla::rayon::{ThreadPool, ThreadPoolBuilder};
use sigla::{Database, Input};

use crate::support::*;

/// Only work that is stuck waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

fn on_a_hosts_pool() -> (Database, Arc<ThreadPool>) {
    let pool = Arc::new(ThreadPoolBuilder::new().num_threads(4).build().unwrap());
    (Database::builder().rayon_pool(pool.clone()).segment_rows(100).build().unwrap(), pool)
}

/// Runs `work` while every thread of the pool is parked. If it waits for one, they are let go.
fn assert_needs_no_pool(pool: &ThreadPool, work: impl FnOnce() + Send) {
    let shared = Arc::new((Barrier::new(pool.current_num_threads() + 1), RwLock::new(())));
    let (parked, gate) = &*shared;
    let (closed, theirs) = (gate.write().unwrap(), shared.clone());
    pool.spawn_broadcast(move |_| {
        let (parked, gate) = &*theirs;
        parked.wait();
        drop(gate.read());
    });
    parked.wait();

    let (done, finished) = mpsc::channel();
    let outcome = thread::scope(|scope| {
        scope.spawn(move || {
            work();
            done.send(()).unwrap();
        });
        let outcome = finished.recv_timeout(PATIENCE);
        drop(closed);
        outcome
    });
    assert!(outcome.is_ok(), "the work waited for the pool");
}

#[test]
fn queries_on_small_tables_need_no_pool() {
    let (database, pool) = on_a_hosts_pool();
    let (n, wide) = (integers(0..1000), integers((0..1000).map(|row| row << 40)));
    let s = strings((0..1000).map(|row| format!("s{}", row % 500)));
    create(&database, &[], vec![batch([("n", n), ("wide", wide), ("s", s)])]);
    assert_needs_no_pool(&pool, || {
        for (key, pairs, groups) in [("n", 1000, 1000), ("wide", 1000, 1000), ("s", 2000, 500)] {
            let rows = |query: String| ask(&database, &query).split(", ").count();
            let join = format!("SELECT a.n, b.s FROM t a JOIN t b USING ({key}) ORDER BY 1, 2");
            assert_eq!(rows(join), pairs);
            let group =
                format!("SELECT {key}, sum(n), count(DISTINCT s) FROM t GROUP BY 1 ORDER BY 1");
            assert_eq!(rows(group), groups);
            assert_eq!(rows(format!("SELECT * FROM t ORDER BY {key} DESC, n")), 1000);
        }
    });
}

#[test]
fn a_small_input_with_large_dictionaries_needs_no_pool() {
    let (database, pool) = on_a_hosts_pool();
    let own_dictionary = |_| strings((0..2000).map(|value| value.to_string()));
    let rows = |values| batch([("k", keyed(&values, (0..100).map(Some)))]);
    let batches = (0..10).map(own_dictionary).map(rows).collect_vec();
    let input = Input::new("t", &batches[0].schema(), batches).unwrap();
    assert_needs_no_pool(&pool, || {
        let stream = database.session().stream("SELECT count(DISTINCT k) FROM t", vec![input]);
        assert_eq!(rows_text(&stream.unwrap().map(Result::unwrap).collect_vec()), "100");
    });
}
