//! What it costs to repeat the rows of nested columns, as a join or a dictionary of arrays does.
//!
//! A string is shared, but an array is copied for each row, and a batch in hand is outside the memory
//! budget. A full batch of long arrays would take many gigabytes. So an operator gives such rows a few
//! at a time, and those that come in one Arrow array are paid for before they are copied.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{RunEndIndexType, UInt64Type};
use arrow_array::{
    AnyDictionaryArray, Array, ArrayRef, GenericListViewArray, OffsetSizeTrait, RunArray,
    downcast_run_array,
};
use arrow_buffer::{ArrowNativeType, OffsetBuffer};
use arrow_schema::DataType;
use sigla_planner::types;

use super::Vector;

/// The most values in a column of such a batch, unless it has only one row.
const MOST_VALUES: usize = 1 << 20;

/// A view's size, which few values pass.
const VALUE_BYTES: usize = 16;

/// Counts the values in some rows, at every depth. Text that a copy would not share counts as the
/// values whose room it takes.
type Counter = Box<dyn Fn(Range<usize>) -> usize>;

/// How many of these rows of a column, from the first, one batch may have. That is at least one.
pub(crate) fn affordable_rows(column: &Vector, rows: &[u32]) -> usize {
    let Some(count) = counter_of(column) else { return rows.len() };
    let mut total = 0;
    let exceeds = |row: &u32| {
        total += count(*row as usize..*row as usize + 1);
        total > MOST_VALUES
    };
    rows.iter().position(exceeds).map_or(rows.len(), |fitting| fitting.max(1))
}

/// A start of this stretch that one batch of these columns may have. It is found by halving.
pub(crate) fn affordable_stretch(columns: &[Vector], mut rows: Range<usize>) -> Range<usize> {
    for count in columns.iter().filter_map(counter_of) {
        while rows.len() > 1 && count(rows.clone()) > MOST_VALUES {
            rows.end -= rows.len() / 2;
        }
    }
    rows
}

/// The values in a column's largest row.
pub(crate) fn most_values(column: &Vector) -> usize {
    let most = |count: Counter| (0..column.len()).map(|row| count(row..row + 1)).max();
    counter_of(column).and_then(most).unwrap_or(1)
}

/// What to pay before an Arrow array is brought into sigla's layout, for the arrays that its rows share.
pub(crate) fn unshared_bytes(array: &ArrayRef) -> usize {
    let shares = array.data_type().is_nested() && shares_values(array.data_type());
    if shares { copied_bytes(array) } else { 0 }
}

/// What to pay before each of an Arrow array's rows is copied.
pub(crate) fn copied_bytes(array: &dyn Array) -> usize {
    counter(array)(0..array.len()).saturating_sub(MOST_VALUES).saturating_mul(VALUE_BYTES)
}

fn shares_values(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        ListView(_) | LargeListView(_) | RunEndEncoded(..) => true,
        Dictionary(..) => data_type.is_nested(),
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            shares_values(item.data_type())
        }
        Struct(parts) => parts.iter().any(|part| shares_values(part.data_type())),
        _ => false,
    }
}

fn counter_of(column: &Vector) -> Option<Counter> {
    let (Vector::Plain(array) | Vector::CodedLists { lists: array, .. }) = column else {
        return None;
    };
    array.data_type().is_nested().then(|| counter(array))
}

fn counter(array: &dyn Array) -> Counter {
    match array.data_type() {
        DataType::List(_) => {
            of_lists(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())
        }
        DataType::LargeList(_) => {
            of_lists(array.as_list::<i64>().offsets(), array.as_list::<i64>().values())
        }
        DataType::Map(..) => of_lists(array.as_map().offsets(), array.as_map().entries()),
        DataType::FixedSizeList(_, length) => {
            let (length, count) = (*length as usize, counter(array.as_fixed_size_list().values()));
            Box::new(move |rows| {
                count(rows.start * length..rows.end * length).saturating_add(rows.len())
            })
        }
        DataType::ListView(_) => of_views(array.as_list_view::<i32>()),
        DataType::LargeListView(_) => of_views(array.as_list_view::<i64>()),
        DataType::Struct(_) => {
            let parts: Vec<_> = array.as_struct().columns().iter().map(|it| counter(it)).collect();
            Box::new(move |rows| {
                parts.iter().map(|count| count(rows.clone())).fold(0, usize::saturating_add)
            })
        }
        DataType::Utf8 => of_text(array.as_string::<i32>().offsets().clone()),
        DataType::LargeUtf8 => of_text(array.as_string::<i64>().offsets().clone()),
        DataType::Binary => of_text(array.as_binary::<i32>().offsets().clone()),
        DataType::LargeBinary => of_text(array.as_binary::<i64>().offsets().clone()),
        &DataType::FixedSizeBinary(length) => {
            Box::new(move |rows| rows.len() * (length as usize).div_ceil(VALUE_BYTES))
        }
        // Their strings become views before they are repeated.
        DataType::RunEndEncoded(..) if !array.data_type().is_nested() => {
            Box::new(|rows| rows.len())
        }
        _ => downcast_run_array!(
            array => of_runs(array),
            _ => array.as_any_dictionary_opt().and_then(of_keys).unwrap_or(Box::new(|rows| rows.len()))
        ),
    }
}

/// A counter for only some of the elements, since a slice of lists still holds them all.
fn within(elements: &dyn Array, own: Range<usize>) -> impl Fn(Range<usize>) -> usize + use<> {
    let count = counter(&elements.slice(own.start, own.len()));
    move |span| count(span.start - own.start..span.end - own.start)
}

fn of_lists<O: OffsetSizeTrait>(offsets: &OffsetBuffer<O>, elements: &dyn Array) -> Counter {
    let (lists, offsets) = (offsets.len() - 1, offsets.clone());
    let span =
        move |rows: Range<usize>| offsets[rows.start].as_usize()..offsets[rows.end].as_usize();
    let count = within(elements, span(0..lists));
    Box::new(move |rows| count(span(rows.clone())).saturating_add(rows.len()))
}

fn of_text(offsets: OffsetBuffer<impl OffsetSizeTrait>) -> Counter {
    Box::new(move |rows| {
        rows.len() + (offsets[rows.end] - offsets[rows.start]).as_usize() / VALUE_BYTES
    })
}

fn of_views(lists: &GenericListViewArray<impl OffsetSizeTrait>) -> Counter {
    let spans = types::spans_of_views(lists).map(|span| (!span.is_empty()).then_some(span));
    let own = spans.clone().flatten().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    let count = within(lists.values(), own.unwrap_or_default());
    summed(spans.map(|span| span.map_or(0, &count).saturating_add(1)))
}

fn of_keys(array: &dyn AnyDictionaryArray) -> Option<Counter> {
    let keys = arrow_cast::cast(array.keys(), &DataType::UInt64).ok()?;
    let (keys, count) = (keys.as_primitive::<UInt64Type>().iter(), counter(array.values()));
    Some(summed(keys.map(|key| key.map_or(1, |key| count(key.as_usize()..key.as_usize() + 1)))))
}

fn of_runs<R: RunEndIndexType>(runs: &RunArray<R>) -> Counter {
    let count = counter(&runs.values_slice());
    let ends = runs.run_ends().sliced_values().map(ArrowNativeType::as_usize);
    let starts: Vec<_> = [0].into_iter().chain(ends).collect();
    let part = move |run: usize, rows: usize| count(run..run + 1).saturating_mul(rows);
    let whole = summed(starts.windows(2).enumerate().map(|(run, it)| part(run, it[1] - it[0])));
    Box::new(move |rows| {
        if rows.is_empty() {
            return 0;
        }
        let [first, last] =
            [rows.start, rows.end - 1].map(|row| starts.partition_point(|start| *start <= row) - 1);
        if first == last {
            return part(first, rows.len());
        }
        part(first, starts[first + 1] - rows.start)
            .saturating_add(whole(first + 1..last))
            .saturating_add(part(last, rows.end - starts[last]))
    })
}

/// Counts by running totals, since rows that share values may stand for more than could be visited.
fn summed(rows: impl Iterator<Item = usize>) -> Counter {
    let mut totals = vec![0];
    totals.extend(rows.scan(0, |total, values| {
        *total += values as u128;
        Some(*total)
    }));
    Box::new(move |rows| (totals[rows.end] - totals[rows.start]).try_into().unwrap_or(usize::MAX))
}
