//! The aggregate functions that a host adds.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_schema::DataType;
use sigla_planner::function::{AggregateSignature, Signature};
use sigla_planner::{ErrorKind, types};

use super::{Accumulator, AggregateBody, GroupedRows, Groups};
use crate::error::panic_message;
use crate::exec::Field;
use crate::vector::{ColumnData, Vector};
use crate::{Error, Result};

/// An aggregate function for [`Database::register_aggregate`](crate::Database::register_aggregate).
///
/// It works wherever a built-in one does: with `GROUP BY`, `DISTINCT` and `FILTER`, on all threads,
/// and in partial and final phases. An error, a panic, or a column of the wrong type or length fails
/// that query alone.
#[derive(Clone)]
pub struct HostAggregate(Arc<Definition>);

struct Definition {
    name: String,
    signature: Signature,
    state: Vec<(String, DataType)>,
    make: Box<dyn Fn() -> Box<dyn Accumulator> + Send + Sync>,
}

impl HostAggregate {
    /// Arguments are cast to the `parameters`' types. `state` names the parts of a group's state, and
    /// `make` gives an accumulator with no groups.
    pub fn new<'a, A: Accumulator + 'static>(
        name: &str,
        parameters: impl IntoIterator<Item = DataType>,
        state: impl IntoIterator<Item = (&'a str, DataType)>,
        result: DataType,
        make: impl Fn() -> A + Send + Sync + 'static,
    ) -> Self {
        let parameters = parameters.into_iter().map(|given| types::normalize(&given)).collect();
        let state =
            state.into_iter().map(|(name, given)| (name.to_owned(), types::normalize(&given)));
        Self(Arc::new(Definition {
            name: name.to_ascii_lowercase(),
            signature: Signature::new(parameters, types::normalize(&result)),
            state: state.collect(),
            make: Box::new(move || Box::new(make())),
        }))
    }

    fn fault(&self, what: impl fmt::Display) -> Error {
        Error::value(format!("aggregate {} {what}", self.0.name))
    }

    fn call<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        match catch_unwind(AssertUnwindSafe(body)) {
            Ok(result) => result.map_err(|error| self.fault(format_args!("failed: {error}"))),
            Err(panic) => Err(self.fault(format_args!("panicked: {}", panic_message(&*panic)))),
        }
    }

    /// Holds a column to the signature, on which all that reads it relies.
    fn conform(
        &self,
        column: ColumnData,
        wanted: &DataType,
        groups: &Groups<'_>,
    ) -> Result<ColumnData> {
        let (array, rows) = (column.vector.to_array(groups.scratch)?, groups.ids.len());
        let (given, len) = (types::normalize(array.data_type()), array.len());
        if (&given, len) != (wanted, rows) {
            let (given, wanted) = (types::name(&given), types::name(wanted));
            return Err(self.fault(format_args!("gave {len} of {given}, not {rows} of {wanted}")));
        }
        Ok(ColumnData::own(Vector::Plain(types::cast(&array, wanted)?).decoded(groups.scratch)?))
    }
}

impl AggregateSignature for HostAggregate {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn signature(&self, arguments: &[DataType]) -> sigla_planner::Result<Signature> {
        let (name, wanted, given) =
            (&self.0.name, self.0.signature.parameters.len(), arguments.len());
        if wanted != given {
            let plural = if wanted == 1 { "" } else { "s" };
            let message = format!("{name} takes {wanted} argument{plural}, not {given}");
            return Err(sigla_planner::Error::new(ErrorKind::Bind, message));
        }
        Ok(self.0.signature.clone())
    }

    fn state(&self, _: &[DataType]) -> Vec<(String, DataType)> {
        self.0.state.clone()
    }
}

impl AggregateBody for HostAggregate {
    fn accumulator(&self, _: &[Field]) -> Result<Box<dyn Accumulator>> {
        let inner = self.call(|| Ok((self.0.make)()))?;
        Ok(Box::new(Checked { function: self.clone(), inner }))
    }
}

impl fmt::Debug for HostAggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.name)
    }
}

/// A host's accumulator, whose faults are named and whose columns are checked.
struct Checked {
    function: HostAggregate,
    inner: Box<dyn Accumulator>,
}

impl Accumulator for Checked {
    fn grow(&mut self, groups: usize) {
        self.inner.grow(groups);
    }

    fn update(&mut self, rows: &GroupedRows<'_>) -> Result<()> {
        self.function.call(|| self.inner.update(rows))
    }

    fn merge(&mut self, states: &GroupedRows<'_>) -> Result<()> {
        self.function.call(|| self.inner.merge(states))
    }

    fn states(&self, groups: &Groups<'_>) -> Result<Vec<ColumnData>> {
        let (function, wanted) = (&self.function, &self.function.0.state);
        let parts = function.call(|| self.inner.states(groups))?;
        if parts.len() != wanted.len() {
            let (given, wanted) = (parts.len(), wanted.len());
            return Err(function.fault(format_args!("gave a state of {given} parts, not {wanted}")));
        }
        parts
            .into_iter()
            .zip(wanted)
            .map(|(part, (_, wanted))| function.conform(part, wanted, groups))
            .collect()
    }

    fn finish(&self, groups: &Groups<'_>) -> Result<ColumnData> {
        let results = self.function.call(|| self.inner.finish(groups))?;
        self.function.conform(results, &self.function.0.signature.result, groups)
    }

    fn bytes(&self) -> usize {
        self.inner.bytes()
    }
}
