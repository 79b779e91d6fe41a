//! Small questions about sqlparser's trees.

use sqlparser::ast::{
    self, BinaryOperator, DateTimeField, Ident, ObjectName, ObjectNamePart, TrimWhereField,
};

use super::place::Located;
use crate::{Error, Result};

/// Refuses the first of these clauses that is present.
pub(super) fn refuse<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    match clauses.iter().find(|(present, _)| *present) {
        Some((_, clause)) => Err(Error::unsupported(clause)),
        None => Ok(()),
    }
}

/// The name of a table, a column or a function, which has no schema before it.
pub(super) fn simple_name(name: &ObjectName) -> Result<&Ident> {
    match &name.0[..] {
        [ObjectNamePart::Identifier(name)] => Ok(name),
        _ => Err(Error::unsupported("a name with a schema or another prefix")).at(name),
    }
}

pub(super) fn without_parentheses(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

/// The operands of a chain of one operator, in their written order, found without recursion.
pub(super) fn chain<'a>(expr: &'a ast::Expr, operator: &BinaryOperator) -> Vec<&'a ast::Expr> {
    let (mut operands, mut later) = (Vec::new(), Vec::new());
    let mut next = Some(expr);
    while let Some(expr) = next {
        next = match without_parentheses(expr) {
            ast::Expr::BinaryOp { left, op, right } if op == operator => {
                later.push(&**right);
                Some(left)
            }
            operand => {
                operands.push(operand);
                later.pop()
            }
        };
    }
    operands
}

pub(super) fn field_name(field: &DateTimeField) -> String {
    match field {
        DateTimeField::Custom(name) => name.value.clone(),
        keyword => keyword.to_string(),
    }
}

pub(super) fn trim_name(side: &Option<TrimWhereField>) -> &'static str {
    match side {
        Some(TrimWhereField::Leading) => "ltrim",
        Some(TrimWhereField::Trailing) => "rtrim",
        Some(TrimWhereField::Both) | None => "trim",
    }
}
