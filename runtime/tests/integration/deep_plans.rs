//! The deepest physical plans that pass the check run on a thread's usual stack.

use itertools::Itertools;
use sigla::planner::expr::{Expr, Op};
use sigla::planner::function::Function;
use sigla::planner::logical::{JoinKind, Limit};
use sigla::planner::physical::{Join, Operator, PhysicalPlan, Sort};
use sigla::{Database, ErrorKind};

/// Without optimization, a frame is several times as large.
const STACK_BYTES: usize = if cfg!(debug_assertions) { 16 << 20 } else { 2 << 20 };

/// The plan after as many calls of `deepen` as the check allows.
fn deepest(plan: PhysicalPlan, deepen: impl Fn(PhysicalPlan) -> PhysicalPlan) -> PhysicalPlan {
    let deepened = |times| (0..times).fold(plan.clone(), |plan, _| deepen(plan));
    let times = (0..800).collect_vec().partition_point(|times| deepened(*times).check().is_ok());
    assert_eq!(deepened(times).check().unwrap_err().kind(), ErrorKind::Limit);
    deepened(times - 1)
}

fn on_top(operator: Operator, inputs: Vec<PhysicalPlan>) -> PhysicalPlan {
    let output = inputs[0].output.clone();
    PhysicalPlan::new(operator, inputs, output, 1.0)
}

/// `AND` and `OR` in turn, each with a term that decides nothing.
fn connected(inner: Expr) -> Expr {
    let holds = std::iter::successors(Some(&inner), |it| it.args.last())
        .find(|it| !matches!(it.op, Op::And | Op::Or));
    let holds = holds.unwrap().clone();
    match inner.op {
        Op::And => Expr::or(vec![holds.logical_not().unwrap(), inner]).unwrap(),
        _ => Expr::and(vec![holds, inner]).unwrap(),
    }
}

fn deep_expressions_under_deep_plans() {
    let mut session = Database::builder().threads(1).build().unwrap().session();
    session.execute("CREATE TABLE t AS SELECT * FROM (VALUES (1, 'x'), (2, 'y')) v(n, s)").unwrap();
    let one_row = session.plan("SELECT 1", &[]).unwrap().inputs.pop().unwrap();
    let lower = |it| Expr::call(Function::builtin("lower").unwrap(), vec![it]).unwrap();
    let join = Operator::Join(Join::new(JoinKind::Inner, Vec::new()));
    type Wrap<'a, T> = &'a dyn Fn(T) -> T;
    let cases: [(_, Wrap<Expr>, Wrap<PhysicalPlan>); _] = [
        ("SELECT repeat(s, n) FROM t", &lower, &|it| on_top(Operator::Union, vec![it])),
        ("SELECT n::VARCHAR FROM t", &lower, &|it| {
            on_top(Operator::Limit(Limit::default()), vec![it])
        }),
        ("SELECT repeat(s, n) > 'a' FROM t", &connected, &|it| {
            on_top(Operator::Sort(Sort::new(Vec::new())), vec![it])
        }),
        ("SELECT n FROM t WHERE length(s) <= n", &connected, &|it| {
            on_top(join.clone(), vec![it, one_row.clone()])
        }),
        ("SELECT n FROM t WHERE n > 0", &connected, &|it: PhysicalPlan| {
            let output = it.output.clone();
            PhysicalPlan::new(join.clone(), vec![one_row.clone(), it], output, 1.0)
        }),
    ];
    for (query, wrap, raise) in cases {
        let plan = deepest(session.plan(query, &[]).unwrap(), |mut plan| {
            let mut node = &mut plan;
            while node.operator.expressions().is_empty() {
                node = &mut node.inputs[0];
            }
            let expr = node.operator.expressions_mut().remove(0);
            *expr = wrap(std::mem::replace(expr, Expr::literal(0)));
            plan
        });
        let plan = deepest(plan, raise);
        assert!(plan.describe().len() > 500);
        let rows =
            session.stream_physical(plan, Vec::new()).unwrap().map(|it| it.unwrap().num_rows());
        assert_eq!(rows.sum::<usize>(), 2, "{query}");
    }
}

#[test]
fn the_deepest_plans_run() {
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    thread.spawn(deep_expressions_under_deep_plans).unwrap().join().unwrap();
}
