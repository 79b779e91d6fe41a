//! A scheduler in this process, for two executors. Nothing listens beyond 127.0.0.1.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use ballista::prelude::{SessionConfigExt, SessionContextExt};
use ballista_executor::executor_process::ExecutorProcessConfig;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

const HOST: &str = "127.0.0.1";
const EXECUTORS: usize = 2;
const PATIENCE: Duration = Duration::from_secs(60);

type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub struct Cluster {
    scheduler: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>,
    port: u16,
    shuffles: TempDir,
}

impl Cluster {
    /// Starts the scheduler, on a free port.
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind((HOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let config = SchedulerConfig {
            bind_host: HOST.into(),
            external_host: HOST.into(),
            bind_port: port,
            min_ready_executors: EXECUTORS,
            ..SchedulerConfig::default()
        };
        let state = BallistaCluster::new_from_config(&config).await?;
        let scheduler = create_scheduler(state, Arc::new(config)).await?;
        tokio::spawn(start_grpc_service_with_listener(listener, scheduler.clone()));
        Ok(Self { scheduler, port, shuffles: TempDir::new()? })
    }

    /// The settings of each executor, which has one core.
    pub fn executors(&self) -> Result<Vec<ExecutorProcessConfig>> {
        // All are held until the end, so that no port is chosen twice.
        let sockets = (0..2 * EXECUTORS).map(|_| std::net::TcpListener::bind((HOST, 0)));
        let sockets = sockets.collect::<std::io::Result<Vec<_>>>()?;
        let configs = sockets.chunks(2).enumerate().map(|(number, sockets)| {
            Ok(ExecutorProcessConfig {
                scheduler_host: HOST.into(),
                scheduler_port: self.port,
                bind_host: HOST.into(),
                external_host: Some(HOST.into()),
                port: sockets[0].local_addr()?.port(),
                grpc_port: sockets[1].local_addr()?.port(),
                vcores: 1,
                work_dir: Some(format!("{}/{number}", self.shuffles.path().display())),
                ..ExecutorProcessConfig::default()
            })
        });
        configs.collect()
    }

    /// A client's session, once the executors have joined. A stage has a partition for each.
    pub async fn connect(&self) -> Result<SessionContext> {
        let ready = async {
            while !self.scheduler.is_ready() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(PATIENCE, ready).await.map_err(|_| "the executors did not join")?;
        let config = SessionConfig::new_with_ballista().with_target_partitions(EXECUTORS);
        let state = SessionStateBuilder::new().with_config(config).with_default_features().build();
        Ok(SessionContext::remote_with_state(&format!("df://{HOST}:{}", self.port), state).await?)
    }
}
