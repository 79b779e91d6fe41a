//! Keeps connections to other executors open between shuffle reads.
//!
//! Without that, a query with many shuffles can use up the machine's ports. Ballista's own pool is
//! private, and only an executor with no engine of its own gets it.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use ballista_core::client::BallistaClient;
use ballista_core::client_pool::{BallistaClientPool, PooledClient};
use ballista_core::error::Result;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::utils::GrpcClientConfig;
use parking_lot::Mutex;

pub(crate) struct Connections {
    /// The longest idle first.
    idle: Arc<Mutex<Vec<Idle>>>,
    lifetime: Duration,
}

struct Idle {
    peer: (String, u16, GrpcClientConfig),
    client: BallistaClient,
    since: Instant,
}

impl Connections {
    /// A connection that has been idle for `lifetime` is closed at the next read.
    pub fn new(lifetime: Duration) -> Self {
        Self { idle: Arc::default(), lifetime }
    }
}

#[async_trait]
impl BallistaClientPool for Connections {
    async fn acquire(
        &self,
        host: &str,
        port: u16,
        config: &GrpcClientConfig,
        endpoint: Option<Arc<BallistaConfigGrpcEndpoint>>,
    ) -> Result<PooledClient> {
        self.evict_idle().await;
        let peer = (host.to_owned(), port, config.clone());
        let kept = {
            let mut idle = self.idle.lock();
            idle.iter().rposition(|it| it.peer == peer).map(|index| idle.remove(index).client)
        };
        let client = match kept {
            Some(client) => client,
            None => {
                BallistaClient::try_new(
                    host,
                    port,
                    config.max_message_size,
                    config.use_tls,
                    endpoint,
                    config.io_retries_times,
                    config.io_retry_wait_time_ms,
                    config.initial_connection_window_size,
                    config.initial_stream_window_size,
                )
                .await?
            }
        };
        let idle = Arc::clone(&self.idle);
        let keep = move |client| idle.lock().push(Idle { peer, client, since: Instant::now() });
        Ok(PooledClient::new(client, Box::new(keep)))
    }

    async fn evict_idle(&self) {
        self.idle.lock().retain(|idle| idle.since.elapsed() < self.lifetime);
    }
}

impl fmt::Debug for Connections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connections").field("lifetime", &self.lifetime).finish_non_exhaustive()
    }
}
