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
#[non_exhaustive]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The character in that line.
    pub column: usize,
}

impl Position {
    /// The place of this character in this line.
    pub fn new(line: usize, column: usize) -> Self {
        Self { line, column }
    }

    /// The first character of a text.
    pub const START: Self = Self { line: 1, column: 1 };

    /// The place that follows `text`, which starts here.
    pub fn after(self, text: &str) -> Self {
        text.chars().fold(self, |Self { line, column }, character| match character {
            '\n' => Self { line: line + 1, column: 1 },
            _ => Self { line, column: column + 1 },
        })
    }
}

impl Error {
    /// An error with no position.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), position: None }
    }

    /// Says that there is no `what` called `name`, and suggests the nearest of the `known` names.
    pub fn unknown_name<S: AsRef<str>>(
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Self {
        let hint =
            nearest(name, known).map(|near| format!("; did you mean \"{}\"?", near.as_ref()));
        Self::bind(format!("unknown {what} \"{name}\"{}", hint.unwrap_or_default()))
    }

    /// [`unknown_name`](Self::unknown_name) for a function. It may well be one that only other
    /// engines have, so nothing is suggested but for a single slip of the keys.
    pub fn unknown_function(name: &str, known: impl IntoIterator<Item = String>) -> Self {
        /// Functions of other engines that are one slip away from an unrelated one of ours.
        const LOOKALIKES: [&str; 16] = [
            "favg",
            "fmod",
            "fsum",
            "last_value",
            "lead",
            "list_mad",
            "list_mode",
            "list_sem",
            "mad",
            "map",
            "mid",
            "rank",
            "row",
            "sha1",
            "wavg",
            "uuidv7",
        ];
        let lower = name.to_ascii_lowercase();
        let is_slip = |known: &String| {
            known.len().abs_diff(lower.len()) <= 1
                && strsim::osa_distance(known, &lower) == 1
                && !LOOKALIKES.contains(&&*lower)
        };
        Self::unknown_name("function", name, known.into_iter().filter(is_slip))
    }

    /// A name is unknown or ambiguous, or types do not fit.
    pub fn bind(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Bind, message)
    }

    /// Says that `what` is not supported.
    pub fn unsupported(what: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, format!("{what} is not supported"))
    }

    /// Places the error, unless a narrower place is already known.
    pub fn at(mut self, position: Option<Position>) -> Self {
        self.position = self.position.or(position);
        self
    }

    /// Turns a place in one statement into a place in the script where it begins at `start`.
    pub fn offset_by(mut self, start: Position) -> Self {
        self.position = self.position.map(|Position { line, column }| match line {
            1 => Position { line: start.line, column: start.column + column - 1 },
            _ => Position { line: start.line + line - 1, column },
        });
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

/// The known name that is most like `name`, unless none is much like it.
fn nearest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    /// Comparing two names takes time in proportion to the product of their lengths.
    const COMPARED_CHARACTERS: usize = 64;

    let fold = |name: &str| -> String {
        name.chars().take(COMPARED_CHARACTERS).flat_map(char::to_lowercase).collect()
    };
    let name = fold(name);
    // One slip is half of a very short name.
    let least = if name.len() <= 2 { 0.5 } else { 0.6 };
    known
        .into_iter()
        .map(|known| (strsim::normalized_damerau_levenshtein(&name, &fold(known.as_ref())), known))
        .filter(|(similarity, _)| *similarity >= least)
        .min_by(|(a, _), (b, _)| b.total_cmp(a))
        .map(|(_, known)| known)
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::new(ErrorKind::Value, error.to_string())
    }
}

impl From<sigla_kernels::Error> for Error {
    fn from(error: sigla_kernels::Error) -> Self {
        Self::new(ErrorKind::InvalidPlan, error.to_string())
    }
}
