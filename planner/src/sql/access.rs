//! Binds what follows a dot or stands in brackets: fields, elements and slices.

use arrow_schema::DataType;
use sqlparser::ast::{AccessExpr, Expr as Sql, Ident, Subscript};

use super::block::Block;
use super::expr::{call_builtin, call_operator};
use super::place::Located;
use super::syntax::refuse;
use crate::expr::Expr;
use crate::{Error, Result};

impl Block<'_, '_> {
    /// `t.a`, `s.a` or `t.s.a.b`. A table's name comes before a struct's.
    pub(super) fn path(&mut self, names: &[&Ident]) -> Result<Expr> {
        let _levels =
            names.iter().skip(2).map(|_| self.binder.descend()).collect::<Result<Vec<_>>>()?;
        let (value, fields) = match names {
            [] => return Err(Error::bind("a name is empty")),
            [name] => (self.name(name)?, &[][..]),
            [first, second, rest @ ..] => match self.resolve(Some(first), second) {
                Ok(value) => (value, rest),
                Err(unknown) => match self.resolve(None, first) {
                    Ok(value) if matches!(value.data_type, DataType::Struct(_)) => {
                        (value, &names[1..])
                    }
                    _ => return Err(unknown),
                },
            },
        };
        fields.iter().try_fold(value, |value, name| field(value, name))
    }

    /// A column or an alias, or else a keyword such as `current_date`.
    pub(super) fn name(&mut self, name: &Ident) -> Result<Expr> {
        self.resolve(None, name).or_else(|unknown| {
            let is_bare = name.quote_style.is_none();
            is_bare.then(|| self.clock_keyword(&name.value)).flatten().unwrap_or(Err(unknown))
        })
    }

    /// `tags[1]`, `t.tags[1:2]` and `f(x).a`.
    pub(super) fn access(&mut self, root: &Sql, steps: &[AccessExpr]) -> Result<Expr> {
        // Each step puts the root one level deeper.
        let _levels = steps.iter().map(|_| self.binder.descend()).collect::<Result<Vec<_>>>()?;
        let (mut value, steps) = match root {
            Sql::Identifier(first) => {
                let dotted = steps.iter().map_while(|step| match step {
                    AccessExpr::Dot(Sql::Identifier(name)) => Some(name),
                    _ => None,
                });
                let names: Vec<_> = [first].into_iter().chain(dotted).collect();
                (self.path(&names).at(root)?, &steps[names.len() - 1..])
            }
            _ => (self.expr(root)?, steps),
        };
        for step in steps {
            value = match step {
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    element(value, self.expr(index)?)?
                }
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride }) => {
                    refuse([(stride.is_some(), "a slice with a step")])?;
                    let mut bound = |bound: &Option<Sql>, end: i32| {
                        bound.as_ref().map_or(Ok(Expr::literal(end)), |bound| self.expr(bound))
                    };
                    let is_text = value.data_type == DataType::Utf8View;
                    let arguments = vec![value, bound(lower_bound, 1)?, bound(upper_bound, -1)?];
                    match is_text {
                        true => call_operator("string_slice", arguments)?,
                        false => call_builtin("array_slice", arguments)?,
                    }
                }
                AccessExpr::Dot(Sql::Identifier(name)) => field(value, name)?,
                AccessExpr::Dot(_) => return Err(Error::unsupported("a method after a dot")),
            };
        }
        Ok(value)
    }
}

pub(super) fn field(value: Expr, name: &Ident) -> Result<Expr> {
    call_builtin("struct_extract", vec![value, Expr::literal(name.value.as_str())]).at(name)
}

fn element(value: Expr, index: Expr) -> Result<Expr> {
    match value.data_type {
        DataType::Struct(_) => call_builtin("struct_extract", vec![value, index]),
        DataType::Map(..) => call_builtin("map_extract_value", vec![value, index]),
        DataType::Utf8View => call_builtin("substr", vec![value, index, Expr::literal(1)]),
        _ => call_builtin("array_extract", vec![value, index]),
    }
}
