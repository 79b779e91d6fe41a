//! Queries on which a pass that is quadratic or exponential would not finish.

use itertools::Itertools;
use sigla_planner::expr::Expr;
use sigla_planner::physical::{Operator, PhysicalPlan};
use sigla_planner::{Options, plan, sql};

use crate::catalog::{Mock, coded, int};

fn operators(plan: &PhysicalPlan) -> Vec<&Operator> {
    [&plan.operator].into_iter().chain(plan.inputs.iter().flat_map(operators)).collect()
}

#[test]
fn a_long_disjunction_becomes_one_list() {
    let branches = (0..20_000).map(|n| format!("(qty = 1 AND item = {n})")).join(" OR ");
    let plan = Mock::shop().explain(&format!("SELECT id FROM sales WHERE {branches}"));
    assert!(plan.contains("where qty = 1, item IN (... 20000 values)"), "{plan}");
}

#[test]
fn a_long_list_is_mapped_whole() {
    let list = (0..100_000).map(|n| format!("'{n}'")).join(", ");
    let query =
        format!("SELECT id FROM sales LEFT JOIN stores ON city = town WHERE town IN ({list})");
    let plan = Mock::shop().explain(&query);
    assert!(plan.contains("Join inner") && plan.contains("mapped(town IN (... 100000"), "{plan}");
}

#[test]
fn a_long_list_of_keys_is_probed() {
    let (catalog, mut options) = (Mock::shop(), Options::default());
    options.short_circuit_max_keys = 10_000;
    let query = format!("SELECT age FROM users WHERE uid IN ({})", (0..9000).join(", "));
    let plan = plan(catalog.bind(&query), &catalog, &options).unwrap();
    let Operator::KeyProbe(probe) = plan.operator else { panic!("no probe") };
    assert_eq!(probe.keys, [(0..9000).map(Expr::literal).collect_vec()]);
    assert!(probe.scan.predicates.is_empty());
}

#[test]
fn a_wide_table_stays_encoded() {
    let mut catalog = Mock::default();
    catalog.add("wide", 1000, &[], (0..2000).map(|n| coded(&format!("c{n}"), 5)).collect());
    let plan = catalog.plan("SELECT DISTINCT * FROM wide ORDER BY c7 LIMIT 3");
    assert!(matches!(&plan.operator, Operator::Decode(columns) if columns.len() == 2000));
}

#[test]
fn doubling_projections_do_not_explode() {
    let doubled = |query, _| format!("SELECT n + n AS n FROM ({query}) t");
    let query = (0..30).fold("SELECT qty AS n FROM sales".to_owned(), doubled);
    let plan = Mock::shop().explain(&format!("SELECT n FROM ({query}) t WHERE n > 0"));
    assert!(plan.len() < 10_000, "{}", plan.len());
}

#[test]
fn many_tables_are_joined_by_keys_alone() {
    let mut catalog = Mock::default();
    for n in 0..60 {
        catalog.add(
            &format!("t{n}"),
            1000 + n * 37 % 60,
            &[],
            vec![int("a", 0, 999), int("b", 0, 999)],
        );
    }
    let tables = (0..60).map(|n| format!("t{}", n * 7 % 60)).join(", ");
    for next_key in ["a", "b"] {
        let keys = (1..60).map(|n| format!("t{}.a = t{n}.{next_key}", n - 1)).join(" AND ");
        let plan = catalog.plan(&format!("SELECT count(*) FROM {tables} WHERE {keys}"));
        let has_one_key =
            |operator: &&Operator| matches!(operator, Operator::Join(join) if join.keys.len() == 1);
        assert_eq!(operators(&plan).into_iter().filter(has_one_key).count(), 59);
    }
}

#[test]
fn a_long_list_is_not_copied_into_every_branch_of_a_long_union() {
    let union = (0..2000).map(|_| "SELECT qty FROM sales").join(" UNION ALL ");
    let list = (0..5000).join(", ");
    let plan = Mock::shop().plan(&format!("SELECT qty FROM ({union}) t WHERE qty IN ({list})"));
    assert!(matches!(plan.operator, Operator::Filter(_)));
}

/// Plans the deepest query that `make` gives and the binder accepts, on a test thread's stack.
fn plan_deepest(make: impl Fn(usize) -> String) {
    let catalog = Mock::shop();
    let depths = (1..300).collect_vec();
    let depth = depths.partition_point(|depth| sql::bind(&make(*depth), &catalog).is_ok());
    assert!(depth >= 20, "{}", make(1));
    assert!(catalog.explain(&make(depth)).contains("Scan sales"));
}

#[test]
fn the_deepest_queries_fit_the_stack() {
    let joins = |depth, kind: &str| {
        let join =
            |n| format!("{kind} JOIN stores t{n} ON t{n}.s_id = qty + {n} AND t{n}.town = city");
        format!("SELECT id FROM sales {} WHERE id > 1", (0..depth).map(join).join(" "))
    };
    plan_deepest(|depth| joins(depth, "INNER"));
    plan_deepest(|depth| joins(depth, "LEFT"));
    plan_deepest(|depth| {
        let sum = " + qty".repeat(depth);
        format!("SELECT 1{sum} FROM sales LEFT JOIN stores ON store = s_id WHERE s_id{sum} > 0")
    });
    plan_deepest(|depth| {
        let step = |n| format!("t{n} AS (SELECT DISTINCT upper(s) AS s FROM t{} LIMIT 9)", n - 1);
        let (steps, sum) = ((1..=depth).map(step).join(", "), " + qty".repeat(200));
        format!(
            "WITH t0 AS (SELECT mode AS s FROM sales WHERE 1{sum} > 0), {steps} SELECT s FROM t{depth}"
        )
    });
}

#[test]
fn a_chain_of_tables_that_each_read_the_last_twice_is_not_written_out() {
    let chain = |hint: &str| {
        let link = |n| format!("w{n} AS {hint} (FROM w{0} UNION ALL FROM w{0})", n - 1);
        let query = format!("WITH w0 AS (FROM sales), {} FROM w39", (1..40).map(link).join(", "));
        plan(Mock::shop().bind(&query), &Mock::shop(), &Options::default())
    };
    assert!(operators(&chain("").unwrap()).len() < 1000);
    let error = chain("NOT MATERIALIZED").unwrap_err();
    assert!(error.to_string().contains("once WITH tables and aliases are written out"), "{error}");
}
