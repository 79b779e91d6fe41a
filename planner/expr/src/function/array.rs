//! Functions on arrays of strings. Positions count from 1, and negative ones from the end.
//!
//! A body works out which elements it wants, by their places and their order, and then takes them.
//! It never looks at an element's type, so it runs on sorted dictionary codes too.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, ListArray, UInt32Array, new_empty_array};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_ord::ord::{DynComparator, make_comparator};
use arrow_schema::DataType::{Boolean, Int64, UInt64, Utf8View};
use arrow_schema::{Field, SortOptions};
use arrow_select::{interleave::interleave, take::take};
use itertools::Itertools;

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use crate::call::Call;
use crate::call::output::is_valid;
use crate::types::{self, string_array_type};
use crate::{Error, ErrorKind, Result};

pub(super) const LENGTH: Builtin =
    Builtin::new(&["array_length"], |args| takes(args, &[string_array_type()], &[], Int64), length)
        .on_codes();

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        &["array_value", "list_value"],
        |args| Some(Signature::new(vec![Utf8View; args.len()], string_array_type())),
        construct,
    )
    .checked_by(check_elements),
    LENGTH,
    Builtin::new(
        &["cardinality"],
        |args| takes(args, &[string_array_type()], &[], UInt64),
        |call| types::cast(&length(call)?, &UInt64),
    )
    .on_codes(),
    Builtin::new(
        &["array_contains", "list_contains", "array_has"],
        |args| takes(args, &[string_array_type(), Utf8View], &[], Boolean),
        contains,
    )
    .on_codes(),
    Builtin::new(
        &["array_extract", "list_extract"],
        |args| takes(args, &[string_array_type(), Int64], &[], Utf8View),
        extract,
    )
    .on_codes(),
    Builtin::new(&["array_min", "list_min"], array_to_element, min).on_codes(),
    Builtin::new(&["array_max", "list_max"], array_to_element, max).on_codes(),
    Builtin::new(&["array_distinct", "list_distinct"], array_to_array, distinct).on_codes(),
    Builtin::new(&["array_sort", "list_sort"], array_to_array, sort).on_codes(),
    Builtin::new(&["array_reverse", "list_reverse"], array_to_array, |call| {
        rearrange(call, |_, places, picked| picked.extend(places.rev()))
    })
    .on_codes(),
    Builtin::new(
        &["array_slice", "list_slice"],
        |args| takes(args, &[string_array_type(), Int64, Int64], &[], string_array_type()),
        slice,
    )
    .on_codes(),
];

fn array_to_element(args: &[Argument]) -> Option<Signature> {
    takes(args, &[string_array_type()], &[], Utf8View)
}

fn array_to_array(args: &[Argument]) -> Option<Signature> {
    takes(args, &[string_array_type()], &[], string_array_type())
}

fn check_elements(args: &[Argument]) -> Result<()> {
    match args.iter().find(|arg| !arg.data_type.is_null() && *arg.data_type != Utf8View) {
        Some(other) => {
            let message = format!("arrays of {} are not supported", types::name(other.data_type));
            Err(Error::new(ErrorKind::Unsupported, message))
        }
        None => Ok(()),
    }
}

/// The elements of all of an argument's arrays.
fn elements(arrays: &Operand) -> &ArrayRef {
    arrays.values().as_list::<i32>().values()
}

/// Reads where in [`elements`] each row's are.
fn places(arrays: &Operand) -> impl Fn(usize) -> Range<usize> {
    let offsets = arrays.values().as_list::<i32>().value_offsets();
    move |row| offsets[arrays.index(row)] as usize..offsets[arrays.index(row) + 1] as usize
}

/// Orders one array's values against another's, with NULL last.
fn order(left: &dyn Array, right: &dyn Array) -> Result<DynComparator> {
    Ok(make_comparator(left, right, SortOptions { descending: false, nulls_first: false })?)
}

/// For each row, the element that `pick` chooses among that row's places.
fn pick_one(call: &Call, pick: impl Fn(usize, Range<usize>) -> Option<usize>) -> Result<ArrayRef> {
    let (places, nulls) = (places(&call.args[0]), call.nulls());
    let picked = (0..call.rows).map(|row| is_valid(&nulls, row).then(|| pick(row, places(row)))?);
    let picked: UInt32Array = picked.map(|place| Some(place? as u32)).collect();
    Ok(take(elements(&call.args[0]), &picked, None)?)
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
    arrays(take(elements(&call.args[0]), &UInt32Array::from(all), None)?, ends, nulls)
}

fn offset(elements: usize) -> Result<i32> {
    let message = || format!("the arrays of one batch of rows hold at most {} elements", i32::MAX);
    elements.try_into().map_err(|_| Error::new(ErrorKind::Limit, message()))
}

fn arrays(elements: ArrayRef, offsets: Vec<i32>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::new(offsets.into()), elements, nulls)?))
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

fn sort(call: &Call) -> Result<ArrayRef> {
    let order = order(elements(&call.args[0]), elements(&call.args[0]))?;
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
