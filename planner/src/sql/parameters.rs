//! Finds the types that a plan gives to its parameters.

use arrow_schema::DataType;

use crate::Statement;
use crate::expr::{Expr, Op};
use crate::logical::LogicalPlan;

/// The type of each of `count` parameters, where all its uses agree on one.
pub(super) fn infer(statement: &Statement, count: usize) -> Vec<Option<DataType>> {
    let mut types = vec![None; count];
    if let Some(plan) = statement.plan().filter(|_| count > 0) {
        visit_plan(plan, &mut types);
    }
    types.into_iter().map(|found| found.filter(|found| *found != DataType::Null)).collect()
}

fn visit_plan(plan: &LogicalPlan, types: &mut [Option<DataType>]) {
    plan.expressions().into_iter().for_each(|expr| visit(expr, types));
    plan.inputs().for_each(|input| visit_plan(input, types));
}

/// Uses that disagree leave `Null`, as an untyped use does.
fn visit(expr: &Expr, types: &mut [Option<DataType>]) {
    if let Op::Parameter(index) = expr.op {
        let agreed = types[index].get_or_insert_with(|| expr.data_type.clone());
        if *agreed != expr.data_type {
            *agreed = DataType::Null;
        }
    }
    expr.args.iter().for_each(|argument| visit(argument, types));
}
