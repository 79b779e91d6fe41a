//! Two ways to stop a query that would run for hours.

use std::thread;
use std::time::Duration;

use sigla::{Cancellation, Database};

use crate::{Result, shop};

const ENDLESS: &str =
    "SELECT sum(a.amount * b.amount % 7 + c.amount) FROM sales a, sales b, sales c";

pub fn run() -> Result {
    let (mut session, cancellation) =
        (shop(Database::builder())?.session(), Cancellation::default());
    session.set_cancellation(Some(cancellation.clone()));
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(20));
            cancellation.cancel();
        });
        println!("{}", session.execute(ENDLESS).unwrap_err());
    });

    cancellation.reset();
    session.set_timeout(Some(Duration::from_millis(20)));
    println!("{}", session.execute(ENDLESS).unwrap_err());
    Ok(())
}
