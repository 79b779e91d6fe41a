//! Computes once what the expressions of a node repeat, in a projection below it.
//!
//! A part is shared only if some use of it is evaluated for every row anyway. So no error appears, and
//! no work is added. One that reads a single column with few values is left alone, since it is looked
//! up and not computed.

use std::cell::LazyCell;
use std::mem;

use hashbrown::HashMap;

use crate::Column;
use crate::expr::{Expr, Op};
use crate::logical::{LogicalPlan, passed_on};
use crate::optimizer::context::Context;
use crate::optimizer::estimate::Estimate;
use crate::optimizer::predicate::{conjuncts, filtered};

/// A larger part is not shared whole, which keeps the hashing linear.
const MAX_SIZE: usize = 64;
/// How many projections may be stacked, for the parts that shared parts have in common.
const MAX_LEVELS: usize = 4;
/// Up to this many values of a column are mapped.
const FEW_VALUES: f64 = 65_536.0;

/// The repeated parts, each with its column once it has one.
type Repeats = HashMap<Expr, Option<Column>>;

pub(super) fn compute_once(plan: LogicalPlan, context: &Context) -> LogicalPlan {
    plan.transform(&mut |node| match node {
        LogicalPlan::Project { input, columns } => project(*input, columns, MAX_LEVELS, context),
        LogicalPlan::Scan(_) | LogicalPlan::Filter { .. } => filter(node, context),
        other => other,
    })
}

fn project(
    mut input: LogicalPlan,
    mut columns: Vec<(Column, Expr)>,
    levels: usize,
    context: &Context,
) -> LogicalPlan {
    let mut repeats =
        repeats(columns.iter().map(|(_, expr)| expr), |_| levels > 0, &input, context);
    if !repeats.is_empty() {
        let mut below: Vec<_> = input.columns().iter().map(passed_on).collect();
        columns.iter_mut().for_each(|(_, expr)| share(expr, &mut repeats, &mut below, context));
        input = project(input, below, levels - 1, context);
    }
    LogicalPlan::Project { input: Box::new(input), columns }
}

/// A predicate is not evaluated for every row, and a scan reads no column that it can avoid. So only
/// calls that cannot fail are shared, after the predicates that have no part in them.
fn filter(mut node: LogicalPlan, context: &Context) -> LogicalPlan {
    let is_costly = |part: &Expr| matches!(part.op, Op::Call(_)) && !part.can_fail();
    let mut repeats =
        repeats(node.expressions().into_iter().flat_map(conjuncts), is_costly, &node, context);
    if repeats.is_empty() {
        return node;
    }
    let waits = |it: &mut Expr| {
        !it.is_movable()
            || it.any(&mut |part| part.size() <= MAX_SIZE && repeats.contains_key(part))
    };
    let mut late: Vec<_>;
    match &mut node {
        LogicalPlan::Scan(scan) => late = scan.predicates.extract_if(.., waits).collect(),
        LogicalPlan::Filter { input, predicate } => {
            let mut first = conjuncts(predicate).to_vec();
            late = first.extract_if(.., waits).collect();
            node = filtered(input.take(), first);
        }
        _ => return node,
    }
    let mut below = Vec::new();
    late.iter_mut().for_each(|expr| share(expr, &mut repeats, &mut below, context));
    filtered(node.extend(below), late)
}

/// The parts of `exprs` that are worth sharing. They read the columns of `source`.
fn repeats<'a>(
    exprs: impl Iterator<Item = &'a Expr>,
    suits: impl Fn(&Expr) -> bool,
    source: &LogicalPlan,
    context: &Context,
) -> Repeats {
    let mut uses = HashMap::new();
    exprs.for_each(|expr| _ = count(expr, true, &mut uses));
    let estimate = LazyCell::new(|| Estimate::of(source, context));
    let is_looked_up =
        |part: &Expr| part.only_column().is_some_and(|id| estimate.values(id) <= FEW_VALUES);
    let repeated =
        uses.into_iter().filter(|(_, (count, is_sure))| *count > 1 && *is_sure).map(|it| it.0);
    let worthwhile =
        repeated.filter(|it| !it.is_column_free() && it.is_deterministic() && suits(it));
    worthwhile.filter(|it| !is_looked_up(it)).map(|it| (it.clone(), None)).collect()
}

/// Notes how often each part is used, and whether some use is sure to be evaluated. Gives the size.
fn count<'a>(expr: &'a Expr, is_sure: bool, uses: &mut HashMap<&'a Expr, (usize, bool)>) -> usize {
    let sure_args = match expr.op {
        Op::Try | Op::Early => return MAX_SIZE + 1,
        Op::Case | Op::Coalesce | Op::And | Op::Or => 1,
        _ => usize::MAX,
    };
    let args = expr.args.iter().enumerate();
    let size = 1 + args.map(|(at, arg)| count(arg, is_sure && at < sure_args, uses)).sum::<usize>();
    if (2..=MAX_SIZE).contains(&size) {
        let (count, was_sure) = uses.entry(expr).or_default();
        (*count, *was_sure) = (*count + 1, *was_sure || is_sure);
    }
    size
}

/// Makes `expr` read a column of `below` for each of the largest repeated parts.
fn share(
    expr: &mut Expr,
    repeats: &mut Repeats,
    below: &mut Vec<(Column, Expr)>,
    context: &Context,
) {
    let mut left = MAX_SIZE;
    let is_large = expr.any(&mut |_| left.checked_sub(1).map(|rest| left = rest).is_none());
    match (!is_large).then(|| repeats.get_mut(expr)).flatten() {
        Some(Some(column)) => *expr = Expr::column(column),
        Some(column) => {
            let column = column.insert(context.new_column("common", expr.data_type.clone()));
            below.push((column.clone(), mem::replace(expr, Expr::column(column))));
        }
        None => expr.args.iter_mut().for_each(|arg| share(arg, repeats, below, context)),
    }
}
