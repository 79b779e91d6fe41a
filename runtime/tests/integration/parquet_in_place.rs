//! What a scan of a Parquet file skips, and what it must never lose.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray, UInt32Array};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use sigla::{Database, Input, ParquetFile, check_source};
use tempfile::NamedTempFile;

use crate::support::{assert_fails, batch, integers, rows_text, strings};

fn groups_of(rows: usize) -> WriterPropertiesBuilder {
    WriterProperties::builder().set_max_row_group_row_count(Some(rows))
}

fn pages_of(rows: usize) -> WriterPropertiesBuilder {
    groups_of(usize::MAX).set_data_page_row_count_limit(rows).set_write_batch_size(rows)
}

fn write_to(path: &Path, rows: &RecordBatch, properties: WriterPropertiesBuilder) {
    let file = std::fs::File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, rows.schema(), Some(properties.build())).unwrap();
    writer.write(rows).unwrap();
    writer.close().unwrap();
}

struct Written(NamedTempFile, ParquetFile);

impl Written {
    fn new(rows: &RecordBatch, properties: WriterPropertiesBuilder) -> Self {
        let file = NamedTempFile::new().unwrap();
        write_to(file.path(), rows, properties);
        let source = ParquetFile::open(file.path()).unwrap();
        Self(file, source)
    }

    /// The rows of a query on `t`, and what its scans counted.
    fn try_ask(
        &self,
        threads: usize,
        sql: &str,
    ) -> sigla::Result<(String, Vec<(&'static str, u64)>)> {
        let mut session = Database::builder().threads(threads).build()?.session();
        session.set_profiling(true);
        let mut rows =
            session.stream(sql, vec![Input::from_source("t", Arc::new(self.1.clone()))?])?;
        let text = rows_text(&rows.by_ref().collect::<sigla::Result<Vec<_>>>()?);
        Ok((text, rows.profile().unwrap().operators.into_iter().flat_map(|it| it.counts).collect()))
    }

    fn count(&self, sql: &str, answer: &str, name: &str) -> u64 {
        let (rows, counts) = self.try_ask(1, sql).unwrap();
        assert_eq!(rows, answer, "{sql}");
        assert!(counts.iter().all(|(own, _)| *own != "chunks_declined"), "{sql}");
        counts.iter().filter(|(own, _)| *own == name).map(|(_, count)| count).sum()
    }
}

/// `id` rises. Each thousand rows have a `tag` of their own, between two that all have.
fn ten_thousand() -> RecordBatch {
    let tag =
        |id: i64| ["a".into(), format!("m{}", id / 1000), "z".into()][id as usize % 3].clone();
    batch([
        ("id", integers(0..10_000)),
        ("tag", strings((0..10_000).map(tag))),
        ("mixed", integers((0..10_000).map(|id| id * 7919 % 10_000))),
    ])
}

#[test]
fn row_groups_are_skipped_by_statistics_and_runtime_filters() {
    let (file, skipped) =
        (Written::new(&ten_thousand(), groups_of(1000)), "groups_skipped_by_statistics");
    assert_eq!(file.count("SELECT count(*) FROM t WHERE id >= 8500", "1500", skipped), 8);
    assert!(file.count("SELECT id FROM t ORDER BY id DESC LIMIT 2", "9999, 9998", skipped) >= 7);
    let joined = "SELECT tag FROM t JOIN (VALUES (4000), (4003)) v(k) ON id = k";
    assert_eq!(file.count(joined, "m4, m4", skipped), 9);
    assert_eq!(file.count("SELECT count(*) FROM t", "10000", "bytes_read"), 0);
}

#[test]
fn row_groups_are_skipped_by_dictionaries_and_bloom_filters() {
    let file = Written::new(&ten_thousand(), groups_of(1000));
    let sql = "SELECT count(*) FROM t WHERE upper(tag) LIKE '%M3'";
    assert_eq!(file.count(sql, "333", "groups_skipped_by_dictionary"), 9);

    let plain = groups_of(1000).set_dictionary_enabled(false).set_bloom_filter_fpp(1e-6);
    let file = Written::new(&ten_thousand(), plain);
    for sql in ["WHERE mixed = 7919", "JOIN (VALUES (7919), (20000)) v(k) ON mixed = k"] {
        let sql = format!("SELECT id FROM t {sql}");
        assert_eq!(file.count(&sql, "1", "groups_skipped_by_bloom_filter"), 9);
    }
}

#[test]
fn pages_are_skipped_with_an_index_and_without() {
    let sql = "SELECT mixed FROM t WHERE id = 5001";
    let plain = || pages_of(100).set_dictionary_enabled(false);
    let indexed = Written::new(&ten_thousand(), plain());
    let bare =
        plain().set_statistics_enabled(EnabledStatistics::Chunk).set_offset_index_disabled(true);
    let bare = Written::new(&ten_thousand(), bare);
    assert_eq!(indexed.count(sql, "2919", "pages_skipped"), 100);
    assert_eq!(bare.count(sql, "2919", "pages_skipped"), 50);
    assert!(indexed.count(sql, "2919", "bytes_read") * 10 < bare.count(sql, "2919", "bytes_read"));
}

#[test]
fn nan_unsigned_numbers_and_cut_strings_lose_no_row() {
    let floats = Float64Array::from(vec![Some(1.0), Some(f64::NAN), Some(-0.0), None]);
    let long = |last| format!("{}{last}", "é".repeat(50));
    let rows = batch([
        ("f", Arc::new(floats) as ArrayRef),
        ("u", Arc::new(UInt32Array::from(vec![1, u32::MAX, 1 << 31, 7]))),
        ("s", strings(['a', 'z', '\u{10ffff}', 'b'].map(long))),
    ]);
    for properties in [groups_of(2), pages_of(2)] {
        let file = Written::new(&rows, properties.set_statistics_truncate_length(Some(5)));
        let ask = |test: &str| file.try_ask(1, &format!("SELECT u FROM t WHERE {test}")).unwrap().0;
        assert_eq!(ask("f > 100"), "4294967295");
        assert_eq!(ask("f <= 1"), "1, 2147483648");
        assert_eq!(ask("u > 100"), "4294967295, 2147483648");
        assert_eq!(ask(&format!("s >= '{}'", long('z'))), "4294967295, 2147483648");
        check_source(Arc::new(file.1.clone())).unwrap();
    }
}

#[test]
fn a_chunk_larger_than_a_window_is_read_in_parts_by_several_jobs() {
    let text = |id: i64| (id % 10 != 3).then(|| format!("{:020}", id / 2));
    let texts: StringArray = (0..600_000).map(text).collect();
    let rows = batch([("id", integers(0..600_000)), ("s", Arc::new(texts))]);
    let one_page =
        pages_of(600_000).set_data_page_size_limit(1 << 30).set_dictionary_enabled(false);
    for properties in [groups_of(usize::MAX), one_page] {
        let file = Written::new(&rows, properties);
        let sql = "SELECT sum(id), count(s), max(s) FROM t WHERE id % 200000 < 150000";
        let answer = "123749775000 405000 00000000000000274999";
        assert_eq!([1, 2].map(|threads| file.try_ask(threads, sql).unwrap().0), [answer; 2]);
    }
}

#[test]
fn a_file_that_has_changed_is_refused_by_name() {
    let file = Written::new(&ten_thousand(), groups_of(1000));
    write_to(file.0.path(), &ten_thousand().slice(0, 9000), groups_of(1000));
    let cause = format!("{}: in its column \"id\": it changed", file.0.path().display());
    assert_fails(file.try_ask(1, "SELECT sum(id) FROM t"), &cause);
}

#[test]
fn wide_rows_come_in_small_chunks_and_a_large_page_asks_the_budget() {
    let rows = batch([("s", strings((0..2000).map(|n| format!("{n:>20000}"))))]);
    let count = |properties: WriterPropertiesBuilder| {
        let file = Written::new(&rows, properties.set_dictionary_enabled(false));
        let mut session = Database::builder().threads(1).build()?.session();
        session.set_memory_budget(Some(Arc::new(sigla::MemoryLimit::new(60 << 20))));
        let input = Input::from_source("t", Arc::new(file.1.clone()))?;
        let batches = session.stream("SELECT s FROM t", vec![input])?;
        batches.map(|batch| Ok(batch?.num_rows())).collect::<sigla::Result<Vec<_>>>()
    };
    assert_eq!(count(pages_of(10)).unwrap(), [667, 667, 666]);
    let one_page = pages_of(2000).set_data_page_size_limit(1 << 30);
    assert!(matches!(count(one_page), Err(sigla::Error::OutOfMemory { .. })));
}

#[test]
fn statistics_serve_predicates_that_no_kernel_does() {
    let floats = arrow_array::Float32Array::from_iter_values((0..10_000).map(|n| n as f32));
    let names = strings((0..10_000).map(|n| format!("k{n:04}")));
    let rows = batch([("id", integers(0..10_000)), ("s", names), ("f", Arc::new(floats))]);
    let file = Written::new(&rows, groups_of(1000).set_dictionary_enabled(false));
    for (test, rows, groups) in [
        ("s = 'k1000'", "1", 1),
        ("s <= 'k1000'", "1001", 2),
        ("id IN (5, 999, NULL)", "2", 1),
        ("id = 5 OR s >= 'k9999'", "2", 2),
        ("s LIKE 'k3_0%'", "100", 1),
        ("starts_with(s, 'k99')", "100", 1),
        ("s IS NULL", "0", 0),
        ("f < 1000.5", "1001", 2),
    ] {
        let sql = format!("SELECT count(*) FROM t WHERE {test}");
        assert_eq!(file.count(&sql, rows, "groups_read"), groups, "{test}");
    }
}

#[test]
fn an_offset_index_that_misplaces_a_page_is_refused() {
    let file = Written::new(&ten_thousand().slice(0, 1000), pages_of(500));
    let mut bytes = std::fs::read(file.0.path()).unwrap();
    // The second page's first row, which ends its location: 500 in Thrift, and then 501.
    let last = bytes.windows(4).rposition(|it| it == [0x16, 0xe8, 0x07, 0]).unwrap();
    bytes[last + 1] = 0xea;
    std::fs::write(file.0.path(), bytes).unwrap();
    let damaged = ParquetFile::open(file.0.path()).unwrap();
    let file = Written(file.0, damaged);
    assert_fails(file.try_ask(1, "SELECT * FROM t WHERE id = 550"), "not as its index says");
}
