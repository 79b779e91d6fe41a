-- Predicates reach the scan through projections, and unread columns go.
SELECT id FROM (SELECT id, qty AS n, note FROM sales) t WHERE n > 40 AND 1 = 1;
-- A predicate on a group key goes below the aggregate, and one on an aggregate does not.
SELECT store FROM sales GROUP BY store HAVING count(*) > 5 AND store < 10;
-- Nothing passes a limit, or an aggregate with no keys.
SELECT id FROM (SELECT id, qty FROM sales LIMIT 5) t WHERE qty = 1;
SELECT count(*) FROM sales HAVING 1 < ?;
-- Each branch of a union gets the predicate, and a branch that cannot meet it goes.
SELECT n FROM (SELECT qty AS n, 1 AS k FROM sales UNION ALL SELECT size, 2 FROM items
  UNION ALL SELECT s_id, 3 FROM stores) t WHERE n = 7 AND k > 1;
-- Predicates that can fail follow the others, in their written order.
SELECT id FROM sales WHERE CAST(note AS INTEGER) > 1 AND qty * id < 9 AND store = 2;
-- One that can fail waits for a predicate that cannot go down.
SELECT note FROM sales GROUP BY note HAVING CAST(note AS INTEGER) > 1 AND count(*) > 5;
-- What is not deterministic is neither moved nor copied.
SELECT id FROM sales WHERE random() < 0.5 AND qty = 1;
SELECT r, r + 1 FROM (SELECT random() AS r FROM sales) t WHERE r < 0.5;
-- Impossible conditions give an empty result, which an aggregate with no keys still counts.
SELECT id FROM sales JOIN items ON item = i_id WHERE qty = 1 AND qty = 2 ORDER BY id;
SELECT count(*) FROM sales WHERE qty = NULL;
SELECT id FROM sales LIMIT 0;
-- Equalities on one column become a list, and what all branches share is taken out.
SELECT id FROM sales WHERE qty = 1 OR store = 5 OR 2 = qty OR qty IN (3, 4);
SELECT id FROM sales WHERE (store = 1 AND qty = 1) OR (qty = 2 AND store = 1);
-- A shared part that can fail stays behind its guards.
SELECT id FROM sales WHERE (qty = 1 AND CAST(note AS INTEGER) > 0) OR (store = 2 AND CAST(note AS INTEGER) > 0);
-- Projections merge, unless that would compute something twice.
SELECT a + 1 AS b FROM (SELECT qty * 2 AS a FROM sales) t;
SELECT a + a AS b FROM (SELECT qty * 2 AS a FROM sales) t;
-- Arithmetic that is a column of its own is computed once. What only a CASE reaches stays in it.
SELECT qty * id AS a, qty * id + 1 AS b, (qty * id + 1) * 2 AS c FROM sales;
SELECT CASE WHEN id < 9 THEN qty * id END AS a, CASE WHEN id < 5 THEN qty * id END AS b FROM sales;
-- A limit joins its sort, and only the sort's keys are computed before it.
SELECT upper(note) AS loud, qty * 2 AS twice FROM sales ORDER BY twice DESC LIMIT 3 OFFSET 1;
-- A sort goes if nothing sees its order, and stays under a limit.
SELECT sum(qty) FROM (SELECT qty FROM sales ORDER BY id) t;
SELECT sum(qty) FROM (SELECT qty FROM sales ORDER BY id LIMIT 9) t;
-- A WITH table that is cheap to compute is copied for each reader.
WITH s AS (SELECT id, qty FROM sales) SELECT a.qty FROM s a JOIN s b ON a.id = b.qty WHERE b.id = 3;
-- One whose copies could differ is not. It keeps only what some reader wants.
WITH s AS (SELECT * FROM sales LIMIT 100) SELECT a.qty FROM s a, s b WHERE a.id < 5 AND b.id = 3;
WITH s AS MATERIALIZED (SELECT * FROM sales) SELECT a.qty FROM s a, s b WHERE a.id < 5 AND b.id = 3;
WITH s AS NOT MATERIALIZED (SELECT max(qty) AS m FROM sales) SELECT a.m + b.m FROM s a, s b;
-- Aggregates of the same rows by the same keys are computed together.
SELECT (SELECT min(qty) FROM sales WHERE id > 5), (SELECT max(s.qty) FROM sales s WHERE s.id > 5);
SELECT (SELECT min(qty) FROM sales WHERE id > 5), (SELECT max(qty) FROM sales WHERE id > 6);
-- A predicate on a partition key goes below a window, and no other does. Unread functions go.
SELECT n FROM (SELECT store, qty, count(*) OVER (PARTITION BY store) AS n, lag(id) OVER (ORDER BY id) AS m FROM sales) t WHERE qty > 1;
SELECT n FROM (SELECT store, qty, count(*) OVER (PARTITION BY store) AS n FROM sales) t WHERE store = 3 AND qty > 1;
-- A window keeps only its top rows, unless one of its functions needs the others.
SELECT id FROM sales QUALIFY rank() OVER (PARTITION BY store ORDER BY qty DESC) < 4;
SELECT lead(id) OVER w AS next FROM sales WINDOW w AS (PARTITION BY store ORDER BY qty) QUALIFY rank() OVER w < 4;
-- Coarse grouping sets are made from the states of the finest.
SELECT store, sum(qty) AS total FROM sales GROUP BY ROLLUP (store);
-- An equality with the outer row passes an aggregate and a limit, as one more key.
SELECT s_id, (SELECT count(*) FROM sales WHERE store = s_id) AS n FROM stores;
SELECT s_id, id FROM stores, (SELECT id FROM sales WHERE store = s_id ORDER BY qty LIMIT 3) t;
-- An inequality does not. The distinct outer values are joined in, and only those that are wanted.
SELECT s_id, n FROM stores, (SELECT count(*) AS n FROM sales WHERE qty > s_id) t WHERE s_id < 5;
-- A recursion's rounds do not repeat an aggregate.
WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n + 1 FROM r WHERE n < (SELECT max(qty) FROM sales)) FROM r;
-- A key that can fail is still a key, and a range and alternatives need no equality.
SELECT count(*) FROM sales a JOIN sales b ON a.store = b.store AND a.id = b.id + 1;
SELECT count(*) FROM sales JOIN stores ON qty BETWEEN s_id AND s_id + 3;
SELECT count(*) FROM sales JOIN stores ON store = s_id OR qty = s_id;
SELECT count(*) FROM sales JOIN stores ON store = s_id OR (store IS NULL AND s_id IS NULL);
-- Two inequalities that enclose a value are preferred to those written first.
SELECT count(*) FROM sales a JOIN sales b ON a.store <= b.store AND a.id BETWEEN b.id AND b.qty;
-- A row that its guard drops is not paired with all others when its key fails.
SELECT count(s_id) FROM sales LEFT JOIN stores ON qty <> 0 AND id // qty = s_id;
-- A join that gives each row once goes if nothing reads it, and one that may repeat rows stays.
SELECT sum(qty) FROM sales LEFT JOIN (SELECT DISTINCT s_id FROM stores) t ON store = s_id;
SELECT sum(a.qty) FROM sales a LEFT JOIN sales b ON a.id = b.qty;
-- Rows are grouped before a join that would repeat them, but not for a DISTINCT aggregate.
SELECT b.qty, sum(a.qty) AS total FROM sales a JOIN sales b ON a.store = b.store GROUP BY 1;
SELECT b.qty, sum(DISTINCT a.id) AS total FROM sales a JOIN sales b ON a.store = b.store GROUP BY 1;
-- A repeated expression is computed once, unless each use is guarded.
SELECT id * qty + 1 AS a, id * qty + 2 AS b FROM sales;
SELECT if(store = 1, id * qty, 0) AS a, if(store = 2, id * qty, 0) AS b FROM sales;
