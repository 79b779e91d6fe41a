//! Scalar and aggregate functions.
//!
//! A built-in scalar function is one entry in the `FUNCTIONS` list of its family's file.

mod aggregate;
mod array;
mod builtin;
mod compose;
mod date_part;
mod like;
pub(crate) mod number;
mod operand;
mod output;
mod regexp;
mod round;
mod scalar;
mod substring;
pub(crate) mod temporal;
mod text;

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

pub use aggregate::AggregateFunction;
use builtin::Builtin;
pub use operand::Operand;
pub use output::{MAX_BATCH_BYTES, MAX_STRING_BYTES};
pub use scalar::{Argument, ScalarFunction};

const FAMILIES: &[&[Builtin]] = &[
    array::FUNCTIONS,
    compose::FUNCTIONS,
    date_part::FUNCTIONS,
    like::FUNCTIONS,
    number::FUNCTIONS,
    regexp::FUNCTIONS,
    round::FUNCTIONS,
    substring::FUNCTIONS,
    temporal::FUNCTIONS,
    text::FUNCTIONS,
];

/// A shared [`ScalarFunction`]. Two are equal if their names are.
#[derive(Clone, Debug)]
pub struct Function(Arc<dyn ScalarFunction>);

impl Function {
    /// Shares a function.
    pub fn new(function: impl ScalarFunction + 'static) -> Self {
        Self(Arc::new(function))
    }

    /// The built-in function with this name or alias, in any letter case.
    pub fn builtin(name: &str) -> Option<Self> {
        let is_it = |candidate: &&str| candidate.eq_ignore_ascii_case(name);
        builtins().find(|builtin| builtin.names.iter().any(is_it)).copied().map(Self::new)
    }

    /// The names and aliases of all built-in functions.
    pub fn builtin_names() -> impl Iterator<Item = &'static str> {
        builtins().flat_map(|builtin| builtin.names).copied()
    }
}

/// Whether SQL already gives a meaning to a call of this name, which is in lower case.
pub fn is_reserved(name: &str) -> bool {
    Function::builtin_names().chain(other_names()).any(|reserved| reserved == name)
}

/// The aggregates, and the calls that the binder itself gives a meaning.
pub(crate) fn other_names() -> impl Iterator<Item = &'static str> {
    let special_forms =
        ["approx_count_distinct", "coalesce", "dict_merge", "if", "ifnull", "nullif", "unnest"];
    AggregateFunction::names().chain(special_forms)
}

fn builtins() -> impl Iterator<Item = &'static Builtin> {
    FAMILIES.iter().copied().flatten()
}

impl Deref for Function {
    type Target = dyn ScalarFunction;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}
