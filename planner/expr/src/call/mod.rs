//! What the body of a built-in function, a cast or an operator works with.
//!
//! A body reads [`Call::args`] and gives an array of [`Call::rows`] results, most often through one of
//! the helpers in [`output`] and [`strings`], which see to NULLs, memory and failures.
//!
//! - For a row that has no result, it calls [`Call::fail`] and passes on what that returns. It never
//!   knows whether the failure ends the query, or just makes the row NULL.
//! - Before it takes memory that can far exceed its arguments', it calls [`Call::reserve`].
//! - If one value can keep it busy for long, it calls [`Call::spend`] on the way.
//!
//! Any other error that a body returns ends the evaluation, for all rows.

pub(crate) mod lists;
pub(crate) mod output;
pub(crate) mod strings;

use std::cell::{Cell, OnceCell, RefCell};

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use crate::evaluation::{Budget, OnError, Unlimited};
use crate::function::Operand;
use crate::{Error, Result};

/// The budget hears of bytes and of work in lots of this size, which keeps it out of inner loops.
const LOT: usize = 64 << 10;

/// One run of a body on some rows.
pub(crate) struct Call<'a> {
    /// They have the types that the signature asked for.
    pub args: &'a [Operand],
    pub rows: usize,
    /// The type that the signature gave.
    pub result: &'a DataType,
    budget: &'a dyn Budget,
    /// The rows that have failed, unless the first raises its error.
    failed: Option<RefCell<Vec<usize>>>,
    /// The bytes and the work that the budget has not heard of yet.
    owed: Cell<usize>,
    spent: Cell<usize>,
    temporary: Cell<usize>,
    /// Why the work had to stop.
    stopped: OnceCell<Error>,
}

impl<'a> Call<'a> {
    /// A call with no budget, whose first failure is raised.
    pub fn new(args: &'a [Operand], rows: usize, result: &'a DataType) -> Self {
        let (failed, owed, spent, temporary, stopped) = Default::default();
        Self { args, rows, result, budget: &Unlimited, failed, owed, spent, temporary, stopped }
    }

    pub fn within(self, budget: &'a dyn Budget, on_error: OnError) -> Self {
        let raises = on_error == OnError::Raise;
        Self { budget, failed: (!raises).then(RefCell::default), ..self }
    }

    /// The rows in which some argument is NULL.
    pub fn nulls(&self) -> Option<NullBuffer> {
        Operand::nulls(self.args, self.rows)
    }

    /// Says that a row has no result. Unless that ends the call, it gives a value to go on with, which
    /// nobody will see. `error` depends on that row's arguments alone.
    #[cold]
    pub fn fail<T: Default>(&self, row: usize, error: impl FnOnce() -> Error) -> Result<T> {
        self.failed.as_ref().ok_or_else(error)?.borrow_mut().push(row);
        Ok(T::default())
    }

    /// Asks for memory that the results will hold.
    #[inline]
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        self.owed.set(self.owed.get().saturating_add(bytes));
        if self.owed.get() < LOT { Ok(()) } else { self.budget.reserve(self.owed.take()) }
    }

    /// Asks for memory that is free again before this is next called.
    #[inline]
    pub fn reserve_temporary(&self, bytes: usize) -> Result<()> {
        let more = bytes.saturating_sub(self.temporary.get());
        if more < LOT {
            return Ok(());
        }
        self.budget.reserve_fixed(more).map(|()| self.temporary.set(bytes))
    }

    /// Counts work, in units of about a byte read, and fails if the statement must stop. A loop that
    /// cannot pass the error on may just end early: the call then fails all the same.
    #[inline]
    pub fn spend(&self, work: usize) -> Result<()> {
        self.spent.set(self.spent.get().saturating_add(work));
        if self.spent.get() < LOT { Ok(()) } else { self.check() }
    }

    #[cold]
    fn check(&self) -> Result<()> {
        match self.stopped.get().cloned().map_or_else(|| self.budget.check(), Err) {
            Ok(()) => {
                self.spent.set(0);
                Ok(())
            }
            Err(error) => Err(self.stopped.get_or_init(|| error).clone()),
        }
    }

    /// Runs another body within this call's budget. The rows that fail in it are NULL, and are listed.
    pub fn attempt(
        &self,
        (args, rows): (&[Operand], usize),
        result: &DataType,
        body: impl FnOnce(&Call) -> Result<ArrayRef>,
    ) -> Result<(ArrayRef, Vec<usize>)> {
        let inner = Call::new(args, rows, result).within(self.budget, OnError::Ignore);
        let (values, failed) = (body(&inner)?, inner.finish()?);
        if failed.is_empty() {
            return Ok((values, failed));
        }
        let mut has_failed = vec![false; rows];
        failed.iter().for_each(|row| has_failed[*row] = true);
        Ok((arrow_select::nullif::nullif(&values, &BooleanArray::from(has_failed))?, failed))
    }

    /// Settles with the budget, and gives the rows that have failed, in order.
    pub fn finish(self) -> Result<Vec<usize>> {
        self.stopped.into_inner().map_or(Ok(()), Err)?;
        self.budget.reserve(self.owed.get())?;
        let mut failed = self.failed.unwrap_or_default().into_inner();
        failed.sort_unstable();
        failed.dedup();
        Ok(failed)
    }
}
