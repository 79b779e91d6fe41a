//! Statements other than queries, and parameters.

use arrow_schema::DataType;
use insta::assert_snapshot;
use sigla_planner::{Catalog, IfExists, Scalar, Statement, TableDefinition, sql, types};

use crate::support::{Tables, outline};

fn created(text: &str) -> (TableDefinition, IfExists) {
    match Tables::sample().bind(text).unwrap() {
        Statement::CreateTable { definition, if_exists, .. } => (definition, if_exists),
        other => panic!("not a table: {other:?}"),
    }
}

fn fields(table: &TableDefinition) -> Vec<String> {
    let fields = table.schema.fields().iter().map(|field| {
        let constraint = if field.is_nullable() { "" } else { " NOT NULL" };
        format!("{} {}{constraint}", field.name(), types::name(field.data_type()))
    });
    fields.collect()
}

#[test]
fn a_table_has_its_declared_columns_and_key() {
    let (table, if_exists) = created(
        "CREATE TABLE IF NOT EXISTS N (A int8 NOT NULL, b TEXT NULL, c NUMERIC, d ARRAY<VARCHAR>,
         key UINTEGER, CONSTRAINT pk PRIMARY KEY (KEY, b),);",
    );
    assert_eq!((table.name.as_str(), if_exists), ("N", IfExists::Keep));
    assert_eq!(
        fields(&table),
        [
            "A BIGINT NOT NULL",
            "b VARCHAR NOT NULL",
            "c DECIMAL(18,3)",
            "d VARCHAR[]",
            "key UINTEGER NOT NULL"
        ]
    );
    assert_eq!(table.primary_key, [4, 1]);
}

#[test]
fn a_table_takes_its_columns_from_a_query() {
    let (table, if_exists) =
        created("CREATE OR REPLACE TABLE n (first) AS SELECT 1, id, id, NULL AS e FROM u");
    assert_eq!(if_exists, IfExists::Replace);
    assert_eq!(fields(&table), ["first INTEGER", "id BIGINT", "id_1 BIGINT", "e INTEGER"]);
}

#[test]
fn a_column_option_overrides_the_table_option() {
    let forbidden = |text| created(text).0.no_global_dictionary;
    assert_eq!(forbidden("CREATE TABLE n (a TEXT, b TEXT WITH (global_dictionary = false))"), [1]);
    assert_eq!(
        forbidden(
            "CREATE TABLE n (a TEXT, b TEXT WITH (global_dictionary = true)) WITH (global_dictionary = false)"
        ),
        [0]
    );
    assert_eq!(
        forbidden("CREATE TABLE n WITH (global_dictionary = false) AS SELECT 'a', 'b'"),
        [0, 1]
    );
}

#[test]
fn writes() {
    assert_snapshot!(Tables::sample().outlines(
        "INSERT INTO u VALUES (1, 2, '3'), ('4', 'five', DEFAULT);
         INSERT OR REPLACE INTO k (a, b) (SELECT x, id FROM u);
         INSERT INTO u (x) VALUES (2), (1) ORDER BY 1 LIMIT 1;
         DELETE FROM k WHERE v IN (SELECT city FROM u);
         UPDATE k AS q SET a = q.b + 1, v = (SELECT max(x) FROM u) WHERE a = 1"
    ));
}

#[test]
fn statements_without_a_plan() {
    let tables = Tables::sample();
    let set = |name: &str, value: Scalar| Statement::Set { name: name.into(), value };
    for (text, expected) in [
        ("show tables", Statement::ShowTables),
        ("SHOW DICTIONARIES;", Statement::ShowDictionaries),
        ("DESCRIBE T", Statement::Describe(tables.table("t").unwrap())),
        ("DROP TABLE IF EXISTS n", Statement::DropTable { name: "n".into(), if_exists: true }),
        ("SET Enable_Short_Circuit = false", set("enable_short_circuit", false.into())),
        ("SET SESSION size TO 2 * 8", set("size", 16.into())),
        ("SET mode = off", set("mode", "off".into())),
    ] {
        assert_eq!(tables.bind(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn explain_holds_the_plan_of_its_query() {
    let tables = Tables::sample();
    let plan = tables.plan("SELECT id FROM t");
    let explain = tables.bind("EXPLAIN VERBOSE SELECT id FROM t").unwrap();
    assert_eq!(explain, Statement::Explain { plan, verbose: true });
}

#[test]
fn parameters_take_the_type_of_their_use() {
    use DataType::{Date32, Int32, Int64, Utf8View};
    let tables = Tables::sample();
    for (text, expected) in [
        (
            "SELECT upper(?) FROM t WHERE id = ? LIMIT ?",
            vec![Some(Utf8View), Some(Int32), Some(Int64)],
        ),
        ("SELECT 1 FROM t WHERE born = $2 AND id IN ($1, 7)", vec![Some(Int32), Some(Date32)]),
        ("SELECT 1 FROM t WHERE id = $1 AND city = $1", vec![None]),
        ("SELECT $2", vec![None, None]),
        ("INSERT INTO u VALUES (?, ?, ?)", vec![Some(Int64), Some(Utf8View), Some(Int32)]),
        ("UPDATE k SET v = ? WHERE a = ?", vec![Some(Utf8View), Some(Int32)]),
    ] {
        assert_eq!(sql::bind(text, &tables).unwrap().parameters, expected, "{text}");
    }
}

#[test]
fn known_values_bind_as_literals() {
    let tables = Tables::sample();
    let text = "SELECT ? AS a FROM t WHERE id = ?";
    let bound = sql::bind_with_values(text, &tables, &["it's".into(), 1.5.into()]).unwrap();
    let written = tables.plan("SELECT 'it''s' AS a FROM t WHERE id = 1.5e0");
    assert_eq!(outline(bound.plan().unwrap()), outline(&written));

    let error = sql::bind_with_values(text, &tables, &[1.into()]).unwrap_err();
    assert_eq!(error.to_string(), "the statement takes 2 parameters, not 1");
}
