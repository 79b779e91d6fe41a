//! Group-bys whose strategy depends on the data.

use std::collections::BTreeMap;

use itertools::Itertools;
use sigla::Database;

use crate::support::{batch, create, integers, run, strings};

const ROWS: usize = 60_000;

/// Groups by two cities and their nations. The row `odd` puts its first city in another nation.
fn grouped(threads: usize, odd: usize) -> Vec<&'static str> {
    let random = &mut fastrand::Rng::with_seed(3);
    // Some cities come late, so that threads meet them after the first batch.
    let mut city = |row: usize| random.usize(..60 + row / 2000);
    let rows = (0..ROWS).map(|row| (row, city(row), city(row)));
    let rows =
        rows.map(|(row, a, b)| [a, (a + usize::from(row == odd)) % 17, b, b % 13]).collect_vec();
    let column = |at: usize| strings(rows.iter().map(|row| format!("{:02}", row[at])));
    let n = integers((0..ROWS as i64).map(|row| row % 3));
    let database = Database::builder().threads(threads).segment_rows(5000).build().unwrap();
    let columns =
        [("a", column(0)), ("an", column(1)), ("b", column(2)), ("bn", column(3)), ("n", n)];
    create(&database, &[], vec![batch(columns)]);

    let mut groups = BTreeMap::<_, Vec<_>>::new();
    rows.iter().zip(0..).for_each(|(keys, row)| groups.entry(keys).or_default().push(row % 3));
    let line = |([a, an, b, bn], n): (&[usize; 4], Vec<i64>)| {
        format!(
            "{a:02} {an:02} {b:02} {bn:02} {} {}",
            n.iter().sum::<i64>(),
            n.iter().unique().count()
        )
    };
    let query = "SELECT a, an, b, bn, sum(n), count(DISTINCT n) FROM t GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3";
    let mut session = database.session();
    assert!(
        run(&mut session, query) == groups.into_iter().map(line).join(", "),
        "{threads}, {odd}"
    );

    session.set_profiling(true);
    let profile = session.execute(query).unwrap().profile.unwrap();
    profile.operators.into_iter().flat_map(|operator| operator.kernels).collect()
}

#[test]
fn keys_that_follow_from_others_are_left_out_while_they_do() {
    for threads in [1, 3] {
        assert!(grouped(threads, ROWS).contains(&"dense array of leading keys"));
        assert!(!grouped(threads, ROWS - 9).contains(&"dense array of leading keys"));
        // One thread may see this in its first batch, and another not.
        grouped(threads, 7);
    }
}

#[test]
fn old_codes_serve_as_groups_after_new_values_arrive() {
    let database = Database::builder().threads(2).segment_rows(5000).build().unwrap();
    create(&database, &[], vec![batch([("k", strings(["b", "d", "f", "h"].repeat(ROWS / 4)))])]);
    let mut session = database.session();
    for (values, answer) in [
        ("('a'), ('d')", "a 1, b 15000, d 15001, f 15000, h 15000"),
        ("(NULL), ('e')", "a 1, b 15000, d 15001, e 1, f 15000, h 15000, NULL 1"),
    ] {
        run(&mut session, &format!("INSERT INTO t VALUES {values}"));
        assert_eq!(run(&mut session, "SELECT k, count(*) FROM t GROUP BY k ORDER BY k"), answer);
    }
}

#[test]
fn the_extremes_of_a_key_are_that_key() {
    let mut session = Database::new().unwrap().session();
    let query = "SELECT min(k), max(n), max(k) FILTER (WHERE n > 1), count(k)
        FROM (VALUES ('a', 1), ('a', 1), ('b', 2), (NULL, NULL)) t(k, n) GROUP BY k, n ORDER BY 1";
    assert_eq!(run(&mut session, query), "a 1 NULL 2, b 2 b 1, NULL NULL NULL 0");
}

#[test]
fn one_frequent_key_leaves_most_partitions_empty() {
    let database = Database::builder().threads(2).build().unwrap();
    create(&database, &[], vec![batch([("s", strings(std::iter::repeat_n("same", 100_000)))])]);
    let mut session = database.session();
    session.force_kernels(&[sigla::Kernel::HashOfBytes, sigla::Kernel::Partitions]);
    assert_eq!(run(&mut session, "SELECT s, count(*) FROM t GROUP BY s"), "same 100000");
}
