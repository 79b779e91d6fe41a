//! Times a suite with and without sigla, and prints the figures.

use std::path::PathBuf;

use datafusion::prelude::SessionContext;

use crate::{Answer, Result, Suite};

/// The flags that the benchmarks share.
#[derive(clap::Args)]
pub struct Flags {
    /// Only the queries with these names
    #[arg(long, value_delimiter = ',')]
    queries: Vec<String>,
    /// A time is the best of this many runs
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The suite's Parquet files [default: the yardstick's, at scale 3]
    #[arg(long)]
    folder: Option<PathBuf>,
    /// Print each query's plan with sigla
    #[arg(long)]
    explain: bool,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Flags {
    /// The suite, with only the queries that were asked for.
    pub fn suite(&self, name: &str) -> Result<Suite> {
        let mut suite = Suite::read(name)?;
        suite.queries.retain(|query| self.queries.is_empty() || self.queries.contains(&query.name));
        if suite.queries.is_empty() {
            return Err(format!("suite {name} has none of those queries").into());
        }
        Ok(suite)
    }

    /// The folder of a suite's Parquet files.
    pub fn folder(&self, suite: &Suite) -> Result<PathBuf> {
        let cache = std::env::var_os("YARDSTICK_CACHE").map(PathBuf::from);
        let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache/sigla-yardstick")));
        let yardstick = cache.map(|cache| cache.join(format!("{}-sf3-seed1", suite.data)));
        Ok(self.folder.clone().or(yardstick).ok_or("there is no home folder; give --folder")?)
    }

    /// Runs each query in the two sessions by turns. An answer that differs is an error.
    pub async fn time(
        &self,
        suite: &Suite,
        plain: &SessionContext,
        sigla: &SessionContext,
    ) -> Result {
        println!("{:<22}{:>12}{:>12}{:>9}", "query", "without, ms", "with, ms", "ratio");
        let mut ratios = Vec::new();
        for query in &suite.queries {
            let (mut without, mut with) = (f64::INFINITY, f64::INFINITY);
            for run in 0..self.runs {
                let expected = Answer::of(plain, &query.sql).await?;
                let answer = Answer::of(sigla, &query.sql).await?;
                without = without.min(expected.time.as_secs_f64() * 1e3);
                with = with.min(answer.time.as_secs_f64() * 1e3);
                answer.check_against(&expected).map_err(|it| format!("{}: {it}", query.name))?;
                if self.explain && run == 0 {
                    print!("{}", answer.explain());
                }
            }
            println!("{:<22}{without:>12.1}{with:>12.1}{:>9.2}", query.name, without / with);
            ratios.push(without / with);
        }
        let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
        let least = ratios.iter().copied().fold(f64::INFINITY, f64::min);
        println!("geometric mean {mean:.2}, least {least:.2}\n");
        Ok(())
    }
}
