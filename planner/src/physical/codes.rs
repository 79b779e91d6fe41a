//! Which expressions can give codes instead of strings.

use crate::ColumnId;
use crate::expr::{Expr, Op};
use crate::types::holds_strings;

/// The expressions that `expr` takes its value from: the results of a `CASE` or a `coalesce`, to
/// any depth, or else itself. If each is mapped or a literal, the whole can give codes of the merge
/// of their dictionaries.
pub(crate) fn choices(expr: &Expr) -> Vec<&Expr> {
    let own = expr.args.iter().enumerate().filter(|(at, _)| is_choice(expr, *at));
    let all: Vec<_> = own.flat_map(|(_, arg)| choices(arg)).collect();
    if all.is_empty() { vec![expr] } else { all }
}

/// Whether the argument at `position` is one that `expr` may give as it is.
pub(crate) fn is_choice(expr: &Expr, position: usize) -> bool {
    match expr.op {
        Op::Case => position % 2 == 1 || position + 1 == expr.args.len(),
        _ => expr.op == Op::Coalesce,
    }
}

/// Whether `expr` makes a dictionary of its own.
pub(crate) fn derives_codes(expr: &Expr) -> bool {
    choices(expr).iter().all(|choice| matches!(choice.op, Op::Mapped | Op::Literal(_)))
}

/// The column whose codes `expr` gives if that column is encoded: `expr` is the column itself, or
/// picks among its elements with functions that run on codes.
pub(crate) fn coded_source(expr: &Expr) -> Option<ColumnId> {
    match (&expr.op, expr.args.first()) {
        (Op::Column(id), _) => Some(*id),
        (Op::Call(function), Some(array))
            if function.runs_on_codes() && holds_strings(&expr.data_type) =>
        {
            coded_source(array)
        }
        _ => None,
    }
}
