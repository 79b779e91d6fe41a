//! Typing and evaluation of expressions.

mod answers;
mod api;
mod hosts;
mod numeric_casts;
