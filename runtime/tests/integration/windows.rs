//! Windows and grouping sets: from the plan builder, over long frames, and within a budget.

use std::sync::Arc;

use arrow_schema::SortOptions;
use itertools::Itertools;
use sigla::planner::builder::{AggregateCall, PlanBuilder, WindowCall};
use sigla::planner::expr::Expr;
use sigla::planner::function::AggregateFunction;
use sigla::planner::logical::{Frame, FrameBound, FrameUnits, SortKey, WindowFunction};
use sigla::{Database, Kernel, MemoryLimit, Spill};

use crate::support::{ask, assert_fails, batch, create, integers, run, strings, text};

fn value(n: i64) -> i64 {
    n * n % 257
}

fn database(rows: i64) -> Database {
    let database = Database::builder().threads(3).batch_rows(100).segment_rows(700);
    let database = database.build().unwrap();
    let columns = [
        ("n", integers(0..rows)),
        ("k", strings((0..rows).map(|n| format!("k{}", n % 2)))),
        ("v", integers((0..rows).map(value))),
    ];
    create(&database, &[], vec![batch(columns)]);
    database
}

#[test]
fn the_builder_makes_windows_and_grouping_sets() -> sigla::Result<()> {
    let (database, builder) = (database(4), PlanBuilder::new());
    let rows = builder.scan(database.table("t").unwrap());
    let (n, k) = (rows.column("n")?, rows.column("k")?);
    let frame = Frame::new(
        FrameUnits::Rows,
        FrameBound::CurrentRow,
        FrameBound::Following(Expr::literal(1)),
    );
    let sum = WindowCall::new(WindowFunction::Aggregate(AggregateFunction::Sum), vec![n.clone()])?;
    let sum = sum.partition_by(k.clone())?.order_by(n, SortOptions::default())?.frame(frame)?;
    let rows = rows.window([("next_two", sum)])?;
    let total = AggregateCall::new(AggregateFunction::Sum, rows.column("next_two")?)?;
    let groups = rows.aggregate_sets([("k", k)], vec![vec![0], vec![]], [("total", total)])?;
    let order = vec![SortKey::ascending(groups.columns()[0].id)];
    let result = database.session().execute_plan(groups.sort(order)?.build());
    assert_eq!(text(result), "k0 0 4, k1 0 7, NULL 1 11");
    Ok(())
}

#[test]
fn every_index_agrees_with_a_loop_over_the_frame() {
    const ROWS: i64 = 1500;
    type Naive = fn(Vec<i64>) -> i64;
    let calls: [(&str, Naive); 9] = [
        ("quantile_disc(v, 0.5)", |all| {
            all.iter().copied().k_smallest(all.len().div_ceil(2)).max().unwrap()
        }),
        ("last(v) FILTER (WHERE v >= 0)", |all| all[0]),
        ("sum(v)", |all| all.iter().sum()),
        ("sum(v::DOUBLE)", |all| all.iter().sum()),
        ("max(v * n)", |all| all.iter().copied().max().unwrap()),
        ("sum(v::DECIMAL(38, 20))", |all| all.iter().sum()),
        ("count(DISTINCT v)", |all| all.iter().unique().count() as i64),
        ("sum(DISTINCT v)", |all| all.iter().unique().sum()),
        ("sum(DISTINCT v::DECIMAL(38, 20))", |all| all.iter().unique().sum()),
    ];
    let database = database(ROWS);
    let mut forced = database.session();
    forced.force_kernels(&[Kernel::HashOfBytes, Kernel::Partitions]);
    for ((call, naive), before) in calls.into_iter().cartesian_product([3, 90, 600]) {
        let query = format!(
            "SELECT ({call} OVER (PARTITION BY k ORDER BY n ROWS {before} PRECEDING))::BIGINT \
             FROM t ORDER BY n"
        );
        let own = |n: i64| if call.contains('*') { value(n) * n } else { value(n) };
        let frame = |n: i64| (0..=n).rev().step_by(2).take(before + 1).map(own).collect();
        let expected = (0..ROWS).map(|n| naive(frame(n))).join(", ");
        assert_eq!(ask(&database, &query), expected, "{query}");
        assert_eq!(run(&mut forced, &query), expected, "{query}");
    }
}

#[test]
fn the_top_of_each_partition_needs_little_memory() {
    let budget = Arc::new(MemoryLimit::new(100_000));
    let mut session = database(50_000).session();
    session.set_spill(None);
    session.set_memory_budget(Some(budget.clone()));
    let query = "SELECT n FROM t QUALIFY rank() OVER (PARTITION BY k ORDER BY n) {} ORDER BY n";
    assert_eq!(run(&mut session, &query.replace("{}", "<= 2")), "0, 1, 2, 3");
    assert_fails(session.execute(&query.replace("{}", "> 24999")), "memory");
    assert_eq!(budget.used(), 0);
}

#[test]
fn partitions_are_spilled() {
    let (database, folder) = (database(50_000), tempfile::tempdir().unwrap());
    let (mut session, budget) = (database.session(), Arc::new(MemoryLimit::new(300_000)));
    session.set_memory_budget(Some(budget.clone()));
    session.set_spill(Some(Spill::to_folder(folder.path(), None)));
    for key in ["v", "v::DOUBLE"] {
        let query = format!(
            "SELECT sum(a), sum(b) FROM (SELECT sum(n) OVER (PARTITION BY {key} ORDER BY -n) AS a, \
             max(n) OVER (PARTITION BY {key}) AS b FROM t)"
        );
        assert_eq!(run(&mut session, &query), ask(&database, &query), "{query}");
    }
    assert_eq!(budget.used(), 0);
}
