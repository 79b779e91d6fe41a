//! Integer lanes and the order of floats.

use std::cmp::Ordering;

use sigla_kernels::Isa;
use sigla_kernels::numbers::division::{Division, divided};
use sigla_kernels::numbers::{self, Operand, Operator};

use super::Check;
use super::draw::{Draw, mask_of, values_of};

pub const CHECKS: &[Check] =
    &[widen, narrow, rebase, nullable, combine, divide, total, blend, float_ranks];

/// SQL's order: NaN equals itself, and is above all numbers.
pub fn float_order(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
}

fn widen(isa: Isa, draw: &mut Draw<'_>) {
    let (column, start) = (draw.any_column(), draw.integer());
    let mut wide = vec![7; 3];
    numbers::widen(isa, column.codes(isa), start, &mut wide);
    let buffer = numbers::widen_in(draw.arena().scratch(isa), column.codes(isa), start);
    assert_eq!(buffer, wide, "{isa}");
    let exact = |code: &usize| *code as i128 + i128::from(start);
    assert_eq!(
        wide,
        column.values.iter().map(|code| exact(code) as i64).collect::<Vec<_>>(),
        "{isa}"
    );
}

fn rebase(isa: Isa, draw: &mut Draw<'_>) {
    let (column, new_len, mut arena) = (draw.any_column(), draw.bound(), draw.arena());
    let (len, near) = (column.bound - draw.within(0..=1), draw.within(0..=600) as i32 - 300);
    let (shift, bound) =
        (draw.pick(&[0, near, near, i32::MIN, i32::MAX]), new_len + draw.within(0..=2));
    let (codes, scratch) = (column.codes(isa), arena.scratch(isa));
    let rebased =
        numbers::rebased(scratch, codes, len as u32, shift, new_len as u32, bound).unwrap();
    let expected = column.values.iter().map(|code| match code.checked_add_signed(shift as isize) {
        _ if *code == len => new_len,
        moved => moved.filter(|moved| *moved < new_len).unwrap_or(new_len + 1),
    });
    assert_eq!(
        values_of(rebased.codes()),
        expected.map(|it| it.min(bound - 1)).collect::<Vec<_>>(),
        "{isa}"
    );
    assert!(numbers::rebased(scratch, codes, len as u32, shift, u32::MAX, bound).is_err());
}

fn narrow(isa: Isa, draw: &mut Draw<'_>) {
    let (len, bound, start) = (draw.len(), draw.bound(), draw.integer());
    let offsets = draw.integers(len);
    let values: Vec<_> = offsets.iter().map(|offset| offset.wrapping_add(start)).collect();
    let extremes = values.iter().copied().min().zip(values.iter().copied().max());
    assert_eq!(numbers::min_max(isa, &values), extremes, "{isa}");

    let codes = numbers::narrow(draw.arena().scratch(isa), &values, start, bound).unwrap();
    let code = |offset: i64| usize::try_from(offset).map_or(bound - 1, |code| code.min(bound - 1));
    assert_eq!(
        values_of(codes.codes()),
        offsets.into_iter().map(code).collect::<Vec<_>>(),
        "{isa}"
    );
}

fn nullable(isa: Isa, draw: &mut Draw<'_>) {
    let (len, start) = (draw.len(), draw.integer());
    let (values, flags) = (draw.integers(len), draw.flags(len));
    let (mask, valid) =
        (mask_of(&flags), || (0..len).filter(|row| flags[*row]).map(|row| values[row]));
    assert_eq!(
        numbers::min_max_where(isa, &values, &mask),
        Ok(valid().min().zip(valid().max())),
        "{isa}"
    );

    // The range ends within an `i64`, and leaves two codes after its own.
    let size = draw.integer().unsigned_abs().min(i64::MAX.abs_diff(start)).min(u64::MAX - 2);
    let mask = draw.flag().then_some(&mask);
    let code = |row: usize| match u64::try_from(i128::from(values[row]) - i128::from(start)) {
        _ if mask.is_some() && !flags[row] => size,
        Ok(offset) if offset < size => offset,
        _ => size + 1,
    };
    let codes = numbers::offsets(draw.arena().scratch(isa), &values, mask, start, size).unwrap();
    assert_eq!(codes, (0..len).map(code).collect::<Vec<_>>(), "{isa}");
}

fn blend(isa: Isa, draw: &mut Draw<'_>) {
    let len = draw.len();
    let (old, column, constant) = (draw.integers(len), draw.integers(len), draw.integer());
    let (flags, mut values) = (draw.flags(len), old.clone());
    let source = draw.pick(&[Operand::Column(&column[..]), Operand::Constant(constant)]);
    numbers::blend(isa, &mask_of(&flags), source, &mut values).unwrap();
    let chosen = |row: usize| if flags[row] { operand_at(source, row) } else { old[row] };
    assert_eq!(values, (0..len).map(chosen).collect::<Vec<_>>(), "{isa}");
}

fn combine(isa: Isa, draw: &mut Draw<'_>) {
    let len = draw.len();
    let (left, column, constant) = (draw.integers(len), draw.integers(len), draw.integer());
    let operator =
        draw.pick(&[Operator::Add, Operator::Subtract, Operator::SubtractFrom, Operator::Multiply]);
    let right = draw.pick(&[Operand::Column(&column[..]), Operand::Constant(constant)]);
    let out = numbers::combined(draw.arena().scratch(isa), operator, &left, right).unwrap();
    let exact = |row: usize| {
        let (a, b) = (i128::from(left[row]), i128::from(operand_at(right, row)));
        match operator {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::SubtractFrom => b - a,
            Operator::Multiply => a * b,
            other => unimplemented!("{other:?}"),
        }
    };
    assert_eq!(out, (0..len).map(|row| exact(row) as i64).collect::<Vec<_>>(), "{isa}");
}

fn total(isa: Isa, draw: &mut Draw<'_>) {
    let column = draw.any_column();
    let expected: usize = column.values.iter().sum();
    assert_eq!(numbers::total(isa, column.codes(isa)), expected as u128, "{isa}");
    // Narrow lanes are added up before they overflow.
    let (code, len) = (draw.pick(&[255, 65_535]), draw.pick(&[0, 1, 1, 1, 16_449, 65_601]));
    let greatest = sigla_kernels::CodeBuffer::repeat(code, len).unwrap();
    assert_eq!(numbers::total(isa, greatest.codes()), u128::from(code) * len as u128, "{isa}");
}

fn divide(isa: Isa, draw: &mut Draw<'_>) {
    use Division::*;
    let (len, shifts) = (draw.len(), [0, 12, 13, 13, 30, 56, 61]);
    let (shift, other) = (draw.pick(&shifts), draw.pick(&shifts));
    let column: Vec<_> = draw.integers(len).iter().map(|it| it >> other).collect();
    let divisors = [Operand::Column(&column[..]), Operand::Constant(draw.integer() >> other)];
    let divisors = draw.pick(&divisors);
    // Random numbers would seldom lie on a multiple or a half, or beside one.
    let near = |(row, value): (usize, i64)| {
        let (value, by) = (value >> shift, operand_at(divisors, row));
        let multiple = value.wrapping_sub(value.checked_rem(by).unwrap_or(0));
        let offsets = [0, 1, -1, by / 2, by / -2, by / 2 + 1];
        offsets.get(row % 7).map_or(value, |offset| multiple.wrapping_add(*offset))
    };
    let values: Vec<_> = draw.integers(len).into_iter().enumerate().map(near).collect();
    let sizes = (0..len).flat_map(|row| [values[row], operand_at(divisors, row)]);
    let largest = sizes.map(i64::unsigned_abs).max().unwrap_or(0);
    let division = draw.pick(&[Truncated, Floor, Ceiling, Rounded, Remainder, Modulo]);
    let results = divided(draw.arena().scratch(isa), division, &values, divisors, largest).unwrap();
    for row in (0..len).filter(|row| operand_at(divisors, *row) != 0) {
        let (a, b) = (i128::from(values[row]), i128::from(operand_at(divisors, row)));
        let floor = |a: i128| (a * b.signum()).div_euclid(b.abs());
        let expected = match division {
            Truncated => a / b,
            Floor => floor(a),
            Ceiling => -floor(-a),
            Rounded => (2 * a + a.signum() * b.abs()) / (2 * b),
            Remainder => a % b,
            Modulo => a - floor(a) * b,
            other => unimplemented!("{other:?}"),
        };
        assert_eq!(results[row], expected as i64, "{isa}: {division:?} of {a} and {b}");
    }
}

pub fn operand_at<T: Copy>(operand: Operand<'_, T>, row: usize) -> T {
    match operand {
        Operand::Column(column) => column[row],
        Operand::Constant(constant) => constant,
    }
}

fn float_ranks(_: Isa, draw: &mut Draw<'_>) {
    for [a, b] in draw.floats(64).as_chunks().0 {
        let rank = numbers::float_rank(*a);
        assert_eq!(rank.cmp(&numbers::float_rank(*b)), float_order(*a, *b), "{a} and {b}");
        assert!(float_order(numbers::float_of_rank(rank), *a).is_eq(), "{a}");
    }
}
