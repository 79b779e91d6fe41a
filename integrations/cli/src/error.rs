//! Why the command failed, and how that is shown.

use std::fmt::Display;
use std::io;

use arrow_schema::ArrowError;
use rustyline::error::ReadlineError;
use sigla::Position;
use unicode_width::UnicodeWidthStr;

use crate::arguments::csv_flag_help;
use crate::printable::printable;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sigla(sigla::Error),
    #[error("{error}")]
    Statement { error: Box<sigla::Error>, excerpt: String },
    #[error("cannot read {name}: {error}")]
    Read { name: String, error: io::Error },
    #[error("cannot write the result: {0}")]
    Write(#[from] io::Error),
    #[error("cannot write the result: {0}")]
    Format(#[from] ArrowError),
    #[error("--csv-text names the column \"{0}\", which no table has")]
    UnknownTextColumn(String),
    #[error("--format arrow is binary: send it to a file or a pipe")]
    BinaryAtTerminal,
    #[error("the prompt failed: {0}")]
    Prompt(#[from] ReadlineError),
    #[error("cannot catch Ctrl-C: {0}")]
    Interrupt(#[from] ctrlc::Error),
    #[error("sigla has a bug: it {0}")]
    Panic(String),
}

impl Error {
    pub fn reading(name: impl Display) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::Read { name: name.to_string(), error }
    }

    /// Places the error of the statement that begins at `start`. An error with no place of its
    /// own, such as an overflow, points at the statement.
    pub fn in_script(error: sigla::Error, script: &str, start: Position) -> Self {
        let place = match &error {
            sigla::Error::Query(error) => error.clone().offset_by(start).position(),
            _ => None,
        };
        Self::Statement { error: Box::new(error), excerpt: excerpt(script, place.unwrap_or(start)) }
    }

    /// Whether the reader of the output has gone, as `head` does once it has its lines.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Write(error) if error.kind() == io::ErrorKind::BrokenPipe)
    }

    /// The lines for standard error.
    pub fn report(&self) -> String {
        let (message, details) = match self {
            Self::Statement { error, excerpt } => (error.to_string(), format!("\n{excerpt}")),
            Self::Sigla(sigla::Error::Load(error)) => {
                let flags = error.csv_options().iter().filter_map(|name| csv_flag_help(name));
                (format!("{error:#}"), flags.map(|help| format!("\n  Try {help}")).collect())
            }
            _ => (self.to_string(), String::new()),
        };
        let hint = match self.cause() {
            Some(sigla::Error::TablesFull { .. }) => {
                "\n  --table-memory-limit SIZE sets that limit"
            }
            _ => "",
        };
        format!("Error: {}{details}{hint}", printable(&message))
    }

    fn cause(&self) -> Option<&sigla::Error> {
        match self {
            Self::Sigla(error) => Some(error),
            Self::Statement { error, .. } => Some(error),
            _ => None,
        }
    }
}

impl From<sigla::Error> for Error {
    fn from(error: sigla::Error) -> Self {
        match error {
            sigla::Error::Arrow(ArrowError::IoError(_, error)) => Self::Write(error),
            other => Self::Sigla(other),
        }
    }
}

/// The script's line at `place`, over a caret.
fn excerpt(script: &str, place: Position) -> String {
    /// How many characters are shown on each side of the place.
    const CONTEXT: usize = 60;

    let script = script.trim_start_matches('\u{feff}');
    let line = script.lines().nth(place.line.saturating_sub(1)).unwrap_or_default();
    let column = place.column.saturating_sub(1);
    let first = column.saturating_sub(CONTEXT);
    let mut characters = line.chars().skip(first).map(|c| if c == '\t' { ' ' } else { c });
    let before: String = characters.by_ref().take(column - first).collect();
    let after: String = characters.by_ref().take(CONTEXT).collect();
    let opening = if first > 0 { "..." } else { "" };
    let closing = if characters.next().is_some() { "..." } else { "" };

    let before = format!("LINE {}: {opening}{}", place.line, printable(&before));
    format!("{before}{}{closing}\n{}^", printable(&after), " ".repeat(before.width()))
}
