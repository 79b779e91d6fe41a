//! Several key columns as one value that can be hashed: a word if they fit one, and else bytes.

mod bytes;
mod packed;
mod parts;

pub(super) use bytes::{AllRows, RowEncoder};
pub(super) use packed::Packer;
pub(super) use parts::{all_codes, concat_values, in_parts};
