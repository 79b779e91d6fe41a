//! How an evaluation asks for memory, and hears that it must stop.

use sigla_kernels::Isa;

use crate::Result;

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

/// The budget of work that is done once for all rows.
pub(super) struct OfConstants<'a>(pub &'a dyn Budget);

impl Budget for OfConstants<'_> {
    fn reserve(&self, bytes: usize) -> Result<()> {
        self.0.reserve_fixed(bytes)
    }

    fn check(&self) -> Result<()> {
        self.0.check()
    }
}
