//! Runs the sqllogictest scripts in `tests/sql` under every setting that must not change an answer.

use std::path::Path;

use itertools::{Itertools, iproduct};
use sigla::{Database, Isa, Session};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::support::{cells, run};

struct Connection(Session);

impl DB for Connection {
    type Error = sigla::Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> sigla::Result<DBOutput<DefaultColumnType>> {
        let result = self.0.execute(sql)?;
        Ok(match result.schema.fields().len() {
            0 => DBOutput::StatementComplete(result.rows_changed.unwrap_or(0) as u64),
            columns => DBOutput::Rows {
                types: vec![DefaultColumnType::Any; columns],
                rows: cells(&result.batches),
            },
        })
    }
}

fn run_scripts(rewrite: bool, short_circuit: bool) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql");
    let scripts = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).sorted();
    let (scripts, isas) = (scripts.collect_vec(), Isa::available().collect_vec());
    assert!(!scripts.is_empty());
    let mut failures = Vec::new();
    for script in scripts {
        // One failure says enough about a script.
        failures.extend(iproduct!(&isas, [false, true]).find_map(|(isa, is_tiny)| {
            let builder = Database::builder().threads(2).isa(*isa);
            let builder = if is_tiny { builder.batch_rows(2).segment_rows(3) } else { builder };
            let mut session = builder.build().unwrap().session();
            run(&mut session, &format!("SET cbo_enable_low_cardinality_optimize = {rewrite}"));
            run(&mut session, &format!("SET enable_short_circuit = {short_circuit}"));
            let mut runner = Runner::new(|| std::future::ready(Ok(Connection(session.clone()))));
            let error = runner.run_file(&script).err()?;
            Some(format!(
                "on {}, with tiny segments {is_tiny}: {}",
                isa.name(),
                error.display(false)
            ))
        }));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn with_every_optimization() {
    run_scripts(true, true);
}

#[test]
fn without_the_rewrite() {
    run_scripts(false, true);
}

#[test]
fn without_the_short_circuit() {
    run_scripts(true, false);
}

#[test]
fn with_neither() {
    run_scripts(false, false);
}
