//! Runs scripts and prints their results.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use sigla::{Cancellation, Database, MemoryLimit, Outcome, Session};

use crate::arguments::{Arguments, Format};
use crate::error::{Error, Result};
use crate::output::Printer;

/// How many batches are computed before any is printed. A query works further ahead than this by
/// itself. So nothing is delayed, a short result is timed in one piece, and its error comes alone.
const FIRST_BATCHES: usize = 32;

pub struct Shell {
    session: Session,
    printer: Printer,
    cancellation: Cancellation,
    timing: bool,
}

impl Shell {
    pub fn new(database: &Database, printer: Printer, arguments: &Arguments) -> Result<Self> {
        let mut session = database.session();
        let is_arrow = arguments.format == Format::Arrow;
        session.set("keep_dictionaries", arguments.keep_dictionaries && is_arrow)?;
        session.set_memory_budget(Some(Arc::new(MemoryLimit::new(arguments.memory_limit()))));
        session.set("exact_csv", arguments.exact_csv)?;
        session.set_file_access(true);
        let cancellation = Cancellation::default();
        session.set_cancellation(Some(cancellation.clone()));
        Ok(Self { session, printer, cancellation, timing: arguments.timing })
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

    /// Runs one statement, and prints its rows as they come. Gives its time without the printing.
    fn print(&mut self, sql: &str) -> Result<Duration> {
        let start = Instant::now();
        let (schema, batches): (SchemaRef, Batches) = match self.session.execute_streaming(sql)? {
            Outcome::Whole(result) => (result.schema, Box::new(result.batches.into_iter().map(Ok))),
            Outcome::Stream(stream) => (stream.schema(), stream),
        };
        let mut rows = Timed { batches, time: start.elapsed() };
        if !schema.fields().is_empty() {
            self.printer.set_exact_csv(self.session.setting("exact_csv")? == true.into());
            let first = rows.by_ref().take(FIRST_BATCHES).collect::<sigla::Result<Vec<_>>>()?;
            let batches = &mut first.into_iter().map(Ok).chain(&mut rows);
            self.printer.print(&schema, batches, &self.cancellation)?;
        }
        Ok(rows.time)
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

/// A result's batches, and the time that it has taken to compute them. A query works only while
/// it is asked for a batch.
struct Timed {
    batches: Batches,
    time: Duration,
}

impl Iterator for Timed {
    type Item = sigla::Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let start = Instant::now();
        let batch = self.batches.next();
        self.time += start.elapsed();
        batch
    }
}

pub fn milliseconds(time: Duration) -> String {
    format!("{:.3} ms", time.as_secs_f64() * 1000.0)
}
