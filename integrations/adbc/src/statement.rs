//! SQL text or a bulk ingest, with the batches that are bound to it.

use std::sync::Arc;

use adbc_core::error::{Result, Status};
use adbc_core::options::{IngestMode, OptionStatement, OptionValue};
use adbc_core::{CancelHandle, Optionable, PartitionedResult, Statement};
use sigla::arrow_array::{RecordBatch, RecordBatchIterator};
use sigla::arrow_schema::{ArrowError, DataType, Field, Schema};
use sigla::planner::types;
use sigla::planner::types::{to_intervals, with_intervals};
use sigla::{Cancellation, Outcome, Prepared, QueryResult, Scalar};

use crate::catalog;
use crate::connection::{Settings, Shared};
use crate::error::{catching, convert, error, unsupported};
use crate::ingest::Ingest;
use crate::options::{self, *};
use crate::results::{self, Reader, Rows};

pub struct SiglaStatement {
    connection: Arc<Shared>,
    cancellation: Arc<Cancellation>,
    sql: Option<String>,
    /// With the settings that it was prepared under.
    prepared: Option<(Arc<Prepared>, Arc<Settings>)>,
    ingest: Ingest,
    /// The next execution uses these up.
    bound: Option<Reader>,
}

struct StatementCancel(Arc<Cancellation>);

impl CancelHandle for StatementCancel {
    fn try_cancel(&self) -> Result<()> {
        self.0.cancel();
        Ok(())
    }
}

impl SiglaStatement {
    pub fn new(connection: Arc<Shared>, cancellation: Arc<Cancellation>) -> Self {
        let ingest = Ingest { table: None, mode: IngestMode::Create, primary_key: String::new() };
        Self { connection, cancellation, sql: None, prepared: None, ingest, bound: None }
    }

    /// Does the work of one call. A cancellation that came before it was for an earlier one.
    fn call<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.cancellation.reset();
        catching(|| work(self))
    }

    fn sql(&self) -> Result<&str> {
        self.sql.as_deref().ok_or_else(|| error(Status::InvalidState, "the statement has no SQL"))
    }

    /// A copy of the connection's settings, under this statement's cancellation.
    fn own(&self, settings: &Settings) -> Settings {
        let mut own = settings.clone();
        own.session.set_cancellation(Some((*self.cancellation).clone()));
        own
    }

    /// None for a script or a `SET`, which can only run as text.
    fn prepared(&mut self) -> Result<Option<Arc<Prepared>>> {
        let settings = self.connection.settings();
        self.prepared.take_if(|(_, old)| !Arc::ptr_eq(old, &settings));
        if self.prepared.is_none() && sigla::script::split(self.sql()?).nth(1).is_none() {
            self.prepared = match self.own(&settings).session.prepare(self.sql()?) {
                Err(sigla::Error::PreparedSet) => None,
                prepared => Some((Arc::new(prepared.map_err(convert)?), settings)),
            };
        }
        Ok(self.prepared.as_ref().map(|(prepared, _)| prepared.clone()))
    }

    /// For what cannot be prepared, this gives sigla's reason.
    fn must_prepare(&mut self) -> Result<Arc<Prepared>> {
        match self.prepared()? {
            Some(prepared) => Ok(prepared),
            None => {
                let session = self.own(&self.connection.settings()).session;
                session.prepare(self.sql()?).map(Arc::new).map_err(convert)
            }
        }
    }

    fn run(&mut self) -> Result<Rows> {
        let bound = self.bound.take();
        if let Some(table) = &self.ingest.table {
            let data = bound.ok_or_else(|| error(Status::InvalidState, "no data is bound"))?;
            let rows =
                self.ingest.run(&self.connection.database, table, data, &self.cancellation)?;
            return Ok(Rows { changed: Some(rows), ..Rows::concat(Vec::new()).map_err(convert)? });
        }
        match bound {
            Some(parameters) => run_for_each(&*self.must_prepare()?, parameters),
            None => match self.prepared()? {
                Some(prepared) => start(&prepared, &[]),
                None => return self.run_script(),
            },
        }
        .map_err(convert)
    }

    /// Gives the last statement's rows.
    fn run_script(&self) -> Result<Rows> {
        let mut last: Option<Rows> = None;
        for statement in sigla::script::split(self.sql()?) {
            last.take().map(Rows::finish).transpose()?;
            let mut settings = self.own(&self.connection.settings());
            let outcome = settings.session.execute_streaming(statement.text);
            let outcome = outcome.map_err(|cause| match cause {
                sigla::Error::Query(cause) => convert(cause.offset_by(statement.start)),
                other => convert(other),
            })?;
            if let Outcome::Whole(QueryResult { setting_changed: Some(_), .. }) = &outcome {
                settings.session.set_cancellation(None);
                *self.connection.settings.lock() = Arc::new(settings);
            }
            last = Some(Rows::from(outcome));
        }
        last.ok_or_else(|| error(Status::InvalidArguments, "there is no statement"))
    }
}

fn start(prepared: &Prepared, values: &[Scalar]) -> sigla::Result<Rows> {
    Ok(Rows::from(match prepared.is_query() {
        true => Outcome::Stream(prepared.stream(values, Vec::new())?),
        false => Outcome::Whole(prepared.execute(values)?),
    }))
}

/// Runs the statement for each row of parameters. With only one, a query streams.
fn run_for_each(prepared: &Prepared, parameters: Reader) -> sigla::Result<Rows> {
    let types = with_intervals(&parameters.schema());
    let batches = parameters.map(|batch| to_intervals(batch?, &types));
    let batches = batches.collect::<sigla::Result<Vec<_>, _>>()?;
    let mut rows = batches.iter().flat_map(|batch| {
        (0..batch.num_rows()).map(|row| -> sigla::Result<Vec<Scalar>> {
            batch.columns().iter().map(|column| Ok(Scalar::from_array(column, row)?)).collect()
        })
    });
    match batches.iter().map(RecordBatch::num_rows).sum() {
        0 if prepared.is_query() => {
            let empty = Box::new(std::iter::empty());
            Ok(Rows { batches: empty, ..start(prepared, &nulls(&types))? })
        }
        1 => start(prepared, &rows.next().transpose()?.unwrap_or_default()),
        _ => {
            let mut results = Vec::new();
            for values in rows {
                results.push(prepared.execute(&values?)?);
            }
            Rows::concat(results)
        }
    }
}

/// Gives its cause to the panic of Arrow's import, which applies a nested struct's offset twice.
fn explaining_slices(mut reader: Reader) -> Reader {
    let schema = reader.schema();
    let next = move || {
        let explain = |message: String| match message.contains("end <= self.len()") {
            true => "cannot read a slice of nested structs; copy the data first".to_owned(),
            false => message,
        };
        catching(|| Ok(reader.next()))
            .unwrap_or_else(|panic| Some(Err(ArrowError::CDataInterface(explain(panic.message)))))
    };
    Box::new(RecordBatchIterator::new(std::iter::from_fn(next), schema))
}

/// Values with which a query can be started, to learn its columns.
fn nulls(parameters: &Schema) -> Vec<Scalar> {
    parameters.fields().iter().map(|it| Scalar::null(types::normalize(it.data_type()))).collect()
}

fn parameter_schema(prepared: &Prepared) -> Schema {
    let field = |own: Option<DataType>| Field::new("", own.unwrap_or(DataType::Null), true);
    Schema::new(Vec::from_iter(prepared.parameter_types().into_iter().map(field)))
}

impl Optionable for SiglaStatement {
    type Option = OptionStatement;

    fn set_option(&mut self, option: OptionStatement, value: OptionValue) -> Result<()> {
        let (key, text) = (option.as_ref(), options::text(option.as_ref(), value)?);
        match &option {
            OptionStatement::TargetTable => {
                // What was bound to SQL is not for a table.
                self.bound.take_if(|_| self.sql.is_some());
                (self.ingest.table, self.sql, self.prepared) = (Some(text), None, None);
            }
            OptionStatement::IngestMode => self.ingest.mode = text.parse()?,
            OptionStatement::TargetCatalog | OptionStatement::TargetDbSchema => {
                catalog::check_unnamed(Some(&text))?;
            }
            OptionStatement::Temporary | OptionStatement::Incremental => {
                if parse(key, &text)? {
                    return unsupported(key);
                }
            }
            _ if key == PRIMARY_KEY => self.ingest.primary_key = text,
            _ => return Err(unknown(key)),
        }
        Ok(())
    }

    fn get_option_string(&self, option: OptionStatement) -> Result<String> {
        let value = match &option {
            OptionStatement::TargetTable => self.ingest.table.clone(),
            OptionStatement::IngestMode => Some(self.ingest.mode.into()),
            _ => (option.as_ref() == PRIMARY_KEY).then(|| self.ingest.primary_key.clone()),
        };
        value.ok_or_else(|| unset(option.as_ref()))
    }

    getters_from_text!();
}

impl Statement for SiglaStatement {
    fn set_sql_query(&mut self, query: impl AsRef<str>) -> Result<()> {
        (self.sql, self.prepared, self.ingest.table) = (Some(query.as_ref().into()), None, None);
        self.bound = None;
        Ok(())
    }

    fn set_substrait_plan(&mut self, _: impl AsRef<[u8]>) -> Result<()> {
        unsupported("Substrait")
    }

    fn prepare(&mut self) -> Result<()> {
        self.call(|this| this.prepared().map(drop))
    }

    fn get_parameter_schema(&self) -> Result<Schema> {
        let unprepared = || error(Status::InvalidState, "the statement is not prepared");
        let (prepared, settings) = self.prepared.as_ref().ok_or_else(unprepared)?;
        Ok(results::exported(&parameter_schema(prepared), settings.string_views))
    }

    fn bind(&mut self, batch: RecordBatch) -> Result<()> {
        self.bind_stream(results::of_batch(batch))
    }

    fn bind_stream(&mut self, reader: Reader) -> Result<()> {
        self.bound = Some(explaining_slices(reader));
        Ok(())
    }

    fn execute(&mut self) -> Result<Reader> {
        self.call(|this| this.run()?.into_reader(this.connection.settings().string_views))
    }

    fn execute_update(&mut self) -> Result<Option<i64>> {
        self.call(|this| Ok(this.run()?.finish()?.map(|rows| rows as i64)))
    }

    fn execute_schema(&mut self) -> Result<Schema> {
        self.call(|this| {
            let prepared = this.must_prepare()?;
            if !prepared.is_query() {
                return unsupported("asking for the columns of a statement that is not a query");
            }
            let bound = this.bound.as_ref().map(|reader| with_intervals(&reader.schema()));
            let values = nulls(&bound.unwrap_or_else(|| parameter_schema(&prepared).into()));
            let schema = start(&prepared, &values).map_err(convert)?.schema;
            Ok(results::exported(&schema, this.connection.settings().string_views))
        })
    }

    fn execute_partitions(&mut self) -> Result<PartitionedResult> {
        unsupported("partitioned results")
    }

    fn get_cancel_handle(&self) -> Box<dyn CancelHandle> {
        Box::new(StatementCancel(self.cancellation.clone()))
    }
}
