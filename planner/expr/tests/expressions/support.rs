//! Short ways to make expressions and to read their results.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_expr::evaluation::{Evaluation, OnError, Unlimited};
use sigla_expr::expr::{Arithmetic, Comparison, Expr};
use sigla_expr::function::Function;
use sigla_expr::{Column, ColumnId, Result, Scalar};

pub fn column(data_type: DataType) -> Expr {
    Expr::column(&Column::new(ColumnId(0), "x", data_type))
}

pub fn lit(value: impl Into<Scalar>) -> Expr {
    Expr::literal(value)
}

pub fn typed(text: &str, data_type: DataType) -> Scalar {
    Scalar::from(text).cast(&data_type).unwrap()
}

pub fn call(name: &str, args: impl Into<Vec<Expr>>) -> Expr {
    Expr::call(Function::builtin(name).unwrap(), args.into()).unwrap()
}

pub fn less(left: Expr, right: Expr) -> Expr {
    Expr::compare(Comparison::Less, left, right).unwrap()
}

pub fn equal(left: Expr, right: Expr) -> Expr {
    Expr::compare(Comparison::Equal, left, right).unwrap()
}

pub fn add(left: Expr, right: Expr) -> Expr {
    Expr::arithmetic(Arithmetic::Add, left, right).unwrap()
}

pub fn show(expr: &Expr) -> String {
    expr.display(&|_| "x".to_owned())
}

pub fn evaluate(expr: &Expr, x: impl Array + 'static) -> Result<ArrayRef> {
    let x: ArrayRef = Arc::new(x);
    let mut evaluation = Evaluation::new(OnError::Raise, &Unlimited);
    evaluation.evaluate(expr, &|_| Ok(Arc::clone(&x)), x.len())?.into_array(x.len())
}

pub fn literals(array: &ArrayRef) -> String {
    (0..array.len()).map(|row| Scalar::from_array(array, row).unwrap()).join(", ")
}
