//! Row numbers.

/// In place of a row's number: there is none.
pub const NO_ROW: u32 = u32::MAX;
