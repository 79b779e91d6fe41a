//! Holding memory against the budget.
//!
//! Operators hold [`Reservation`]s of their query's [`Account`], which asks the host's
//! [`MemoryBudget`]. After a refusal the account spills chunks, first its own and then those of the
//! queries that share its budget, and asks again. A reservation gives its bytes back when it is
//! dropped.

use std::fmt::Debug;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use sigla_kernels::Isa;

use super::meter::Meter;
use super::spill::{Chunk, Files, Spill, push_weak};
use crate::{Error, Result};

/// A refused request spills this much at most before it asks again.
const EVICTED_BYTES: usize = 8 << 20;
/// How often it asks again once there is nothing left to spill. Another thread may have taken what the
/// last chunk freed, and be about to make a chunk of it.
const LAST_ATTEMPTS: usize = 3;

/// Grants the memory that queries work in: their hash tables, sorted rows, collected results and
/// the input that they have read ahead. Tables, and the few batches that each thread has in hand,
/// are not counted.
pub trait MemoryBudget: Debug + Send + Sync {
    /// Grants `bytes` more, or says why not. After a refusal the query [spills](Spill), and asks
    /// again. It fails only if it has nothing to spill, and cannot do with less.
    fn try_grow(&self, bytes: usize) -> Result<(), String>;

    /// Takes back bytes that were granted. A query gives all of them back, however it ends.
    fn shrink(&self, bytes: usize);

    /// Whether it would grant `bytes` now. A query asks before it chooses a way that needs them.
    fn would_grant(&self, bytes: usize) -> bool {
        self.try_grow(bytes).map(|()| self.shrink(bytes)).is_ok()
    }
}

/// A [`MemoryBudget`] of a fixed size, for all the queries that share it together.
#[derive(Debug)]
pub struct MemoryLimit {
    limit: usize,
    used: AtomicUsize,
}

impl MemoryLimit {
    /// A budget of `bytes`.
    pub fn new(bytes: usize) -> Self {
        Self { limit: bytes, used: AtomicUsize::new(0) }
    }

    /// The bytes that queries hold now.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}

impl MemoryBudget for MemoryLimit {
    fn try_grow(&self, bytes: usize) -> Result<(), String> {
        let grown = |used: usize| used.checked_add(bytes).filter(|total| *total <= self.limit);
        match self.used.fetch_update(Relaxed, Relaxed, grown) {
            Ok(_) => Ok(()),
            Err(used) => {
                Err(format!("{used} of the memory limit's {} bytes are in use", self.limit))
            }
        }
    }

    fn shrink(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    fn would_grant(&self, bytes: usize) -> bool {
        self.used().saturating_add(bytes) <= self.limit
    }
}

/// One statement's memory: its budget, and the chunks that it can spill to stay within that.
pub(crate) struct Account {
    budget: Option<Arc<dyn MemoryBudget>>,
    spill: Option<Spill>,
    pub(super) isa: Isa,
    /// The newest last. Rows are mostly read in the order that they came, so that one goes first.
    chunks: Mutex<Vec<Weak<Chunk>>>,
    is_registered: AtomicBool,
    pub(super) files: Files,
}

impl Account {
    pub fn new(budget: Option<Arc<dyn MemoryBudget>>, spill: Option<Spill>, isa: Isa) -> Arc<Self> {
        let (chunks, is_registered, files) = Default::default();
        Arc::new(Self { budget, spill, isa, chunks, is_registered, files })
    }

    pub fn spill(&self) -> Option<&Spill> {
        self.spill.as_ref()
    }

    /// Lets a chunk be spilled from now on.
    pub(super) fn register(self: &Arc<Self>, chunk: &Arc<Chunk>) {
        let Some(spill) = &self.spill else { return };
        push_weak(&mut self.chunks.lock(), chunk);
        if !self.is_registered.swap(true, Relaxed) {
            spill.register(self);
        }
    }

    pub(super) fn spillable_bytes(&self) -> usize {
        let chunks: Vec<_> = self.chunks.lock().iter().filter_map(Weak::upgrade).collect();
        chunks.iter().map(|chunk| chunk.held_bytes()).sum()
    }

    /// Spills one chunk, if there is any, and gives the bytes that this has freed.
    pub(super) fn evict_one(&self) -> Result<Option<usize>> {
        let mut newest = std::iter::from_fn(|| self.chunks.lock().pop());
        let Some(chunk) = newest.find_map(|chunk| chunk.upgrade()) else { return Ok(None) };
        chunk.spill(self).map(Some).inspect_err(|_| push_weak(&mut self.chunks.lock(), &chunk))
    }

    /// The queries whose chunks are charged to this one's budget, itself first.
    fn sharers(&self, spill: &Spill) -> Vec<Arc<Self>> {
        let address = |it: &Self| it.budget.as_ref().map(|own| Arc::as_ptr(own).addr());
        let mut all = spill.accounts();
        all.retain(|other| address(other) == address(self));
        all.sort_by_key(|other| !std::ptr::eq(&**other, self));
        all
    }

    /// Whether the budget would grant `bytes`, if need be after spilling.
    pub fn could_grow(&self, bytes: usize) -> bool {
        let Some(budget) = &self.budget else { return true };
        let Some(spill) = &self.spill else { return budget.would_grant(bytes) };
        let would_grant = |bytes| bytes == 0 || spill.in_transit(|| budget.would_grant(bytes));
        would_grant(bytes) || {
            let spillable = self.sharers(spill).iter().map(|it| it.spillable_bytes()).sum();
            spillable > 0 && would_grant(bytes.saturating_sub(spillable))
        }
    }

    fn grow(&self, bytes: usize) -> Result<()> {
        let (Some(budget), mut attempts) = (&self.budget, 0) else { return Ok(()) };
        while let Err(reason) = budget.try_grow(bytes) {
            let Some(spill) = self.spill.as_ref().filter(|_| attempts < LAST_ATTEMPTS) else {
                return Err(Error::OutOfMemory { bytes, reason });
            };
            if spill.evict(self.sharers(spill), bytes.min(EVICTED_BYTES))? == 0 {
                spill.settle();
                attempts += 1;
            }
        }
        Ok(())
    }
}

/// Bytes of the budget that an operator holds, until this is dropped.
pub(crate) struct Reservation {
    account: Arc<Account>,
    meter: Meter,
    bytes: usize,
}

impl Reservation {
    pub fn new(account: &Arc<Account>, meter: &Meter) -> Self {
        Self { account: account.clone(), meter: meter.clone(), bytes: 0 }
    }

    /// An empty reservation from the same budget, for the same operator.
    pub fn another(&self) -> Self {
        Self::new(&self.account, &self.meter)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.resize(self.bytes.saturating_add(bytes))
    }

    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        let Some(more) = bytes.checked_sub(self.bytes).filter(|more| *more > 0) else {
            self.release(self.bytes - bytes);
            return Ok(());
        };
        self.account.grow(more)?;
        self.meter.took(more);
        self.bytes = bytes;
        Ok(())
    }

    /// [`resize`](Self::resize), for rows that can be spilled instead. Says whether there was room.
    pub fn try_resize(&mut self, bytes: usize) -> Result<bool> {
        match self.resize(bytes) {
            Err(Error::OutOfMemory { .. }) if self.account.spill.is_some() => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Takes over the bytes of another reservation of the same operator.
    pub fn absorb(&mut self, mut other: Self) {
        self.bytes += std::mem::take(&mut other.bytes);
    }

    /// Hands over up to `bytes` of its bytes.
    pub fn split(&mut self, bytes: usize) -> Self {
        let mut part = self.another();
        part.bytes = bytes.min(self.bytes);
        self.bytes -= part.bytes;
        part
    }

    fn release(&mut self, bytes: usize) {
        if let Some(budget) = self.account.budget.as_ref().filter(|_| bytes > 0) {
            budget.shrink(bytes);
        }
        self.meter.gave_back(bytes);
        self.bytes -= bytes;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release(self.bytes);
    }
}
