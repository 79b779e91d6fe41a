//! One run of sigla's, shared among DataFusion's partitions.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, collect};
use datafusion::prelude::SessionContext;
use futures::{StreamExt, TryStreamExt, poll};
use sigla_harness::{Result, Source};
use tokio::time::timeout;

use crate::{PATIENCE, agreed, sessions_with};

const ROWS: &str = "SELECT n, n::DOUBLE AS f FROM range(100000) r(n)";

async fn scan() -> Result<(SessionContext, Arc<dyn ExecutionPlan>)> {
    let context = sessions_with(Source::Tables, ROWS).await?.sigla;
    let plan = context.sql("SELECT n FROM t").await?.create_physical_plan().await?;
    assert_eq!((plan.name(), plan.output_partitioning().partition_count()), ("SiglaExec", 2));
    Ok((context, plan))
}

async fn rows(batches: SendableRecordBatchStream) -> Result<usize> {
    let batches: Vec<_> = timeout(PATIENCE, batches.try_collect()).await??;
    Ok(batches.iter().map(RecordBatch::num_rows).sum())
}

#[tokio::test]
async fn datafusion_need_not_deal_the_rows_out_itself() -> Result {
    let sessions = sessions_with(Source::Tables, ROWS).await?;
    for (sql, partitions) in [
        ("SELECT max(f) FROM t WHERE n % 3 > 0", 2),
        ("SELECT n FROM t ORDER BY n DESC", 1),
        ("SELECT n % 5, var_pop(n) FROM t GROUP BY 1", 2),
    ] {
        let answer = agreed(&sessions, sql).await?;
        let plan = answer.explain();
        assert!(plan.contains(&format!("SiglaExec: partitions={partitions}")), "{plan}");
        assert!(!plan.contains("RoundRobinBatch"), "{plan}");
        assert_eq!(answer.counter("sigla_runs"), 1);
    }
    Ok(())
}

#[tokio::test]
async fn each_partition_gets_rows_and_none_holds_up_another() -> Result {
    let (context, plan) = scan().await?;
    let [mut first, second] = [0, 1].map(|partition| plan.execute(partition, context.task_ctx()));
    let first = first.as_mut().map_err(|error| error.to_string())?;
    let taken = first.try_next().await?.ok_or("no rows")?.num_rows();
    let mut more = 0;
    while let std::task::Poll::Ready(Some(batch)) = poll!(first.next()) {
        more += batch?.num_rows();
    }
    let rest = rows(second?).await?;
    assert!(rest > 0);
    assert_eq!(taken + more + rest, 100_000);
    Ok(())
}

#[tokio::test]
async fn a_plan_may_run_again_but_not_twice_at_once() -> Result {
    let (context, plan) = scan().await?;
    for _ in 0..2 {
        let batches = collect(Arc::clone(&plan), context.task_ctx()).await?;
        assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), 100_000);
    }
    let [earlier, later] = [0, 0].map(|partition| plan.execute(partition, context.task_ctx()));
    assert!(rows(earlier?).await.is_err_and(|error| error.to_string().contains("executed again")));
    assert_eq!(rows(later?).await?, 100_000);
    assert!(plan.execute(2, context.task_ctx()).is_err());
    Ok(())
}
