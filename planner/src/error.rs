//! The error of planning and of evaluating an expression.

use arrow_schema::ArrowError;

/// A result whose error is the planner's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and where in the SQL text if that is known.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    position: Option<Position>,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text is not SQL.
    Syntax,
    /// A name is unknown or ambiguous, or types do not fit.
    Bind,
    /// Valid SQL that sigla does not run.
    Unsupported,
    /// The input is past a stated limit.
    Limit,
    /// A value overflowed, could not be cast, or is outside a function's domain.
    Value,
    /// A plan breaks a rule of the plan check.
    InvalidPlan,
}

/// A place in SQL text. Both numbers count from 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The character in that line.
    pub column: usize,
}

impl Error {
    /// An error with no position.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), position: None }
    }

    /// Places the error, unless a narrower place is already known.
    pub fn at(mut self, position: Option<Position>) -> Self {
        self.position = self.position.or(position);
        self
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Where in the SQL text the cause is.
    pub fn position(&self) -> Option<Position> {
        self.position
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::new(ErrorKind::Value, error.to_string())
    }
}
