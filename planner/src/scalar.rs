//! Single values: literals, parameters and statistics.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::DataType;

/// One value of a known type.
#[derive(Clone, Debug, PartialEq)]
pub struct Scalar {
    data_type: DataType,
    value: Value,
}

/// What a [`Scalar`] holds, apart from its type.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// NULL.
    Null,
    /// A boolean.
    Boolean(bool),
    /// An integer, a decimal without its point, a date in days, or a timestamp in its unit.
    Integer(i128),
    /// A float of either width.
    Float(f64),
    /// A string.
    String(Arc<str>),
    /// A value of any other type, as an array of one row.
    Other(ArrayRef),
}

impl Scalar {
    /// NULL of the given type.
    pub fn null(data_type: DataType) -> Self {
        Self { data_type, value: Value::Null }
    }

    /// The value's type.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The value.
    pub fn value(&self) -> &Value {
        &self.value
    }
}
