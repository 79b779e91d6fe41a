//! The differential generator's queries, with and without sigla, and under small pools.
//!
//! A seed gives the tables, the statements, and where each table's rows come from. Wherever
//! DataFusion alone answers, the session with sigla must give the same rows: with no limit, with
//! DataFusion's own plan as a stage, when sigla is refused memory once, and in a small pool.

mod storage;

use std::env;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::common::resources_err;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::prelude::SessionContext;
use futures::FutureExt;
use sigla::Database;
use sigla_differential::{Query, Scenario, Step};
use sigla_harness::{Answer, Result, Sessions};
use tempfile::TempDir;
use tokio::time::timeout;

use self::storage::{STORAGES, sessions, storages};
use crate::pools::{Watched, fair, greedy, unbounded};
use crate::{PATIENCE, as_stage};

/// The generator's spellings that DataFusion lacks, each with one of the same types that it has.
const SPELLINGS: [(&str, &str); 19] = [
    // To DataFusion these positions are constants. The keys are all that is selected.
    ("DISTINCT ON (1)", "DISTINCT"),
    ("DISTINCT ON (1, 2)", "DISTINCT"),
    (" EXCLUDE NO OTHERS", ""),
    (" // ", " / "),
    (" SEMI JOIN", " LEFT SEMI JOIN"),
    (" ANTI JOIN", " LEFT ANTI JOIN"),
    ("FETCH FIRST", "LIMIT"),
    (" ROWS ONLY", ""),
    ("UTINYINT", "TINYINT UNSIGNED"),
    ("USMALLINT", "SMALLINT UNSIGNED"),
    ("UINTEGER", "INTEGER UNSIGNED"),
    ("UBIGINT", "BIGINT UNSIGNED"),
    ("any_value(", "min("),
    ("append_trailing_char_if_absent(", "concat("),
    (" ESCAPE '!'", ""),
    ("hex(", "md5("),
    ("list_min(", "array_min("),
    ("regexp_extract(", "rtrim("),
    ("regexp_matches(", "regexp_like("),
];

/// For another engine the generator writes only the commonest aggregates, and few grouping sets. So
/// a query also runs with one of these in the place of an aggregate, and with its groups twice.
const AGGREGATES: [(&str, &str); 3] =
    [("avg(", "median("), ("avg(", "stddev("), ("sum(", "bit_xor(")];
const SETS: (&str, &str) = (" GROUP BY ", " GROUP BY GROUPING SETS ((), ()), ");

/// Each query also runs under one of these.
const POOL_BYTES: [usize; 5] = [2 << 10, 16 << 10, 128 << 10, 1 << 20, 12 << 20];

/// sigla does not split work that is small, so in less than this it may run out where DataFusion does not.
const LEAST_POOL_BYTES: usize = 128 << 10;

#[derive(Debug, Default)]
struct Report {
    queries: usize,
    /// Of those, how many DataFusion alone answered.
    answered: usize,
    /// Of those, in how many sigla ran more than a scan.
    taken: usize,
    /// In how many it ran a window, grouping sets and a union.
    windows: usize,
    sets: usize,
    unions: usize,
    /// Of the answered ones, in how many it ran a part of DataFusion's finished plan.
    stages: usize,
    /// Of the answered ones, in how many it spilled.
    spilled: usize,
    /// Those that fail on a row which a join or a limit lets DataFusion alone leave unread.
    unread_rows: usize,
    /// Those that differ, but on which DataFusion alone disagrees with itself too.
    unstable: usize,
    differences: usize,
}

/// In a small pool DataFusion alone can panic or hang, so those are errors like any other.
async fn run(context: &SessionContext, sql: &str) -> Result<Answer> {
    let answer = AssertUnwindSafe(Answer::of(context, sql)).catch_unwind();
    Ok(timeout(PATIENCE, answer).await?.map_err(|_| "panicked")??)
}

fn check_rows(answer: &Answer, expected: &Answer, query: &Query) -> Result {
    let [rows, expected_rows] = [answer, expected].map(|answer| {
        sigla_differential::Answer::new(
            &answer.plan.schema(),
            &answer.batches,
            query.ordered_columns,
        )
        .map_err(|error| error.to_string())
    });
    answer.check_schema_against(expected)?;
    match rows?.difference(&expected_rows?) {
        Some(difference) => Err(format!("{difference}\n{}", answer.explain()).into()),
        None => Ok(()),
    }
}

/// One query that DataFusion alone has answered.
struct Case<'a> {
    sessions: &'a Sessions,
    sql: String,
    query: &'a Query,
    expected: Answer,
}

impl Case<'_> {
    /// Runs the query, and checks its answer.
    async fn run(&self, context: &SessionContext) -> Result<Answer> {
        let answer = run(context, &self.sql).await?;
        check_rows(&answer, &self.expected, self.query)?;
        Ok(answer)
    }

    /// `number` chooses the pools.
    async fn check(&self, number: usize, report: &mut Report) -> Result {
        let Sessions { plain, sigla, .. } = self.sessions;
        Watched::install(sigla, unbounded())?;
        let plan = self.run(sigla).await?.explain();
        let has = |steps: &[&str]| usize::from(steps.iter().any(|step| plan.contains(step)));
        report.taken += has(&[" Aggregate ", "Join ", " Sort ", " Window "]);
        report.windows += has(&[" Window "]);
        report.sets += has(&[" Expand "]);
        report.unions += has(&[" Union "]);

        let stage = async {
            let answer = timeout(PATIENCE, as_stage(self.sessions, &self.sql)).await??;
            report.stages += usize::from(answer.counter("sigla_runs") > 0);
            check_rows(&answer, &self.expected, self.query)
        };
        stage.await.map_err(|error| format!("as a stage: {error}"))?;

        let refusing = Watched::install(sigla, greedy(1 << 30))?;
        refusing.on_request(move |request| match request == number % 4 {
            true => resources_err!("the test refuses sigla"),
            false => Ok(()),
        });
        self.run(sigla).await.map_err(|error| format!("when refused: {error}"))?;
        refusing.check_settled().await?;

        // Tables' statistics differ, and a join's memory depends on which side is built.
        reorder_joins(self.sessions, false);
        let bytes = POOL_BYTES[number % POOL_BYTES.len()];
        let pool: fn(usize) -> Arc<dyn MemoryPool> =
            if number.is_multiple_of(2) { greedy } else { fair };
        let small = Watched::install(sigla, pool(bytes))?;
        let outcome = self.run(sigla).await.map(drop);
        small.check_settled().await?;
        report.spilled += usize::from(small.has_spilled() || refusing.has_spilled());
        let Err(error) = outcome else { return Ok(()) };
        if bytes < LEAST_POOL_BYTES && error.to_string().contains("Resources exhausted") {
            return Ok(());
        }
        // No two plans need just the same memory, so DataFusion alone must fit with room to spare.
        // Its partitions race for the pool, so one success may be luck.
        for _ in 0..3 {
            Watched::install(plain, pool(bytes / 2))?;
            if self.run(plain).await.is_err() {
                return Ok(());
            }
        }
        Err(format!("in {small}: {error}").into())
    }

    /// Whether a value made an expression fail, and DataFusion's plan need not read every row.
    fn may_be_unread(&self, error: &str) -> bool {
        let plan = self.expected.explain();
        error.contains("Execution error") && (plan.contains("JoinExec") || plan.contains("fetch="))
    }

    /// Whether DataFusion alone gives other rows when its plan changes a little.
    async fn is_unstable(&self) -> Result<bool> {
        let plain = &self.sessions.plain;
        Watched::install(plain, unbounded())?;
        for partitions in 1..=4 {
            let mut state = plain.state();
            let options = state.config_mut().options_mut();
            options.execution.target_partitions = partitions;
            options.optimizer.join_reordering = partitions > 2;
            let answer = run(&SessionContext::new_with_state(state), &self.sql).await;
            if answer.is_ok_and(|answer| check_rows(&answer, &self.expected, self.query).is_err()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn reorder_joins(sessions: &Sessions, is_on: bool) {
    for context in [&sessions.plain, &sessions.sigla] {
        context.state_ref().write().config_mut().options_mut().optimizer.join_reordering = is_on;
    }
}

/// The query as DataFusion spells it, and then its variants. `number` chooses the aggregate.
fn texts(query: &Query, number: usize) -> Vec<String> {
    let sql = SPELLINGS.iter().fold(query.sql.clone(), |sql, (old, new)| sql.replace(old, new));
    let variants = [AGGREGATES[number % AGGREGATES.len()], SETS]
        .map(|(old, new)| sql.contains(old).then(|| sql.replace(old, new)));
    [sql].into_iter().chain(variants.into_iter().flatten()).collect()
}

/// Gives what differs, if anything does.
async fn compare(
    sessions: &Sessions,
    sql: String,
    query: &Query,
    number: usize,
    report: &mut Report,
) -> Result<Option<String>> {
    reorder_joins(sessions, true);
    Watched::install(&sessions.plain, unbounded())?;
    report.queries += 1;
    let Ok(expected) = run(&sessions.plain, &sql).await else { return Ok(None) };
    report.answered += 1;
    let case = Case { sessions, sql, query, expected };
    let Err(error) = case.check(number, report).await else { return Ok(None) };
    if case.may_be_unread(&error.to_string()) {
        println!("sigla reached a failing row:\n{}\n{error}\n", case.sql);
        report.unread_rows += 1;
        return Ok(None);
    }
    if case.is_unstable().await? {
        println!("DataFusion disagrees with itself:\n{}\n", case.sql);
        report.unstable += 1;
        return Ok(None);
    }
    Ok(Some(format!("{}\n{error}", case.sql)))
}

async fn check(seeds: Range<u64>, queries: usize) -> Result<Report> {
    let mut report = Report::default();
    for seed in seeds {
        let scenario = Scenario::portable(seed, queries).map_err(|error| error.to_string())?;
        let database =
            scenario.load(Database::builder().threads(2)).map_err(|error| error.to_string())?;
        let folder = TempDir::new()?;
        let mut current = sessions(seed, &database, folder.path()).await?;
        for (number, step) in scenario.steps().iter().enumerate() {
            match step {
                Step::Write(sql) => {
                    database.session().execute(sql)?;
                    current = sessions(seed, &database, folder.path()).await?;
                }
                Step::Query(query) => {
                    for sql in texts(query, number) {
                        let difference = compare(&current, sql, query, number, &mut report).await?;
                        let Some(difference) = difference else { continue };
                        println!(
                            "seed {seed}, step {number}, {:?}:\n{difference}\n",
                            storages(seed)
                        );
                        report.differences += 1;
                    }
                }
            }
        }
        println!("up to seed {seed}: {report:?}");
    }
    Ok(report)
}

#[tokio::test]
async fn a_seed_of_each_storage() -> Result {
    let report = check(0..STORAGES.len() as u64, 25).await?;
    assert_eq!((report.differences, report.unstable), (0, 0));
    assert!(report.unread_rows <= 1, "{report:?}");
    assert!(3 * report.answered > report.queries && 4 * report.taken > report.answered);
    assert!(report.windows > 0 && report.sets > 0, "{report:?}");
    assert!(20 * report.spilled > report.answered, "{report:?}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "runs 100 queries for each seed in SIGLA_SEEDS, such as 0..50"]
async fn many_seeds() -> Result {
    let seeds = env::var("SIGLA_SEEDS").unwrap_or_else(|_| "0..50".to_owned());
    let (start, end) = seeds.split_once("..").ok_or("SIGLA_SEEDS must be like 0..50")?;
    let report = check(start.parse()?..end.parse()?, 100).await?;
    assert_eq!(report.differences, 0);
    assert!(report.unions > 0 || report.queries < 1000, "{report:?}");
    assert!(report.unread_rows + report.unstable <= 1 + report.answered / 200);
    Ok(())
}
