//! How many rows a batch may have when it repeats rows of nested columns, as a join's does.
//!
//! A string is shared, but an array is copied for each row, and a batch in hand is outside the memory
//! budget. A full batch of long arrays would take many gigabytes, so such rows come a few at a time.

use std::ops::Range;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::DataType;

use super::Vector;

/// The most values in a column of such a batch, unless it has only one row.
const MOST_VALUES: usize = 1 << 20;

/// Counts the values in some rows, at every depth.
type Counter<'a> = Box<dyn Fn(Range<usize>) -> usize + 'a>;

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

/// The values in a column's largest row.
pub(crate) fn most_values(column: &Vector) -> usize {
    let most = |count: Counter| (0..column.len()).map(|row| count(row..row + 1)).max();
    counter_of(column).and_then(most).unwrap_or(1)
}

fn counter_of(column: &Vector) -> Option<Counter<'_>> {
    let (Vector::Plain(array) | Vector::CodedLists { lists: array, .. }) = column else {
        return None;
    };
    array.data_type().is_nested().then(|| counter(array))
}

fn counter(array: &dyn Array) -> Counter<'_> {
    fn of_lists<'a>(offsets: &'a [i32], elements: &'a dyn Array) -> Counter<'a> {
        let within = elements.data_type().is_nested().then(|| counter(elements));
        Box::new(move |rows| {
            let own = offsets[rows.start] as usize..offsets[rows.end] as usize;
            rows.len() + within.as_ref().map_or(own.len(), |count| count(own))
        })
    }

    match array.data_type() {
        DataType::List(_) => {
            of_lists(array.as_list().value_offsets(), array.as_list::<i32>().values())
        }
        DataType::Map(..) => of_lists(array.as_map().value_offsets(), array.as_map().entries()),
        DataType::Struct(_) => {
            let parts: Vec<_> = array.as_struct().columns().iter().map(|it| counter(it)).collect();
            Box::new(move |rows| parts.iter().map(|count| count(rows.clone())).sum())
        }
        _ => Box::new(|rows| rows.len()),
    }
}
