//! The shapes that tables take, on which speed depends and no answer does.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use itertools::Itertools;
use sigla_kernels::CodeSlice;
use sigla_planner::IfExists;

use super::segment::LiveSegment;
use super::{Part, Table, TableSnapshot, Writer};
use crate::exec::{Control, Controls, Threads};
use crate::vector::Vector;
use crate::{Cancellation, Database, Error, TableOptions};

const SEGMENT_ROWS: usize = 10_000;

fn batch(column: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable([("c", column, true)]).unwrap()
}

fn integers(rows: i64, value: impl Fn(i64) -> Option<i64>) -> RecordBatch {
    batch(Arc::new((0..rows).map(value).collect::<Int64Array>()))
}

fn strings(rows: i64, value: impl Fn(i64) -> String) -> RecordBatch {
    batch(Arc::new(StringArray::from_iter_values((0..rows).map(value))))
}

fn empty() -> Database {
    let builder = Database::builder().threads(2).segment_rows(SEGMENT_ROWS);
    builder.low_cardinality_threshold(1000).build().unwrap()
}

fn load(rows: RecordBatch, key: &[&str]) -> Database {
    let (database, options) = (empty(), TableOptions::default().primary_key(key.iter().copied()));
    database.create_table("t", &rows.schema(), [rows], &options).unwrap();
    database
}

fn snapshot(database: &Database) -> TableSnapshot {
    TableSnapshot::latest(&database.registry.get("t").unwrap())
}

/// Each segment's encoding, with a star if it has the global dictionary itself.
fn encodings(database: &Database) -> String {
    let (snapshot, global) =
        (snapshot(database), snapshot(database).domain(0, &Control::default()).unwrap());
    let describe = |rows: &LiveSegment| match &rows.segment.columns[0].vector {
        Vector::Coded { codes, dictionary } => {
            let kind = if dictionary.range_start().is_some() { "range" } else { "values" };
            let width = match codes.codes().as_slice() {
                CodeSlice::U8(_) => 8,
                CodeSlice::U16(_) => 16,
                CodeSlice::U32(_) => 32,
            };
            let shared = global.as_ref().filter(|all| Arc::ptr_eq(&all.dictionary, dictionary));
            format!("{kind}{width}{}", if shared.is_some() { "*" } else { "" })
        }
        Vector::Integers(_) => "words".to_owned(),
        _ => "plain".to_owned(),
    };
    snapshot.segments().unwrap().iter().map(describe).join(" ")
}

#[test]
fn integers_get_the_narrowest_codes_and_share_where_that_is_free() {
    let of = |value: fn(i64) -> Option<i64>| encodings(&load(integers(20_500, value), &[]));
    assert_eq!(of(|n| Some(n % 256 - 9)), "range8* range8* range8*");
    assert_eq!(of(|n| (n > 0).then_some(n % 256)), "range16* range8* range8*");
    assert_eq!(of(Some), "range16* range16* range16*");
    assert_eq!(of(|n| Some(n / 50)), "range8 range8 range16*");
    assert_eq!(of(|n| Some(n * 1000)), "range32* range32* range32*");
    assert_eq!(of(|n| Some(n << 40)), "words words values16");
    assert_eq!(of(|n| Some([200, 301, 404, 500][n as usize % 4])), "values8* values8* values8*");
    assert_eq!(of(|n| Some((n % 300) << 40)), "values16* values16* values16*");
    assert_eq!(of(|n| Some(n * 7919 % 2406 * 25)), "values16* values16* values16*");
}

#[test]
fn strings_share_where_that_is_free_and_stay_plain_past_the_threshold() {
    let of = |value: fn(i64) -> String| encodings(&load(strings(20_500, value), &[]));
    assert_eq!(of(|n| (n / 100).to_string()), "values8* values8* values8*");
    assert_eq!(of(|n| (n / 50).to_string()), "values8 values8 values16*");
    assert_eq!(of(|n| n.to_string()), "plain plain values16");
}

#[test]
fn a_domain_is_nullable_only_if_a_row_is_null() {
    for (rows, size) in [(integers(9, Some), 9), (integers(9, |n| (n != 4).then_some(n)), 10)] {
        assert_eq!(
            snapshot(&load(rows, &[])).domain(0, &Control::default()).unwrap().unwrap().size(),
            size
        );
    }
}

#[test]
fn an_append_rewrites_no_old_segment_and_a_view_keeps_its_version() {
    let database = load(strings(20_000, |n| (n % 10).to_string()), &[]);
    let before = snapshot(&database);
    database.append("t", [strings(1, |_| "5".to_owned())]).unwrap();
    assert_eq!(encodings(&database), "values8* values8* values8*");
    database.append("t", [strings(1, |_| "!".to_owned())]).unwrap();

    let (after, size) = (snapshot(&database), |snapshot: &TableSnapshot| {
        snapshot.domain(0, &Control::default()).unwrap().unwrap().size()
    });
    assert_eq!((size(&after), after.rows()), (11, 20_002));
    assert_eq!((size(&before), before.rows()), (10, 20_000));
    let mut pairs = before.segments().unwrap().into_iter().zip(after.segments().unwrap());
    assert!(pairs.all(|(old, new)| Arc::ptr_eq(&old.segment, &new.segment)));
}

#[test]
fn small_appends_end_up_in_few_segments_with_one_dictionary() {
    let database = load(strings(0, |n| n.to_string()), &[]);
    for _ in 0..500 {
        database.append("t", [strings(100, |n| (n % 10).to_string())]).unwrap();
    }
    let encodings = encodings(&database);
    assert!(encodings.split(' ').count() <= 10, "{encodings}");
    assert!(encodings.split(' ').all(|encoding| encoding == "values8*"), "{encodings}");
}

#[test]
fn the_space_of_replaced_rows_is_reclaimed() {
    let (database, mut random) = (load(integers(3000, Some), &["c"]), fastrand::Rng::with_seed(1));
    for _ in 0..100 {
        let first = random.i64(0..2700);
        database.upsert("t", [integers(300, |n| Some(first + n))]).unwrap();
        let stored: usize =
            snapshot(&database).segments().unwrap().iter().map(|s| s.segment.rows).sum();
        assert!(stored <= 2 * 3000 + 1024, "{stored}");
    }
}

#[test]
fn parts_keep_their_order_join_up_and_fail_together() {
    let part = |number: i64| -> Part<'static> {
        let rows = match number {
            ..100 => {
                let array = integers(300, |n| Some(number * 300 + n)).column(0).clone();
                Ok(crate::vector::Batch {
                    columns: vec![crate::vector::Vector::Plain(array)],
                    rows: 300,
                })
            }
            _ => Err(Error::value("a broken part")),
        };
        Box::new(|| Ok(Box::new(std::iter::once(rows))))
    };
    let (database, schema, options) =
        (empty(), integers(0, Some).schema(), TableOptions::default());
    let create = |parts| {
        let control = &Control::default();
        let rows = |table: &Table| table.stage_parts((0..parts).map(part), control);
        database.create(options.definition("t", &schema)?, IfExists::Fail, control, rows)
    };
    assert_eq!(create(101).unwrap_err().to_string(), "a broken part");
    create(100).unwrap();

    let segments = snapshot(&database).segments().unwrap();
    assert_eq!(segments.len(), 4);
    let values = segments.iter().flat_map(|rows| {
        let vector = &rows.segment.columns[0].vector;
        vector.integers(database.config.isa.into()).unwrap().unwrap().values.to_vec()
    });
    assert!(values.eq(0..30_000));
}

#[test]
fn loading_and_compaction_stop_when_cancelled() {
    let (database, cancellation) = (load(integers(9, Some), &[]), Cancellation::default());
    let control =
        Controls { cancellation: Some(cancellation.clone()), ..Controls::default() }.start();
    let (table, mut read) = (database.registry.get("t").unwrap(), 0);
    let batches = std::iter::repeat_n(integers(SEGMENT_ROWS as i64, Some), 9).inspect(|_| {
        read += 1;
        if read == 3 {
            cancellation.cancel();
        }
    });
    assert!(matches!(table.stage(batches, &Threads::Caller, &control), Err(Error::Cancelled)));
    assert_eq!(read, 3);
    assert!(matches!(Writer::new(&table, &control).unwrap().compact(), Err(Error::Cancelled)));
}
