//! A result that is far too large to hold, of which only the start is computed.

use sigla::Database;

use crate::{Result, shop};

pub fn run() -> Result {
    let mut session = shop(Database::builder())?.session();
    session.set("keep_dictionaries", true)?;
    let pairs = session.stream("SELECT a.city, b.amount FROM sales a, sales b", Vec::new())?;
    for batch in pairs.take(2) {
        let batch = batch?;
        println!("{} rows, with cities as {}", batch.num_rows(), batch.column(0).data_type());
    }
    Ok(())
}
