//! A plan that is made in one database, sent as JSON, and run in another.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::DataType::Int64;
use sigla::planner::physical::PhysicalPlan;
use sigla::{Database, HostFunction};

use crate::{Result, print, shop};

fn tithe() -> HostFunction {
    HostFunction::new("tithe", [Int64], Int64, |args, _| {
        Ok(Arc::new(args[0].as_primitive::<Int64Type>().unary::<_, Int64Type>(|it| it / 10)))
    })
}

pub fn run() -> Result {
    let coordinator = shop(Database::builder())?;
    coordinator.register_function(tithe())?;
    let query = "SELECT city, sum(tithe(amount)) FROM sales GROUP BY 1 ORDER BY 1";
    let json = serde_json::to_string(&coordinator.session().plan(query, &[])?)?;

    // The plan has only the function's name, so the worker needs the function too.
    let (worker, plan) = (shop(Database::builder())?, serde_json::from_str::<PhysicalPlan>(&json)?);
    println!("{}", worker.session().stream_physical(plan.clone(), Vec::new()).unwrap_err());
    worker.register_function(tithe())?;
    print(worker.session().stream_physical(plan, Vec::new())?)
}
