//! Loads the tables that the command line names.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use sigla::{Database, LoadOptions, TableOptions};

use crate::arguments::Arguments;
use crate::error::{Error, Result};
use crate::printable::printable;

/// How long a load runs before it gets a progress bar, and how often that is drawn again.
const TICK: Duration = Duration::from_millis(250);

pub fn tables(database: &Database, arguments: &Arguments) -> Result<()> {
    for (name, path) in &arguments.tables {
        let mut table = TableOptions::default();
        if let Some(columns) = arguments.primary_key(name) {
            table = table.primary_key(columns);
        }
        with_progress_bar(name, |bar| {
            let options = LoadOptions::default()
                .table(table)
                .csv(arguments.csv_options())
                .on_progress(move |progress| {
                    bar.set_length(progress.total_rows as u64);
                    bar.set_position(progress.rows as u64);
                });
            database.load(name, path, &options)
        })?;
    }
    check_text_columns(database, arguments)
}

/// The CSV options serve all the tables, so a column that they name need only be in one.
fn check_text_columns(database: &Database, arguments: &Arguments) -> Result<()> {
    let mut unmatched = arguments.csv_options().text;
    for (name, _) in &arguments.tables {
        for column in database.table(name)?.schema.fields() {
            unmatched.retain(|wanted| !wanted.eq_ignore_ascii_case(column.name()));
        }
    }
    match unmatched.into_iter().find(|name| name != "*") {
        Some(name) if !arguments.tables.is_empty() => Err(Error::UnknownTextColumn(name)),
        _ => Ok(()),
    }
}

/// Shows a bar while `load` runs, if that takes long. indicatif draws only at a terminal.
fn with_progress_bar<T>(table: &str, load: impl FnOnce(ProgressBar) -> T) -> T {
    let style =
        ProgressStyle::with_template("Loading {msg} {wide_bar} {human_pos} rows, {elapsed}")
            .expect("the template is valid");
    let bar = ProgressBar::hidden().with_style(style).with_message(printable(table).into_owned());
    let (loading, loaded) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let bar = &bar;
        scope.spawn(move || {
            while loaded.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                if bar.is_hidden() {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                }
                bar.tick();
            }
            bar.finish_and_clear();
        });
        let result = load(bar.clone());
        drop(loading);
        result
    })
}
