SELECT age FROM users WHERE uid IN (5, 5.5, 50000000000000000000);
-- Selecting only columns gives a bare probe, under any names and through derived tables.
SELECT age AS years, plan FROM users WHERE uid = ?;
SELECT a FROM (SELECT age AS a, uid AS u FROM users) t WHERE 7 = u;
-- Key columns come in any order, and other predicates are checked on the row.
SELECT level FROM grants WHERE role IN ('a', $2) AND level > 1 AND uid = $1;
SELECT age + 1 AS next FROM users WHERE (uid = 1 OR uid = 2) AND uid > 1;
-- The shortest list is probed.
SELECT age FROM users WHERE uid IN (1, 2, 3) AND uid = ?;
-- A limit is dropped only if it cannot cut.
SELECT age FROM users WHERE uid IN (1, 2) LIMIT 2;
SELECT age FROM users WHERE uid IN (1, 2) LIMIT 1;
SELECT age FROM users WHERE uid = 1 LIMIT 1 OFFSET 1;
SELECT age FROM users WHERE uid = 1 LIMIT ?;
SELECT age FROM users WHERE uid = 1 AND uid = 2;
-- A boolean key is bound by naming it.
SELECT watts FROM switches WHERE lit;
SELECT watts FROM switches WHERE NOT lit;
-- A cast that rounds, fails or parses does not bind the key.
EXPLAIN VERBOSE SELECT year FROM coins WHERE CAST(worth AS INTEGER) = 1;
EXPLAIN VERBOSE SELECT age FROM users WHERE CAST(uid AS TINYINT) = 1;
EXPLAIN VERBOSE SELECT level FROM grants WHERE uid = 1 AND CAST(role AS INTEGER) = 1;
EXPLAIN VERBOSE SELECT watts FROM switches WHERE CAST(lit AS INTEGER) = 1;
-- These take the normal path.
EXPLAIN VERBOSE SELECT uid FROM users WHERE ? = age;
EXPLAIN VERBOSE SELECT level FROM grants WHERE uid = 1;
EXPLAIN VERBOSE SELECT age FROM users WHERE uid = age;
EXPLAIN VERBOSE SELECT age FROM users WHERE uid = 1.5;
EXPLAIN VERBOSE SELECT age FROM users WHERE uid NOT IN (1, 2);
EXPLAIN VERBOSE SELECT age FROM (SELECT * FROM users LIMIT 5) t WHERE uid = 1;
EXPLAIN VERBOSE SELECT max(age) FROM users WHERE uid = 1;
SET short_circuit_max_keys = 4;
SELECT level FROM grants WHERE uid IN (1, 2) AND role IN ('a', 'b');
EXPLAIN VERBOSE SELECT level FROM grants WHERE uid IN (1, 2, 3) AND role IN ('a', 'b');
SET enable_short_circuit = false;
EXPLAIN VERBOSE SELECT age FROM users WHERE uid = 1;
