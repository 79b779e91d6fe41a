//! The statements that change a table or write a file.

use std::iter;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use sigla_planner::logical::LogicalPlan;
use sigla_planner::{OnConflict, Scalar, Statement};

use super::run::Run;
use crate::api::database::{Entry, EntryKind};
use crate::exec::Control;
use crate::operators::Graph;
use crate::table::{NewRows, OnDuplicate, Table, Writer};
use crate::{Database, Error, OutputFormat, Result, files};

impl Run<'_> {
    /// Writes a query's rows to a file as they come.
    pub fn copy(&self, query: &LogicalPlan, path: &Path, given: &[(String, Scalar)]) -> Result<()> {
        if !self.settings.file_access {
            return Err(Error::FilesForbidden);
        }
        let format = OutputFormat::of_copy(path, given)?.exact_csv(self.settings.exact_csv);
        let batches = self.stream(self.source(query, false)?, Vec::new());
        let (schema, config) = (batches.schema(), &self.database.config);
        files::replace_file(path, |out| format.copy(out, &schema, batches, config, self.control))
    }

    /// Gives the number of rows changed, if the statement is one that has rows.
    pub fn write(&self, statement: &Statement) -> Result<Option<usize>> {
        let (database, control) = (self.database, self.control);
        match statement {
            Statement::CreateTable { definition, if_exists, source } => {
                let rows =
                    database.create(
                        definition.clone(),
                        *if_exists,
                        control,
                        |table| match source {
                            Some(source) => {
                                table.stage(self.rows(source)?, &database.config.threads, control)
                            }
                            None => Ok(NewRows::Few(Vec::new())),
                        },
                    )?;
                Ok(source.is_some().then_some(rows))
            }
            Statement::Vacuum(table) => {
                Writer::new(&*self.scope.snapshot.table_of(table)?, control)?
                    .compact()
                    .map(|()| None)
            }
            Statement::CreateView { view, if_exists } => {
                database.registry.add(Entry::View(Arc::new(view.clone())), *if_exists).map(|_| None)
            }
            Statement::DropTable { name, if_exists } => {
                database.registry.remove(EntryKind::Table, name, *if_exists).map(|()| None)
            }
            Statement::DropView { name, if_exists } => {
                database.registry.remove(EntryKind::View, name, *if_exists).map(|()| None)
            }
            Statement::Insert { table, source, on_conflict } => {
                let table = self.scope.snapshot.table_of(table)?;
                insert(database, &table, || self.rows(source), on_conflict, control).map(Some)
            }
            // These overwrite rows that they may have read, so no other write may come between.
            Statement::Update { table, plan, columns }
                if columns.len() < table.schema.fields().len() =>
            {
                let table = self.scope.snapshot.table_of(table)?;
                let writer = Writer::new(&table, control)?;
                writer.update_columns(self.rows(plan)?, columns).map(Some)
            }
            Statement::Delete { table, plan } | Statement::Update { table, plan, .. } => {
                let table = self.scope.snapshot.table_of(table)?;
                let writer = Writer::new(&table, control)?;
                writer.delete_and_insert(self.rows(plan)?).map(Some)
            }
            _ => Err(Error::invalid_plan("this statement cannot run here")),
        }
    }

    /// The rows that a statement writes, as they are computed. Their strings reach the table as codes.
    fn rows(&self, query: &LogicalPlan) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let batches = self.stream(self.source(query, true)?, Vec::new());
        let at_end = iter::from_fn(|| {
            self.scope.snapshot.release_versions();
            None
        });
        Ok(batches.map(|batch| crate::source::unnamed(&batch?)).chain(at_end))
    }

    /// Where the rows go decides the form of their strings, whatever the session's setting.
    fn source(&self, query: &LogicalPlan, keep_dictionaries: bool) -> Result<Arc<Graph>> {
        let mut options = self.settings.options.clone();
        options.keep_dictionaries = keep_dictionaries;
        self.planned(query, &options)
    }
}

/// Gives the number of rows added. Where conflicts are settled, the rows may depend on the table's
/// own, so they are made only once other writers are kept out.
pub(super) fn insert<Rows: Iterator<Item = Result<RecordBatch>>>(
    database: &Database,
    table: &Table,
    rows: impl FnOnce() -> Result<Rows>,
    on_conflict: &OnConflict,
    control: &Control,
) -> Result<usize> {
    match on_conflict {
        OnConflict::Fail => {
            let rows = table.stage(rows()?, &database.config.threads, control)?;
            Writer::new(table, control)?.insert(rows, OnDuplicate::Fail)
        }
        OnConflict::Ignore => Writer::new(table, control)?.insert_absent(rows()?),
        OnConflict::Replace(named) => Writer::new(table, control)?.replace_columns(rows()?, named),
    }
}
