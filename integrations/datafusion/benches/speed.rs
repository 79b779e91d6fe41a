//! Times the yardstick's queries through DataFusion, with and without sigla.

use clap::Parser;
use datafusion::prelude::SessionConfig;
use sigla_harness::{Flags, Result, Sessions, Source};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Times the yardstick's queries through DataFusion, with and without sigla.
#[derive(Parser)]
struct Arguments {
    /// Where the rows come from
    source: Source,
    /// Such as lowcard, ssb-flat, ssb, events or tpch
    #[arg(required = true)]
    suites: Vec<String>,
    #[command(flatten)]
    flags: Flags,
}

#[tokio::main]
async fn main() -> Result {
    let Arguments { source, suites, flags } = Arguments::parse();
    for name in suites {
        let (suite, sessions) = (flags.suite(&name)?, Sessions::new(&SessionConfig::new())?);
        sessions.load(source, &suite, &flags.folder(&suite)?).await?;
        println!("{name} over {source:?}");
        flags.time(&suite, &sessions.plain, &sessions.sigla).await?;
    }
    Ok(())
}
