//! Work that is saved, which no answer shows but the profile and the plan do.

use sigla::{Database, OperatorProfile};

use crate::support::{ask, batch, create, integers, run, strings};

/// 50 segments, in the order of `n`.
fn table() -> Database {
    let database = Database::builder().threads(1).segment_rows(2000).build().unwrap();
    let k = strings((0..100_000).map(|row| format!("k{}", row % 10)));
    create(&database, &[], vec![batch([("n", integers(0..100_000)), ("k", k)])]);
    database
}

fn profile(database: &Database, query: &str, operator: &str) -> OperatorProfile {
    let mut session = database.session();
    session.set_profiling(true);
    let operators = session.execute(query).unwrap().profile.unwrap().operators;
    operators.into_iter().find(|step| step.description.starts_with(operator)).unwrap()
}

#[test]
fn scans_are_pruned_by_top_n_and_by_join_keys() {
    let (database, rows) = (table(), |step: OperatorProfile| step.rows);
    for order in ["n", "n DESC", "k, n", "upper(k) DESC, n"] {
        let query = format!("SELECT * FROM t ORDER BY {order} LIMIT 5");
        assert!(rows(profile(&database, &query, "Scan t")) <= 6000, "{order}");
    }
    let join =
        "SELECT count(*) FROM t JOIN (VALUES (5, 'k5'), (7, 'k5')) v(m, w) ON n = m AND k = w";
    assert_eq!(rows(profile(&database, join, "Scan t")), 1);
    let exists = "SELECT 1 WHERE EXISTS (SELECT 1 FROM t WHERE n % 2 = 1)";
    assert!(rows(profile(&database, exists, "Scan t")) <= 2000);
}

#[test]
fn a_join_with_an_empty_side_skips_the_other() {
    let database = table();
    let join = |left| {
        format!("FROM ({left}) JOIN (SELECT n AS m FROM t WHERE n = 3 AND k = 'k4') ON r < m")
    };
    for left in [
        "SELECT rank() OVER (ORDER BY k, n) AS r FROM t",
        "SELECT count(*) AS r FROM t GROUP BY n",
        "SELECT n AS r FROM t ORDER BY k, n LIMIT 90000",
    ] {
        assert_eq!(profile(&database, &join(left), "Scan t ->").rows, 0, "{left}");
    }
    // These would fail if they saw none or only some of their rows.
    for left in [
        "SELECT ln(count(*)) AS r FROM t",
        "SELECT ln(count(*) OVER () - 1) AS r FROM (SELECT n FROM t UNION ALL SELECT count(*) FROM t)",
    ] {
        assert_eq!(ask(&database, &format!("SELECT count(*) {}", join(left))), "0", "{left}");
    }
}

#[test]
fn choices_and_constants_stay_codes() {
    let database = table();
    for (key, from, answer) in [
        ("CASE WHEN n < 3 THEN k WHEN n < 9 THEN NULL ELSE 'z' END", "t", "k0 1, k1 1, k2 1"),
        (
            "coalesce(a.k, upper(b.k))",
            "t a RIGHT JOIN t b ON a.n = b.n + 99999",
            "K0 9999, K1 10000, K2 10000",
        ),
        (
            "k",
            "(SELECT k FROM t UNION ALL SELECT 'a' UNION ALL VALUES ('b'), ('a'))",
            "a 2, b 1, k0 10000",
        ),
    ] {
        let query = format!("SELECT {key}, count(*) FROM {from} GROUP BY 1 ORDER BY 1 LIMIT 3");
        assert_eq!(ask(&database, &query), answer);
        let aggregate = profile(&database, &query, "Aggregate");
        assert!(aggregate.description.contains(":dict"), "{aggregate:?}");
        assert!(!aggregate.kernels[0].contains("hash"), "{aggregate:?}");
    }
}

#[test]
fn metadata_is_read_without_a_scan() {
    let plan = run(&mut table().session(), "EXPLAIN SELECT dict_merge(k), min(n) FROM t [_META_]");
    assert!(plan.starts_with("MetaScan t"), "{plan}");
}
