//! Carries out one bound statement.

use std::sync::Arc;

use arrow_array::RecordBatch;
use itertools::Itertools;
use parking_lot::Mutex;
use sigla_planner::logical::LogicalPlan;
use sigla_planner::physical::PhysicalPlan;
use sigla_planner::{Options, Scalar, Statement};

use super::result::QueryResult;
use super::show;
use crate::control::Controls;
use crate::database::{Assumption, Snapshot};
use crate::exec::{Context, Execution, Threads};
use crate::table::{self, NewRows, OnDuplicate, Writer};
use crate::{Database, Error, Result};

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
        let (config, leash) = (&self.database.config, &self.controls.start());
        let execution = Execution::new(plan, leash);
        let context = Context {
            isa: config.isa,
            threads,
            tables: self.snapshot,
            parameters: self.parameters,
            batch_rows: config.batch_rows,
            leash,
            meter: &execution.meter,
        };
        let batches = execution.all(plan, context)?;
        Ok(QueryResult { batches, profile: execution.profile(plan), schema: execution.schema })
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
