//! SQL that is nearly right, which must get an answer or an error that blames the text.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use sigla::{Database, Error, ErrorKind, MemoryLimit, QueryResult};

use crate::answer::Answer;
use crate::data::Kind;
use crate::scenario::{Scenario, Step};
use crate::{Random, Result};

/// The statements, and the odd values, that the writer of queries never makes.
pub(crate) const RARITIES: &str = include_str!("rarities.sql");

/// With one of these words, a text may have several right answers.
const AMBIGUOUS: [&str; 9] =
    ["limit", "offset", "fetch", "sample", "random", "explain", "show", "sum", "avg"];

/// Tiny tables, and statements on them to garble.
pub struct Garbled {
    scenario: Scenario,
    statements: Vec<String>,
    database: Database,
}

impl Garbled {
    /// Always the same tables, so that a text replays by itself.
    pub fn new() -> Result<Self> {
        let scenario = Scenario::of_size(0, Random::new(0), &Kind::WEIGHTED, 20, 300)?;
        let statements = scenario.steps.iter().map(|step| match step {
            Step::Write(sql) => sql.clone(),
            Step::Query(query) => query.sql.clone(),
        });
        let statements = statements.filter(|sql| sql.len() < 600).collect();
        Ok(Self { database: load(&scenario)?, scenario, statements })
    }

    /// A fresh statement, or `text` with a few of its words replaced by another's.
    pub fn garble(&self, random: &Random, text: &str) -> String {
        let other = match random.percent(50) {
            true => random.pick(&self.statements),
            false => random.pick(&RARITIES.lines().collect_vec()).to_owned(),
        };
        if text.is_empty() || random.percent(10) {
            return other;
        }
        let some = |words: &[&str]| {
            let start = random.below(words.len());
            start..words.len().min(start + random.pick(&[0, 1, 1, 1, 1, 2, 3, 5, 12]))
        };
        let (mut ours, theirs) = (words(text), words(&other));
        ours.splice(some(&ours), theirs[some(&theirs)].iter().copied());
        ours.concat()
    }

    /// Runs `text` with the optimizations on and off, and says whether it gave rows.
    pub fn check(&mut self, text: &str) -> Result<bool> {
        let Some(optimized) = self.run(text, true)? else { return Ok(false) };
        let lowercase = text.to_lowercase();
        if !AMBIGUOUS.iter().any(|word| lowercase.contains(word))
            && let Some(plain) = self.run(text, false)?
        {
            let answer = |result: QueryResult| Answer::new(&result.schema, &result.batches, 0);
            // Arrow cannot spell every date, and those answers are not compared.
            if let (Ok(optimized), Ok(plain)) = (answer(optimized), answer(plain))
                && let Some(difference) = optimized.difference(&plain)
            {
                return Err(format!("{difference}\n{text}").into());
            }
        }
        Ok(true)
    }

    fn run(&mut self, text: &str, is_optimized: bool) -> Result<Option<QueryResult>> {
        let mut session = self.database.session();
        session.set_timeout(Some(Duration::from_secs(1)));
        session.set_memory_budget(Some(Arc::new(MemoryLimit::new(64 << 20))));
        session.set("cbo_enable_low_cardinality_optimize", is_optimized)?;
        session.set("enable_short_circuit", is_optimized)?;
        match session.execute(text) {
            Ok(result) if result.schema.fields().is_empty() => {
                self.database = load(&self.scenario)?
            }
            Ok(result) => {
                let arrays = result.batches.iter().flat_map(|batch| batch.columns());
                arrays.map(|array| array.to_data().validate_full()).try_collect::<_, (), _>()?;
                return Ok(Some(result));
            }
            Err(error) if is_our_fault(&error) => return Err(format!("{error}\n{text}").into()),
            Err(_) => {}
        }
        Ok(None)
    }
}

fn load(scenario: &Scenario) -> Result<Database> {
    scenario.load(Database::builder().threads(1).segment_rows(8))
}

pub(crate) fn is_our_fault(error: &Error) -> bool {
    match error {
        Error::Query(error) => error.kind() == ErrorKind::InvalidPlan,
        other => matches!(other, Error::Arrow(_) | Error::Kernel { .. }),
    }
}

/// Each name, number or mark, with the spaces that follow it.
fn words(text: &str) -> Vec<&str> {
    let is_inner = |character: char| character.is_alphanumeric() || "_.'".contains(character);
    let pairs = text.char_indices().tuple_windows();
    let starts = pairs.filter(|((_, a), (_, b))| *b != ' ' && !(is_inner(*a) && is_inner(*b)));
    let bounds = [0].into_iter().chain(starts.map(|(_, (at, _))| at)).chain([text.len()]);
    bounds.tuple_windows().map(|(start, end)| &text[start..end]).collect()
}
