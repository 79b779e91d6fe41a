//! Runs scripts and prints their results.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use sigla::{Cancellation, Database, Outcome, Session};

use crate::arguments::{Arguments, Format};
use crate::error::{Error, Result};
use crate::memory::Allowance;
use crate::output::Printer;

/// How many batches are computed before any is printed, so that a short result's error comes alone.
const FIRST_BATCHES: usize = 32;
/// With `--timing`, batches are computed first for as long as they take under this share of the memory
/// limit. A query works on while its rows are printed, so only then can the two be timed apart.
const TIMED_SHARE: usize = 4;

pub struct Shell {
    session: Session,
    printer: Printer,
    cancellation: Cancellation,
    timing: bool,
    memory_limit: usize,
}

impl Shell {
    pub fn new(
        database: &Database,
        printer: Printer,
        arguments: &Arguments,
        allowance: &Allowance,
    ) -> Result<Self> {
        let mut session = database.session();
        let is_arrow = arguments.format == Format::Arrow;
        session.set("keep_dictionaries", arguments.keep_dictionaries && is_arrow)?;
        session.set_memory_budget(Some(allowance.queries.clone()));
        session.set_spill(allowance.spill.clone());
        session.set("exact_csv", arguments.exact_csv)?;
        session.set_csv_options(arguments.csv_options_for_sql());
        session.set_file_access(true);
        let cancellation = Cancellation::default();
        session.set_cancellation(Some(cancellation.clone()));
        Ok(Self {
            session,
            printer,
            cancellation,
            timing: arguments.timing,
            memory_limit: allowance.query_bytes,
        })
    }

    /// A switch that stops this shell's statements, and the printing of their results.
    pub fn cancellation(&self) -> Cancellation {
        self.cancellation.clone()
    }

    /// Runs each statement in turn, up to the first that fails.
    pub fn run(&mut self, script: &str) -> Result<()> {
        for statement in sigla::script::split(script) {
            let time = self.print(statement.text).map_err(|error| match error {
                Error::Sigla(error) => Error::in_script(error, script, statement.start),
                other => other,
            })?;
            if self.timing {
                writeln!(io::stderr(), "Time: {}", milliseconds(time))?;
            }
        }
        Ok(())
    }

    /// Runs one statement, and prints its rows as they come. Gives its time, which includes the
    /// printing only if that began before the query's end.
    fn print(&mut self, sql: &str) -> Result<Duration> {
        let start = Instant::now();
        let (schema, mut rest): (SchemaRef, Batches) = match self.session.execute_streaming(sql)? {
            Outcome::Whole(result) => (result.schema, Box::new(result.batches.into_iter().map(Ok))),
            Outcome::Stream(stream) => (stream.schema(), Box::new(stream)),
        };
        let (mut first, mut bytes, mut time) = (Vec::new(), 0, None);
        while time.is_none()
            && (first.len() < FIRST_BATCHES
                || self.timing && bytes < self.memory_limit / TIMED_SHARE)
        {
            match rest.next().transpose()? {
                Some(batch) => {
                    bytes += batch.columns().iter().map(own_bytes).sum::<usize>();
                    first.push(batch);
                }
                None => time = Some(start.elapsed()),
            }
        }
        if !schema.fields().is_empty() {
            self.printer.set_exact_csv(self.session.setting("exact_csv")? == true.into());
            self.printer.print(
                &schema,
                &mut first.into_iter().map(Ok).chain(rest),
                &self.cancellation,
            )?;
        }
        Ok(time.unwrap_or_else(|| start.elapsed()))
    }

    /// Runs one statement and times it, but prints nothing.
    pub fn time(&mut self, sql: &str) -> sigla::Result<Duration> {
        let start = Instant::now();
        self.session.execute(sql).map(|_| start.elapsed())
    }

    pub fn remark(&self, text: &str) -> Result<()> {
        self.printer.remark(text)
    }
}

type Batches = Box<dyn Iterator<Item = sigla::Result<RecordBatch>>>;

/// About how much memory a column of one batch takes, without what it shares with other batches.
fn own_bytes(array: &ArrayRef) -> usize {
    match (array.as_string_view_opt(), array.as_any_dictionary_opt()) {
        (Some(strings), _) => strings.views().inner().len() + strings.total_buffer_bytes_used(),
        (_, Some(keyed)) => keyed.keys().get_buffer_memory_size(),
        _ => array.to_data().get_slice_memory_size().unwrap_or(0),
    }
}

pub fn milliseconds(time: Duration) -> String {
    format!("{:.3} ms", time.as_secs_f64() * 1000.0)
}
