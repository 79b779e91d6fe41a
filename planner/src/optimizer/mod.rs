//! From a logical tree to a checked physical one.

mod options;

pub use options::Options;

use crate::logical::LogicalPlan;
use crate::physical::PhysicalPlan;
use crate::{Catalog, Error, ErrorKind, Result};

fn unsupported() -> Error {
    Error::new(ErrorKind::Unsupported, "physical planning is not supported yet")
}

/// Plans a query.
pub fn plan(_: LogicalPlan, _: &dyn Catalog, _: &Options) -> Result<PhysicalPlan> {
    Err(unsupported())
}

/// Plans a query, and describes the plan.
pub fn explain(_: LogicalPlan, _: &dyn Catalog, _: &Options, _verbose: bool) -> Result<String> {
    Err(unsupported())
}

impl PhysicalPlan {
    /// Checks that the tree can run.
    pub fn check(&self) -> Result<()> {
        Err(unsupported())
    }
}
