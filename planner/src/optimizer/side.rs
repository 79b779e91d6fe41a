//! The two inputs of a join.

use std::ops::{Index, IndexMut};

use crate::ColumnId;

/// Tells the left side's columns from the right side's.
pub(crate) type IsLeft<'a> = &'a dyn Fn(ColumnId) -> bool;

/// One input of a join. It indexes a pair that has the left side's item first.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Left,
    Right,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Left, Self::Right];

    /// The side that gives `column`.
    pub fn of(column: ColumnId, is_left: IsLeft) -> Self {
        if is_left(column) { Self::Left } else { Self::Right }
    }

    pub fn other(self) -> Self {
        [Self::Right, Self::Left][self]
    }
}

impl<T> Index<Side> for [T; 2] {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        &self[side as usize]
    }
}

impl<T> IndexMut<Side> for [T; 2] {
    fn index_mut(&mut self, side: Side) -> &mut T {
        &mut self[side as usize]
    }
}
