//! Carries out one bound statement.

use std::iter;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use itertools::Itertools;
use parking_lot::Mutex;
use sigla_planner::logical::LogicalPlan;
use sigla_planner::physical::PhysicalPlan;
use sigla_planner::{Options, Scalar, Statement};

use super::result::QueryResult;
use super::show;
use crate::config::Config;
use crate::control::{Controls, Leash};
use crate::database::{Assumption, Snapshot};
use crate::exec::{Context, Execution, Meter};
use crate::table::{self, NewRows, OnDuplicate, Writer};
use crate::threads::Threads;
use crate::{Database, Error, OutputFormat, Result, files};

/// A prepared statement's last plan, and what that took for granted.
#[derive(Debug, Default)]
pub(super) struct PlanCache(Mutex<Option<Arc<Planned>>>);

#[derive(Debug)]
pub(super) struct Planned {
    pub plan: PhysicalPlan,
    assumptions: Vec<Assumption>,
}

impl PlanCache {
    /// The plan for `query`, which is the same at every call.
    pub fn plan(
        &self,
        query: &LogicalPlan,
        snapshot: &Snapshot<'_>,
        options: &Options,
    ) -> Result<Arc<Planned>> {
        let last = self.0.lock().clone();
        if let Some(last) = last.filter(|last| snapshot.upholds(&last.assumptions)) {
            return Ok(last);
        }
        let plan = sigla_planner::plan(query.clone(), snapshot, options)?;
        let planned = Arc::new(Planned { plan, assumptions: snapshot.take_assumptions() });
        Ok(self.0.lock().insert(planned).clone())
    }
}

/// One run of one statement.
pub(super) struct Run<'a> {
    pub database: &'a Database,
    /// The one that the statement was bound in.
    pub snapshot: &'a Snapshot<'a>,
    pub options: &'a Options,
    pub controls: &'a Controls,
    pub parameters: &'a [Scalar],
    pub plans: &'a PlanCache,
}

impl Run<'_> {
    pub fn statement(&self, statement: &Statement) -> Result<Option<QueryResult>> {
        let (database, threads) = (self.database, &self.database.config.threads);
        Ok(Some(match statement {
            Statement::Query(query) => self.query(query, self.options, threads)?,
            Statement::Explain { plan, verbose } => {
                let text =
                    sigla_planner::explain(plan.clone(), self.snapshot, self.options, *verbose)?;
                show::plan(&text)?
            }
            Statement::Analyze(query) => {
                let controls = &Controls { profiling: true, ..self.controls.clone() };
                let result = Run { controls, ..*self }.query(query, self.options, threads)?;
                show::plan(&result.profile.iter().join(""))?
            }
            Statement::Copy { source, path, options } => {
                return self.copy(source, Path::new(path), options).map(|()| None);
            }
            Statement::Describe(table) => show::columns(table)?,
            Statement::ShowTables => show::tables(database)?,
            Statement::ShowDictionaries => show::dictionaries(database)?,
            other => return self.write(other).map(|()| None),
        }))
    }

    pub fn query(
        &self,
        query: &LogicalPlan,
        options: &Options,
        threads: &Threads,
    ) -> Result<QueryResult> {
        let planned = self.plans.plan(query, self.snapshot, options)?;
        self.execute(&planned.plan, threads)
    }

    pub fn execute(&self, plan: &PhysicalPlan, threads: &Threads) -> Result<QueryResult> {
        let leash = &self.controls.start();
        let execution = Execution::new(plan, leash);
        let batches = execution.all(plan, self.context(threads, leash, &execution.meter))?;
        Ok(QueryResult { batches, profile: execution.profile(plan), schema: execution.schema })
    }

    fn context<'a>(
        &'a self,
        threads: &'a Threads,
        leash: &'a Leash,
        meter: &'a Meter,
    ) -> Context<'a> {
        let Config { isa, batch_rows, .. } = *self.database.config;
        let (tables, parameters) = (self.snapshot, self.parameters);
        Context { isa, threads, tables, parameters, batch_rows, leash, meter }
    }

    /// Writes a query's rows to a file as they come.
    fn copy(&self, query: &LogicalPlan, path: &Path, given: &[(String, Scalar)]) -> Result<()> {
        if self.controls.forbids_files {
            return Err(Error::FileAccess);
        }
        let format = OutputFormat::of_copy(path, given, self.controls.exact_csv)?;
        let mut options = self.options.clone();
        options.keep_dictionaries = false;
        let planned = self.plans.plan(query, self.snapshot, &options)?;
        let (plan, leash) = (&planned.plan, &self.controls.start());
        let mut execution = Execution::new(plan, leash);
        let (schema, meter) = (execution.schema.clone(), execution.meter.clone());
        let context = self.context(&self.database.config.threads, leash, &meter);
        let rounds = iter::repeat_with(|| execution.next(plan, context));
        let mut batches =
            rounds.take_while(|round| !round.as_ref().is_ok_and(Vec::is_empty)).flatten_ok();
        files::replace_file(path, |out| format.write(out, &schema, &mut batches))
    }

    /// The rows that a statement writes. Their strings reach the table as codes.
    fn rows(&self, query: &LogicalPlan, threads: &Threads) -> Result<Vec<RecordBatch>> {
        let mut options = self.options.clone();
        options.keep_dictionaries = true;
        self.query(query, &options, threads)?.batches.iter().map(table::unnamed).collect()
    }

    fn write(&self, statement: &Statement) -> Result<()> {
        let (database, config) = (self.database, &self.database.config);
        match statement {
            Statement::CreateTable { definition, if_exists, source } => {
                database.create(definition.clone(), *if_exists, |table| match source {
                    Some(source) => {
                        table.stage(self.rows(source, &config.threads)?, &config.threads)
                    }
                    None => Ok(NewRows::Few(Vec::new())),
                })
            }
            Statement::Vacuum(table) => Writer::new(&*self.snapshot.table_of(table)?).compact(),
            Statement::DropTable { name, if_exists: false } => database.drop_table(name),
            Statement::DropTable { name, if_exists: true } => {
                database.registry.remove(name);
                Ok(())
            }
            Statement::Insert { table, source, or_replace: false } => {
                let table = self.snapshot.table_of(table)?;
                let rows = table.stage(self.rows(source, &config.threads)?, &config.threads)?;
                Writer::new(&table).insert(rows, OnDuplicate::Fail)
            }
            // These overwrite rows that they may have read, so no other write may come between.
            Statement::Insert { table, source, or_replace: true } => {
                let (table, threads) = (self.snapshot.table_of(table)?, config.writer_threads());
                let writer = Writer::new(&table);
                let rows = table.stage(self.rows(source, threads)?, threads)?;
                writer.insert(rows, OnDuplicate::Replace)
            }
            Statement::Delete { table, plan } | Statement::Update { table, plan } => {
                let key_parts = table.primary_key.len();
                let (table, threads) = (self.snapshot.table_of(table)?, config.writer_threads());
                let writer = Writer::new(&table);
                let batches = self.rows(plan, threads)?;
                let updates = batches.iter().filter(|batch| batch.num_columns() > key_parts);
                let new = updates
                    .map(|batch| batch.project(&(key_parts..batch.num_columns()).collect_vec()));
                let new = table.stage(new.collect::<Result<Vec<_>, _>>()?, threads)?;
                writer.exchange(batches.iter().map(|batch| &batch.columns()[..key_parts]), new)?;
                Ok(())
            }
            _ => Err(Error::invalid_plan("this statement cannot run here")),
        }
    }
}
