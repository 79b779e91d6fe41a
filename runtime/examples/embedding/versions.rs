//! Two streams that are parts of one query, with a write between them.

use sigla::TableVersions;
use sigla::planner::builder::{AggregateCall, PlanBuilder};

use crate::{Result, print, sales, shop};

pub fn run() -> Result {
    let database = shop(sigla::Database::builder())?;
    let (session, builder) = (database.session(), PlanBuilder::new());
    let rows = builder.scan(database.table("sales")?);
    let count = rows
        .aggregate(Vec::<(&str, _)>::new(), vec![("rows", AggregateCall::count_rows())])?
        .build();

    let versions = TableVersions::default();
    print(session.stream_plan_at(&versions, count.clone(), Vec::new())?)?;
    database.append("sales", [sales(&["Kyiv"], 5)?])?;
    println!("After five more rows, the same version and the latest:");
    print(session.stream_plan_at(&versions, count.clone(), Vec::new())?)?;
    print(session.stream_plan(count, Vec::new())?)
}
