//! Prepared statements, direct lookups and built plans.

use itertools::Itertools;
use sigla::planner::builder::{AggregateCall, PlanBuilder};
use sigla::{Database, Lookup, Prepared, Row, Scalar, Session, ValueRef};

use crate::support::*;

fn setup() -> (Database, Session) {
    let database = Database::new().unwrap();
    let mut session = database.session();
    let script = "
        CREATE TABLE k (id INTEGER PRIMARY KEY, v VARCHAR, tags VARCHAR[]);
        INSERT INTO k VALUES (1, 'a', ['x']), (2, 'b', NULL), (-1, NULL, []);
        CREATE TABLE p (a INTEGER, b VARCHAR, c DATE, v VARCHAR, PRIMARY KEY (a, b, c));
        INSERT INTO p VALUES (1, 'x', '2020-01-03', 'first'), (3, 'x', '2020-01-01', 'second')";
    run(&mut session, script);
    (database, session)
}

/// The result, which both ways to run a statement must agree on.
#[track_caller]
fn at_most_one(prepared: &Prepared, values: &[Scalar]) -> String {
    let (whole, mut row) = (text(prepared.execute(values)), Row::new());
    assert_eq!(prepared.query_row(values, &mut row).unwrap(), !whole.is_empty());
    let cell = |value: ValueRef<'_>| match value {
        ValueRef::Integer(integer) => integer.to_string(),
        other => other.as_str().unwrap_or("NULL").to_owned(),
    };
    assert_eq!(row.iter().map(cell).join(" "), whole);
    whole
}

#[test]
fn threads_may_share_them() {
    fn shared<T: Send + Sync>() {}
    shared::<(Database, Session, Prepared, Lookup, Row)>();
    let point = setup().1.prepare("SELECT v FROM k WHERE id = ?").unwrap();
    let elsewhere = std::thread::spawn(move || at_most_one(&point, &[2.into()]));
    assert_eq!(elsewhere.join().unwrap(), "b");
}

#[test]
fn a_statement_describes_itself() {
    let (_, session) = setup();
    let query = session.prepare("SELECT ? FROM k WHERE id = ?").unwrap();
    assert_eq!(query.parameter_types(), [None, Some(sigla::arrow_schema::DataType::Int32)]);
    assert!(query.is_query());
    assert!(!session.prepare("DELETE FROM k WHERE id = ?").unwrap().is_query());
}

#[test]
fn parameters_bind_by_number_and_mix_with_literals() {
    let (_, session) = setup();
    let point = session.prepare("SELECT v, a FROM p WHERE c = $1 AND b = 'x' AND $2 = a").unwrap();
    assert_eq!(point.parameter_count(), 2);
    assert_eq!(at_most_one(&point, &["2020-01-03".into(), 1.into()]), "first 1");
    assert_eq!(at_most_one(&point, &["2020-01-03".into(), 3.into()]), "");
    let point = session.prepare("SELECT v FROM p WHERE b = ? AND a = ? AND c = '2020-01-01'");
    assert_eq!(at_most_one(&point.unwrap(), &["x".into(), 3.into()]), "second");
}

#[test]
fn a_value_is_neither_rounded_nor_wrapped() {
    let (_, session) = setup();
    let point = session.prepare("SELECT v FROM k WHERE id = ?").unwrap();
    let null = Scalar::null(arrow_schema::DataType::Int32);
    for absent in [1.5.into(), 4_294_967_297_i64.into(), u64::MAX.into(), 3.into(), null] {
        assert_eq!(at_most_one(&point, &[absent]), "");
    }
    for one in [1.0.into(), 1_u8.into(), 1_i64.into(), "1".into()] {
        assert_eq!(at_most_one(&point, &[one]), "a");
    }
    let below = session.prepare("SELECT count(*) FROM k WHERE id < ?").unwrap();
    assert_eq!(at_most_one(&below, &[1.4.into()]), "2");
    assert_eq!(at_most_one(&below, &[i64::MAX.into()]), "3");
}

#[test]
fn any_query_may_have_parameters() {
    let (_, session) = setup();
    let ask = |sql, values: &[Scalar]| at_most_one(&session.prepare(sql).unwrap(), values);
    assert_eq!(ask("SELECT v || ? FROM k WHERE id = ?", &["!".into(), 1.into()]), "a!");
    assert_eq!(ask("SELECT v FROM k WHERE id = ? AND v = ?", &[1.into(), "b".into()]), "");
    assert_eq!(ask("SELECT v, id, v AS w FROM k WHERE id = ?", &[2.into()]), "b 2 b");
    assert_eq!(ask("SELECT v FROM k WHERE id = ? LIMIT ?", &[2.into(), 0.into()]), "");
    assert_eq!(ask("SELECT max(v) FROM k WHERE v < ?", &["b".into()]), "a");
    assert_eq!(ask("SELECT v FROM k ORDER BY v LIMIT ? OFFSET ?", &[1.into(), 1.into()]), "b");
    assert_eq!(ask("SELECT ?", &["any".into()]), "any");
}

#[test]
fn the_wrong_number_of_values_is_refused() {
    let (_, mut session) = setup();
    let point = session.prepare("SELECT v FROM k WHERE id = ?").unwrap();
    assert_fails(point.execute(&[]), "takes 1 parameter, but was given 0");
    assert_fails(point.query_row(&[1.into(), 2.into()], &mut Row::new()), "given 2");
    assert_fails(session.execute("SELECT v FROM k WHERE id = ?"), "takes 1 parameter");
    assert_fails(session.prepare("SET enable_short_circuit = false"), "cannot be prepared");
}

#[test]
fn they_see_later_writes_and_a_recreated_table() {
    let (database, mut session) = setup();
    let point = session.prepare("SELECT v FROM k WHERE id = ?").unwrap();
    let count = session.prepare("SELECT count(v) FROM k").unwrap();
    let insert = session.prepare("INSERT INTO k (id, v) VALUES (?, ?)").unwrap();
    let lookup = database.lookup("k", &["v"]).unwrap();
    insert.execute(&[7.into(), "new".into()]).unwrap();
    assert_eq!(at_most_one(&point, &[7.into()]), "new");
    assert_eq!(at_most_one(&count, &[]), "3");

    run(&mut session, "DROP TABLE k");
    assert_fails(point.query_row(&[7.into()], &mut Row::new()), "unknown table \"k\"");
    run(&mut session, "CREATE TABLE k (v VARCHAR, id BIGINT PRIMARY KEY)");
    insert.execute(&[7.into(), "again".into()]).unwrap();
    assert_eq!(at_most_one(&point, &[7.into()]), "again");
    assert_eq!(at_most_one(&count, &[]), "1");
    assert_fails(lookup.get(&[7.into()], &mut Row::new()), "was dropped");
}

#[test]
fn a_lookup_checks_its_key_and_gives_any_type() {
    let (database, mut session) = setup();
    let (lookup, row) = (database.lookup("K", &["tags", "V"]).unwrap(), &mut Row::new());
    for _ in ["in the tail", "in a segment"] {
        assert!(lookup.get(&[1.into()], row).unwrap());
        assert!(matches!(row.get(0), Some(ValueRef::Other(tags)) if tags.len() == 1));
        assert!(lookup.get(&[2.into()], row).unwrap());
        assert_eq!(row.iter().collect_vec(), [ValueRef::Null, "b".into()]);
        database.compact("k").unwrap();
    }
    for absent in [ValueRef::Null, u32::MAX.into(), i128::MIN.into()] {
        assert!(!lookup.get(&[absent], row).unwrap() && row.is_empty());
    }
    assert_fails(lookup.get(&["1".into()], row), "is INTEGER");
    assert_fails(lookup.get(&[true.into()], row), "is INTEGER");
    assert_fails(lookup.get(&[], row), "has 1 column");
    assert_fails(database.lookup("k", &["w"]), "unknown column \"w\"");
    run(&mut session, "CREATE TABLE heap (a INTEGER)");
    assert_fails(database.lookup("heap", &["a"]), "has no primary key");
}

#[test]
fn a_built_plan_runs_until_its_table_changes_shape() {
    let (database, mut session) = setup();
    let builder = PlanBuilder::new();
    let rows = builder.scan(database.table("p").unwrap());
    let key = rows.column("b").unwrap();
    let plan = rows.aggregate([("b", key)], [("n", AggregateCall::count_rows())]).unwrap().build();
    assert_eq!(text(session.execute_plan(plan.clone())), "x 2");
    run(&mut session, "CREATE OR REPLACE TABLE p (a INTEGER)");
    assert_fails(session.execute_plan(plan), "not as the plan describes it");
}

#[test]
fn parameters_stand_in_every_kind_of_query() {
    let mut session = Database::new().unwrap().session();
    run(&mut session, "CREATE TABLE t (n INTEGER, k VARCHAR, d DATE)");
    run(
        &mut session,
        "INSERT INTO t VALUES (1, 'ab', '2024-01-01'), (2, 'bc', '2024-01-02'), (3, 'ab', NULL)",
    );
    for query in [
        "SELECT a.n, b.n FROM t a JOIN t b ON a.n = b.n + $1 AND a.k = $2",
        "SELECT n FROM t a WHERE EXISTS (SELECT 1 FROM t WHERE n = a.n + $1 AND k <> $2)",
        "SELECT k FROM t WHERE n > $1 UNION SELECT $2 UNION ALL VALUES ($2)",
        "SELECT n FROM t WHERE k LIKE $2 || '%' AND n IN (SELECT n + $1 FROM t)",
        "SELECT d + INTERVAL ($1) DAY, CASE WHEN n > 1 THEN k ELSE $2 END FROM t GROUP BY 1, 2",
    ] {
        let query = format!("{query} ORDER BY ALL");
        let prepared = session.prepare(&query).unwrap();
        for (n, k) in [(1, "ab"), (2, "ab"), (1, "b")] {
            let literal = query.replace("$1", &n.to_string()).replace("$2", &format!("'{k}'"));
            assert_eq!(
                text(prepared.execute(&[n.into(), k.into()])),
                run(&mut session, &literal),
                "{literal}"
            );
        }
    }
}

#[test]
fn a_point_query_in_text_means_the_same_when_its_shape_is_known() {
    let database = Database::new().unwrap();
    let mut session = database.session();
    run(&mut session, "CREATE TABLE t (n TINYINT, k VARCHAR, v VARCHAR, PRIMARY KEY (n, k))");
    run(&mut session, "INSERT INTO t VALUES (1, 'a', 'x'), (-2, 'it''s', NULL), (3, '3', 'z')");
    let keys = [
        "1 AND k = 'a'",
        "-2 AND k = 'it''s'",
        "257 AND k = 'a'",
        "'1' AND k = 'a'",
        "'x' AND k = 'a'",
        "3 AND k = 3",
        "1 AND k = 'a' LIMIT 0",
    ];
    for change in [
        "SELECT 1",
        "UPDATE t SET v = 'y'",
        "CREATE OR REPLACE TABLE t (v DOUBLE, k VARCHAR, n BIGINT, PRIMARY KEY (k, n))",
        "INSERT INTO t VALUES (0.5, 'a', 257)",
        "DROP TABLE t",
    ] {
        run(&mut database.session(), change);
        for query in keys.map(|key| format!("SELECT v AS \"V\", t.* FROM t WHERE n = {key}")) {
            let outcome = |session: &mut sigla::Session| match session.execute(&query) {
                Ok(result) => format!("{} {}", result.schema.clone(), text(Ok(result))),
                Err(error) => error.to_string(),
            };
            assert_eq!(outcome(&mut session), outcome(&mut database.session()), "{query}");
        }
    }
}

/// Two databases take the same statements, one prepared and the other as text with no key probe.
#[test]
fn prepared_writes_and_lists_of_keys_agree_with_scans() {
    let table = "CREATE TABLE t (id BIGINT, part VARCHAR, small INTEGER, wide BIGINT, score DOUBLE, \
                 is_set BOOLEAN, city VARCHAR, name VARCHAR, tags VARCHAR[], PRIMARY KEY";
    for (seed, key) in [(1, "id"), (2, "id, part")] {
        let (mut ours, mut theirs) = (small_segments(128).session(), small_segments(128).session());
        for session in [&mut ours, &mut theirs] {
            // The names are too many for this, and so are stored as plain strings.
            run(session, &format!("SET low_cardinality_threshold = 8; {table} ({key}))"));
        }
        run(&mut theirs, "SET enable_short_circuit = false");
        let statements = [
            "INSERT OR REPLACE INTO t VALUES ($1, 'a', $2, $3, $4, $5, $6, $7, ['x'])",
            "INSERT OR REPLACE INTO t (name, id, part) VALUES ($7, $1, 'b')",
            "INSERT OR IGNORE INTO t VALUES ($1, 'b', $2, $3, $4, $5, $6, $7, NULL)",
            "INSERT INTO t (id, part, name, score) VALUES ($1, 'a', $7, $4), ($3, 'a', $6, 1.5)",
            "SELECT * FROM t WHERE id IN ($1, $3, 7000, $1, NULL) AND part IN ('a', 'b') LIMIT 99",
            "SELECT name, wide, small, score, is_set, city, tags FROM t WHERE id IN ($1, $3, 7000)",
        ];
        let (mut random, statements) =
            (fastrand::Rng::with_seed(seed), statements.map(|sql| numbered(sql, &ours)));
        for _ in 0..900 {
            let name = "n".repeat(random.usize(..40)) + &random.u16(..).to_string();
            let mut values: [Scalar; 7] = [
                (random.i64(0..300) * 1000).into(),
                random.i32(-9..9).into(),
                (random.i64(0..300) * random.choice([1000, 1 << 40]).unwrap()).into(),
                f64::from(random.u16(..)).into(),
                random.bool().into(),
                random.choice(["Oslo", "Santa Cruz de Tenerife"]).unwrap().into(),
                name.into(),
            ];
            if let Some(value) = values.get_mut(random.usize(..20)) {
                *value = Scalar::null(value.data_type().clone());
            }
            let (sql, used, prepared) = &statements[random.usize(..statements.len())];
            let values = used.iter().map(|at| values[*at].clone()).collect_vec();
            let spelled = (1..).zip(&values).fold(sql.clone(), |sql, (number, value)| {
                sql.replace(&format!("${number}"), &value.to_string())
            });
            let outcome = |result: sigla::Result<sigla::QueryResult>| {
                let rows = |it: sigla::QueryResult| (it.rows_changed, cells(&it.batches));
                let sorted = |(changed, rows): (_, Vec<_>)| {
                    (changed, rows.into_iter().sorted().collect_vec())
                };
                result.map(rows).map(sorted).map_err(|error| error.to_string())
            };
            let (got, expected) = (prepared.execute(&values), theirs.execute(&spelled));
            assert_eq!(outcome(got), outcome(expected), "{spelled}");
        }
        let all = "SELECT * FROM t ORDER BY id, part";
        assert_eq!(run(&mut ours, all), run(&mut theirs, all));
    }
}

/// The statement with its parameters numbered without gaps, the numbers from 0 that they had, and
/// that statement prepared.
fn numbered(sql: &str, session: &Session) -> (String, Vec<usize>, Prepared) {
    let used = (0..7).filter(|at| sql.contains(&format!("${}", at + 1))).collect_vec();
    let sql = used.iter().zip(1..).fold(sql.to_owned(), |sql, (old, new)| {
        sql.replace(&format!("${}", old + 1), &format!("${new}"))
    });
    let prepared = session.prepare(&sql).unwrap();
    (sql, used, prepared)
}

#[test]
fn the_clock_is_read_at_each_run() {
    let mut session = Database::new().unwrap().session();
    run(&mut session, "CREATE TABLE t (moment TIMESTAMPTZ PRIMARY KEY, n INTEGER)");
    let insert = session.prepare("INSERT INTO t VALUES (now(), ?)").unwrap();
    for n in 0..2 {
        insert.execute(&[n.into()]).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    assert_eq!(run(&mut session, "SELECT n FROM t ORDER BY moment"), "0, 1");
}

#[test]
fn a_list_of_keys_and_an_insert_obey_the_sessions_controls() {
    let (_database, mut session) = setup();
    session
        .prepare("INSERT INTO k (id, v) VALUES (3, ?)")
        .unwrap()
        .execute(&["x".repeat(1 << 16).into()])
        .unwrap();
    let cancellation = sigla::Cancellation::default();
    session.set_cancellation(Some(cancellation.clone()));
    session.set_memory_budget(Some(std::sync::Arc::new(sigla::MemoryLimit::new(1 << 15))));
    let list = session.prepare("SELECT v FROM k WHERE id IN (?, ?)").unwrap();
    let insert = session.prepare("INSERT INTO k (id) VALUES (?)").unwrap();
    assert_eq!(text(list.execute(&[2.into(), 1.into()])), "a, b");
    assert_fails(list.execute(&[2.into(), 3.into()]), "memory");
    for _ in 0..4 {
        let streamed = session.execute_streaming("SELECT v FROM k WHERE id = 2 OR id = 3");
        assert!(streamed.is_ok(), "a stream's rows are not counted");
    }
    assert_fails(insert.execute(&[]), "takes 1 parameter");
    cancellation.cancel();
    assert_fails(list.execute(&[2.into(), 1.into()]), "cancelled");
    assert_fails(insert.execute(&[4.into()]), "cancelled");
    cancellation.reset();
    assert_eq!(run(&mut session, "SELECT count(*) FROM k"), "4");
}
