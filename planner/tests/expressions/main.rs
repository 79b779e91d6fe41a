//! Expressions as SQL writes them.

mod answers;
mod hosts;
