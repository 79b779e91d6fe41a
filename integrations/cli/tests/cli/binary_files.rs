//! Parquet and Arrow IPC files, and folders of them.

use std::sync::{Arc, Mutex};

use arrow_array::types::Int8Type;
use arrow_array::{
    ArrayRef, Decimal128Array, DictionaryArray, Int64Array, RecordBatch, StringArray,
};
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use sigla::{Database, LoadOptions};

use crate::Folder;

const ALL: &str = "SELECT * FROM t";

pub fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .unwrap()
}

pub fn numbers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn words(values: &[Option<&str>]) -> ArrayRef {
    Arc::new(values.iter().copied().collect::<DictionaryArray<Int8Type>>())
}

/// A hundred rows, and the same as CSV.
fn sample() -> (RecordBatch, String) {
    let word = |row: i64| (row % 7 > 0).then(|| format!("word number {}", row % 30));
    let strings: StringArray = (0..100).map(word).collect();
    let lines = (0..100).map(|row| format!("{row},{}\n", word(row).unwrap_or_default()));
    let csv = format!("n,s\n{}", lines.collect::<String>());
    (batch([("n", numbers(0..100)), ("s", Arc::new(strings))]), csv)
}

pub fn parquet(batch: &RecordBatch, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

pub fn arrow_file(batch: &RecordBatch, compression: Option<CompressionType>) -> Vec<u8> {
    let options = IpcWriteOptions::default().try_with_compression(compression).unwrap();
    let mut writer =
        FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn arrow_stream(batches: &[RecordBatch]) -> Vec<u8> {
    let mut writer = StreamWriter::try_new(Vec::new(), &batches[0].schema()).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.into_inner().unwrap()
}

/// The sample in each format and layout.
fn sample_files() -> Vec<(&'static str, Vec<u8>)> {
    let (rows, builder) = (sample().0, WriterProperties::builder);
    let overflowing = builder().set_dictionary_page_size_limit(100).set_write_batch_size(5);
    vec![
        ("codes.parquet", parquet(&rows, builder().set_compression(Compression::SNAPPY))),
        ("plain.PARQUET", parquet(&rows, builder().set_dictionary_enabled(false))),
        ("overflowing.parquet", parquet(&rows, overflowing)),
        ("groups.parquet", parquet(&rows, builder().set_max_row_group_row_count(Some(30)))),
        ("plain.arrow", arrow_file(&rows, None)),
        ("lz4.arrow", arrow_file(&rows, Some(CompressionType::LZ4_FRAME))),
        ("zstd.arrow", arrow_file(&rows, Some(CompressionType::ZSTD))),
        ("stream.arrows", arrow_stream(&[rows.slice(0, 1), rows.slice(1, 0), rows.slice(1, 99)])),
    ]
}

#[test]
fn every_layout_gives_the_same_rows() {
    for (name, bytes) in sample_files() {
        assert_eq!(Folder::new().write(name, bytes).query(name, ALL).ok(), sample().1, "{name}");
    }
}

#[test]
fn dictionaries_may_change_within_a_stream() {
    let first = batch([("n", numbers([1, 2])), ("s", words(&[Some("b"), None]))]);
    let second = batch([("n", numbers([3, 4])), ("s", words(&[Some("a"), Some("b")]))]);
    let folder = Folder::new();
    folder.write("t.arrows", arrow_stream(&[first.clone(), second]));
    assert_eq!(folder.query("t.arrows", ALL).ok(), "n,s\n1,b\n2,\n3,a\n4,b\n");
    folder.write("two.arrows", arrow_stream(&[first]).repeat(2));
    folder.query("two.arrows", ALL).fails_with(&["two.arrows", "after the end"]);
}

#[test]
fn folders_that_are_named_for_a_value_give_a_column() {
    let file = parquet(
        &batch([("n", numbers([1])), ("s", words(&[Some("x")]))]),
        WriterProperties::builder(),
    );
    let folder = Folder::new();
    folder.write("at=1/year=2024/city=S%C3%A3o%20Paulo/zip=01/day=2024-01-31/s=x/a.parquet", &file);
    folder.write("at=1/year=9/city=__HIVE_DEFAULT_PARTITION__/zip=2/day=__HIVE_DEFAULT_PARTITION__/s=x/a.parquet", &file);
    assert_eq!(
        folder.query("at=1", "SELECT *, year + 1 AS y, day + 1 AS d FROM t ORDER BY year").ok(),
        "n,s,year,city,zip,day,y,d\n1,x,9,,2,,10,\n1,x,2024,São Paulo,01,2024-01-31,2025,2024-02-01\n"
    );
    folder.write("at=1/z.parquet", &file);
    let years = folder.query("at=1", "SELECT n, year FROM t ORDER BY year");
    assert_eq!(years.ok(), "n,year\n1,9\n1,2024\n1,\n");
}

#[test]
fn a_folder_is_its_files_in_order() {
    let file = |columns| parquet(&batch(columns), WriterProperties::builder());
    let folder = Folder::new();
    folder.write("t/a.parquet", file([("n", numbers([1])), ("s", words(&[Some("x")]))]));
    folder.write(
        "t/b/0.parquet",
        file([("S", Arc::new(StringArray::from(vec!["y"]))), ("N", numbers([2]))]),
    );
    folder.write("t/empty.parquet", file([("n", numbers([])), ("s", words(&[]))]));
    folder.write("t/_SUCCESS", "").write("t/.a.parquet.crc", "").write("t/README.md", "");
    assert_eq!(folder.query("t", ALL).ok(), "n,s\n1,x\n2,y\n");
    assert_eq!(folder.query("t/empty.parquet", ALL).ok(), "n,s\n");

    folder.write("t/z.parquet", file([("n", numbers([1])), ("s", numbers([1]))]));
    folder.query("t", ALL).fails_with(&["z.parquet", "\"s\" is BIGINT", "a.parquet has VARCHAR"]);
    folder.write("t/y.csv.gz", b"\x1f\x8b");
    folder.query("t", ALL).fails_with(&["y.csv.gz", "format"]);
    folder.query("t/README.md", ALL).fails_with(&["README.md", ".parquet"]);
    folder.query("nowhere", ALL).fails_with(&["cannot load nowhere"]);
}

#[test]
fn a_truncated_file_is_named() {
    for (name, bytes) in sample_files() {
        for length in [0, 7, bytes.len() / 2, bytes.len() - 1] {
            Folder::new().write(name, &bytes[..length]).query(name, ALL).fails_with(&[name]);
        }
    }
}

/// With no checksum, a changed byte may be just another value. It must never be a crash.
#[test]
fn a_corrupt_file_loads_or_is_named_and_leaves_no_table() {
    let folder = Folder::new();
    let database = Database::builder().threads(1).build().unwrap();
    let mut session = database.session();
    for (name, bytes) in sample_files() {
        let mut refusals = 0;
        for position in (0..bytes.len()).step_by(11) {
            let mut bytes = bytes.clone();
            bytes[position] ^= 0x7f;
            let path = folder.write(name, bytes).0.path().join(name);
            let loaded = database.load("t", path, &LoadOptions::default());
            assert_eq!(session.execute("DROP TABLE t").is_ok(), loaded.is_ok());
            if let Err(error) = loaded {
                assert!(error.to_string().contains(name), "byte {position} of {name}: {error}");
                refusals += 1;
            }
        }
        assert!(refusals > 0, "{name}");
    }
}

#[test]
fn a_decimal_beyond_its_precision_names_the_file() {
    let decimals = Decimal128Array::from(vec![1000]).with_precision_and_scale(3, 1).unwrap();
    let file = arrow_file(&batch([("n", numbers([1])), ("d", Arc::new(decimals))]), None);
    Folder::new().write("t.arrow", file).query("t.arrow", ALL).fails_with(&["t.arrow", "100.0"]);
}

#[test]
fn progress_counts_up_to_all_the_rows() {
    let (name, bytes) = sample_files().into_iter().find(|file| file.0 == "groups.parquet").unwrap();
    let folder = Folder::new();
    let reports = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&reports);
    let options = LoadOptions::default().on_progress(move |progress| {
        sink.lock().unwrap().push((progress.rows, progress.total_rows))
    });
    Database::new().unwrap().load("t", folder.write(name, bytes).0.path(), &options).unwrap();
    assert_eq!(*reports.lock().unwrap(), [(30, 100), (60, 100), (90, 100), (100, 100)]);
}
