//! Expressions.
//!
//! An operation becomes sigla's own only where the two mean the same. Any other deterministic
//! expression is evaluated by DataFusion's code, as a function in the sigla plan. So it keeps its
//! meaning, and on an encoded column it still runs once for each value of the dictionary.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Operator, Volatility};
use datafusion::physical_expr::expressions::{
    self as host, BinaryExpr, CaseExpr, CastExpr, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    Literal, NegativeExpr, NotExpr, TryCastExpr,
};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef, ScalarFunctionExpr};
use itertools::Itertools;
use sigla::Value;
use sigla::planner::Column;
use sigla::planner::expr::{Arithmetic, Comparison, Expr};

use super::function::Functions;
use crate::types::{held_as, orders_alike, to_scalar};

/// Whatever is nested deeper is left to DataFusion's code, which keeps the plan within sigla's
/// limit and the translation within the stack.
const MAX_DEPTH: usize = 64;

/// The columns that an expression may read, as each engine knows them.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub schema: &'a Schema,
    pub columns: &'a [Column],
    pub functions: &'a Functions,
}

impl Scope<'_> {
    pub fn translate(self, expr: &PhysicalExprRef) -> Option<Expr> {
        Walk { scope: self, depth: 0 }.translate(expr)
    }

    /// Has DataFusion evaluate the whole of `expr`.
    fn delegate(self, expr: &PhysicalExprRef, data_type: DataType) -> Option<Expr> {
        if expr.exists(|node| Ok(!is_pure(node.as_ref()))).ok()? {
            return None;
        }
        let read =
            collect_columns(expr).iter().map(host::Column::index).sorted().dedup().collect_vec();
        let renumbered = Arc::clone(expr).transform(|node| {
            Ok(match node.downcast_ref::<host::Column>() {
                Some(column) => {
                    let index = read.partition_point(|&index| index < column.index());
                    Transformed::yes(Arc::new(host::Column::new(column.name(), index)) as _)
                }
                None => Transformed::no(node),
            })
        });
        // A dictionary is mapped together with NULL, whether or not a row holds one.
        let fields = read.iter().map(|&index| self.schema.field(index).clone().with_nullable(true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let function = self.functions.evaluating(renumbered.ok()?.data, schema, data_type, None);
        Expr::call(function, read.iter().map(|&it| Expr::column(&self.columns[it])).collect()).ok()
    }
}

/// Whether this node's value is known to depend on its arguments alone.
fn is_pure(node: &dyn PhysicalExpr) -> bool {
    if let Some(call) = node.downcast_ref::<ScalarFunctionExpr>() {
        return call.fun().signature().volatility != Volatility::Volatile;
    }
    node.is::<host::Column>()
        || node.is::<Literal>()
        || node.is::<BinaryExpr>()
        || node.is::<CaseExpr>()
        || node.is::<CastExpr>()
        || node.is::<InListExpr>()
        || node.is::<IsNotNullExpr>()
        || node.is::<IsNullExpr>()
        || node.is::<LikeExpr>()
        || node.is::<NegativeExpr>()
        || node.is::<NotExpr>()
        || node.is::<ScalarSubqueryExpr>()
        || node.is::<TryCastExpr>()
}

/// A comparison of two values that both engines order alike.
pub(super) fn compare(comparison: Comparison, left: Expr, right: Expr) -> Option<Expr> {
    let is_alike = left.data_type == right.data_type && orders_alike(&left.data_type);
    is_alike.then(|| Expr::compare(comparison, left, right).ok())?
}

#[derive(Clone, Copy)]
struct Walk<'a> {
    scope: Scope<'a>,
    depth: usize,
}

impl Walk<'_> {
    fn translate(self, expr: &PhysicalExprRef) -> Option<Expr> {
        let data_type = held_as(&expr.data_type(self.scope.schema).ok()?)?;
        let below = Self { depth: self.depth + 1, ..self };
        (self.depth < MAX_DEPTH)
            .then(|| below.native(expr.as_ref(), &data_type))
            .flatten()
            .filter(|native| native.data_type == data_type)
            .or_else(|| self.scope.delegate(expr, data_type))
    }

    fn native(self, node: &dyn PhysicalExpr, data_type: &DataType) -> Option<Expr> {
        if let Some(column) = node.downcast_ref::<host::Column>() {
            self.scope.columns.get(column.index()).map(Expr::column)
        } else if let Some(literal) = node.downcast_ref::<Literal>() {
            to_scalar(literal.value()).map(Expr::literal)
        } else if let Some(binary) = node.downcast_ref::<BinaryExpr>() {
            self.binary(binary, data_type)
        } else if let Some(cast) = node.downcast_ref::<CastExpr>() {
            widen(self.translate(cast.expr())?, data_type)
        } else if let Some(not) = node.downcast_ref::<NotExpr>() {
            self.translate(not.arg())?.logical_not().ok()
        } else if let Some(test) = node.downcast_ref::<IsNullExpr>() {
            self.is_null(test.arg())
        } else if let Some(test) = node.downcast_ref::<IsNotNullExpr>() {
            self.is_null(test.arg())?.logical_not().ok()
        } else if let Some(list) = node.downcast_ref::<InListExpr>() {
            negate_if(list.negated(), self.in_list(list)?)
        } else if let Some(like) = node.downcast_ref::<LikeExpr>() {
            negate_if(like.negated(), self.like(like)?)
        } else {
            self.case(node.downcast_ref()?)
        }
    }

    fn binary(self, node: &BinaryExpr, data_type: &DataType) -> Option<Expr> {
        let sides = || self.translate(node.left()).zip(self.translate(node.right()));
        let compared = |comparison| sides().and_then(|(a, b)| compare(comparison, a, b));
        let computed = |operation| self.arithmetic(node, operation, sides()?, data_type);
        match node.op() {
            Operator::And => Expr::and(self.terms(node)?).ok(),
            Operator::Or => Expr::or(self.terms(node)?).ok(),
            Operator::Eq => compared(Comparison::Equal),
            Operator::NotEq => compared(Comparison::NotEqual),
            Operator::Lt => compared(Comparison::Less),
            Operator::LtEq => compared(Comparison::LessOrEqual),
            Operator::Gt => compared(Comparison::Greater),
            Operator::GtEq => compared(Comparison::GreaterOrEqual),
            Operator::IsDistinctFrom => compared(Comparison::Distinct),
            Operator::IsNotDistinctFrom => compared(Comparison::NotDistinct),
            Operator::Plus => computed(Arithmetic::Add),
            Operator::Minus => computed(Arithmetic::Subtract),
            Operator::Multiply => computed(Arithmetic::Multiply),
            _ => None,
        }
    }

    /// On overflow sigla fails, where DataFusion lets an integer wrap around and a decimal use all of
    /// its 128 bits. So unless the types rule one out, the operator is a function of DataFusion's,
    /// which sigla calls only for the batches whose bounds do not.
    fn arithmetic(
        self,
        node: &BinaryExpr,
        operation: Arithmetic,
        sides: (Expr, Expr),
        to: &DataType,
    ) -> Option<Expr> {
        let exact = exact_arithmetic(operation, sides, to)?;
        if !exact.can_fail() {
            return Some(exact);
        }
        let (mut fields, mut columns) = (Vec::new(), Vec::<PhysicalExprRef>::new());
        for (name, side) in ["a", "b"].into_iter().zip(&exact.args) {
            columns.push(Arc::new(host::Column::new(name, fields.len())));
            fields.push(Field::new(name, side.data_type.clone(), true));
        }
        let operator = Arc::new(node.clone()).with_new_children(columns).ok()?;
        let (schema, functions) = (Arc::new(Schema::new(fields)), self.scope.functions);
        let function = functions.evaluating(operator, schema, to.clone(), Some(operation));
        Expr::call(function, exact.args).ok()
    }

    /// The terms of a chain of one operator, in their written order.
    fn terms(self, chain: &BinaryExpr) -> Option<Vec<Expr>> {
        let (mut pending, mut terms) = (vec![chain.right(), chain.left()], Vec::new());
        while let Some(term) = pending.pop() {
            match term.downcast_ref::<BinaryExpr>() {
                Some(link) if link.op() == chain.op() => {
                    pending.extend([link.right(), link.left()])
                }
                _ => terms.push(self.translate(term)?),
            }
        }
        Some(terms)
    }

    fn is_null(self, value: &PhysicalExprRef) -> Option<Expr> {
        self.translate(value).filter(|value| !value.data_type.is_nested()).map(Expr::is_null)
    }

    fn in_list(self, node: &InListExpr) -> Option<Expr> {
        let value = self.translate(node.expr()).filter(|value| orders_alike(&value.data_type))?;
        let item = |item| self.translate(item).filter(|item| item.data_type == value.data_type);
        let list = node.list().iter().map(item).collect::<Option<Vec<_>>>()?;
        (!list.is_empty()).then(|| Expr::in_list(value, list).ok())?
    }

    /// The engines differ in how they fold case, and in whether a backslash escapes.
    fn like(self, node: &LikeExpr) -> Option<Expr> {
        let (text, pattern) = (self.translate(node.expr())?, self.translate(node.pattern())?);
        let Value::String(written) = pattern.as_literal()?.value() else { return None };
        if node.case_insensitive() || written.contains('\\') {
            return None;
        }
        text.like(pattern, None).ok()
    }

    fn case(self, node: &CaseExpr) -> Option<Expr> {
        let optional = |expr: Option<_>| expr.map_or(Some(None), |it| self.translate(it).map(Some));
        let (operand, otherwise) = (optional(node.expr())?, optional(node.else_expr())?);
        let branches = node.when_then_expr().iter().map(|(when, then)| {
            let when = match &operand {
                Some(operand) => compare(Comparison::Equal, operand.clone(), self.translate(when)?),
                None => self.translate(when),
            };
            when.zip(self.translate(then))
        });
        Expr::case(branches.collect::<Option<_>>()?, otherwise).ok()
    }
}

fn negate_if(is_negated: bool, condition: Expr) -> Option<Expr> {
    if is_negated { condition.logical_not().ok() } else { Some(condition) }
}

/// The digits after the point of an exact number.
fn scale(data_type: &DataType) -> Option<i8> {
    match data_type {
        DataType::Decimal128(_, scale) => Some(*scale),
        other => other.is_integer().then_some(0),
    }
}

/// A cast that only changes a layout, or that keeps every digit of every exact number.
fn widen(value: Expr, to: &DataType) -> Option<Expr> {
    if value.data_type == *to || (value.data_type.is_integer() && *to == DataType::Float64) {
        return value.cast(to).ok();
    }
    let keeps_places = scale(&value.data_type)? <= scale(to)?;
    value.cast(to).ok().filter(|cast| keeps_places && !cast.can_fail())
}

/// How many digits a decimal has before its point.
fn whole_digits(data_type: &DataType) -> Option<i16> {
    let DataType::Decimal128(precision, scale) = *data_type else { return None };
    Some(i16::from(precision) - i16::from(scale))
}

/// Arithmetic whose result is the same in both engines, unless it overflows.
fn exact_arithmetic(
    operation: Arithmetic,
    (left, right): (Expr, Expr),
    to: &DataType,
) -> Option<Expr> {
    let sides = [&left.data_type, &right.data_type];
    if to.is_integer() && sides == [to, to] {
        return Expr::arithmetic(operation, left, right).ok();
    }
    if !sides.into_iter().chain([to]).all(DataType::is_decimal) {
        return None;
    }
    let digits = sides.map(whole_digits);
    // The engines give a result the same scale, and only differ in how many digits they allow it.
    let mut result = Expr::arithmetic(operation, left, right).ok()?;
    let own_type = std::mem::replace(&mut result.data_type, to.clone());
    // A side that is brought to the other's scale could overflow by itself.
    let sides_fit = result.args.iter().map(|side| whole_digits(&side.data_type)).eq(digits);
    (sides_fit && scale(&own_type) == scale(to)).then_some(result)
}
