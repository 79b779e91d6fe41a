//! A memory budget of the host's own, and spilling past it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use sigla::{Database, MemoryBudget, Spill};

use crate::{Result, print, shop};

/// What one tenant's queries may still take.
#[derive(Debug)]
struct Allowance(AtomicUsize);

impl MemoryBudget for Allowance {
    fn try_grow(&self, bytes: usize) -> std::result::Result<(), String> {
        let taken = self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes));
        taken.map(drop).map_err(|left| format!("the tenant has {left} left"))
    }

    fn shrink(&self, bytes: usize) {
        self.0.fetch_add(bytes, Relaxed);
    }
}

pub fn run() -> Result {
    let mut session = shop(Database::builder())?.session();
    session.set_memory_budget(Some(Arc::new(Allowance(AtomicUsize::new(16 << 20)))));
    println!("{}", session.execute("SELECT * FROM sales a, sales b ORDER BY 2, 4").unwrap_err());
    // A stream holds no result, and what its sort cannot keep in memory goes to disk.
    session.set_spill(Some(Spill::to_folder(std::env::temp_dir(), Some(1 << 30))));
    let deep =
        "SELECT * FROM sales, (SELECT * FROM sales LIMIT 10) ORDER BY 2, 4 LIMIT 2 OFFSET 900000";
    session.set_memory_budget(Some(Arc::new(Allowance(AtomicUsize::new(2 << 20)))));
    print(session.stream(deep, Vec::new())?)
}
