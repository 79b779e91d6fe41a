//! Brings what parallel jobs make of their morsels back into order, for one receiver.
//!
//! It holds a bounded load, and senders wait for room: that is how a slow reader holds a query back.
//! The sender of the earliest morsel has an allowance of its own, since nothing can be received
//! before its items. An error is an item too, so a reader that stops early never meets one from a
//! row that it did not ask for.

use std::collections::VecDeque;
use std::task::{Poll, Waker};

use super::sync::Mutex;
use crate::Result;

pub(crate) struct Channel<T> {
    capacity: usize,
    state: Mutex<State<T>>,
}

struct State<T> {
    /// The morsels from the number `first` on.
    morsels: VecDeque<Items<T>>,
    first: usize,
    load: usize,
    is_closed: bool,
    /// Each waiting sender, by its morsel.
    senders: Vec<(usize, Waker)>,
    receiver: Option<Waker>,
}

struct Items<T> {
    /// Each with its load.
    items: VecDeque<(Result<T>, usize)>,
    load: usize,
    has_ended: bool,
}

impl<T> State<T> {
    fn load_before(&self, morsel: usize) -> usize {
        match morsel == self.first {
            true => self.morsels.front().map_or(0, |first| first.load),
            false => self.load,
        }
    }
}

impl<T> Channel<T> {
    pub fn new(capacity: usize) -> Self {
        let (morsels, senders) = Default::default();
        let state = State { morsels, first: 0, load: 0, is_closed: false, senders, receiver: None };
        Self { capacity: capacity.max(1), state: Mutex::new(state) }
    }

    /// Whether the sender of this morsel may make another item.
    pub fn poll_room(&self, morsel: usize, waker: &Waker) -> Poll<()> {
        let mut state = self.state.lock();
        if state.load_before(morsel) < self.capacity {
            return Poll::Ready(());
        }
        state.senders.retain(|(other, _)| *other != morsel);
        state.senders.push((morsel, waker.clone()));
        Poll::Pending
    }

    pub fn send(&self, morsel: usize, item: Result<T>, load: usize) {
        self.change(morsel, load, |own| own.items.push_back((item, load)));
    }

    /// Every morsel must be ended, even if it gave nothing.
    pub fn end_morsel(&self, morsel: usize) {
        self.change(morsel, 0, |own| own.has_ended = true);
    }

    fn change(&self, morsel: usize, load: usize, change: impl FnOnce(&mut Items<T>)) {
        let mut state = self.state.lock();
        let position = morsel - state.first;
        while state.morsels.len() <= position {
            state.morsels.push_back(Items { items: VecDeque::new(), load: 0, has_ended: false });
        }
        change(&mut state.morsels[position]);
        state.morsels[position].load += load;
        state.load += load;
        let mut woken = self.advance(&mut state);
        let has_item = state.morsels.front().is_some_and(|first| !first.items.is_empty());
        woken.extend(state.receiver.take_if(|_| has_item));
        drop(state);
        woken.into_iter().for_each(Waker::wake);
    }

    /// Says that no more morsels will come.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        let receiver = state.receiver.take();
        drop(state);
        receiver.into_iter().for_each(Waker::wake);
    }

    /// The next item in order, or none at the end.
    pub fn poll_receive(&self, waker: &Waker) -> Poll<Option<Result<T>>> {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let item = state.morsels.front_mut().and_then(|first| {
            let (item, load) = first.items.pop_front()?;
            (first.load, state.load) = (first.load - load, state.load - load);
            Some(item)
        });
        if item.is_none() && !state.is_closed {
            state.receiver = Some(waker.clone());
            return Poll::Pending;
        }
        let woken = self.advance(state);
        drop(guard);
        woken.into_iter().for_each(Waker::wake);
        Poll::Ready(item)
    }

    pub fn is_drained(&self) -> bool {
        self.state.lock().morsels.iter().all(|morsel| morsel.items.is_empty())
    }

    pub fn load(&self) -> usize {
        self.state.lock().load
    }

    /// Drops the morsels that have been received, and gives the senders that have room for more
    /// than one item, which repays waking them.
    fn advance(&self, state: &mut State<T>) -> smallvec::SmallVec<[Waker; 2]> {
        while state.morsels.pop_front_if(|it| it.has_ended && it.items.is_empty()).is_some() {
            state.first += 1;
        }
        let mut senders = std::mem::take(&mut state.senders);
        let has_room =
            |(morsel, _): &mut (usize, _)| state.load_before(*morsel) <= self.capacity / 2;
        let woken = senders.extract_if(.., has_room).map(|(_, waker)| waker).collect();
        state.senders = senders;
        woken
    }
}
