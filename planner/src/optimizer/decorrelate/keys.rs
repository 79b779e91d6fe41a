//! A struct or a map cannot be a key of a domain. What the right side takes of one, such as a
//! field, is computed on the left instead.

use super::Join;
use crate::expr::Expr;
use crate::optimizer::context::Context;
use crate::{Column, ColumnSet, types};

pub(super) fn make_comparable(mut join: Join, context: &Context) -> Join {
    let columns = join.left.columns();
    let opaque = columns.iter().filter(|column| !types::is_comparable(&column.data_type));
    let opaque: ColumnSet = opaque.map(|column| column.id).collect();
    if opaque.is_empty() {
        return join;
    }
    let mut parts = Vec::new();
    join.right = join.right.transform(&mut |mut node| {
        node.for_each_expression(|expr| take_parts(expr, &opaque, &mut parts, context));
        node
    });
    Join { left: join.left.extend(parts), ..join }
}

/// Replaces the smallest comparable expressions of `opaque` columns by new ones.
fn take_parts(
    expr: &mut Expr,
    opaque: &ColumnSet,
    parts: &mut Vec<(Column, Expr)>,
    context: &Context,
) {
    expr.args.iter_mut().for_each(|argument| take_parts(argument, opaque, parts, context));
    let is_part = !expr.is_column_free() && expr.reads_only(&|id| opaque.contains(&id));
    if is_part && types::is_comparable(&expr.data_type) && expr.is_movable() {
        let column = context.new_column("part", expr.data_type.clone());
        parts.push((column.clone(), std::mem::replace(expr, Expr::column(&column))));
    }
}
