//! The names and types of results. Every expected name is the one that DuckDB gives.

use sigla_planner::types;

use crate::support::Tables;

#[test]
fn columns_without_an_alias() {
    let tables = Tables::sample();
    for (expr, name) in [
        ("ID", "id"),
        ("t.CITY", "city"),
        ("(id)", "id"),
        ("count(*)", "count_star()"),
        ("COUNT(DISTINCT ID)", "count(DISTINCT ID)"),
        ("sum(t.id + 1)", "sum((t.id + 1))"),
        ("sum(id) FILTER (WHERE id > 1)", "sum(id) FILTER (WHERE (id > 1))"),
        ("-id", "(-(id))"),
        ("-1.50", "-1.50"),
        ("'a''b'", "'a''b'"),
        ("NULL", "NULL"),
        ("TRUE", "true"),
        ("id + 1 * 2", "(id + (1 * 2))"),
        ("id // 2", "(id // 2)"),
        ("id <> 1", "(id != 1)"),
        ("NOT id = 1", "(NOT (id = 1))"),
        ("id = 1 OR id = 2 OR id = 3 AND true", "((id = 1) OR (id = 2) OR ((id = 3) AND true))"),
        ("id IS NOT NULL", "(id IS NOT NULL)"),
        ("id = 1 IS NOT FALSE", "(CAST((id = 1) AS BOOLEAN) IS DISTINCT FROM false)"),
        ("id IS DISTINCT FROM 1", "(id IS DISTINCT FROM 1)"),
        ("id NOT IN (1, 2)", "(NOT (id IN (1, 2)))"),
        ("id BETWEEN 1 AND 2", "(id BETWEEN 1 AND 2)"),
        ("city NOT ILIKE 'a'", "(city !~~* 'a')"),
        ("city LIKE 'a' ESCAPE '!'", "like_escape(city, 'a', '!')"),
        ("CASE id WHEN 1 THEN 2 END", "CASE  WHEN ((id = 1)) THEN (2) ELSE NULL END"),
        ("CAST(id AS INT)", "CAST(id AS INTEGER)"),
        ("id::DECIMAL(10,2)", "CAST(id AS DECIMAL(10, 2))"),
        ("DATE '2020-01-01'", "CAST('2020-01-01' AS DATE)"),
        ("born + INTERVAL 3 DAY", "(born + to_days(CAST(trunc(CAST(3 AS DOUBLE)) AS INTEGER)))"),
        ("born + INTERVAL 3 HOUR", "(born + to_hours(CAST(trunc(CAST(3 AS DOUBLE)) AS BIGINT)))"),
        ("born + INTERVAL 3 SECOND", "(born + to_seconds(CAST(3 AS DOUBLE)))"),
        ("born + INTERVAL '3 months'", "(born + CAST('3 months' AS INTERVAL))"),
        ("extract(year FROM born)", "date_part('YEAR', born)"),
        ("substring(city FROM 1 FOR 2)", r#""substring"(city, 1, 2)"#),
        ("substr(city, 1)", "substr(city, 1)"),
        ("trim(LEADING 'a' FROM city)", "ltrim(city, 'a')"),
        ("trim(city)", r#""trim"(city)"#),
        ("position('a' IN city)", r#""position"(city, 'a')"#),
        ("ifnull(id, 1)", "COALESCE(id, 1)"),
        ("LEFT(city, 1)", r#""left"(city, 1)"#),
        ("tags[1]", "tags[1]"),
        ("tags[:2]", "tags[:2]"),
        ("['a', 'b']", "list_value('a', 'b')"),
        ("unnest(tags)", "unnest(tags)"),
        ("(SELECT max(x) FROM u)", "(SELECT max(x) FROM u)"),
        ("id IN (SELECT x FROM u)", "(id = ANY(SELECT x FROM u))"),
    ] {
        assert_eq!(&*tables.plan(&format!("SELECT {expr} FROM t")).columns()[0].name, name);
    }
}

#[test]
fn numbers_take_the_narrowest_type() {
    let tables = Tables::sample();
    for (number, expected) in [
        ("2_147_483_647", "INTEGER"),
        ("2147483648", "BIGINT"),
        ("-2147483648", "BIGINT"),
        ("-9223372036854775807", "BIGINT"),
        ("9223372036854775808", "DECIMAL(19,0)"),
        ("-0.05", "DECIMAL(3,2)"),
        (".5", "DECIMAL(1,1)"),
        ("1e3", "DOUBLE"),
        ("0.123456789012345678901234567890123456789", "DOUBLE"),
    ] {
        let plan = tables.plan(&format!("SELECT {number}"));
        assert_eq!(types::name(&plan.columns()[0].data_type), expected, "{number}");
    }
}
