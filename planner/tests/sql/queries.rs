//! The trees that queries bind to.

use insta::assert_snapshot;
use sigla_planner::sql;

use crate::support::{Tables, outline};

#[test]
fn single_table() {
    assert_snapshot!(Tables::sample().outlines(
        "SELECT * FROM T;
         SELECT ID, t.id, id AS other FROM t WHERE id BETWEEN 1 AND 5 AND (city = 'a' OR city IS NULL);
         SELECT * EXCLUDE (tags, born) REPLACE (id + 1 AS id) FROM t;
         SELECT id + 1 AS next, next * 2 AS twice FROM t WHERE twice > 3;
         SELECT city AS id FROM t ORDER BY id DESC NULLS FIRST, id + 1 LIMIT 3 OFFSET 1;
         SELECT DISTINCT city FROM t ORDER BY id;
         FROM u ORDER BY ALL DESC FETCH FIRST 2 ROWS ONLY;
         SELECT 'n' || 1 + 2 AS a, nullif(x, 0) AS b, if(x ISNULL, 1, 2) AS c, x > 1 IS NOT TRUE AS d FROM u;
         SELECT born + INTERVAL 3 MONTH AS a, born - INTERVAL (id) DAY AS b, extract(year FROM born) AS c FROM t;
         SELECT top, city LIKE 'a' = x IN (1) AS same FROM (SELECT id AS top, city, x FROM u);
         SELECT b, a_1 FROM (SELECT 1 AS a, 2 AS a, 3 AS a) q(b);
         VALUES (1, NULL, '2020-01-02'), (2.5, 'a', DATE '2020-01-01') ORDER BY 1"
    ));
}

#[test]
fn grouping() {
    assert_snapshot!(Tables::sample().outlines(
        "SELECT upper(lower(city)) AS name, count(*) AS n FROM t GROUP BY lower(city) HAVING n > 1 ORDER BY sum(id);
         SELECT id % 2 AS odd, city, sum(id) AS a, sum(id) + 1 AS b FROM t GROUP BY odd, 2, 1;
         SELECT 1 AS one, city, max(id) AS top FROM t GROUP BY ALL;
         SELECT sum(id) AS id FROM t HAVING id > 1;
         SELECT id + 1 AS id FROM t GROUP BY id HAVING id > 1;
         SELECT count(*) FILTER (WHERE x > 1) AS a, approx_count_distinct(city) AS b, count(1) AS c FROM u;
         SELECT 1 AS one FROM t HAVING true"
    ));
}

#[test]
fn joins() {
    assert_snapshot!(Tables::sample().outlines(
        "SELECT t.id FROM t, u LEFT JOIN k ON u.x = a AND v <> 'x' WHERE t.id = u.x;
         SELECT * FROM t RIGHT JOIN u USING (id);
         SELECT city, u.city FROM t FULL JOIN u USING (city);
         SELECT x FROM t NATURAL JOIN u;
         SELECT * FROM u ANTI JOIN t USING (city);
         SELECT x FROM t JOIN u ON t.city = u.city AND x IN (SELECT a FROM k)"
    ));
}

#[test]
fn subqueries() {
    assert_snapshot!(Tables::sample().outlines(
        "SELECT x FROM u WHERE x IN (SELECT a FROM k) AND x > 1 AND NOT EXISTS (SELECT 1 FROM k WHERE v = city AND b > 2 LIMIT 1);
         SELECT x FROM u WHERE x NOT IN (SELECT a FROM k);
         SELECT x FROM u WHERE NOT (x IN (SELECT a FROM k WHERE v = city));
         SELECT x IN (SELECT a FROM k WHERE v = city) AS found FROM u;
         SELECT (SELECT max(a) FROM k) AS top, (SELECT v FROM k) AS one FROM u;
         SELECT (SELECT coalesce(v, 'none') FROM k WHERE a = x) AS v FROM u;
         SELECT (SELECT count(*) + sum(b) FROM k WHERE x = a AND b > 1 AND id > 2) AS n FROM u;
         SELECT city, (SELECT max(a) FROM k WHERE v = city) AS top FROM u GROUP BY city HAVING sum(x) IN (SELECT b FROM k);
         SELECT sum((SELECT max(a) FROM k WHERE v = city)) AS total FROM u;
         SELECT x FROM u WHERE x IN (SELECT max(a) FROM k WHERE v = city GROUP BY b HAVING count(*) > 1)"
    ));
}

#[test]
fn with_and_union() {
    assert_snapshot!(Tables::sample().outlines(
        "WITH u(n) AS (SELECT x FROM u), w AS (SELECT n + 1 AS m FROM u) SELECT * FROM u, w;
         SELECT a FROM k UNION ALL SELECT id FROM u UNION SELECT 1 UNION ALL SELECT NULL ORDER BY a LIMIT 2;
         (SELECT a FROM k ORDER BY b LIMIT 1) UNION ALL SELECT 'text'"
    ));
}

#[test]
fn arrays_and_metadata() {
    assert_snapshot!(Tables::sample().outlines(
        "SELECT tags[1] AS a, t.tags[2:] AS b, ['x', city] AS c FROM t;
         SELECT tag, count(*) AS n FROM t, UNNEST(tags) AS u(tag) GROUP BY tag;
         SELECT unnest(tags) AS tag, count(*) AS n FROM t GROUP BY tag;
         SELECT id, upper(unnest(array_sort(tags))) AS tag FROM t WHERE id > 1 ORDER BY tag;
         SELECT x FROM t CROSS JOIN UNNEST(t.tags) tag JOIN u ON u.city = tag;
         SELECT * FROM UNNEST(['a', 'b']);
         SELECT dict_merge(city), min(id) AS low, max(q.born), count(*) FROM t q [_META_]"
    ));
}

#[test]
fn every_tpch_query_binds() {
    let tables = Tables::new(include_str!("tpch_tables.sql"));
    let suite = include_str!("../../../benches/yardstick/suites/tpch.sql");
    let outlines: Vec<_> =
        sql::split(suite).map(|piece| outline(&tables.plan(piece.text))).collect();
    assert_eq!(outlines.len(), 22);
}
