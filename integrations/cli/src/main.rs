//! The `sigla` command: runs SQL on files, in place or loaded as tables.

mod arguments;
mod demo;
mod error;
mod load;
mod memory;
mod output;
mod printable;
mod prompt;
mod shell;

use std::io::{self, IsTerminal, Write};
use std::process::{self, ExitCode};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;
use std::{fs, panic};

use sigla::{Cancellation, Database};

use crate::arguments::Arguments;
use crate::error::{Error, Result};
use crate::memory::Allowance;
use crate::output::Printer;
use crate::shell::Shell;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    memory::restart_if_capped();
    let arguments = Arguments::from_command_line();
    match reporting_panics(|| run(&arguments)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is_closed_pipe() => ExitCode::SUCCESS,
        Err(error) => {
            // With standard error closed too, the status is all that is left to say.
            let _ = writeln!(io::stderr(), "{}", error.report());
            // The runtime would do it on the way out, where Ctrl-C could not end the wait.
            let _ = output::flush();
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> Result<()> {
    // What can fail quickly comes before the tables, which may take long to load.
    let running = stop_at_ctrl_c()?;
    let printer = Printer::new(arguments.format)?;
    let script = script(arguments)?;

    let allowance = Allowance::new(arguments);
    let builder = Database::builder().table_budget(allowance.tables.clone());
    let database = builder.threads(allowance.threads).build()?;
    if arguments.demo {
        demo::load(&database)?;
    }
    load::tables(&database, arguments)?;

    let mut shell = Shell::new(&database, printer, arguments, &allowance)?;
    running.get_or_init(|| shell.cancellation());
    match script {
        Some(script) => shell.run(&script),
        None if arguments.demo => demo::tour(&mut shell),
        None => prompt::run(&mut shell),
    }
}

/// Makes Ctrl-C throw the switch that is put in the result, which lets a `COPY` remove its draft.
///
/// Until there is one, as while tables load, nothing needs saving and it ends the program. So does a
/// second Ctrl-C, for work that does not stop.
fn stop_at_ctrl_c() -> Result<Arc<OnceLock<Cancellation>>> {
    /// The status that shells give a program that Ctrl-C has ended.
    const INTERRUPTED: i32 = 130;
    /// How long a pipe's reader may hold up a statement that has been cancelled.
    const PATIENCE: Duration = Duration::from_millis(100);
    let running = Arc::new(OnceLock::<Cancellation>::new());
    let switch = running.clone();
    ctrlc::set_handler(move || match switch.get().filter(|switch| !switch.is_cancelled()) {
        Some(switch) => {
            switch.cancel();
            let switch = switch.clone();
            let watch = move || {
                while switch.is_cancelled() {
                    thread::sleep(PATIENCE);
                    if switch.is_cancelled() && output::is_writing_to_pipe() {
                        process::exit(INTERRUPTED);
                    }
                }
            };
            // Without the thread, a second Ctrl-C still ends the program.
            let _ = thread::Builder::new().spawn(watch);
        }
        None => process::exit(INTERRUPTED),
    })?;
    Ok(running)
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
