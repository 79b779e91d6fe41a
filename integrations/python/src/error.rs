//! From sigla's errors and panics to the exceptions in `sigla._errors`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::prelude::*;
use sigla::arrow_schema::ArrowError;
use sigla::{ErrorKind, Position};

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub enum Error {
    Own(Failure),
    /// What Python code raised, such as a signal's handler.
    Raised(PyErr),
}

/// An exception that needs no GIL until it is raised, and can be raised again.
#[derive(Clone)]
pub struct Failure {
    class: Class,
    pub message: String,
}

/// Each is named as its exception is, without "Error".
#[derive(Clone, Copy, Debug)]
pub enum Class {
    Cancelled,
    Data,
    Integrity,
    Interface,
    Internal,
    NotSupported,
    Operational,
    OutOfMemory,
    Programming,
}

impl Error {
    pub fn new(class: Class, message: impl Into<String>) -> Self {
        Self::Own(Failure { class, message: message.into() })
    }

    /// The error of a statement that begins at `start` of its script.
    pub fn in_script(error: sigla::Error, start: Position) -> Self {
        match error {
            sigla::Error::Query(error) => sigla::Error::from(error.offset_by(start)).into(),
            other => other.into(),
        }
    }

    /// What a query that this has stopped says from then on.
    pub fn failure(&self) -> Failure {
        match self {
            Self::Own(failure) => failure.clone(),
            Self::Raised(_) => sigla::Error::Cancelled.into(),
        }
    }
}

/// Turns a panic into an error. PyO3's own exception for one would pass `except Exception`.
pub fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::new(Class::Internal, format!("sigla panicked: {message}")))
    })
}

impl From<sigla::Error> for Failure {
    fn from(error: sigla::Error) -> Self {
        use sigla::Error::*;
        let class = match &error {
            Query(error) => match error.kind() {
                ErrorKind::Syntax | ErrorKind::Bind | ErrorKind::Limit => Class::Programming,
                ErrorKind::Unsupported => Class::NotSupported,
                ErrorKind::Value => Class::Data,
                _ => Class::Internal,
            },
            PreparedSet => Class::NotSupported,
            Constraint { .. } => Class::Integrity,
            Input { .. } | Arrow(_) => Class::Data,
            Cancelled | TimedOut(_) => Class::Cancelled,
            OutOfMemory { .. } | TablesFull { .. } => Class::OutOfMemory,
            Panicked { .. } | Kernel { .. } | Misuse(_) => Class::Internal,
            _ => Class::Operational,
        };
        let message = match (&error, error.position()) {
            (FilesForbidden, _) => "this connection was made with file_access=False".to_owned(),
            (_, Some(at)) => format!("{error} (line {}, column {})", at.line, at.column),
            (_, None) => error.to_string(),
        };
        Self { class, message }
    }
}

impl From<sigla::Error> for Error {
    fn from(error: sigla::Error) -> Self {
        Self::Own(error.into())
    }
}

impl From<sigla::planner::Error> for Error {
    fn from(error: sigla::planner::Error) -> Self {
        sigla::Error::from(error).into()
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        sigla::Error::from(error).into()
    }
}

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self::Raised(error)
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Raised(error) => error,
            Error::Own(Failure { class, message }) => Python::attach(|py| {
                let make = |errors: Bound<'_, PyModule>| {
                    errors.call_method1(format!("{class:?}Error"), (message,)).map(Self::from_value)
                };
                py.import("sigla._errors").and_then(make).unwrap_or_else(|error| error)
            }),
        }
    }
}
