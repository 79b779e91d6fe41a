-- There are few places and brands, so that even the most selective queries find rows.
CREATE TABLE places AS
SELECT 2 * n + digit / 5 AS place, rpad(nation, 9) || digit AS city, nation, region
FROM (VALUES (0, 'UNITED STATES', 'AMERICA'), (1, 'PERU', 'AMERICA'), (2, 'CHINA', 'ASIA'),
             (3, 'JAPAN', 'ASIA'), (4, 'UNITED KINGDOM', 'EUROPE')) t(n, nation, region),
     (VALUES (1), (5)) u(digit);
CREATE TABLE customer AS
SELECT i::INT AS c_custkey, city AS c_city, nation AS c_nation, region AS c_region,
       ['AUTOMOBILE', 'BUILDING', 'MACHINERY'][1 + draw(i, 1, 3)] AS c_mktsegment
FROM range(300) t(i) JOIN places ON place = i % 10;
CREATE TABLE supplier AS
SELECT i::INT AS s_suppkey, city AS s_city, nation AS s_nation, region AS s_region
FROM range(40) t(i) JOIN places ON place = i % 10;
CREATE TABLE part AS
SELECT i::INT AS p_partkey, category || (20 + i % 20) AS p_brand, category AS p_category,
       left(category, 6) AS p_mfgr
FROM (SELECT i, 'MFGR#' || [12, 14, 22, 35][1 + i / 100] AS category FROM range(400) t(i));
CREATE TABLE dates AS
SELECT i, to_char(day, '%Y%m%d')::INT AS d_datekey, to_char(day, '%Y')::INT AS d_year,
       to_char(day, '%Y%m')::INT AS d_yearmonthnum, to_char(day, '%b%Y') AS d_yearmonth,
       ((to_char(day, '%j')::INT - 1) / 7 + 1)::INT AS d_weeknuminyear
FROM (SELECT i, (8035 + 7 * i)::INT::DATE AS day FROM range(360) t(i));
CREATE TABLE lineorder AS
SELECT (row / 4)::INT AS lo_orderkey, (row % 4)::INT AS lo_linenumber,
       draw(row / 4, 2, 300) AS lo_custkey, draw(row, 3, 400) AS lo_partkey,
       draw(row, 4, 40) AS lo_suppkey, d_datekey AS lo_orderdate,
       ['1-URGENT', '2-HIGH', '4-NOT SPECI', '5-LOW'][1 + draw(row / 4, 5, 4)] AS lo_orderpriority,
       0::INT AS lo_shippriority, draw(row, 6, 50) AS lo_quantity,
       draw(row, 7, 10000000) AS lo_extendedprice, draw(row, 8, 11) AS lo_discount,
       draw(row, 9, 10000000) AS lo_revenue, draw(row, 10, 100000) AS lo_supplycost,
       ['AIR', 'FOB', 'MAIL', 'RAIL', 'REG AIR'][1 + draw(row, 11, 5)] AS lo_shipmode
FROM dates JOIN range(25000) t(row) ON i = draw(row / 4, 12, 360);
CREATE TABLE lineorder_flat AS
SELECT * FROM lineorder JOIN customer ON lo_custkey = c_custkey JOIN supplier ON lo_suppkey = s_suppkey
  JOIN part ON lo_partkey = p_partkey JOIN dates ON lo_orderdate = d_datekey;
CREATE TABLE events AS
SELECT (19723 + i / 70)::INT::DATE AS visit_day,
       CASE WHEN draw(i, 13, 10) > 0 THEN 'country-' || (10 * draw(i, 14, 20)) END AS country,
       'browser-' || draw(i, 15, 1 + draw(i, 16, 12)) AS browser,
       'https://shop.example.com/products/' || draw(i, 17, 1 + draw(i, 18, 100)) AS page,
       left(md5((i / 100 + draw(i, 19, 30))::TEXT), 10) AS build,
       [200, 200, 301, 404][1 + draw(i, 20, 4)]::INT AS status,
       draw(i, 21, 1 + draw(i, 22, 5000)) * 1000000000039 AS visitor,
       CASE WHEN draw(i, 23, 10) > 0 THEN draw(i, 24, 100000) / 7.0 END AS latency,
       draw(i, 25, 2000000)::BIGINT AS bytes
FROM range(25000) t(i);
CREATE TABLE posts AS
SELECT CASE WHEN draw(i, 26, 20) > 0
         THEN ['topic-' || draw(i, 27, 50), NULL, 'topic-' || draw(i, 28, 9)][1:draw(i, 29, 4)] END AS tags,
       CASE WHEN draw(i, 30, 10) > 0
         THEN ['https://www.', 'http://'][1 + i % 2] || 'site-' || draw(i, 31, 9) || '.example.com/' || (i % 7) END AS link,
       draw(i, 32, 1000) AS score
FROM range(10000) t(i);
