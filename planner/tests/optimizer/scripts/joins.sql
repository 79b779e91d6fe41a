-- A star streams its fact table, through the most selective dimension first.
SELECT count(*) FROM stores, items, sales WHERE item = i_id AND store = s_id AND region = 'N' AND brand = 'b';
-- It does so even when fewer facts are left than a dimension has rows.
SELECT count(*) FROM sales JOIN stores ON store = s_id JOIN items ON item = i_id WHERE town = 't' AND qty = 1;
-- A predicate on a key holds for every column that equals it.
SELECT count(*) FROM sales JOIN items ON item = i_id JOIN users ON uid = i_id WHERE item < 50;
-- An OR over two tables implies a predicate on each, unless a branch leaves that table free.
SELECT count(*) FROM sales JOIN items ON item = i_id WHERE (qty = 1 AND size = 2) OR (qty = 3 AND size = 4);
SELECT count(*) FROM sales JOIN items ON item = i_id WHERE (qty = 1 AND size = 2) OR size = 4;
-- A predicate that rejects padded rows narrows an outer join. One that accepts them does not.
SELECT id FROM sales LEFT JOIN items ON item = i_id WHERE title LIKE 'a%';
SELECT id FROM sales FULL JOIN items ON item = i_id WHERE qty = 1;
SELECT id FROM sales LEFT JOIN items ON item = i_id WHERE size IS NULL OR size = 1;
SELECT id FROM sales LEFT JOIN items ON item = i_id WHERE concat(title, 'x') = 'x';
-- An outer join's condition enters only the side that is padded.
SELECT id FROM sales LEFT JOIN items ON item = i_id AND size = 1 AND qty = 2;
-- The smaller side is built, whatever the kind.
SELECT s_id, qty FROM stores LEFT JOIN sales ON store = s_id;
SELECT s_id FROM stores WHERE EXISTS (SELECT * FROM sales WHERE store = s_id);
SELECT s_id FROM stores WHERE NOT EXISTS (SELECT * FROM sales WHERE store = s_id);
-- NOT IN needs its three-valued mark, so it cannot swap.
SELECT s_id FROM stores WHERE s_id NOT IN (SELECT store FROM sales);
-- A predicate that can fail stays above the join.
SELECT id FROM sales JOIN items ON item = i_id WHERE CAST(title AS INTEGER) > 0;
-- A key that can fail is used only if there is no other, and then behind its guard.
SELECT id FROM sales JOIN items ON item = i_id AND qty + 1 = size;
SELECT id FROM sales LEFT JOIN items ON qty = 1 AND CAST(note AS INTEGER) = i_id;
SELECT id FROM sales, stores, items WHERE qty * 2 > 5 AND item + 1 = i_id AND store + 1 = s_id;
-- Null-safe keys, and a join with no key.
SELECT id FROM sales JOIN items ON item IS NOT DISTINCT FROM i_id;
SELECT s_id FROM stores JOIN items ON s_id < size;
-- Rows are counted before a join where many share a key. Sums are not.
SELECT town, count(id) AS n FROM stores LEFT JOIN sales ON store = s_id GROUP BY town;
SELECT town, sum(id) AS n FROM stores LEFT JOIN sales ON store = s_id GROUP BY town;
