//! Typing and evaluation of expressions.

mod api;
mod budgets;
mod dates;
mod failures;
mod numeric_casts;
#[cfg(feature = "serde")]
mod serial;
mod support;
