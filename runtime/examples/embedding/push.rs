//! A query that is planned once, and fed by two threads as their batches come.

use std::thread;

use sigla::{Database, Input};

use crate::{Result, print, sales};

pub fn run() -> Result {
    let session = Database::new()?.session();
    let batches = [sales(&["Pune", "Lima"], 100)?, sales(&["Oslo", "Pune"], 50)?];
    let (like, _) = Input::pushed("sales", &batches[0].schema())?;
    let query = "SELECT city, count(*) FROM sales WHERE amount < ? GROUP BY city ORDER BY city";
    let query = session.prepare_with_inputs(query, &[like])?;

    for limit in [10_i64, 60] {
        let (input, sender) = Input::pushed("sales", &batches[0].schema())?;
        let rows = query.stream(&[limit.into()], vec![input])?;
        thread::scope(|scope| {
            for batch in &batches {
                // An error here fails the query too, so the reader hears of it.
                scope.spawn(|| sender.push(batch.clone()));
            }
        });
        sender.finish();
        print(rows)?;
    }
    Ok(())
}
