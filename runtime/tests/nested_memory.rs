//! Nested columns take about the memory that they are charged for, however many operators they pass.
//! This is a binary of its own, since it replaces the allocator. All work is on the calling thread.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_cast::display::array_value_to_string;
use sigla::{Database, Error, MemoryLimit, Result, Spill};

const MB: usize = 1 << 20;

/// The query's one value. It must hold at most `in_hand` bytes more than its limit.
fn answer(sql: &str, limit: usize, in_hand: usize) -> Result<String> {
    let mut session = Database::builder().threads(1).build()?.session();
    session.set_memory_budget(Some(Arc::new(MemoryLimit::new(limit))));
    session.set_spill(Some(Spill::default()));
    let mut outcome = None;
    let taken = allocation_counter::measure(|| outcome = Some(session.execute(sql))).bytes_max;
    assert!(taken as usize <= limit + in_hand, "{sql} took {taken} bytes");
    Ok(array_value_to_string(outcome.unwrap()?.batches[0].column(0), 0)?)
}

#[test]
fn each_window_does_not_multiply_the_buffers_of_nested_strings() -> Result<()> {
    let mut rows = "SELECT i, ['a long string, number ' || i] AS a, \
        {'l': ['a long string, number ' || i]} AS s, ('a long blob, number ' || i)::BLOB AS b \
        FROM range(50000) r(i)"
        .to_owned();
    for _ in 0..5 {
        rows = format!(
            "SELECT i, lag(a) OVER w AS a, lag(s) OVER w AS s, lag(b) OVER w AS b FROM ({rows}) \
             WINDOW w AS (ORDER BY i * 7919 % 100003)"
        );
    }
    let sql = format!("SELECT count(a) + count(s) + count(b) FROM ({rows})");
    assert_eq!(answer(&sql, 48 * MB, 8 * MB)?, (3 * (50_000 - 5)).to_string());
    Ok(())
}

#[test]
fn a_few_kept_structs_do_not_hold_the_strings_of_the_others() -> Result<()> {
    let sql = "SELECT count(l) FROM (SELECT lag(s) OVER (ORDER BY i) AS l FROM \
        (SELECT i, {'t': repeat('x', 500) || i} AS s FROM range(200000) r(i) LIMIT 199999) \
        WHERE i % 1000 = 0)";
    assert_eq!(answer(sql, 8 * MB, 8 * MB)?, "199");
    Ok(())
}

#[test]
fn arrays_that_are_read_back_do_not_hold_their_spilled_bytes() {
    // The one partition has 96 MB of arrays, so it is loaded until the limit is reached. `answer`
    // checks the peak on the way there.
    let sql = "SELECT max(len(l) + r) FROM (SELECT l, row_number() OVER (ORDER BY -i) AS r FROM \
        (SELECT i, list(i) OVER (PARTITION BY i // 100) AS l FROM range(120000) r(i)))";
    assert!(matches!(answer(sql, 64 * MB, 48 * MB), Err(Error::OutOfMemory { .. })));
}

#[test]
fn long_arrays_leave_a_sort_or_a_window_a_few_at_a_time() -> Result<()> {
    let rows = "(SELECT i, list(i) OVER () AS l FROM range(1500) r(i))";
    for sql in [
        format!("SELECT l FROM {rows} ORDER BY -i"),
        format!("SELECT l, lag(i) OVER (ORDER BY -i) FROM {rows}"),
    ] {
        let batches = Database::new()?.session().execute(&sql)?.batches;
        let lists = batches.iter().map(|batch| batch.column(0).as_list::<i32>());
        let elements: Vec<usize> = lists.map(|it| it.offsets().lengths().sum()).collect();
        assert_eq!(elements.iter().sum::<usize>(), 1500 * 1500);
        assert!(elements.iter().all(|count| *count <= 1 << 20), "{sql}: {elements:?}");
    }
    Ok(())
}
