//! Readers and writers on one table at once.

use std::sync::Arc;
use std::thread;

use rayon::prelude::*;
use sigla::planner::builder::PlanBuilder;
use sigla::planner::expr::{Comparison, Expr};
use sigla::{Database, Row, TableVersions};

use crate::support::*;

#[test]
fn readers_see_all_of_a_write_or_none_of_it() {
    const PAIRS: i64 = 40;
    let database = small_segments(8);
    let accounts = batch([
        ("id", integers(0..2 * PAIRS)),
        ("balance", integers((0..2 * PAIRS).map(|_| 0))),
        ("text", strings((0..2 * PAIRS).map(|_| "0"))),
    ]);
    create(&database, &["id"], vec![accounts]);

    // Each write gives the two rows of a pair opposite balances, and spells each as a new string.
    let write = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        for step in 0..400 {
            let (pair, amount) = (random.i64(0..PAIRS), random.i64(-500..500));
            let rows = batch([
                ("id", integers([pair, pair + PAIRS])),
                ("balance", integers([amount, -amount])),
                ("text", strings([amount.to_string(), (-amount).to_string()])),
            ]);
            database.upsert("t", [rows.slice(0, 1), rows.slice(1, 1)]).unwrap();
            assert_fails(database.append("t", [rows]), "duplicate key");
            if step % 100 == 0 {
                database.compact("t").unwrap();
            }
        }
    };
    let (session, mut row) = (&mut database.session(), Row::new());
    let lookup = database.lookup("t", &["balance", "text"]).unwrap();
    let pair = session.prepare("SELECT balance FROM t WHERE id IN (?, ?)").unwrap();
    thread::scope(|scope| {
        let writers = [1, 2].map(|seed| scope.spawn(move || write(seed)));
        for (round, id) in (0..PAIRS).cycle().enumerate() {
            let totals = "SELECT count(*), sum(balance), sum(CAST(text AS BIGINT)) FROM t";
            assert_eq!(run(session, totals), "80 0 0");
            let unmatched = "SELECT count(*) FROM t a JOIN t b ON a.id + 40 = b.id \
                             WHERE a.balance + b.balance <> 0";
            assert_eq!(run(session, unmatched), "0");

            let balances = text(pair.execute(&[id.into(), (id + PAIRS).into()]));
            let (first, second) = balances.split_once(", ").unwrap();
            assert_eq!(first.parse::<i64>().unwrap(), -second.parse::<i64>().unwrap());
            for id in 0..2 * PAIRS {
                assert!(lookup.get(&[id.into()], &mut row).unwrap());
                let balance = row.get(0).unwrap().as_integer().unwrap().to_string();
                assert_eq!(row.get(1).unwrap().as_str(), Some(&*balance));
            }
            if round >= 10 && writers.iter().all(|writer| writer.is_finished()) {
                break;
            }
        }
    });
}

#[test]
fn no_update_is_lost() {
    let database = small_segments(4);
    create(&database, &["id"], vec![batch([("id", integers([1])), ("n", integers([0]))])]);
    let statements = [
        "UPDATE t SET n = n + 1 WHERE id = 1",
        "UPDATE t SET n = n + 1",
        "INSERT OR REPLACE INTO t SELECT id, n + 1 FROM t",
    ];
    thread::scope(|scope| {
        for statement in statements {
            let prepared = database.session().prepare(statement).unwrap();
            scope.spawn(move || (0..100).for_each(|_| drop(prepared.execute(&[]).unwrap())));
        }
    });
    assert_eq!(ask(&database, "SELECT n FROM t"), "300");
}

/// Rows are found by their places, which the other writers' compactions keep changing.
#[test]
fn no_update_is_lost_without_a_key() {
    let database = small_segments(4);
    create(&database, &[], vec![batch([("id", integers(0..10)), ("n", integers([0; 10]))])]);
    thread::scope(|scope| {
        for rows in ["true", "id % 2 = 0", "id % 2 = 1"] {
            let statement = format!("UPDATE t SET n = n + 1 WHERE {rows}");
            let prepared = database.session().prepare(&statement).unwrap();
            scope.spawn(move || (0..50).for_each(|_| drop(prepared.execute(&[]).unwrap())));
        }
    });
    assert_eq!(ask(&database, "SELECT count(*), sum(id), min(n), max(n) FROM t"), "10 45 100 100");
}

#[test]
fn a_query_keeps_a_table_that_is_replaced_under_it() {
    let database = Database::new().unwrap();
    let replace =
        "CREATE OR REPLACE TABLE t (id, s, PRIMARY KEY (id)) AS VALUES (1, 'a'), (2, 'b')";
    run(&mut database.session(), replace);
    let (point, mut row) = (database.session().prepare("SELECT s FROM t WHERE id = 2"), Row::new());
    let point = point.unwrap();
    thread::scope(|scope| {
        let writer =
            scope.spawn(|| (0..200).for_each(|_| drop(run(&mut database.session(), replace))));
        while !writer.is_finished() {
            assert_eq!(run(&mut database.session(), "SELECT max(s), count(*) FROM t"), "b 2");
            assert!(point.query_row(&[], &mut row).unwrap());
        }
    });
}

#[test]
fn the_hosts_own_tasks_may_write_on_a_shared_pool() {
    let pool = Arc::new(rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap());
    let database = Database::builder().rayon_pool(pool.clone()).build().unwrap();
    let rows = |part: i64| {
        let ids = part * 5000..(part + 1) * 5000;
        batch([("id", integers(ids.clone())), ("n", integers(ids.map(|id| id % 3)))])
    };
    create(&database, &["id"], vec![rows(0)]);
    pool.install(|| {
        (1..12).into_par_iter().for_each(|part| {
            database.append("t", [rows(part)]).unwrap();
            run(&mut database.session(), "DELETE FROM t WHERE n = 0");
        });
    });
    assert_eq!(ask(&database, "SELECT count(*) FROM t"), "40000");
}

#[test]
fn streams_that_share_versions_see_no_later_write() {
    let [first, second] = [10, 20].map(|value| {
        let database = Database::new().unwrap();
        create(&database, &["id"], vec![batch([("id", integers([1])), ("n", integers([value]))])]);
        database
    });
    // With no shared versions, this would be a key probe.
    let builder = PlanBuilder::new();
    let scan = builder.scan(first.table("t").unwrap());
    let key = Expr::compare(Comparison::Equal, scan.column("id").unwrap(), Expr::literal(1_i64));
    let plan = scan.filter(key.unwrap()).unwrap().build();
    let read = |database: &Database, versions: &TableVersions| {
        let stream = database.session().stream_plan_at(versions, plan.clone(), Vec::new())?;
        stream.collect::<sigla::Result<Vec<_>>>().map(|batches| cells(&batches).concat())
    };

    let versions = TableVersions::default();
    assert_eq!(read(&first, &versions).unwrap(), ["1", "10"]);
    first.session().execute("UPDATE t SET n = 11").unwrap();
    assert_eq!(read(&first, &versions.clone()).unwrap(), ["1", "10"]);
    assert_eq!(read(&first, &TableVersions::default()).unwrap(), ["1", "11"]);
    assert_eq!(read(&second, &versions).unwrap(), ["1", "20"]);

    first.drop_table("t").unwrap();
    assert_eq!(read(&first, &versions).unwrap(), ["1", "10"]);
    assert_fails(read(&first, &TableVersions::default()), "\"t\"");
}

/// A prepared write holds no snapshot, so it must keep its table's rows by itself.
#[test]
fn prepared_writes_go_on_while_their_table_is_replaced() {
    let database = small_segments(4);
    let replace = "CREATE OR REPLACE TABLE t (id BIGINT PRIMARY KEY, n BIGINT)";
    run(&mut database.session(), replace);
    let prepare = |sql| database.session().prepare(sql).unwrap();
    let upsert = prepare("INSERT OR REPLACE INTO t VALUES (?, ?), (?, ?)");
    let pair = prepare("SELECT n FROM t WHERE id IN (?, ?)");
    thread::scope(|scope| {
        let writers = [1_i64, 2].map(|sign| {
            let upsert = &upsert;
            scope.spawn(move || {
                for step in 0..500_i64 {
                    let values = [step % 9, step * sign, step % 9 + 9, step * sign];
                    assert_eq!(
                        upsert.execute(&values.map(Into::into)).unwrap().rows_changed,
                        Some(2)
                    );
                }
            })
        });
        while !writers.iter().all(|writer| writer.is_finished()) {
            for id in 0..9_i64 {
                let rows = cells(&pair.execute(&[id.into(), (id + 9).into()]).unwrap().batches);
                assert!(rows.is_empty() || (rows.len() == 2 && rows[0] == rows[1]), "{rows:?}");
            }
            run(&mut database.session(), replace);
        }
    });
}
