//! The formats that results are written in.

use std::io::Read;

use arrow_ipc::reader::StreamReader;
use arrow_schema::DataType;

use crate::{Folder, sigla};

fn print(format: &str, sql: &str) -> String {
    sigla(&["--format", format, "-c", sql]).ok()
}

#[test]
fn a_table_is_aligned_by_display_width() {
    let sql = "SELECT * FROM (VALUES ('日本', 1.5), (NULL, -20.0)) AS v(s, n)";
    let table = "s    │     n\n─────┼──────\n日本 │   1.5\nNULL │ -20.0\n(2 rows)\n";
    assert_eq!(print("table", sql), table);
}

#[test]
fn control_characters_are_spelled_out() {
    let text = "a\u{1b}[2J\n\u{9b}\u{202e}";
    let shown = r"a\u001b[2J\n\u009b\u202e";
    for format in ["table", "json"] {
        let output = print(format, &format!("SELECT '{text}' AS \"{text}\""));
        assert_eq!(output.matches(shown).count(), 2, "{output}");
    }
    let run = sigla(&["-c", &format!("SELECT \"{text}\"")]);
    run.fails_with(&[shown]);
    assert!(!run.stderr().contains('\u{1b}'));
}

#[test]
fn csv_tells_null_from_the_empty_string_and_reads_back() {
    let csv = print("csv", "SELECT NULL::VARCHAR AS a, '' AS b, 'x,\"y\"\nz' AS c, -1 AS d");
    assert_eq!(csv, "a,b,c,d\n,\"\",\"x,\"\"y\"\"\nz\",-1\n");
    assert_eq!(Folder::new().write("t.csv", &csv).query("t.csv", "SELECT * FROM t").ok(), csv);
}

#[test]
fn csv_keeps_formulas_as_text_unless_exact() {
    let sql = "SELECT '=1+1' AS \"@a\", ' -2' AS b, 'x;=3' AS c, -4 AS d";
    assert_eq!(print("csv", sql), "'@a,b,c,d\n'=1+1,' -2,\"x;=3\",-4\n");
    let exact = sigla(&["--format", "csv", "--exact-csv", "-c", sql]).ok();
    assert_eq!(exact, "@a,b,c,d\n=1+1,\" -2\",\"x;=3\",-4\n");
    assert_eq!(print("csv", &format!("SET exact_csv = true; {sql}")), exact);
    let off = format!("SET exact_csv = false; {sql}");
    assert_eq!(sigla(&["--format", "csv", "--exact-csv", "-c", &off]).ok(), print("csv", sql));
}

#[test]
fn a_statement_with_no_result_prints_nothing() {
    for format in ["table", "csv", "json", "arrow"] {
        assert_eq!(print(format, "CREATE TABLE t (n INT); INSERT INTO t VALUES (1); VACUUM t"), "");
    }
}

#[test]
fn json_keeps_every_value() {
    let sql = "SELECT 1.50 AS a, 'nan'::DOUBLE AS b, NULL AS c, DATE '2024-01-02' AS d, true AS e; \
               SELECT 1 WHERE false; SELECT * FROM (VALUES ('x'), ('y')) AS v(s)";
    let first = r#"[{"a":1.50,"b":"nan","c":null,"d":"2024-01-02","e":true}]"#;
    assert_eq!(print("json", sql), format!("{first}\n[]\n[{{\"s\":\"x\"}},\n {{\"s\":\"y\"}}]\n"));
}

#[test]
fn arrow_has_a_stream_for_each_result() {
    let sql = "CREATE TABLE t (s VARCHAR); INSERT INTO t VALUES ('a'), ('b'), ('a'); \
               SELECT s FROM t; SELECT s FROM t GROUP BY s";
    let codes = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8View.into());
    for (flag, data_type) in [("--threads=1", DataType::Utf8View), ("--keep-dictionaries", codes)] {
        let run = sigla(&["--format", "arrow", flag, "-c", sql]);
        let mut bytes = &run.0.stdout[..];
        for rows in [3, 2] {
            let stream = StreamReader::try_new(&mut bytes, None).unwrap();
            assert_eq!(*stream.schema().field(0).data_type(), data_type);
            assert_eq!(stream.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), rows);
        }
        assert!(bytes.is_empty());
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let folder = Folder::new();
    folder.write("t.csv", format!("s\n{}", format!("{}\n", "long ".repeat(200)).repeat(1000)));
    for format in ["table", "csv", "json", "arrow"] {
        let sql = "SELECT s, s AS again FROM t;".repeat(20);
        let mut command = folder.command(&["--table", "t=t.csv", "--format", format, "-c", &sql]);
        let mut child = command.spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{format}: {output:?}");
    }
}

/// Ten thousand million million rows.
pub fn endless() -> String {
    let tables: Vec<_> = (0..16).map(|n| format!("d AS d{n}")).collect();
    let digits = "(VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)) AS v(n)";
    format!("WITH d AS (FROM {digits}) SELECT d0.n FROM {}", tables.join(", "))
}

#[test]
fn an_endless_result_starts_at_once_and_needs_no_memory() {
    for format in ["table", "csv", "json", "arrow"] {
        let arguments = ["--memory-limit=10MB", "--format", format, "-c", &endless()];
        let folder = Folder::new();
        let mut child = folder.command(&arguments).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 100_000]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{format}: {output:?}");
    }
}

#[test]
fn a_long_table_has_every_row_and_their_count() {
    let table = print("table", &format!("{} LIMIT 30000", endless()));
    assert_eq!((table.lines().count(), table.lines().last()), (30_003, Some("(30,000 rows)")));
}

#[test]
fn a_query_that_fails_at_once_prints_nothing_and_is_pointed_at() {
    for format in ["table", "csv", "json", "arrow"] {
        let sql = "SELECT s::INT FROM (VALUES ('1'), ('x')) AS v(s)";
        let run = sigla(&["--format", format, "-c", sql]);
        run.fails_with(&["cannot cast 'x'", "LINE 1: SELECT"]);
        assert!(run.0.stdout.is_empty());
    }
}
