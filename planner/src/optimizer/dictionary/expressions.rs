//! Finds the parts of an expression that matter to the rewrite.

use crate::ColumnId;
use crate::expr::{Expr, Op};
use crate::physical::codes::coded_source;

/// The columns that a subtree depends on.
#[derive(Clone, Copy, PartialEq)]
enum Reads {
    Nothing,
    One(ColumnId),
    /// Several columns, or chance.
    More,
}

/// Shows `f` each largest subtree that is deterministic and reads exactly one column.
pub(super) fn for_each_one_column_subtree(
    expr: &mut Expr,
    f: &mut impl FnMut(&mut Expr, ColumnId),
) {
    if let Reads::One(column) = visit(expr, f) {
        f(expr, column);
    }
}

fn visit(expr: &mut Expr, f: &mut impl FnMut(&mut Expr, ColumnId)) -> Reads {
    let own = match &expr.op {
        Op::Column(id) => Reads::One(*id),
        Op::Call(function) if !function.is_deterministic() => Reads::More,
        _ => Reads::Nothing,
    };
    let arguments: Vec<_> = expr.args.iter_mut().map(|arg| visit(arg, f)).collect();
    let all = arguments.iter().fold(own, |all, next| match (all, *next) {
        (Reads::Nothing, one) | (one, Reads::Nothing) => one,
        (a, b) if a == b => a,
        _ => Reads::More,
    });
    if all == Reads::More {
        for (arg, reads) in expr.args.iter_mut().zip(arguments) {
            if let Reads::One(column) = reads {
                f(arg, column);
            }
        }
    }
    all
}

/// Shows `f` each subtree that would give a column's codes to an operation that needs strings.
pub(super) fn for_each_use_as_strings(expr: &mut Expr, f: &mut impl FnMut(&mut Expr, ColumnId)) {
    let takes_codes = matches!(&expr.op, Op::Call(function) if function.runs_on_codes());
    for (position, arg) in expr.args.iter_mut().enumerate() {
        if let Some(column) = coded_source(arg).filter(|_| !(takes_codes && position == 0)) {
            f(arg, column);
        }
        for_each_use_as_strings(arg, f);
    }
}

/// Shows `f` each column that is the array of a function that runs on codes.
pub(super) fn for_each_coded_array(expr: &Expr, f: &mut impl FnMut(ColumnId)) {
    if matches!(&expr.op, Op::Call(function) if function.runs_on_codes()) {
        expr.args.first().and_then(Expr::as_column).into_iter().for_each(&mut *f);
    }
    expr.args.iter().for_each(|arg| for_each_coded_array(arg, f));
}
