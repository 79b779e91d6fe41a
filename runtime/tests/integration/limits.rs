//! Enormous statements run or are refused, on a thread with a 2 MB stack.

use std::sync::Arc;

use arrow_array::Array;
use arrow_array::builder::{Int64Builder, MapBuilder};
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Field, Schema};
use itertools::Itertools;
use sigla::{MemoryLimit, Session, TableOptions};

use crate::support::*;

const MANY: usize = 100_000;

/// The table `t` has 1,000 rows.
fn on_a_small_stack(test: impl FnOnce(&mut Session) + Send + 'static) {
    let database = small_segments(400);
    let names = (0..1000).map(|row| format!("v{}", row * 200));
    let numbers = (0..1000).map(|row| row * 200);
    create(&database, &["n"], vec![batch([("n", integers(numbers)), ("s", strings(names))])]);
    let thread = std::thread::Builder::new().stack_size(2 << 20);
    thread.spawn(move || test(&mut database.session())).unwrap().join().unwrap();
}

#[test]
fn long_lists_and_chains_run() {
    on_a_small_stack(|session| {
        for condition in [
            format!("n IN ({})", (0..MANY).join(", ")),
            format!("s NOT IN ({})", (0..MANY).map(|n| format!("'v{n}'")).join(", ")),
            (0..MANY).map(|n| format!("n = {n}")).join(" OR "),
        ] {
            assert_eq!(run(session, &format!("SELECT count(*) FROM t WHERE {condition}")), "500");
        }
    });
}

#[test]
fn enormous_results_fail_cleanly_or_stream() {
    on_a_small_stack(|session| {
        session.set_memory_budget(Some(Arc::new(MemoryLimit::new(1 << 20))));
        for argument in ["'x'", "s"] {
            let sql = format!("SELECT repeat({argument}, 2000000000) FROM t");
            assert_fails(session.execute(&sql), "limit");
        }
        let long = "SELECT count(repeat(s || n, 1000000)) FROM t";
        assert_fails(session.execute(long), "out of memory");
        let runaway = "SELECT * FROM t a, t b, t c";
        assert_fails(session.execute(runaway), "out of memory");
        let stream = session.stream(runaway, Vec::new()).unwrap();
        assert_eq!(stream.take(50).map(Result::unwrap).count(), 50);
    });
}

#[test]
fn a_table_from_arrow_has_the_limit_on_columns() {
    let fields = (0..=10_000).map(|n| Field::new(format!("c{n}"), DataType::Int64, true));
    let schema = Schema::new(fields.collect_vec());
    let no_rows = Vec::<arrow_array::RecordBatch>::new();
    let created =
        small_segments(400).create_table("wide", &schema, no_rows, &TableOptions::default());
    assert_fails(created.map(drop), "limit of 10000 columns");
}

#[test]
fn a_product_of_more_rows_than_a_word_counts_streams() {
    on_a_small_stack(|session| {
        let tables = (0..10).map(|number| format!("t t{number}")).join(", ");
        let product = format!("SELECT 7 FROM {tables}");
        assert_eq!(run(session, &format!("{product} UNION ALL {product} LIMIT 2")), "7, 7");
    });
}

#[test]
fn a_long_array_that_is_repeated_comes_in_small_batches() {
    let long = "(SELECT list(range) AS a FROM range(20000))";
    let once = "(SELECT range AS n, CASE WHEN range = 0 THEN (FROM long) END AS a FROM range(200))";
    let (database, mut map) =
        (small_segments(400), MapBuilder::new(None, Int64Builder::new(), Int64Builder::new()));
    map.keys().extend((0..20_000).map(Some));
    map.values().append_nulls(20_000);
    map.append(true).unwrap();
    create(&database, &[], vec![batch([("m", Arc::new(map.finish()) as _)])]);
    let session = database.session();
    for sql in [
        "SELECT a FROM range(200), long",
        "SELECT a FROM (SELECT a, 1 AS k FROM long) JOIN (SELECT 1 + range // 200 AS k FROM range(200)) USING (k)",
        "SELECT s.a FROM range(200), (SELECT {'a': a} AS s FROM long)",
        "SELECT map_keys(m) FROM range(200), t",
        "SELECT b[1] FROM range(200), (SELECT [a] AS b FROM long)",
        "SELECT a FROM once JOIN range(200) ON n < 1 + range // 200",
        "SELECT a FROM (SELECT n, a FROM once UNION ALL SELECT range, NULL FROM range(1, 9999)) \
         JOIN range(200) ON n = range // 200",
        "SELECT a FROM long, UNNEST(a[1:200])",
        "SELECT max(a) OVER (PARTITION BY n // 200) FROM once",
        "SELECT (list(a) OVER (ORDER BY n))[1] FROM once",
        "SELECT a FROM long, range(len(a) // 100)",
        "SELECT a FROM (SELECT list(range) OVER () AS a FROM range(20000)) LIMIT 200",
        "SELECT first_value(a) OVER (ORDER BY n) FROM once",
        "SELECT max(a) OVER (ORDER BY n) FROM once",
    ] {
        let whole = format!("WITH long AS {long}, once AS {once} {sql}");
        let mut rows = 0;
        for batch in session.stream(&whole, Vec::new()).unwrap() {
            let batch = batch.unwrap();
            let lists = batch.column(0).as_list::<i32>();
            assert!(lists.offsets().lengths().all(|length| length == 20_000), "{sql}");
            assert!(lists.values().len() <= 1 << 20, "{sql} has {} rows at once", lists.len());
            rows += lists.len();
        }
        assert_eq!(rows, 200, "{sql}");
    }
}
