//! Binds operators and the other forms of expression that have a syntax of their own.

use arrow_schema::DataType;
use sqlparser::ast::{
    self, BinaryOperator, CaseWhen, CastKind, CeilFloorKind, DateTimeField, Expr as Sql, InTarget,
    UnaryOperator,
};

use super::block::Block;
use super::data_type::data_type;
use super::literal::{digits, null, number};
use super::place::Located;
use super::row::comparison;
use super::syntax::{chain, field_name, refuse, trim_name};
use crate::expr::{Arithmetic, Comparison, Expr};
use crate::function::Function;
use crate::{Error, Result, types};

impl Block<'_, '_> {
    pub(super) fn expr(&mut self, expr: &Sql) -> Result<Expr> {
        let _level = self.binder.descend().at(expr)?;
        self.expr_without_place(expr).at(expr)
    }

    pub(super) fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Sql>,
    ) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn optional(&mut self, expr: Option<&Sql>) -> Result<Option<Expr>> {
        expr.map(|expr| self.expr(expr)).transpose()
    }

    pub(super) fn condition(&mut self, expr: &Sql) -> Result<Expr> {
        self.expr(expr)?.cast(&DataType::Boolean).at(expr)
    }

    fn expr_without_place(&mut self, expr: &Sql) -> Result<Expr> {
        match expr {
            Sql::Identifier(name) => self.name(name),
            Sql::CompoundIdentifier(names) => self.path(&names.iter().collect::<Vec<_>>()),
            Sql::Value(value) => self.literal(&value.value),
            Sql::TypedString(ast::TypedString {
                data_type: target,
                value,
                uses_odbc_syntax: _,
            }) => self.literal(&value.value)?.cast(&data_type(target)?),
            Sql::Interval(interval) => self.interval(interval),
            Sql::Nested(inner) => self.expr(inner),
            Sql::UnaryOp { op, expr } => self.unary(op, expr),
            Sql::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let operands = chain(expr, op).into_iter().map(|operand| self.condition(operand));
                let operands = operands.collect::<Result<_>>()?;
                if *op == BinaryOperator::And { Expr::and(operands) } else { Expr::or(operands) }
            }
            Sql::BinaryOp { left, op, right } => self.binary(left, op, right),
            Sql::Cast { kind, expr, data_type: target, format } => {
                refuse([(format.is_some(), "FORMAT in a CAST")])?;
                match kind {
                    CastKind::Cast | CastKind::DoubleColon => {
                        self.expr(expr)?.cast(&data_type(target)?)
                    }
                    CastKind::TryCast => self.expr(expr)?.try_cast(&data_type(target)?),
                    CastKind::SafeCast => Err(Error::unsupported("SAFE_CAST")),
                }
            }
            Sql::Case { case_token: _, end_token: _, operand, conditions, else_result } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Sql::Function(function) => self.function(function),
            Sql::Subquery(query) => self.scalar_subquery(query),
            Sql::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            _ => self.predicate(expr),
        }
    }

    fn predicate(&mut self, expr: &Sql) -> Result<Expr> {
        let (positive, negated) = match expr {
            Sql::IsNull(value) | Sql::IsUnknown(value) => (self.expr(value)?.is_null(), false),
            Sql::IsNotNull(value) | Sql::IsNotUnknown(value) => (self.expr(value)?.is_null(), true),
            Sql::IsTrue(value) => (self.is(value, true)?, false),
            Sql::IsNotTrue(value) => (self.is(value, true)?, true),
            Sql::IsFalse(value) => (self.is(value, false)?, false),
            Sql::IsNotFalse(value) => (self.is(value, false)?, true),
            Sql::IsDistinctFrom(a, b) => (self.compare(Comparison::Distinct, a, b)?, false),
            Sql::IsNotDistinctFrom(a, b) => (self.compare(Comparison::NotDistinct, a, b)?, false),
            Sql::Between { expr, negated, low, high } => (self.between(expr, low, high)?, *negated),
            Sql::Exists { subquery, negated } => (self.exists(subquery)?, *negated),
            Sql::In { expr, target: InTarget::List(list), negated, global: false } => {
                (self.holds_in_list(expr, Comparison::Equal, list)?, *negated)
            }
            Sql::AnyOp { left, compare_op, right, is_some: _ } => {
                (self.any(left, compare_op, right)?, false)
            }
            Sql::AllOp { left, compare_op, right } => (self.all(left, compare_op, right)?, false),
            Sql::In { expr, target: InTarget::Subquery(query), negated, global: false } => {
                (self.in_subquery(expr, query)?, *negated)
            }
            Sql::Like { negated, any: false, expr, pattern, escape_char } => (
                self.expr(expr)?
                    .like(self.expr(pattern)?, self.optional(escape_char.as_deref())?)?,
                *negated,
            ),
            Sql::ILike { negated, any: false, expr, pattern, escape_char } => (
                self.expr(expr)?
                    .ilike(self.expr(pattern)?, self.optional(escape_char.as_deref())?)?,
                *negated,
            ),
            Sql::In { expr, target: InTarget::Unnest(within), negated, global: false } => {
                (self.call("contains", [within, expr])?, *negated)
            }
            Sql::SimilarTo { negated, expr, pattern, escape_char: None } => {
                (self.call("regexp_full_match", [expr, pattern])?, *negated)
            }
            _ => return self.keyword_function(expr),
        };
        if negated { Expr::logical_not(positive) } else { Ok(positive) }
    }

    /// The functions whose arguments are set apart by keywords or brackets.
    fn keyword_function(&mut self, expr: &Sql) -> Result<Expr> {
        const WHOLE: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        match expr {
            Sql::Extract { field, syntax: _, expr } => {
                let field = Expr::literal(field_name(field).to_lowercase().as_str());
                let arguments = vec![field, self.expr(expr)?];
                call_builtin("date_part", arguments)
            }
            Sql::Ceil { expr, field } if *field == WHOLE => self.call("ceil", [expr]),
            Sql::Floor { expr, field } if *field == WHOLE => self.call("floor", [expr]),
            Sql::Position { expr, r#in } => self.call("strpos", [r#in, expr]),
            Sql::Substring { expr, substring_from, substring_for, special: _, shorthand: _ } => {
                let mut arguments =
                    self.exprs([expr].into_iter().chain(substring_from).map(|e| &**e))?;
                if let Some(length) = substring_for {
                    arguments.resize(2, Expr::literal(1));
                    arguments.push(self.expr(length)?);
                }
                call_builtin("substr", arguments)
            }
            Sql::Trim { trim_where, trim_what, expr, trim_characters } => {
                let characters =
                    trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                let arguments = self.exprs([&**expr].into_iter().chain(characters))?;
                call_builtin(trim_name(trim_where), arguments)
            }
            Sql::AtTimeZone { timestamp, time_zone } => {
                self.call("timezone", [time_zone, timestamp])
            }
            Sql::Dictionary(fields) => {
                let values = self.exprs(fields.iter().map(|field| &*field.value))?;
                Expr::structure(fields.iter().map(|field| &*field.key.value).zip(values))
            }
            Sql::Array(ast::Array { elem, named: _ }) => {
                let elements = self.exprs(elem)?;
                // Only a literal can take its type from the values around it.
                let has_type = elements.iter().any(|element| !element.data_type.is_null());
                call_builtin("array_value", elements)
                    .map(|it| if has_type { it } else { it.fold() })
            }
            other => Err(Error::unsupported(unsupported_form(other))),
        }
    }

    fn call<'e>(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = &'e Box<Sql>>,
    ) -> Result<Expr> {
        let arguments = self.exprs(arguments.into_iter().map(|argument| &**argument))?;
        call_builtin(name, arguments)
    }

    fn is(&mut self, value: &Sql, truth: bool) -> Result<Expr> {
        Expr::compare(Comparison::NotDistinct, self.condition(value)?, Expr::literal(truth))
    }

    fn unary(&mut self, operator: &UnaryOperator, operand: &Sql) -> Result<Expr> {
        match (operator, digits(operand)) {
            (UnaryOperator::Not, _) => Expr::logical_not(self.condition(operand)?),
            (UnaryOperator::Minus, Some(digits)) => {
                Ok(Expr::literal(number(&format!("-{digits}"))?))
            }
            (UnaryOperator::Minus, None) => self.expr(operand)?.negate(),
            (UnaryOperator::BitwiseNot, _) => {
                call_operator("bitwise_not", vec![self.expr(operand)?])
            }
            (UnaryOperator::Plus, _) => match self.expr(operand)? {
                number if number.data_type.is_numeric() || number.data_type.is_null() => Ok(number),
                other => Err(Error::bind(format!(
                    "a leading + takes a number, not {}",
                    types::name(&other.data_type)
                ))),
            },
            (other, _) => Err(Error::unsupported(format!("the operator {other}"))),
        }
    }

    fn binary(&mut self, left: &Sql, operator: &BinaryOperator, right: &Sql) -> Result<Expr> {
        refuse([(*operator == BinaryOperator::Arrow, "the operator -> of lambdas and JSON")])?;
        if let Some(comparison) = comparison(operator) {
            return self.compare(comparison, left, right);
        }
        let (left, right) = (self.expr(left)?, self.expr(right)?);
        match operator {
            BinaryOperator::Plus => Expr::arithmetic(Arithmetic::Add, left, right),
            BinaryOperator::Minus => Expr::arithmetic(Arithmetic::Subtract, left, right),
            BinaryOperator::Multiply => Expr::arithmetic(Arithmetic::Multiply, left, right),
            BinaryOperator::Divide => left.divide(right),
            BinaryOperator::DuckIntegerDivide => left.integer_divide(right),
            BinaryOperator::Modulo => left.modulo(right),
            BinaryOperator::StringConcat => left.concat(right),
            BinaryOperator::PGExp => call_builtin("pow", vec![left, right]),
            BinaryOperator::BitwiseAnd => call_operator("bitwise_and", vec![left, right]),
            BinaryOperator::BitwiseOr => call_operator("bitwise_or", vec![left, right]),
            BinaryOperator::PGBitwiseShiftLeft => call_operator("shift_left", vec![left, right]),
            BinaryOperator::PGBitwiseShiftRight => call_operator("shift_right", vec![left, right]),
            BinaryOperator::AtArrow => call_builtin("list_has_all", vec![left, right]),
            BinaryOperator::ArrowAt => call_builtin("list_has_all", vec![right, left]),
            BinaryOperator::PGOverlap => call_builtin("list_has_any", vec![left, right]),
            BinaryOperator::PGStartsWith => call_builtin("starts_with", vec![left, right]),
            BinaryOperator::PGRegexMatch => call_builtin("regexp_matches", vec![left, right]),
            BinaryOperator::PGRegexNotMatch => {
                call_builtin("regexp_matches", vec![left, right])?.logical_not()
            }
            other => Err(Error::unsupported(format!("the operator {other}"))),
        }
    }

    fn case(
        &mut self,
        operand: Option<&Sql>,
        arms: &[CaseWhen],
        otherwise: Option<&Sql>,
    ) -> Result<Expr> {
        let operand = self.optional(operand)?;
        let mut branches = Vec::with_capacity(arms.len());
        for CaseWhen { condition, result } in arms {
            let test = match &operand {
                Some(operand) => {
                    let operand = self.binder.clone_to_recompute(operand)?;
                    Expr::compare(Comparison::Equal, operand, self.expr(condition)?)
                        .at(condition)?
                }
                None => self.condition(condition)?,
            };
            branches.push((test, self.expr(result)?));
        }
        Expr::case(branches, self.optional(otherwise)?)
    }

    /// NULL where `value` equals `other`.
    pub(super) fn null_if(&self, value: Expr, other: Expr) -> Result<Expr> {
        let equal =
            Expr::compare(Comparison::Equal, self.binder.clone_to_recompute(&value)?, other)?;
        Expr::case(vec![(equal, null())], Some(value))
    }
}

/// Syntax means the built-in function, even if a host's has taken its name.
pub(super) fn call_builtin(name: &str, arguments: Vec<Expr>) -> Result<Expr> {
    Expr::call(Function::builtin(name).ok_or_else(|| Error::unsupported(name))?, arguments)
}

pub(super) fn call_operator(name: &str, arguments: Vec<Expr>) -> Result<Expr> {
    Expr::call(Function::operator(name).ok_or_else(|| Error::unsupported(name))?, arguments)
}

fn unsupported_form(expr: &Sql) -> &'static str {
    match expr {
        Sql::Like { .. } | Sql::ILike { .. } => "LIKE ANY",
        Sql::In { .. } => "IN with neither a list nor a subquery",
        Sql::SimilarTo { .. } => "SIMILAR TO with ESCAPE",
        Sql::RLike { .. } => "RLIKE or REGEXP",
        Sql::Collate { .. } => "COLLATE",
        Sql::Convert { .. } => "CONVERT",
        Sql::Overlay { .. } => "OVERLAY",
        Sql::Ceil { .. } | Sql::Floor { .. } => "ceil or floor with a second argument",
        Sql::GroupingSets(_) => "GROUPING SETS",
        Sql::Cube(_) => "CUBE",
        Sql::Rollup(_) => "ROLLUP",
        Sql::Tuple(_) => "a row value such as (a, b) outside a comparison",
        Sql::Struct { .. } | Sql::Map(_) => "a STRUCT or MAP value in this form",
        Sql::JsonAccess { .. } | Sql::IsJson { .. } => "JSON",
        Sql::Wildcard(_) | Sql::QualifiedWildcard(..) => "* inside an expression",
        _ => "this form of expression",
    }
}
