-- Filters, keys, aggregates, sorts and limits run on codes, and Decode comes last.
EXPLAIN VERBOSE SELECT mode, min(city) AS first, count(DISTINCT page) AS pages FROM sales
  WHERE city LIKE 'A%' GROUP BY mode ORDER BY first LIMIT 3;
-- A function of one column gives a derived dictionary, to any depth.
SELECT lower(m) AS k, count(*) AS n FROM (SELECT DISTINCT substr(mode, 2) AS m, qty FROM sales) t GROUP BY k;
-- In a function of several columns, the largest one-column parts are mapped.
EXPLAIN VERBOSE SELECT concat(upper(mode), city, note) AS label FROM sales;
-- What is not deterministic is never mapped.
SELECT CASE WHEN random() < 0.5 THEN upper(mode) END AS k FROM sales GROUP BY 1;
-- A column is left plain if it has no dictionary, or if nothing gains.
EXPLAIN VERBOSE SELECT note, secret, mode FROM sales WHERE city = 'x';
-- A large dictionary is not mapped for a few rows.
EXPLAIN VERBOSE SELECT upper(page) AS p, upper(mode) AS m FROM sales ORDER BY qty LIMIT 5;
SELECT qty FROM sales WHERE id = 7 AND page LIKE '%x%';
-- Join keys are translated, even against plain strings, and payloads travel as codes.
SELECT region, count(*) AS n FROM sales LEFT JOIN stores ON city = town AND mode < region GROUP BY region;
SELECT count(*) AS n FROM sales JOIN items ON city = title;
-- A union is encoded only if all its inputs are.
SELECT city FROM sales UNION SELECT town FROM stores;
EXPLAIN VERBOSE SELECT DISTINCT city FROM sales UNION ALL SELECT title FROM items;
-- Arrays keep their dictionary through UNNEST and array functions.
SELECT tag, count(*) AS n FROM sales, UNNEST(tags) AS u(tag) WHERE array_contains(tags, 'a') GROUP BY tag;
SELECT array_sort(tags)[1] AS least, count(*) AS n FROM sales GROUP BY 1;
SELECT upper(tags[1]) AS k, count(*) AS n FROM sales GROUP BY 1;
SELECT tag, count(*) FROM sales, UNNEST(tags) AS t(tag) WHERE id > 5 AND tags[1] LIKE 'a%' GROUP BY tag;
SELECT max(mode) FILTER (WHERE id > 5) AS a, count(DISTINCT coalesce(city, lower(mode), 'none')) AS b FROM sales;
SELECT DISTINCT CASE WHEN id > 5 THEN mode ELSE note END AS k FROM sales;
SELECT DISTINCT m FROM (SELECT mode AS m FROM sales UNION ALL SELECT 'none') t;
EXPLAIN VERBOSE SELECT array_length(tags) AS n, tags IS NULL AS missing FROM sales;
-- A predicate that can fail follows an element's out of the scan, and one that cannot stays.
SELECT qty FROM sales WHERE tags[1] LIKE 'a%' AND id > 5 AND CAST(note AS INTEGER) > 0;
-- An array that is only given to a function on codes is encoded for that.
SELECT array_length(array_distinct(tags)) + qty AS n FROM sales;
SELECT array_contains(tags, note) AS has FROM sales;
SELECT length(tags) AS n, length(mode) AS m FROM sales;
-- An extreme, an element and a list of values have dictionaries to map.
SELECT DISTINCT upper(m) FROM (SELECT min(mode) AS m FROM sales GROUP BY store) t;
SELECT DISTINCT upper(tag) FROM sales, UNNEST(tags) AS t(tag);
SELECT DISTINCT upper(word), n FROM (VALUES ('a', 1), ('b', 2)) t(word, n);
-- What an UNNEST repeats travels as codes, even if its element has no use for them.
EXPLAIN VERBOSE SELECT mode, tag FROM sales, UNNEST(tags) AS t(tag);
-- A column that is chosen, at any depth, keeps its codes. One that meets another is decoded.
EXPLAIN VERBOSE SELECT DISTINCT CASE WHEN id > 5 THEN mode ELSE coalesce(city, page) END AS k FROM sales;
EXPLAIN VERBOSE SELECT DISTINCT CASE WHEN mode < city THEN mode WHEN big THEN 'big' END AS k
  FROM (SELECT DISTINCT mode, city, qty > 5 AS big FROM sales) t;
-- A dictionary is mapped while it has up to four values for each row.
SELECT DISTINCT upper(page) FROM (SELECT page FROM sales LIMIT 15000) t;
SELECT DISTINCT upper(page) FROM (SELECT page FROM sales LIMIT 14999) t;
SET array_low_cardinality_optimize = false;
EXPLAIN VERBOSE SELECT array_length(tags) AS n FROM sales;
SELECT qty FROM sales WHERE tags[1] LIKE 'a%';
SET array_low_cardinality_optimize = true;
-- The first version has no arrays, and no expression over a derived dictionary.
SET low_cardinality_optimize_v2 = false;
EXPLAIN VERBOSE SELECT lower(m) AS k FROM (SELECT DISTINCT substr(mode, 2) AS m, tags[1] FROM sales) t;
SET low_cardinality_optimize_v2 = true;
SET keep_dictionaries = true;
SELECT mode, upper(city) AS loud, note FROM sales;
SET cbo_enable_low_cardinality_optimize = false;
EXPLAIN VERBOSE SELECT mode FROM sales WHERE city = 'x' GROUP BY mode;
