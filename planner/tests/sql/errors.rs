//! What bad and unsupported statements are told, and where the error points.

use insta::assert_snapshot;
use itertools::Itertools;

use crate::support::Tables;

/// Each line is a statement; it is shown with a caret under the place of its error.
fn errors(lines: &str) -> String {
    let tables = Tables::sample();
    let mut reports = lines.lines().map(str::trim).map(|text| {
        let Err(error) = tables.bind(text) else { panic!("{text} was accepted") };
        let Some(position) = error.position() else { panic!("{text}: {error} has no place") };
        format!("{text}\n{:>width$} {:?}: {error}\n", "^", error.kind(), width = position.column)
    });
    reports.join("")
}

#[test]
fn syntax() {
    assert_snapshot!(errors(
        "SELCT 1
         SELECT 0b101
         SELECT INTERVAL '2' hrs
         SELECT * FROM t POSITIONAL JOIN u USING (id)
         SELECT 'é', 'open
         SELECT id FROM t WHERE
         SELECT id FROM t WHER id = 1
         SELECT id FROM t WHERE id = AND city = 'a'
         SELECT id, FROM
         SELECT CASE WHEN id > THEN 1 END FROM t
         SELECT 1; SELECT 2
         CREATE TABLE n
         CREATE TABLE n (a INTEGER
         INSERT t VALUES (1)
         SHOW COLUMNS"
    ));
}

#[test]
fn names_and_types() {
    assert_snapshot!(errors(
        "SELECT id, ctiy FROM t
         SELECT 1 FROM tt
         WITH totals AS (SELECT 1) SELECT * FROM total
         WITH unread AS (SELECT nothing) SELECT 1
         SELECT uper(city) FROM t
         SELECT cuont(*) FROM t
         SELECT q.id FROM t
         SELECT t.x FROM t, u
         SELECT id FROM t, u
         SELECT x FROM u SEMI JOIN k ON a = x WHERE b = 1
         SELECT 1 FROM t JOIN u USING (x)
         SELECT 1 FROM t JOIN u
         SELECT * EXCLUDE (cty) FROM t
         SELECT *
         SELECT CAST(id AS INTEGR) FROM t
         SELECT 1 + (born * 2) FROM t
         SELECT id FROM t WHERE born
         SELECT id, count(*) FROM t GROUP BY city
         SELECT city FROM t GROUP BY city ORDER BY id
         SELECT (SELECT max(a) FROM k WHERE a = x) FROM u GROUP BY city
         SELECT count(*) AS n FROM t WHERE n > 1
         SELECT sum(max(id)) FROM t
         SELECT count(*) FROM t GROUP BY 1
         SELECT id FROM t ORDER BY 2
         SELECT id FROM t ORDER BY 'id'
         SELECT id FROM t LIMIT -1
         SELECT id FROM t LIMIT id
         SELECT upper(DISTINCT city) FROM t
         SELECT nullif(id) FROM t
         SELECT id FROM t WHERE id IN (SELECT a, b FROM k)
         SELECT 1 UNION SELECT 1, 2
         VALUES (1), (1, 2)
         SELECT * FROM t q(a, b, c, d, e)
         SELECT unnest(city) FROM t
         SELECT id FROM t WHERE unnest(tags) = 'a'
         SELECT dict_merge(city) FROM t
         SELECT dict_merge(id) FROM t [_META_]"
    ));
}

#[test]
fn tables_and_writes() {
    assert_snapshot!(errors(
        "CREATE TABLE n (a INTEGER, A INTEGER)
         CREATE TABLE n (a DOUBLE PRIMARY KEY)
         CREATE TABLE n (a INTEGER PRIMARY KEY, b INTEGER, PRIMARY KEY (b))
         CREATE TABLE n (name VARCHAR, PRIMARY KEY (nmae))
         CREATE TABLE n (a DECIMAL(39, 0))
         CREATE TABLE n (a VARCHAR) WITH (global_dict = false)
         INSERT INTO u VALUES (1, 'a')
         INSERT INTO u (id, ID) VALUES (1, 2)
         INSERT INTO u SELECT 1
         INSERT OR REPLACE INTO u VALUES (1, 'a', 2)
         INSERT INTO k VALUES ('a', 1, 2) ON CONFLICT (v) DO NOTHING
         INSERT INTO k VALUES ('a', 1, 2) ON CONFLICT DO SOMETHING
         UPDATE k SET b = sum(a)
         DROP TABLE kk
         SET threads = 1 + x"
    ));
}

#[test]
fn no_clause_is_ignored() {
    assert_snapshot!(errors(
        "SELECT sum(id IGNORE NULLS) FROM t
         SELECT TOP 1 id FROM t
         SELECT id INTO n FROM t
         SELECT id FROM t QUALIFY id = 1
         SELECT id FROM t TABLESAMPLE reservoir(10 PERCENT)
         SELECT * FROM (SHOW TABLES)
         SELECT id FROM t SORT BY id
         SELECT id FROM t FOR UPDATE
         SELECT id FROM t FETCH FIRST 1 ROWS WITH TIES
         SELECT id FROM t ORDER BY city COLLATE nocase
         SELECT any_value(id ORDER BY born) FROM t
         SELECT city::TIMETZ FROM t
         SELECT id::HUGEINT FROM t
         SELECT list_transform(tags, x -> x) FROM t
         SELECT (id, city) FROM t
         SELECT id FROM main.t
         SELECT id FROM t EXCEPT BY NAME SELECT a FROM k
         SELECT * FROM t POSITIONAL JOIN u
         SELECT 'a' GLOB 'b'
         SELECT first_value(id ORDER BY id) OVER () FROM t
         SELECT * FROM t ASOF JOIN u ON t.id = u.id
         SELECT * FROM t, UNNEST(tags) WITH ORDINALITY
         SELECT * FROM glob('*')
         SELECT $name
         SELECT unnest(tags), unnest(['a']) FROM t
         SELECT count(*) FROM t [_META_] WHERE id = 1
         SELECT sum(id) FROM t [_META_]
         SELECT 1 FROM u FULL JOIN k ON a IN (SELECT id FROM t WHERE t.id = x)
         EXPLAIN ANALYZE VERBOSE SELECT 1
         CREATE INDEX n ON t (id)
         CREATE TABLE n (a INTEGER DEFAULT 1)
         CREATE TABLE n (a INTEGER, UNIQUE (a))
         CREATE TABLE n (a INTEGER[3])
         INSERT OR ABORT INTO k VALUES ('a', 1, 2)
         INSERT INTO k VALUES ('a', 1, 2) ON CONFLICT DO UPDATE SET a = 3
         UPDATE k SET v = 'a' ORDER BY a
         DELETE FROM k RETURNING a
         DELETE FROM k LIMIT 1
         BEGIN"
    ));
}

#[test]
fn only_a_slip_of_the_keys_gets_a_function_suggested() {
    let message =
        |name| Tables::sample().bind(&format!("SELECT {name}(1)")).unwrap_err().to_string();
    assert_eq!(message("lenght"), "unknown function \"lenght\"; did you mean \"length\"?");
    for name in ["mid", "array_size", "to_char", "rand", "str_to_date"] {
        assert_eq!(message(name), format!("unknown function \"{name}\""));
    }
}
