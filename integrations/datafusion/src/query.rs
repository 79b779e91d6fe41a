//! A sigla plan, with all that is needed to run it in the place of DataFusion's nodes.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use sigla::planner::TableDefinition;
use sigla::planner::logical::LogicalPlan;
use sigla::{Database, Input, ResultStream, Session, TableVersions};

use crate::feed::Feed;
use crate::types::has_dictionaries;

#[derive(Clone, Debug)]
pub(crate) struct Query {
    pub database: Database,
    pub plan: LogicalPlan,
    /// One for each scan of a sigla table.
    pub tables: Vec<Arc<TableDefinition>>,
    /// Shared with the other nodes that read any of those tables.
    pub versions: Option<TableVersions>,
    /// One for each child of the node that runs the plan.
    pub feeds: Vec<Feed>,
    /// What DataFusion expects of the result.
    pub schema: SchemaRef,
    /// Set if the plan is a table's scan alone, which a larger plan may take in.
    pub scan: Option<TableScan>,
}

/// Some columns of a sigla table.
#[derive(Clone, Debug)]
pub(crate) struct TableScan {
    pub table: Arc<TableDefinition>,
    pub columns: Vec<usize>,
}

impl Query {
    pub fn session(&self) -> sigla::Result<Session> {
        let mut session = self.database.session();
        session.set("keep_dictionaries", has_dictionaries(&self.schema))?;
        // A stream on shared versions never probes, and `EXPLAIN` must say so too.
        session.set("enable_short_circuit", self.versions.is_none())?;
        Ok(session)
    }

    pub fn stream(&self, session: &Session, inputs: Vec<Input>) -> sigla::Result<ResultStream> {
        match &self.versions {
            Some(versions) => session.stream_plan_at(versions, self.plan.clone(), inputs),
            None => session.stream_plan(self.plan.clone(), inputs),
        }
    }

    /// sigla's physical tree, a line for each node.
    pub fn explain(&self) -> sigla::Result<String> {
        let inputs =
            self.feeds.iter().map(|feed| feed.input(None)).collect::<sigla::Result<Vec<_>>>()?;
        self.session()?.explain_plan(self.plan.clone(), &inputs)
    }
}
