//! The bounded queue between whoever gives an input's rows and the scan that reads them.
//!
//! It gives backpressure: a producer that finds no room leaves its waker, and is woken as the scan takes
//! batches. Room is bounded in rows and in bytes, and by the query's memory budget. After each batch the
//! queue asks the budget for what it holds, and whether it could have as much again. If not, it has no
//! credit, and takes a batch only when it is empty. A tight budget thus slows the producer, and does not
//! fail the query.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_data::MAX_INLINE_VIEW_LEN;
use parking_lot::Mutex;

use super::ScanRequest;
use super::import::is_same;
use super::splits::Batches;
use crate::exec::{Context, Reservation};
use crate::vector::Vector;
use crate::{Error, Result};

/// It holds at most this many rows and bytes for each thread. The thread that fills it also works, and
/// this much lasts the others for that thread's time slice.
const ROWS: usize = 1 << 21;
const BYTES: usize = 32 << 20;
/// However small they are, a batch counts as this many rows.
const LEAST_ROWS: usize = 1 << 10;
/// The size of a batch of strings is judged by up to this many.
const SAMPLED_STRINGS: usize = 64;

#[derive(Default)]
pub(super) struct Queue(Mutex<State>);

#[derive(Default)]
pub(super) struct State {
    /// Each with the bytes that it is charged.
    batches: VecDeque<(RecordBatch, usize)>,
    rows: usize,
    bytes: usize,
    /// The last batch's dictionaries, which have been counted.
    dictionaries: Vec<ArrayRef>,
    /// How many rows the scan has taken.
    pub taken: usize,
    pub has_ended: bool,
    error: Option<Error>,
    /// Whether the query has ended, or needs no more rows.
    pub is_abandoned: bool,
    pub scan: Option<Scan>,
    consumer: Option<Waker>,
    producers: Vec<Waker>,
}

pub(super) struct Scan {
    pub is_streamed: bool,
    pub context: Context,
    memory: Reservation,
    /// Whether the budget has granted all of the queue, and as much again.
    has_credit: bool,
}

impl State {
    /// Whether the scan is waiting for a batch.
    pub fn is_starved(&self) -> bool {
        self.consumer.is_some()
    }

    /// Whether it has under `rows` rows, and room for more. One batch is always let in.
    pub fn has_room(&self, rows: usize) -> bool {
        let (threads, has_credit) =
            self.scan.as_ref().map_or((1, true), |it| (it.context.threads(), it.has_credit));
        self.batches.is_empty()
            || has_credit && self.rows < rows.min(ROWS * threads) && self.bytes < BYTES * threads
    }

    /// Has `waker` hear when the answer to either of the above may have changed.
    pub fn wait(&mut self, waker: &Waker) {
        if !self.producers.iter().any(|other| other.will_wake(waker)) {
            self.producers.push(waker.clone());
        }
    }

    pub fn push(&mut self, batch: RecordBatch) {
        let mut bytes: usize = batch.columns().iter().map(bytes_of).sum();
        let dictionaries =
            batch.columns().iter().filter_map(|it| Some(it.as_any_dictionary_opt()?.values()));
        for (position, values) in dictionaries.enumerate() {
            if self.dictionaries.get(position).is_none_or(|last| !is_same(last, values)) {
                bytes += values.get_buffer_memory_size();
                self.dictionaries.truncate(position);
                self.dictionaries.push(values.clone());
            }
        }
        (self.rows, self.bytes) =
            (self.rows + batch.num_rows().max(LEAST_ROWS), self.bytes + bytes);
        self.batches.push_back((batch, bytes));
        if let Some(scan) = &mut self.scan {
            scan.has_credit =
                scan.memory.resize(self.bytes).is_ok() && scan.context.could_reserve(self.bytes);
        }
    }

    pub fn end(&mut self, error: Option<Error>) {
        self.has_ended = true;
        self.error = self.error.take().or(error);
    }
}

impl Queue {
    /// Runs `change` as a producer, and then wakes the scan if it has anything to see.
    pub fn produce<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.lock();
        let result = change(&mut state);
        let has_news = state.has_ended || !state.batches.is_empty();
        let consumer = state.consumer.take_if(|_| has_news);
        let others =
            if state.has_ended { std::mem::take(&mut state.producers) } else { Vec::new() };
        drop(state);
        consumer.into_iter().chain(others).for_each(Waker::wake);
        result
    }
}

/// The scan's end of a queue.
pub(super) struct Receiver(pub Arc<Queue>);

impl Batches for Receiver {
    fn start(&mut self, request: &ScanRequest) {
        let (context, memory) = (request.context.clone(), request.context.reservation());
        self.0.0.lock().scan =
            Some(Scan { is_streamed: request.is_streamed, context, memory, has_credit: true });
    }

    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<RecordBatch>>> {
        let mut guard = self.0.0.lock();
        let state = &mut *guard;
        let next = match state.batches.pop_front() {
            Some((batch, bytes)) => {
                let rows = batch.num_rows().max(LEAST_ROWS);
                (state.rows, state.bytes, state.taken) =
                    (state.rows - rows, state.bytes - bytes, state.taken + rows);
                if let Some(scan) = &mut state.scan {
                    scan.memory.resize(scan.memory.bytes().min(state.bytes))?;
                }
                Poll::Ready(Ok(Some(batch)))
            }
            None if state.has_ended => Poll::Ready(state.error.take().map_or(Ok(None), Err)),
            None => {
                state.consumer = Some(cx.waker().clone());
                Poll::Pending
            }
        };
        // Waking a producer for each batch would cost more than the batch.
        let is_low = state.batches.is_empty() || state.batches.len().is_power_of_two();
        let producers: smallvec::SmallVec<[_; 2]> =
            state.producers.drain(..if is_low { state.producers.len() } else { 0 }).collect();
        drop(guard);
        producers.into_iter().for_each(Waker::wake);
        next
    }

    fn backlog(&self, taken: usize) -> usize {
        let state = self.0.0.lock();
        match state.scan.as_ref().is_some_and(|scan| scan.is_streamed) {
            true => state.rows,
            false => state.rows + taken,
        }
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        let ended = State { is_abandoned: true, has_ended: state.has_ended, ..State::default() };
        let old = std::mem::replace(&mut *state, ended);
        drop(state);
        old.producers.into_iter().for_each(Waker::wake);
    }
}

/// About how much memory the rows take, without their dictionary. One thread asks this of every
/// batch, so strings are only sampled.
fn bytes_of(array: &ArrayRef) -> usize {
    if let Some(encoded) = array.as_any_dictionary_opt() {
        array.len() * encoded.keys().data_type().primitive_width().unwrap_or(0)
    } else if let Some(strings) = array.as_string_view_opt() {
        let sample = strings.views().iter().step_by(1 + strings.len() / SAMPLED_STRINGS);
        let sampled = sample.len().max(1);
        let lengths = sample.map(|view| *view as u32).filter(|len| *len > MAX_INLINE_VIEW_LEN);
        let mean = lengths.map(|len| len as usize).sum::<usize>() / sampled;
        strings.len() * (size_of::<u128>() + mean)
    } else if let Some(strings) = array.as_string_opt::<i32>() {
        let offsets = strings.value_offsets();
        size_of_val(offsets) + (offsets[strings.len()] - offsets[0]) as usize
    } else if let Some(lists) = array.as_list_opt::<i32>() {
        let offsets = lists.value_offsets();
        let (first, last) = (offsets[0] as usize, offsets[lists.len()] as usize);
        size_of_val(offsets) + bytes_of(&lists.values().slice(first, last - first))
    } else {
        Vector::Plain(array.clone()).bytes()
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::builder::{ListBuilder, StringViewBuilder};

    use super::*;

    #[test]
    fn a_slice_is_charged_for_its_own_strings() {
        let mut lists = ListBuilder::new(StringViewBuilder::new());
        for row in 0..2000 {
            lists.append_value([Some("x".repeat(if row < 1000 { 12 } else { 100 }))]);
        }
        let lists: ArrayRef = Arc::new(lists.finish());
        let strings = lists.as_list::<i32>().values();
        assert_eq!(bytes_of(&strings.slice(0, 0)), 0);
        assert_eq!(bytes_of(&strings.slice(0, 1000)), 16_000);
        assert_eq!(bytes_of(&strings.slice(1000, 1000)), 116_000);
        assert_eq!(bytes_of(&lists.slice(1000, 1000)), 120_004);
    }
}
