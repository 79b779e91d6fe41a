//! sigla's runtime filters, in DataFusion's Parquet scan.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use sigla_harness::{Answer, Result, Sessions};

use crate::{add_remote_store, agreed, config, left_to_datafusion, sigla_ran};

/// `facts` has 60 row groups, in the order of `id`, `day` and `label`. `days` has each
/// day four times, so that its strings are encoded too.
async fn files(config: &SessionConfig) -> Result<Sessions> {
    let sessions = Sessions::new(config)?;
    // One partition keeps the rows in order, though the file does not say so.
    let writer = SessionContext::new_with_config(config.clone().with_target_partitions(1));
    add_remote_store(&[&sessions.plain, &sessions.sigla, &writer])?;
    let label = |day| format!("'day-' || (100 + {day})");
    let facts = format!(
        "SELECT n AS id, n / 2000 AS day, {} AS label, nullif(n, 70000) AS gap
         FROM (SELECT n % 1000000 AS n FROM range(120000) r(n))",
        label("n / 2000")
    );
    let days = format!(
        "SELECT n AS day, {} AS label, 'week-' || (n / 7) AS week
         FROM (SELECT n % 60 AS n FROM range(240) r(n))",
        label("n")
    );
    for (name, rows) in [("facts", facts), ("days", days)] {
        let path = format!("memory:///{name}.parquet");
        let copy = format!("COPY ({rows}) TO '{path}' OPTIONS (max_row_group_size 2000)");
        Answer::of(&writer, &copy).await?;
        for context in [&sessions.plain, &sessions.sigla] {
            context.register_parquet(name, &path, ParquetReadOptions::default()).await?;
        }
    }
    Ok(sessions)
}

/// The rows that DataFusion's scans gave sigla, which ran all the rest.
async fn rows_read(sessions: &Sessions, sql: &str) -> Result<usize> {
    let answer = agreed(sessions, sql).await?;
    assert!(sigla_ran(&answer) && left_to_datafusion(&answer).is_empty(), "{}", answer.explain());
    let mut rows = 0;
    answer.plan.apply(|node| {
        let metrics = node.metrics().filter(|_| node.children().is_empty());
        rows += metrics.and_then(|it| it.output_rows()).unwrap_or(0);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(rows)
}

fn configs() -> [SessionConfig; 2] {
    [false, true].map(|on| config().set_bool("datafusion.execution.parquet.pushdown_filters", on))
}

#[tokio::test]
async fn a_joins_keys_skip_row_groups() -> Result {
    for config in configs() {
        let sessions = files(&config).await?;
        for (key, days, groups) in [
            ("day", "week = 'week-2'", 7),
            ("day", "d.day % 50 = 3 AND week <> ''", 2),
            ("day", "week BETWEEN 'week-1' AND 'week-4'", 28),
            ("label", "week = 'week-2'", 7),
            ("label", "week BETWEEN 'week-1' AND 'week-4'", 28),
            ("label", "week LIKE '%x'", 0),
        ] {
            let sql = format!(
                "SELECT week, sum(id) FROM facts f JOIN days d ON f.{key} = d.{key}
                 WHERE {days} GROUP BY week"
            );
            let rows = rows_read(&sessions, &sql).await?;
            assert!(rows <= groups * 2000 + 240, "{rows} rows for {sql}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_top_n_reads_its_best_row_groups_first_and_skips_the_rest() -> Result {
    for config in configs() {
        let sessions = files(&config).await?;
        for order in ["id", "id DESC", "label DESC, id", "day, id DESC", "gap DESC NULLS LAST"] {
            let sql = format!("SELECT id, label FROM facts ORDER BY {order} LIMIT 5");
            let rows = rows_read(&sessions, &sql).await?;
            assert!(rows < 60_000, "{rows} rows for {sql}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn rows_that_a_query_needs_are_not_skipped() -> Result {
    for config in configs() {
        let sessions = files(&config).await?;
        let week = "(SELECT day, nullif(day, 9) AS gap, week FROM days WHERE week = 'week-1') d";
        for sql in [
            "SELECT id, label FROM facts ORDER BY gap NULLS FIRST LIMIT 3".to_owned(),
            format!(
                "SELECT week, count(*) FROM facts f LEFT JOIN {week} ON f.day = d.day GROUP BY 1"
            ),
            format!(
                "SELECT max(label), count(*) FROM facts f LEFT ANTI JOIN {week} ON f.day = d.day"
            ),
            format!("SELECT id, week FROM facts f JOIN {week} ON f.gap IS NOT DISTINCT FROM d.gap"),
        ] {
            assert!(rows_read(&sessions, &sql).await? > 0);
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_second_run_of_a_plan_has_filters_of_its_own() -> Result {
    let sessions = files(&config()).await?;
    let sql = "SELECT id, label FROM facts ORDER BY id DESC LIMIT 5";
    let first = agreed(&sessions, sql).await?;
    Answer::of_plan(&sessions.sigla, sql, first.plan.clone()).await?.check_against(&first)
}
