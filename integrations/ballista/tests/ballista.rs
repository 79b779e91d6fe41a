//! A scheduler and two executors on loopback, against DataFusion alone.

#[path = "../examples/cluster/loopback.rs"]
mod loopback;

use std::path::Path;
use std::sync::Arc;

use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use datafusion::prelude::{SessionConfig, SessionContext};
use sigla_harness::{Answer, Result, Suite, generate, register_files};
use tokio::process::{Child, Command};
use tokio::sync::OnceCell;

use crate::loopback::Cluster;

/// The executor binary, which ends with the test.
fn start_binary(config: &ExecutorProcessConfig) -> Result<Child> {
    let flags = [
        ("--scheduler-host", config.scheduler_host.clone()),
        ("--scheduler-port", config.scheduler_port.to_string()),
        ("--bind-host", config.bind_host.clone()),
        ("--external-host", config.bind_host.clone()),
        ("--bind-port", config.port.to_string()),
        ("--bind-grpc-port", config.grpc_port.to_string()),
        ("--vcores", config.vcores.to_string()),
        ("--work-dir", config.work_dir.clone().ok_or("no folder")?),
    ];
    let mut command = Command::new(env!("CARGO_BIN_EXE_sigla-ballista-executor"));
    Ok(command
        .args(flags.map(|(flag, value)| format!("{flag}={value}")))
        .kill_on_drop(true)
        .spawn()?)
}

/// Checks a query's answer, and says how many of its tasks sigla ran in.
async fn sigla_runs(cluster: &Cluster, suite: &str, query: &str) -> Result<usize> {
    static GENERATED: OnceCell<()> = OnceCell::const_new();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ballista-yardstick");
    GENERATED.get_or_try_init(|| generate(&folder)).await?;

    let suite = Suite::read(suite)?;
    let sql = &suite.queries.iter().find(|it| it.name == query).ok_or("no such query")?.sql;
    let client = cluster.connect().await?;
    // Even a small file is then shared between the executors.
    client.sql("SET datafusion.optimizer.repartition_file_min_size = 1").await?;
    let alone = SessionContext::new_with_config(SessionConfig::from(
        client.copied_config().options().as_ref().clone(),
    ));
    for context in [&client, &alone] {
        register_files(context, &folder.join(&suite.data)).await?;
    }
    let (answer, expected) = (Answer::of(&client, sql).await?, Answer::of(&alone, sql).await?);
    answer.check_against(&expected).map_err(|error| format!("{query}: {error}"))?;
    assert!(answer.row_count() > 0, "{query} has no rows to compare");

    let analyzed = client.sql(&format!("EXPLAIN ANALYZE {sql}")).await?.to_string().await?;
    let counts = analyzed.split("sigla_runs=").skip(1);
    let counts = counts.filter_map(|rest| rest.split([',', ']']).next());
    Ok(counts.map(str::parse::<usize>).sum::<std::result::Result<usize, _>>()?)
}

#[tokio::test(flavor = "multi_thread")]
async fn both_executors_run_sigla_in_stages_that_aggregate() -> Result {
    let cluster = Cluster::start().await?;
    let _executors = cluster.executors()?.iter().map(start_binary).collect::<Result<Vec<_>>>()?;
    for (suite, query, runs) in [
        ("lowcard", "one-key", 2),
        ("lowcard", "distinct", 2),
        ("lowcard", "mode-date", 2),
        ("lowcard", "functions-of-keys", 2),
        ("events", "null-keys", 2),
        ("events", "pattern", 2),
        ("ssb-flat", "q3.1", 2),
        ("tpch", "q1", 2),
        ("tpch", "q3", 0),
        ("order", "top-by-city", 0),
    ] {
        assert_eq!(sigla_runs(&cluster, suite, query).await?, runs, "{suite}/{query}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stage_may_run_with_sigla_on_one_executor_and_without_on_another() -> Result {
    let cluster = Cluster::start().await?;
    let mut configs = cluster.executors()?;
    let plain = configs.pop().ok_or("no executor")?;
    tokio::spawn(start_executor_process(Arc::new(plain)));
    let _executor = start_binary(&configs[0])?;
    for (suite, query) in [("events", "null-keys"), ("tpch", "q1")] {
        assert_eq!(sigla_runs(&cluster, suite, query).await?, 1, "{suite}/{query}");
    }
    Ok(())
}
