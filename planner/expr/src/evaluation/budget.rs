//! How an evaluation asks for memory, and hears that it must stop.

use std::cell::Cell;

use sigla_kernels::Isa;

use crate::{Error, ErrorKind, Result};

/// Grants an evaluation its memory and its time. An error from it ends the evaluation.
///
/// Nothing is given back: the caller releases all at once, when it has done with the results.
pub trait Budget {
    /// Grants `bytes` more, which fewer rows would need less of.
    fn reserve(&self, bytes: usize) -> Result<()>;

    /// Grants `bytes` more, which one row could need as well as many.
    fn reserve_fixed(&self, bytes: usize) -> Result<()> {
        self.reserve(bytes)
    }

    /// Fails if the work must stop.
    fn check(&self) -> Result<()>;

    /// The instruction set for kernels.
    fn isa(&self) -> Isa {
        Isa::detect()
    }
}

/// The [`Budget`] that refuses nothing.
#[derive(Clone, Copy, Debug)]
pub struct Unlimited;

impl Budget for Unlimited {
    fn reserve(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// A fixed [`Budget`], for what is evaluated while a query is planned. Nothing can cancel the planner,
/// so time is counted in looks at the budget.
#[derive(Debug)]
pub struct Allowance {
    bytes: Cell<usize>,
    checks: Cell<usize>,
}

impl Allowance {
    /// Grants this many bytes, and this many calls of [`Budget::check`].
    pub fn new(bytes: usize, checks: usize) -> Self {
        Self { bytes: bytes.into(), checks: checks.into() }
    }
}

fn take_from(left: &Cell<usize>, amount: usize) -> Result<()> {
    let too_dear = || Error::new(ErrorKind::Limit, "this is too dear to compute while planning");
    left.get().checked_sub(amount).map(|rest| left.set(rest)).ok_or_else(too_dear)
}

impl Budget for Allowance {
    fn reserve(&self, bytes: usize) -> Result<()> {
        take_from(&self.bytes, bytes)
    }

    fn check(&self) -> Result<()> {
        take_from(&self.checks, 1)
    }
}

/// The budget of work that is done once for all rows.
pub(super) struct OfConstants<'a>(pub &'a dyn Budget);

impl Budget for OfConstants<'_> {
    fn reserve(&self, bytes: usize) -> Result<()> {
        self.0.reserve_fixed(bytes)
    }

    fn check(&self) -> Result<()> {
        self.0.check()
    }

    fn isa(&self) -> Isa {
        self.0.isa()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Budget for Isa {
        fn reserve(&self, _: usize) -> Result<()> {
            Ok(())
        }

        fn check(&self) -> Result<()> {
            Ok(())
        }

        fn isa(&self) -> Isa {
            *self
        }
    }

    #[test]
    fn constants_are_computed_with_the_chosen_instruction_set() {
        Isa::available().for_each(|isa| assert_eq!(OfConstants(&isa).isa(), isa));
    }
}
