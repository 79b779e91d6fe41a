//! Masks, the tests that narrow them, and fetching the rows that they keep.

use std::cmp::Ordering;
use std::fmt::Debug;
use std::iter::repeat_n;

use arrow_buffer::{BooleanBuffer, OffsetBuffer};
use bytemuck::Pod;
use sigla_kernels::filter::{self, CodeSet, Comparison, Operands};
use sigla_kernels::numbers::Operand;
use sigla_kernels::{Indices, Isa, Mask};

use super::Check;
use super::draw::{Draw, check_keeps, mask_of, values_of};
use super::numbers::{float_order, operand_at};

pub const CHECKS: &[Check] =
    &[mask_logic, nested_masks, range, set, sparse_set, comparisons, compaction, lookup, columns];

fn mask_logic(isa: Isa, draw: &mut Draw<'_>) {
    let len = draw.len();
    let (a, b) = (draw.flags(len), draw.flags(len));
    let expected = |operator: fn(bool, bool) -> bool| {
        (0..len).map(|row| operator(a[row], b[row])).collect::<Mask>()
    };
    let changed = |change: fn(&mut Mask, &Mask)| {
        let mut mask = mask_of(&a);
        change(&mut mask, &mask_of(&b));
        mask
    };
    assert_eq!(changed(|a, b| a.and(b).unwrap()), expected(|a, b| a && b));
    assert_eq!(changed(|a, b| a.or(b).unwrap()), expected(|a, b| a || b));
    assert_eq!(changed(|a, b| a.and_not(b).unwrap()), expected(|a, b| a && !b));
    assert_eq!(changed(|a, _| a.negate()), expected(|a, _| !a));
    assert_eq!(Mask::all(len), expected(|_, _| true));
    assert_eq!(Mask::none(len), expected(|_, _| false));

    let mask = mask_of(&a);
    assert_eq!(mask.count(isa), a.iter().filter(|kept| **kept).count(), "{isa}");
    assert!(mask.rows().eq((0..len).filter(|row| a[*row])));
    assert!((0..len + 70).all(|row| mask.get(row) == (row < len && a[row])));

    let (start, most) = (draw.within(0..=len), draw.range(len).end);
    let part: Mask = a.iter().copied().skip(start).take(most).collect();
    assert_eq!(mask.slice(start..start.saturating_add(most)), part);
    assert_eq!(Mask::from(&BooleanBuffer::from(mask).slice(start, part.len())), part);
}

fn nested_masks(isa: Isa, draw: &mut Draw<'_>) {
    let len = draw.len();
    let (rows, bits) = (draw.flags(len), draw.flags(len));
    let inner = kept(bits.iter().copied(), &rows);
    let compacted = filter::compact_bits(isa, &mask_of(&bits), &mask_of(&rows));
    assert_eq!(compacted, Ok(mask_of(&inner)), "{isa}");

    let mut both = mask_of(&rows);
    both.and_kept(isa, &mask_of(&inner)).unwrap();
    assert_eq!(both, (0..len).map(|row| rows[row] && bits[row]).collect(), "{isa}");

    let longest = draw.pick(&[0, 1, 5, 150]);
    let lengths: Vec<_> = (0..=len).map(|_| draw.rng.usize(..=longest)).collect();
    let offsets = OffsetBuffer::from_lengths(lengths.iter().copied()).slice(1, len);
    let elements = rows.iter().zip(&lengths[1..]).flat_map(|(kept, len)| repeat_n(*kept, *len));
    assert_eq!(mask_of(&rows).of_elements(&offsets), Ok(elements.collect()));
}

fn range(isa: Isa, draw: &mut Draw<'_>) {
    let column = draw.any_column();
    let end = draw.pick(&[column.bound, 256, 65_536]).min(column.bound);
    let range = draw.range(end);
    check_keeps(
        isa,
        draw,
        column.values.len(),
        |mask| filter::keep_range(isa, column.codes(isa), range.clone(), mask),
        |row| range.contains(&column.values[row]),
    );
}

fn set(isa: Isa, draw: &mut Draw<'_>) {
    let column = draw.any_column();
    let spare = draw.pick(&[0, 1, 300]);
    let members = draw.flags(column.bound + spare);
    let set = CodeSet::new(isa, mask_of(&members));
    let span = members.iter().position(|is| *is).zip(members.iter().rposition(|is| *is));
    assert_eq!(set.span(), span.map_or(0..0, |(first, last)| first..last + 1));
    check_keeps(
        isa,
        draw,
        column.values.len(),
        |mask| filter::keep_set(isa, column.codes(isa), &set, mask),
        |row| members[column.values[row]],
    );
}

/// A large set fetches few rows one by one. Their list is fullest with just under four to a block.
fn sparse_set(isa: Isa, draw: &mut Draw<'_>) {
    let (len, step) = (draw.len(), draw.pick(&[15, 16, 17, 64]));
    let (column, members) = (draw.column(len, 20_000), draw.flags(20_000));
    let was_kept = |row: usize| row.is_multiple_of(step) && !row.is_multiple_of(64 * 64);
    let mut mask: Mask = (0..len).map(was_kept).collect();
    let set = CodeSet::new(isa, mask_of(&members));
    filter::keep_set(isa, column.codes(isa), &set, &mut mask).unwrap();
    let expected = (0..len).map(|row| was_kept(row) && members[column.values[row]]);
    assert_eq!(mask, expected.collect(), "{isa}");
}

fn comparisons(isa: Isa, draw: &mut Draw<'_>) {
    let len = draw.len();
    let (integers, floats) = (draw.integers(2 * len + 1), draw.floats(2 * len + 1));
    let narrow: Vec<_> = integers.iter().map(|value| *value as i32).collect();
    compare(isa, draw, &narrow, Operands::I32, |a, b| a.cmp(&b));
    compare(isa, draw, &integers, Operands::I64, |a, b| a.cmp(&b));
    compare(isa, draw, &floats, Operands::F64, float_order);
}

/// `values` holds two columns and then a constant.
fn compare<'a, T: Copy>(
    isa: Isa,
    draw: &mut Draw<'_>,
    values: &'a [T],
    operands: fn(&'a [T], Operand<'a, T>) -> Operands<'a>,
    order: fn(T, T) -> Ordering,
) {
    let len = values.len() / 2;
    let left = &values[..len];
    let right =
        draw.pick(&[Operand::Column(&values[len..2 * len]), Operand::Constant(values[2 * len])]);
    let (comparison, holds) = draw.pick(&[
        (Comparison::Equal, Ordering::is_eq as fn(_) -> _),
        (Comparison::NotEqual, Ordering::is_ne),
        (Comparison::Less, Ordering::is_lt),
        (Comparison::LessOrEqual, Ordering::is_le),
        (Comparison::Greater, Ordering::is_gt),
        (Comparison::GreaterOrEqual, Ordering::is_ge),
    ]);
    check_keeps(
        isa,
        draw,
        len,
        |mask| filter::keep_compared(isa, comparison, operands(left, right), mask),
        |row| holds(order(left[row], operand_at(right, row))),
    );
}

fn compaction(isa: Isa, draw: &mut Draw<'_>) {
    let column = draw.any_column();
    let flags = draw.flags(column.values.len());
    let mask = mask_of(&flags);

    let mut rows = Indices::new(isa, vec![7; 3], 8).unwrap();
    filter::select(isa, &mask, &mut rows).unwrap();
    assert_eq!(values_of(rows.codes()), kept(0..flags.len(), &flags), "{isa}");

    let codes = filter::compact_codes(isa, column.codes(isa), &mask).unwrap();
    assert_eq!(values_of(codes.codes()), kept(column.values, &flags), "{isa}");

    compact(isa, &flags, || draw.rng.u64(..));
    compact(isa, &flags, || draw.rng.u128(..));
    compact(isa, &flags, || [draw.rng.u8(..), 1, 2]);
    compact(isa, &flags, || [draw.rng.u8(..), 1, 2, 3]);
    compact(isa, &flags, || [draw.rng.u64(..); 9]);
    compact(isa, &flags, || ());
}

fn compact<T: Pod + PartialEq + Debug>(isa: Isa, flags: &[bool], value: impl FnMut() -> T) {
    let values: Vec<_> = std::iter::repeat_with(value).take(flags.len()).collect();
    assert_eq!(filter::compact(isa, &values, &mask_of(flags)), Ok(kept(values, flags)), "{isa}");
}

fn kept<T>(values: impl IntoIterator<Item = T>, flags: &[bool]) -> Vec<T> {
    values.into_iter().zip(flags).filter(|(_, kept)| **kept).map(|(value, _)| value).collect()
}

fn lookup(isa: Isa, draw: &mut Draw<'_>) {
    let column = draw.any_column();
    let (entries, bound) = (column.bound + draw.pick(&[0, 1, 300]), draw.bound());
    let table = draw.column(entries, bound);
    let expected: Vec<_> = column.values.iter().map(|code| table.values[*code]).collect();
    assert_eq!(filter::lookup(&table.values, column.codes(isa)).unwrap(), expected);
    let mapped =
        filter::remap(draw.arena().scratch(isa), table.codes(isa), column.codes(isa)).unwrap();
    assert_eq!(values_of(mapped.codes()), expected, "{isa}");
}

/// The forms that write into an arena, or into the caller's mask.
fn columns(isa: Isa, draw: &mut Draw<'_>) {
    let (rows, mut arena) = (draw.any_column(), draw.arena());
    let (codes, len, scratch) = (rows.codes(isa), rows.values.len(), arena.scratch(isa));
    let (flags, bits) = (draw.flags(len), draw.flags(len));
    let (mask, kept) = (mask_of(&flags), || (0..len).filter(|row| flags[*row]));

    let words = draw.words(len);
    let wide: Vec<_> = words.iter().map(|word| i128::from(*word) << 40).collect();
    assert!(
        filter::compact_in(scratch, &words, &mask)
            .unwrap()
            .iter()
            .eq(kept().map(|row| &words[row])),
        "{isa}"
    );
    assert!(
        filter::compact_in(scratch, &wide, &mask).unwrap().iter().eq(kept().map(|row| &wide[row])),
        "{isa}"
    );
    let compact = filter::compact_codes(scratch, codes, &mask).unwrap();
    assert_eq!(
        values_of(compact.codes()),
        kept().map(|row| rows.values[row]).collect::<Vec<_>>(),
        "{isa}"
    );
    let mut out = mask_of(&draw.flags(100));
    filter::compact_bits_into(isa, &mask_of(&bits), &mask, &mut out).unwrap();
    assert_eq!(out, kept().map(|row| bits[row]).collect(), "{isa}");

    let table: Vec<_> = (0..rows.bound as u64).map(|code| code.wrapping_mul(0x9E37_79B9)).collect();
    assert!(
        filter::lookup_in(scratch, &table, codes)
            .unwrap()
            .iter()
            .eq(rows.values.iter().map(|code| &table[*code]))
    );
    assert!(filter::lookup_in(scratch, &table[1..], codes).is_err());
    let (offset, is_set) = (draw.within(0..=70), |code: usize| (code * 5 % 7) < 3);
    let table = BooleanBuffer::collect_bool(offset + rows.bound, is_set).slice(offset, rows.bound);
    let gathered = filter::gather_bits(scratch, &table, codes).unwrap();
    assert!(gathered.iter().eq(rows.values.iter().map(|code| is_set(offset + code))));
}
