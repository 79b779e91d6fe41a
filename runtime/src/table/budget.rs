//! Charging a table's memory to the host's budget.
//!
//! Whatever holds a table's bytes also holds a [`Charge`] for them: a column of a segment, a
//! dictionary, a batch of the tail, the key index, or the rows that a write has staged. Bytes thus go
//! back when their last holder lets go, be it the table, a reader of an old version or a failed write.
//!
//! Two kinds of work must go on when the budget is full: a query, which may encode the tail, and the
//! rewriting that frees deleted rows. They *overdraw*. What the budget refuses them becomes the
//! table's debt, which the next bytes that it frees pay off, and which it must pay before it grows.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Error, MemoryBudget, Result};

/// Where one table asks for memory.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    account: Arc<Account>,
    overdraws: bool,
}

#[derive(Debug)]
struct Account {
    table: String,
    host: Arc<dyn MemoryBudget>,
    debt: AtomicUsize,
}

/// Bytes of a table's budget, until this is dropped.
#[derive(Debug)]
pub(crate) struct Charge {
    account: Arc<Account>,
    bytes: usize,
}

impl Budget {
    pub fn new(table: &str, host: Arc<dyn MemoryBudget>) -> Self {
        let account = Arc::new(Account { table: table.to_owned(), host, debt: 0.into() });
        Self { account, overdraws: false }
    }

    /// The same budget, for work that is never refused.
    pub(super) fn overdrawing(&self) -> Self {
        Self { overdraws: true, ..self.clone() }
    }

    /// Fails if the table has a debt that the host still does not cover.
    pub(super) fn repay(&self) -> Result<()> {
        self.account.take(0)
    }

    pub fn nothing(&self) -> Charge {
        Charge { account: self.account.clone(), bytes: 0 }
    }

    pub fn charge(&self, bytes: usize) -> Result<Charge> {
        let mut charge = self.nothing();
        self.resize(&mut charge, bytes).map(|()| charge)
    }

    /// Makes one of this table's charges hold `bytes`. A refusal leaves it as it was.
    pub fn resize(&self, charge: &mut Charge, bytes: usize) -> Result<()> {
        let account = &self.account;
        charge.shrink_to(bytes);
        if bytes > charge.bytes
            && let Err(refusal) = account.take(bytes - charge.bytes)
        {
            if !self.overdraws {
                return Err(refusal);
            }
            account.debt.fetch_add(bytes - charge.bytes, Relaxed);
        }
        charge.bytes = bytes;
        Ok(())
    }
}

impl Account {
    /// Asks the host for `bytes` and the debt together.
    fn take(&self, bytes: usize) -> Result<()> {
        let debt = self.debt.load(Relaxed);
        let bytes = bytes.saturating_add(debt);
        if bytes > 0 {
            let refusal = |reason| Error::TablesFull { table: self.table.clone(), bytes, reason };
            self.host.try_grow(bytes).map_err(refusal)?;
            // Another thread may have paid some of the debt meanwhile.
            self.give_back(debt);
        }
        Ok(())
    }

    fn give_back(&self, bytes: usize) {
        let pay = |debt: usize| (debt > 0).then(|| debt.saturating_sub(bytes));
        let paid = self.debt.fetch_update(Relaxed, Relaxed, pay).map_or(0, |debt| debt.min(bytes));
        if bytes > paid {
            self.host.shrink(bytes - paid);
        }
    }
}

impl Charge {
    /// Gives back what it holds beyond `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        if bytes < self.bytes {
            self.account.give_back(std::mem::replace(&mut self.bytes, bytes) - bytes);
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}
