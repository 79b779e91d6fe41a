//! Work on one long segment, which threads share in parts.

use itertools::Itertools;
use sigla::Database;

use crate::support::{ask, batch, create, integers, run};

const ROWS: i64 = 50_001;

/// One segment of the numbers below [`ROWS`] that 7 does not divide. Small batches make many parts.
fn table() -> Database {
    let database = Database::builder().threads(4).batch_rows(1000).build().unwrap();
    create(&database, &["n"], vec![batch([("n", integers(0..ROWS))])]);
    run(&mut database.session(), "DELETE FROM t WHERE n % 7 = 0");
    database
}

fn live() -> impl DoubleEndedIterator<Item = i64> {
    (0..ROWS).filter(|n| n % 7 != 0)
}

#[test]
fn each_live_row_is_read_once_and_in_order() {
    let expected = live().filter(|n| n % 3 == 0).join(", ");
    assert_eq!(ask(&table(), "SELECT n FROM t WHERE n % 3 = 0"), expected);
}

#[test]
fn floats_sort_with_nulls_in_only_some_parts() {
    let key = "CASE WHEN n < 40000 THEN 100 - n::DOUBLE END";
    let nulls = live().filter(|n| *n >= 40_000);
    let expected = nulls.chain(live().filter(|n| *n < 40_000).rev()).join(", ");
    assert_eq!(ask(&table(), &format!("SELECT n FROM t ORDER BY {key} NULLS FIRST, n")), expected);
}

#[test]
fn a_join_finds_the_wide_keys_of_every_part() {
    let keys = "(SELECT n * 1000000007 - 5 AS k FROM t)";
    let query = format!("SELECT count(*) FROM {keys} a JOIN {keys} b USING (k)");
    assert_eq!(ask(&table(), &query), live().count().to_string());
}
