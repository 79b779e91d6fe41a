//! A model of the speed-up on many cores: `cargo bench --bench cores -- SUITE.sql FOLDER [CORES]`.
//!
//! Each query of a yardstick suite is planned for that many tasks, which one thread steps in turn. Its
//! profile has the time of every morsel and partition, and the stages that each must wait for. Those
//! are then laid out on the cores. The model knows nothing of shared caches or memory bandwidth, so a
//! real machine will do less well. What it shows is work that no number of cores would share.

use std::path::Path;
use std::task::Waker;
use std::time::{Duration, Instant};

use sigla::{Database, LoadOptions, Session, StageProfile, Step};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const RUNS: usize = 5;
/// A query that one core finishes sooner than this is left out of the mean.
const LARGE: Duration = Duration::from_millis(10);

fn main() -> Result<()> {
    let arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [suite, folder, rest @ ..] = &arguments[..] else {
        println!(
            "Give a yardstick suite, the folder of its Parquet files, and perhaps a number of cores."
        );
        return Ok(());
    };
    let cores = rest.first().map_or(Ok(16), |cores| cores.parse())?;
    let (suite, database) = (std::fs::read_to_string(suite)?, Database::new()?);
    for name in suite.split(|c: char| !c.is_alphanumeric() && c != '_') {
        let path = Path::new(folder).join(format!("{name}.parquet"));
        if path.exists() && database.table(name).is_err() {
            database.load(name, &path, &LoadOptions::default())?;
        }
    }
    let (mut session, mut speed_ups) = (database.session(), Vec::new());
    session.set("keep_dictionaries", true)?;
    session.set_profiling(true);
    session.set_time_slice(Duration::ZERO);
    println!(
        "{:<24}{:>10}{:>10}{:>10}{:>10}",
        "ms",
        "1 core",
        format!("{cores} cores"),
        "serial",
        "speed-up"
    );
    for (name, query) in suite.split("-- name: ").skip(1).filter_map(|part| part.split_once('\n')) {
        let (one, _) = best(&session, query, 1)?;
        let (many, serial) = best(&session, query, cores)?;
        let speed_up = one.div_duration_f64(many);
        let [one_ms, many_ms, serial_ms] = [one, many, serial].map(|time| time.as_secs_f64() * 1e3);
        println!("{name:<24}{one_ms:>10.2}{many_ms:>10.2}{serial_ms:>10.2}{speed_up:>10.1}");
        speed_ups.extend((one >= LARGE).then_some(speed_up));
    }
    if speed_ups.is_empty() {
        println!("No query takes {LARGE:?} or more.");
        return Ok(());
    }
    let mean =
        (speed_ups.iter().map(|ratio| ratio.ln()).sum::<f64>() / speed_ups.len() as f64).exp();
    println!(
        "{mean:.1}x for the {} queries of {LARGE:?} or more (geometric mean)",
        speed_ups.len()
    );
    Ok(())
}

/// The modelled time of the fastest run, and how much of it was planning or serial work.
fn best(session: &Session, query: &str, cores: usize) -> Result<(Duration, Duration)> {
    let mut best = (Duration::MAX, Duration::ZERO);
    for _ in 0..RUNS {
        let start = Instant::now();
        let mut tasks = session.stream(query, Vec::new())?.into_tasks(cores);
        let planning = start.elapsed();
        while !matches!(tasks[0].step(Waker::noop())?, Step::Done) {}
        let stages = tasks[0].profile().ok_or("no profile")?.stages;
        let serial = stages.iter().map(|stage| stage.serial).sum::<Duration>();
        best = best.min((planning + finish_time(&stages, cores), planning + serial));
    }
    Ok(best)
}

/// Gives each piece of work, in turn, to the core that is free first.
fn finish_time(stages: &[StageProfile], cores: usize) -> Duration {
    let (mut free, mut ends) = (vec![Duration::ZERO; cores], Vec::<Duration>::new());
    for stage in stages {
        let mut ready = stage.needs.iter().map(|need| ends[*need]).max().unwrap_or_default();
        for step in [&[stage.serial][..]].into_iter().chain(stage.steps.iter().map(Vec::as_slice)) {
            let start = ready;
            for piece in step {
                if let Some(core) = free.iter_mut().min() {
                    *core = start.max(*core) + *piece;
                    ready = ready.max(*core);
                }
            }
        }
        ends.push(ready);
    }
    ends.into_iter().max().unwrap_or_default()
}
