//! Dates as text, against chrono's.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Date32Array};
use arrow_schema::DataType;
use chrono::NaiveDate;
use sigla_expr::types;

#[test]
fn every_day_of_a_calendar_cycle_has_its_text() {
    let days = -30_000..120_000;
    let dates: ArrayRef = Arc::new(Date32Array::from_iter_values(days.clone()));
    let texts = types::cast(&dates, &DataType::Utf8View).unwrap();
    for (day, text) in days.zip(texts.as_string_view()) {
        assert_eq!(text, Some(&*NaiveDate::from_epoch_days(day).unwrap().to_string()));
    }
}
