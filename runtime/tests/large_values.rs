//! No expression takes much more memory than its budget, and none runs on once it is cancelled. This
//! is a binary of its own, since it replaces the allocator. All work is on the calling thread.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType::Utf8View;
use itertools::Itertools;
use sigla::{Cancellation, Database, Error, HostFunction, MemoryLimit, Result, Session};

const LIMIT: usize = 8 << 20;
/// What a query may hold beside its budget: a step that is too small to ask, and its batches.
const UNCOUNTED: usize = 3 << 20;

/// `t` has 2,000 rows. `n` is too sparse to be mapped, `k` has 500 values, `c` is encoded and `s` is not.
fn database() -> Database {
    let database = Database::builder().threads(1).low_cardinality_threshold(1000).build().unwrap();
    let integers =
        |value: fn(i64) -> i64| Arc::new(Int64Array::from_iter_values((0..2000).map(value)));
    let strings = |values| {
        Arc::new(StringViewArray::from_iter_values(
            (0..2000).map(|n| format!("value {:04}", n % values)),
        ))
    };
    let rows = RecordBatch::try_from_iter([
        ("n", integers(|n| n * 1_000_003) as ArrayRef),
        ("k", integers(|n| 1000 + n % 500)),
        ("c", strings(500)),
        ("s", strings(2000)),
    ]);
    let rows = rows.unwrap();
    database.create_table("t", &rows.schema(), [rows], &Default::default()).unwrap();
    database
}

/// What `read` makes of the session, which must stay within the limit.
fn within_limit<T>(sql: &str, read: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
    let (mut session, budget) = (database().session(), Arc::new(MemoryLimit::new(LIMIT)));
    session.set_memory_budget(Some(budget.clone()));
    let mut outcome = None;
    let taken =
        allocation_counter::measure(|| outcome = Some(read(&mut session))).bytes_max as usize;
    assert!(taken < LIMIT + LIMIT / 4 + UNCOUNTED, "{sql:.200} took {taken} bytes");
    assert_eq!(budget.used(), 0, "{sql:.200}");
    outcome.unwrap()
}

fn answer(sql: &str) -> Result<String> {
    let result = within_limit(sql, |session| session.execute(sql))?;
    Ok(array_value_to_string(result.batches[0].column(0), 0)?)
}

#[test]
fn rows_that_fit_one_by_one_get_their_answer() {
    let elements = format!("[{}]", (0..5000).map(|n| format!("'{n}'")).join(", "));
    for (sql, expected) in [
        ("SELECT max(length(repeat(k::VARCHAR, 25000))) FROM t", "100000"),
        ("SELECT max(length(repeat(c, 10000))) FROM t", "100000"),
        ("SELECT sum(length(repeat(s, 5000))) FROM t", "100000000"),
        ("SELECT count(repeat(c, 5000)) FROM t", "2000"),
        ("SELECT length(max(repeat(s, 5000))) FROM t", "50000"),
        ("SELECT count(DISTINCT left(repeat(c, 10000), 20)) FROM t", "500"),
        ("SELECT count(*) FROM t WHERE repeat(s, 5000) LIKE '%7value%'", "200"),
        ("SELECT count(*) FROM t WHERE n > 0 AND rpad(c, 50000, s) < 'value 0250'", "999"),
        ("SELECT count(*) FROM t WHERE s <> repeat('x', 2000000)", "2000"),
        (
            "SELECT max(CASE WHEN k < 1100 THEN length(replace(s, 'a', repeat('b', 99991))) END) FROM t",
            "100000",
        ),
        ("SELECT count(*) FROM t a JOIN t b ON a.n = b.n AND lpad(a.s, 50000, 'x') > b.c", "2000"),
        ("SELECT sum(length(CAST([repeat(s, 2000), s] AS VARCHAR))) FROM t", "40028000"),
        (
            "SELECT sum(len(CAST('[' || repeat('a,', 1000) || s || ']' AS VARCHAR[]))) FROM t WHERE k < 1050",
            "200200",
        ),
        (
            &format!(
                "SELECT max(len(array_slice({elements}, 1, 4000 + n % 2))) FROM t WHERE k < 1100"
            ),
            "4001",
        ),
        (&format!("SELECT count(CASE WHEN c > 'a' THEN {elements} END) FROM t"), "2000"),
        (&format!("SELECT max(length(concat({}))) FROM t", ["s || n"; 200].join(", ")), "4000"),
    ] {
        assert_eq!(
            answer(sql).map_err(|error| error.to_string()),
            Ok(expected.to_owned()),
            "{sql:.200}"
        );
    }
}

#[test]
fn a_value_that_does_not_fit_is_refused() {
    let rows = |value| (0..100).map(|n| format!("({value} || {n})")).join(", ");
    for sql in [
        "SELECT repeat('x', 60000000)",
        "SELECT length(repeat(repeat('x', 4000), 15000))",
        "SELECT max(length(repeat(c, 6000000))) FROM t",
        "SELECT count(*) FROM t WHERE lpad(s, 60000000, 'x') = c",
        "SELECT hex(hex(hex(hex(hex(hex(repeat(s, 100000))))))) FROM t",
        "SELECT * FROM t LIMIT length(repeat('x', 60000000))",
        "SELECT repeat(s, 10000) FROM t",
        "SELECT repeat('x', 100000) FROM t",
        &format!("VALUES {}", rows("repeat('x', 400000)")),
    ] {
        assert!(matches!(answer(sql), Err(Error::OutOfMemory { .. })), "{sql:.200}");
    }
}

#[test]
fn a_value_that_no_row_reaches_need_not_fit_and_does_not_fail() {
    let sql =
        "SELECT max(length(repeat(c, CASE WHEN c = 'value 0007' THEN 6000000 ELSE 1 END))) FROM t";
    assert!(matches!(answer(sql), Err(Error::OutOfMemory { .. })));
    assert_eq!(answer(&format!("{sql} WHERE k <> 1007")).unwrap(), "10");
    let sql =
        "SELECT max(CAST(repeat(' ', 50000) || replace(c, 'value 00', '') AS INTEGER)) FROM t";
    assert!(answer(sql).unwrap_err().to_string().starts_with("cannot cast"));
    assert_eq!(answer(&format!("{sql} WHERE k < 1010")).unwrap(), "9");
}

#[test]
fn mapped_results_that_are_too_large_to_encode_still_group_and_sort() {
    let sql = "SELECT right(r, 4), n FROM \
        (SELECT repeat(c, 14000) r, count(*) n FROM t WHERE k < 1002 GROUP BY r) ORDER BY r DESC";
    let rows = &database().session().execute(sql).unwrap().batches[0];
    let cell = |(row, column)| array_value_to_string(rows.column(column), row).unwrap();
    assert_eq!((0..rows.num_rows()).cartesian_product(0..2).map(cell).join(" "), "0001 4 0000 4");
}

/// A reader may copy each batch, so none stands for much more than it holds.
#[test]
fn large_results_stream_in_small_batches() {
    for value in ["repeat(s, 10000)", "repeat(left(c, 5), 20000)", "repeat('x', 100000)"] {
        let sql = format!("SELECT {value} FROM t");
        let sizes: Result<Vec<_>> = within_limit(&sql, |session| {
            session.stream(&sql, Vec::new())?.map_ok(|batch| batch.num_rows()).collect()
        });
        let sizes = sizes.unwrap();
        assert_eq!(sizes.iter().sum::<usize>(), 2000, "{sql}");
        assert!(sizes.iter().all(|rows| rows * 100_000 <= 16 << 20), "{sql}: {sizes:?}");
    }
}

#[test]
fn a_cancellation_ends_an_expression_in_the_middle_of_a_batch() {
    let (database, cancellation, calls) =
        (database(), Cancellation::default(), Arc::new(AtomicUsize::new(0)));
    let (switch, counter) = (cancellation.clone(), calls.clone());
    let trip = HostFunction::new("trip", [Utf8View], Utf8View, move |args, _| {
        counter.fetch_add(1, Relaxed);
        switch.cancel();
        Ok(args[0].clone())
    });
    database.register_function(trip).unwrap();
    let mut session = database.session();
    session.set_cancellation(Some(cancellation.clone()));
    for column in ["c", "s"] {
        for sql in ["SELECT trip(trip(?)) FROM t", "SELECT n FROM t WHERE trip(trip(?)) = 'a'"] {
            cancellation.reset();
            assert!(matches!(session.execute(&sql.replace('?', column)), Err(Error::Cancelled)));
            assert_eq!(calls.swap(0, Relaxed), 1, "{sql} of {column}");
        }
    }
}
