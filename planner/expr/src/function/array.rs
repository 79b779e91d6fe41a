//! Functions on one array. Positions count from 1, and negative ones from the end.
//!
//! A body works out which elements it wants, by their places and their order, and then takes them.
//! It never looks at an element's type, so it runs on sorted dictionary codes too.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, Int32Array, UInt32Array, new_empty_array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_ord::ord::{DynComparator, make_comparator};
use arrow_schema::DataType::{self, Boolean, Int32, Int64, UInt64, Utf8View};
use arrow_schema::SortOptions;
use arrow_select::interleave::interleave;
use itertools::Itertools;

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use crate::call::Call;
use crate::call::lists::{arrays, offset};
use crate::call::output::is_valid;
use crate::types::{self, comparison_key, list_type};
use crate::{Error, Result};

pub(super) const LENGTH: Builtin = Builtin::new(&["array_length"], length_signature, length)
    .on_codes()
    .about("a", "The number of elements, as is `length(a)`");

pub(super) const CONTAINS: Builtin = Builtin::new(
    &["array_contains", "list_contains", "array_has", "list_has"],
    |args| searched(args, Boolean),
    contains,
)
.on_codes()
.about("a, x", "Whether an element equals `x`, as is `x IN a`");

/// `array_sort` with words for its order, which must not be taken for elements and encoded.
pub(super) const SORT_AS_TOLD: Builtin = Builtin::new(
    &["array_sort_as"],
    |args| takes(args, &[sortable(args)?, Utf8View], &[Utf8View], sortable(args)?),
    |call| sort(call, sort_options(call.args[1..].iter().map(|word| Some(word.texts()(0))))?),
)
.checked_by(|args| sort_options(args[1..].iter().map(Argument::as_str)).map(drop));

const ASCENDING: SortOptions = SortOptions { descending: false, nulls_first: false };

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["array_value", "list_value", "list_pack"], construct_signature, construct)
        .about("x, …", "An array, as is `[x, …]`"),
    LENGTH,
    Builtin::new(
        &["cardinality"],
        |args| of_array(args, UInt64),
        |call| types::cast(&length(call)?, &UInt64),
    )
    .on_codes()
    .about("a", "The same as a `UBIGINT`"),
    Builtin::new(&["list_count"], |args| of_array(args, Int64), count)
        .on_codes()
        .about("a", "How many elements are not NULL"),
    Builtin::new(
        &["list_unique", "array_unique"],
        |args| takes(args, &[sortable(args)?], &[], UInt64),
        unique,
    )
    .on_codes()
    .about("a", "How many of those are distinct"),
    CONTAINS,
    Builtin::new(
        &["array_position", "list_position", "array_indexof", "list_indexof"],
        |args| searched(args, Int32),
        position,
    )
    .on_codes()
    .about("a, x", "The position of the first such element, or NULL. `x` may be NULL."),
    Builtin::new(
        &["array_extract", "list_extract", "list_element"],
        |args| takes(args, &[array_type(args.first()?)?, Int64], &[], element_type(args.first()?)?),
        extract,
    )
    .on_codes()
    .about("a, n", "An element, as is `a[n]`: from the end if negative, and NULL if there is none"),
    Builtin::new(
        &["array_slice", "list_slice"],
        |args| takes(args, &[array_type(args.first()?)?, Int64, Int64], &[], array_type(&args[0])?),
        slice,
    )
    .on_codes()
    .about("a, first, last", "Those elements, as is `a[first:last]`, with both ends included"),
    Builtin::new(&["list_first"], to_element, |call| pick_one(call, |_, mut places| places.next()))
        .on_codes()
        .about("a", "`a[1]`"),
    Builtin::new(&["list_last"], to_element, |call| {
        pick_one(call, |_, mut places| places.next_back())
    })
    .on_codes()
    .about("a", "`a[-1]`"),
    Builtin::new(&["array_min", "list_min"], sortable_to_element, min)
        .on_codes()
        .about("a", "The least element that is not NULL"),
    Builtin::new(&["array_max", "list_max"], sortable_to_element, max)
        .on_codes()
        .about("a", "The greatest one"),
    Builtin::new(&["array_distinct", "list_distinct"], sortable_to_array, distinct)
        .on_codes()
        .about("a", "The first of each value, without NULL"),
    Builtin::new(&["array_sort", "list_sort"], sortable_to_array, |call| sort(call, ASCENDING))
        .on_codes()
        .or_if(|args| args.len() > 1, &SORT_AS_TOLD)
        .about("a[, 'DESC'[, 'NULLS FIRST']]", "The elements in order, by default with NULL last"),
    Builtin::new(&["array_reverse_sort", "list_reverse_sort"], sortable_to_array, |call| {
        sort(call, SortOptions { descending: true, ..ASCENDING })
    })
    .on_codes()
    .about("a", "The same in descending order"),
    Builtin::new(
        &["array_reverse", "list_reverse"],
        |args| of_array(args, array_type(args.first()?)?),
        |call| rearrange(call, |_, places, picked| picked.extend(places.rev())),
    )
    .on_codes()
    .about("a", "The elements from last to first"),
];

/// The type of an array's elements. Those of an untyped NULL are strings.
pub(super) fn element_type(array: &Argument) -> Option<DataType> {
    if array.data_type.is_null() {
        Some(Utf8View)
    } else {
        types::element_type(array.data_type).cloned()
    }
}

fn array_type(array: &Argument) -> Option<DataType> {
    element_type(array).map(list_type)
}

fn of_array(args: &[Argument], result: DataType) -> Option<Signature> {
    takes(args, &[array_type(args.first()?)?], &[], result)
}

/// PostgreSQL's form names the dimension, which may be the first.
fn length_signature(args: &[Argument]) -> Option<Signature> {
    takes(args, &[array_type(args.first()?)?], &[Int64], Int64)
        .filter(|_| args.get(1).is_none_or(|dimension| dimension.as_integer() == Some(1)))
}

/// The first argument's type, if its elements have an order.
fn sortable(args: &[Argument]) -> Option<DataType> {
    element_type(args.first()?).filter(types::is_comparable).map(list_type)
}

fn to_element(args: &[Argument]) -> Option<Signature> {
    of_array(args, element_type(args.first()?)?)
}

fn sortable_to_element(args: &[Argument]) -> Option<Signature> {
    takes(args, &[sortable(args)?], &[], element_type(&args[0])?)
}

fn sortable_to_array(args: &[Argument]) -> Option<Signature> {
    takes(args, &[sortable(args)?], &[], sortable(args)?)
}

/// The type in which these values and the elements of these arrays meet.
pub(super) fn common_element(arrays: &[Argument], values: &[Argument]) -> Option<DataType> {
    let mut all = values.to_vec();
    for array in arrays.iter().filter(|array| !array.data_type.is_null()) {
        let data_type = types::element_type(array.data_type)?;
        all.extend((!array.is_untyped()).then_some(Argument { data_type, literal: None }));
    }
    Argument::common_type(&all).map(|common| if common.is_null() { Utf8View } else { common })
}

fn searched(args: &[Argument], result: DataType) -> Option<Signature> {
    let [array, value] = args else { return None };
    let element = common_element(&[*array], &[*value]).filter(types::is_comparable)?;
    Some(Signature::new(vec![list_type(element.clone()), element], result))
}

fn construct_signature(args: &[Argument]) -> Option<Signature> {
    let element = common_element(&[], args)?;
    Some(Signature::new(vec![element.clone(); args.len()], list_type(element)))
}

fn sort_options<'a>(mut words: impl Iterator<Item = Option<&'a str>>) -> Result<SortOptions> {
    let mut is_second = |choices: [&str; 2]| {
        let Some(word) = words.next() else { return Ok(false) };
        let found =
            choices.iter().position(|it| word.is_some_and(|word| it.eq_ignore_ascii_case(word)));
        let [a, b] = choices;
        found
            .map(|at| at == 1)
            .ok_or_else(|| Error::bind(format!("array_sort needs '{a}' or '{b}' here")))
    };
    let descending = is_second(["ASC", "DESC"])?;
    Ok(SortOptions { descending, nulls_first: is_second(["NULLS LAST", "NULLS FIRST"])? })
}

/// The elements of all of an argument's arrays.
pub(super) fn elements(arrays: &Operand) -> &ArrayRef {
    arrays.values().as_list::<i32>().values()
}

/// Reads where in [`elements`] each row's are.
pub(super) fn places(arrays: &Operand) -> impl Fn(usize) -> Range<usize> {
    let offsets = arrays.values().as_list::<i32>().value_offsets();
    move |row| offsets[arrays.index(row)] as usize..offsets[arrays.index(row) + 1] as usize
}

/// Orders one array's values against another's, with NULL last.
pub(super) fn order(left: &ArrayRef, right: &ArrayRef) -> Result<DynComparator> {
    Ok(make_comparator(&comparison_key(left), &comparison_key(right), ASCENDING)?)
}

/// For each row, the element that `pick` chooses among that row's places.
fn pick_one(call: &Call, pick: impl Fn(usize, Range<usize>) -> Option<usize>) -> Result<ArrayRef> {
    let (places, nulls) = (places(&call.args[0]), call.nulls());
    let picked = (0..call.rows).map(|row| is_valid(&nulls, row).then(|| pick(row, places(row)))?);
    let picked: UInt32Array = picked.map(|place| Some(place? as u32)).collect();
    Ok(types::take(elements(&call.args[0]), &picked)?)
}

/// For each row, an array of the places that `pick` adds to an empty list.
fn rearrange(call: &Call, pick: impl Fn(usize, Range<usize>, &mut Vec<usize>)) -> Result<ArrayRef> {
    let (places, nulls) = (places(&call.args[0]), call.nulls());
    let (mut all, mut picked, mut ends) = (Vec::new(), Vec::new(), vec![0]);
    for row in 0..call.rows {
        if is_valid(&nulls, row) {
            call.reserve_temporary(2 * places(row).len() * size_of::<usize>())?;
            pick(row, places(row), &mut picked);
        }
        all.extend(picked.drain(..).map(|place| place as u32));
        ends.push(offset(all.len())?);
    }
    arrays(types::take(elements(&call.args[0]), &UInt32Array::from(all))?, ends, nulls)
}

fn construct(call: &Call) -> Result<ArrayRef> {
    let offsets = (0..=call.rows).map(|row| offset(row * call.args.len())).try_collect()?;
    if call.args.is_empty() {
        return arrays(new_empty_array(&Utf8View), offsets, None);
    }
    let sources = call.args.iter().map(|arg| arg.values().as_ref()).collect_vec();
    let picks = (0..call.rows).cartesian_product(0..call.args.len());
    let picks = picks.map(|(row, source)| (source, call.args[source].index(row))).collect_vec();
    arrays(interleave(&sources, &picks)?, offsets, None)
}

fn length(call: &Call) -> Result<ArrayRef> {
    let places = places(&call.args[0]);
    call.integers(|row| places(row).len() as i64)
}

fn count(call: &Call) -> Result<ArrayRef> {
    let (places, nulls) = (places(&call.args[0]), elements(&call.args[0]).logical_nulls());
    call.integers(|row| places(row).filter(|at| is_valid(&nulls, *at)).count() as i64)
}

fn unique(call: &Call) -> Result<ArrayRef> {
    let distinct = Operand::Array(distinct(call)?);
    let places = places(&distinct);
    call.values::<arrow_array::types::UInt64Type>(|row| places(row).len() as u64)
}

fn position(call: &Call) -> Result<ArrayRef> {
    let (places, nulls) = (places(&call.args[0]), Operand::nulls(&call.args[..1], call.rows));
    let order = order(elements(&call.args[0]), call.args[1].values())?;
    let find = |row| places(row).position(|at| order(at, call.args[1].index(row)).is_eq());
    let found =
        (0..call.rows).map(|row| Some(find(row).filter(|_| is_valid(&nulls, row))? as i32 + 1));
    Ok(Arc::new(found.collect::<Int32Array>()))
}

fn contains(call: &Call) -> Result<ArrayRef> {
    let (places, order) =
        (places(&call.args[0]), order(elements(&call.args[0]), call.args[1].values())?);
    let has = |row| places(row).any(|at| order(at, call.args[1].index(row)).is_eq());
    // An empty array lacks even a value that is not known.
    let is_empty = BooleanBuffer::collect_bool(call.rows, |row| places(row).is_empty());
    let is_known = Operand::nulls(&call.args[1..], call.rows)
        .map(|value| NullBuffer::new(value.inner() | &is_empty));
    let nulls =
        NullBuffer::union(Operand::nulls(&call.args[..1], call.rows).as_ref(), is_known.as_ref());
    Ok(Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(call.rows, has), nulls)))
}

/// How many of `length` elements there are up to and including the one at `position`.
fn count_through(position: i64, length: usize) -> i64 {
    if position < 0 { length as i64 + position + 1 } else { position }
}

fn extract(call: &Call) -> Result<ArrayRef> {
    let position = call.args[1].integers();
    pick_one(call, |row, mut places| {
        places.nth((count_through(position(row), places.len()) - 1).try_into().ok()?)
    })
}

/// Both ends are included.
fn slice(call: &Call) -> Result<ArrayRef> {
    let (first, last) = (call.args[1].integers(), call.args[2].integers());
    rearrange(call, |row, places, picked| {
        let length = places.len();
        let clamp = |count: i64| places.start + count.clamp(0, length as i64) as usize;
        let before = count_through(first(row), length) - 1;
        picked.extend(clamp(before)..clamp(count_through(last(row), length)));
    })
}

fn min(call: &Call) -> Result<ArrayRef> {
    let order = order(elements(&call.args[0]), elements(&call.args[0]))?;
    pick_one(call, |_, places| places.min_by(|a, b| order(*a, *b)))
}

fn max(call: &Call) -> Result<ArrayRef> {
    let elements = elements(&call.args[0]);
    let order = order(elements, elements)?;
    pick_one(call, |_, places| {
        places.filter(|at| elements.is_valid(*at)).max_by(|a, b| order(*a, *b))
    })
}

/// A long array is sorted in runs that are then merged, so that the sort can be stopped.
#[inline]
fn sort_places(call: &Call, places: &mut Vec<usize>, order: impl Fn(usize, usize) -> Ordering) {
    const RUN: usize = 1 << 14;
    if places.len() <= RUN {
        return places.sort_unstable_by(|a, b| order(*a, *b));
    }
    let runs = places.chunks_mut(RUN).take_while(|_| call.spend(RUN).is_ok()).map(|run| {
        run.sort_unstable_by(|a, b| order(*a, *b));
        run.iter().copied()
    });
    let merged = runs.kmerge_by(|a, b| order(*a, *b).is_lt());
    *places = merged.take_while(|_| call.spend(1).is_ok()).collect();
}

fn sort(call: &Call, options: SortOptions) -> Result<ArrayRef> {
    let keys = comparison_key(elements(&call.args[0]));
    let order = make_comparator(&keys, &keys, options)?;
    rearrange(call, |_, places, picked| {
        picked.extend(places);
        sort_places(call, picked, &order);
    })
}

/// Keeps the first of equal elements, in their order, and drops NULL.
fn distinct(call: &Call) -> Result<ArrayRef> {
    let elements = elements(&call.args[0]);
    let order = order(elements, elements)?;
    rearrange(call, |_, places, picked| {
        picked.extend(places.filter(|at| elements.is_valid(*at)));
        sort_places(call, picked, |a, b| order(a, b).then(a.cmp(&b)));
        picked.dedup_by(|a, b| call.spend(1).is_err() || order(*a, *b).is_eq());
        sort_places(call, picked, |a, b| a.cmp(&b));
    })
}
