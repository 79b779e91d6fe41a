//! Build rows that share a key, as linked lists in one array.
//!
//! A table holds one row for each key, and the array gives each row the next with that key. It is
//! made only when a key repeats, so a join on a unique key neither stores nor follows links.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::Result;
use crate::error::fits_u32;
use crate::mask::Mask;
use crate::prefetch::prefetch;
use crate::row::NO_ROW;

/// So many chains are followed at once, so that their cache misses overlap.
const WALKS: usize = 64;

/// For each build row, the next one with the same key.
///
/// Links are relaxed atomics: the end of the build, which waits for its threads, publishes them.
#[derive(Debug)]
pub struct Chains {
    /// Made when the first key repeats.
    pub(super) next: OnceLock<Links>,
    pub(super) rows: usize,
}

impl Chains {
    pub(super) fn new(rows: usize) -> Result<Self> {
        fits_u32("a join's build side", rows)?;
        Ok(Self { next: OnceLock::new(), rows })
    }

    /// Whether no two rows have one key.
    pub fn is_unique(&self) -> bool {
        self.next.get().is_none()
    }

    /// For each row, the first one with its key, and the length of the chain that the average row is in.
    pub fn heads(&self) -> (Vec<u32>, usize) {
        let mut heads: Vec<u32> = (0..self.rows as u32).collect();
        let Some(links) = self.next.get() else { return (heads, 1) };
        let (mut are_heads, mut squares) = (Mask::all(self.rows), 0_usize);
        for next in (0..self.rows).map(|row| links.get(row)).filter(|next| *next != NO_ROW) {
            are_heads.set(next as usize, false);
        }
        let (mut firsts, mut walks) = (are_heads.rows(), Vec::new());
        loop {
            walks.extend(
                firsts.by_ref().take(WALKS - walks.len()).map(|head| (head, head, 0_usize)),
            );
            if walks.is_empty() {
                break;
            }
            walks.retain_mut(|(head, row, length)| {
                (heads[*row], *row, *length) =
                    (*head as u32, links.get(*row) as usize, *length + 1);
                squares = squares.saturating_add(2 * *length - 1);
                *row < self.rows && *length < self.rows
            });
        }
        (heads, squares / self.rows.max(1))
    }

    pub(super) fn links(&self) -> &Links {
        self.next.get_or_init(|| Links::new(self.rows))
    }
}

/// Row numbers that threads share. They are kept one higher, so that memory which comes zeroed from
/// the system needs no pass to lead nowhere.
#[derive(Debug)]
pub(super) struct Links(Box<[AtomicU32]>);

impl Links {
    pub fn new(len: usize) -> Self {
        // SAFETY: zero is a valid `AtomicU32`.
        Self(unsafe { Box::new_zeroed_slice(len).assume_init() })
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> u32 {
        self.0.get(at).map_or(NO_ROW, |link| link.load(Relaxed).wrapping_sub(1))
    }

    #[inline(always)]
    pub fn set(&self, at: usize, row: u32) {
        self.0[at].store(row.wrapping_add(1), Relaxed);
    }

    #[inline(always)]
    pub fn swap(&self, at: usize, row: u32) -> u32 {
        self.0[at].swap(row.wrapping_add(1), Relaxed).wrapping_sub(1)
    }

    /// Whether none of the first `rows` rows is missing, if each was set once and no other was. A
    /// missing one lowers the sum, which is quicker to take than a count.
    pub fn has_all(&self, rows: usize) -> bool {
        let sum: u64 = self.0.iter().map(|link| u64::from(link.load(Relaxed))).sum();
        sum >= rows as u64 * (rows as u64 + 1) / 2
    }

    #[inline(always)]
    pub fn prefetch(&self, at: usize) {
        prefetch(&self.0, at);
    }
}
