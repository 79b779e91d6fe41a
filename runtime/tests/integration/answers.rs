//! Runs `tests/answers/aggregates.txt`, whose lines are as those of the planner's expressions:
//! `call => TYPE 'text'`, `call => TYPE NULL` or `call => error: part of the message`.

use itertools::{Itertools, iproduct};
use sigla::planner::types;
use sigla::{Database, MemoryLimit, Result, Scalar, Session};

use crate::aggregates::read;
use crate::support::{assert_fails, run};

pub const AGGREGATES: &str = include_str!("../answers/aggregates.txt");

/// The table that the aggregates read.
pub const TABLE: &str = "CREATE TABLE t (id INTEGER, x INTEGER, s VARCHAR);
INSERT INTO t VALUES (1, 4, 'b'), (2, 1, 'a'), (3, 9, 'c'), (4, 2, 'b'), (5, NULL, NULL);";

/// Each line's call, and what it gives.
pub fn cases(table: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split_once(" => ").expect(line))
}

fn answer(session: &Session, query: &str, is_split: bool) -> Result<String> {
    let plan = session.plan(query, &[])?;
    let batches = if is_split {
        let split = plan.split_aggregate("states")?;
        let merged = read(session, &split.merge, &read(session, &split.partial, &[])?)?;
        read(session, &split.finish, &merged)?
    } else {
        read(session, &plan, &[])?
    };
    let value = Scalar::from_array(batches[0].column(0), 0)?;
    let text = value.cast(&arrow_schema::DataType::Utf8View)?;
    Ok(format!("{} {text}", types::name(value.data_type())))
}

#[test]
fn aggregates_give_duckdbs_answers_however_their_states_travel() {
    let mut wrong = Vec::new();
    for (is_tiny, has_codes) in iproduct!([false, true], [false, true]) {
        let builder = Database::builder().threads(2);
        let builder = if is_tiny { builder.batch_rows(2).segment_rows(3) } else { builder };
        let mut session = builder.build().unwrap().session();
        run(&mut session, TABLE);
        run(&mut session, &format!("SET cbo_enable_low_cardinality_optimize = {has_codes}"));
        for ((call, expected), is_split) in
            iproduct!(cases(AGGREGATES).collect_vec(), [false, true])
        {
            let from = if call.contains(" FROM ") { "" } else { " FROM t" };
            let found = answer(&session, &format!("SELECT {call}{from}"), is_split);
            let found = found.unwrap_or_else(|error| format!("error: {error}"));
            let is_right = match expected.strip_prefix("error: ") {
                Some(part) => found.starts_with("error:") && found.contains(part),
                None => found == expected,
            };
            wrong.extend((!is_right).then(|| format!("{call} => {expected}  BUT  {found}")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.iter().unique().join("\n"));
}

#[test]
fn a_median_on_codes_takes_no_memory_for_its_rows_and_a_list_is_charged_for_them() {
    let mut session = Database::builder().threads(1).build().unwrap().session();
    run(
        &mut session,
        "CREATE TABLE t AS SELECT i % 5 AS n, 'v' || i % 3 AS s, i / 7 AS f FROM range(200000) r(i)",
    );
    session.set_memory_budget(Some(std::sync::Arc::new(MemoryLimit::new(1 << 20))));
    assert_eq!(
        run(&mut session, "SELECT median(n), mode(s), quantile_disc(s, 0.9) FROM t"),
        "2.0 v0 v2"
    );
    for call in [
        "median(f)",
        "mode(f::VARCHAR)",
        "list(n)",
        "string_agg(s, repeat('-', 1000)) FILTER (WHERE f < 999)",
    ] {
        assert_fails(session.execute(&format!("SELECT {call} FROM t")), "memory");
    }
    assert_eq!(run(&mut session, "SELECT count(*) FROM range(3000000)"), "3000000");
}

#[test]
fn the_clock_is_read_once_for_each_run_of_a_statement() {
    let mut session = Database::new().unwrap().session();
    let same = "SELECT count(DISTINCT now()), bool_and(current_timestamp::DATE = current_date) FROM range(20000)";
    assert_eq!(run(&mut session, same), "1 true");
    let prepared = session.prepare("SELECT now()").unwrap();
    let now = || crate::support::text(prepared.execute(&[]));
    let first = now();
    std::thread::sleep(std::time::Duration::from_millis(2));
    assert_ne!(now(), first);
}
