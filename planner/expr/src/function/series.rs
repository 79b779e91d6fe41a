//! `range` and `generate_series`.
//!
//! As functions they give arrays. Where such an array would only be unnested, as it is for a table
//! function, it is never made: `UNNEST` gets a struct of the arguments, and steps through a [`Series`].

use arrow_array::cast::AsArray;
use arrow_array::types::IntervalMonthDayNanoType;
use arrow_array::{Array, ArrayRef, Int64Array};
use arrow_buffer::IntervalMonthDayNano as Interval;
use arrow_schema::DataType::{self, Boolean, Int64, Struct, Timestamp};

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use super::temporal::moved;
use crate::call::Call;
use crate::call::lists::{arrays, offset};
use crate::call::output::is_valid;
use crate::expr::{Expr, Op};
use crate::types::calendar::{DAY, MICROSECOND};
use crate::types::{self, INTERVAL, TIMESTAMP, exact, list_type};
use crate::{Error, ErrorKind, Result};

/// The most elements of a series that is made as an array.
const MOST_ELEMENTS: usize = crate::limits::MAX_STRING_BYTES / size_of::<i64>();

const RANGE: Builtin =
    Builtin::new(&["range"], signature, |call| array(call, false)).fallible().about(
        "[start, ]stop[, step]",
        "Integers or timestamps up to `stop`. It is also a table function.",
    );
const GENERATE_SERIES: Builtin =
    Builtin::new(&["generate_series"], signature, |call| array(call, true))
        .fallible()
        .about("[start, ]stop[, step]", "The same, with `stop` included");

pub(super) const FUNCTIONS: &[Builtin] = &[RANGE, GENERATE_SERIES];

/// Integers, or timestamps in microseconds, at even steps.
#[derive(Clone, Debug)]
pub struct Series {
    next: i128,
    /// The first value that is left out.
    end: i128,
    months: i32,
    /// What is added after the months.
    step: i128,
}

impl Series {
    const EMPTY: Self = Self { next: 0, end: 0, months: 0, step: 0 };

    /// The struct that stands for an array under `UNNEST`, if that is a call of a series.
    pub fn of_call(array: &Expr) -> Option<Expr> {
        let Op::Call(function) = &array.op else { return None };
        let is_inclusive = function.is(&GENERATE_SERIES);
        let (zero, one) = (Expr::literal(0_i64), Expr::literal(1_i64));
        let [start, stop, step] =
            completed(&array.args, &zero, &one).filter(|_| is_inclusive || function.is(&RANGE))?;
        let fields = [
            ("start", start),
            ("stop", stop),
            ("step", step),
            ("inclusive", &Expr::literal(is_inclusive)),
        ];
        Expr::structure(fields.map(|(name, value)| (name, value.clone()))).ok()
    }

    /// The type of the values, if this is the type of such a struct.
    pub fn value_type(data_type: &DataType) -> Option<&DataType> {
        let Struct(fields) = data_type else { return None };
        let [start, stop, step, inclusive] = &fields[..] else { return None };
        let fits = match start.data_type() {
            Timestamp(arrow_schema::TimeUnit::Microsecond, _) => *step.data_type() == INTERVAL,
            other => *other == Int64 && *step.data_type() == Int64,
        };
        let is_named = inclusive.name() == "inclusive" && *inclusive.data_type() == Boolean;
        (fits && is_named && start.data_type() == stop.data_type()).then(|| start.data_type())
    }

    /// The series in one row of an array of such structs.
    pub fn of_row(structs: &dyn Array, row: usize) -> Result<Self> {
        let parts =
            structs.as_struct_opt().filter(|_| Self::value_type(structs.data_type()).is_some());
        let Some([start, stop, step, inclusive]) = parts.map(|it| it.columns()) else {
            return Err(Error::new(ErrorKind::InvalidPlan, "UNNEST needs an array"));
        };
        if structs.is_null(row) || [start, stop, step].iter().any(|part| part.is_null(row)) {
            return Ok(Self::EMPTY);
        }
        Self::new([(start, row), (stop, row), (step, row)], inclusive.as_boolean().value(row))
    }

    fn new(
        [start, stop, (steps, row)]: [(&ArrayRef, usize); 3],
        is_inclusive: bool,
    ) -> Result<Self> {
        let (months, step) = match steps.as_primitive_opt::<IntervalMonthDayNanoType>() {
            Some(intervals) => {
                let Interval { months, days, nanoseconds } = intervals.value(row);
                let parts = [months.into(), days.into(), nanoseconds];
                if parts.iter().any(|it| *it < 0) && parts.iter().any(|it| *it > 0) {
                    return Err(Error::new(
                        ErrorKind::Value,
                        "the parts of a series' step must have one sign",
                    ));
                }
                (months, (i128::from(days) * DAY + i128::from(nanoseconds)) / MICROSECOND)
            }
            None => (0, exact::value(steps, row)?),
        };
        let mut series = Self {
            next: exact::value(start.0, start.1)?,
            end: exact::value(stop.0, stop.1)?,
            months,
            step,
        };
        series.end += series.direction() * i128::from(is_inclusive);
        Ok(series)
    }

    fn direction(&self) -> i128 {
        (self.step + i128::from(self.months)).signum()
    }

    /// How many values are left; about how many, if the step has months.
    pub fn estimated_len(&self) -> u128 {
        let step = self.step + i128::from(self.months) * 30 * DAY / MICROSECOND;
        let distance = ((self.end - self.next) * self.direction()).max(0).unsigned_abs();
        distance.div_ceil(step.unsigned_abs().max(1))
    }

    /// Adds up to `most` of its next values to `out`.
    pub fn fill(&mut self, out: &mut Vec<i64>, most: usize) {
        if self.months == 0 {
            let count = self.estimated_len().min(most as u128) as i64;
            let (first, step) = (self.next as i64, self.step as i64);
            out.extend((0..count).map(|at| first.wrapping_add(at.wrapping_mul(step))));
            self.next += i128::from(count) * self.step;
            return;
        }
        for _ in 0..most {
            if self.estimated_len() == 0 {
                break;
            }
            out.push(self.next as i64);
            let later = moved(self.next * MICROSECOND, Interval::new(self.months, 0, 0), 1);
            self.next = later.map_or(self.end, |later| later / MICROSECOND + self.step);
        }
    }
}

/// The start, the stop and the step, where some are left out.
fn completed<'a, T>(given: &'a [T], zero: &'a T, one: &'a T) -> Option<[&'a T; 3]> {
    match given {
        [stop] => Some([zero, stop, one]),
        [start, stop] => Some([start, stop, one]),
        [start, stop, step] => Some([start, stop, step]),
        _ => None,
    }
}

fn signature(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Int64], &[Int64, Int64], list_type(Int64)).or_else(|| {
        let step = if args.get(2)?.as_str().is_some() { DataType::Utf8View } else { INTERVAL };
        let mut signature = takes(args, &[TIMESTAMP, TIMESTAMP, step], &[], list_type(TIMESTAMP))?;
        signature.parameters[2] = INTERVAL;
        if args.iter().any(|arg| matches!(arg.data_type, Timestamp(_, Some(_)))) {
            signature.parameters[..2].fill(types::zoned_timestamp_type());
            signature.result = list_type(types::zoned_timestamp_type());
        }
        Some(signature)
    })
}

fn array(call: &Call, is_inclusive: bool) -> Result<ArrayRef> {
    let [zero, one] =
        [0, 1].map(|it| Operand::Constant(std::sync::Arc::new(Int64Array::from(vec![it]))));
    let args = completed(call.args, &zero, &one).unwrap_or([&zero; 3]);
    let (nulls, mut values, mut ends) = (call.nulls(), Vec::new(), vec![0]);
    for row in 0..call.rows {
        match Series::new(args.map(|arg| (arg.values(), arg.index(row))), is_inclusive) {
            _ if !is_valid(&nulls, row) => {}
            Ok(mut series) if series.estimated_len() <= MOST_ELEMENTS as u128 => {
                let bytes = series.estimated_len() as usize * size_of::<i64>();
                // The list doubles as it grows.
                call.reserve(2 * bytes).and_then(|()| call.spend(bytes))?;
                series.fill(&mut values, usize::MAX);
            }
            Ok(_) => call.fail(row, || {
                Error::new(
                    ErrorKind::Limit,
                    format!("a series would pass the limit of {MOST_ELEMENTS} elements"),
                )
            })?,
            Err(error) => call.fail(row, || error)?,
        }
        ends.push(offset(values.len())?);
    }
    arrays(arrow_cast::cast(&Int64Array::from(values), args[0].data_type())?, ends, nulls)
}
