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
use arrow_array::ArrayRef;
use arrow_schema::DataType;
use builtin::Builtin;
pub use operand::Operand;
#[doc(hidden)]
pub use output::{MAX_BATCH_BYTES, MAX_STRING_BYTES};
pub use scalar::{Argument, ScalarFunction};

use crate::{Error, ErrorKind, Result, types};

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

/// A shared [`ScalarFunction`]. A built-in one equals itself, and any other only its clones.
#[derive(Clone, Debug)]
pub struct Function(Body);

#[derive(Clone, Debug)]
enum Body {
    Builtin(&'static Builtin),
    Other(Arc<dyn ScalarFunction>),
}

impl Function {
    /// Shares a function.
    pub fn new(function: impl ScalarFunction + 'static) -> Self {
        Self(Body::Other(Arc::new(function)))
    }

    pub(crate) fn of(builtin: &'static Builtin) -> Self {
        Self(Body::Builtin(builtin))
    }

    /// The built-in function with this name or alias, in any letter case.
    pub fn builtin(name: &str) -> Option<Self> {
        let is_it = |candidate: &&str| candidate.eq_ignore_ascii_case(name);
        builtins().find(|builtin| builtin.names.iter().any(is_it)).map(Self::of)
    }

    /// The names and aliases of all built-in functions.
    #[doc(hidden)]
    pub fn builtin_names() -> impl Iterator<Item = &'static str> {
        builtins().flat_map(|builtin| builtin.names).copied()
    }

    /// Holds a host's function to its signature, on which all that reads its results relies.
    pub(crate) fn check_results(
        &self,
        results: &ArrayRef,
        rows: usize,
        data_type: &DataType,
    ) -> Result<()> {
        if matches!(self.0, Body::Builtin(_))
            || (results.len(), results.data_type()) == (rows, data_type)
        {
            return Ok(());
        }
        let (name, len) = (self.name(), results.len());
        let (given, wanted) = (types::name(results.data_type()), types::name(data_type));
        let message = format!("function {name} gave {len} of {given}, not {rows} of {wanted}");
        Err(Error::new(ErrorKind::Value, message))
    }
}

/// Whether SQL already gives a meaning to a call of this name, which is in lower case.
#[doc(hidden)]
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
        match &self.0 {
            Body::Builtin(builtin) => *builtin,
            Body::Other(other) => &**other,
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Body::Builtin(a), Body::Builtin(b)) => a.names == b.names,
            (Body::Other(a), Body::Other(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}
