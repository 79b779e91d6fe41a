//! Arrow has many ways to lay out one column, and none may change an answer.

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use itertools::Itertools;
use sigla::{Database, TableOptions};

use crate::support::*;

const GROUPS: &str = "SELECT c, count(*) FROM t GROUP BY c ORDER BY c";
const COUNT_GROUPS: &str = "SELECT count(*) FROM (SELECT c FROM t GROUP BY c) AS g";

fn keyed(values: &[Option<&str>], keys: impl Into<Int32Array>) -> ArrayRef {
    Arc::new(DictionaryArray::new(keys.into(), Arc::new(StringArray::from(values.to_vec()))))
}

fn no_nulls(values: &[&str], keys: impl Into<Int32Array>) -> ArrayRef {
    keyed(&values.iter().copied().map(Some).collect_vec(), keys)
}

fn load(database: Database, arrays: &[ArrayRef]) -> Database {
    create(&database, &[], arrays.iter().map(|array| batch([("c", array.clone())])).collect());
    database
}

/// Few rows go to the tail unless segments are tiny, and each way has its own code.
#[track_caller]
fn check(arrays: &[ArrayRef], query: &str, answer: &str) {
    for segment_rows in [1, 2, 1024] {
        assert_eq!(ask(&load(small_segments(segment_rows), arrays), query), answer);
    }
}

#[test]
fn null_may_be_a_value_of_the_dictionary() {
    let column = keyed(&[Some("x"), None, Some("y")], vec![1, 0, 1, 2]);
    check(&[column], "SELECT count(c), count(DISTINCT c) FROM t", "2 2");
    check(&[keyed(&[Some("p"), None], vec![Some(0), None, Some(1)])], GROUPS, "p 1, NULL 2");
}

#[test]
fn any_key_may_lie_under_a_null() {
    let keys = Int32Array::new(vec![999, 1].into(), Some(NullBuffer::from(vec![false, true])));
    check(&[no_nulls(&["m", "n"], keys)], "SELECT c = 'n' FROM t", "NULL, true");
}

#[test]
fn a_dictionary_may_repeat_values_be_unsorted_or_have_unused_ones() {
    check(&[no_nulls(&["u", "v", "u"], vec![0, 2, 1])], GROUPS, "u 2, v 1");
    let fruit = no_nulls(&["pear", "apple", "fig"], vec![0, 1, 2]);
    check(&[fruit], "SELECT c FROM t ORDER BY c DESC LIMIT 1", "pear");
    let unused = [no_nulls(&["a", "m", "z"], vec![1])];
    check(&unused, "SELECT min(c), max(c) FROM t", "m m");
    check(&unused, "SELECT min(c), max(c) FROM t [_META_]", "m m");
}

#[test]
fn a_dictionary_may_be_empty() {
    for keys in [vec![], vec![None::<i32>, None]] {
        check(&[keyed(&[], keys)], "SELECT count(c), min(c) FROM t", "0 NULL");
    }
}

#[test]
fn batches_may_change_their_dictionary_or_be_slices() {
    let changing = [no_nulls(&["a", "b"], vec![0]), no_nulls(&["b", "a"], vec![0])];
    check(&changing, "SELECT c FROM t", "a, b");
    let whole = no_nulls(&["a", "b"], vec![None, Some(0), Some(1), None]);
    check(&[whole.slice(1, 3)], "SELECT c FROM t", "a, b, NULL");
}

#[test]
fn batches_together_may_have_more_values_than_their_key_type() {
    let hundred = |first: i32| -> ArrayRef {
        let values = strings((first..first + 100).map(|value| value.to_string()));
        Arc::new(DictionaryArray::new(Int8Array::from_iter_values(0..100), values))
    };
    check(&[hundred(0), hundred(100)], COUNT_GROUPS, "200");
}

fn numbered(values: usize, has_null: bool) -> ArrayRef {
    let values = (0..values).map(|value| Some(value.to_string()));
    Arc::new(values.chain(has_null.then_some(None)).collect::<StringViewArray>())
}

#[test]
fn the_edges_of_each_code_width_lose_no_value() {
    for (values, has_null) in
        itertools::iproduct!([255, 256, 257, 65_535, 65_536, 65_537], [false, true])
    {
        let (text, groups) = (numbered(values, has_null), values + usize::from(has_null));
        let numbers = arrow_cast::cast(&text, &DataType::Int32).unwrap();
        for (column, threshold) in [(&text, 65_535), (&text, 1 << 20), (&numbers, 65_535)] {
            let database =
                Database::builder().low_cardinality_threshold(threshold).build().unwrap();
            let database = load(database, std::slice::from_ref(column));
            assert_eq!(run(&mut database.session(), COUNT_GROUPS), groups.to_string());
        }
    }
    let query = "SELECT count(*) FROM (SELECT coalesce(c, 'other') FROM t GROUP BY 1) AS g";
    check(&[numbered(255, true)], query, "256");
}

#[test]
fn a_whole_segment_may_be_null() {
    let columns = [new_null_array(&DataType::Utf8, 1 << 17), strings(["a", "b"])];
    let database = load(Database::new().unwrap(), &columns);
    assert_eq!(ask(&database, "SELECT count(*) FROM t WHERE c < 'b'"), "1");
    let columns = [new_null_array(&DataType::Int64, 4), integers([7, 9])];
    check(&columns, GROUPS, "7 1, 9 1, NULL 4");
}

#[test]
fn a_zero_byte_is_part_of_a_string() {
    check(&[strings(["q", "q\0"])], "SELECT count(DISTINCT c) FROM t", "2");
}

#[test]
fn a_null_key_is_not_the_value_under_it() {
    let database = Database::new().unwrap();
    create(&database, &["id"], vec![batch([("id", integers([0, 1]))])]);
    let keys = Int64Array::new(vec![0, 1].into(), Some(NullBuffer::from(vec![false, true])));
    assert_eq!(database.delete("t", [batch([("id", Arc::new(keys))])]).unwrap(), 1);
    assert_eq!(ask(&database, "SELECT id FROM t"), "0");
}

#[test]
fn arrays_may_have_dictionaries_inside_and_be_slices() {
    let elements = keyed(&[Some("b"), None, Some("a")], vec![0, 0, 2, 1, 2]);
    let field = Arc::new(Field::new("element", elements.data_type().clone(), true));
    let nulls = NullBuffer::from(vec![true, true, true, false, true]);
    let lists =
        ListArray::new(field, OffsetBuffer::from_lengths([1, 3, 0, 0, 1]), elements, Some(nulls));
    let lists = Array::slice(&lists, 1, 4);
    let large = arrow_cast::cast(&lists, &DataType::new_large_list(DataType::LargeUtf8, true));
    for column in [lists, large.unwrap()] {
        check(&[column], "SELECT c FROM t", "[b, a, NULL], [], NULL, [a]");
    }
}

#[test]
fn every_type_comes_back_from_scans_and_probes() {
    let decimals = |values: [i128; 2], precision| {
        let values = Decimal128Array::from(vec![Some(values[0]), None, Some(values[1])]);
        values.with_precision_and_scale(precision, 2).unwrap()
    };
    let columns: Vec<ArrayRef> = vec![
        integers(0..3),
        Arc::new(BooleanArray::from(vec![Some(true), None, Some(false)])),
        Arc::new(Int8Array::from(vec![Some(i8::MIN), None, Some(i8::MAX)])),
        Arc::new(Int32Array::from(vec![Some(i32::MIN), None, Some(i32::MAX)])),
        Arc::new(Int64Array::from(vec![Some(i64::MIN), None, Some(i64::MAX)])),
        Arc::new(Int64Array::from(vec![Some(i64::MAX - 1), None, Some(i64::MAX)])),
        Arc::new(UInt64Array::from(vec![Some(0), None, Some(u64::MAX)])),
        Arc::new(decimals([-5, 1999], 9)),
        Arc::new(decimals([-5, 10_i128.pow(30)], 38)),
        Arc::new(Float32Array::from(vec![Some(f32::NAN), None, Some(-0.5)])),
        Arc::new(Float64Array::from(vec![Some(f64::INFINITY), None, Some(-0.0)])),
        Arc::new(Date32Array::from(vec![Some(-1), None, Some(20_000)])),
        Arc::new(
            TimestampNanosecondArray::from(vec![Some(1), None, Some(1 << 60)]).with_timezone("UTC"),
        ),
        Arc::new(BinaryViewArray::from(vec![Some(&b"\xff"[..]), None, Some(b"")])),
        Arc::new(Time64MicrosecondArray::from(vec![Some(1), None, Some(2)])),
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([
            Some([Some(1)]),
            None,
            Some([None]),
        ])),
        Arc::new(NullArray::new(3)),
    ];
    let named = columns.into_iter().enumerate().map(|(n, array)| (format!("c{n}"), array, true));
    let rows = RecordBatch::try_from_iter_with_nullable(named).unwrap();
    for segment_rows in [1, 2, 3, 1024] {
        let database = small_segments(segment_rows);
        create(&database, &["c0"], vec![rows.clone()]);
        for query in ["SELECT * FROM t", "SELECT * FROM t WHERE c0 IN (0, 1, 2)"].repeat(2) {
            let result = database.session().execute(query).unwrap();
            let all = arrow_select::concat::concat_batches(&result.schema, &result.batches);
            assert_eq!(all.unwrap().columns(), rows.columns(), "{query}, {segment_rows}");
            database.compact("t").unwrap();
        }
    }
}

#[test]
fn batches_that_do_not_fit_the_table_are_refused() {
    let database = Database::new().unwrap();
    let rows = batch([("a", integers([1])), ("b", integers([2]))]);
    create(&database, &[], vec![rows.clone()]);
    let append = |bad| database.append("t", [rows.clone(), bad]);
    assert_fails(append(rows.project(&[0]).unwrap()), "takes 2 columns");
    assert_fails(
        append(rows.project(&[1, 0]).unwrap()),
        "column \"b\" where table \"t\" has \"a\"",
    );
    assert_fails(append(batch([("a", integers([1])), ("b", strings(["2"]))])), "is BIGINT");
    assert_eq!(ask(&database, "SELECT * FROM t"), "1 2");

    let create = |name, rows: RecordBatch, key: &[&str]| {
        let options = TableOptions::default().primary_key(key.iter().copied());
        database.create_table(name, &rows.schema(), [rows], &options)
    };
    assert_fails(create("T", rows.clone(), &[]), "already exists");
    assert_fails(create("u", rows.project(&[0, 0]).unwrap(), &[]), "two columns named \"a\"");
    assert_fails(create("u", rows.clone(), &["c"]), "unknown column \"c\"");
    assert_fails(create("u", rows.clone(), &["a", "A"]), "twice");
    let floats = batch([("f", Arc::new(Float64Array::from(vec![1.0])))]);
    assert_fails(create("u", floats, &["f"]), "cannot be part of a primary key");
    assert_fails(create("u", batch([("a", integers([4, 4]))]), &["a"]), "duplicate key (a = 4)");
    assert_eq!(ask(&database, "SHOW TABLES"), "t");
}

#[test]
fn parts_that_differ_only_in_case_keep_their_own_values() {
    let parts = StructArray::from(batch([("a", integers([1])), ("A", strings(["x"]))]));
    let database = Database::new().unwrap();
    create(&database, &[], vec![batch([("s", Arc::new(parts))])]);
    assert_eq!(ask(&database, r#"SELECT s.*, s."A", s.a FROM t"#), "1 x x 1");
}
