//! The scalar functions that a host adds.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::ArrayRef;
use arrow_schema::{ArrowError, DataType};
use itertools::Itertools;
use sigla_planner::function::{Argument, Operand, ScalarFunction, Signature};
use sigla_planner::{Error, ErrorKind, Result, types};

use crate::error::panic_message;

type Body = dyn Fn(&[ArrayRef], usize) -> Result<ArrayRef, ArrowError> + Send + Sync;

/// A scalar function for [`Database::register_function`](crate::Database::register_function).
///
/// Like a built-in one, it runs once for each value of an encoded column, and not for each row. So
/// it may see values that no row of the query has. An error or a panic fails a query only if one of
/// its rows has the value that caused it.
///
/// ```
/// use std::sync::Arc;
/// use arrow_array::{StringArray, cast::AsArray};
/// use arrow_schema::DataType::Utf8View;
/// use sigla::{Database, HostFunction};
///
/// let database = Database::new()?;
/// database.register_function(HostFunction::new("domain", [Utf8View], Utf8View, |args, _rows| {
///     let addresses = args[0].as_string_view().iter();
///     Ok(Arc::new(addresses.map(|a| Some(a?.split_once('@')?.1)).collect::<StringArray>()))
/// }))?;
/// let result = database.session().execute("SELECT domain('ada@example.org')")?;
/// assert_eq!(result.batches[0].column(0).as_string_view().value(0), "example.org");
/// # Ok::<(), sigla::Error>(())
/// ```
pub struct HostFunction {
    name: String,
    parameters: Vec<DataType>,
    result: DataType,
    is_deterministic: bool,
    body: Box<Body>,
}

impl HostFunction {
    /// A deterministic function. `body` gets an array for each parameter and the number of rows,
    /// and gives a result for each row, NULL rows included.
    ///
    /// Arguments are cast to the parameters' types, and strings arrive as `Utf8View`. The results
    /// may be in any of Arrow's layouts for their type.
    pub fn new(
        name: &str,
        parameters: impl IntoIterator<Item = DataType>,
        result: DataType,
        body: impl Fn(&[ArrayRef], usize) -> Result<ArrayRef, ArrowError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.to_ascii_lowercase(),
            parameters: parameters.into_iter().map(|given| types::normalize(&given)).collect(),
            result: types::normalize(&result),
            is_deterministic: true,
            body: Box::new(body),
        }
    }

    /// Says that equal arguments may give different results. Such a function runs for every row.
    pub fn volatile(self) -> Self {
        Self { is_deterministic: false, ..self }
    }

    fn fault(&self, what: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Value, format!("function {} {what}", self.name))
    }
}

impl ScalarFunction for HostFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self, _: &[Argument]) -> Result<Signature> {
        Ok(Signature::new(self.parameters.clone(), self.result.clone()))
    }

    fn is_deterministic(&self) -> bool {
        self.is_deterministic
    }

    fn call(&self, arguments: &[Operand], rows: usize) -> Result<ArrayRef> {
        let arrays: Vec<_> =
            arguments.iter().map(|arg| arg.clone().into_array(rows)).try_collect()?;
        let outcome = catch_unwind(AssertUnwindSafe(|| (self.body)(&arrays, rows)));
        let outcome = outcome
            .map_err(|panic| self.fault(format_args!("panicked: {}", panic_message(&*panic))))?;
        let results = outcome.map_err(|error| self.fault(format_args!("failed: {error}")))?;
        // The caller checks their number and type.
        types::cast(&results, &types::normalize(results.data_type()))
    }
}

impl fmt::Debug for HostFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
