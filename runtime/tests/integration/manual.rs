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
    let tables = tables
        .map(|entry| entry.unwrap().path())
        .sorted()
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
