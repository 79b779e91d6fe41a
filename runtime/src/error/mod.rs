//! Why a statement or a load failed.

use std::any::Any;
use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};

use arrow_schema::ArrowError;
use sigla_planner::{ErrorKind, Position};

/// A result whose error is sigla's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement or a load failed. The database is as it was before.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The statement could not be planned, or a value in it could not be computed.
    #[error(transparent)]
    Query(#[from] sigla_planner::Error),
    /// A row has a duplicate key, or NULL where the table allows none.
    #[error("{message}")]
    #[non_exhaustive]
    Constraint {
        /// Which table, and which key or column.
        message: String,
    },
    /// A file could not be loaded or scanned.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// `COPY` could not write its file. Any file that had the name is as it was.
    #[error("cannot write {}: {source}", path.display())]
    #[non_exhaustive]
    CopyTo {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        source: io::Error,
    },
    /// The statement names a file, which the host has not [allowed](crate::Session::set_file_access).
    #[error(
        "file access from SQL is forbidden in this session; Session::set_file_access allows it"
    )]
    FilesForbidden,
    /// A `SET` was to be prepared. It changes a session, so only a session can run it.
    #[error("SET cannot be prepared")]
    PreparedSet,
    /// The [`Cancellation`](crate::Cancellation) of the session or the load was cancelled.
    #[error("the query was cancelled")]
    Cancelled,
    /// The statement ran past the session's timeout.
    #[error("the query ran past its timeout of {0:?}")]
    TimedOut(std::time::Duration),
    /// What did not fit in memory could not be [spilled](crate::Spill), or read back.
    #[error("spilling failed: {source}")]
    #[non_exhaustive]
    Spill {
        /// What went wrong.
        source: io::Error,
    },
    /// The memory budget refused the query something that it could not spill.
    #[error("out of memory: the query needs {bytes} more bytes, but {reason}")]
    #[non_exhaustive]
    OutOfMemory {
        /// How many more bytes it asked for.
        bytes: usize,
        /// What the budget answered.
        reason: String,
    },
    /// The [tables' budget](crate::DatabaseBuilder::table_budget) refused a load or a write.
    #[error("out of memory for tables: \"{table}\" needs {bytes} more bytes, but {reason}")]
    #[non_exhaustive]
    TablesFull {
        /// The table that was being made or written.
        table: String,
        /// How many more bytes it asked for.
        bytes: usize,
        /// What the budget answered.
        reason: String,
    },
    /// A host's [`Input`](crate::Input) gave an error.
    #[error("input \"{name}\" failed: {source}")]
    #[non_exhaustive]
    Input {
        /// The input's name.
        name: String,
        /// The error that it gave.
        source: ArrowError,
    },
    /// The threads could not be started.
    #[error("cannot start threads: {reason}")]
    #[non_exhaustive]
    Threads {
        /// What the system answered.
        reason: String,
    },
    /// A host's aggregate, source or input panicked. If none did, it is a fault in sigla.
    #[error("the query panicked: {message}")]
    #[non_exhaustive]
    Panicked {
        /// What the panic said.
        message: String,
    },
    /// A host dropped a [`Task`](crate::Task) or a [`Sender`](crate::Sender) too early, or used
    /// one too late.
    #[error("{0}")]
    Misuse(&'static str),
    /// Arrow refused an array, or a host's reader or writer of batches failed.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
    /// A kernel refused its arguments, which is a fault in sigla. Only the message says more.
    #[error("{0}")]
    #[non_exhaustive]
    Kernel(String),
}

impl From<sigla_kernels::Error> for Error {
    #[cold]
    fn from(error: sigla_kernels::Error) -> Self {
        match error {
            sigla_kernels::Error::UnknownIsa(_) => Self::value(error.to_string()),
            _ => Self::Kernel(error.to_string()),
        }
    }
}

impl Error {
    /// What is wrong with the statement, if that is the cause.
    pub fn kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Query(error) => Some(error.kind()),
            Self::PreparedSet => Some(ErrorKind::Unsupported),
            _ => None,
        }
    }

    /// Where in the statement's text the cause is, if that is known.
    pub fn position(&self) -> Option<Position> {
        match self {
            Self::Query(error) => error.position(),
            _ => None,
        }
    }

    pub(crate) fn copying(path: &Path, source: io::Error) -> Self {
        Self::CopyTo { path: path.to_owned(), source }
    }

    pub(crate) fn panicked(panic: &(dyn Any + Send)) -> Self {
        Self::Panicked { message: panic_message(panic).to_owned() }
    }

    /// A name is unknown or taken, or types do not fit.
    pub(crate) fn bind(message: impl Into<String>) -> Self {
        sigla_planner::Error::new(ErrorKind::Bind, message).into()
    }

    /// A plan that was made elsewhere, or earlier, names something that has another shape here.
    pub(crate) fn not_as_planned(kind: &str, name: &str) -> Self {
        Self::bind(format!("{kind} \"{name}\" is not as the plan describes it"))
    }

    /// The input is past a stated limit.
    pub(crate) fn limit(message: impl Into<String>) -> Self {
        sigla_planner::Error::new(ErrorKind::Limit, message).into()
    }

    /// A value overflowed, or is otherwise not one that the statement can use.
    pub(crate) fn value(message: impl Into<String>) -> Self {
        sigla_planner::Error::new(ErrorKind::Value, message).into()
    }

    /// The plan asks for something that a checked plan never does.
    pub(crate) fn invalid_plan(message: impl Into<String>) -> Self {
        sigla_planner::Error::new(ErrorKind::InvalidPlan, message).into()
    }
}

pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

/// Why a file or a folder could not be loaded or scanned.
#[derive(Clone, Debug, thiserror::Error)]
pub struct LoadError {
    path: PathBuf,
    cause: String,
    csv_options: &'static [&'static str],
}

impl LoadError {
    pub(crate) fn new(path: &Path, cause: impl Display) -> Self {
        Self { path: path.to_owned(), cause: cause.to_string(), csv_options: &[] }
    }

    pub(crate) fn settled_by(self, csv_options: &'static [&'static str]) -> Self {
        Self { csv_options, ..self }
    }

    /// The fields of [`CsvOptions`](crate::CsvOptions) that may settle how the file is read.
    pub fn csv_options(&self) -> &[&str] {
        self.csv_options
    }

    /// The file at fault.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// The alternate form, `{:#}`, leaves out the options, for a host that has its own names for them.
impl Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot load {}: {}", self.path.display(), self.cause)?;
        if !self.csv_options.is_empty() && !f.alternate() {
            write!(f, "; set the CSV option `{}`", self.csv_options.join("` or `"))?;
        }
        Ok(())
    }
}
