//! What each operator did, as data.

use sigla::Database;

use crate::{Result, shop};

pub fn run() -> Result {
    let mut session = shop(Database::builder())?.session();
    session.set_profiling(true);
    let result =
        session.execute("SELECT city, max(amount) FROM sales WHERE city < 'P' GROUP BY 1")?;
    for step in result.profile.ok_or("no profile")?.operators {
        let (rows, time, bytes) = (step.rows, step.time, step.peak_memory);
        println!("{}: {rows} rows, {time:?}, {bytes} bytes, {:?}", step.description, step.kernels);
    }
    Ok(())
}
