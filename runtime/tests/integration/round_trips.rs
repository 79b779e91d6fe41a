//! What `COPY` writes, `load` reads back: random tables of every type, in every format.

use std::sync::Arc;

use arrow_array::types::IntervalMonthDayNano;
use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
use fastrand::Rng;
use itertools::Itertools;
use sigla::planner::types::{self, BLOB, INTERVAL, UUID};
use sigla::{CsvOptions, Database, LoadOptions, TableOptions};

/// Text that CSV could take for something else.
const TEXTS: [&str; 44] = [
    "",
    " ",
    "a",
    "c0",
    "c1",
    "c2",
    "a b",
    " a ",
    "a,b",
    "a;b",
    "a|b",
    "a\tb",
    "a\nb",
    "a\r\n",
    "\"",
    "\"a\"",
    "'",
    "'a'",
    "''",
    "'=1",
    "=1",
    "-5",
    " +1",
    "@bob",
    "NA",
    "null",
    "\\N",
    "Total",
    "1",
    "25",
    "007",
    "1.5",
    "1.50",
    " 5",
    "1e5",
    "nan",
    "true",
    "TRUE",
    "2024-01-31",
    "2024/01/31",
    "01/02/03",
    "2024-01-31T10:00",
    "sep=;",
    "é\u{feff}",
];

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    random.choice(choices).unwrap().clone()
}

fn data_type(random: &mut Rng, depth: usize) -> DataType {
    let unit = pick(random, &[Second, Millisecond, Microsecond, Nanosecond]);
    let numbers = [Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float64];
    let decimals = [Decimal128(4, 2), Decimal128(18, 0), Decimal128(38, 10), Decimal256(50, 0)];
    let times = [Date32, Time64(unit.max(Microsecond)), Duration(unit), INTERVAL];
    match random.usize(..if depth < 2 { 15 } else { 12 }) {
        0..4 => Utf8View,
        4..6 => pick(random, &numbers),
        6 => pick(random, &decimals),
        7..9 => pick(random, &times),
        9 => {
            Timestamp(unit, pick(random, &[None, Some("UTC".into()), Some("Asia/Kolkata".into())]))
        }
        10..12 => pick(random, &[Null, Boolean, BLOB, UUID]),
        12 => types::list_type(data_type(random, depth + 1)),
        13 => types::map_type(pick(random, &[Utf8View, Int32, UUID]), data_type(random, depth + 1)),
        _ => Struct(
            ["x", "y"].map(|name| types::field(name, data_type(random, depth + 1))).to_vec().into(),
        ),
    }
}

fn array(random: &mut Rng, data_type: &DataType, rows: usize, may_be_null: bool) -> ArrayRef {
    let null_share = if may_be_null { pick(random, &[0, 3, 3, 8, 10]) } else { 0 };
    let nulls: NullBuffer = (0..rows).map(|_| random.u8(..10) >= null_share).collect();
    let offsets = OffsetBuffer::from_lengths((0..rows).map(|_| random.usize(..3)));
    let (elements, some) = (offsets[rows] as usize, nulls.iter());
    let mut integers = |most: i64| -> Int64Array {
        let least = if data_type.is_unsigned_integer() || matches!(data_type, Time64(_)) {
            0
        } else {
            -most
        };
        nulls
            .iter()
            .map(|some| some.then(|| random.i64(least..=most) >> pick(random, &[0, 0, 5, 40])))
            .collect()
    };
    let cast = |array: &dyn Array| arrow_cast::cast(array, data_type).unwrap();
    match data_type {
        Null => Arc::new(NullArray::new(rows)),
        Boolean => cast(&integers(1)),
        Int8 | UInt8 | Int16 | UInt16 => cast(&integers(127)),
        Int32 | UInt32 => cast(&integers(i32::MAX.into())),
        Date32 => cast(&integers(1_000_000)),
        Time64(_) => cast(&integers(86_399_999_999)),
        Timestamp(Second, _) => cast(&integers(2_000_000_000)),
        Timestamp(Millisecond, _) => cast(&integers(2_000_000_000_000)),
        Timestamp(Microsecond, _) => cast(&integers(2_000_000_000_000_000)),
        Float32 | Float64 => {
            let mut float = || {
                pick(random, &[f64::NAN, f64::INFINITY, -0.0, 1e16, 1.234, 1e-7])
                    * pick(random, &[1.0, -1.0 / 3.0])
            };
            cast(&some.map(|some| some.then(&mut float)).collect::<Float64Array>())
        }
        Decimal128(precision, _) => {
            let most = 10_i128.pow((*precision).into()) - 1;
            let values = some.map(|some| some.then(|| random.i128(-most..=most)));
            Arc::new(values.collect::<Decimal128Array>().with_data_type(data_type.clone()))
        }
        Utf8View | BinaryView => {
            // A few words to a column, so that it often looks like one of another type.
            let words = (0..random.usize(1..4)).map(|_| pick(random, &TEXTS)).collect_vec();
            cast(&some.map(|some| some.then(|| pick(random, &words))).collect::<StringArray>())
        }
        FixedSizeBinary(_) => {
            let values = some.map(|some| some.then(|| random.u128(..).to_le_bytes()));
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values, 16).unwrap())
        }
        Interval(_) => {
            let mut span = || {
                IntervalMonthDayNano::new(
                    random.i32(0..30),
                    random.i32(0..3),
                    i64::from(random.u32(..)) * 1_000_000,
                )
            };
            Arc::new(some.map(|some| some.then(&mut span)).collect::<IntervalMonthDayNanoArray>())
        }
        List(item) => {
            let values = array(random, item.data_type(), elements, true);
            Arc::new(ListArray::new(item.clone(), offsets, values, Some(nulls)))
        }
        Map(entry, _) => {
            let parts = types::parts_of(data_type);
            let columns = parts
                .iter()
                .map(|part| array(random, part.data_type(), elements, part.is_nullable()));
            let entries = StructArray::new(parts.into(), columns.collect(), None);
            Arc::new(MapArray::new(entry.clone(), offsets, entries, Some(nulls), false))
        }
        Struct(parts) => {
            let columns = parts.iter().map(|part| array(random, part.data_type(), rows, true));
            Arc::new(StructArray::new(parts.clone(), columns.collect(), Some(nulls)))
        }
        _ => cast(&integers(i64::MAX - 1)),
    }
}

/// Gives `check` each random table as it was, as it is read from the file, and the file's text.
fn for_round_trips(file: &str, csv: &CsvOptions, check: impl Fn(&RecordBatch, &RecordBatch, &str)) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(file);
    // In a file that quotes every value, quotes say nothing of types. So one column is of numbers.
    let is_guessed = file.ends_with(".csv") && csv.text.is_empty();
    for seed in 0..200 {
        let random = &mut Rng::with_seed(seed);
        let (rows, width) = (pick(random, &[0, 1, 2, 5, 30]), random.usize(1..4));
        let columns = (0..width).map(|position| {
            let data_type = data_type(random, 0);
            let column = match is_guessed && position == 1 {
                true => Arc::new(Int64Array::from_iter_values(0..rows as i64)),
                false => array(random, &data_type, rows, true),
            };
            (format!("c{position}"), column, true)
        });
        let table = RecordBatch::try_from_iter_with_nullable(columns).unwrap();

        let database = Database::builder().threads(1).build().unwrap();
        database
            .create_table("t", &table.schema(), [table.clone()], &TableOptions::default())
            .unwrap();
        let mut session = database.session();
        session.set_file_access(true);
        session.set("exact_csv", csv.exact).unwrap();
        session.execute(&format!("COPY t TO '{}'", path.display())).unwrap();
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        let context = format!("seed {seed}, {file}:\n{text}");
        let loaded = database.load("again", &path, &LoadOptions::default().csv(csv.clone()));
        loaded.unwrap_or_else(|error| panic!("{error}\n{context}"));
        let result = session.execute("FROM again").unwrap();
        let again = arrow_select::concat::concat_batches(&result.schema, &result.batches).unwrap();
        assert_eq!((again.num_columns(), again.num_rows()), (width, rows), "{context}");
        check(&table, &again, &context);
    }
}

fn text(array: &ArrayRef) -> ArrayRef {
    types::cast(array, &Utf8View).unwrap()
}

#[test]
fn parquet_and_arrow_keep_types_and_values() {
    for file in ["t.parquet", "t.arrow", "t.arrows"] {
        for_round_trips(file, &CsvOptions::default(), |table, again, context| {
            assert_eq!(table.columns(), again.columns(), "{context}");
        });
    }
}

#[test]
fn csv_keeps_every_row_and_each_values_text() {
    for (file, exact) in [("t.csv", false), ("t.tsv", true)] {
        let mut options = CsvOptions::default();
        (options.text, options.exact) = (vec!["*".to_owned()], exact);
        for_round_trips(file, &options, |table, again, context| {
            assert_eq!(
                table.columns().iter().map(text).collect_vec(),
                again.columns(),
                "{context}"
            );
        });
    }
}

/// A number or a time may come back in another type, where `1.50` is `1.5`, but as the same value.
#[test]
fn csv_needs_no_option_to_read_back() {
    for_round_trips("t.csv", &CsvOptions::default(), |table, again, context| {
        for (column, again) in table.columns().iter().zip(again.columns()) {
            let own = column.data_type();
            let is_respelled = own.is_floating() || matches!(own, Decimal128(..));
            let again = if is_respelled { &types::cast(&text(again), own).unwrap() } else { again };
            assert_eq!(&text(column), &text(again), "{context}");
        }
    });
}

#[test]
fn csv_is_compressed_as_its_name_says() {
    let (folder, mut session) = (tempfile::tempdir().unwrap(), Database::new().unwrap().session());
    session.set_file_access(true);
    for (name, options, start) in [
        ("a.csv.gz", "", &b"\x1f\x8b"[..]),
        ("b.TSV.ZST", "", b"\x28\xb5"),
        ("c.csv.gz", "(FORMAT csv)", b"\x1f\x8b"),
        ("d.gz.csv", "", b"n,s"),
    ] {
        let (file, rows) =
            (folder.path().join(name), "SELECT range AS n, 'a' AS s FROM range(5000)");
        let path = file.display();
        session.execute(&format!("COPY ({rows}) TO '{path}' {options}")).unwrap();
        assert!(std::fs::read(&file).unwrap().starts_with(start), "{name}");
        let totals = format!("SELECT sum(n), count(s) FROM '{path}'");
        assert_eq!(crate::support::run(&mut session, &totals), "12497500 5000", "{name}");
    }
    let error = session.execute("COPY (SELECT 1 AS n) TO 'x' (PARTITION_BY (n))").unwrap_err();
    assert!(error.to_string().contains("PARTITION_BY is not supported"), "{error}");
}

#[test]
fn text_keeps_its_marks_where_every_value_has_quotes() {
    let (folder, mut session) = (tempfile::tempdir().unwrap(), Database::new().unwrap().session());
    session.set_file_access(true);
    let path = folder.path().join("v.csv").display().to_string();
    let rows = "SELECT * FROM (VALUES ('1.10', 'a, b'), ('1.1', 'c, d')) v(version, note)";
    let script = format!("COPY ({rows}) TO '{path}'; SELECT version FROM '{path}'");
    assert_eq!(crate::support::run(&mut session, &script), "1.10, 1.1");
}

#[test]
fn csv_keeps_rows_that_look_empty_or_like_the_header() {
    let (folder, mut session) = (tempfile::tempdir().unwrap(), Database::new().unwrap().session());
    session.set_file_access(true);
    let path = folder.path().join("v.csv").display().to_string();
    let quoted = r#""a,b", "c,d""#;
    for (names, rows) in [
        ("a, b", "(NULL, NULL), (1, 2), (NULL, NULL)"),
        ("a, b", "(NULL, NULL)"),
        ("a", "(NULL), (1), (NULL), (NULL)"),
        ("a", "('a'), (NULL), (''), (' '), ('a')"),
        ("a, b", "('a', 'b'), ('x', 'y'), (' a', 'b '), ('a', 'b')"),
        ("a, b", "('', ''), (' ', NULL), ('', NULL), (NULL, ''), ('x', 'y')"),
        (quoted, "('a,b', 'c,d'), ('', ''), (' ', ' '), (NULL, NULL), ('x', 'y'), ('a,b', 'c,d')"),
    ] {
        let mut run = |sql: String| crate::support::run(&mut session, &sql);
        let table = format!("FROM (VALUES {rows}) v({names})");
        let expected = run(table.clone());
        assert_eq!(run(format!("COPY ({table}) TO '{path}'; FROM '{path}'")), expected, "{rows}");
        assert_eq!(run(format!("FROM read_csv('{path}', exact = true)")), expected, "{rows}");
    }
    let script = format!(
        "COPY (FROM (VALUES (NULL, NULL), (1, 2)) v) TO '{path}' (HEADER 'off', SEP 'tab');
         FROM read_csv('{path}', header = 'off', sep = 'tab')"
    );
    assert_eq!(crate::support::run(&mut session, &script), "NULL NULL, 1 2");
}

#[test]
fn names_that_differ_beyond_ascii_stay_apart() {
    let (folder, mut session) = (tempfile::tempdir().unwrap(), Database::new().unwrap().session());
    session.set_file_access(true);
    session.execute(r#"CREATE TABLE t AS SELECT 1 AS "É", 'x' AS "é""#).unwrap();
    for name in ["t.parquet", "t.csv", "t.arrow"] {
        let path = folder.path().join(name).display().to_string();
        let script = format!(r#"COPY t TO '{path}'; SELECT "É", "é" FROM '{path}'"#);
        assert_eq!(crate::support::run(&mut session, &script), "1 x", "{name}");
    }
}

#[test]
fn a_batch_of_another_width_is_not_written() {
    use sigla::OutputFormat as Format;

    use crate::support::{assert_fails, batch, integers};

    let (one, two) =
        (batch([("a", integers([1]))]), batch([("a", integers([1])), ("b", integers([2]))]));
    for format in [Format::CSV, Format::PARQUET, Format::ARROW_FILE, Format::ARROW_STREAM] {
        let write =
            |schema, batch: &RecordBatch| format.write(Vec::new(), &schema, [batch.clone()]);
        assert_fails(write(one.schema(), &two), "a batch has 2 columns, but the schema has 1");
        assert_fails(write(two.schema(), &one), "a batch has 1 columns, but the schema has 2");
    }
}
