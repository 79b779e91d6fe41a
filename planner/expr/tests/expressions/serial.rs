//! Values and expressions come back from serde exactly as they were, or not at all.

use std::sync::Arc;

use arrow_array::builder::{Float32Builder, ListBuilder, MapBuilder, StringBuilder};
use arrow_array::types::IntervalMonthDayNano;
use arrow_array::*;
use arrow_buffer::i256;
use arrow_schema::DataType::*;
use arrow_schema::{Field, TimeUnit, UnionFields, UnionMode};
use serde_json::json;
use sigla_expr::expr::Expr;
use sigla_expr::{Scalar, Value, types};

use crate::support::*;

#[track_caller]
fn assert_comes_back(expr: Expr) {
    let json = serde_json::to_string(&expr).unwrap();
    assert_eq!(serde_json::from_str::<Expr>(&json).unwrap(), expr, "{json}");
    let bytes = postcard::to_allocvec(&expr).unwrap();
    assert_eq!(postcard::from_bytes::<Expr>(&bytes).unwrap(), expr, "{json}");
}

#[test]
fn every_kind_of_value_is_exact() {
    let doubles = [
        f64::NAN,
        f64::from_bits(0xFFF8_0000_0000_0ABC),
        -0.0,
        f64::INFINITY,
        5e-324,
        0.9452706955539223,
    ];
    let singles = [f32::NAN, -0.0, 0.1, f32::MIN];
    let greatest = 10_i128.pow(38) - 1;
    let mut maps =
        MapBuilder::new(None, StringBuilder::new(), ListBuilder::new(Float32Builder::new()));
    for key in ["k", "another key, a long one"] {
        maps.keys().append_value(key);
        maps.values().append_value(singles.map(Some));
        maps.keys().append_value("none");
        maps.values().append_null();
        maps.append(true).unwrap();
        maps.append(true).unwrap();
    }
    let leaves: [ArrayRef; _] = [
        Arc::new(Float64Array::from(doubles.to_vec())),
        Arc::new(Float32Array::from(singles.to_vec())),
        Arc::new(BooleanArray::from(vec![Some(true), None, Some(false)])),
        Arc::new(UInt64Array::from(vec![0, u64::MAX])),
        Arc::new(Decimal128Array::from(vec![greatest, -greatest])),
        Arc::new(Decimal256Array::from(vec![
            i256::from(7),
            i256::from_i128(i128::MIN) * i256::from(1000),
        ])),
        Arc::new(Date32Array::from(vec![i32::MIN, 0])),
        Arc::new(TimestampNanosecondArray::from(vec![i64::MAX, -1]).with_timezone("Asia/Pune")),
        Arc::new(Time64MicrosecondArray::from(vec![1, 2])),
        Arc::new(DurationSecondArray::from(vec![i64::MIN, 2])),
        Arc::new(IntervalMonthDayNanoArray::from(vec![
            IntervalMonthDayNano::new(1, -30, 5),
            IntervalMonthDayNano::MAX,
        ])),
        Arc::new(StringViewArray::from(vec!["", "\0 \"é\" and more than a view holds"])),
        Arc::new(BinaryViewArray::from_iter_values([&b""[..], &[0xFF; 20]])),
        Arc::new(FixedSizeBinaryArray::try_from_iter([[1; 16], [2; 16]].into_iter()).unwrap()),
        Arc::new(NullArray::new(2)),
        Arc::new(maps.finish()),
    ];
    for leaf in leaves {
        let field =
            |array: &dyn Array| Arc::new(Field::new("a \"part\"", array.data_type().clone(), true));
        let nulls = (0..leaf.len()).map(|row| row != 1).collect();
        let structs: ArrayRef =
            Arc::new(StructArray::new([field(&leaf)].into(), vec![leaf.clone()], Some(nulls)));
        let lists = |array: &ArrayRef| -> ArrayRef {
            let offsets = arrow_buffer::OffsetBuffer::from_lengths([0, array.len()]);
            Arc::new(ListArray::new(field(array), offsets, array.clone(), None))
        };
        for array in [lists(&leaf), lists(&lists(&structs)), structs, leaf] {
            (0..array.len())
                .for_each(|row| assert_comes_back(lit(Scalar::from_array(&array, row).unwrap())));
            assert_comes_back(lit(Scalar::null(array.data_type().clone())));
        }
    }
    let members = UnionFields::try_new([3], [Field::new("a", Utf8, false)]).unwrap();
    assert_comes_back(column(Union(members, UnionMode::Dense)));
}

#[test]
fn a_value_takes_no_other_row_with_it() {
    let texts =
        StringViewArray::from(vec!["[a secret of some length]", "[a value of some length]"]);
    let lists = types::cast(&(Arc::new(texts) as _), &types::string_array_type()).unwrap();
    let json = serde_json::to_string(&Scalar::from_array(&lists, 1).unwrap()).unwrap();
    assert!(json.contains("a value") && !json.contains("secret"), "{json}");
}

#[test]
fn operators_sets_and_parameters_come_back() {
    let (text, number) = (|| column(Utf8View), || column(Int32));
    let moment = || column(Timestamp(TimeUnit::Second, None));
    let subtract =
        Expr::arithmetic(sigla_expr::expr::Arithmetic::Subtract, moment(), moment()).unwrap();
    for expr in [
        text().concat(text()).and_then(|it| it.like(lit("a"), None)),
        text().ilike(Expr::parameter(3), None),
        number()
            .negate()
            .and_then(|it| it.integer_divide(number()))
            .and_then(|it| it.divide(lit(2))),
        Expr::arithmetic(sigla_expr::expr::Arithmetic::Multiply, subtract, lit(2)),
        Ok(call("len", [column(types::string_array_type())])),
        Expr::in_list(number(), (0..9000).map(lit).chain([lit(Scalar::null(Null))]).collect()),
    ] {
        assert_comes_back(expr.unwrap());
    }
}

#[test]
fn a_value_that_does_not_fit_its_type_is_refused() {
    let head = json!({"name": "item", "nullable": true, "metadata": {}});
    let list = || json!([{"List": head}, "Int8"]);
    for (data_type, items) in [
        (json!(["Int8"]), json!([{"Integer": "128"}])),
        (json!(["Int8"]), json!([{"Integer": "1"}, {"Integer": "1"}])),
        (json!(["Int8"]), json!([{"String": "1"}])),
        (json!(["Float32"]), json!([{"Float": "0.1"}])),
        (json!([{"Decimal128": [2, 0]}]), json!([{"Integer": "100"}])),
        (json!([{"Decimal128": [2, 0]}]), json!([{"Bytes": vec![9; 16]}])),
        (json!([{"Decimal128": [0, 0]}]), json!([])),
        (json!([{"Decimal128": [5, -1]}]), json!([])),
        (json!([{"Time64": "Second"}]), json!([])),
        (json!(["Utf8"]), json!([])),
        (json!([{"Map": head}, "Int8"]), json!([])),
        (json!(["Uuid"]), json!([{"Bytes": [1, 2]}])),
        (list(), json!([{"Parts": 2}, {"Integer": "1"}])),
        (list(), json!([{"Parts": u64::MAX}])),
        (list(), json!([{"Parts": 1}, {"Integer": "300"}])),
    ] {
        let json = json!({"data_type": data_type, "items": items});
        assert!(serde_json::from_value::<Scalar>(json.clone()).is_err(), "{json}");
    }
    let sound = json!({"data_type": list(), "items": [{"Parts": 1}, {"Integer": "-128"}]});
    assert!(matches!(serde_json::from_value::<Scalar>(sound).unwrap().value(), Value::Other(_)));
}
