//! Queries whose answers depend on how the binder arranges them.

use itertools::Itertools;
use sigla_planner::{Result, Scalar, Value, sql};

use crate::catalog::{Mock, int};
use crate::interpreter::{Tables, planned_answer};

/// Two tables, `t` and `u`, whose `id`s go from 1 to 4.
fn catalog() -> Mock {
    let mut catalog = Mock::default();
    catalog.add("t", 4, &[], vec![int("id", 1, 4)]);
    catalog.add("u", 4, &[], vec![int("id", 1, 4)]);
    catalog
}

fn rows(query: &str) -> Result<Vec<Vec<Value>>> {
    let table = |name: &str| (name.to_owned(), (1..=4).map(|id| vec![Scalar::from(id)]).collect());
    planned_answer(&catalog().plan(query), &Tables::from([table("t"), table("u")]))
}

fn numbers(query: &str) -> Vec<i128> {
    let rows = rows(query).unwrap_or_else(|error| panic!("{query}: {error}"));
    let number = |row: &Vec<Value>| match row[..] {
        [Value::Integer(number)] => number,
        _ => panic!("{query} gave {row:?}"),
    };
    rows.iter().map(number).collect()
}

#[test]
fn a_subquery_guards_what_follows_it() {
    let guards = [
        "id NOT IN (SELECT 1)",
        "id IN (SELECT id FROM u WHERE id > 1)",
        "EXISTS (SELECT 1 FROM u WHERE u.id < t.id)",
        "id > (SELECT min(id) FROM u)",
    ];
    let guarded = [
        "10 // (id - 1) > 3",
        "10 // (id - 1) IN (SELECT 5 * id FROM u)",
        "10 // (id - 1) NOT IN (SELECT 3)",
    ];
    for (guard, condition) in guards.iter().cartesian_product(guarded) {
        let query = format!("SELECT id FROM t WHERE {guard} AND {condition}");
        assert_eq!(numbers(&query), [2, 3], "{query}");
    }
}

#[test]
fn a_correlation_guards_what_follows_it() {
    let subquery = "SELECT 1 FROM u WHERE u.id > t.id AND 10 // (u.id - 1) > 3";
    assert_eq!(numbers(&format!("SELECT id FROM t WHERE EXISTS ({subquery})")), [1, 2]);
    assert_eq!(numbers(&format!("SELECT id FROM t WHERE NOT EXISTS ({subquery})")), [3, 4]);
}

#[test]
fn a_guard_takes_no_key_from_a_join_and_no_filter_from_its_input() {
    let plan = catalog().explain("SELECT 1 FROM t, u WHERE t.id IN (SELECT 2) AND t.id + 1 = u.id");
    assert!(plan.contains("Join inner on"), "{plan}");
    let plan = catalog().explain(
        "SELECT 1 FROM t WHERE EXISTS (SELECT 1 FROM u WHERE u.id = t.id AND u.id * 2 > 3)",
    );
    assert!(plan.contains("Scan u where"), "{plan}");
}

#[test]
fn equal_random_items_stay_apart() {
    let select = "SELECT random() a, random() b FROM t";
    for keys in ["a, b", "2, 1", "ALL", "random(), a, b"] {
        let rows = rows(&format!("{select} GROUP BY {keys}")).unwrap();
        assert_eq!(rows.iter().filter(|row| row[0] != row[1]).count(), 4, "{keys}");
    }
    for (keys, sort) in [("b", "Sort b "), ("2", "Sort b "), ("ALL", "Sort a, b ")] {
        let plan = catalog().explain(&format!("{select} ORDER BY {keys}"));
        assert!(plan.contains(sort), "{plan}");
    }
}

#[test]
fn an_empty_list_of_keys_makes_one_group() {
    assert_eq!(numbers("SELECT 7 FROM t GROUP BY ()"), [7]);
    assert_eq!(numbers("SELECT 7 FROM t WHERE id > 9 GROUP BY ()"), [7]);
    assert_eq!(numbers("SELECT id FROM t GROUP BY (), id"), [1, 2, 3, 4]);
    let error = sql::bind("SELECT id FROM t GROUP BY ()", &catalog()).unwrap_err();
    assert!(error.to_string().contains("must be in GROUP BY"), "{error}");
}
