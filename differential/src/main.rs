//! Runs or writes out the scenarios of some seeds.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use sigla_differential::{Result, Scenario, check, export};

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
    /// Runs nothing, and writes each seed's tables and statements to a folder under this one
    #[arg(long, value_name = "FOLDER")]
    export: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    let (arguments, mut status) = (Arguments::parse(), ExitCode::SUCCESS);
    for seed in arguments.seed..arguments.seed.saturating_add(arguments.count) {
        let scenario = Scenario::new(seed, arguments.queries)?;
        if let Some(folder) = &arguments.export {
            export(&scenario, &folder.join(seed.to_string()))?;
            continue;
        }
        let report = check(&scenario)?;
        for difference in &report.differences {
            println!("{difference}\n");
            status = ExitCode::FAILURE;
        }
        eprintln!("seed {seed}: {} answered, {} differ", report.answered, report.differences.len());
    }
    Ok(status)
}
