//! The one shape of all built-in functions: names, a signature and a body.

use std::fmt;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use itertools::Itertools;

use super::operand::Operand;
use super::scalar::{Argument, ScalarFunction, Signature};
use crate::{Error, ErrorKind, Result, types};

/// A built-in function. Unless it says otherwise, it is deterministic and cannot fail.
#[derive(Clone, Copy)]
pub(crate) struct Builtin {
    /// The name, and then the aliases.
    pub(super) names: &'static [&'static str],
    signature: fn(&[Argument]) -> Option<Signature>,
    pub(super) body: Body,
    check: fn(&[Argument]) -> Result<()>,
    can_fail: fn(&[Argument]) -> bool,
    is_deterministic: bool,
    pub(super) runs_on_codes: bool,
    /// The function that this one stands for when its first argument is an array.
    pub(super) for_arrays: Option<&'static Self>,
}

#[derive(Clone, Copy)]
pub(super) enum Body {
    Plain(fn(&[Operand], usize) -> Result<ArrayRef>),
    /// Makes an instance for one call in a query, which keeps something from batch to batch.
    Stateful(fn(Builtin) -> Arc<dyn ScalarFunction>),
}

impl Builtin {
    pub(super) const fn new(
        names: &'static [&'static str],
        signature: fn(&[Argument]) -> Option<Signature>,
        body: fn(&[Operand], usize) -> Result<ArrayRef>,
    ) -> Self {
        Self::with_body(names, signature, Body::Plain(body))
    }

    /// A function whose instances compute its results, and say when they cannot fail.
    pub(super) const fn stateful(
        names: &'static [&'static str],
        signature: fn(&[Argument]) -> Option<Signature>,
        instance: fn(Self) -> Arc<dyn ScalarFunction>,
    ) -> Self {
        Self::with_body(names, signature, Body::Stateful(instance)).fallible()
    }

    const fn with_body(
        names: &'static [&'static str],
        signature: fn(&[Argument]) -> Option<Signature>,
        body: Body,
    ) -> Self {
        Self {
            names,
            signature,
            body,
            check: |_| Ok(()),
            can_fail: |_| false,
            is_deterministic: true,
            runs_on_codes: false,
            for_arrays: None,
        }
    }

    /// Adds a test of arguments that fit the signature, for what types alone do not say.
    pub(super) const fn checked_by(self, check: fn(&[Argument]) -> Result<()>) -> Self {
        Self { check, ..self }
    }

    pub(super) const fn fallible(self) -> Self {
        self.fallible_if(|_| true)
    }

    pub(super) const fn fallible_if(self, can_fail: fn(&[Argument]) -> bool) -> Self {
        Self { can_fail, ..self }
    }

    pub(super) const fn volatile(self) -> Self {
        Self { is_deterministic: false, ..self }
    }

    pub(super) const fn on_codes(self) -> Self {
        Self { runs_on_codes: true, ..self }
    }

    pub(super) const fn or_for_arrays(self, other: &'static Self) -> Self {
        Self { for_arrays: Some(other), ..self }
    }
}

/// The signature of a function that takes `required` and then any leading part of `optional`.
/// Any integer stands for a `BIGINT`.
pub(super) fn takes(
    arguments: &[Argument],
    required: &[DataType],
    optional: &[DataType],
    result: DataType,
) -> Option<Signature> {
    let parameters = required.iter().chain(optional).take(arguments.len()).cloned().collect_vec();
    let fits = |(argument, parameter): (&Argument, &DataType)| {
        argument.data_type == parameter
            || argument.data_type.is_null()
            || (argument.data_type.is_integer() && *parameter == DataType::Int64)
    };
    let counts_match = arguments.len() >= required.len() && arguments.len() == parameters.len();
    (counts_match && arguments.iter().zip(&parameters).all(fits))
        .then(|| Signature::new(parameters, result))
}

impl ScalarFunction for Builtin {
    fn name(&self) -> &str {
        self.names[0]
    }

    fn signature(&self, arguments: &[Argument]) -> Result<Signature> {
        let signature = (self.signature)(arguments).ok_or_else(|| {
            let types = arguments.iter().map(|argument| types::name(argument.data_type)).join(", ");
            Error::new(ErrorKind::Bind, format!("{} does not take ({types})", self.name()))
        })?;
        (self.check)(arguments)?;
        Ok(signature)
    }

    fn is_deterministic(&self) -> bool {
        self.is_deterministic
    }

    fn can_fail(&self, arguments: &[Argument]) -> bool {
        (self.can_fail)(arguments)
    }

    fn call(&self, arguments: &[Operand], rows: usize) -> Result<ArrayRef> {
        match self.body {
            Body::Plain(body) => body(arguments, rows),
            Body::Stateful(instance) => instance(*self).call(arguments, rows),
        }
    }
}

impl fmt::Debug for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
