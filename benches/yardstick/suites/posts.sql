-- data: posts
-- Arrays of strings and costly string functions, on skewed data with NULLs.
-- name: unnest-count
SELECT tag, count(*) AS n FROM posts, UNNEST(tags) AS t(tag) GROUP BY tag;
-- name: unnest-sum
SELECT tag, count(*) AS n, sum(score) AS total FROM posts, UNNEST(tags) AS t(tag) WHERE score >= 500 GROUP BY tag;
-- name: regexp-key
SELECT regexp_replace(link, '^https?://(?:www\.)?([^/]+)/.*$', '\1') AS site, count(*) AS n, sum(score) AS total FROM posts GROUP BY site;
