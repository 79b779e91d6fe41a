//! Arrays with a state for each group: how they grow, move, and merge with other threads'.

use sigla_kernels::{Codes, Indices, Isa};

/// Some groups of one thread's table, and the merged group that each belongs to.
pub(super) struct Route {
    pub table: usize,
    pub from: Indices,
    pub to: Indices,
}

/// One partition of the merged groups.
pub(super) struct Merge<'a> {
    pub isa: Isa,
    pub routes: &'a [Route],
    pub groups: usize,
}

impl Merge<'_> {
    /// Folds each table's `states` into one for each merged group. A table's states may stop short,
    /// if its last groups never had a value.
    pub fn fold<'s, S: Copy + 's, T: Clone>(
        &self,
        states: impl Fn(usize) -> &'s [S],
        (absent, start): (S, T),
        fold: impl FnMut(&mut T, S),
    ) -> Vec<T> {
        let mut merged = vec![start; self.groups];
        self.fold_into(&mut merged, states, absent, fold);
        merged
    }

    /// The same, onto states that are merged already.
    pub fn fold_into<'s, S: Copy + 's, T>(
        &self,
        merged: &mut [T],
        states: impl Fn(usize) -> &'s [S],
        absent: S,
        mut fold: impl FnMut(&mut T, S),
    ) {
        for Route { table, from, to } in self.routes {
            let states = states(*table);
            if states.is_empty() {
                continue;
            }
            for (from, to) in from.as_slice().iter().zip(to.as_slice()) {
                fold(&mut merged[*to as usize], *states.get(*from as usize).unwrap_or(&absent));
            }
        }
    }
}

/// Where each group of a table goes when its keys get wider domains.
pub(super) struct Moves {
    pub from: Indices,
    pub to: Indices,
}

impl Moves {
    pub fn apply<T: Clone>(&self, states: &mut Vec<T>, start: T) {
        if states.is_empty() {
            return;
        }
        let mut old = std::mem::replace(states, vec![start; self.to.codes().bound()]);
        for (from, to) in self.from.as_slice().iter().zip(self.to.as_slice()) {
            if let Some(state) = old.get_mut(*from as usize) {
                std::mem::swap(&mut states[*to as usize], state);
            }
        }
    }
}

/// Makes room for the state of every group that `ids` may name.
pub(super) fn grow<'a, T: Clone>(states: &'a mut Vec<T>, ids: Codes<'_>, start: T) -> &'a mut [T] {
    if states.is_empty() {
        // Zeroed memory can come straight from the system, and be touched only where it is used.
        *states = vec![start; ids.bound()];
    } else if states.len() < ids.bound() {
        states.resize(ids.bound(), start);
    }
    states
}

pub(super) fn bytes_of<T>(states: &Vec<T>) -> usize {
    states.capacity() * size_of::<T>()
}
