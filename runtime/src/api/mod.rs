//! What a host calls: databases, sessions, and the queries that those start.

#[cfg(feature = "sql")]
mod conformance;
pub(crate) mod database;
mod execution;
mod function;
mod scope;
mod session;
mod stream;
mod task;

pub use self::database::{
    Database, DatabaseBuilder, LoadOptions, LoadProgress, Lookup, TableOptions, TableVersions,
};
pub use self::function::HostFunction;
#[cfg(feature = "sql")]
pub use self::session::{Outcome, Prepared};
pub use self::session::{PreparedPlan, QueryResult, Session};
pub use self::stream::ResultStream;
pub use self::task::{Step, Task};
#[cfg(feature = "sql")]
pub use conformance::check_source;
