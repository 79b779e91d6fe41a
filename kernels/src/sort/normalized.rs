//! Normalized keys: strings, and the columns after them, as bytes that order as the rows do.
//!
//! UTF-8 has no byte above `0xF4`. So adding two to each makes room for an end mark and for NULL, and
//! a string needs no escapes. The copy also brings a sort's strings together from wherever they lie.

use arrow_array::{Array, StringViewArray};

use super::Order;
use crate::error::same_length;
use crate::isa::with_lanes;
use crate::strings::span::Span;
use crate::{Isa, Result};

/// A string is copied this many bytes at a time, and whatever that brings from past its end is
/// overwritten by the next.
const STEP: usize = 32;
const END: u8 = 1;

/// One column of [`NormalizedKeys`].
#[derive(Clone, Copy, Debug)]
pub enum NormalizedColumn<'a> {
    /// Strings, in this order.
    Strings(&'a StringViewArray, Order),
    /// Bytes for each row, such as arrow-row's, of which none is a proper prefix of another.
    Bytes(&'a [&'a [u8]]),
}

/// What [`SortKeys::set_tails`](super::SortKeys::set_tails) takes.
#[derive(Clone, Debug)]
pub struct NormalizedKeys {
    bytes: Vec<u8>,
    /// Where each row starts, and then where the last one ends.
    starts: Vec<usize>,
}

impl NormalizedKeys {
    /// How many bytes the tails of these columns take at most.
    pub fn bytes_for(columns: &[NormalizedColumn<'_>]) -> usize {
        let bytes = |column: &NormalizedColumn<'_>| -> usize {
            match column {
                NormalizedColumn::Strings(strings, _) => {
                    strings.lengths().map(|it| it as usize + 1).sum()
                }
                NormalizedColumn::Bytes(rows) => rows.iter().map(|row| row.len()).sum(),
            }
        };
        columns.iter().map(bytes).sum()
    }

    /// The tails of `rows` rows with these columns, the most significant first.
    pub fn new(isa: Isa, rows: usize, columns: &[NormalizedColumn<'_>]) -> Result<Self> {
        columns.iter().try_for_each(|column| match column {
            NormalizedColumn::Strings(strings, _) => same_length(rows, strings.len()),
            NormalizedColumn::Bytes(own) => same_length(rows, own.len()),
        })?;
        let mut bytes = Vec::with_capacity(Self::bytes_for(columns) + STEP);
        let mut starts = vec![0; rows + 1];
        with_lanes!(isa, |_| for (row, end) in starts[1..].iter_mut().enumerate() {
            for column in columns {
                match *column {
                    NormalizedColumn::Strings(strings, order) if strings.is_null(row) => {
                        bytes.push(if order.nulls_first { 0 } else { u8::MAX });
                    }
                    NormalizedColumn::Strings(strings, order) => {
                        let flip = if order.descending { u8::MAX } else { 0 };
                        push(&mut bytes, Span::of(strings, row), flip);
                    }
                    NormalizedColumn::Bytes(own) => bytes.extend_from_slice(own[row]),
                }
            }
            *end = bytes.len();
        });
        Ok(Self { bytes, starts })
    }

    /// Each row's tail.
    pub fn rows(&self) -> Vec<&[u8]> {
        self.starts.windows(2).map(|ends| &self.bytes[ends[0]..ends[1]]).collect()
    }
}

#[inline(always)]
fn push(out: &mut Vec<u8>, Span { memory, mut bytes }: Span<'_>, flip: u8) {
    let (end, shifted) = (out.len() + bytes.len(), |byte: u8| byte.wrapping_add(END + 1) ^ flip);
    while bytes.start < bytes.end
        && let Some(step) = memory[bytes.start..].first_chunk::<STEP>()
    {
        let mut step = *step;
        step.iter_mut().for_each(|byte| *byte = shifted(*byte));
        out.extend_from_slice(&step);
        bytes.start += STEP;
    }
    out.extend(memory.get(bytes).unwrap_or_default().iter().map(|byte| shifted(*byte)));
    out.truncate(end);
    out.push(END ^ flip);
}
