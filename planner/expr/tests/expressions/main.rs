//! Typing and evaluation of expressions.

mod api;
mod numeric_casts;
