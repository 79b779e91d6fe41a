CREATE TABLE u (k BIGINT PRIMARY KEY, s VARCHAR NOT NULL WITH (global_dictionary = false), a ARRAY<VARCHAR>)
CREATE OR REPLACE TABLE t0 (a DECIMAL(38, 10), b TIMESTAMPTZ, c INTERVAL, d UTINYINT, PRIMARY KEY (a, d))
CREATE TABLE IF NOT EXISTS u AS SELECT * EXCLUDE (id) REPLACE (upper(text6) AS text6) FROM t0
INSERT INTO t1 (id, text6, array12) VALUES (1000, 'a', ['b', NULL]), (1001, NULL, [])
UPDATE t0 SET id = id + 100, text7 = text6 || 'x' WHERE id IN (1, 2, NULL)
DELETE FROM t1 WHERE id BETWEEN 1 AND 9 OR text8 ILIKE '%a\_' ESCAPE '\'
DROP TABLE IF EXISTS t2
VACUUM t0
DESCRIBE SELECT NULL, [], 1e308, -0.0, 'a' AS "x y" FROM t0 AS t(a, b)
SHOW DICTIONARIES
SET low_cardinality_threshold = 2
COPY (SELECT 1) TO 'rows.csv' (FORMAT csv, HEADER false, DELIMITER ';')
EXPLAIN VERBOSE SELECT text6, count(*) FROM t0 WHERE id = 3 GROUP BY ALL
EXPLAIN ANALYZE SELECT * FROM t0 NATURAL FULL JOIN t1 ORDER BY ALL DESC NULLS FIRST
SELECT count(*), min(date10), max(text6), dict_merge(text7) FROM t0 [_META_]
SELECT * FROM t0 WHERE id IN (1, 2.0, 3e0, '4') AND text6 <> 'a' OFFSET 1 FETCH FIRST 9223372036854775807 ROWS ONLY
SELECT 9223372036854775807 + integer1, -9223372036854775808 // -1, 18446744073709551615 % integer2 FROM t0
SELECT 99999999999999999999999999999999999999 * decimal4, round(decimal4, -40), round(float5, 400) FROM t0
SELECT substr(text6, -9223372036854775808, 9223372036854775807), left(text7, -2147483648), lpad(text8, 99, '') FROM t0
SELECT repeat(text6, 300), split_part(text7, '', 0), substring_index(text8, 'é', -1), hex(integer3) FROM t0
SELECT regexp_replace(text6, '(a|)*', '\9\1', 'gi'), regexp_extract(text7, '[', 2), position('' IN text9) FROM t0
SELECT date10 + 2147483647, timestamp11 - INTERVAL 300000 YEAR, date_trunc('week', DATE '0001-01-01') FROM t0
SELECT extract(epoch FROM timestamp11::TIMESTAMP_NS), date_part(text6, date10), timestamp11 - date10 FROM t0
SELECT CAST(text6 AS DECIMAL(1, 1)), float5::UBIGINT, 'nan'::FLOAT, boolean0::TINYINT, array12::VARCHAR FROM t0
SELECT array12[-9223372036854775808:2], array12[0], array_sort([text6, text7]), unnest(array12) FROM t0
SELECT e, approx_count_distinct(id) FILTER (WHERE e > 'a') FROM t0, UNNEST(array_distinct(array12)) AS u(e) GROUP BY 1
SELECT (SELECT max(b.text6) FROM t1 b WHERE b.id = a.id), NOT EXISTS (SELECT 1), a.id NOT IN (SELECT NULL) FROM t0 a
WITH w(x, y) AS (VALUES (1, 'a'), (NULL, NULL)) SELECT DISTINCT w.* FROM w ANTI JOIN t2 ON x = id UNION SELECT 2.5, 'b'
SELECT if(boolean0, text6, NULL), nullif(id, 1), CASE text7 WHEN 'a' THEN 1 END, random() < $1, ? /* note */ FROM t0 -- end
SUMMARIZE FROM t0 SELECT id, text6, array12 WHERE (id, text6) < (3, 'b') AND text7 <> ALL (array12)
INSERT INTO t1 AS old BY NAME SELECT 1 AS id ON CONFLICT (id) DO UPDATE SET text6 = excluded.text7 WHERE old.id IN (FROM t0 SELECT id)
COPY t0 (id, text6) FROM 'rows.csv' (HEADER, DELIMITER ';')
FROM t0 TABLESAMPLE reservoir(5 ROWS) SELECT count(*) FILTER (id > 1) > 9 HAVING true USING SAMPLE 100% (bernoulli)
SELECT {'a': id}::STRUCT(a TINYINT, m MAP(VARCHAR, DATE)), id = ANY (VALUES (1), (NULL)) FROM t0 USING SAMPLE 5 (reservoir, 42)
SELECT upper(column_name) FROM (DESCRIBE t0) UNION SELECT lower(text6) FROM t1 ORDER BY lower(text6)
