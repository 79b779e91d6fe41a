//! The statements that change a table or write a file.

use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use itertools::Itertools;
use sigla_planner::logical::LogicalPlan;
use sigla_planner::physical::PhysicalPlan;
use sigla_planner::{Scalar, Statement};

use super::run::Run;
use crate::table::{self, NewRows, OnDuplicate, Table, Writer};
use crate::threads::Threads;
use crate::{Error, OutputFormat, Result, files};

impl Run<'_> {
    /// Writes a query's rows to a file as they come.
    pub fn copy(&self, query: &LogicalPlan, path: &Path, given: &[(String, Scalar)]) -> Result<()> {
        if !self.settings.file_access {
            return Err(Error::FilesForbidden);
        }
        let format = OutputFormat::of_copy(path, given)?.exact_csv(self.settings.exact_csv);
        let batches = self.execution(self.source(query, false)?);
        files::replace_file(path, |out| {
            format.write(out, &batches.schema(), batches)?;
            self.leash.check()
        })
    }

    /// Gives the number of rows changed, if the statement is one that has rows.
    pub fn write(&self, statement: &Statement) -> Result<Option<usize>> {
        let (database, config, leash) = (self.database, &self.database.config, self.leash);
        match statement {
            Statement::CreateTable { definition, if_exists, source } => {
                let rows =
                    database.create(
                        definition.clone(),
                        *if_exists,
                        leash,
                        |table| match source {
                            Some(source) => self.stage(table, source, &config.threads),
                            None => Ok(NewRows::Few(Vec::new())),
                        },
                    )?;
                Ok(source.is_some().then_some(rows))
            }
            Statement::Vacuum(table) => {
                Writer::new(&*self.snapshot.table_of(table)?, leash).compact().map(|()| None)
            }
            Statement::DropTable { name, if_exists: false } => {
                database.drop_table(name).map(|()| None)
            }
            Statement::DropTable { name, if_exists: true } => {
                database.registry.remove(name);
                Ok(None)
            }
            Statement::Insert { table, source, replaces: None } => {
                let table = self.snapshot.table_of(table)?;
                let rows = self.stage(&table, source, &config.threads)?;
                Writer::new(&table, leash).insert(rows, OnDuplicate::Fail).map(Some)
            }
            // These overwrite rows that they may have read, so no other write may come between.
            Statement::Insert { table, source, replaces: Some(named) } => {
                let table = self.snapshot.table_of(table)?;
                let writer = Writer::new(&table, leash);
                writer.upsert(self.rows(source, config.writer_threads())?, named).map(Some)
            }
            Statement::Delete { table, plan } | Statement::Update { table, plan } => {
                let key_parts = table.primary_key.len();
                let (table, threads) = (self.snapshot.table_of(table)?, config.writer_threads());
                let writer = Writer::new(&table, leash);
                let batches = self.rows(plan, threads)?;
                let updates = batches.iter().filter(|batch| batch.num_columns() > key_parts);
                let new = updates
                    .map(|batch| batch.project(&(key_parts..batch.num_columns()).collect_vec()));
                let new = table.stage(new, threads, leash)?;
                let keys = batches.iter().map(|batch| &batch.columns()[..key_parts]);
                writer.exchange(keys, new).map(Some)
            }
            _ => Err(Error::invalid_plan("this statement cannot run here")),
        }
    }

    fn stage(&self, table: &Table, query: &LogicalPlan, threads: &Threads) -> Result<NewRows> {
        table.stage(self.rows(query, threads)?, threads, self.leash)
    }

    /// The rows that a statement writes. Their strings reach the table as codes.
    fn rows(&self, query: &LogicalPlan, threads: &Threads) -> Result<Vec<RecordBatch>> {
        let batches = self.execution(self.source(query, true)?).whole(threads)?;
        batches.iter().map(table::unnamed).collect()
    }

    /// Where the rows go decides the form of their strings, whatever the session's setting.
    fn source(&self, query: &LogicalPlan, keep_dictionaries: bool) -> Result<Arc<PhysicalPlan>> {
        let mut options = self.settings.options.clone();
        options.keep_dictionaries = keep_dictionaries;
        self.plans.plan(query, self.snapshot, &options)
    }
}
