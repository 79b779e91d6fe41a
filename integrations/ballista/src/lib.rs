//! Runs sigla inside the stages of a Ballista executor.
//!
//! The scheduler and the clients stay as they are, and a cluster may mix executors with and without
//! sigla: a stage reads and writes the same rows, in the same layouts, either way.
//!
//! `examples/cluster` is a whole program.

mod connections;
mod metrics;
mod stage;

use std::sync::Arc;
use std::time::Duration;

use ballista_executor::execution_engine::DefaultExecutionEngine;
use ballista_executor::executor_process::ExecutorProcessConfig;
use sigla::Database;

use crate::connections::Connections;
use crate::stage::Engine;

/// Makes an executor give sigla the aggregates that read Parquet or dictionary arrays. They run on
/// the executor's threads; the database's threads and tables are not used.
///
/// The engine that `config` has now, or Ballista's own, runs each stage after that.
pub fn install(config: &mut ExecutorProcessConfig, database: &Database) {
    let inner = config.override_execution_engine.take().unwrap_or_else(|| {
        let connections = Connections::new(Duration::from_secs(config.client_ttl));
        Arc::new(DefaultExecutionEngine::with_client_pool(Arc::new(connections)))
    });
    config.override_execution_engine = Some(Arc::new(Engine { inner, database: database.clone() }));
}
