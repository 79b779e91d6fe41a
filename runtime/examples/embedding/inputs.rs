//! Queries on the host's own batches, with no table loaded.

use arrow_array::cast::AsArray;
use sigla::{Database, Input};

use crate::{Result, print, sales};

const QUERY: &str = "SELECT city, count(*) FROM sales GROUP BY city ORDER BY city";

pub fn run() -> Result {
    let session = Database::new()?.session();

    // Each batch has a dictionary of its own.
    let batches = [sales(&["Pune", "Lima"], 100)?, sales(&["Oslo", "Pune"], 50)?];
    let input = Input::new("sales", &batches[0].schema(), batches)?;
    print(session.stream(QUERY, vec![input.estimated_rows(150)])?)?;

    // All share one sorted dictionary, whose keys are used in place.
    let all = sales(&["Lima", "Oslo", "Pune"], 150)?;
    let cities = all.column(0).as_any_dictionary().values().clone();
    let batches = [all.slice(0, 100), all.slice(100, 50)];
    let input = Input::new("sales", &all.schema(), batches)?;
    print(session.stream(QUERY, vec![input.global_dictionary("city", cities)?])?)
}
