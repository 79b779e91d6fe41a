//! Runs a physical plan: pipelines of a source, operators and a sink, on one thread or many.
//!
//! ```text
//! meter, memory, context,
//! tables, layout                what a query and a stream know
//! pipeline, driver              the parts of a pipeline, and the tasks that run them
//! collect, concat, replay,
//! cursor                        a stream's rows all at once, or a few at a time
//! expr, filter, keys            expressions, predicates and keys on batches
//! project, scan, unnest,
//! aggregate, join, sort         the operators
//! compile, output, execution    from a plan to pipelines, and from batches to Arrow
//! ```

mod aggregate;
mod collect;
mod compile;
mod concat;
mod context;
mod cursor;
mod driver;
mod execution;
mod expr;
mod filter;
mod join;
mod keys;
mod layout;
mod memory;
mod meter;
mod output;
mod pipeline;
mod project;
mod replay;
mod scan;
mod sort;
mod tables;
mod unnest;

pub(crate) use context::Context;
pub(crate) use execution::Execution;
pub(crate) use memory::Reservation;
use meter::Meter;
pub(crate) use output::schema as result_schema;
pub(crate) use tables::{SegmentFeed, Segments, Tables};
