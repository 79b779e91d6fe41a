//! DataFusion with sigla, against DataFusion alone.

mod control;
mod meaning;
mod parquet;
mod tables;
mod yardstick;

use datafusion::prelude::SessionConfig;
use sigla_harness::{Answer, Result, Sessions, Source};

/// Small batches, so that a small table has many.
fn config() -> SessionConfig {
    SessionConfig::new().with_target_partitions(2).with_batch_size(2048)
}

/// Sessions in which `t` has the rows of a query.
async fn sessions_with(source: Source, rows: &str) -> Result<Sessions> {
    let sessions = Sessions::new(&config())?;
    sessions.add(source, "t", Answer::of(&sessions.plain, rows).await?.batches)?;
    Ok(sessions)
}

/// The answer with sigla, which must be the one without.
async fn agreed(sessions: &Sessions, sql: &str) -> Result<Answer> {
    let expected = Answer::of(&sessions.plain, sql).await.map_err(|it| format!("{sql}: {it}"))?;
    let answer = Answer::of(&sessions.sigla, sql).await.map_err(|it| format!("{sql}: {it}"))?;
    answer.check_against(&expected).map_err(|it| format!("{sql}: {it}\n{}", answer.explain()))?;
    Ok(answer)
}

/// Whether sigla ran some of the plan, to the end.
fn sigla_ran(answer: &Answer) -> bool {
    answer.counter("sigla_runs") > 0 && answer.counter("sigla_fallbacks") == 0
}

/// The filters, aggregates, joins and sorts that DataFusion ran itself.
fn left_to_datafusion(answer: &Answer) -> Vec<&'static str> {
    let plan = answer.explain();
    let kinds = ["FilterExec", "AggregateExec", "JoinExec", "SortExec"];
    kinds.into_iter().filter(|kind| plan.contains(kind)).collect()
}
