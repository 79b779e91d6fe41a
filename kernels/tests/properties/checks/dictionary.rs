//! Operations on dictionary arrays, beside arrow-rs or a naive loop on the decoded rows.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, DictionaryArray, Float64Array, Int32Array,
    Int64Array, LargeStringArray, PrimitiveArray, StringArray, StringViewArray, UInt8Array,
    downcast_dictionary_array,
};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_ord::ord::make_comparator;
use arrow_schema::SortOptions;
use arrow_select::take::take;
use sigla_kernels::{Isa, dictionary};

use super::Check;
use super::draw::Draw;

pub const CHECKS: &[Check] = &[filter, group, join, sort, top];

/// Makes values from numbers, so that equal numbers and no others give equal values.
type Values = fn(&[Option<usize>]) -> ArrayRef;

fn text(id: usize) -> String {
    match id % 4 {
        _ if id == 0 => String::new(),
        0 => format!("a prefix that many share, é {id}"),
        1 => format!("{id}\0"),
        _ => id.to_string(),
    }
}

fn float(id: usize) -> f64 {
    *[0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY].get(id).unwrap_or(&(100.5 - id as f64))
}

const VALUES: &[Values] = &[
    |ids| Arc::new(StringArray::from_iter(ids.iter().map(|id| id.map(text)))),
    |ids| Arc::new(LargeStringArray::from_iter(ids.iter().map(|id| id.map(text)))),
    |ids| Arc::new(StringViewArray::from_iter(ids.iter().map(|id| id.map(text)))),
    |ids| Arc::new(BinaryArray::from_iter(ids.iter().map(|id| id.map(text)))),
    |ids| Arc::new(Int64Array::from_iter(ids.iter().map(|id| id.map(|id| 9 - id as i64)))),
    |ids| Arc::new(Float64Array::from_iter(ids.iter().map(|id| id.map(float)))),
];

/// A dictionary array, and the number of each row's value.
struct Column {
    array: ArrayRef,
    ids: Vec<Option<usize>>,
}

/// A validity bitmap that starts at any bit, or none.
fn nulls(draw: &mut Draw<'_>, len: usize) -> Option<NullBuffer> {
    let skipped = draw.pick(&[0, 3, 64]);
    draw.flag().then(|| NullBuffer::from(draw.flags(skipped + len)).slice(skipped, len))
}

/// A slice of keys of any type, into a slice of values that may repeat or be NULL.
fn column(draw: &mut Draw<'_>, len: usize, values: Values) -> Column {
    type Make = fn(&mut Draw<'_>, usize, Values) -> Column;
    let makers: [Make; 9] = [
        keyed::<Int32Type>,
        keyed::<Int32Type>,
        keyed::<Int8Type>,
        keyed::<Int16Type>,
        keyed::<Int64Type>,
        keyed::<UInt8Type>,
        keyed::<UInt16Type>,
        keyed::<UInt32Type>,
        keyed::<UInt64Type>,
    ];
    draw.pick(&makers)(draw, len, values)
}

fn keyed<K: ArrowDictionaryKeyType>(draw: &mut Draw<'_>, len: usize, values: Values) -> Column {
    let any = draw.within(1..=300);
    let size = draw.pick(&[any, any, any, 0, 1, 127, 128, 255, 256, 257, 2500]);
    let distinct = draw.pick(&[size + 1, 1 << 20, 6]);
    let (skipped, valid) = (draw.pick(&[0, 5]), nulls(draw, size + 5));
    let is_valid = |at| valid.as_ref().is_none_or(|valid| valid.is_valid(at));
    let ids: Vec<_> =
        (0..size + 5).map(|at| is_valid(at).then(|| draw.rng.usize(..distinct))).collect();
    let (values, ids) = (values(&ids).slice(skipped, size), &ids[skipped..]);

    let reach = (0..size).take_while(|key| K::Native::from_usize(*key).is_some()).count();
    let (skipped, mut valid) = (draw.pick(&[0, 1, 70]), nulls(draw, len + 70));
    if size == 0 {
        valid = Some(NullBuffer::new_null(len + 70));
    }
    let keys = draw.column(len + 70, reach.max(1)).values;
    let is_valid = |row| valid.as_ref().is_none_or(|valid| valid.is_valid(row));
    let ids = (skipped..skipped + len)
        .map(|row| is_valid(row).then(|| ids[keys[row]]).flatten())
        .collect();
    let garbage =
        |draw: &mut Draw<'_>| [0, size, usize::MAX, draw.rng.usize(..)][draw.rng.usize(..4)];
    let keys = (0..len + 70).map(|row| if is_valid(row) { keys[row] } else { garbage(draw) });
    let keys = PrimitiveArray::<K>::new(keys.map(K::Native::usize_as).collect(), valid);
    Column { array: Arc::new(DictionaryArray::new(keys, values).slice(skipped, len)), ids }
}

fn filter(isa: Isa, draw: &mut Draw<'_>) {
    let (len, values) = (draw.len(), draw.pick(VALUES));
    let Column { array, ids } = column(draw, len, values);
    let constant = arrow_array::Scalar::new(values(&[Some(draw.within(0..=300))]));
    // The last is true of a NULL value, whose rows must not match all the same.
    let tests = [arrow_ord::cmp::lt, arrow_ord::cmp::eq, arrow_ord::cmp::distinct];
    let test = draw.pick(&tests);
    let found = dictionary::matches(isa, &array, |it| test(it, &constant));
    let flags = test(&values(&ids), &constant).unwrap();
    let expected = flags.iter().zip(&ids).map(|(flag, id)| id.is_some() && flag == Some(true));
    assert_eq!(found.unwrap(), BooleanArray::from(Vec::from_iter(expected)), "{isa}");

    let flags = BooleanArray::from(draw.flags(len + 3)).into_parts().0.slice(3, len);
    let flags = BooleanArray::new(flags, nulls(draw, len));
    let (expected, array) = (arrow_select::filter::filter(&array, &flags).unwrap(), &*array);
    let kept: ArrayRef = downcast_dictionary_array!(
        array => Arc::new(dictionary::filter(isa, array, &flags).unwrap()),
        other => panic!("{other} is no dictionary"),
    );
    kept.to_data().validate_full().unwrap();
    assert_eq!(kept.as_any_dictionary().keys(), expected.as_any_dictionary().keys(), "{isa}");
}

/// Numbers whose sums are exact in any order, with anything under their NULLs, and each as an `i64`.
fn amounts(draw: &mut Draw<'_>, len: usize) -> (ArrayRef, Vec<Option<i64>>) {
    let (valid, kind) = (nulls(draw, len), draw.within(0..=3));
    let cut = [|it| it, |it| it >> 32, |it| it & 255, |it: i64| it >> 32][kind];
    let all: Vec<_> = draw.integers(len).into_iter().map(cut).collect();
    let is_valid = |row| valid.as_ref().is_none_or(|valid| valid.is_valid(row));
    let amounts: Vec<_> = (0..len).map(|row| is_valid(row).then_some(all[row])).collect();
    let array: ArrayRef = match kind {
        0 => Arc::new(Int64Array::new(all.into(), valid)),
        1 => Arc::new(Int32Array::new(all.iter().map(|it| *it as i32).collect(), valid)),
        2 => Arc::new(UInt8Array::new(all.iter().map(|it| *it as u8).collect(), valid)),
        _ => {
            let floats = amounts.iter().map(|it| it.map_or(f64::NAN, |it| it as f64));
            Arc::new(Float64Array::new(floats.collect(), valid))
        }
    };
    (array, amounts)
}

fn integers(sums: &ArrayRef) -> Int64Array {
    match (sums.as_primitive_opt::<UInt64Type>(), sums.as_primitive_opt::<Float64Type>()) {
        (Some(sums), _) => sums.unary(|sum| sum as i64),
        (_, Some(sums)) => sums.unary(|sum| sum as i64),
        _ => sums.as_primitive().clone(),
    }
}

fn group(isa: Isa, draw: &mut Draw<'_>) {
    let (len, values) = (draw.len(), draw.pick(VALUES));
    let Column { array, ids } = column(draw, len, values);
    let columns: Vec<_> = (0..draw.within(0..=2)).map(|_| amounts(draw, len)).collect();
    let mut naive = BTreeMap::new();
    for (row, id) in ids.iter().enumerate() {
        let (count, sums) = naive.entry(*id).or_insert((0, vec![None; columns.len()]));
        *count += 1;
        for (sum, (_, amounts)) in sums.iter_mut().zip(&columns) {
            *sum = sum.iter().copied().chain(amounts[row]).reduce(i64::wrapping_add);
        }
    }
    let columns: Vec<_> = columns.iter().map(|(array, _)| &**array).collect();
    let found = dictionary::group(isa, &array, &columns).unwrap();

    let (ids, totals): (Vec<_>, Vec<_>) = naive.into_iter().unzip();
    let (expected, sums) = (values(&ids), Vec::from_iter(found.sums.iter().map(integers)));
    let order = |values| arrow_ord::sort::sort_to_indices(values, None, None).unwrap();
    let (own, other) = (order(&found.values), order(&expected));
    assert_eq!(&take(&found.values, &own, None).unwrap(), &take(&expected, &other, None).unwrap());
    for (own, other) in own.values().iter().zip(other.values()) {
        let own = *own as usize;
        let sums = sums.iter().map(|sums| sums.is_valid(own).then(|| sums.value(own))).collect();
        assert_eq!((found.counts.value(own), sums), totals[*other as usize], "{isa}");
    }
}

fn join(isa: Isa, draw: &mut Draw<'_>) {
    let (lens, values) = ([draw.len() / 2, draw.within(0..=70)], draw.pick(VALUES));
    let lens = draw.pick(&[lens, lens, [lens[1], lens[0]], [lens[0], lens[1] % 4]]);
    let [left, right] = lens.map(|len| column(draw, len, values));
    let mut expected = Vec::new();
    for (row, id) in (0..).zip(&left.ids).filter(|(_, id)| id.is_some()) {
        expected.extend((0..).zip(&right.ids).filter(|it| it.1 == id).map(|it| (row, it.0)));
    }
    let (lefts, rights) = dictionary::join(isa, &left.array, &right.array).unwrap();
    assert!(lefts.values().is_sorted() && lefts.len() == rights.len(), "{isa}");
    let mut pairs: Vec<_> = lefts.values().iter().copied().zip(rights.values().to_vec()).collect();
    pairs.sort_unstable();
    assert_eq!(pairs, expected, "{isa}");
}

fn sort(isa: Isa, draw: &mut Draw<'_>) {
    let len = draw.len();
    sorted(isa, draw, len, None);
}

/// Long enough, at times, for the search to take several strips.
fn top(isa: Isa, draw: &mut Draw<'_>) {
    let len = draw.len() * draw.pick(&[1, 1, 3]);
    let limits = [draw.within(0..=20), draw.within(0..=len / 8), draw.range(len).end];
    let limit = draw.pick(&limits);
    sorted(isa, draw, len, Some(limit));
}

fn sorted(isa: Isa, draw: &mut Draw<'_>, len: usize, limit: Option<usize>) {
    let (values, options) = (draw.pick(VALUES), SortOptions::new(draw.flag(), draw.flag()));
    let Column { array, ids } = column(draw, len, values);
    let rows = dictionary::sort_to_indices(isa, &array, Some(options), limit);
    let (rows, decoded) = (rows.unwrap(), values(&ids));
    let expected = arrow_ord::sort::sort_to_indices(&decoded, Some(options), None).unwrap();
    assert_eq!(rows.len(), limit.unwrap_or(len).min(len), "{isa}");
    let compare = make_comparator(&decoded, &decoded, options).unwrap();
    let mut pairs = rows.values().iter().zip(expected.values());
    assert!(pairs.all(|(a, b)| compare(*a as usize, *b as usize).is_eq()), "{isa}");
    assert_eq!(HashSet::<&u32>::from_iter(rows.values()).len(), rows.len(), "{isa}: a row repeats");
}
