//! Arrow layouts in which many rows share one long array, and so are far smaller than their values.

use std::fs::File;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{
    ArrayRef, FixedSizeListArray, Int32Array, ListArray, ListViewArray, RunArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_ipc::writer::FileWriter;
use arrow_schema::{Field, FieldRef};
use sigla::{ArrowTable, Database, MemoryLimit, Session, TableOptions};

use crate::support::*;

const LENGTH: usize = 20_000;
const LIMIT: usize = 64 << 20;

fn item(elements: &ArrayRef) -> FieldRef {
    Arc::new(Field::new_list_field(elements.data_type().clone(), true))
}

/// Each row has all of the elements.
fn views(elements: ArrayRef, rows: usize) -> ArrayRef {
    let (offsets, sizes) = (vec![0; rows], vec![elements.len() as i32; rows]);
    Arc::new(ListViewArray::new(item(&elements), offsets.into(), sizes.into(), elements, None))
}

fn lists(elements: ArrayRef, length: usize) -> ArrayRef {
    let offsets = OffsetBuffer::from_repeated_length(length, elements.len() / length);
    Arc::new(ListArray::new(item(&elements), offsets, elements, None))
}

fn one_run(value: &ArrayRef, rows: usize) -> ArrayRef {
    Arc::new(RunArray::<Int32Type>::try_new(&Int32Array::from(vec![rows as i32]), value).unwrap())
}

/// Columns whose every row has the same long array, and the expression that finds it.
fn layouts(rows: usize) -> Vec<(ArrayRef, &'static str)> {
    let elements = integers(0..LENGTH as i64);
    let one = lists(elements.clone(), LENGTH);
    let shared = keyed(&one, vec![Some(0); rows]);
    let viewed = views(elements, rows);
    vec![
        (shared.clone(), "a"),
        (one_run(&one, rows), "a"),
        (viewed.clone(), "a"),
        (keyed(&viewed, vec![Some(0); rows]), "a"),
        (lists(shared.clone(), 1), "a[1]"),
        (lists(one_run(&integers(7..8), rows * LENGTH), LENGTH), "a"),
        (Arc::new(FixedSizeListArray::new(item(&viewed), 1, viewed, None)), "a[1]"),
        (Arc::new(StructArray::try_from(vec![("b", shared)]).unwrap()), "a.b"),
    ]
}

/// Gives `check` a session in which `column` is in memory, and in a file, and the name of each.
fn in_place(column: ArrayRef, check: impl Fn(&mut Session, &str)) {
    let (rows, folder) = (batch([("a", column)]), tempfile::tempdir().unwrap());
    let path = folder.path().join("t.arrow");
    let mut writer = FileWriter::try_new(File::create(&path).unwrap(), &rows.schema()).unwrap();
    writer.write(&rows).and_then(|()| writer.finish()).unwrap();

    let (database, limit) = (Database::new().unwrap(), Arc::new(MemoryLimit::new(LIMIT)));
    let table = ArrowTable::new(rows.schema(), [rows]).unwrap();
    database.register_source("t", Arc::new(table)).unwrap();
    let mut session = database.session();
    session.set_memory_budget(Some(limit.clone()));
    session.set_file_access(true);
    check(&mut session, "t");
    check(&mut session, &format!("'{}'", path.display()));
    assert_eq!(limit.used(), 0);
}

#[test]
fn copies_that_fit_the_budget_are_made() {
    // They would not fit if they were paid for twice.
    for (column, array) in layouts(200) {
        in_place(column, |session, table| {
            let sql = format!("SELECT sum(len({array})) FROM {table}");
            assert_eq!(run(session, &sql), "4000000");
        });
    }
}

#[test]
fn a_scan_asks_before_it_copies() {
    let deep = (0..8).fold(integers(0..1000), |elements, _| views(elements, 1000));
    let long_text = views(strings(["x".repeat(1 << 20)]), 1000);
    let columns = layouts(1000).into_iter().map(|it| it.0);
    for column in columns.chain([deep, long_text]) {
        in_place(column, |session, table| {
            assert_fails(session.execute(&format!("SELECT count(a) FROM {table}")), "memory limit");
        });
    }
}

#[test]
fn a_load_asks_before_it_copies() {
    // The copies would take 8 GB.
    for (column, _) in layouts(50_000) {
        let database = Database::builder().table_budget(Arc::new(MemoryLimit::new(LIMIT)));
        let (database, rows) = (database.build().unwrap(), batch([("a", column)]));
        let created = database.create_table("t", &rows.schema(), [rows], &TableOptions::default());
        let Err(sigla::Error::TablesFull { bytes, .. }) = created else { panic!("{created:?}") };
        assert!(bytes > 8 << 30, "{bytes}");
    }
}

#[test]
fn rows_share_a_long_string() {
    let (long, rows) = (strings(["x".repeat(1 << 20)]), 5000);
    let blob = arrow_cast::cast(&long, &arrow_schema::DataType::Binary).unwrap();
    for column in [keyed(&blob, vec![Some(0); rows]), lists(one_run(&long, rows), 1)] {
        in_place(column, |session, table| {
            assert_eq!(run(session, &format!("SELECT count(a) FROM {table}")), "5000");
        });
    }
}

#[test]
fn arrays_that_no_row_has_cost_nothing() {
    let elements = integers(0..3_000_001);
    let offsets = OffsetBuffer::from_lengths([3_000_000, 1]);
    let two: ArrayRef = Arc::new(ListArray::new(item(&elements), offsets, elements.clone(), None));
    let (sizes, nulls) = (vec![3_000_000; 8000].into(), Some(NullBuffer::new_null(8000)));
    let hidden = ListViewArray::new(item(&elements), vec![0; 8000].into(), sizes, elements, nulls);
    let columns = [(keyed(&two, vec![Some(1); 8000]), "8000"), (Arc::new(hidden), "0")];
    for (column, expected) in columns {
        in_place(column, |session, table| {
            let sql = format!("SELECT coalesce(sum(len(a)), 0) FROM {table}");
            assert_eq!(run(session, &sql), expected);
        });
    }
    let database = Database::new().unwrap();
    let sql = "WITH b AS (SELECT i, {'l': range(1 + 3000000 * (1 - i))} AS s FROM range(2) t(i))
        SELECT sum(len((CASE WHEN j >= 0 THEN s END).l)) FROM range(8000) p(j) JOIN b ON i = 1 + j // 8000";
    assert_eq!(run(&mut database.session(), sql), "8000");
}

#[test]
fn a_null_key_into_runs_is_null() {
    for value in [integers(7..8), lists(integers(0..2), 2)] {
        in_place(keyed(&one_run(&value, 5), vec![Some(0), None]), |session, table| {
            assert_eq!(run(session, &format!("SELECT count(a) FROM {table}")), "1");
        });
    }
}
