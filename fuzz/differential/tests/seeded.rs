//! The quick run: a few seeds of each check.

use itertools::Itertools;
use sigla_differential::{
    Damaged, Fate, Garbled, Random, Report, Result, Scenario, check, check_layouts, check_parquet,
    check_writes,
};

const QUERIES: usize = 40;

fn agree(seeds: impl IntoIterator<Item = u64>) -> Result<Report> {
    let mut total = Report::default();
    for seed in seeds {
        let report = check(&Scenario::new(seed, QUERIES)?)?;
        assert!(report.differences.is_empty(), "{}", report.differences.join("\n\n"));
        assert!(report.answered > QUERIES / 4, "seed {seed} has few queries that give rows");
        assert!(report.refused <= QUERIES / 5, "seed {seed} has many queries that cannot spill");
        assert!(report.too_large.is_empty(), "{}", report.too_large.join("\n\n"));
        total.add(report);
    }
    Ok(total)
}

#[test]
fn small_tables_reach_every_kernel() -> Result<()> {
    // Few seeds have a query that is just a lookup by key, and 12 is the first.
    assert_eq!(agree((0..9).chain([12]))?.unreached(), [""; 0]);
    Ok(())
}

#[test]
fn tables_that_run_in_parallel() -> Result<()> {
    agree([9]).map(drop)
}

#[test]
fn writes_probes_and_scans_follow_a_model() -> Result<()> {
    (0..24).try_for_each(|seed| check_writes(&Random::new(seed), 200))
}

#[test]
fn no_arrow_layout_changes_an_answer() {
    for seed in 0..500 {
        check_layouts(&Random::new(seed)).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
}

#[test]
fn pages_are_decoded_as_the_parquet_crate_does() {
    for seed in 0..1000 {
        check_parquet(&Random::new(seed)).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
}

#[test]
fn garbled_sql_gets_an_answer_or_a_fair_error() -> Result<()> {
    let (mut garbled, random, mut answered) = (Garbled::new()?, Random::new(0), 0);
    for _ in 0..300 {
        let statement = garbled.garble(&random, "");
        for _ in 0..8 {
            answered += usize::from(garbled.check(&garbled.garble(&random, &statement))?);
        }
    }
    assert!(answered > 200, "only {answered} texts gave rows");
    Ok(())
}

#[test]
fn a_damaged_plan_is_refused_or_runs_without_a_fault() -> Result<()> {
    let damaged = Damaged::new()?;
    let fate =
        |seed| damaged.check(&Random::new(seed)).unwrap_or_else(|it| panic!("seed {seed}: {it}"));
    let fates = (0..3000).map(fate).counts();
    assert!(
        [Fate::Unreadable, Fate::Refused, Fate::Ran].iter().all(|it| fates[it] > 200),
        "{fates:?}"
    );
    Ok(())
}

#[test]
fn the_generator_calls_every_function() {
    /// Their answers change, or their arguments are maps, which no generated table has.
    const LEFT_OUT: [&str; 6] =
        ["random", "uuid", "approx_count_distinct", "map_extract_value", "map_keys", "map_values"];
    /// It writes these as operators.
    const OPERATORS: [&str; 1] = ["mod"];
    let files = std::fs::read_dir("src/sql").unwrap();
    let sources = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).join("");
    let words = sources.split(|c: char| !c.is_alphanumeric() && c != '_');
    let words: std::collections::HashSet<_> = words.chain(LEFT_OUT).chain(OPERATORS).collect();
    let missing =
        sigla::builtin_functions().filter(|it| !it.names.iter().any(|name| words.contains(name)));
    assert_eq!(missing.map(|it| it.names[0]).collect_vec(), [""; 0]);
}
