//! Runs or writes out the scenarios of some seeds.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use sigla_differential::{Report, Result, Scenario, check, export};

/// A long run would spend a fifth of its time in the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A run of fewer queries, such as the replay of one seed, need not reach every kernel.
const THOROUGH_QUERIES: u64 = 10_000;
/// A run fails if more than one in this many queries is too large to compare.
const QUERIES_PER_TOO_LARGE: u64 = 500;

/// Runs random queries in every set-up of sigla, and reports those whose answers differ.
#[derive(Parser)]
struct Arguments {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds
    #[arg(long, default_value_t = 1)]
    count: u64,
    /// Queries for each seed
    #[arg(long, default_value_t = 100)]
    queries: usize,
    /// The rows of the largest table [default: by the seed]
    #[arg(long)]
    rows: Option<usize>,
    /// Runs nothing, and writes each seed's tables and statements to a folder under this one
    #[arg(long, value_name = "FOLDER")]
    export: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    let (arguments, mut total) = (Arguments::parse(), Report::default());
    for seed in arguments.seed..arguments.seed.saturating_add(arguments.count) {
        let scenario = match arguments.rows {
            Some(rows) => Scenario::with_rows(seed, rows, arguments.queries),
            None => Scenario::new(seed, arguments.queries),
        }?;
        if let Some(folder) = &arguments.export {
            export(&scenario, &folder.join(seed.to_string()))?;
            continue;
        }
        let report = check(&scenario)?;
        report.differences.iter().for_each(|difference| println!("{difference}\n"));
        report.too_large.iter().for_each(|query| println!("{query}\n"));
        let (Report { answered, refused, .. }, differ) = (&report, report.differences.len());
        eprintln!(
            "seed {seed}: {answered} answered, {refused} runs lacked memory, {differ} differ"
        );
        total.add(report);
    }
    let queries = arguments.count.saturating_mul(arguments.queries as u64);
    let is_thorough = arguments.export.is_none() && queries >= THOROUGH_QUERIES;
    let unreached = if is_thorough { total.unreached() } else { Vec::new() };
    unreached.iter().for_each(|kernel| println!("no query reached the kernel \"{kernel}\""));
    let are_few_too_large = total.too_large.len() as u64 <= queries.div_ceil(QUERIES_PER_TOO_LARGE);
    let has_passed = total.differences.is_empty() && unreached.is_empty() && are_few_too_large;
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
