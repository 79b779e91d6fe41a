//! SQL text and the plan builder, up to the logical tree.

mod builder;
mod errors;
mod limits;
mod names;
mod queries;
mod scripts;
mod statements;
mod support;
