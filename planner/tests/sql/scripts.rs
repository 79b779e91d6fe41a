//! Splitting a script into statements.

use sigla_planner::{ErrorKind, Position, sql};

use crate::support::Tables;

#[test]
fn semicolons_in_quotes_and_comments_end_nothing() {
    let statements = [
        "SELECT 'a;''b' AS \"c;\"",
        "SELECT 1 -- it's; here\n + 2",
        "SELECT (1 -- é;\r + 2)",
        "SELECT /* a; /* b; */ c; */ 1",
        r"SELECT E'\';', e'a''\';', '\'",
        "SELECT $$;$$, $tag$;$$;$tag$, $1 AS a$b$",
    ];
    let script = format!("\u{feff};; -- first\n{} ; /* last */", statements.join(";\n"));
    let pieces: Vec<_> = sql::split(&script).map(|piece| piece.text).collect();
    assert_eq!(pieces, statements);
    // The parser must see the same quotes and comments.
    for text in pieces {
        Tables::sample().bind(text).unwrap();
    }
}

#[test]
fn errors_are_placed_in_the_script() {
    let script = "SELECT 'é'; SELECT a;\n\n  SELECT 1,\n b; SELECT 'open; SELECT 2";
    let results = sql::split(script).map(|piece| {
        let error = Tables::sample().bind(piece.text).err()?.offset_by(piece.start);
        error.position().map(|Position { line, column, .. }| (error.kind(), line, column))
    });
    assert_eq!(
        results.collect::<Vec<_>>(),
        [
            None,
            Some((ErrorKind::Bind, 1, 20)),
            Some((ErrorKind::Bind, 4, 2)),
            Some((ErrorKind::Syntax, 4, 12))
        ]
    );
}

#[test]
fn a_prompt_waits_for_the_last_semicolon() {
    for text in ["", " -- note", "SELECT 1;", "SELECT 1; /* done */\n"] {
        assert!(sql::is_complete(text), "{text}");
    }
    for text in [
        "SELECT 1",
        "SELECT 1; SELECT",
        "SELECT ';",
        "SELECT 1 -- ;",
        "SELECT 1; /* ;",
        r"SELECT E'\",
    ] {
        assert!(!sql::is_complete(text), "{text}");
    }
}
