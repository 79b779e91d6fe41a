//! Sorting a million rows on one thread, beside arrow-rs on the same arrays.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use arrow_ord::sort::{SortColumn, lexsort_to_indices, sort_to_indices};
use sigla_kernels::sort::{Order, SortKeys, sort_codes};
use sigla_kernels::{Codes, OneThread, numbers};

use crate::case::{Cases, Run};
use crate::data;

const ROWS: usize = 1_000_000;

/// Each shape has a dictionary column for each of these sizes, and then perhaps integers.
const SHAPES: [(&str, &[usize], bool); 5] = [
    ("codes_100", &[100], false),
    ("codes_60000", &[60_000], false),
    ("i64", &[], true),
    ("three_codes", &[25, 1000, 7], false),
    ("codes_and_i64", &[250], true),
];

fn integers() -> Vec<i64> {
    data::words(ROWS, 0).into_iter().map(u64::cast_signed).collect()
}

pub(crate) fn add(cases: &mut Cases) {
    for (shape, sizes, has_integers) in SHAPES {
        for (verb, limit) in [("sort", None), ("top_100", Some(100))] {
            // Checking the keys, finding the bounds and packing are all part of the time.
            cases.kernel(&format!("{verb}/{shape}"), move |isa| {
                let columns: Vec<_> =
                    sizes.iter().map(|size| data::dictionary(ROWS, *size)).collect();
                let integers = has_integers.then(integers);
                Run::new(ROWS, move || {
                    if let ([column], [size], None, None) = (&columns[..], sizes, &integers, limit)
                    {
                        let codes = Codes::new(isa, &column.keys().values()[..], *size).unwrap();
                        return sort_codes(isa, &OneThread, codes, *size, Order::default())
                            .unwrap();
                    }
                    let mut keys = SortKeys::new(isa, &OneThread, ROWS).unwrap();
                    for (column, size) in columns.iter().zip(sizes) {
                        let codes = Codes::new(isa, &column.keys().values()[..], *size).unwrap();
                        keys.push_codes(codes, *size, Order::default()).unwrap();
                    }
                    if let Some(values) = &integers {
                        let bounds = numbers::min_max(isa, values).unwrap();
                        keys.push_integers(values, bounds, false).unwrap();
                    }
                    keys.sort(0..limit.unwrap_or(ROWS)).unwrap()
                })
            });
            cases.single(&format!("{verb}/{shape}/arrow"), move || {
                let codes =
                    sizes.iter().map(|size| Arc::new(data::dictionary(ROWS, *size)) as ArrayRef);
                let integers = has_integers.then(|| Arc::new(Int64Array::from(integers())) as _);
                let columns: Vec<_> = codes
                    .chain(integers)
                    .map(|values| SortColumn { values, options: None })
                    .collect();
                Run::new(ROWS, move || match &columns[..] {
                    [column] => sort_to_indices(&column.values, None, limit).unwrap(),
                    columns => lexsort_to_indices(columns, limit).unwrap(),
                })
            });
        }
    }
}
