//! Scalar and aggregate functions.
//!
//! A built-in scalar function is one entry in the `FUNCTIONS` list of its family's file. One that
//! SQL reaches only through an operator is in `OPERATORS` instead.

mod aggregate;
mod array;
pub(crate) mod array_combine;
pub(crate) mod bits;
mod builtin;
pub(crate) mod bytes;
mod characters;
pub(crate) mod compose;
mod date_make;
mod date_part;
mod date_span;
mod date_text;
mod description;
pub(crate) mod like;
pub(crate) mod math;
mod memo;
pub(crate) mod number;
mod operand;
pub(crate) mod order;
pub(crate) mod parts;
mod printf;
mod regexp;
mod round;
mod scalar;
pub(crate) mod series;
mod substring;
pub(crate) mod temporal;
mod text;
pub(crate) mod typing;
mod unresolved;

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

pub use aggregate::{AggregateFunction, AggregateSignature};
use arrow_array::ArrayRef;
use arrow_schema::DataType;
pub(crate) use builtin::Builtin;
use builtin::Instance;
pub use description::Description;
pub use operand::Operand;
pub use scalar::{Argument, ScalarFunction, Signature};
pub use series::Series;
use unresolved::Unresolved;

use crate::call::Call;
use crate::{Error, ErrorKind, Result, types};

/// Each file's functions, under their heading in the manual.
const FAMILIES: &[(&str, &[Builtin])] = &[
    ("Numbers", number::FUNCTIONS),
    ("Numbers", round::FUNCTIONS),
    ("Numbers", math::FUNCTIONS),
    ("Numbers", bits::FUNCTIONS),
    ("Strings", text::FUNCTIONS),
    ("Strings", substring::FUNCTIONS),
    ("Strings", compose::FUNCTIONS),
    ("Strings", characters::FUNCTIONS),
    ("Strings", printf::FUNCTIONS),
    ("Regular expressions", regexp::FUNCTIONS),
    ("Bytes and hashes", bytes::FUNCTIONS),
    ("Dates and times", date_part::FUNCTIONS),
    ("Dates and times", date_make::FUNCTIONS),
    ("Dates and times", temporal::FUNCTIONS),
    ("Dates and times", date_span::FUNCTIONS),
    ("Dates and times", date_text::FUNCTIONS),
    ("Arrays", array::FUNCTIONS),
    ("Arrays", array_combine::FUNCTIONS),
    ("Arrays", series::FUNCTIONS),
    ("Structs and maps", parts::FUNCTIONS),
    ("Any type", order::FUNCTIONS),
    ("Any type", typing::FUNCTIONS),
];

const OPERATORS: &[Builtin] = &[
    number::ROW_COUNT,
    array::SORT_AS_TOLD,
    array_combine::CONCAT_OPERATOR,
    bits::AND,
    bits::NOT,
    bits::OR,
    bits::SHIFT_LEFT,
    bits::SHIFT_RIGHT,
    bytes::CONCAT_OPERATOR,
    characters::SLICE,
    order::SORT_KEY,
    parts::STRUCT,
    temporal::DIVIDE,
    typing::TRY_CAST,
    compose::CONCAT_OPERATOR,
    like::ILIKE,
    like::LIKE,
    number::DIVIDE,
    number::INTEGER_DIVIDE,
    number::NEGATE,
    temporal::MULTIPLY,
    temporal::SUBTRACT,
];

/// A shared [`ScalarFunction`]. A built-in one equals itself, and any other only its clones.
#[derive(Clone, Debug)]
pub struct Function(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Builtin(Instance),
    Other(Arc<dyn ScalarFunction>),
    Unresolved(Unresolved),
}

impl Function {
    /// Shares a function.
    pub fn new(function: impl ScalarFunction + 'static) -> Self {
        Self(Kind::Other(Arc::new(function)))
    }

    pub(crate) fn of(builtin: &'static Builtin) -> Self {
        Self(Kind::Builtin(Instance::new(builtin)))
    }

    /// The built-in function with this name or alias, in any letter case.
    pub fn builtin(name: &str) -> Option<Self> {
        let is_it = |candidate: &&str| candidate.eq_ignore_ascii_case(name);
        builtins().find(|builtin| builtin.names.iter().any(is_it)).map(Self::of)
    }

    /// The built-in function with this name that SQL has only as an operator, such as `like`.
    pub fn operator(name: &str) -> Option<Self> {
        OPERATORS.iter().find(|builtin| builtin.names.contains(&name)).map(Self::of)
    }

    /// A host's function of which only this is known, as in a deserialized plan. A session looks it up
    /// in its own database before it runs a physical plan.
    pub fn unresolved(name: &str, is_deterministic: bool) -> Self {
        Self(Kind::Unresolved(Unresolved { name: name.into(), is_deterministic }))
    }

    /// Whether it has a body, and is not just [a name](Self::unresolved).
    pub fn is_resolved(&self) -> bool {
        !matches!(self.0, Kind::Unresolved(_))
    }

    /// The names and aliases of all built-in functions.
    pub fn builtin_names() -> impl Iterator<Item = &'static str> {
        builtins().flat_map(|builtin| builtin.names).copied()
    }

    /// Every built-in function, with those of one topic together.
    pub fn descriptions() -> impl Iterator<Item = Description> {
        FAMILIES.iter().flat_map(|(topic, family)| {
            family.iter().map(|it| Description::new(topic, it.names, it.about.0, it.about.1))
        })
    }

    /// Whether it also takes a `List<Int32>` of sorted dictionary codes in place of an array of
    /// strings. Some built-in functions do, since they only order, compare or move the elements of
    /// their first argument, and only test any string argument for equality with them.
    pub fn runs_on_codes(&self) -> bool {
        self.as_builtin().is_some_and(|builtin| builtin.runs_on_codes)
    }

    /// Whether it is sigla's own, and not a host's.
    pub fn is_builtin(&self) -> bool {
        self.as_builtin().is_some()
    }

    pub(crate) fn steps(&self, args: &[Argument], result: &DataType) -> Option<crate::expr::Steps> {
        (self.as_builtin()?.steps)(args, result)
    }

    pub(crate) fn is_daily(&self, args: &[Argument]) -> bool {
        self.as_builtin().is_some_and(|builtin| (builtin.is_daily)(args))
    }

    pub(crate) fn is(&self, builtin: &Builtin) -> bool {
        self.as_builtin().is_some_and(|own| own.names == builtin.names)
    }

    fn as_builtin(&self) -> Option<&'static Builtin> {
        match &self.0 {
            Kind::Builtin(instance) => Some(instance.builtin),
            Kind::Other(_) | Kind::Unresolved(_) => None,
        }
    }

    /// The function that serves one call, with these arguments.
    pub(crate) fn for_call(self, arguments: &[Argument]) -> Self {
        let Some(builtin) = self.as_builtin() else { return self };
        let other = builtin.stands_for.filter(|(applies, _)| applies(arguments));
        Self::of(other.map_or(builtin, |(_, other)| other))
    }

    /// Runs its body.
    pub(crate) fn run(&self, call: &Call) -> Result<ArrayRef> {
        match &self.0 {
            Kind::Builtin(instance) => instance.run(call),
            _ => self.checked_call(call.args, call.rows, call.result),
        }
    }

    /// Holds a host's function to its signature, on which all that reads its results relies.
    pub(crate) fn checked_call(
        &self,
        args: &[Operand],
        rows: usize,
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        let results = self.call(args, rows)?;
        let (name, len, given) =
            (self.name(), results.len(), types::normalize(results.data_type()));
        if (len, &given) == (rows, data_type) {
            return types::cast(&results, data_type);
        }
        let (given, wanted) = (types::name(&given), types::name(data_type));
        let message = format!("function {name} gave {len} of {given}, not {rows} of {wanted}");
        Err(Error::new(ErrorKind::Value, message))
    }
}

fn builtins() -> impl Iterator<Item = &'static Builtin> {
    FAMILIES.iter().flat_map(|(_, family)| *family)
}

impl Deref for Function {
    type Target = dyn ScalarFunction;

    fn deref(&self) -> &Self::Target {
        match &self.0 {
            Kind::Builtin(instance) => instance,
            Kind::Other(function) => &**function,
            Kind::Unresolved(function) => function,
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Kind::Other(a), Kind::Other(b)) => Arc::ptr_eq(a, b),
            (Kind::Builtin(a), Kind::Builtin(b)) => a.builtin.names == b.builtin.names,
            (Kind::Unresolved(a), Kind::Unresolved(b)) => a == b,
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
