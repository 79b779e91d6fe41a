//! `COPY`, and loading what it wrote.

use std::fs;

use parquet::basic::{LogicalType, TimeUnit};
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::{Folder, Run};

const TABLE: &str = "CREATE TABLE t (n INTEGER, s VARCHAR, d DATE); \
    INSERT INTO t VALUES (1, 'a, \"b\"', '2024-01-31'), (-2, '', NULL), (NULL, NULL, '1999-12-31');";
const ROWS: &str = "n,s,d\n1,\"a, \"\"b\"\"\",2024-01-31\n-2,\"\",\n,,1999-12-31\n";

fn copy(folder: &Folder, sql: &str) -> Run {
    folder.run(&["-c", &format!("{TABLE} {sql}")])
}

fn read(folder: &Folder, name: &str) -> String {
    fs::read_to_string(folder.0.path().join(name)).unwrap()
}

#[test]
fn every_format_reads_back() {
    let folder = Folder::new();
    let codecs = ["zstd", "GZIP", "'brotli'", "lz4", "uncompressed"];
    let compressed = codecs.map(|codec| ("t.parquet", format!("(COMPRESSION {codec})")));
    let plain =
        ["t.parquet", "t.CSV", "t.tsv", "t.arrow", "t.arrows"].map(|name| (name, "".into()));
    for (name, options) in plain.into_iter().chain(compressed) {
        assert_eq!(copy(&folder, &format!("COPY t TO '{name}' {options}")).ok(), "");
        assert_eq!(folder.query(name, "FROM t").ok(), ROWS, "{name} {options}");
        copy(&folder, &format!("COPY (SELECT * FROM t WHERE false) TO '{name}' {options}")).ok();
        assert_eq!(folder.query(name, "FROM t").ok(), "n,s,d\n", "{name} {options}");
    }
}

#[test]
fn a_table_is_filled_from_a_file() {
    let folder = Folder::new();
    let filled =
        |sql: &str| folder.run(&["--format", "csv", "-c", &format!("{TABLE} {sql}; FROM t")]);
    for name in ["t.parquet", "t.csv", "t.arrow"] {
        let sql = format!("COPY t TO '{name}'; DELETE FROM t; COPY t FROM '{name}'");
        assert_eq!(filled(&sql).ok(), ROWS, "{name}");
    }
    folder.write("rows.txt", "1.50|31.01.2024\n");
    let sql = "DELETE FROM t; COPY t (s, d) FROM 'rows.txt' (DELIMITER '|', HEADER false, DATEFORMAT '%d.%m.%Y')";
    assert_eq!(filled(sql).ok(), "n,s,d\n,\"1.50\",2024-01-31\n");
    filled("COPY t (n) FROM 't.csv'").fails_with(&["the file has 3 columns, but 1"]);
    filled("COPY t (s, n, d) FROM 't.csv'").fails_with(&["INTEGER"]);
}

#[test]
fn columns_and_options_shape_a_csv_file() {
    let folder = Folder::new();
    for (sql, text) in [
        ("t (d, n) TO 'out' WITH (FORMAT csv, HEADER false)", "2024-01-31,1\n,-2\n1999-12-31,\n"),
        (
            "(SELECT 'a|b' AS x, 1 AS x) TO 'out' (FORMAT 'CSV', HEADER, DELIMITER '|')",
            "x|x_1\n\"a|b\"|1\n",
        ),
        ("(SELECT '=1' AS f, -1 AS n) TO 'out' (FORMAT csv)", "f,n\n'=1,-1\n"),
    ] {
        copy(&folder, &format!("COPY {sql}")).ok();
        assert_eq!(read(&folder, "out"), text);
    }
    folder.run(&["--exact-csv", "-c", "COPY (SELECT '=1' AS f) TO 'exact.csv'"]).ok();
    assert_eq!(read(&folder, "exact.csv"), "f\n=1\n");
}

#[test]
fn parquet_keeps_types_that_other_readers_know() {
    let folder = Folder::new();
    let row = "SELECT '2024-01-31 10:00:01'::TIMESTAMP_S AS t, 1.50 AS x, ['a', NULL] AS tags";
    copy(&folder, &format!("COPY ({row}) TO 't.parquet'")).ok();
    assert_eq!(folder.query("t.parquet", "FROM t").ok(), folder.query("t.parquet", row).ok());
    assert!(folder.query("t.parquet", "DESCRIBE t").ok().contains("TIMESTAMP_S"));
    let file = fs::File::open(folder.0.path().join("t.parquet")).unwrap();
    let reader = SerializedFileReader::new(file).unwrap();
    let stored = reader.metadata().file_metadata().schema_descr().column(0);
    assert_eq!(stored.logical_type_ref(), Some(&LogicalType::timestamp(false, TimeUnit::MILLIS)));
}

#[test]
fn a_failed_copy_leaves_the_old_file_and_nothing_else() {
    let folder = Folder::new();
    folder.write("old.csv", "old").write("old.parquet", "old");
    for (sql, cause) in [
        ("(SELECT n * 2147483647 FROM t) TO 'old.csv'", "overflow"),
        ("(SELECT -INTERVAL 1 DAY AS gap) TO 'old.parquet'", "\"gap\": Parquet has no interval"),
        ("(SELECT INTERVAL 1 MICROSECOND) TO 'old.parquet'", "finer than a millisecond"),
        ("(SELECT DATE '5881580-07-11') TO 'old.parquet'", "infinity"),
        ("t TO 'new.csv/' (FORMAT csv)", "cannot write new.csv/"),
        ("t TO 'old.csv' (COMPRESSION zstd)", "unknown option \"compression\""),
        ("t TO 'old.csv' (DELIMITER '.')", "delimiter must be one character"),
        ("t TO 'old.csv' (HEADER 'maybe')", "true or false"),
        ("t TO 'old.csv' (HEADER, header false)", "given twice"),
        ("t TO 'old.csv' (FORMAT json)", "parquet, csv or arrow"),
        ("t TO 'old.parquet' (COMPRESSION lzo)", "one of snappy"),
        ("t TO 'old.csv.bz2'", "does not end in"),
        ("t TO 'nowhere/new.csv'", "cannot write nowhere/new.csv"),
        ("t TO '.' (FORMAT csv)", "not a plain file"),
        ("t FROM 'old.csv'", "3 are to be filled"),
    ] {
        copy(&folder, &format!("COPY {sql}")).fails_with(&[cause]);
    }
    assert_eq!([read(&folder, "old.csv"), read(&folder, "old.parquet")], ["old", "old"]);
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 2);
}

#[test]
fn csv_reads_back_with_every_row_and_text() {
    let folder = Folder::new();
    let rows = "SELECT * FROM (VALUES ('-5 apples', INTERVAL '-1 day'), ('+4930123', NULL), \
                ('@bob', NULL), ('''tis', NULL), ('NA', NULL), (NULL, NULL), ('', NULL)) AS v(s, gap)";
    let text = "s,gap\n'-5 apples,-1 day\n'+4930123,\n'@bob,\n''tis,\n\"NA\",\n\"\",\n\"\",\n\n";
    let json = |flag, sql| folder.run(&["--table=t=t.csv", "--format=json", flag, "-c", sql]).ok();
    for flag in ["--threads=1", "--exact-csv"] {
        folder.run(&[flag, "-c", &format!("COPY ({rows}) TO 't.csv'")]).ok();
        assert_eq!(read(&folder, "t.csv") == text, flag != "--exact-csv");
        assert_eq!(json(flag, "FROM t"), json(flag, rows));
    }
    folder.write("t.csv", "s\n'=1\n'a\n");
    assert_eq!(json("--threads=1", "FROM t"), "[{\"s\":\"=1\"},\n {\"s\":\"'a\"}]\n");
    assert_eq!(json("--exact-csv", "FROM t"), "[{\"s\":\"'=1\"},\n {\"s\":\"'a\"}]\n");
}

#[test]
fn a_copy_may_be_far_larger_than_the_memory_limit() {
    let folder = Folder::new();
    let lines = (0..600).map(|row| format!("a string that is too long to be inlined: {row}\n"));
    folder.write("t.csv", format!("s\n{}", lines.collect::<String>()));
    let sql = "COPY (SELECT a.s FROM t a, t b) TO 'pairs.arrow'";
    folder.run(&["--table", "t=t.csv", "--memory-limit", "200KB", "-c", sql]).ok();
    let counts = folder.query("pairs.arrow", "SELECT count(*) n, count(DISTINCT s) d FROM t");
    assert_eq!(counts.ok(), "n,d\n360000,600\n");
}
