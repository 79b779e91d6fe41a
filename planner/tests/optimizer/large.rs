//! Queries on which a pass that is quadratic or exponential would not finish.

use itertools::Itertools;
use sigla_planner::physical::{Operator, PhysicalPlan};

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
