//! Runs a scenario in every set-up of sigla, and compares the answers.

mod drive;
mod files;
mod list;

use std::collections::HashSet;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use sigla::{Error, ErrorKind, Kernel, MemoryLimit, Session};

use self::list::{Memory, Setup};
use crate::Result;
use crate::answer::Answer;
use crate::random::Random;
use crate::scenario::{Scenario, Step};
use crate::sql::Query;

/// What [`check`] found.
#[derive(Debug, Default)]
pub struct Report {
    /// How many queries gave rows to compare.
    pub answered: usize,
    /// Each query that needed too much memory to be compared, with its seed and its set-up.
    pub too_large: Vec<String>,
    /// How many needed more than the tiny budget for something that cannot be spilled.
    pub refused: usize,
    /// Each wrong answer, error or panic, with its seed, its set-up and its statement.
    pub differences: Vec<String>,
    kernels: HashSet<&'static str>,
}

impl Report {
    /// Adds what another scenario found.
    pub fn add(&mut self, other: Self) {
        self.answered += other.answered;
        self.too_large.extend(other.too_large);
        self.refused += other.refused;
        self.differences.extend(other.differences);
        self.kernels.extend(other.kernels);
    }

    /// The kernels that no query ran on, and whose answers were therefore not compared.
    pub fn unreached(&self) -> Vec<&'static str> {
        let names = Kernel::ALL.iter().map(|kernel| kernel.name());
        names.filter(|name| !self.kernels.contains(name)).collect()
    }
}

/// Runs each statement in every set-up. A query must give the same rows in all.
pub fn check(scenario: &Scenario) -> Result<Report> {
    let (mut setups, mut report) = (list::all(scenario)?, Report::default());
    let random = Random::new(scenario.seed);
    for step in &scenario.steps {
        let known = report.too_large.len();
        let (sql, outcome) = match step {
            Step::Write(sql) => (sql, write(&mut setups, sql)),
            Step::Query(query) => (&query.sql, compare(&mut setups, query, &random, &mut report)),
        };
        let described = |what: &dyn Display| format!("seed {}: {what}\n{sql}", scenario.seed);
        report.too_large[known..].iter_mut().for_each(|what| *what = described(what));
        report.differences.extend(outcome.err().map(|difference| described(&difference)));
    }
    Ok(report)
}

/// Makes an enormous query fail before it takes the machine's memory.
fn bound_memory(session: &mut Session) {
    session.set_memory_budget(Some(Arc::new(MemoryLimit::new(256 << 20))));
    session.set_spill(None);
}

fn write(setups: &mut [Setup], sql: &str) -> Result<()> {
    for setup in setups {
        let mut outcome = setup.session.execute(sql);
        // The refusal must have changed nothing, or later answers will differ.
        if setup.memory == Memory::Tiny && matches!(outcome, Err(Error::OutOfMemory { .. })) {
            setup.session.set_memory_budget(None);
            outcome = setup.session.execute(sql);
            list::starve(&mut setup.session);
        }
        outcome.map_err(|error| format!("{}: {error}", setup.name))?;
    }
    Ok(())
}

fn compare(
    setups: &mut [Setup],
    query: &Query,
    random: &Random,
    report: &mut Report,
) -> Result<()> {
    let mut first: Option<(String, Answer)> = None;
    for setup in setups {
        // How many choices a run makes depends on its threads' timing, and a seed must replay.
        let random = &random.fork();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            setup.drive.run(&mut setup.session, &query.sql, random)
        }));
        let name = &setup.name;
        let result = match outcome.map_err(|_| format!("{name}: panicked"))? {
            Err(Error::Query(error)) if query.may_fail && error.kind() == ErrorKind::Value => {
                continue;
            }
            Err(Error::OutOfMemory { .. }) if setup.memory == Memory::Bounded => {
                report.too_large.push(format!("too large for {name}"));
                if first.is_none() { break } else { continue }
            }
            Err(Error::OutOfMemory { .. }) if setup.memory == Memory::Tiny => {
                report.refused += 1;
                continue;
            }
            Err(error) => return Err(format!("{name}: {error}").into()),
            Ok(result) => result,
        };
        let operators = result.profile.iter().flat_map(|profile| &profile.operators);
        report.kernels.extend(operators.flat_map(|operator| &operator.kernels));
        let answer = Answer::new(&result.schema, &result.batches, query.ordered_columns)?;
        let Some((first_name, first)) = &first else {
            report.answered += usize::from(result.batches.iter().any(|batch| batch.num_rows() > 0));
            first = Some((name.clone(), answer));
            continue;
        };
        if let Some(difference) = first.difference(&answer) {
            return Err(format!("{first_name} against {name}: {difference}").into());
        }
    }
    Ok(())
}
