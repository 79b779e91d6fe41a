//! How an operator plans its use of the memory budget.
//!
//! | It wants to | It calls |
//! |---|---|
//! | Hold what it cannot do without, or fail | `reserve`, or `grow` on a `reservation` |
//! | Choose a faster way that needs more memory | `could_reserve` |
//! | Choose between working on all its rows and on partitions | `has_room` |
//! | Size those partitions | `room` |
//! | Grow a table that it could also empty | `afford` |
//!
//! The last three leave room for later operators, and for the other jobs of a
//! [serial](Context::serial) or [divided](Context::divided) context.

use super::context::Context;
use super::kernel::Kernel;
use super::memory::Reservation;
use crate::Result;

/// Partitions smaller than this would be mostly overhead.
const SMALL_BYTES: usize = 16 << 10;

impl Context {
    /// Whether the budget would grant `bytes` now, if need be after spilling.
    pub fn could_reserve(&self, bytes: usize) -> bool {
        self.account.could_grow(bytes)
    }

    pub fn can_spill(&self) -> bool {
        self.account.spill().is_some()
    }

    /// Whether a test has it spill all that it can.
    pub fn must_spill(&self) -> bool {
        self.forces(Kernel::Spill) && self.can_spill()
    }

    /// Whether to hold `bytes` that cannot be spilled, where smaller partitions would do too. They may
    /// take half of the room, which leaves some to each operator after this one.
    pub fn has_room(&self, bytes: usize) -> bool {
        let jobs = self.holders * if self.is_serial { self.threads() } else { 1 };
        bytes <= SMALL_BYTES
            || !self.can_spill()
            || self.could_reserve(bytes.saturating_mul(2 * jobs))
    }

    /// About the most that there [is room](Self::has_room) for, up to `most` bytes.
    pub fn room(&self, most: usize) -> usize {
        let mut halves = std::iter::successors(Some(most), |bytes| Some(bytes / 2));
        halves.find(|bytes| self.has_room(*bytes)).unwrap_or(0)
    }

    /// Resizes what a job holds and could spill, and says whether it may go on holding that.
    pub fn afford(&self, memory: &mut Reservation, bytes: usize) -> Result<bool> {
        let has_doubled = bytes.checked_ilog2() > memory.bytes().checked_ilog2();
        Ok(memory.try_resize(bytes)? && (!has_doubled || self.serial().has_room(bytes)))
    }

    /// A reservation of no bytes yet.
    pub fn reservation(&self) -> Reservation {
        Reservation::new(&self.account, &self.meter)
    }

    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        let mut memory = self.reservation();
        memory.grow(bytes).map(|()| memory)
    }
}
