//! Functions on arrays of strings. Positions count from 1, and negative ones from the end.
//!
//! A body works out which elements it wants, by their places and their order, and then takes them.
//! It never looks at an element's type, so it runs on sorted dictionary codes too.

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
use super::output::{integers, is_valid};
use super::scalar::{Argument, Signature};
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
        |args, rows| types::cast(&length(args, rows)?, &UInt64),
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
    Builtin::new(&["array_reverse", "list_reverse"], array_to_array, |args, rows| {
        rearrange(args, rows, |_, places, picked| picked.extend(places.rev()))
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
fn pick_one(
    args: &[Operand],
    rows: usize,
    pick: impl Fn(usize, Range<usize>) -> Option<usize>,
) -> Result<ArrayRef> {
    let (places, nulls) = (places(&args[0]), Operand::nulls(args, rows));
    let picked = (0..rows).map(|row| is_valid(&nulls, row).then(|| pick(row, places(row)))?);
    let picked: UInt32Array = picked.map(|place| Some(place? as u32)).collect();
    Ok(take(elements(&args[0]), &picked, None)?)
}

/// For each row, an array of the places that `pick` adds to an empty list.
fn rearrange(
    args: &[Operand],
    rows: usize,
    pick: impl Fn(usize, Range<usize>, &mut Vec<usize>),
) -> Result<ArrayRef> {
    let (places, nulls) = (places(&args[0]), Operand::nulls(args, rows));
    let (mut all, mut picked, mut ends) = (Vec::new(), Vec::new(), vec![0]);
    for row in 0..rows {
        if is_valid(&nulls, row) {
            pick(row, places(row), &mut picked);
        }
        all.extend(picked.drain(..).map(|place| place as u32));
        ends.push(offset(all.len())?);
    }
    arrays(take(elements(&args[0]), &UInt32Array::from(all), None)?, ends, nulls)
}

fn offset(elements: usize) -> Result<i32> {
    let message = || format!("the arrays of one batch of rows hold at most {} elements", i32::MAX);
    elements.try_into().map_err(|_| Error::new(ErrorKind::Limit, message()))
}

fn arrays(elements: ArrayRef, offsets: Vec<i32>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::new(offsets.into()), elements, nulls)?))
}

fn construct(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let offsets = (0..=rows).map(|row| offset(row * args.len())).try_collect()?;
    if args.is_empty() {
        return arrays(new_empty_array(&Utf8View), offsets, None);
    }
    let sources = args.iter().map(|arg| arg.values().as_ref()).collect_vec();
    let picks = (0..rows).cartesian_product(0..args.len());
    let picks = picks.map(|(row, source)| (source, args[source].index(row))).collect_vec();
    arrays(interleave(&sources, &picks)?, offsets, None)
}

fn length(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let places = places(&args[0]);
    Ok(integers(args, rows, |row| places(row).len() as i64))
}

fn contains(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (places, order) = (places(&args[0]), order(elements(&args[0]), args[1].values())?);
    let has = |row| places(row).any(|at| order(at, args[1].index(row)).is_eq());
    // An empty array lacks even a value that is not known.
    let is_empty = BooleanBuffer::collect_bool(rows, |row| places(row).is_empty());
    let is_known =
        Operand::nulls(&args[1..], rows).map(|value| NullBuffer::new(value.inner() | &is_empty));
    let nulls = NullBuffer::union(Operand::nulls(&args[..1], rows).as_ref(), is_known.as_ref());
    Ok(Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(rows, has), nulls)))
}

/// How many of `length` elements there are up to and including the one at `position`.
fn count_through(position: i64, length: usize) -> i64 {
    if position < 0 { length as i64 + position + 1 } else { position }
}

fn extract(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let position = args[1].integers();
    pick_one(args, rows, |row, mut places| {
        places.nth((count_through(position(row), places.len()) - 1).try_into().ok()?)
    })
}

/// Both ends are included.
fn slice(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (first, last) = (args[1].integers(), args[2].integers());
    rearrange(args, rows, |row, places, picked| {
        let length = places.len();
        let clamp = |count: i64| places.start + count.clamp(0, length as i64) as usize;
        let before = count_through(first(row), length) - 1;
        picked.extend(clamp(before)..clamp(count_through(last(row), length)));
    })
}

fn min(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let order = order(elements(&args[0]), elements(&args[0]))?;
    pick_one(args, rows, |_, places| places.min_by(|a, b| order(*a, *b)))
}

fn max(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let elements = elements(&args[0]);
    let order = order(elements, elements)?;
    pick_one(args, rows, |_, places| {
        places.filter(|at| elements.is_valid(*at)).max_by(|a, b| order(*a, *b))
    })
}

fn sort(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let order = order(elements(&args[0]), elements(&args[0]))?;
    rearrange(args, rows, |_, places, picked| {
        picked.extend(places);
        picked.sort_unstable_by(|a, b| order(*a, *b));
    })
}

/// Keeps the first of equal elements, in their order, and drops NULL.
fn distinct(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let elements = elements(&args[0]);
    let order = order(elements, elements)?;
    rearrange(args, rows, |_, places, picked| {
        picked.extend(places.filter(|at| elements.is_valid(*at)));
        picked.sort_by(|a, b| order(*a, *b));
        picked.dedup_by(|a, b| order(*a, *b).is_eq());
        picked.sort_unstable();
    })
}
