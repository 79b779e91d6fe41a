//! What becomes of the rows that fail.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, DurationSecondArray, StringViewArray};
use arrow_schema::DataType::*;
use arrow_schema::TimeUnit;
use fastrand::Rng;
use itertools::Itertools;
use sigla_expr::evaluation::{Evaluation, Failures, OnError, Unlimited};
use sigla_expr::expr::Expr;
use sigla_expr::function::{Argument, Function, Operand, ScalarFunction, Signature};
use sigla_expr::{Error, ErrorKind, Result, Scalar, types};

use crate::support::*;

/// A host's function that gives its argument, or fails if some row is `7`. It counts its calls.
#[derive(Debug, Default)]
struct Unlucky(Arc<AtomicUsize>);

impl ScalarFunction for Unlucky {
    fn name(&self) -> &str {
        "unlucky"
    }

    fn signature(&self, _: &[Argument]) -> Result<Signature> {
        Ok(Signature::new(vec![Utf8View], Utf8View))
    }

    fn call(&self, arguments: &[Operand], rows: usize) -> Result<ArrayRef> {
        self.0.fetch_add(1, Relaxed);
        let texts = arguments[0].clone().into_array(rows)?;
        match texts.as_string_view().iter().contains(&Some("7")) {
            true => Err(Error::new(ErrorKind::Value, "seven")),
            false => Ok(texts),
        }
    }
}

fn run(on_error: OnError, expr: &Expr, x: &ArrayRef) -> Result<(ArrayRef, Failures)> {
    let mut evaluation = Evaluation::new(on_error, &Unlimited);
    let values = evaluation.evaluate(expr, &|_| Ok(x.clone()), x.len())?.into_array(x.len())?;
    Ok((values, evaluation.into_failures()))
}

/// Each row gets what it would get alone. Gives how many fail.
fn assert_rows_are_independent(expr: &Expr, x: &ArrayRef) -> usize {
    let (collected, failures) = run(OnError::Collect, expr, x).unwrap();
    let (ignored, unexplained) = run(OnError::Ignore, expr, x).unwrap();
    let mask = failures.mask(x.len());
    assert_eq!((&collected, &mask), (&ignored, &unexplained.mask(x.len())), "{}", show(expr));
    assert_eq!(run(OnError::Raise, expr, x).is_ok(), failures.is_empty(), "{}", show(expr));
    for row in 0..x.len() {
        let alone = run(OnError::Raise, expr, &x.slice(row, 1)).map(|(values, _)| values);
        let value = alone
            .as_ref()
            .map_or(Ok(Scalar::null(expr.data_type.clone())), |it| Scalar::from_array(it, 0));
        assert_eq!(
            (Scalar::from_array(&collected, row), mask.value(row), failures.error(row, &Unlimited)),
            (value, alone.is_err(), alone.err()),
            "row {row} of {}",
            show(expr)
        );
    }
    mask.count_set_bits()
}

const TEXTS: [&str; 12] = ["0", "1", "7", "-3", "127", "", "(", "a!", "[a]", "['a", "1e39", "true"];

fn text(random: &mut Rng, depth: usize) -> Expr {
    let (choice, below) =
        (if depth == 0 { random.usize(..3) } else { random.usize(..13) }, depth.max(1) - 1);
    let mut text = || text(random, below);
    let made = match choice {
        0 | 1 => Ok(column(Utf8View)),
        2 => Ok(lit(TEXTS[random.usize(..TEXTS.len())])),
        3 => Ok(call("concat", [text(), text()])),
        4 => Ok(call("lpad", [text(), lit(2), text()])),
        5 => Ok(call("regexp_replace", [text(), text(), lit("1")])),
        6 => Expr::call(Function::new(Unlucky::default()), vec![text()]),
        7 => Expr::coalesce(vec![text(), text()]),
        8 => text().cast(&types::string_array_type()).map(|array| call("array_max", [array])),
        9 => text().cast(&Float32).and_then(|float| float.cast(&Utf8View)),
        10 => Expr::case(
            vec![(text(), text())]
                .into_iter()
                .map(|(when, then)| (equal(when, lit("1")), then))
                .collect(),
            Some(text()),
        ),
        11 => condition(random, below).cast(&Utf8View),
        _ => {
            let (a, b) = (text().cast(&Int8).unwrap(), text().cast(&Int8).unwrap());
            if random.bool() { add(a, b) } else { a.modulo(b).unwrap() }.cast(&Utf8View)
        }
    };
    made.unwrap()
}

fn condition(random: &mut Rng, depth: usize) -> Expr {
    let (a, b) = (text(random, depth), text(random, depth));
    let made = match random.usize(..5) {
        0 => Expr::and(vec![less(a, lit("5")), b.cast(&Boolean).unwrap()]),
        1 => Expr::or(vec![a.is_null(), b.cast(&Boolean).unwrap()]),
        2 => a.like(b, Some(lit("!"))),
        3 => Expr::in_list(a, vec![lit("1"), b]),
        _ => Ok(a.is_null()),
    };
    made.unwrap()
}

#[test]
fn each_row_of_a_random_expression_gets_what_it_would_alone() {
    let x: ArrayRef =
        Arc::new(TEXTS.map(Some).into_iter().chain([None]).collect::<StringViewArray>());
    let mut random = Rng::with_seed(1);
    let failed = (0..600).map(|_| assert_rows_are_independent(&text(&mut random, 3), &x));
    assert!(failed.filter(|failed| (1..x.len()).contains(failed)).count() > 200);
}

#[test]
fn failures_keep_their_rows_when_long_values_are_taken_a_few_at_a_time() {
    let padded = |row| format!("{}{}", " ".repeat(700_000), if row % 3 == 0 { "x" } else { "1" });
    let x: ArrayRef = Arc::new(StringViewArray::from_iter_values((0..10).map(padded)));
    let number = column(Utf8View).cast(&Int8).unwrap();
    assert_eq!(assert_rows_are_independent(&number, &x), 4);
    assert!(run(OnError::Raise, &number, &x).unwrap_err().to_string().len() < 300);
}

#[test]
fn a_string_past_the_limit_and_a_duration_that_overflows_fail_their_own_rows() {
    let x: ArrayRef = Arc::new(StringViewArray::from(vec!["", "ab", ""]));
    assert_eq!(
        assert_rows_are_independent(&call("repeat", [column(Utf8View), lit(i64::MAX)]), &x),
        1
    );
    let x: ArrayRef = Arc::new(DurationSecondArray::from(vec![1, i64::MAX, -1]));
    let finer = column(Duration(TimeUnit::Second)).cast(&Duration(TimeUnit::Nanosecond)).unwrap();
    assert_eq!(assert_rows_are_independent(&finer, &x), 1);
}

#[test]
fn a_duration_is_an_interval_if_its_days_fit() {
    let seconds = [Some(90_061), Some(-1), None, Some(86_400 * 200_000), Some(i64::MAX)];
    let x: ArrayRef = Arc::new(DurationSecondArray::from(seconds.to_vec()));
    let interval = column(Duration(TimeUnit::Second)).cast(&types::INTERVAL).unwrap();
    assert_eq!(assert_rows_are_independent(&interval, &x), 1);
    let texts = types::cast(&types::cast(&x.slice(0, 4), &types::INTERVAL).unwrap(), &Utf8View);
    let expected = [Some("1 day 01:01:01"), Some("-00:00:01"), None, Some("200000 days")];
    assert_eq!(texts.unwrap().as_string_view().iter().collect_vec(), expected);
}

#[test]
fn only_a_hosts_own_failure_makes_it_run_again() {
    let calls = Arc::new(AtomicUsize::new(0));
    let host = Expr::call(Function::new(Unlucky(calls.clone())), vec![column(Utf8View)]).unwrap();
    let number = host.cast(&Int8).unwrap();
    // A failure among 64 rows is found in six halvings.
    for (first, failed, expected_calls) in [(100, 36, 1), (0, 1, 1 + 2 * 6)] {
        let texts = (first..first + 64).map(|number| number.to_string());
        let x: ArrayRef = Arc::new(StringViewArray::from_iter_values(texts));
        let (values, failures) = run(OnError::Collect, &number, &x).unwrap();
        let errors = (0..64).filter_map(|row| failures.error(row, &Unlimited));
        assert_eq!((errors.count(), values.null_count()), (failed, failed));
        assert_eq!(calls.swap(0, Relaxed), expected_calls);
    }
}

#[test]
fn a_failure_passes_up_through_nodes_that_are_applied_one_by_one() -> Result<()> {
    let x = [Operand::Array(Arc::new(StringViewArray::from(vec![Some("1"), Some("x"), None])))];
    let number = column(Utf8View).cast(&Int8)?;
    let mut evaluation = Evaluation::new(OnError::Collect, &Unlimited);
    let numbers = evaluation.apply(&number, &x, 3)?;
    let are_null = evaluation.apply(&number.is_null(), &[numbers], 3)?;
    assert_eq!(literals(are_null.values()), "false, NULL, true");
    let error = evaluation.into_failures().error(1, &Unlimited);
    assert_eq!(error.unwrap().to_string(), "cannot cast 'x' to TINYINT");
    Ok(())
}
