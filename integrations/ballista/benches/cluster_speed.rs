//! Times the yardstick's queries on two Ballista clusters, with and without sigla.

#[path = "../examples/cluster/loopback.rs"]
mod loopback;

use std::sync::Arc;

use ballista_executor::executor_process::start_executor_process;
use clap::Parser;
use sigla::Database;
use sigla_harness::{Flags, Result, register_files};

use crate::loopback::Cluster;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Times the yardstick's queries on two Ballista clusters, with and without sigla.
#[derive(Parser)]
struct Arguments {
    /// Such as lowcard, ssb-flat or tpch
    suite: String,
    #[command(flatten)]
    flags: Flags,
}

#[tokio::main]
async fn main() -> Result {
    let Arguments { suite, flags } = Arguments::parse();
    let suite = flags.suite(&suite)?;
    let (plain, sigla) = (Cluster::start().await?, Cluster::start().await?);
    for config in plain.executors()? {
        tokio::spawn(start_executor_process(Arc::new(config)));
    }
    let plain_client = plain.connect().await?;
    for mut config in sigla.executors()? {
        let database = Database::builder().threads(1).build()?;
        sigla_ballista::install(&mut config, &database);
        tokio::spawn(start_executor_process(Arc::new(config)));
    }
    let sigla_client = sigla.connect().await?;

    for client in [&plain_client, &sigla_client] {
        register_files(client, &flags.folder(&suite)?).await?;
    }
    println!("{} through Ballista", suite.name);
    flags.time(&suite, &plain_client, &sigla_client).await
}
