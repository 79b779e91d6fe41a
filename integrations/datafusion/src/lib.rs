//! Runs parts of DataFusion's plans with sigla, on dictionary codes.
//!
//! [`install`] is all that a session needs. Queries keep their rows and their schemas: what sigla
//! cannot run, would run differently or would not run faster stays with DataFusion.
//!
//! `examples/session.rs` is a whole program.

mod batches;
mod disk;
mod exec;
mod feed;
mod memory;
mod parquet;
mod partitions;
mod pushdown;
mod query;
mod restart;
mod rewrite;
mod run;
mod state;
mod survey;
mod tables;
mod tasks;
mod translate;
mod types;
mod versions;

use std::sync::Arc;

use datafusion::common::{Result, config_datafusion_err, config_err};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::ensure_requirements::EnsureRequirements;
use datafusion::prelude::SessionContext;
use sigla::Database;

pub use crate::exec::SiglaExec;
use crate::restart::RestartRule;
use crate::rewrite::SiglaRule;
pub use crate::rewrite::rewrite_stage;
use crate::tables::Tables;

/// Adds sigla to a session, whose other tables, functions and settings stay as they are.
///
/// The database's tables, now and later, appear in the session's default schema. An empty database
/// is enough to speed up DataFusion's own sources. Queries run on tokio's threads, not on its own.
///
/// Call it before any `PREPARE`: DataFusion forgets those when a session gets a new rule.
///
/// # Errors
/// If the session has sigla already, or lacks a default schema or DataFusion's
/// `EnsureRequirements` rule. The session is then unchanged.
pub fn install(context: &SessionContext, database: &Database) -> Result<()> {
    let state = context.state_ref();
    let mut state = state.write();

    // Here filters have reached the scans, and nothing has been split into partitions yet.
    let rule = SiglaRule::new(database, state::current_runtime(context, &state));
    let mut rules = state.physical_optimizers().to_vec();
    let position = |name: &str| rules.iter().position(|rule| rule.name() == name);
    if position(rule.name()).is_some() {
        return config_err!("this session has sigla already");
    }
    let place = position(EnsureRequirements::new().name())
        .ok_or_else(|| config_datafusion_err!("sigla needs the EnsureRequirements rule"))?;
    rules.insert(place, Arc::new(rule));
    rules.push(Arc::new(RestartRule));
    let new_state = state::with_rules(&state, rules)?;

    let names = &state.config_options().catalog;
    let catalog = state.catalog_list().catalog(&names.default_catalog);
    let schema = catalog.as_ref().and_then(|catalog| catalog.schema(&names.default_schema));
    let Some((catalog, schema)) = catalog.zip(schema) else {
        return config_err!("sigla needs a default schema, to show its tables in");
    };
    catalog.register_schema(&names.default_schema, Arc::new(Tables::new(schema, database)))?;
    *state = new_state;
    Ok(())
}
