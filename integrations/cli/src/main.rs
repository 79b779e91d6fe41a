//! The `sigla` command: loads files as tables, and runs SQL on them.

mod arguments;
mod demo;
mod error;
mod load;
mod output;
mod printable;
mod prompt;
mod shell;

use std::io::{self, IsTerminal, Write};
use std::process::{self, ExitCode};
use std::sync::Mutex;
use std::{fs, panic};

use sigla::{Cancellation, Database};

use crate::arguments::Arguments;
use crate::error::{Error, Result};
use crate::output::Printer;
use crate::shell::Shell;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let arguments = Arguments::from_command_line();
    match reporting_panics(|| run(&arguments)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is_closed_pipe() => ExitCode::SUCCESS,
        Err(error) => {
            // With standard error closed too, the status is all that is left to say.
            let _ = writeln!(io::stderr(), "{}", error.report());
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> Result<()> {
    // What can fail quickly comes before the tables, which may take long to load.
    let printer = Printer::new(arguments.format)?;
    let script = script(arguments)?;

    let database = match arguments.threads {
        Some(threads) => Database::builder().threads(threads.get()).build()?,
        None => Database::new()?,
    };
    if arguments.demo {
        demo::load(&database)?;
    }
    load::tables(&database, arguments)?;

    let mut shell = Shell::new(&database, printer, arguments)?;
    cancel_at_ctrl_c(shell.cancellation())?;
    match script {
        Some(script) => shell.run(&script),
        None if arguments.demo => demo::tour(&mut shell),
        None => prompt::run(&mut shell),
    }
}

/// Cancelling lets a `COPY` remove its draft. A second Ctrl-C is for work that does not stop.
fn cancel_at_ctrl_c(cancellation: Cancellation) -> Result<()> {
    /// The status that shells give a program that Ctrl-C has ended.
    const INTERRUPTED: i32 = 130;
    Ok(ctrlc::set_handler(move || match cancellation.is_cancelled() {
        true => process::exit(INTERRUPTED),
        false => cancellation.cancel(),
    })?)
}

/// The SQL that was given, if any.
fn script(arguments: &Arguments) -> Result<Option<String>> {
    if let Some(path) = &arguments.file {
        return fs::read_to_string(path).map(Some).map_err(Error::reading(path.display()));
    }
    if arguments.command.is_some() || io::stdin().is_terminal() {
        return Ok(arguments.command.clone());
    }
    let text = io::read_to_string(io::stdin()).map_err(Error::reading("standard input"))?;
    Ok(Some(text).filter(|text| !(arguments.demo && text.trim().is_empty())))
}

/// Reports a panic only if nothing catches it. Decoders panic on some corrupt files, and sigla
/// turns those panics into errors that name the file.
fn reporting_panics(run: impl FnOnce() -> Result<()> + panic::UnwindSafe) -> Result<()> {
    static LAST: Mutex<String> = Mutex::new(String::new());
    if std::env::var_os("RUST_BACKTRACE").is_some_and(|value| value != "0") {
        return run();
    }
    panic::set_hook(Box::new(|info| {
        if let Ok(mut last) = LAST.lock() {
            *last = info.to_string().replace('\n', " ");
        }
    }));
    panic::catch_unwind(run).unwrap_or_else(|_| {
        Err(Error::Panic(LAST.lock().map(|last| last.clone()).unwrap_or_default()))
    })
}
