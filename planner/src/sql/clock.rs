//! Binds `now()` and its like. Each becomes a literal of the time at which the statement started.

use std::time::UNIX_EPOCH;

use arrow_schema::DataType;

use super::block::Block;
use crate::expr::Expr;
use crate::types::{TIME, TIMESTAMP, zoned_timestamp_type};
use crate::{Result, Scalar, Value};

impl Block<'_, '_> {
    /// The value of the function with this name, if it reads the clock. Those that SQL has as keywords
    /// need no parentheses.
    pub(super) fn clock(&self, name: &str, has_parentheses: bool) -> Option<Result<Expr>> {
        let data_type = match (name.to_ascii_lowercase().as_str(), has_parentheses) {
            ("current_timestamp", _) | ("now" | "get_current_timestamp", true) => {
                zoned_timestamp_type()
            }
            ("current_date", _) | ("today", true) => DataType::Date32,
            ("localtimestamp", _) => TIMESTAMP,
            ("localtime", _) => TIME,
            _ => return None,
        };
        let micros =
            self.binder.catalog.now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        let now = Scalar::new(TIMESTAMP, Value::Integer(micros as i128));
        Some(now.and_then(|now| Expr::literal(now).cast(&data_type)))
    }
}
