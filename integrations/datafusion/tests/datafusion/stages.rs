//! The phases of an aggregate in a finished plan, each of which either engine may run.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_plan::ExecutionPlan;
use sigla_datafusion::{SiglaExec, rewrite_stage};
use sigla_harness::{Answer, Result, Sessions, Source};

use crate::pools::{Watched, greedy};
use crate::{as_stage, left_to_datafusion, sessions_with, sigla_ran};

const ROWS: &str = "SELECT nullif('w' || (n % 50), 'w7') AS word, nullif(n % 50, 3) AS amount,
                           9223372036854775807 - n AS big, (n / 7.0)::DECIMAL(9, 2) AS price
                    FROM range(9000) r(n)";

const GROUPS: &str = "SELECT word, count(*), count(amount), sum(amount), avg(amount), sum(big),
                             sum(price), avg(price), min(word), max(price),
                             bit_xor(big), bool_and(amount > 9),
                             avg(price) FILTER (WHERE amount > 40)
                      FROM t GROUP BY word";

#[tokio::test]
async fn sigla_runs_both_phases_around_datafusions_shuffle() -> Result {
    let sessions = sessions_with(Source::BatchDictionaries, ROWS).await?;
    let answer = as_stage(&sessions, GROUPS).await?;
    answer.check_against(&Answer::of(&sessions.plain, GROUPS).await?)?;
    assert_eq!(left_to_datafusion(&answer), [""; 0], "{}", answer.explain());
    // One run gives all the states, and each hash partition has its own.
    assert_eq!(answer.counter("sigla_runs"), 3);
    Ok(())
}

#[tokio::test]
async fn a_final_aggregate_takes_datafusions_state() -> Result {
    let Sessions { plain, database, .. } = sessions_with(Source::BatchDictionaries, ROWS).await?;
    let plan = async || plain.sql(GROUPS).await?.create_physical_plan().await;
    let mut partial = plan().await?;
    while !partial.children()[0].children().is_empty() {
        partial = Arc::clone(partial.children()[0]);
    }
    let rewritten = rewrite_stage(plan().await?, &database, &plain.runtime_env()).await?;
    let mixed = rewritten.transform_down(|node: Arc<dyn ExecutionPlan>| {
        let reads_rows = node.is::<SiglaExec>() && node.children()[0].children().is_empty();
        Ok(if reads_rows { Transformed::yes(Arc::clone(&partial)) } else { Transformed::no(node) })
    });
    let answer = Answer::of_plan(&plain, GROUPS, mixed.data()?).await?;
    let text = answer.explain();
    assert!(
        sigla_ran(&answer) && text.contains("mode=Partial") && !text.contains("mode=Final"),
        "{text}"
    );
    answer.check_against(&Answer::of(&plain, GROUPS).await?)
}

#[tokio::test]
async fn sigla_runs_both_phases_of_grouping_sets() -> Result {
    let sessions = sessions_with(Source::BatchDictionaries, ROWS).await?;
    let sql = "SELECT word, amount, grouping(word), count(*), avg(price) FROM t
               GROUP BY CUBE (word, amount)";
    let answer = as_stage(&sessions, sql).await?;
    assert_eq!(left_to_datafusion(&answer), [""; 0], "{}", answer.explain());
    answer.check_against(&Answer::of(&sessions.plain, sql).await?)
}

#[tokio::test]
async fn both_phases_spill() -> Result {
    let rows = "SELECT n * 1000003000 AS n, 'w' || (n % 5) AS word FROM range(200000) r(n)";
    let sql = "SELECT n, word, count(*) FROM t GROUP BY n, word";
    let sessions = sessions_with(Source::BatchDictionaries, rows).await?;
    let expected = Answer::of(&sessions.plain, sql).await?;
    let pool = Watched::install(&sessions.plain, greedy(2 << 20))?;
    let answer = as_stage(&sessions, sql).await?;
    assert_eq!(left_to_datafusion(&answer), [""; 0], "{}", answer.explain());
    assert!(pool.has_spilled());
    pool.check_settled().await?;
    answer.check_against(&expected)
}
