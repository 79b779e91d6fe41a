//! Starts a scheduler and two executors with sigla on loopback, and groups a Parquet file.

mod loopback;

use std::error::Error;
use std::sync::Arc;

use ballista_executor::executor_process::start_executor_process;
use datafusion::prelude::{ParquetReadOptions, SessionContext};
use sigla::Database;

use crate::loopback::Cluster;

const ROWS: &str =
    "SELECT ['Oslo', 'Lima', 'Kyiv'][1 + n % 3] AS city, n AS amount FROM range(100000) t(n)";

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let file = format!("{}/sales.parquet", folder.path().display());
    SessionContext::new().sql(&format!("COPY ({ROWS}) TO '{file}'")).await?.collect().await?;

    let cluster = Cluster::start().await?;
    for mut config in cluster.executors()? {
        let database = Database::builder().threads(1).build()?;
        sigla_ballista::install(&mut config, &database);
        tokio::spawn(start_executor_process(Arc::new(config)));
    }

    let client = cluster.connect().await?;
    client.register_parquet("sales", &file, ParquetReadOptions::default()).await?;
    let sql = "SELECT upper(city) AS city, sum(amount) AS total FROM sales GROUP BY 1 ORDER BY 1";
    client.sql(sql).await?.show().await?;
    // The partial aggregate's metrics include `sigla_runs`.
    client.sql(&format!("EXPLAIN ANALYZE {sql}")).await?.show().await?;
    Ok(())
}
