//! Which of a folder's files are read, and how their columns become one table's.

use std::sync::Arc;

use arrow_array::{ArrayRef, NullArray, StringArray, StructArray, new_null_array};
use arrow_schema::DataType::{self, *};
use arrow_schema::Field;
use arrow_schema::TimeUnit::{Microsecond, Nanosecond};
use parquet::file::properties::WriterProperties;

use crate::binary_files::{arrow_file, batch, numbers, parquet};
use crate::{Folder, Run};

/// One value of this type. A list has it as its only element.
pub fn value(text: &str, data_type: DataType) -> ArrayRef {
    arrow_cast::cast(&StringArray::from(vec![text]), &data_type).unwrap()
}

pub fn record<const N: usize>(parts: [(&str, ArrayRef); N]) -> ArrayRef {
    Arc::new(StructArray::from(batch(parts)))
}

fn file(n: i64) -> Vec<u8> {
    parquet(&batch([("n", numbers([n]))]), WriterProperties::builder())
}

/// Loads a file for each array, as Parquet and as Arrow.
fn unified(arrays: &[ArrayRef], check: impl Fn(Run)) {
    let folder = Folder::new();
    for (index, array) in arrays.iter().enumerate() {
        let rows = batch([("c", array.clone())]);
        folder.write(&format!("p/{index}.parquet"), parquet(&rows, WriterProperties::builder()));
        folder.write(&format!("a/{index}.arrow"), arrow_file(&rows, None));
    }
    ["p", "a"].into_iter().for_each(|name| check(folder.query(name, "DESCRIBE t; FROM t")));
}

#[test]
fn a_column_gets_the_narrowest_type_that_loses_nothing() {
    let zoned =
        |zone: &str| value("2024-01-01T00:00:00Z", Timestamp(Microsecond, Some(zone.into())));
    let from_pandas = DataType::List(Arc::new(Field::new("element", Int32, true)));
    let cases = [
        ([value("1", Int32), value("5000000000", Int64)], "BIGINT", "1 5000000000"),
        ([value("-1", Int8), value("255", UInt8)], "SMALLINT", "-1 255"),
        ([value("16777217", Int32), value("0.5", Float32)], "DOUBLE", "16777217.0 0.5"),
        ([value("7", Int64), value("0.5", Float64)], "DOUBLE", "7.0 0.5"),
        (
            [value("1.25", Decimal128(4, 2)), value("1000.5", Decimal128(5, 1))],
            "DECIMAL(6,2)",
            "1.25 1000.50",
        ),
        (
            [
                value("2024-01-01T00:00:00.000000001", Timestamp(Nanosecond, None)),
                value("2024-01-02", Timestamp(Microsecond, None)),
            ],
            "TIMESTAMP_NS",
            "2024-01-01 00:00:00.000000001 2024-01-02 00:00:00",
        ),
        (
            [zoned("UTC"), zoned("Etc/UTC")],
            "TIMESTAMP WITH TIME ZONE",
            "2024-01-01 00:00:00+00 2024-01-01 00:00:00+00",
        ),
        ([Arc::new(NullArray::new(1)), value("x", Utf8)], "VARCHAR", " x"),
        ([new_null_array(&Int32, 1), value("x", LargeUtf8)], "VARCHAR", " x"),
        ([value("1", Int32), new_null_array(&Float64, 0)], "INTEGER", "1"),
        (
            [value("1", from_pandas), value("2", DataType::new_large_list(Int64, true))],
            "BIGINT[]",
            "[1] [2]",
        ),
        (
            [
                record([("a", value("1", Int8)), ("b", new_null_array(&Int32, 1))]),
                record([("b", value("x", Utf8)), ("z", numbers([2]))]),
            ],
            "STRUCT(a TINYINT, b VARCHAR, z BIGINT)",
            "{'a': 1, 'b': NULL, 'z': NULL} {'a': NULL, 'b': x, 'z': 2}",
        ),
    ];
    for (arrays, data_type, rows) in cases {
        unified(&arrays, |run| {
            let output = run.ok().replace('"', "");
            let lines: Vec<_> = output.lines().collect();
            assert!(lines[1].starts_with(&format!("c,{data_type},")), "{output}");
            assert_eq!(lines[3..].join(" "), rows);
        });
    }
}

#[test]
fn types_or_values_that_cannot_meet_are_refused() {
    let time = |text, unit, zone: Option<&str>| value(text, Timestamp(unit, zone.map(Into::into)));
    for (arrays, cause) in [
        ([value("x", Utf8), numbers([1])], "is BIGINT, but"),
        ([value("true", Boolean), numbers([1])], "is BIGINT, but"),
        ([value("0.1", Decimal128(2, 1)), value("0.1", Float64)], "is DOUBLE, but"),
        (
            [time("2024-01-01", Microsecond, Some("UTC")), time("2024-01-01", Microsecond, None)],
            "is TIMESTAMP, but",
        ),
        ([value("0.5", Float64), numbers([(1 << 53) + 1])], "9007199254740993 would be rounded"),
        (
            [time("2024-01-01", Nanosecond, None), time("9999-12-31", Microsecond, None)],
            "9999-12-31",
        ),
    ] {
        unified(&arrays, |run| run.fails_with(&["/1.", "column \"c\"", cause]));
    }
}

#[test]
fn a_file_that_may_hold_rows_is_read_or_refused() {
    let folder = Folder::new();
    folder.write("t/_day=1/000000_0", file(1)).write("t/_day=NULL/part-0.parquet", file(2));
    folder.write("t/_day=__HIVE_DEFAULT_PARTITION__/part.c000.snappy", file(3));
    folder.write("t/_temporary/0/part.parquet", file(4)).write("t/_metadata", file(5));
    folder.write("t/README.txt", "Rows.").write("t/load.py", "pass").write("t/day_$folder$", "");
    let rows = folder.query("t", "SELECT n, _day, _day IS NULL AS gone FROM t");
    assert_eq!(rows.ok(), "n,_day,gone\n1,1,false\n2,\"NULL\",false\n3,,true\n");
    assert_eq!(folder.query("t/_day=1/000000_0", "FROM t").ok(), "n\n1\n");

    for name in
        ["part-1", "part-1.json", "part-1.orc", "part-1.txt", "part-1.csv", "part.parquet.gz"]
    {
        let folder = Folder::new();
        folder.write("t/a.parquet", file(1)).write(&format!("t/{name}"), "n\n2\n");
        folder.query("t", "FROM t").fails_with(&[name, "format"]);
    }
}

#[test]
fn a_table_with_a_log_is_refused_by_name() {
    for (log, format) in [
        ("_delta_log/00000000000000000000.json", "Delta"),
        ("metadata/00001-5f3a.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ] {
        let folder = Folder::new();
        folder.write(&format!("lake/t/{log}"), "{}").write("lake/t/data/k=1/a.parquet", file(1));
        for path in ["lake", "lake/t", "lake/t/data", "lake/t/data/k=1"] {
            folder.query(path, "FROM t").fails_with(&[format]);
        }
        assert_eq!(folder.query("lake/t/data/k=1/a.parquet", "FROM t").ok(), "n\n1\n");
    }
}

#[test]
fn a_file_with_the_header_of_the_data_is_not_taken_for_a_description() {
    let folder = Folder::new();
    folder.write("t/a.csv", "n,s\n1,x\n").write("t/README.txt", "Rows.\n");
    assert_eq!(folder.query("t", "FROM t").ok(), "n,s\n1,x\n");
    folder.write("t/notes.txt", "n,s\n2,y\n").query("t", "FROM t").fails_with(&["notes.txt"]);
}

#[cfg(unix)]
#[test]
fn a_pattern_finds_files_behind_a_link() {
    let folder = Folder::new();
    folder.write("t/b/x.parquet", file(2));
    std::os::unix::fs::symlink("b", folder.0.path().join("t/latest")).unwrap();
    std::os::unix::fs::symlink("..", folder.0.path().join("t/b/up")).unwrap();
    let sum = |pattern| folder.query("t", &format!("SELECT sum(n) AS n FROM '{pattern}'"));
    assert_eq!(sum("t/**/latest/x.parquet").ok(), "n\n2\n");
    assert_eq!(sum("t//*/./x.parquet").ok(), "n\n4\n");
}
