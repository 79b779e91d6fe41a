//! Constructors, which check types and insert casts.

use std::sync::Arc;

use arrow_schema::DataType;
use itertools::Itertools;

use super::coerce::{Purpose, unify};
use super::{Comparison, Expr, LiteralSet, Op};
use crate::function::{Function, Signature};
use crate::{Column, Error, ErrorKind, Result, Scalar, types};

/// A list stays in the tree, where rules can read it, as long as hashing it for
/// each batch costs no more than testing that batch's rows.
const LONG_LIST: usize = 8192;

impl Expr {
    /// A node as it is given, with no cast. It is not [checked](Self::check) until a plan is.
    pub fn from_parts(op: Op, args: Vec<Self>, data_type: DataType) -> Self {
        Self { op, args, data_type }
    }

    /// A column of the input.
    pub fn column(column: &Column) -> Self {
        Self { op: Op::Column(column.id), args: Vec::new(), data_type: column.data_type.clone() }
    }

    /// A constant.
    pub fn literal(value: impl Into<Scalar>) -> Self {
        let value = match value.into() {
            null if Scalar::is_null(&null) => Scalar::null(types::normalize(null.data_type())),
            value => value,
        };
        Self { data_type: value.data_type().clone(), op: Op::Literal(value), args: Vec::new() }
    }

    /// A parameter, counted from 0. Its type is `Null` until a cast or an operation gives it one.
    pub fn parameter(index: usize) -> Self {
        Self { op: Op::Parameter(index), args: Vec::new(), data_type: DataType::Null }
    }

    /// Compares two values. A literal that the other side's type holds exactly takes that type.
    pub fn compare(comparison: Comparison, left: Self, right: Self) -> Result<Self> {
        use Comparison::*;
        let purpose = match comparison {
            Equal | NotEqual | Distinct | NotDistinct => Purpose::Equality,
            Less | LessOrEqual | Greater | GreaterOrEqual => Purpose::Order,
        };
        Ok(Self::predicate(Op::Compare(comparison), comparable(vec![left, right], purpose)?))
    }

    /// `value IN (list)`.
    pub fn in_list(value: Self, mut list: Vec<Self>) -> Result<Self> {
        if list.is_empty() {
            return Ok(Self::literal(false));
        }
        list.insert(0, value);
        let mut args = comparable(list, Purpose::Equality)?;
        let literals: Option<Vec<_>> = args[1..].iter().map(Self::as_literal).collect();
        Ok(match literals.filter(|list| list.len() > LONG_LIST).and_then(LiteralSet::new) {
            Some(set) => Self::predicate(Op::InSet(Arc::new(set)), vec![args.swap_remove(0)]),
            None => Self::predicate(Op::In, args),
        })
    }

    /// `self IS NULL`.
    pub fn is_null(self) -> Self {
        Self::predicate(Op::IsNull, vec![self])
    }

    /// `NOT self`.
    pub fn logical_not(self) -> Result<Self> {
        Ok(Self::predicate(Op::Not, vec![self.into_condition()?]))
    }

    /// The conjunction of `terms`, with nested ones flattened. That of none is true.
    pub fn and(terms: Vec<Self>) -> Result<Self> {
        Ok(Self::connect(Op::And, terms.into_iter().map(Self::into_condition).try_collect()?))
    }

    /// The disjunction of `terms`, with nested ones flattened. That of none is false.
    pub fn or(terms: Vec<Self>) -> Result<Self> {
        Ok(Self::connect(Op::Or, terms.into_iter().map(Self::into_condition).try_collect()?))
    }

    /// `CASE`, from pairs of a condition and a result.
    pub fn case(branches: Vec<(Self, Self)>, otherwise: Option<Self>) -> Result<Self> {
        let (conditions, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
        results.push(otherwise.unwrap_or_else(|| Self::literal(Scalar::null(DataType::Null))));
        let (mut results, data_type) = unify(results, Purpose::Choice)?;
        let otherwise = results.pop();
        let mut args = Vec::with_capacity(2 * results.len() + 1);
        for (condition, result) in conditions.into_iter().zip(results) {
            args.extend([condition.into_condition()?, result]);
        }
        args.extend(otherwise);
        Ok(Self { op: Op::Case, args, data_type })
    }

    /// The first of `values` that is not NULL.
    pub fn coalesce(values: Vec<Self>) -> Result<Self> {
        if values.is_empty() {
            return Err(Error::bind("coalesce needs an argument"));
        }
        let (args, data_type) = unify(values, Purpose::Choice)?;
        Ok(Self { op: Op::Coalesce, args, data_type })
    }

    /// Calls a scalar function.
    pub fn call(function: Function, args: Vec<Self>) -> Result<Self> {
        let args = args.into_iter().map(Self::fold_if_constant).collect_vec();
        let arguments = args.iter().map(Self::as_argument).collect_vec();
        let function = function.for_call(&arguments);
        let Signature { parameters, result } = function.signature(&arguments)?;
        if parameters.len() != args.len() {
            let (name, count) = (function.name(), parameters.len());
            let message = format!("{name} takes {count} arguments, not {}", args.len());
            return Err(Error::bind(message));
        }
        types::check_size(&result)?;
        let args = args.into_iter().zip(&parameters).map(|(arg, to)| arg.cast(to)).try_collect()?;
        Ok(Self { op: Op::Call(function), args, data_type: types::normalize(&result) })
    }

    /// The same value, computed once for each value of the one encoded column that it reads.
    pub fn mapped(self) -> Self {
        Self { op: Op::Mapped, data_type: self.data_type.clone(), args: vec![self] }
    }

    /// The same value, but NULL where computing it fails.
    pub fn or_null(self) -> Self {
        match self.can_fail() {
            true => Self { op: Op::Try, data_type: self.data_type.clone(), args: vec![self] },
            false => self,
        }
    }

    /// A condition that may be tested [ahead of this one's guards](Op::Early).
    pub fn early(self) -> Self {
        if self.can_fail() { Self::predicate(Op::Early, vec![self]) } else { self }
    }

    /// The same without its [`Op::Mapped`] marks.
    pub fn unmapped(mut self) -> Self {
        if self.op == Op::Mapped {
            return self.args.remove(0).unmapped();
        }
        self.args = self.args.into_iter().map(Self::unmapped).collect();
        self
    }

    fn predicate(op: Op, args: Vec<Self>) -> Self {
        Self { op, args, data_type: DataType::Boolean }
    }
}

fn comparable(exprs: Vec<Expr>, purpose: Purpose) -> Result<Vec<Expr>> {
    let (exprs, data_type) = unify(exprs, purpose)?;
    if data_type.is_null() {
        return exprs.into_iter().map(|expr| expr.cast(&DataType::Int32)).collect();
    }
    if !types::is_comparable(&data_type) {
        let message = format!("values of type {} cannot be compared", types::name(&data_type));
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(exprs)
}
