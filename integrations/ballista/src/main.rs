//! A Ballista executor with sigla.

use std::error::Error;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::Arc;

use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use clap::Parser;
use sigla::Database;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Ballista executor that runs aggregates over Parquet with sigla. RUST_LOG sets what it logs.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The scheduler's host
    #[arg(long, default_value = "127.0.0.1")]
    scheduler_host: String,
    /// The scheduler's port
    #[arg(long, default_value_t = 50050)]
    scheduler_port: u16,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    bind_host: String,
    /// The host by which others reach this executor [default: the one that the scheduler sees]
    #[arg(long)]
    external_host: Option<String>,
    /// The port that serves shuffles and results
    #[arg(long, default_value_t = 50051)]
    bind_port: u16,
    /// The port that takes tasks
    #[arg(long, default_value_t = 50052)]
    bind_grpc_port: u16,
    /// How many partitions run at once, and how many threads sigla has [default: the cores]
    #[arg(long)]
    vcores: Option<NonZeroUsize>,
    /// The folder for shuffle files [default: a temporary one]
    #[arg(long)]
    work_dir: Option<String>,
    /// The memory for all tasks, or 0 for no limit [default: 70% of the machine's]
    #[arg(long, value_name = "BYTES")]
    memory_pool_size: Option<u64>,
}

async fn run(arguments: Arguments) -> Result<(), Box<dyn Error>> {
    let defaults = ExecutorProcessConfig::default();
    let mut config = ExecutorProcessConfig {
        scheduler_host: arguments.scheduler_host,
        scheduler_port: arguments.scheduler_port,
        bind_host: arguments.bind_host,
        external_host: arguments.external_host,
        port: arguments.bind_port,
        grpc_port: arguments.bind_grpc_port,
        vcores: arguments.vcores.map_or(defaults.vcores, usize::from),
        work_dir: arguments.work_dir,
        memory_pool_size: arguments.memory_pool_size,
        ..defaults
    };
    let database = Database::builder().threads(1).build()?;
    sigla_ballista::install(&mut config, &database);
    Ok(start_executor_process(Arc::new(config)).await?)
}

#[tokio::main]
async fn main() -> ExitCode {
    env_logger::init();
    if let Err(error) = run(Arguments::parse()).await {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
