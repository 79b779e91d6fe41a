//! Binds `now()` and its like. Each becomes a literal of the time at which the statement started.

use std::time::UNIX_EPOCH;

use arrow_schema::DataType;

use super::block::Block;
use crate::expr::Expr;
use crate::types::{TIME, TIMESTAMP, zoned_timestamp_type};
use crate::{Result, Scalar, Value};

impl Block<'_, '_> {
    /// The value of the function with this name, in lower case, if it reads the clock.
    pub(super) fn clock_function(&self, name: &str) -> Option<Result<Expr>> {
        self.clock_keyword(match name {
            "now" | "get_current_timestamp" => "current_timestamp",
            "today" => "current_date",
            other => other,
        })
    }

    /// The same for those that SQL has as keywords, which need no parentheses.
    pub(super) fn clock_keyword(&self, name: &str) -> Option<Result<Expr>> {
        let data_type = match name.to_ascii_lowercase().as_str() {
            "current_timestamp" => zoned_timestamp_type(),
            "current_date" => DataType::Date32,
            "localtimestamp" => TIMESTAMP,
            "localtime" => TIME,
            _ => return None,
        };
        let micros =
            self.binder.catalog.now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        let now = Scalar::new(TIMESTAMP, Value::Integer(micros as i128));
        Some(now.and_then(|now| Expr::literal(now).cast(&data_type)))
    }
}
