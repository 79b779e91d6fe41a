//! Runs a physical plan: pipelines of a source, operators and a sink, on one thread or many.

mod context;

pub(crate) use context::{Context, Tables, Threads};
