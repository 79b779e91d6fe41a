SELECT * FROM opaque WHERE blob IS NULL
SELECT count(blob), count(pair), max(uuid::VARCHAR), min(clock::VARCHAR), count(DISTINCT nothing) FROM opaque GROUP BY nothing
SELECT coalesce(wide, NULL), CASE WHEN random() < 2 THEN entries END, o.numbers, t.id FROM t2 t FULL JOIN opaque o ON t.id = 1
SELECT x, count(*), min(y), count(DISTINCT y) FROM (VALUES (NULL::INT, NULL::BIGINT), (NULL, NULL)) v(x, y) GROUP BY x ORDER BY x
SELECT sum(x), avg(x), max(x), x FROM (VALUES (NULL::INT), (NULL)) v(x) GROUP BY x
SELECT * FROM (VALUES (NULL::INT), (NULL)) a(x) FULL JOIN (VALUES (NULL::INT), (NULL)) b(y) ON x = y ORDER BY y, x LIMIT 3
SELECT x + x, x * x, -x, x < x, x IN (x, x), x::VARCHAR, coalesce(x, x), abs(x), x % x FROM (VALUES (NULL::INT), (NULL)) v(x)
SELECT x IN (SELECT y FROM (VALUES (NULL::INT), (NULL)) b(y)) FROM (VALUES (NULL::INT), (NULL)) a(x) UNION SELECT NULL
SELECT x * y, x + y, round(x, 1), x::INT FROM (VALUES (1.25, 2.5), (9.99, -0.1)) v(x, y)
SELECT x, min(i), max(f) FROM (VALUES (['a', NULL], INTERVAL 1 DAY, 0.5::FLOAT), ([], NULL, 'nan')) v(x, i, f) GROUP BY x ORDER BY x
WITH w AS MATERIALIZED (SELECT id, text6 FROM t0), v AS MATERIALIZED (SELECT max(text6) m FROM w) SELECT * FROM w, v WHERE text6 < m
SELECT sum(decimal4::DECIMAL(38, 4)), avg(float5), any_value(text6), count(*) FILTER (WHERE boolean0), count(DISTINCT text7) FROM t0 GROUP BY text8
SELECT array_sort(array12), array12[1], e FROM t0, UNNEST(array12) u(e) WHERE array_contains(array12, e) ORDER BY e, 1 LIMIT 5 OFFSET 1
SELECT text6, v FROM keyed WHERE id IN (1, 2) AND text6 IN ('a', 'b') AND v > 0
