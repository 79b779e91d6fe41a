//! What the planner and the runtime rely on, apart from SQL's answers.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type};
use arrow_array::*;
use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit;
use itertools::Itertools;
use sigla_expr::evaluation::{Evaluation, OnError, Unlimited};
use sigla_expr::expr::{Arithmetic, Expr};
use sigla_expr::function::{AggregateFunction, Function, Operand};
use sigla_expr::limits::MAX_STRING_BYTES;
use sigla_expr::{ErrorKind, Result, Scalar, Value, types};

use crate::support::*;

#[test]
fn a_column_is_cast_only_when_a_literal_needs_it() {
    let day = lit(typed("1998-12-01", Date32));
    let days = lit(typed("90 days", Interval(arrow_schema::IntervalUnit::MonthDayNano)));
    let earlier = Expr::arithmetic(Arithmetic::Subtract, day, days).unwrap();
    let cases = [
        (less(column(Int8), lit(5_i64)), "x < 5"),
        (less(lit(5), column(UInt64)), "5 < x"),
        (less(column(Int8), lit(500)), "CAST(x AS INTEGER) < 500"),
        (less(column(Decimal128(15, 2)), lit(24)), "x < 24.00"),
        (less(column(Int32), lit(typed("2.0", Decimal128(2, 1)))), "x < 2"),
        (less(column(Int32), lit(2.5)), "CAST(x AS DOUBLE) < 2.5"),
        (less(column(Date32), lit("1995-3-15")), "x < DATE '1995-03-15'"),
        (less(column(Date32), earlier), "x < DATE '1998-09-02'"),
        (Expr::in_list(column(UInt8), vec![lit(1), lit("2")]).unwrap(), "x IN (1, 2)"),
        (add(column(Int8), lit(1)), "x + 1"),
        (add(lit(1), column(Decimal128(15, 2))), "1.00 + x"),
    ];
    for (expr, text) in cases {
        assert_eq!(show(&expr), text);
    }
}

#[test]
fn only_what_can_fail_says_so() {
    let (cast, text) = (|from, to| column(from).cast(&to).unwrap(), || column(Utf8View));
    let cases = [
        (cast(Int32, Int64), false),
        (cast(Int32, UInt64), true),
        (cast(Int64, Float32), false),
        (cast(Float64, Float32), true),
        (cast(Float32, Int64), true),
        (cast(Decimal128(15, 2), Decimal128(17, 4)), false),
        (cast(Decimal128(15, 2), Decimal128(14, 1)), true),
        (cast(Timestamp(TimeUnit::Microsecond, None), Date32), false),
        (cast(Date32, Utf8View), false),
        (cast(Utf8View, Date32).is_null(), true),
        (add(column(Int32), lit(1)), true),
        (add(cast(Int32, Int64), lit(1)), false),
        (add(column(Decimal128(15, 2)), lit(1)), false),
        (add(column(Float64), lit(1)), false),
        (text().like(text(), None).unwrap(), false),
        (text().like(lit("a!%"), Some(lit("!"))).unwrap(), false),
        (text().like(lit("a!"), Some(lit("!"))).unwrap(), true),
        (call("regexp_matches", [text(), lit("(a)")]), false),
        (call("regexp_matches", [text(), lit("(a")]), true),
        (call("substr", [text(), lit(1), column(Int32)]), false),
        (call("date_part", [lit("year"), column(Date32)]), false),
        (call("mod", [column(Int32), lit(7)]), false),
        (call("mod", [lit(7), column(Int32)]), true),
        (column(Int32).integer_divide(lit(-1)).unwrap(), true),
        (call("repeat", [text(), lit(2)]), true),
    ];
    for (expr, can_fail) in cases {
        assert_eq!(expr.can_fail(), can_fail, "{}", show(&expr));
    }
}

#[test]
fn an_argument_that_can_fail_sees_only_the_rows_that_reach_it() {
    let x = || column(Utf8View);
    let (number, is_bad) = (|| x().cast(&Int32).unwrap(), || equal(x(), lit("oops")));
    let rows = || StringViewArray::from(vec![Some("1"), Some("oops"), None, Some("7")]);
    let zero_if_bad = || Expr::case(vec![(is_bad(), lit(0))], None).unwrap();
    let never = (equal(x(), lit("absent")), lit("no").cast(&Int32).unwrap());
    let cases = [
        (Expr::case(vec![(is_bad(), lit(0))], Some(number())), "1, 0, NULL, 7"),
        (Expr::case(vec![(is_bad().logical_not().unwrap(), number())], None), "1, NULL, NULL, 7"),
        (
            Expr::case(vec![(is_bad(), lit(0)), (less(number(), lit(5)), lit(5))], Some(lit(9))),
            "5, 0, 9, 9",
        ),
        (Expr::case(vec![never], Some(lit(2))), "2, 2, 2, 2"),
        (Expr::coalesce(vec![zero_if_bad(), number(), lit(-1)]), "1, 0, -1, 7"),
        (Expr::or(vec![is_bad(), less(number(), lit(5))]), "true, true, NULL, false"),
        (
            Expr::and(vec![is_bad().logical_not().unwrap(), less(number(), lit(5))]),
            "true, false, NULL, false",
        ),
    ];
    for (expr, expected) in cases {
        let expr = expr.unwrap().fold();
        assert_eq!(literals(&evaluate(&expr, rows()).unwrap()), expected, "{}", show(&expr));
    }
    let reached = Expr::and(vec![is_bad(), less(number(), lit(5))]).unwrap();
    assert_eq!(
        evaluate(&reached, rows()).unwrap_err().to_string(),
        "cannot cast 'oops' to INTEGER"
    );
}

#[test]
fn a_value_under_a_null_raises_no_error() {
    let hidden = || Int32Array::new(vec![i32::MAX, 1].into(), Some(vec![false, true].into()));
    assert_eq!(literals(&evaluate(&add(column(Int32), lit(1)), hidden()).unwrap()), "NULL, 2");
    assert_eq!(
        literals(&evaluate(&column(Int32).cast(&Int8).unwrap(), hidden()).unwrap()),
        "NULL, 1"
    );
}

#[test]
fn folding_drops_what_constants_rule_out() {
    let (x, null) = (|| column(Boolean), || lit(Scalar::null(Null)));
    let cases = [
        (Expr::and(vec![x(), less(lit(1), lit(2))]), "x"),
        (Expr::and(vec![x(), less(lit(2), lit(1))]), "false"),
        (Expr::or(vec![x(), null(), lit(false)]), "x OR NULL"),
        (x().logical_not().and_then(Expr::logical_not), "x"),
        (Expr::case(vec![(null(), lit(1)), (lit(true), lit(2)), (x(), lit(3))], None), "2"),
        (
            Expr::case(vec![(x(), lit(1)), (lit(false), lit(2))], None),
            "CASE WHEN x THEN 1 ELSE NULL END",
        ),
        (Expr::coalesce(vec![null(), x(), lit(true), x()]), "coalesce(x, true)"),
        (Expr::coalesce(vec![null(), null()]), "NULL"),
        (Ok(add(lit(i32::MAX), add(lit(1), lit(1)))), "2147483647 + 2"),
        (Ok(less(call("random", []), lit(0.5))), "random() < 0.5"),
    ];
    for (expr, text) in cases {
        assert_eq!(show(&expr.unwrap().fold()), text);
    }
}

#[test]
fn parameters_take_a_type_and_are_not_rounded_in_comparisons() {
    let test = less(column(Int8), Expr::parameter(0));
    assert_eq!((show(&test).as_str(), &test.args[1].data_type), ("x < $1", &Int8));
    for (value, text) in [
        (Scalar::from(5_i64), "x < 5"),
        (Scalar::from("5"), "x < 5"),
        (Scalar::from(1.5), "CAST(x AS DOUBLE) < 1.5"),
        (Scalar::from(1000), "CAST(x AS INTEGER) < 1000"),
    ] {
        assert_eq!(show(&test.with_parameters(&[value]).unwrap()), text);
    }
    assert_eq!(test.with_parameters(&[]).unwrap_err().to_string(), "parameter $1 has no value");
}

#[test]
fn in_lists_of_every_length_agree() {
    let rows = || Float64Array::from(vec![Some(-0.0), Some(0.5), None, Some(-f64::NAN), Some(2.0)]);
    for (data_type, length) in
        [Float64, Float32, Utf8View].into_iter().cartesian_product([3, 20, 100_000])
    {
        let x = || column(Float64).cast(&data_type).unwrap();
        let values = (0..length).map(f64::from).chain([f64::NAN]);
        let mut list = values.map(|value| lit(value).cast(&data_type).unwrap()).collect_vec();
        let zero = data_type != Utf8View;
        let found = evaluate(&Expr::in_list(x(), list.clone()).unwrap(), rows()).unwrap();
        assert_eq!(literals(&found), format!("{zero}, false, NULL, true, true"));
        list.push(lit(Scalar::null(Null)));
        let found = evaluate(&Expr::in_list(x(), list).unwrap(), rows()).unwrap();
        assert_eq!(literals(&found.slice(1, 4)), "NULL, NULL, true, true");
    }
    let list = |length| Expr::in_list(column(Int32), (0..length).map(lit).collect()).unwrap();
    assert_eq!(show(&list(10)), "x IN (0, 1, 2, 3, 4, 5, 6, 7, ... 2 more)");
    assert_eq!(show(&list(10_000)), "x IN (... 10000 values)");
    let found = evaluate(&list(10_000), Int32Array::from(vec![9_999, 10_000])).unwrap();
    assert_eq!(literals(&found), "true, false");
}

/// Every string of up to `longest` of these characters.
fn words(alphabet: &'static str, longest: usize) -> impl Iterator<Item = String> {
    (0..=longest).flat_map(move |length| {
        (0..length).map(|_| alphabet.chars()).multi_cartesian_product().map(String::from_iter)
    })
}

#[test]
fn like_agrees_with_a_regular_expression() {
    // Long strings lie side by side in a buffer, so a needle may straddle two of them.
    let texts = words("aé", 4).flat_map(|word| [word.repeat(7), format!("{word:->13}"), word]);
    let texts = StringViewArray::from_iter_values(texts);
    let backwards = UInt32Array::from_iter_values((0..texts.len() as u32).rev());
    let backwards = arrow_select::take::take(&texts, &backwards, None).unwrap();
    for pattern in words("aé%_", 5) {
        let regex = format!("^{}$", pattern.replace('%', ".*").replace('_', "."));
        let regex = regex::Regex::new(&regex).unwrap();
        let like = || column(Utf8View).like(lit(pattern.as_str()), None).unwrap();
        for (expr, texts) in [
            (like(), &texts),
            (like(), backwards.as_string_view()),
            (column(Utf8View).ilike(lit(pattern.to_uppercase()), None).unwrap(), &texts),
        ] {
            let expected: BooleanArray =
                texts.iter().map(|text| Some(regex.is_match(text?))).collect();
            assert_eq!(
                evaluate(&expr, texts.clone()).unwrap().as_boolean(),
                &expected,
                "{}",
                show(&expr)
            );
        }
    }
}

#[test]
fn a_regular_expression_follows_its_pattern() {
    let with = |pattern| call("regexp_matches", [lit("a7"), pattern]);
    assert_eq!(with(lit("7")), with(lit("7")));

    let prepared = call("regexp_matches", [column(Utf8View), Expr::parameter(0)]);
    for (pattern, expected) in [("^a", "true, false"), ("^b", "false, true")] {
        let bound = prepared.with_parameters(&[pattern.into()]).unwrap();
        let found = evaluate(&bound, StringViewArray::from(vec!["ab", "ba"])).unwrap();
        assert_eq!(literals(&found), expected);
    }

    let patterns = StringViewArray::from_iter_values((0..200).map(|n| format!("a{}$", n % 100)));
    let found = evaluate(&with(column(Utf8View)), patterns).unwrap();
    assert_eq!(found.as_boolean().values().set_indices().collect_vec(), [7, 107]);
}

#[test]
fn long_substrings_share_their_source() {
    let texts = StringViewArray::from(vec!["a string that is long", "héllo wörld, héllo wörld"]);
    let parts = evaluate(&call("substr", [column(Utf8View), lit(3)]), texts.clone()).unwrap();
    assert_eq!(literals(&parts), "'string that is long', 'llo wörld, héllo wörld'");
    assert!(parts.as_string_view().data_buffers()[0].ptr_eq(&texts.data_buffers()[0]));
}

#[test]
fn strings_stop_growing_at_the_limit() {
    let (half, x) = (MAX_STRING_BYTES as i64 / 2, || column(Utf8View));
    let largest = || call("repeat", [x(), lit(half)]);
    let text = || StringViewArray::from(vec!["ab"]);
    assert_eq!(
        evaluate(&largest(), text()).unwrap().as_string_view().value(0).len(),
        MAX_STRING_BYTES
    );
    for expr in [
        call("repeat", [x(), lit(half + 1)]),
        call("repeat", [x(), lit(i64::MAX)]),
        call("lpad", [x(), lit(i64::MAX), x()]),
        call("concat", [largest(), x()]),
        call("replace", [x(), lit("b"), largest()]),
        call("regexp_replace", [x(), lit("b"), largest()]),
    ] {
        assert_eq!(evaluate(&expr, text()).unwrap_err().kind(), ErrorKind::Limit);
    }
}

#[test]
fn array_functions_run_on_codes() {
    let rows = [vec![Some(9)], vec![Some(2), None, Some(0), Some(2)], vec![]].map(Some);
    let codes = ListArray::from_iter_primitive::<Int32Type, _, _>(rows.into_iter().chain([None]));
    let cases: [(_, &[Scalar], _); _] = [
        ("array_length", &[], "4|0|"),
        ("cardinality", &[], "4|0|"),
        ("array_contains", &[0_i32.into()], "true|false|"),
        ("array_extract", &[(-2_i64).into()], "0||"),
        ("array_min", &[], "0||"),
        ("array_max", &[], "2||"),
        ("array_distinct", &[], "[2, 0]|[]|"),
        ("array_sort", &[], "[0, 2, 2, ]|[]|"),
        ("array_reverse", &[], "[2, 0, , 2]|[]|"),
        ("array_slice", &[3_i64.into(), 9_i64.into()], "[0, 2]|[]|"),
    ];
    for (name, constants, expected) in cases {
        let mut args = vec![Operand::Array(Arc::new(codes.slice(1, 3)))];
        args.extend(constants.iter().map(|value| Operand::Constant(value.to_array())));
        let function = Function::builtin(name).unwrap();
        assert!(function.runs_on_codes());
        let strings = constants
            .iter()
            .map(|it| if name == "array_contains" { lit("a") } else { lit(it.clone()) });
        let expr = call(
            name,
            [column(types::string_array_type())].into_iter().chain(strings).collect_vec(),
        );
        let result = Evaluation::new(OnError::Raise, &Unlimited).apply(&expr, &args, 3).unwrap();
        let result = result.into_array(3).unwrap();
        let text = |row| arrow_cast::display::array_value_to_string(&result, row).unwrap();
        assert_eq!((0..3).map(text).join("|"), expected, "{name}");
    }
}

#[test]
fn random_differs_in_each_row_and_call() {
    let draw = || evaluate(&call("RANDOM", []), NullArray::new(100)).unwrap();
    let values =
        [draw(), draw()].map(|array| array.as_primitive::<Float64Type>().values().to_vec());
    assert!(values.iter().flatten().all(|value| (0.0..1.0).contains(value)));
    assert!(values.iter().flatten().map(|value| value.to_bits()).all_unique());
    assert!(!call("random", []).is_null().is_deterministic());
}

#[test]
fn each_name_has_one_function() {
    assert_eq!(Function::builtin_names().duplicates().next(), None);
    assert_eq!(Function::builtin("SubString"), Function::builtin("substr"));
}

#[test]
fn expressions_are_equal_by_their_bits() {
    let distinct: HashSet<_> = [f64::NAN, f64::NAN, 0.0, -0.0].map(lit).into();
    assert_eq!(distinct.len(), 3);
}

#[test]
fn scalars_go_through_arrays_and_back() {
    let scalars = [
        (Scalar::from(true), "true"),
        (Scalar::from(u64::MAX), "18446744073709551615"),
        (Scalar::from(0.1_f32), "0.1"),
        (Scalar::from(f64::INFINITY), "DOUBLE 'inf'"),
        (Scalar::from("it's longer than a view"), "'it''s longer than a view'"),
        (typed("-1.5", Decimal128(4, 2)), "-1.50"),
        (
            typed("2020-1-2 3:04", Timestamp(TimeUnit::Second, None)),
            "TIMESTAMP_S '2020-01-02 03:04:00'",
        ),
        (typed("[a, NULL]", types::string_array_type()), "['a', NULL]"),
    ];
    for (scalar, text) in scalars {
        assert_eq!(Scalar::from_array(&scalar.to_array(), 0).unwrap(), scalar);
        let rows = [Scalar::null(Null), scalar.clone()];
        let array = Scalar::array_of(scalar.data_type(), &rows).unwrap();
        assert_eq!(literals(&array), format!("NULL, {text}"));
    }
    let encoded: DictionaryArray<Int32Type> = ["a", "b"].into_iter().collect();
    assert_eq!(Scalar::from_array(&encoded, 1).unwrap(), Scalar::from("b"));
    assert!(Scalar::new(Int8, Value::Integer(127)).is_ok());
    assert!(Scalar::new(Int8, Value::Integer(128)).is_err());
    assert!(Scalar::new(Date32, Value::Boolean(true)).is_err());
}

#[test]
fn an_exact_cast_loses_nothing() {
    let cases = [
        (Scalar::from(200), UInt8, Some("200")),
        (Scalar::from(200), Int8, None),
        (Scalar::from(2.0), Int8, Some("2")),
        (Scalar::from(-0.0), Int8, Some("0")),
        (Scalar::from(2.5), Int8, None),
        (Scalar::from(0.1), Float32, None),
        (Scalar::from(i64::MAX - 1), Float64, None),
        (Scalar::from(" 07"), Int64, Some("7")),
        (Scalar::from("7.5"), Int64, None),
        (Scalar::from("2020-1-2 00:00"), Date32, Some("DATE '2020-01-02'")),
        (Scalar::from("2020-1-2 10:00"), Date32, None),
    ];
    for (scalar, to, expected) in cases {
        let cast = scalar.cast_exact(&to).map(|cast| cast.to_string());
        assert_eq!(cast.as_deref(), expected, "{scalar} to {to}");
    }
}

#[test]
fn loaded_types_have_one_layout() {
    let dictionary = Dictionary(Box::new(Int8), Box::new(LargeUtf8));
    let cases = [
        (dictionary.clone(), Utf8View),
        (Decimal32(5, 2), Decimal128(5, 2)),
        (Decimal64(5, -2), Decimal128(7, 0)),
        (Decimal128(38, -2), Decimal256(40, 0)),
        (Decimal256(9, 2), Decimal128(9, 2)),
        (Date64, Date32),
        (LargeBinary, types::BLOB),
        (FixedSizeBinary(0), types::BLOB),
        (Time32(TimeUnit::Second), Time64(TimeUnit::Microsecond)),
        (Interval(arrow_schema::IntervalUnit::YearMonth), types::INTERVAL),
        (DataType::new_fixed_size_list(Date64, 2, false), DataType::new_list(Date32, true)),
        (Float16, Float32),
        (DataType::new_large_list(dictionary, false), types::string_array_type()),
        (DataType::new_list(Int32, true), DataType::new_list(Int32, true)),
    ];
    for (loaded, normal) in cases {
        assert_eq!(types::normalize(&loaded), normal);
        assert_eq!(types::cast(&new_null_array(&loaded, 2), &normal).unwrap().data_type(), &normal);
    }
}

#[test]
fn a_null_among_a_dictionarys_values_stays_null() -> Result<()> {
    let values = StringArray::from(vec![Some("a"), None]);
    let keyed: ArrayRef =
        Arc::new(DictionaryArray::new(Int8Array::from(vec![1, 0]), Arc::new(values)));
    let expected = StringViewArray::from(vec![None, Some("a")]);
    assert_eq!(types::cast(&keyed, &Utf8View)?.as_string_view(), &expected);

    let item = Arc::new(arrow_schema::Field::new_list_field(keyed.data_type().clone(), true));
    let pairs: ArrayRef = Arc::new(FixedSizeListArray::try_new(item.clone(), 2, keyed, None)?);
    let layouts = [List, LargeList, ListView, LargeListView, |item| FixedSizeList(item, 2)];
    for layout in layouts.map(|layout| layout(item.clone())) {
        let lists = types::cast(&arrow_cast::cast(&pairs, &layout)?, &types::normalize(&layout))?;
        assert_eq!(lists.as_list::<i32>().value(0).as_string_view(), &expected, "{layout}");
    }
    Ok(())
}

#[test]
fn aggregates_have_their_types() {
    use AggregateFunction::{Avg, Count, Max, Sum};
    let cases = [
        (Sum, Int8, Some((Int8, Int64))),
        (Sum, Boolean, Some((UInt8, Int64))),
        (Sum, Float32, Some((Float64, Float64))),
        (Sum, Decimal128(15, 2), Some((Decimal128(15, 2), Decimal128(38, 2)))),
        (Sum, Utf8View, None),
        (Avg, Decimal128(15, 2), Some((Decimal128(15, 2), Float64))),
        (Max, Date32, Some((Date32, Date32))),
        (Max, Binary, None),
        (Count, Binary, Some((Binary, Int64))),
    ];
    for (function, argument, expected) in cases {
        let signature = function.signature(&[argument]).ok();
        assert_eq!(signature.map(|it| (it.parameters[0].clone(), it.result)), expected);
    }
}
