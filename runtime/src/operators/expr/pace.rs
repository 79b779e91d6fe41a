//! Keeping expressions within the query's budget, by evaluating as many rows at a time as fit.
//!
//! A function can make far more of a row than it was given. Each step of an evaluation therefore has
//! an [`Allowance`], which bodies ask before they take memory. If it refuses, the step starts again
//! with fewer rows, so only a single row that does not fit fails the query. The [`Pace`] learns from
//! each step how many rows the next should have.

use std::cell::{Cell, RefCell};

use arrow_array::ArrayRef;
use sigla_planner::evaluation::{Budget, Evaluation, OnError};
use sigla_planner::function::Operand;
use sigla_planner::{ErrorKind, types};

use crate::exec::{Context, Reservation};
use crate::{Error, Result};

/// A step that takes less than this does not ask the budget, as no batch in a thread's hands does.
pub(super) const UNASKED_BYTES: usize = 1 << 20;
/// What a step of large rows aims to take. More would be no faster, and would hold its thread longer.
const STEP_BYTES: usize = 2 << 20;
/// A step of several rows is cut short here, even if the budget has room.
pub(super) const MOST_BYTES: usize = 4 * STEP_BYTES;
/// The factor by which the number of rows falls after a refusal, and at most rises after a step.
const FACTOR: usize = 8;

/// How many rows one job evaluates at a time.
#[derive(Clone)]
pub(super) struct Pace {
    rows: usize,
    bytes: usize,
}

impl Default for Pace {
    fn default() -> Self {
        Self { rows: usize::MAX, bytes: STEP_BYTES }
    }
}

/// What a step has made.
pub(super) struct Paced<T> {
    pub rows: usize,
    pub results: T,
    /// To be held for as long as the results are.
    pub memory: Option<Reservation>,
}

impl Pace {
    /// Has `work` evaluate the first few of `left` rows. It may be called again with fewer.
    pub fn step<T>(
        &mut self,
        left: usize,
        context: &Context,
        mut work: impl FnMut(usize, &Allowance) -> Result<T>,
    ) -> Result<Paced<T>> {
        loop {
            let rows = left.min(self.rows);
            let allowance = Allowance::new(context, rows > 1);
            let outcome = work(rows, &allowance);
            let used = allowance.of_rows.get().max(allowance.copied.get());
            match outcome.map_err(|error| allowance.refusal.take().unwrap_or(error)) {
                Ok(results) => {
                    let fitting = rows.saturating_mul(self.bytes).checked_div(used);
                    let most = self.rows.saturating_mul(FACTOR);
                    self.rows = fitting.unwrap_or(most).clamp(1, most);
                    return Ok(Paced { rows, results, memory: allowance.memory.take() });
                }
                Err(Error::OutOfMemory { .. }) if rows > 1 => {
                    self.rows = rows.div_ceil(FACTOR);
                    self.bytes = self.bytes.min(used / 2).max(UNASKED_BYTES / 2);
                }
                Err(error) => return Err(error),
            }
        }
    }
}

/// The memory of one step, and its link to the statement's cancellation and timeout.
pub(super) struct Allowance<'a> {
    pub context: &'a Context,
    has_several_rows: bool,
    total: Cell<usize>,
    /// The part of the total that grows with the number of rows.
    of_rows: Cell<usize>,
    /// The same for the copy.
    copied: Cell<usize>,
    memory: RefCell<Option<Reservation>>,
    /// The error behind the last refusal, which a body can only pass on as one of its own kind.
    refusal: RefCell<Option<Error>>,
}

impl<'a> Allowance<'a> {
    fn new(context: &'a Context, has_several_rows: bool) -> Self {
        let (total, of_rows, copied, memory, refusal) = Default::default();
        Self { context, has_several_rows, total, of_rows, copied, memory, refusal }
    }

    /// An evaluation whose first failure fails the query.
    pub fn raising(&self) -> Evaluation<'_> {
        Evaluation::new(OnError::Raise, self)
    }

    /// Whether the last error was the budget's, and not a row's.
    pub fn has_refused(&self) -> bool {
        self.refusal.borrow().is_some()
    }

    /// Leaves room for a copy of the results, which the next operator may make before it asks.
    pub fn reserve_copy(&self, bytes: usize) -> Result<()> {
        self.count(&self.copied, bytes).and_then(|()| self.take(bytes))
    }

    /// A value for each of `rows` rows. Only nested values are copied for that.
    pub fn expand(&self, values: Operand, rows: usize) -> Result<ArrayRef> {
        if let Operand::Constant(value) = &values
            && value.data_type().is_nested()
        {
            self.reserve(types::bytes_of(value).saturating_mul(rows))?;
        }
        Ok(values.into_array(rows)?)
    }

    fn count(&self, counter: &Cell<usize>, bytes: usize) -> Result<()> {
        counter.set(counter.get().saturating_add(bytes));
        match counter.get() > MOST_BYTES && self.has_several_rows {
            true => Err(Error::OutOfMemory { bytes, reason: "fewer rows will do".to_owned() }),
            false => Ok(()),
        }
    }

    fn take(&self, bytes: usize) -> Result<()> {
        self.total.set(self.total.get().saturating_add(bytes));
        if self.total.get() <= UNASKED_BYTES {
            return Ok(());
        }
        let mut memory = self.memory.borrow_mut();
        let memory = memory.get_or_insert_with(|| self.context.reservation());
        if self.total.get() <= memory.bytes() {
            return Ok(());
        }
        self.context.control.check()?;
        // Threads would contend for the budget if each of many small results asked it.
        memory.resize(self.total.get().saturating_add(UNASKED_BYTES / 4))
    }

    #[cold]
    fn refuse(&self, error: Error) -> sigla_planner::Error {
        self.refusal.replace(Some(error));
        sigla_planner::Error::new(ErrorKind::Limit, "the query's budget refused")
    }
}

impl Budget for Allowance<'_> {
    fn reserve(&self, bytes: usize) -> sigla_planner::Result<()> {
        self.count(&self.of_rows, bytes)
            .and_then(|()| self.take(bytes))
            .map_err(|it| self.refuse(it))
    }

    fn reserve_fixed(&self, bytes: usize) -> sigla_planner::Result<()> {
        self.take(bytes).map_err(|error| self.refuse(error))
    }

    fn isa(&self) -> sigla_kernels::Isa {
        self.context.isa
    }

    fn check(&self) -> sigla_planner::Result<()> {
        self.context.control.check().map_err(|error| self.refuse(error))
    }
}
