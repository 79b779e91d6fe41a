//! The yardstick's queries, from every kind of source.

use std::path::Path;

use sigla_harness::{Result, Sessions, Source, Suite, generate};
use tokio::sync::OnceCell;

use crate::{agreed, config, left_to_datafusion, sigla_ran};

/// Those whose data the harness generates.
const SUITES: [&str; 7] = ["events", "lowcard", "order", "posts", "ssb", "ssb-flat", "tpch"];

/// How much of a query's filters, aggregates, joins and sorts sigla runs.
#[derive(Debug, PartialEq)]
enum Share {
    Nothing,
    Part,
    All,
}

/// `expected` takes the names of a suite and a query.
async fn run(source: Source, expected: fn(&str, &str) -> Share) -> Result {
    static GENERATED: OnceCell<()> = OnceCell::const_new();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("datafusion-yardstick");
    GENERATED.get_or_try_init(|| generate(&folder)).await?;

    let mut odd = Vec::new();
    for name in SUITES {
        let (suite, sessions) = (Suite::read(name)?, Sessions::new(&config())?);
        sessions.load(source, &suite, &folder.join(&suite.data)).await?;
        for query in &suite.queries {
            let sql = query.sql.replace("OFFSET 500000", "OFFSET 5000");
            let answer = agreed(&sessions, &sql).await?;
            let share = match (sigla_ran(&answer), left_to_datafusion(&answer).is_empty()) {
                (false, _) => Share::Nothing,
                (true, false) => Share::Part,
                (true, true) => Share::All,
            };
            if share != expected(name, &query.name) {
                odd.push(format!("{name}/{} is {share:?}:\n{}", query.name, answer.explain()));
            }
            assert!(answer.row_count() > 0, "{sql} has no rows to compare");
        }
    }
    assert!(odd.is_empty(), "{}", odd.join("\n"));
    Ok(())
}

#[tokio::test]
async fn over_sigla_tables() -> Result {
    run(Source::Tables, |suite, query| match (suite, query) {
        ("posts", "unnest-count" | "unnest-sum") => Share::Part,
        _ => Share::All,
    })
    .await
}

/// DataFusion keeps a filter that is alone or below an unnest, and a query that reads no string.
fn over_dictionaries(suite: &str, query: &str) -> Share {
    match (suite, query) {
        ("events", "keeps-nearly-none") => Share::Nothing,
        ("posts", "unnest-sum") => Share::Part,
        _ => Share::All,
    }
}

#[tokio::test]
async fn over_a_shared_dictionary() -> Result {
    run(Source::SharedDictionary, over_dictionaries).await
}

#[tokio::test]
async fn over_a_dictionary_for_each_batch() -> Result {
    run(Source::BatchDictionaries, over_dictionaries).await
}

/// sigla takes the aggregates, joins and sorts that read encoded strings.
#[tokio::test]
async fn over_parquet() -> Result {
    run(Source::Parquet, |suite, query| match (suite, query) {
        ("events", "keeps-nearly-none" | "sparse-ids") => Share::Nothing,
        ("ssb" | "ssb-flat", "q1.1" | "q1.2" | "q1.3") => Share::Nothing,
        ("tpch", "q6" | "q13" | "q15" | "q18" | "q22") => Share::Nothing,
        ("posts", "unnest-count" | "unnest-sum") => Share::Nothing,
        _ => Share::All,
    })
    .await
}
