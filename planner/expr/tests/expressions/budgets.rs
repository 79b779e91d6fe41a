//! Memory is asked for before it is taken, and long work can be stopped.

use std::cell::Cell;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryViewArray, StringViewArray};
use arrow_schema::DataType::*;
use sigla_expr::evaluation::{Budget, Evaluation, OnError};
use sigla_expr::expr::Expr;
use sigla_expr::{Error, ErrorKind, Result, Scalar, types};

use crate::support::*;

/// Grants some bytes and some checks. It refuses only the first check past those, as a cancellation
/// that is reset would.
struct Limited {
    bytes: Cell<usize>,
    checks: Cell<isize>,
}

impl Budget for Limited {
    fn reserve(&self, bytes: usize) -> Result<()> {
        let left = self.bytes.get().checked_sub(bytes);
        left.map(|left| self.bytes.set(left)).ok_or(Error::new(ErrorKind::Limit, "no memory"))
    }

    fn check(&self) -> Result<()> {
        match self.checks.replace(self.checks.get() - 1) {
            0 => Err(Error::new(ErrorKind::Limit, "stopped")),
            _ => Ok(()),
        }
    }
}

fn run(expr: &Expr, x: &ArrayRef, on_error: OnError, (bytes, checks): (usize, isize)) -> String {
    let budget = Limited { bytes: bytes.into(), checks: checks.into() };
    let result = Evaluation::new(on_error, &budget).evaluate(expr, &|_| Ok(x.clone()), x.len());
    result.map_or_else(|error| error.to_string(), |_| "done".to_owned())
}

fn rows_of(value: impl Into<Scalar>, rows: usize) -> ArrayRef {
    sigla_expr::function::Operand::Constant(value.into().to_array()).into_array(rows).unwrap()
}

#[test]
fn nothing_large_is_made_without_asking() {
    const BYTES: usize = 4 << 20;
    let (x, array) = (|| column(Utf8View), types::string_array_type());
    // Many rows share one string, so their own memory is small.
    let (long, items) = ("ab".repeat(50_000), format!("[{}]", "a,".repeat(50_000)));
    let (texts, lists) = (rows_of(long.as_str(), 500), rows_of(items.as_str(), 500));
    let blob: ArrayRef = Arc::new(BinaryViewArray::from_iter_values([vec![0; 100_000]]));
    let blobs = rows_of(Scalar::from_array(&blob, 0).unwrap(), 500);
    let constant = || lit(typed(&items, array.clone()));
    let cases = [
        (call("repeat", [x(), lit(600)]), &texts),
        (call("repeat", [lit("ab"), lit(30_000_000)]), &texts),
        (call("lpad", [lit("a"), lit(60_000_000), x()]), &texts),
        (call("rpad", [x(), lit(100_001), lit("a")]), &texts),
        (call("replace", [x(), lit("a"), x()]), &texts),
        (call("regexp_replace", [x(), lit("a"), x(), lit("g")]), &texts),
        (call("regexp_matches", [lit("a"), x()]), &texts),
        (call("concat", vec![x(); 500]), &texts),
        (call("concat_ws", [x(), lit("a"), lit("b")]), &texts),
        (x().concat(x()).unwrap(), &texts),
        (call("append_trailing_char_if_absent", [x(), lit("/")]), &texts),
        (call("hex", [x()]), &texts),
        (call("upper", [x()]), &texts),
        (call("reverse", [x()]), &texts),
        (lit("a").like(call("replace", [x(), lit("a"), lit("%")]), None).unwrap(), &texts),
        (call("array_value", vec![x(); 1000]), &texts),
        (call("array_slice", [constant(), lit(1), call("length", [x()])]), &texts),
        (Expr::case(vec![(x().is_null(), constant())], Some(constant())).unwrap(), &texts),
        (x().cast(&array).unwrap(), &lists),
        (call("array_value", [x()]).cast(&Utf8View).unwrap(), &texts),
        (column(types::BLOB).cast(&Utf8View).unwrap(), &blobs),
    ];
    for (number, (expr, x)) in cases.iter().enumerate() {
        for on_error in [OnError::Raise, OnError::Ignore] {
            let mut outcome = String::new();
            let taken =
                allocation_counter::measure(|| outcome = run(expr, x, on_error, (BYTES, -1)));
            assert_eq!(outcome, "no memory", "case {number}");
            assert!(taken.bytes_max < 2 * BYTES as u64, "case {number} took {}", taken.bytes_max);
        }
    }
}

/// Each of these would take from seconds to days if it ran to its end, or checked only between nodes.
#[test]
fn one_call_can_be_stopped() {
    let (x, array) = (|| column(Utf8View), types::string_array_type());
    let (long, accented) = ("a".repeat(2 << 20), "é".repeat(1 << 20));
    let many = rows_of(long.as_str(), 8192);
    let (one, other) = (rows_of(long.as_str(), 1), rows_of(accented.as_str(), 1));
    let items = format!("[{}]", "b,a,".repeat(100_000));
    let (text, list) = (rows_of(items.as_str(), 1), rows_of(typed(&items, array.clone()), 1));
    let patterns = (0..8192).map(|row| format!("a{{{row}}}"));
    let patterns: ArrayRef = Arc::new(StringViewArray::from_iter_values(patterns));
    let cases = [
        (call("length", [x()]), &many),
        (equal(x(), x()), &many),
        (x().like(lit("%b%"), None).unwrap(), &many),
        (call("regexp_matches", [x(), lit("b")]), &many),
        (call("regexp_matches", [lit("a"), x()]), &patterns),
        (call("regexp_replace", [x(), lit("a"), lit(""), lit("g")]), &one),
        (x().like(lit(format!("%{}b%", "a_".repeat(10_000))), None).unwrap(), &one),
        (x().ilike(lit("a"), None).unwrap(), &other),
        (call("trim", [x(), lit(format!("{}a", "b".repeat(1 << 20)))]), &one),
        (call("replace", [x(), lit("a"), lit("")]), &one),
        (call("split_part", [x(), lit("a"), lit(-1)]), &one),
        (call("substring_index", [x(), lit("a"), lit(i32::MAX)]), &one),
        (call("hex", [x()]), &one),
        (call("upper", [x()]), &other),
        (call("reverse", [x()]), &other),
        (x().cast(&array).unwrap(), &text),
        (column(array.clone()).cast(&Utf8View).unwrap(), &list),
        (call("array_sort", [column(array.clone())]), &list),
        (call("array_distinct", [column(array.clone())]), &list),
    ];
    for (number, (expr, x)) in cases.iter().enumerate() {
        for on_error in [OnError::Raise, OnError::Collect] {
            assert_eq!(run(expr, x, on_error, (usize::MAX, 4)), "stopped", "case {number}");
        }
    }
}

#[test]
fn work_that_is_done_in_pieces_gives_the_same_answers() {
    // Whether a sigma ends its word depends on both neighbours, wherever a piece ends.
    for shift in 0..14 {
        let text = format!("{}{}", "x".repeat(shift), "ΑΣ ΑΣ'Α ".repeat(6000));
        let lower =
            evaluate(&call("lower", [column(Utf8View)]), StringViewArray::from(vec![&*text]));
        assert!(lower.unwrap().as_string_view().value(0) == text.to_lowercase());
    }
    let items: Vec<_> = (0..50_000).map(|n| (n * 7919 % 30_011).to_string()).collect();
    let array_of =
        |items: &[String]| typed(&format!("[{}]", items.join(",")), types::string_array_type());
    let mut sorted = items.clone();
    sorted.sort();
    for (name, expected) in [("array_sort", &sorted[..]), ("array_distinct", &items[..30_011])] {
        let found = evaluate(
            &call(name, [column(types::string_array_type())]),
            array_of(&items).to_array(),
        );
        assert!(Scalar::from_array(&found.unwrap(), 0).unwrap() == array_of(expected), "{name}");
    }
}

#[test]
fn what_is_large_or_slow_is_not_folded() {
    let repeated = |times| call("repeat", [lit("ab"), lit(times)]);
    assert!(repeated(1000).fold().as_literal().is_some());
    let long = || lit("a".repeat(1 << 20));
    assert!(call("upper", [long()]).fold().as_literal().is_some());
    let slow = long().like(lit(format!("%{}b%", "a_".repeat(1000))), None).unwrap();
    assert!(slow.fold().as_literal().is_none());
    let taken = allocation_counter::measure(|| {
        assert!(call("length", [repeated(30_000_000)]).fold().as_literal().is_none());
    });
    assert!(taken.bytes_max < 100_000);
}
