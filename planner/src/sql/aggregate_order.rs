//! Binds the order of an aggregate's rows: `ORDER BY` among its arguments, and `WITHIN GROUP`.

use arrow_schema::{DataType, SortOptions};
use sqlparser::ast::OrderByExpr;

use super::arguments::Call;
use super::block::Block;
use super::order::key_options;
use super::syntax::refuse;
use crate::builder::AggregateCall;
use crate::expr::Expr;
use crate::function::AggregateFunction;
use crate::special_form::SpecialForm;
use crate::{Error, Result};

impl Block<'_, '_> {
    /// The call of `function` on these bound arguments, in the order that `call` asks for.
    pub(super) fn ordered_call(
        &mut self,
        mut function: AggregateFunction,
        mut arguments: Vec<Expr>,
        call: &Call,
    ) -> Result<AggregateCall> {
        let mut keys = self.order_keys(call.order)?;
        let within = self.order_keys(call.within_group)?;
        match (call.form, &within[..], &arguments[..]) {
            (Some(SpecialForm::Percentile), [(value, order)], [fraction]) => {
                // A negative fraction counts from the greatest value, and so does a negative zero.
                let fraction = match order.descending {
                    true => fraction.clone().cast(&DataType::Float64)?.negate()?,
                    false => fraction.clone(),
                };
                arguments = vec![value.clone(), fraction];
            }
            (Some(SpecialForm::Percentile), ..) => {
                let form = "(fraction) WITHIN GROUP (ORDER BY value)";
                return Err(Error::bind(format!("write {}{form}", call.name)));
            }
            (Some(SpecialForm::Mode), [(value, order)], []) => {
                refuse([(order.descending, "mode with a descending order")])?;
                arguments = vec![value.clone()];
            }
            _ => keys.extend(within),
        }
        if call.distinct && !keys.iter().all(|(key, _)| follows_from(key, &arguments)) {
            return Err(Error::bind(
                "with DISTINCT, an aggregate's ORDER BY must read only its arguments",
            ));
        }
        let mut is_present = None;
        if let (AggregateFunction::AnyValue, [value], [_, ..]) =
            (&function, &arguments[..], &keys[..])
            && let Some(first) = self.binder.catalog.aggregate("first")
        {
            is_present = Some(self.binder.clone_to_recompute(value)?.is_null().logical_not()?);
            function = first;
        }
        let bound = AggregateCall::ordered(function, arguments, keys)?;
        is_present.into_iter().try_fold(bound, AggregateCall::filter)
    }

    fn order_keys(&mut self, written: &[OrderByExpr]) -> Result<Vec<(Expr, SortOptions)>> {
        written.iter().map(|key| Ok((self.expr(&key.expr)?, key_options(key)?))).collect()
    }
}

/// Whether equal `arguments` make `key` equal.
fn follows_from(key: &Expr, arguments: &[Expr]) -> bool {
    key.is_deterministic()
        && (arguments.contains(key)
            || key.as_column().is_none() && key.args.iter().all(|it| follows_from(it, arguments)))
}
