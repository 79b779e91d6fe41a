//! Enormous statements run or are refused, on a thread with a 2 MB stack.

use std::sync::Arc;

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
