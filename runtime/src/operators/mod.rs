//! The operators, and the graph of stages that a physical plan becomes.
//!
//! ```text
//! graph, set_up                     from a plan to stages, and from a stage to its pipelines
//! tables                            what a run asks of its statement: sources and functions
//! expr, keys, materialize           what operators share: work on a batch, and rows that are kept
//! scan, values                      the leaves
//! filter, project, decode, unnest,
//! expand, union, limit, recursive   the operators that stream
//! aggregate, sort, window, join     the pipeline breakers
//! output                            from batches to Arrow
//! ```
//!
//! To add an operator, write its file and give it an arm in `set_up`. If it needs all of its input
//! before it gives a row, also list it in [`graph::is_breaker`].

mod aggregate;
mod decode;
mod expand;
mod expr;
mod filter;
mod graph;
mod join;
mod keys;
mod limit;
mod materialize;
mod output;
mod project;
mod recursive;
mod scan;
mod set_up;
mod sort;
mod tables;
mod union;
mod unnest;
mod values;
mod window;

pub(crate) use self::graph::Graph;
pub(crate) use self::output::{Results, schema as result_schema};
pub(crate) use self::set_up::Run;
pub(crate) use self::tables::Tables;
