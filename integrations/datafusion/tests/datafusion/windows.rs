//! Which windows sigla takes, and that they mean what DataFusion's do.

use sigla_harness::Result;

use crate::meaning::{all_sessions, check_taken};
use crate::pools::{Watched, greedy};
use crate::{agreed, left_to_datafusion};

fn query(calls: &str, window: &str) -> String {
    format!("SELECT id, word, {calls} FROM t WINDOW w AS ({window}) ORDER BY id")
}

#[tokio::test]
async fn ranks_and_neighbours_are_datafusions() -> Result {
    let ranks = "rank() OVER w, dense_rank() OVER w, percent_rank() OVER w, cume_dist() OVER w";
    let places = "row_number() OVER w, ntile(2) OVER w, ntile(20) OVER w, lag(word) OVER w,
                  lead(real, 2) OVER w, lag(small, 1, -1) OVER w, lead(word, 0, 'none') OVER w,
                  lag(price, 3, 1) OVER w";
    for (calls, window) in [
        (ranks, "ORDER BY word"),
        (ranks, "PARTITION BY word ORDER BY price DESC"),
        (places, "ORDER BY word DESC, id"),
        (places, "PARTITION BY small > 0 ORDER BY day NULLS FIRST, id"),
    ] {
        check_taken(&[&query(calls, window)]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn frames_are_datafusions() -> Result {
    let aggregates = "count(*) OVER w, count(real) OVER w, sum(big) OVER w, sum(unsigned) OVER w,
                      sum(price) OVER w, avg(price) OVER w, avg(small) OVER w, min(word) OVER w,
                      max(day) OVER w, median(price) OVER w";
    let picks = "first_value(word) OVER w, last_value(big) OVER w, nth_value(day, 2) OVER w";
    for window in [
        "PARTITION BY word",
        "ORDER BY word",
        "ORDER BY day RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
        "ORDER BY word DESC GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    ] {
        check_taken(&[&query(aggregates, window)]).await?;
    }
    for frame in [
        "UNBOUNDED PRECEDING AND 1 PRECEDING",
        "1 PRECEDING AND CURRENT ROW",
        "CURRENT ROW AND CURRENT ROW",
        "2 FOLLOWING AND 3 FOLLOWING",
    ] {
        let window = format!("ORDER BY word, id ROWS BETWEEN {frame}");
        check_taken(&[&query(aggregates, &window), &query(picks, &window)]).await?;
    }
    check_taken(&[
        &query("sum(real) OVER w, stddev(small) OVER w, bit_or(id) OVER w", "ORDER BY word, id"),
        "SELECT word, sum(count(*)) OVER () FROM t GROUP BY word",
    ])
    .await
}

#[tokio::test]
async fn a_filter_on_a_rank_reaches_the_window() -> Result {
    let sql = "SELECT id, place FROM (
                 SELECT id, row_number() OVER (PARTITION BY word ORDER BY id DESC) AS place FROM t
               ) WHERE place <= 2 ORDER BY id";
    for sessions in all_sessions().await? {
        let plan = agreed(&sessions, sql).await?.explain();
        assert!(plan.contains(" top 2"), "{plan}");
    }
    Ok(())
}

#[tokio::test]
async fn what_would_differ_stays_with_datafusion() -> Result {
    for sessions in all_sessions().await? {
        for (calls, window) in [
            ("rank() OVER w", "PARTITION BY word ORDER BY real"),
            ("row_number() OVER w", ""),
            ("lag(big) IGNORE NULLS OVER w", "ORDER BY word, id"),
            ("nth_value(big, -1) OVER w", "ORDER BY word, id"),
            ("count(*) FILTER (WHERE small > 0) OVER w", "PARTITION BY word"),
            ("sum(id) FILTER (WHERE small > 0) OVER w", "ORDER BY word, id ROWS 1 PRECEDING"),
            ("sum(real) OVER w", "ORDER BY word, id ROWS 1 PRECEDING"),
            ("count(*) OVER w", "ORDER BY big RANGE BETWEEN CURRENT ROW AND 1 FOLLOWING"),
        ] {
            let answer = agreed(&sessions, &query(calls, window)).await?;
            let is_kept = left_to_datafusion(&answer).contains(&"WindowAggExec");
            assert!(is_kept, "{calls}, {window}\n{}", answer.explain());
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_window_stays_with_datafusion_in_a_pool_with_a_limit() -> Result {
    for sessions in all_sessions().await? {
        Watched::install(&sessions.sigla, greedy(1 << 30))?;
        let answer = agreed(&sessions, &query("rank() OVER w", "ORDER BY word")).await?;
        assert!(left_to_datafusion(&answer).contains(&"WindowAggExec"), "{}", answer.explain());
    }
    Ok(())
}
