//! Cutting, joining and reading masks and lists of rows, beside lists of flags.

use arrow_buffer::BooleanBuffer;
use sigla_kernels::filter::keep_range;
use sigla_kernels::{Indices, Isa, Mask};

use super::Check;
use super::draw::{Draw, check_keeps, mask_of, values_of};

pub const CHECKS: &[Check] = &[pieces, counts, long_masks, row_lists];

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

/// A mask remembers its count, which every change must keep true.
fn counts(isa: Isa, draw: &mut Draw<'_>) {
    let mut mask = Mask::all(draw.within(0..=300));
    for _ in 0..12 {
        let mut other = mask_of(&draw.flags(mask.len()));
        other.recount(isa);
        match draw.within(0..=11) {
            0 => mask.and(&other).unwrap(),
            1 => mask.or(&other).unwrap(),
            2 => mask.and_not(&other).unwrap(),
            3 => mask.and_bits(&other.into()),
            4 => mask.negate(),
            5 => mask.set(draw.within(0..=300), draw.flag()),
            6 => mask.copy_from(&other, draw.range(other.len())),
            7 => mask.append(&other.slice(0..70)),
            8 => mask.keep_none(),
            9 => mask.reset(draw.within(0..=300)),
            10 => mask.and_kept(isa, &other.slice(0..mask.count(isa))).unwrap(),
            _ => mask = other,
        }
        assert_eq!(mask.recount(isa), mask.rows().count(), "{isa}");
    }
}

/// Only masks about as long as a segment are read in several streams, and in several stretches.
fn long_masks(isa: Isa, draw: &mut Draw<'_>) {
    let len = draw.pick(&[0, 0, 0, 0, 0, 1 << 15, 1 << 17]) + draw.within(0..=400);
    let column = draw.column(len, 100);
    let keep = |mask: &mut Mask| keep_range(isa, column.codes(isa), 20..60, mask);
    check_keeps(isa, draw, len, keep, |row| (20..60).contains(&column.values[row]));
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
