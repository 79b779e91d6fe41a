//! From sigla's errors and panics to ADBC's statuses.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use adbc_core::error::{Error, Result, Status};
use sigla::ErrorKind;

use crate::options::FILE_ACCESS;

/// A message goes on as a C string, and Arrow aborts on a NUL in one.
pub fn error(status: Status, message: impl Display) -> Error {
    Error::with_message_and_status(message.to_string().replace('\0', "\\0"), status)
}

pub fn unsupported<T>(what: impl Display) -> Result<T> {
    Err(error(Status::NotImplemented, format!("sigla does not support {what}")))
}

pub fn convert(cause: impl Into<sigla::Error>) -> Error {
    use sigla::Error::*;
    let cause = cause.into();
    let status = match &cause {
        Query(error) => match error.kind() {
            ErrorKind::Syntax | ErrorKind::Bind | ErrorKind::Limit => Status::InvalidArguments,
            ErrorKind::Unsupported => Status::NotImplemented,
            ErrorKind::Value => Status::InvalidData,
            _ => Status::Internal,
        },
        FilesForbidden => {
            let message = format!("SQL may not name files unless the option {FILE_ACCESS} is true");
            return error(Status::Unauthorized, message);
        }
        PreparedSet => Status::NotImplemented,
        Constraint { .. } => Status::Integrity,
        Input { .. } | Arrow(_) => Status::InvalidData,
        Load(_) | CopyTo { .. } | Spill { .. } => Status::IO,
        Cancelled => Status::Cancelled,
        TimedOut(_) => Status::Timeout,
        Panicked { .. } | Kernel { .. } | Misuse(_) => Status::Internal,
        _ => Status::Unknown,
    };
    match cause.position() {
        Some(at) => error(status, format!("{cause} (line {}, column {})", at.line, at.column)),
        None => error(status, cause),
    }
}

/// Makes a panic fail one call. `adbc_ffi` would refuse every later call in the process, and a panic in
/// a stream would abort it.
pub fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(error(Status::Internal, format!("sigla panicked: {message}")))
    })
}
