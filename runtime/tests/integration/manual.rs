//! `docs/functions.md` is written from the registry of functions, and the examples of `docs/sql.md` run.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use itertools::Itertools;
use sigla::Database;
use sigla::planner::function::Description;

use crate::answers::{AGGREGATES, TABLE, cases};

/// Those whose answers change, or whose arguments only a file can give.
const WITHOUT_EXAMPLE: [&str; 5] =
    ["random", "uuid", "map_extract_value", "map_keys", "map_values"];

const INTRODUCTION: &str = "# Functions

A NULL argument gives NULL, unless a note says otherwise. Positions count characters or elements, from 1. \
[SQL](sql.md#functions) has the rules that functions share, and the forms that have a syntax of their own.

The examples of aggregates read this table:
";

fn page(answers: &str) -> String {
    let mut page = format!("{INTRODUCTION}\n```sql\n{TABLE}\n```\n");
    for (topic, functions) in &sigla::builtin_functions().chunk_by(|it| it.topic) {
        _ = write!(page, "\n## {topic}\n\n| Function | Result | Example |\n|---|---|---|\n");
        for Description { names, parameters, summary, .. } in functions {
            assert!(!summary.is_empty(), "{} has no description", names[0]);
            let calls_it = |call: &str| {
                let call = call.trim_start_matches("round(");
                names
                    .iter()
                    .any(|name| call.strip_prefix(name).is_some_and(|it| it.starts_with('(')))
            };
            let starts_so =
                |call: &str| call.starts_with("round(") && names[0] == "round" || calls_it(call);
            let example = cases(answers)
                .find(|(call, answer)| starts_so(call) && !answer.starts_with("error"));
            let example = example.map(|(call, answer)| {
                let value = answer.split_once(" '").and_then(|(_, text)| text.strip_suffix('\''));
                format!("`{call}` is `{}`", value.unwrap_or("NULL").replace("''", "'"))
            });
            assert!(
                example.is_some() || WITHOUT_EXAMPLE.contains(&names[0]),
                "{} has no answer",
                names[0]
            );
            let aliases = names[1..].iter().map(|alias| format!(", `{alias}`")).join("");
            let cells = [
                format!("`{}({parameters})`{aliases}", names[0]),
                summary.to_owned(),
                example.unwrap_or_default(),
            ];
            _ = writeln!(page, "| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
        }
    }
    page
}

#[test]
fn the_page_of_functions_is_up_to_date() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let tables = root.join("planner/tests/expressions/answers").read_dir().unwrap();
    // The first answer is the example, so edge cases come last, and a string before an array.
    let tables = tables
        .map(|entry| entry.unwrap().path())
        .sorted()
        .sorted_by_key(|it| (it.ends_with("differences.txt"), !it.ends_with("strings.txt")))
        .map(|it| fs::read_to_string(it).unwrap());
    let (page, path) =
        (page(&tables.chain([AGGREGATES.to_owned()]).join("\n")), root.join("docs/functions.md"));
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "run this test with INSTA_UPDATE=always");
}

#[test]
fn every_example_of_sql_runs() {
    let folder = tempfile::tempdir().unwrap();
    let mut session = Database::new().unwrap().session();
    session.set_file_access(true);
    let blocks = include_str!("../../../docs/sql.md").split("```sql\n").skip(1);
    let script = blocks.filter_map(|block| block.split("```").next()).join("");
    let script = script.replace("'posts", &format!("'{}/posts", folder.path().display()));
    assert!(sigla::script::split(&script).count() > 10);
    for statement in sigla::script::split(&script) {
        session
            .execute(statement.text)
            .unwrap_or_else(|error| panic!("{}: {error}", statement.text));
    }
}

#[rustfmt::skip]
const EXTREMES: [&str; 22] = [
    "NULL", "0", "9223372036854775807", "-9223372036854775808", "18446744073709551615::UBIGINT",
    "99999999999999999999999999999999999999", "'nan'::DOUBLE", "-1e308", "''", "'é%{'",
    "DATE '5877641-06-25'", "DATE '5877641-06-25 (BC)'", "TIMESTAMP '294246-01-10'", "TIME '24:00'",
    "INTERVAL '2147483647 months'", "INTERVAL '-2147483648 days'", "INTERVAL 1 MICROSECOND", "[]",
    "[NULL, -1]", "[[1], NULL]", "'\\xFF'::BLOB", "{'a': NULL}",
];

/// Where the arguments of a call are, and those of the calls in them.
fn arguments(call: &str) -> Vec<std::ops::Range<usize>> {
    let (mut starts, mut all, mut is_quoted) = (Vec::new(), Vec::new(), false);
    for (at, character) in call.char_indices() {
        is_quoted ^= character == '\'';
        if !is_quoted && ")]},".contains(character) {
            all.extend(starts.pop().map(|start| start..at));
        }
        if !is_quoted && "([{,".contains(character) {
            starts.push(at + 1);
        }
    }
    all
}

#[test]
fn no_extreme_argument_in_an_example_causes_a_fault() {
    let mut session = Database::builder().threads(1).build().unwrap().session();
    session.set_memory_budget(Some(std::sync::Arc::new(sigla::MemoryLimit::new(32 << 20))));
    crate::support::run(&mut session, TABLE);
    let lines = include_str!("../../../docs/functions.md").lines();
    let calls = lines.filter_map(|line| line.rsplit_once("` is `")?.0.rsplit('`').next());
    let (mut answered, mut faults) = (0, Vec::new());
    for call in calls {
        for (place, extreme) in arguments(call).into_iter().cartesian_product(EXTREMES) {
            let query =
                format!("SELECT {}{extreme}{} FROM t", &call[..place.start], &call[place.end..]);
            let run = std::panic::AssertUnwindSafe(|| session.execute(&query));
            match std::panic::catch_unwind(run) {
                Ok(Ok(_)) => answered += 1,
                Ok(Err(sigla::Error::OutOfMemory { .. })) => {}
                Ok(Err(error))
                    if error.kind().is_some_and(|it| it != sigla::ErrorKind::InvalidPlan) => {}
                other => faults.push(format!("{query}: {:?}", other.map(|it| it.err()).ok())),
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(answered > 1000, "only {answered} calls gave rows");
}
