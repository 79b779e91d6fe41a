//! The plan check refuses a sound plan after one wrong change.

use arrow_schema::DataType;
use sigla_planner::expr::{Expr, Op};
use sigla_planner::logical::JoinKind;
use sigla_planner::physical::{Operator, PhysicalPlan};
use sigla_planner::{ColumnId, ErrorKind};

use crate::catalog::Mock;

/// Applies `change` to the highest node for which it says so, and expects `message`.
fn assert_refused(query: &str, message: &str, change: impl Fn(&mut PhysicalPlan) -> Option<()>) {
    fn apply(plan: &mut PhysicalPlan, change: &dyn Fn(&mut PhysicalPlan) -> Option<()>) -> bool {
        change(plan).is_some() || plan.inputs.iter_mut().any(|input| apply(input, change))
    }
    let mut plan = Mock::shop().plan(query);
    assert!(apply(&mut plan, &change));
    let error = plan.check().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidPlan);
    assert!(error.to_string().contains(message), "{error}");
}

#[test]
fn codes_of_two_dictionaries_are_not_compared() {
    let query = "SELECT DISTINCT city, town FROM sales JOIN stores ON store = s_id AND city < town";
    assert_refused(query, "is read as strings", |node| {
        let Operator::Join(join) = &mut node.operator else { return None };
        join.residual[0].args.iter_mut().for_each(|mapped| *mapped = mapped.args.remove(0));
        Some(())
    });
}

#[test]
fn a_mapped_expression_reads_one_encoded_column() {
    let query = "SELECT concat(mode, note) FROM (SELECT DISTINCT mode, note FROM sales) t";
    assert_refused(query, "exactly one column", |node| {
        let Operator::Project(all) = &mut node.operator else { return None };
        all[0].args = vec![all[0].clone()];
        all[0].op = Op::Mapped;
        Some(())
    });
    assert_refused(query, "not an encoded string", |node| {
        let Operator::Project(all) = &mut node.operator else { return None };
        all[0].args[0].args[0] = all[0].args[1].clone();
        Some(())
    });
}

#[test]
fn codes_and_strings_are_not_united() {
    let query = "SELECT city FROM sales UNION SELECT town FROM stores";
    assert_refused(query, "union of codes and strings", |node| {
        (node.operator == Operator::Union).then(|| node.inputs[1].output[0].dictionary = None)
    });
}

#[test]
fn an_output_says_whether_it_is_encoded() {
    assert_refused("SELECT DISTINCT mode, city FROM sales", "is given as strings", |node| {
        node.output[0].dictionary.take().map(drop)
    });
}

#[test]
fn columns_and_inputs_must_be_there() {
    assert_refused("SELECT id FROM sales ORDER BY qty", "no input gives", |node| {
        let Operator::Sort(sort) = &mut node.operator else { return None };
        sort.keys[0].column = ColumnId(999);
        Some(())
    });
    assert_refused("SELECT id FROM sales ORDER BY qty", "0 inputs", |node| {
        node.inputs.pop().map(drop)
    });
}

#[test]
fn every_expression_has_the_arguments_that_it_needs() {
    let query = "SELECT CASE WHEN id > 1 AND note IS NULL THEN length(note) + id END FROM sales";
    /// The node that a walk in pre-order reaches after `steps`.
    fn nth<'a>(expr: &'a mut Expr, steps: &mut usize) -> Option<&'a mut Expr> {
        let Some(left) = steps.checked_sub(1) else { return Some(expr) };
        *steps = left;
        expr.args.iter_mut().find_map(|arg| nth(arg, steps))
    }
    let changes: [fn(&mut Expr); 2] =
        [|expr| expr.args.push(Expr::literal("surplus")), |expr| expr.data_type = DataType::Date32];
    for (position, change) in (0..10).flat_map(|position| changes.map(|change| (position, change)))
    {
        assert_refused(query, "invalid plan", |node| {
            let Operator::Project(all) = &mut node.operator else { return None };
            nth(&mut all[0], &mut position.clone()).map(change)
        });
    }
}

#[test]
fn scans_aggregates_and_predicates_keep_their_types() {
    let query = "SELECT sum(id) FROM sales WHERE id > 3";
    assert_refused(query, "its aggregate does not give", |node| {
        let Operator::Aggregate(aggregation) = &mut node.operator else { return None };
        aggregation.aggregates[0].arguments.clear();
        Some(())
    });
    assert_refused(query, "is not in its table", |node| {
        let Operator::Scan(scan) = &mut node.operator else { return None };
        scan.columns[0].1 = scan.table.schema.index_of("note").ok()?;
        Some(())
    });
    assert_refused(query, "not BOOLEAN", |node| {
        let Operator::Scan(scan) = &mut node.operator else { return None };
        scan.predicates.push(Expr::literal(1));
        Some(())
    });
}

#[test]
fn a_mark_join_and_a_limit_keep_their_forms() {
    let query = "SELECT s_id FROM stores WHERE s_id NOT IN (SELECT store FROM sales) LIMIT 3";
    assert_refused(query, "is a join's mark, but not BOOLEAN", |node| {
        let Operator::Join(join) = &mut node.operator else { return None };
        let JoinKind::In(mark) = &mut join.kind else { return None };
        mark.data_type = DataType::Int32;
        Some(())
    });
    assert_refused(query, "takes one key", |node| {
        let Operator::Join(join) = &mut node.operator else { return None };
        join.keys.pop().map(drop)
    });
    assert_refused(query, "a limit is not BIGINT", |node| {
        let Operator::Limit(limit) = &mut node.operator else { return None };
        limit.count.replace(Expr::literal("3")).map(drop)
    });
}
