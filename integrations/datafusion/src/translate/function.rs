//! Scalar functions that compute what DataFusion would, inside a sigla plan.

use std::cell::RefCell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{Result, exec_err};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use sigla::ErrorKind;
use sigla::planner::expr::Arithmetic;
use sigla::planner::function::{Argument, Function, Operand, ScalarFunction, Signature};
use sigla::planner::{self, Error};

use crate::types::lay_out;

type Body = dyn Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync;

/// A deterministic function of whatever arguments it is given. sigla tells functions apart by name.
pub(super) struct Closure {
    pub name: String,
    pub result: DataType,
    pub can_fail: bool,
    /// See [`ScalarFunction::as_arithmetic`].
    pub arithmetic: Option<Arithmetic>,
    /// Takes the arguments and the number of rows.
    pub body: Box<Body>,
}

impl ScalarFunction for Closure {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self, arguments: &[Argument]) -> planner::Result<Signature> {
        let parameters = arguments.iter().map(|argument| argument.data_type.clone());
        Ok(Signature::new(parameters.collect(), self.result.clone()))
    }

    fn can_fail(&self, _: &[Argument]) -> bool {
        self.can_fail
    }

    fn as_arithmetic(&self) -> Option<Arithmetic> {
        self.arithmetic
    }

    fn call(&self, arguments: &[Operand], rows: usize) -> planner::Result<ArrayRef> {
        let arrays = arguments.iter().map(|argument| argument.clone().into_array(rows));
        let arrays = arrays.collect::<planner::Result<Vec<_>>>()?;
        (self.body)(&arrays, rows)
            .and_then(|result| lay_out(&result, &self.result))
            .map_err(|error| Error::new(ErrorKind::Value, error.to_string()))
    }
}

impl fmt::Debug for Closure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// The expressions that one plan has DataFusion evaluate.
#[derive(Default)]
pub(super) struct Functions(RefCell<Vec<(PhysicalExprRef, SchemaRef, Function)>>);

impl Functions {
    /// `expr` as a function of the columns of `schema`.
    pub fn evaluating(
        &self,
        expr: PhysicalExprRef,
        schema: SchemaRef,
        result: DataType,
        arithmetic: Option<Arithmetic>,
    ) -> Function {
        let mut known = self.0.borrow_mut();
        let mut alike = known.iter().filter(|it| it.0.eq(&expr) && it.1 == schema);
        if let Some((.., function)) = alike.find(|it| it.2.as_arithmetic() == arithmetic) {
            return function.clone();
        }
        // Different expressions can print alike, so the number tells them apart in EXPLAIN.
        let name = format!("datafusion#{}[{}]", known.len() + 1, fmt_sql(expr.as_ref()));
        let key = (Arc::clone(&expr), Arc::clone(&schema));
        let body = move |arrays: &[ArrayRef], rows| {
            let columns = arrays.iter().zip(schema.fields());
            let columns = columns.map(|(array, field)| lay_out(array, field.data_type()));
            let columns = columns.collect::<Result<_>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            let batch = RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?;
            // Over a dictionary, a function meets values that no row has, and need not expect them.
            catch_unwind(AssertUnwindSafe(|| expr.evaluate(&batch)?.into_array(rows)))
                .unwrap_or_else(|_| exec_err!("{} panicked", fmt_sql(expr.as_ref())))
        };
        let function = Function::new(Closure {
            name,
            result,
            can_fail: true,
            arithmetic,
            body: Box::new(body),
        });
        known.push((key.0, key.1, function.clone()));
        function
    }
}
