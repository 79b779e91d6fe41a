//! The least or the greatest string of each group.
//!
//! A group's state is a view. While a batch is read, a winner's view just points into the batch. Only
//! the views that still do at its end are moved to the store, all in one allocation.

use std::cmp::Ordering;
use std::marker::PhantomData;

use arrow_array::types::ByteViewType;
use arrow_array::{Array, GenericByteViewArray};
use arrow_buffer::Buffer;

use super::store::Store;
use super::view::{self, INLINE_BYTES, NULL, PREFETCH_ROWS};
use crate::codes::{Code, with_slice};
use crate::error::same_length;
use crate::prefetch::prefetch;
use crate::{Codes, Error, Result};

/// The top bit of a long view's buffer number, which says that the buffer is the batch's.
const LENT: u128 = 1 << 95;
/// So much garbage is never worth collecting.
const SLACK_BYTES: usize = 16 << 10;

/// Where a [`MinMax`] keeps the bytes of long strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// In copies of its own.
    Copied,
    /// In the buffers that it is offered, which suits those that stay in memory anyway.
    Shared,
}

/// Keeps the best string that each group has been offered.
#[derive(Debug)]
pub struct MinMax<T> {
    best: Vec<u128>,
    store: Store,
    /// How a string compares with one that it beats.
    wins: Ordering,
    /// The bytes of the long strings in `best`.
    live_bytes: usize,
    /// The groups whose views may be lent, and then those views.
    changed: (Vec<u32>, Vec<u128>),
    values: PhantomData<T>,
}

impl<T: ByteViewType> MinMax<T> {
    /// Keeps the strings that compare with the others as `wins`.
    pub fn new(wins: Ordering, storage: Storage) -> Self {
        let (best, live_bytes, changed, values) = Default::default();
        Self {
            best,
            store: Store::new(storage == Storage::Shared),
            wins,
            live_bytes,
            changed,
            values,
        }
    }

    /// The memory that it has allocated.
    pub fn bytes(&self) -> usize {
        self.best.capacity() * size_of::<u128>() + self.store.bytes()
    }

    /// Offers each string that is not NULL to its group.
    pub fn offer(&mut self, groups: Codes<'_>, strings: &GenericByteViewArray<T>) -> Result<()> {
        same_length(groups.len(), strings.len())?;
        let source = strings.data_buffers();
        if i32::try_from(source.len() + strings.len() + self.store.buffers.len()).is_err() {
            return Err(Error::TooLarge { what: "the number of buffers", bits: 31 });
        }
        self.best.resize(self.best.len().max(groups.bound()), NULL);
        with_slice!(groups, |groups| self.compete(groups, strings));

        let (groups, views) = &mut self.changed;
        groups.retain(|group| {
            let best = &mut self.best[*group as usize];
            let was_lent = is_lent(*best);
            views.extend(was_lent.then(|| std::mem::take(best) & !LENT));
            was_lent
        });
        self.live_bytes += view::long_bytes(views);
        self.store.adopt(views, source);
        groups.drain(..).zip(views.drain(..)).for_each(|(at, own)| self.best[at as usize] = own);

        let spare = 2 * self.live_bytes + size_of_val(&self.best[..]) + SLACK_BYTES;
        if !self.store.shares && self.store.bytes() > spare {
            let old = std::mem::take(&mut self.store);
            self.store.adopt(&mut self.best, &old.buffers);
        }
        Ok(())
    }

    fn compete(&mut self, groups: &[impl Code], strings: &GenericByteViewArray<T>) {
        let (views, source) = (&strings.views()[..], strings.data_buffers());
        let (best, buffers) = (&mut self.best[..], &self.store.buffers[..]);
        for (row, (group, own)) in groups.iter().zip(views).enumerate() {
            if let Some(far) = groups.get(row + 2 * PREFETCH_ROWS) {
                prefetch(best, far.index());
                view::prefetch_start(best[groups[row + PREFETCH_ROWS].index()], buffers);
                view::prefetch_start(views[row + PREFETCH_ROWS], source);
            }
            let best = &mut best[group.index()];
            let beats = || *best == NULL || compare(own, best, (source, buffers)) == self.wins;
            if strings.is_null(row) || !beats() {
                continue;
            }
            let is_long = view::len(*own) > INLINE_BYTES;
            if !is_lent(*best) {
                self.live_bytes -= view::long_bytes(&[*best]);
                self.changed.0.extend(is_long.then_some(group.index() as u32));
            }
            *best = if is_long { own | LENT } else { *own };
        }
    }

    /// The best string of each of these groups; NULL for one that has been offered none.
    pub fn of(&self, groups: Codes<'_>) -> GenericByteViewArray<T> {
        let views = groups.iter().map(|group| self.best.get(group).copied().unwrap_or(NULL));
        // SAFETY: `offer` has adopted every view that it kept.
        unsafe { self.store.array(views.collect()) }
    }
}

#[inline(always)]
fn is_lent(view: u128) -> bool {
    view::len(view) > INLINE_BYTES && view & LENT != 0
}

#[inline(always)]
fn compare(own: &u128, best: &u128, (source, buffers): (&[Buffer], &[Buffer])) -> Ordering {
    view::prefix(*own).cmp(&view::prefix(*best)).then_with(|| {
        let best = match is_lent(*best) {
            true => view::long(best & !LENT, source),
            false => view::bytes(best, buffers),
        };
        view::bytes(own, source).cmp(best)
    })
}
