//! A logical plan from the builder, and a physical plan by hand.

use arrow_schema::DataType;
use sigla::Database;
use sigla::planner::builder::{AggregateCall, PlanBuilder};
use sigla::planner::expr::{Comparison, Expr};
use sigla::planner::function::AggregateFunction;
use sigla::planner::logical::Scan;
use sigla::planner::physical::{Aggregation, DictionaryId, Operator, Output, PhysicalPlan};

use crate::{Result, print, shop};

pub fn run() -> Result {
    let database = shop(Database::builder())?;
    logical(&database)?;
    physical(&database)
}

/// `SELECT upper(city), sum(amount) FROM sales WHERE amount < 10 GROUP BY 1`
fn logical(database: &Database) -> Result {
    let builder = PlanBuilder::new();
    let sales = builder.scan(database.table("sales")?);
    let (city, amount) = (sales.column("city")?, sales.column("amount")?);
    let plan = sales
        .filter(Expr::compare(Comparison::Less, amount.clone(), Expr::literal(10))?)?
        .aggregate(
            [("city", Expr::call(database.function("upper")?, vec![city])?)],
            [("total", AggregateCall::new(AggregateFunction::Sum, amount)?)],
        )?
        .build();

    let session = database.session();
    println!("{}", session.explain_plan(plan.clone(), &[])?);
    print(session.stream_plan(plan, Vec::new())?)
}

/// `SELECT DISTINCT city FROM sales`, on codes.
fn physical(database: &Database) -> Result {
    let city = PlanBuilder::new().new_column("city", DataType::Utf8View);
    let codes = Output::encoded(city.clone(), DictionaryId(city.id));
    let node = |operator, inputs, output| PhysicalPlan::new(operator, inputs, vec![output], 3.0);
    let scan = Operator::Scan(Scan::new(database.table("sales")?, vec![(city.clone(), 0)]));
    let scan = node(scan, Vec::new(), codes.clone());
    let group = Operator::Aggregate(Aggregation::new(vec![city.id], Vec::new()));

    // This takes codes for strings, so it does not pass the check.
    let wrong = node(group.clone(), vec![scan.clone()], city.clone().into());
    println!("{}", database.session().stream_physical(wrong, Vec::new()).unwrap_err());

    let cities = node(group, vec![scan], codes);
    let plan = node(Operator::Decode(vec![city.id]), vec![cities], city.into());
    print(database.session().stream_physical(plan, Vec::new())?)
}
