//! Golden plans. Each script in `scripts/` has a snapshot that shows every query with its plan.
//!
//! After a deliberate change, run with `INSTA_UPDATE=always` and read the difference.

use itertools::Itertools;
use sigla_planner::{Options, Statement, Value, explain, sql};

use crate::catalog::Mock;

fn run(script: &str, catalog: &Mock) -> String {
    let mut options = Options::default();
    let mut transcript = Vec::new();
    for text in script.split_terminator(";\n").map(str::trim) {
        let bound = sql::bind(text, catalog).unwrap_or_else(|error| panic!("{error}: {text}"));
        let (plan, verbose) = match bound.statement {
            Statement::Query(plan) => (plan, false),
            Statement::Explain { plan, verbose } => (plan, verbose),
            Statement::Set { name, value } => {
                set(&mut options, &name, value.value());
                transcript.push(text.to_owned());
                continue;
            }
            other => panic!("not a query: {other:?}"),
        };
        let plan = explain(plan, catalog, &options, verbose);
        let plan = plan.unwrap_or_else(|error| panic!("{error}: {text}"));
        transcript.push(format!("{text}\n{}", plan.lines().map(|l| format!("  | {l}")).join("\n")));
    }
    transcript.join("\n\n")
}

fn set(options: &mut Options, name: &str, value: &Value) {
    let on = *value == Value::Boolean(true);
    match (name, value) {
        ("cbo_enable_low_cardinality_optimize", _) => {
            options.cbo_enable_low_cardinality_optimize = on
        }
        ("low_cardinality_optimize_v2", _) => options.low_cardinality_optimize_v2 = on,
        ("array_low_cardinality_optimize", _) => options.array_low_cardinality_optimize = on,
        ("enable_short_circuit", _) => options.enable_short_circuit = on,
        ("keep_dictionaries", _) => options.keep_dictionaries = on,
        ("short_circuit_max_keys", Value::Integer(keys)) => {
            options.short_circuit_max_keys = *keys as usize
        }
        _ => panic!("no setting {name}"),
    }
}

#[test]
fn rules() {
    insta::assert_snapshot!(run(include_str!("scripts/rules.sql"), &Mock::shop()));
}

#[test]
fn joins() {
    insta::assert_snapshot!(run(include_str!("scripts/joins.sql"), &Mock::shop()));
}

#[test]
fn dictionaries() {
    insta::assert_snapshot!(run(include_str!("scripts/dictionaries.sql"), &Mock::shop()));
}

#[test]
fn short_circuit() {
    insta::assert_snapshot!(run(include_str!("scripts/short_circuit.sql"), &Mock::shop()));
}

#[test]
fn tpch() {
    insta::assert_snapshot!(run(include_str!("scripts/tpch.sql"), &Mock::tpch()));
}

#[test]
fn the_written_order_of_tables_does_not_matter() {
    let catalog = Mock::tpch();
    let tables = ["customer", "orders", "lineitem", "supplier", "nation"];
    let plans = tables.into_iter().permutations(tables.len()).map(|tables| {
        let plan = catalog.explain(&format!(
            "SELECT count(*) FROM {} WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey
             AND l_suppkey = s_suppkey AND c_nationkey = s_nationkey AND s_nationkey = n_nationkey
             AND n_name = 'PERU'",
            tables.join(", ")
        ));
        // The tree of joins and scans, without the order of each join's keys.
        plan.lines().map(|line| line.split(" on ").next().unwrap().to_owned()).collect_vec()
    });
    assert_eq!(plans.unique().count(), 1);
}

#[test]
fn statistics_are_asked_only_for_columns_that_are_read() {
    let catalog = Mock::shop();
    catalog.plan("SELECT age FROM users WHERE uid IN (1, 2) AND plan = 'free' LIMIT 1");
    assert!(catalog.asked.borrow().is_empty());
    catalog.plan("SELECT mode FROM (SELECT * FROM sales JOIN items ON item = i_id) t");
    let asked = catalog.asked.take().into_iter().sorted().dedup().collect_vec();
    assert_eq!(asked, ["i_id", "item", "mode"]);
}

#[test]
fn the_result_keeps_its_names_and_order() {
    let plan = Mock::shop().plan("SELECT qty AS b, mode, qty AS a, qty FROM sales ORDER BY mode");
    let names = plan.output.iter().map(|output| &*output.column.name).collect_vec();
    assert_eq!(names, ["b", "mode", "a", "qty"]);
}
