//! One query on sigla's pool, on the host's, and on the calling thread.

use std::sync::Arc;

use sigla::Database;
use sigla::rayon::ThreadPoolBuilder;

use crate::{Result, print, shop};

pub fn run() -> Result {
    let pool = Arc::new(ThreadPoolBuilder::new().num_threads(2).build()?);
    let builder = Database::builder;
    for builder in [builder(), builder().rayon_pool(pool), builder().threads(1)] {
        print(shop(builder)?.session().stream("SELECT sum(amount) FROM sales", Vec::new())?)?;
    }
    Ok(())
}
