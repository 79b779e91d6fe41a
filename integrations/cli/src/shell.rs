//! Runs scripts and prints their results.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sigla::{Cancellation, Database, MemoryLimit, QueryResult, Session};

use crate::arguments::{Arguments, Format};
use crate::error::{Error, Result};
use crate::output::Printer;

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
            let (result, time) = self
                .execute(statement.text)
                .map_err(|error| Error::in_script(error, script, statement.start))?;
            if !result.schema.fields().is_empty() {
                self.printer.set_exact_csv(self.session.setting("exact_csv")? == true.into());
                self.printer.print(&result, &self.cancellation)?;
            }
            if self.timing {
                writeln!(io::stderr(), "Time: {}", milliseconds(time))?;
            }
        }
        Ok(())
    }

    /// Runs one statement and times it, but prints nothing.
    pub fn execute(&mut self, sql: &str) -> sigla::Result<(QueryResult, Duration)> {
        let start = Instant::now();
        let result = self.session.execute(sql)?;
        Ok((result, start.elapsed()))
    }

    pub fn remark(&self, text: &str) -> Result<()> {
        self.printer.remark(text)
    }
}

pub fn milliseconds(time: Duration) -> String {
    format!("{:.3} ms", time.as_secs_f64() * 1000.0)
}
