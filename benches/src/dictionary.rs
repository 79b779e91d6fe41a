//! Whole operations on a `DictionaryArray<Int32Type>`, from arrays to arrays.
//!
//! arrow-rs is the peer where it has the operation. It has no grouping or join, so those have two
//! peers: a hash table with a lookup for each row, and a loop written for dictionaries, which indexes
//! a vector by key. All peers hash a string once for each entry of the dictionary, not for each row.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{
    Array, ArrayRef, DictionaryArray, Int32Array, Int64Array, StringArray, UInt32Array,
};
use arrow_ord::cmp::lt;
use fastrand::Rng;
use hashbrown::HashMap;
use sigla_kernels::dictionary;

use crate::case::{Cases, Run};
use crate::data;

type Strings = DictionaryArray<Int32Type>;

const ROWS: usize = 1_000_000;
const NO_ROW: u32 = u32::MAX;
/// A peer's hash table is kept this far from full, which spares it most second probes.
const SLACK: usize = 2;

/// The size of a dictionary, and whether one key in 20 is NULL.
type Shape = (usize, bool);

pub(crate) fn add(cases: &mut Cases) {
    for shape in [(100, false), (1000, false), (1000, true), (60_000, false)] {
        let name = format!("{}{}", shape.0, if shape.1 { "_nulls" } else { "" });
        filters(cases, &format!("dictionary/filter/{name}"), shape);
        groups(cases, &format!("dictionary/group/{name}"), shape);
        joins(cases, &format!("dictionary/join/{name}"), shape, 1);
        joins(cases, &format!("dictionary/join_many/{name}"), shape, 3);
        sorts(cases, &format!("dictionary/sort/{name}"), shape, None);
        sorts(cases, &format!("dictionary/top_100/{name}"), shape, Some(100));
    }
}

fn shuffled(codes: impl Iterator<Item = usize>) -> ArrayRef {
    let mut values: Vec<_> = codes.map(data::value).collect();
    Rng::with_seed(1).shuffle(&mut values);
    Arc::new(StringArray::from(values))
}

/// Uniform keys into a dictionary that is in no order.
fn column((size, has_nulls): Shape) -> Strings {
    let keys = data::keys(ROWS, size).into_iter().map(u32::cast_signed).collect();
    let nulls = has_nulls.then(|| data::keys(ROWS, 20).into_iter().map(|it| it > 0).collect());
    Strings::new(Int32Array::new(keys, nulls), shuffled(0..size))
}

/// The fifth of the rows that are below a constant.
fn filters(cases: &mut Cases, name: &str, shape: Shape) {
    let input = move || (column(shape), StringArray::new_scalar(data::value(shape.0 / 5)));
    cases.kernel(name, move |isa| {
        let (array, limit) = input();
        Run::new(ROWS, move || {
            let rows = dictionary::matches(isa, &array, |values| lt(values, &limit)).unwrap();
            dictionary::filter(isa, &array, &rows).unwrap()
        })
    });
    cases.single(&format!("{name}/arrow"), move || {
        let (array, limit) = input();
        Run::new(ROWS, move || arrow_select::filter::filter(&array, &lt(&array, &limit).unwrap()))
    });
}

fn sorts(cases: &mut Cases, name: &str, shape: Shape, limit: Option<usize>) {
    cases.kernel(name, move |isa| {
        let array = column(shape);
        Run::new(ROWS, move || dictionary::sort_to_indices(isa, &array, None, limit).unwrap())
    });
    cases.single(&format!("{name}/arrow"), move || {
        let array = column(shape);
        Run::new(ROWS, move || arrow_ord::sort::sort_to_indices(&array, None, limit).unwrap())
    });
}

/// Gives `visit` each row and its key, with the dictionary's length for NULL.
#[inline(always)]
fn for_each_key(array: &Strings, mut visit: impl FnMut(usize, usize)) {
    let (keys, null) = (array.keys(), array.values().len());
    if keys.null_count() == 0 {
        keys.values().iter().enumerate().for_each(|(row, key)| visit(row, *key as usize));
    } else {
        keys.iter()
            .enumerate()
            .for_each(|(row, key)| visit(row, key.map_or(null, |it| it as usize)));
    }
}

/// The string of a key that [`for_each_key`] gives.
fn string(values: &StringArray, key: usize) -> Option<&str> {
    (key < values.len() && values.is_valid(key)).then(|| values.value(key))
}

/// A count, and a sum of integers.
fn groups(cases: &mut Cases, name: &str, shape: Shape) {
    let input = move || {
        let amounts = data::keys(ROWS, 1_000_000).into_iter().map(i64::from);
        (column(shape), Int64Array::from_iter_values(amounts))
    };
    cases.kernel(name, move |isa| {
        let (array, amounts) = input();
        Run::new(ROWS, move || dictionary::group(isa, &array, &[&amounts]).unwrap())
    });
    cases.single(&format!("{name}/hashbrown"), move || {
        let (array, amounts) = input();
        Run::new(ROWS, move || {
            let mut totals =
                HashMap::<u32, (i64, i64)>::with_capacity(SLACK * array.values().len());
            let amounts = &amounts.values()[..];
            for_each_key(
                &array,
                #[inline(always)]
                |row, key| {
                    let total = totals.entry(key as u32).or_default();
                    *total = (total.0 + 1, total.1 + amounts[row]);
                },
            );
            merge(&array, totals.into_iter().map(|(key, total)| (key as usize, total)))
        })
    });
    cases.single(&format!("{name}/indexed"), move || {
        let (array, amounts) = input();
        Run::new(ROWS, move || {
            let (mut totals, amounts) =
                (vec![(0, 0); array.values().len() + 1], &amounts.values()[..]);
            for_each_key(&array, |row, key| {
                let total = &mut totals[key];
                *total = (total.0 + 1, total.1 + amounts[row]);
            });
            merge(&array, totals.into_iter().enumerate().filter(|(_, total)| total.0 > 0))
        })
    });
}

/// From the totals of keys to those of values, since a dictionary may repeat one.
fn merge(
    array: &Strings,
    totals: impl Iterator<Item = (usize, (i64, i64))>,
) -> (StringArray, Int64Array, Int64Array) {
    let values = array.values().as_string();
    let mut groups = HashMap::<_, (i64, i64)>::with_capacity(array.values().len() + 1);
    for (key, (count, sum)) in totals {
        let total = groups.entry(string(values, key)).or_default();
        *total = (total.0 + count, total.1 + sum);
    }
    (
        groups.keys().copied().collect(),
        Int64Array::from_iter_values(groups.values().map(|total| total.0)),
        Int64Array::from_iter_values(groups.values().map(|total| total.1)),
    )
}

/// The right side has a dictionary of its own with half of the values, and `copies` rows of each.
fn joins(cases: &mut Cases, name: &str, shape: Shape, copies: usize) {
    let input = move || {
        let values = shuffled((0..shape.0).step_by(2));
        let keys = (0..values.len() * copies).map(|row| (row % values.len()) as i32).collect();
        (column(shape), Strings::new(keys, values))
    };
    cases.kernel(name, move |isa| {
        let (left, right) = input();
        Run::new(ROWS, move || dictionary::join(isa, &left, &right).unwrap())
    });
    cases.single(&format!("{name}/hashbrown"), move || {
        let (left, right) = input();
        Run::new(ROWS, move || {
            let (firsts, next) = chains(&left, &right);
            let mut table = HashMap::with_capacity(SLACK * right.values().len());
            table.extend((0..).zip(firsts).filter(|it| it.1 != NO_ROW));
            probe(
                &left,
                &next,
                #[inline(always)]
                |key| table.get(&(key as u32)).copied().unwrap_or(NO_ROW),
            )
        })
    });
    cases.single(&format!("{name}/indexed"), move || {
        let (left, right) = input();
        Run::new(ROWS, move || {
            let (firsts, next) = chains(&left, &right);
            probe(&left, &next, |key| firsts[key])
        })
    });
}

/// The first right row for each left key, and the next for each right row.
fn chains(left: &Strings, right: &Strings) -> (Vec<u32>, Vec<u32>) {
    let (mut firsts, mut next) = (vec![NO_ROW; right.values().len()], vec![NO_ROW; right.len()]);
    let values = right.values().as_string();
    let mut ids = HashMap::with_capacity(right.values().len());
    let ids_by_key: Vec<_> = (0..=right.values().len())
        .map(|key| string(values, key).map(|value| *ids.entry(value).or_insert(key)))
        .collect();
    for_each_key(right, |row, key| {
        if let Some(id) = ids_by_key[key] {
            next[row] = std::mem::replace(&mut firsts[id], row as u32);
        }
    });
    let values = left.values().as_string();
    let first = |key| Some(firsts[*ids.get(string(values, key)?)?]);
    ((0..=left.values().len()).map(|key| first(key).unwrap_or(NO_ROW)).collect(), next)
}

fn probe(left: &Strings, next: &[u32], first: impl Fn(usize) -> u32) -> (UInt32Array, UInt32Array) {
    let (mut lefts, mut rights) = (Vec::with_capacity(left.len()), Vec::with_capacity(left.len()));
    for_each_key(
        left,
        #[inline(always)]
        |row, key| {
            let mut partner = first(key);
            while partner != NO_ROW {
                lefts.push(row as u32);
                rights.push(partner);
                partner = next[partner as usize];
            }
        },
    );
    (lefts.into(), rights.into())
}
