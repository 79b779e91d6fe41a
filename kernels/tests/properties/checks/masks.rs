//! Cutting, joining and reading masks and lists of rows, beside lists of flags.

use arrow_buffer::BooleanBuffer;
use sigla_kernels::{Indices, Isa};

use super::Check;
use super::draw::{Draw, mask_of, values_of};

pub const CHECKS: &[Check] = &[pieces, row_lists];

/// Masks are equal only if their padding is, on which unchecked reads rest.
fn pieces(_: Isa, draw: &mut Draw<'_>) {
    let (len, other_len) = (draw.len(), draw.len());
    let (flags, others) = (draw.flags(len), draw.flags(other_len));
    let mut mask = mask_of(&flags);
    assert!(mask.dropped_rows().eq((0..len).filter(|row| !flags[*row])));

    mask.append(&mask_of(&others));
    assert_eq!(mask, mask_of(&[&flags[..], &others].concat()));

    let rows = draw.range(len);
    let cut: Vec<_> = flags.iter().copied().take(rows.end).skip(rows.start).collect();
    mask.copy_from(&mask_of(&flags), rows);
    assert_eq!(mask, mask_of(&cut));

    let offset = draw.within(0..=other_len.min(70));
    mask.and_bits(&BooleanBuffer::from(&others[..]).slice(offset, other_len - offset));
    let both =
        cut.iter().enumerate().map(|(row, own)| *own && others.get(offset + row) == Some(&true));
    assert_eq!(mask, both.collect());
}

fn row_lists(isa: Isa, draw: &mut Draw<'_>) {
    let (column, mut arena) = (draw.any_column(), draw.arena());
    let flags = draw.flags(column.values.len());
    let mut rows = Indices::widened(isa, column.codes(isa));
    rows.retain(arena.scratch(isa), &mask_of(&flags)).unwrap();
    let kept = column.values.iter().zip(&flags).filter(|(_, kept)| **kept).map(|(row, _)| *row);
    assert_eq!(values_of(rows.codes()), kept.collect::<Vec<_>>(), "{isa}");

    let range = draw.range(9000);
    let expected = u32::try_from(range.end).is_ok().then(|| range.clone().collect());
    assert_eq!(Indices::of_range(range).ok().map(|rows| values_of(rows.codes())), expected);
}
