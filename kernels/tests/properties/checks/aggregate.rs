//! Folding rows into groups, and numbering groups.

use std::collections::HashMap;
use std::fmt::Debug;

use sigla_kernels::aggregate::{Addend, GroupTable, Groups, Strategy, append_digit};
use sigla_kernels::{Indices, Isa, Result};

use super::Check;
use super::draw::{Column, Draw, values_of};

pub const CHECKS: &[Check] = &[digits, counts, byte_counts, integers, totals, floats, numbering];

/// Checks that under each strategy `kernel` changes the states as `update(state, row)` does.
fn check_fold<T: Copy + PartialEq + Debug>(
    isa: Isa,
    ids: &Column,
    start: T,
    kernel: impl Fn(Groups<'_>, &mut [T]) -> Result<()>,
    update: impl Fn(T, usize) -> T,
) {
    // The state past the last group must stay as it is.
    let mut expected = vec![start; ids.bound + 1];
    for (row, id) in ids.values.iter().enumerate() {
        expected[*id] = update(expected[*id], row);
    }
    let columns = [ids.codes(isa)];
    let groups = Groups::new(isa, columns[0]).prefetching_after(&columns);
    for strategy in
        [None, Some(Strategy::Registers), Some(Strategy::Replicated), Some(Strategy::Dense)]
    {
        let mut states = vec![start; ids.bound + 1];
        kernel(strategy.map_or(groups, |forced| groups.with_strategy(forced)), &mut states)
            .unwrap();
        assert_eq!(states, expected, "{isa}, {strategy:?}");
    }
}

fn digits(isa: Isa, draw: &mut Draw<'_>) {
    let (number, radix) = (draw.any_column(), draw.bound());
    let digit = draw.column(number.values.len(), radix);
    let ids = append_digit(draw.arena().scratch(isa), number.codes(isa), digit.codes(isa)).ok();
    let expected = number.values.iter().zip(&digit.values).map(|(high, low)| high * radix + low);
    let bound = u32::try_from(number.bound * radix).ok();
    assert_eq!(
        ids.map(|ids| (values_of(ids.codes()), ids.codes().bound())),
        bound.map(|bound| (expected.collect(), bound as usize)),
        "{isa}"
    );
}

fn counts(isa: Isa, draw: &mut Draw<'_>) {
    // Few groups are counted in strips of 8,192 rows, and a scan gives up to four at a time.
    let (len, bound) = (draw.pick(&[0, 0, 0, 1, 3]) * 8192 + draw.len(), draw.bound());
    let (ids, start) = (draw.column(len, bound), draw.integer() as u32);
    check_fold(isa, &ids, start, |groups, out| groups.count(out), |count, _| count.wrapping_add(1));
}

fn byte_counts(isa: Isa, draw: &mut Draw<'_>) {
    let (ids, start) = (draw.any_column(), draw.pick(&[0, 200, 255]));
    let (mut bytes, mut wrapped) = (vec![start; ids.bound + 1], Vec::new());
    let mut expected = vec![usize::from(start); bytes.len()];
    ids.values.iter().for_each(|id| expected[*id] += 1);
    Groups::new(isa, ids.codes(isa)).count_in_bytes(&mut bytes, &mut wrapped).unwrap();
    let mut counts: Vec<_> = bytes.into_iter().map(usize::from).collect();
    wrapped.into_iter().for_each(|id| counts[id as usize] += 256);
    assert_eq!(counts, expected, "{isa}");
}

fn integers(isa: Isa, draw: &mut Draw<'_>) {
    let (ids, start) = (&draw.any_column(), draw.integer());
    let values = &draw.integers(ids.values.len());
    let add = |sum: i64, row: usize| sum.wrapping_add(values[row]);
    let add_wide = |sum, row: usize| sum + i128::from(values[row]);
    let (lower, raise) =
        (|min, row: usize| values[row].min(min), |max, row: usize| values[row].max(max));
    match draw.within(0..=3) {
        0 => check_fold(isa, ids, start, |groups, out| groups.sum(values, out), add),
        1 => {
            check_fold(isa, ids, start.into(), |groups, out| groups.sum_wide(values, out), add_wide)
        }
        2 => check_fold(isa, ids, start, |groups, out| groups.min(values, out), lower),
        _ => check_fold(isa, ids, start, |groups, out| groups.max(values, out), raise),
    }
}

fn totals(isa: Isa, draw: &mut Draw<'_>) {
    let (len, bounds) = (draw.len(), [draw.within(1..=260), draw.bound()]);
    let [ids, offsets] = bounds.map(|bound| draw.column(len, bound));
    let (start, least) = (draw.integer(), draw.integer());
    let greatest = least.saturating_add(draw.pick(&[0, 1, 255, 1 << 30, i64::MAX]));
    let ends = [least, greatest, greatest];
    let value = |_| *ends.get(draw.rng.usize(..4)).unwrap_or(&draw.rng.i64(least..=greatest));
    let values: Vec<_> = (0..len).map(value).collect();
    let started = offsets.values.iter().map(|offset| start.wrapping_add(*offset as i64)).collect();
    let choices = [
        (Addend::Offsets(offsets.codes(isa), start), &started),
        (Addend::Values(&values, (least, greatest)), &values),
    ];
    let (addends, columns): (Vec<_>, Vec<_>) =
        (0..draw.within(0..=3)).map(|_| draw.pick(&choices)).unzip();

    let mut expected = vec![0_i64; (1 + columns.len()) * ids.bound];
    for (sums, column) in
        expected.chunks_mut(ids.bound).zip([&vec![1; len]].into_iter().chain(columns))
    {
        ids.values.iter().zip(column).for_each(|(id, it)| sums[*id] = sums[*id].wrapping_add(*it));
    }
    let groups = Groups::new(isa, ids.codes(isa));
    let fits =
        groups.room().is_some_and(|room| addends.iter().map(Addend::bits).sum::<u32>() <= room);
    for groups in [groups, groups.with_strategy(Strategy::Registers)] {
        let totals = groups.totals(draw.arena().scratch(isa), &addends);
        assert_eq!(totals.as_deref().ok(), fits.then_some(&expected[..]), "{isa}");
    }
}

fn floats(isa: Isa, draw: &mut Draw<'_>) {
    let ids = draw.any_column();
    // Quarters add exactly in any order. An infinity must stay in its own group.
    let mut values: Vec<_> = ids.values.iter().map(|_| f64::from(draw.rng.i16(..)) / 4.0).collect();
    if let Some(value) = values.get_mut(draw.within(0..=2 * ids.values.len())) {
        *value = f64::INFINITY;
    }
    let add = |sum, row: usize| sum + values[row];
    check_fold(isa, &ids, 0.5, |groups, out| groups.sum_floats(&values, out), add);
}

fn numbering(isa: Isa, draw: &mut Draw<'_>) {
    let (mut table, mut ids) = (GroupTable::default(), Indices::default());
    let (mut numbers, mut in_order) = (HashMap::new(), Vec::new());
    for _ in 0..3 {
        let len = draw.len();
        let keys = draw.words(len);
        table.reserve(draw.pick(&[0, 0, 3000]));
        table.assign(isa, &keys, &mut ids).unwrap();
        let number = |key: u64| {
            *numbers.entry(key).or_insert_with(|| {
                in_order.push(key);
                in_order.len() - 1
            })
        };
        assert_eq!(
            values_of(ids.codes()),
            keys.into_iter().map(number).collect::<Vec<_>>(),
            "{isa}"
        );
        assert_eq!(table.keys(), in_order, "{isa}");
    }
}
