//! The quick run: a few seeds, in every set-up.

use sigla_differential::{Report, Result, Scenario, check};

const QUERIES: usize = 40;

fn agree(seeds: impl IntoIterator<Item = u64>) -> Result<Report> {
    let mut total = Report::default();
    for seed in seeds {
        let report = check(&Scenario::new(seed, QUERIES)?)?;
        assert!(report.differences.is_empty(), "{}", report.differences.join("\n\n"));
        assert!(report.answered > QUERIES / 4, "seed {seed} has few queries that give rows");
        total.add(report);
    }
    Ok(total)
}

#[test]
fn small_tables_reach_every_kernel() -> Result<()> {
    assert_eq!(agree(0..9)?.unreached(), [""; 0]);
    Ok(())
}

#[test]
fn tables_that_run_in_parallel() -> Result<()> {
    agree([9]).map(drop)
}
