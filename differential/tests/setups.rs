//! The quick run: a few seeds, in every set-up.

use sigla_differential::{Result, Scenario, check};

const QUERIES: usize = 40;

fn agree(seeds: impl IntoIterator<Item = u64>) -> Result<()> {
    for seed in seeds {
        let report = check(&Scenario::new(seed, QUERIES)?)?;
        assert!(report.differences.is_empty(), "{}", report.differences.join("\n\n"));
        assert!(report.answered > QUERIES / 4, "seed {seed} has few queries that give rows");
    }
    Ok(())
}

#[test]
fn small_tables() -> Result<()> {
    agree(0..9)
}

#[test]
fn tables_that_run_in_parallel() -> Result<()> {
    agree([9])
}
