//! Every query of the yardstick, from every kind of source.

use std::path::Path;

use sigla_harness::{Result, Sessions, Source, Suite, generate};
use tokio::sync::OnceCell;

use crate::{agreed, config, left_to_datafusion, sigla_ran};

/// How much of a query's filters, aggregates, joins and sorts sigla runs.
#[derive(Debug, PartialEq)]
enum Share {
    Nothing,
    Part,
    All,
}

/// Runs all suites. `expected` takes the names of a suite and a query.
async fn run(source: Source, expected: fn(&str, &str) -> Share) -> Result {
    static GENERATED: OnceCell<()> = OnceCell::const_new();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("datafusion-yardstick");
    GENERATED.get_or_try_init(|| generate(&folder)).await?;

    for name in Suite::names()? {
        let (suite, sessions) = (Suite::read(&name)?, Sessions::new(&config())?);
        sessions.load(source, &suite, &folder.join(&suite.data)).await?;
        for query in &suite.queries {
            let sql = query.sql.replace("OFFSET 500000", "OFFSET 5000");
            let answer = agreed(&sessions, &sql).await?;
            let share = match (sigla_ran(&answer), left_to_datafusion(&answer).is_empty()) {
                (false, _) => Share::Nothing,
                (true, false) => Share::Part,
                (true, true) => Share::All,
            };
            assert_eq!(share, expected(&name, &query.name), "{sql}\n{}", answer.explain());
            assert!(answer.row_count() > 0, "{sql} has no rows to compare");
        }
    }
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

/// DataFusion keeps a filter that is alone or below an unnest. It also keeps one on a table with no
/// dictionary, as `lineorder` is here, and the join above that.
fn over_dictionaries(suite: &str, query: &str) -> Share {
    match (suite, query) {
        ("events", "keeps-nearly-none") | ("ssb", "q1.1" | "q1.2" | "q1.3") => Share::Nothing,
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

/// sigla takes the aggregates that read strings from one table.
#[tokio::test]
async fn over_parquet() -> Result {
    run(Source::Parquet, |suite, query| match (suite, query) {
        ("events", "keeps-nearly-none" | "sparse-ids") => Share::Nothing,
        ("ssb-flat", "q1.1" | "q1.2" | "q1.3") => Share::Nothing,
        ("lowcard" | "events" | "ssb-flat", _) | ("posts", "regexp-key") | ("tpch", "q1") => {
            Share::All
        }
        _ => Share::Nothing,
    })
    .await
}
