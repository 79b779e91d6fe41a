//! Logical plans that a host has built or changed.

use std::sync::Arc;

use arrow_array::Int64Array;
use arrow_schema::DataType::Int64;
use sigla::planner::builder::PlanBuilder;
use sigla::planner::expr::Expr;
use sigla::planner::function::Function;
use sigla::planner::logical::LogicalPlan;
use sigla::{Database, HostFunction};

use crate::support::{assert_fails, batch, create, integers, rows_text};

fn one_number() -> Database {
    let database = Database::new().unwrap();
    create(&database, &[], vec![batch([("n", integers([5]))])]);
    database
}

#[test]
fn a_plan_that_was_spoilt_is_refused() {
    let (database, builder) = (one_number(), PlanBuilder::new());
    let scan = builder.scan(database.table("t").unwrap());
    let predicate = Expr::is_null(scan.column("n").unwrap());
    let mut plan = scan.filter(predicate).unwrap().build();
    let LogicalPlan::Filter { predicate, .. } = &mut plan else { panic!("{plan:?}") };
    predicate.args.clear();
    let session = database.session();
    assert_fails(session.explain_plan(plan.clone(), &[]), "invalid plan");
    assert_fails(session.stream_plan(plan.clone(), Vec::new()), "invalid plan");
    assert_fails(session.execute_plan(plan), "invalid plan");
}

#[test]
fn functions_of_one_name_stay_apart() {
    let (database, builder) = (one_number(), PlanBuilder::new());
    let scan = builder.scan(database.table("t").unwrap());
    let n = scan.column("n").unwrap();
    let constant = |value| {
        let function = HostFunction::new("f", [Int64], Int64, move |_, rows| {
            Ok(Arc::new(Int64Array::from_value(value, rows)))
        });
        Expr::call(Function::new(function), vec![n.clone()]).unwrap()
    };
    let plan = scan.aggregate([("a", constant(1)), ("b", constant(2))], []).unwrap().build();
    assert_eq!(rows_text(&database.session().execute_plan(plan).unwrap().batches), "1 2");
}
