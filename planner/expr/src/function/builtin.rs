//! The one shape of all built-in functions: names, a signature and a body.

use std::fmt;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use itertools::Itertools;

use super::memo::Memo;
use super::operand::Operand;
use super::scalar::{Argument, ScalarFunction, Signature};
use crate::call::Call;
use crate::expr::Steps;
use crate::{Error, Result, Scalar, types};

/// A built-in function. Unless it says otherwise, it is deterministic and cannot fail.
#[derive(Clone, Copy)]
pub(crate) struct Builtin {
    /// The name, and then the aliases.
    pub(super) names: &'static [&'static str],
    /// The parameters and the summary of its [`Description`](super::Description).
    pub(super) about: (&'static str, &'static str),
    signature: fn(&[Argument]) -> Option<Signature>,
    body: Body,
    check: fn(&[Argument]) -> Result<()>,
    can_fail: fn(&[Argument]) -> bool,
    is_deterministic: bool,
    pub(super) runs_on_codes: bool,
    /// See [`Expr::as_steps`](crate::expr::Expr::as_steps). It is also given the result's type.
    pub(super) steps: fn(&[Argument], &DataType) -> Option<Steps>,
    /// Whether it gives the same for all timestamps of one day.
    pub(super) is_daily: Test,
    /// The function that this one stands for when its arguments pass a test.
    pub(super) stands_for: Option<(Test, &'static Self)>,
}

type Test = fn(&[Argument]) -> bool;

#[derive(Clone, Copy)]
enum Body {
    Plain(fn(&Call) -> Result<ArrayRef>),
    /// One that keeps something from batch to batch, and says with that whether it can fail.
    Stateful(fn(&Call, &Memo) -> Result<ArrayRef>, fn(&[Argument], &Memo) -> bool),
}

/// A built-in function, with the state of one call in a query.
#[derive(Clone)]
pub(super) struct Instance {
    pub builtin: &'static Builtin,
    memo: Arc<Memo>,
}

impl Builtin {
    pub(super) const fn new(
        names: &'static [&'static str],
        signature: fn(&[Argument]) -> Option<Signature>,
        body: fn(&Call) -> Result<ArrayRef>,
    ) -> Self {
        Self::with_body(names, signature, Body::Plain(body))
    }

    /// A function that prepares something dear from its arguments, and keeps it in a [`Memo`].
    pub(super) const fn stateful(
        names: &'static [&'static str],
        signature: fn(&[Argument]) -> Option<Signature>,
        body: fn(&Call, &Memo) -> Result<ArrayRef>,
        can_fail: fn(&[Argument], &Memo) -> bool,
    ) -> Self {
        Self::with_body(names, signature, Body::Stateful(body, can_fail))
    }

    const fn with_body(
        names: &'static [&'static str],
        signature: fn(&[Argument]) -> Option<Signature>,
        body: Body,
    ) -> Self {
        Self {
            names,
            about: ("", ""),
            signature,
            body,
            check: |_| Ok(()),
            can_fail: |_| false,
            is_deterministic: true,
            runs_on_codes: false,
            steps: |_, _| None,
            is_daily: |_| false,
            stands_for: None,
        }
    }

    /// Says what the manual shows of it.
    pub(super) const fn about(self, parameters: &'static str, summary: &'static str) -> Self {
        Self { about: (parameters, summary), ..self }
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

    pub(super) const fn in_steps(self, steps: fn(&[Argument], &DataType) -> Option<Steps>) -> Self {
        Self { steps, ..self }
    }

    pub(super) const fn daily_if(self, is_daily: Test) -> Self {
        Self { is_daily, ..self }
    }

    pub(super) const fn or_for_arrays(self, other: &'static Self) -> Self {
        self.or_if(
            |args| args.first().is_some_and(|it| types::element_type(it.data_type).is_some()),
            other,
        )
    }

    pub(super) const fn or_if(self, applies: Test, other: &'static Self) -> Self {
        Self { stands_for: Some((applies, other)), ..self }
    }
}

/// The signature of a function that takes `required` and then any leading part of `optional`.
/// Any integer stands for a `BIGINT`, any number for a `DOUBLE`, and any date or timestamp for a
/// `TIMESTAMP`. A string literal may spell a `TIMESTAMP` or a `BLOB`.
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
            || (types::is_number(argument.data_type) && *parameter == DataType::Float64)
            || (types::is_date_or_timestamp(argument.data_type) && *parameter == types::TIMESTAMP)
            || (argument.as_str().is_some() && [types::TIMESTAMP, types::BLOB].contains(parameter))
    };
    let counts_match = arguments.len() >= required.len() && arguments.len() == parameters.len();
    (counts_match && arguments.iter().zip(&parameters).all(fits))
        .then(|| Signature::new(parameters, result))
}

impl Instance {
    pub fn new(builtin: &'static Builtin) -> Self {
        Self { builtin, memo: Arc::default() }
    }

    pub fn run(&self, call: &Call) -> Result<ArrayRef> {
        match self.builtin.body {
            Body::Plain(body) => body(call),
            Body::Stateful(body, _) => body(call, &self.memo),
        }
    }

    fn refuses(&self, arguments: &[Argument]) -> Error {
        let types = arguments.iter().map(|argument| types::name(argument.data_type)).join(", ");
        Error::bind(format!("{} does not take ({types})", self.name()))
    }
}

impl ScalarFunction for Instance {
    fn name(&self) -> &str {
        self.builtin.names[0]
    }

    fn signature(&self, arguments: &[Argument]) -> Result<Signature> {
        let signature =
            (self.builtin.signature)(arguments).ok_or_else(|| self.refuses(arguments))?;
        (self.builtin.check)(arguments)?;
        Ok(signature)
    }

    fn is_deterministic(&self) -> bool {
        self.builtin.is_deterministic
    }

    fn can_fail(&self, arguments: &[Argument]) -> bool {
        match self.builtin.body {
            Body::Plain(_) => (self.builtin.can_fail)(arguments),
            Body::Stateful(_, can_fail) => can_fail(arguments, &self.memo),
        }
    }

    /// For a host that calls the function itself, outside any expression.
    fn call(&self, operands: &[Operand], rows: usize) -> Result<ArrayRef> {
        let literal = |it: &Operand| it.is_constant().then(|| Scalar::from_array(it.values(), 0));
        let literals: Vec<_> = operands.iter().map(|it| literal(it).transpose()).try_collect()?;
        let arguments = operands.iter().zip(&literals).map(|(operand, literal)| Argument {
            data_type: operand.data_type(),
            literal: literal.as_ref(),
        });
        let arguments = arguments.collect_vec();
        let Signature { parameters, result } = self.signature(&arguments)?;
        if !parameters.iter().eq(operands.iter().map(Operand::data_type)) {
            return Err(self.refuses(&arguments));
        }
        self.run(&Call::new(operands, rows, &result))
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
