//! Where SQL comes from, and what is said when it fails.

use crate::{Folder, sigla};

const SCRIPT: &str = "CREATE TABLE t (s VARCHAR);\n-- a comment; with a semicolon\n\
                      INSERT INTO t VALUES ('a;b');\nSELECT s FROM t; SELECT 2 AS n";

#[test]
fn sql_comes_from_an_argument_a_file_or_standard_input() {
    let folder = Folder::new();
    folder.write("script.sql", format!("\u{feff}{}", SCRIPT.replace('\n', "\r\n")));
    for run in [
        folder.run(&["--format", "csv", "-c", SCRIPT]),
        folder.run(&["--format", "csv", "-f", "script.sql"]),
        folder.run_with_input(&["--format", "csv"], SCRIPT),
    ] {
        assert_eq!(run.ok(), "s\n\"a;b\"\nn\n2\n");
        assert_eq!(run.stderr(), "");
    }
    folder.run(&["-f", "missing.sql"]).fails_with(&["cannot read missing.sql"]);
}

#[test]
fn timing_gives_a_line_for_each_statement() {
    let messages = sigla(&["--timing", "--threads", "1", "-c", SCRIPT]).stderr();
    let time = |line: &str| line.strip_prefix("Time: ")?.strip_suffix(" ms")?.parse::<f64>().ok();
    assert_eq!(messages.lines().filter_map(time).count(), 4, "{messages}");
}

#[test]
fn the_first_error_ends_a_script_and_points_into_it() {
    let script =
        "SELECT 1 AS n;\nCREATE TABLE t (name VARCHAR); SELECT '日本',\tnmae FROM t;\nSELECT 3";
    let run = sigla(&["--format", "csv", "-c", script]);
    run.fails_with(&["did you mean \"name\""]);
    assert_eq!(run.stdout(), "n\n1\n");
    let line = "LINE 2: CREATE TABLE t (name VARCHAR); SELECT '日本', nmae FROM t;";
    assert!(run.stderr().ends_with(&format!("{line}\n{}^\n", " ".repeat(54))), "{}", run.stderr());
}

#[test]
fn a_long_line_is_cut_around_the_error() {
    let run = sigla(&["-c", &format!("SELECT {0} oops, {0} 1", "1, ".repeat(200))]);
    run.fails_with(&["LINE 1: ...", "...\n"]);
    let message = run.stderr();
    let [_, line, caret] = message.lines().collect::<Vec<_>>()[..] else { panic!("{message}") };
    assert_eq!(line.find("oops"), caret.find('^'));
    assert!(line.len() < 140);
}

#[test]
fn a_primary_key_is_checked_and_used() {
    let folder = Folder::new();
    folder.write("t.csv", "a,b,v\n1,x,10\n1,y,20\n");
    let sql = "SELECT v FROM t WHERE a = 1 AND b = 'y'";
    let run = |key, sql| {
        folder.run(&["--table=t=t.csv", "--primary-key", key, "--format=csv", "-c", sql])
    };
    let explain = format!("EXPLAIN {sql}");
    assert_eq!(run("t=a,b", sql).ok(), "v\n20\n");
    assert!(run("t=a,b", &explain).ok().contains("KeyProbe"));
    run("t=a", sql).fails_with(&["duplicate"]);
    assert!(run("u=a", sql).stderr().contains("which no --table loads"));
}

#[test]
fn the_demo_gives_a_tour() {
    let tour = sigla(&["--demo"]).ok();
    for phrase in ["Decode", "rail", "on codes", "KeyProbe", "(1 row)"] {
        assert!(tour.contains(phrase), "no {phrase:?} in: {tour}");
    }
}

#[test]
fn a_query_past_the_memory_limit_spills_if_it_may() {
    let digits = "(VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9))";
    let sql = format!(
        "WITH d AS (SELECT * FROM {digits}) SELECT count(DISTINCT random()) AS n FROM d a, d b, d c, d e, d f"
    );
    let limited = |option, value| sigla(&["--memory-limit", "1MB", option, value, "-c", &sql]);
    assert!(limited("--spill-limit", "1 GiB").ok().contains("100000"));
    limited("--spill-limit", "0").fails_with(&["out of memory", "1000000 bytes"]);
    limited("--spill-limit", "1kB").fails_with(&["spill limit's 1000 bytes"]);
    limited("--spill-folder", "no-such-folder").fails_with(&["spilling failed: no-such-folder"]);
    assert!(sigla(&["--memory-limit", "lots"]).stderr().contains("--memory-limit"));
}
