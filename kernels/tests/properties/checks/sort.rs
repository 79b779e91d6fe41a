//! Sorting by any mix of columns, beside the standard library's sort.

use std::collections::HashSet;

use sigla_kernels::sort::{NormalizedColumn, NormalizedKeys, Order, SortKeys, sort_codes};
use sigla_kernels::{Isa, OneThread};

use super::Check;
use super::draw::{Draw, values_of};
use super::pool::SmallParts;

pub const CHECKS: &[Check] = &[windows, windows, one_column, ranges, strings];

fn code_rank(code: usize, values: usize, order: Order) -> i128 {
    match code < values {
        true if order.descending => -(code as i128),
        true => code as i128,
        false if order.nulls_first => i128::MIN,
        false => i128::MAX,
    }
}

/// Appends a column to `keys`, and gives numbers that order its rows in the same way.
fn push_column(isa: Isa, draw: &mut Draw<'_>, keys: &mut SortKeys<'_>, len: usize) -> Vec<i128> {
    let order = Order { descending: draw.flag(), nulls_first: draw.flag() };
    let directed = |value: i128| if order.descending { -value } else { value };
    if draw.flag() {
        let bound = draw.bound();
        let (column, values) =
            (draw.column(len, bound), draw.pick(&[bound, bound - 1, bound / 2, bound + 1]));
        keys.push_codes(column.codes(isa), values, order).unwrap();
        return column.values.into_iter().map(|code| code_rank(code, values, order)).collect();
    }
    let mut values = draw.integers(len);
    if draw.within(0..=3) == 0 {
        values.sort_unstable();
    }
    let tight = values.iter().copied().min().zip(values.iter().copied().max()).unwrap_or_default();
    let bounds = draw.pick(&[tight, tight, (i64::MIN, i64::MAX)]);
    keys.push_integers(&values, bounds, order.descending).unwrap();
    values.into_iter().map(|value| directed(value.into())).collect()
}

/// Strings that share a prefix and often tie. Only the last byte is a 7, so none starts another.
fn tails(draw: &mut Draw<'_>, len: usize) -> Vec<Vec<u8>> {
    let (prefix, longest) = (draw.pick(&[0, 3, 40]), draw.pick(&[0, 2, 12]));
    let tail = |_| {
        let mut tail = vec![1; prefix];
        tail.extend((0..draw.rng.usize(..=longest)).map(|_| [0, u8::MAX][draw.rng.usize(..2)]));
        tail.push(7);
        tail
    };
    (0..len).map(tail).collect()
}

fn one_column(isa: Isa, draw: &mut Draw<'_>) {
    let (column, order) =
        (draw.any_column(), Order { descending: draw.flag(), nulls_first: draw.flag() });
    let values = draw.pick(&[column.bound, column.bound - 1, column.bound / 2, column.bound + 1]);
    let rows = sort_codes(isa, &SmallParts::draw(draw), column.codes(isa), values, order).unwrap();
    let mut rows = values_of(rows.codes());
    assert!(rows.is_sorted_by_key(|row| code_rank(column.values[*row], values, order)), "{isa}");
    rows.sort_unstable();
    assert!(rows.into_iter().eq(0..column.values.len()), "{isa}: a row is lost");
}

fn windows(isa: Isa, draw: &mut Draw<'_>) {
    let len = draw.len();
    let tails = if draw.flag() { tails(draw, len) } else { Vec::new() };
    let pool = SmallParts::draw(draw);
    let mut keys = SortKeys::new(isa, &pool, len).unwrap();
    let columns: Vec<_> =
        (0..draw.within(0..=4)).map(|_| push_column(isa, draw, &mut keys, len)).collect();
    if !tails.is_empty() {
        keys.set_tails(tails.iter().map(Vec::as_slice).collect()).unwrap();
    }
    let naive: Vec<(Vec<_>, _)> = (0..len)
        .map(|row| (columns.iter().map(|ranks| ranks[row]).collect(), tails.get(row)))
        .collect();
    let mut expected: Vec<_> = naive.iter().collect();
    expected.sort_unstable();
    let keys_of = |rows: &[usize]| rows.iter().map(|row| &naive[*row]).collect::<Vec<_>>();

    let windows = [0..len, draw.range(len), draw.range(len / 64)];
    let window = windows[draw.within(0..=2)].clone();
    let end = window.end.min(len);
    let start = window.start.min(end);
    let sorted = values_of(keys.sort(window.clone()).unwrap().codes());
    assert_eq!(keys_of(&sorted), expected[start..end], "{isa}");

    let first = values_of(keys.first(window.end).unwrap().codes());
    let mut found = keys_of(&first);
    found[..window.end.saturating_sub(1).min(len)].sort_unstable();
    assert_eq!(found, expected[..end], "{isa}");
    for rows in [sorted, first] {
        assert_eq!(HashSet::<&usize>::from_iter(&rows).len(), rows.len(), "{isa}: a row repeats");
    }
}

/// Each row goes between the two splitters that it sorts between.
fn ranges(isa: Isa, draw: &mut Draw<'_>) {
    let (len, splitters) = (draw.len() / 2, draw.pick(&[0, 1, 2, 7, 63, 300]));
    let all = len + splitters;
    let tails = if draw.flag() { tails(draw, all) } else { vec![Vec::new(); all] };
    let columns: Vec<_> = (0..draw.within(0..=2)).map(|_| draw.integers(all)).collect();
    let row =
        |at: usize| (columns.iter().map(|column| column[at]).collect::<Vec<_>>(), &tails[at][..]);
    let mut rows: Vec<_> = (0..all).map(row).collect();
    // Splitters that are out of order give no meaning, but still numbers within the bound.
    let is_sorted = draw.within(0..=5) > 0;
    if is_sorted {
        rows[len..].sort_unstable();
    }

    let mut keys = SortKeys::new(isa, &OneThread, all).unwrap();
    for at in 0..columns.len() {
        let column: Vec<_> = rows.iter().map(|row| row.0[at]).collect();
        keys.push_integers(
            &column,
            sigla_kernels::numbers::min_max(isa, &column).unwrap_or_default(),
            false,
        )
        .unwrap();
    }
    if tails.iter().any(|tail| !tail.is_empty()) {
        keys.set_tails(rows.iter().map(|row| row.1).collect()).unwrap();
    }
    assert!(keys.partition(all + 1).is_err());
    let (ranges, (rows, bounds)) = (keys.partition(splitters).unwrap(), rows.split_at(len));
    assert_eq!((ranges.len(), ranges.codes().bound()), (len, splitters + 1));
    for (row, range) in rows.iter().zip(values_of(ranges.codes())).filter(|_| is_sorted) {
        let fitting =
            bounds.partition_point(|it| it < row)..=bounds.partition_point(|it| it <= row);
        assert!(fitting.contains(&range), "{isa}: {range} is not in {fitting:?}");
    }
}

/// Two columns of strings in any direction, with other bytes between them.
fn strings(isa: Isa, draw: &mut Draw<'_>) {
    let len = draw.len() / 8;
    let [first, last] = [super::strings::column, super::strings::texts]
        .map(|make| (make(draw, len), Order { descending: draw.flag(), nulls_first: draw.flag() }));
    let between = tails(draw, len);
    let between: Vec<_> = between.iter().map(Vec::as_slice).collect();
    let (first, last) = if draw.flag() { (first, last) } else { (last, first) };
    let columns = [
        NormalizedColumn::Strings(&first.0, first.1),
        NormalizedColumn::Bytes(&between),
        NormalizedColumn::Strings(&last.0, last.1),
    ];
    let tails = NormalizedKeys::new(isa, len, &columns).unwrap();
    assert!(tails.rows().concat().len() <= NormalizedKeys::bytes_for(&columns));
    assert!(NormalizedKeys::new(isa, len + 1, &columns).is_err());
    let mut keys = SortKeys::new(isa, &OneThread, len).unwrap();
    keys.set_tails(tails.rows()).unwrap();

    let [first, last] = [&first, &last].map(|(array, order)| (Vec::from_iter(array), *order));
    let compare = |(texts, order): &(Vec<Option<&str>>, Order), a: usize, b: usize| {
        let (own, is_reversed) = match (texts[a], texts[b]) {
            (Some(a), Some(b)) => (a.cmp(b), order.descending),
            (a, b) => (a.is_none().cmp(&b.is_none()), order.nulls_first),
        };
        if is_reversed { own.reverse() } else { own }
    };
    let rows = values_of(keys.sort(0..len).unwrap().codes());
    let in_order = |a: &usize, b: &usize| {
        compare(&first, *a, *b)
            .then(between[*a].cmp(between[*b]))
            .then(compare(&last, *a, *b))
            .is_le()
    };
    assert!(rows.is_sorted_by(in_order), "{isa}");
    assert_eq!(HashSet::<&usize>::from_iter(&rows).len(), len, "{isa}: a row is lost");
}
