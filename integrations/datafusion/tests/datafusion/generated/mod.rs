//! The differential generator's queries, with and without sigla, and under small pools.
//!
//! A seed gives the tables, the statements, and where each table's rows come from. Wherever
//! DataFusion alone answers, the session with sigla must give the same rows: with no limit, when
//! only sigla is refused memory, in a small pool, and with DataFusion's own plan as a stage.

mod storage;

use std::env;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::common::DataFusionError;
use datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryPool, UnboundedMemoryPool,
};
use datafusion::prelude::SessionContext;
use futures::FutureExt;
use sigla::Database;
use sigla_differential::{Query, Scenario, Step};
use sigla_harness::{Answer, Result, Sessions};
use tempfile::TempDir;
use tokio::time::timeout;

use self::storage::{STORAGES, sessions, storages};
use crate::pools::{Refusing, set_pool};
use crate::{PATIENCE, as_stage};

/// The generator's spellings that DataFusion lacks, each with one of the same types that it has.
const SPELLINGS: [(&str, &str); 16] = [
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

/// Each query also runs under one of these.
const POOL_BYTES: [usize; 5] = [2 << 10, 16 << 10, 128 << 10, 1 << 20, 12 << 20];

#[derive(Debug, Default)]
struct Report {
    queries: usize,
    /// Of those, how many DataFusion alone answered.
    answered: usize,
    /// Of those, in how many sigla ran more than a scan.
    taken: usize,
    /// Of the answered ones, in how many it ran a part of DataFusion's finished plan.
    stages: usize,
    /// Of the answered ones, how many a refusal made sigla hand back.
    fallbacks: usize,
    /// Those that sigla handed back with no refusal, though they were not written to fail.
    unasked_fallbacks: usize,
    /// Those whose outcome changes with DataFusion's own partitions or order of joins.
    unstable: usize,
    differences: usize,
}

/// In a small pool DataFusion alone can panic or hang, so those are errors like any other.
async fn run(context: &SessionContext, sql: &str) -> Result<Answer> {
    let answer = AssertUnwindSafe(Answer::allowing_fallbacks(context, sql)).catch_unwind();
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
    /// Runs the query with this pool, and checks its answer.
    async fn run(&self, context: &SessionContext, pool: Arc<dyn MemoryPool>) -> Result<Answer> {
        set_pool(context, pool)?;
        let answer = run(context, &self.sql).await?;
        check_rows(&answer, &self.expected, self.query)?;
        Ok(answer)
    }

    /// `number` chooses the pools.
    async fn check(&self, number: usize, report: &mut Report) -> Result {
        let Sessions { plain, sigla, .. } = self.sessions;
        let answer = self.run(sigla, unbounded()).await?;
        let plan = answer.explain();
        if answer.fallbacks() > 0 && !self.query.may_fail {
            // DataFusion's casts fail on some values that the generator takes to be safe. Only a
            // join with an empty side lets it leave rows unread that sigla reads.
            if !plan.contains(" Join ") {
                return Err(format!("sigla fell back with no limit\n{plan}").into());
            }
            println!("sigla fell back with no limit:\n{}\n", self.sql);
            report.unasked_fallbacks += 1;
        }
        report.taken +=
            usize::from([" Aggregate ", "Join ", " Sort "].iter().any(|step| plan.contains(step)));

        let stage = async {
            let answer = timeout(PATIENCE, as_stage(self.sessions, &self.sql)).await??;
            report.stages += usize::from(answer.counter("sigla_runs") > 0);
            if answer.fallbacks() > 0 && !self.query.may_fail {
                return Err(format!("sigla fell back\n{}", answer.explain()).into());
            }
            check_rows(&answer, &self.expected, self.query)
        };
        stage.await.map_err(|error| format!("as a stage: {error}"))?;

        let refuse = async || self.run(sigla, Arc::new(Refusing::after(number % 4))).await;
        let mut refused = refuse().await;

        // Tables' statistics differ, and with them the side of a join that is built. That decides
        // its memory, and whether an empty side keeps a failing row of the other unread.
        reorder_joins(self.sessions, false);
        if refused.as_ref().is_err_and(|error| error.is::<DataFusionError>()) {
            println!("a fallback failed with its own order of joins:\n{}\n", self.sql);
            report.unstable += 1;
            refused = refuse().await;
        }
        report.fallbacks +=
            refused.map_err(|error| format!("when refused: {error}"))?.fallbacks().min(1);

        let bytes = POOL_BYTES[number % POOL_BYTES.len()];
        let pool = |bytes| -> Arc<dyn MemoryPool> {
            if number.is_multiple_of(2) {
                Arc::new(GreedyMemoryPool::new(bytes))
            } else {
                Arc::new(FairSpillPool::new(bytes))
            }
        };
        let Err(error) = self.run(sigla, pool(bytes)).await else { return Ok(()) };
        // No two plans need just the same memory, so DataFusion alone must fit with room to spare.
        // Its partitions race for the pool, so one success may be luck.
        for _ in 0..3 {
            if self.run(plain, pool(bytes / 2)).await.is_err() {
                return Ok(());
            }
        }
        Err(format!("in {}: {error}", pool(bytes)).into())
    }

    /// Whether DataFusion alone gives other rows when its plan changes a little.
    async fn is_unstable(&self) -> Result<bool> {
        let plain = &self.sessions.plain;
        set_pool(plain, unbounded())?;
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

fn unbounded() -> Arc<dyn MemoryPool> {
    Arc::new(UnboundedMemoryPool::default())
}

fn reorder_joins(sessions: &Sessions, is_on: bool) {
    for context in [&sessions.plain, &sessions.sigla] {
        context.state_ref().write().config_mut().options_mut().optimizer.join_reordering = is_on;
    }
}

/// Gives what differs, if anything does.
async fn compare(
    sessions: &Sessions,
    query: &Query,
    number: usize,
    report: &mut Report,
) -> Result<Option<String>> {
    let sql = SPELLINGS.iter().fold(query.sql.clone(), |sql, (old, new)| sql.replace(old, new));
    reorder_joins(sessions, true);
    set_pool(&sessions.plain, unbounded())?;
    report.queries += 1;
    let Ok(expected) = run(&sessions.plain, &sql).await else { return Ok(None) };
    report.answered += 1;
    let case = Case { sessions, sql, query, expected };
    let Err(error) = case.check(number, report).await else { return Ok(None) };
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
                    if let Some(difference) = compare(&current, query, number, &mut report).await? {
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
    assert_eq!((report.differences, report.unasked_fallbacks, report.unstable), (0, 0, 0));
    assert!(2 * report.answered > report.queries && 4 * report.taken > report.answered);
    assert!(8 * report.fallbacks > report.answered);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "runs 100 queries for each seed in SIGLA_SEEDS, such as 0..50"]
async fn many_seeds() -> Result {
    let seeds = env::var("SIGLA_SEEDS").unwrap_or_else(|_| "0..50".to_owned());
    let (start, end) = seeds.split_once("..").ok_or("SIGLA_SEEDS must be like 0..50")?;
    let report = check(start.parse()?..end.parse()?, 100).await?;
    assert_eq!(report.differences, 0);
    assert!(report.unasked_fallbacks + report.unstable <= 1 + report.answered / 200);
    Ok(())
}
