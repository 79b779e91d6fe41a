//! Scalar and aggregate functions.

mod aggregate;

use std::fmt::Debug;
use std::ops::Deref;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::DataType;

pub use aggregate::AggregateFunction;

use crate::Result;

/// A scalar function: its signature, its properties and its body.
pub trait ScalarFunction: Debug + Send + Sync {
    /// The name, in lower case.
    fn name(&self) -> &str;

    /// The types that arguments of these types are cast to, and the result's type.
    fn signature(&self, arguments: &[DataType]) -> Result<(Vec<DataType>, DataType)>;

    /// Whether equal arguments always give equal results.
    fn is_deterministic(&self) -> bool {
        true
    }

    /// Whether some argument makes [`call`](Self::call) return an error.
    fn can_fail(&self) -> bool {
        true
    }

    /// Computes `rows` results.
    fn call(&self, arguments: &[Operand], rows: usize) -> Result<ArrayRef>;
}

/// A shared [`ScalarFunction`]. Two are equal if their names are.
#[derive(Clone, Debug)]
pub struct Function(Arc<dyn ScalarFunction>);

impl Deref for Function {
    type Target = dyn ScalarFunction;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

/// The values of one argument.
#[derive(Clone, Debug)]
pub enum Operand {
    /// A value for each row.
    Array(ArrayRef),
    /// One value for all rows, as an array of one row.
    Constant(ArrayRef),
}
