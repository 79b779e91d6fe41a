//! Binds `range(…)` and `generate_series(…)` in `FROM`, as an `UNNEST` of that call.

use sqlparser::ast::{FunctionArg, Ident, TableAlias};

use super::arguments::plain_arguments;
use super::binder::{Binder, Enclosing};
use super::block::{Block, Clause};
use super::expr::call_builtin;
use super::from::Source;
use super::scope::{Scope, is_named};
use crate::{Error, Result, Value};

pub(super) fn is_series(function: &Ident) -> bool {
    is_named("range", function) || is_named("generate_series", function)
}

impl<'b> Binder<'b> {
    pub(super) fn series(
        &self,
        function: &Ident,
        arguments: &[FunctionArg],
        alias: Option<&TableAlias>,
        enclosing: Enclosing,
    ) -> Result<Source<'b>> {
        let (name, no_columns) = (function.value.to_ascii_lowercase(), Scope::default());
        let mut block = Block::new(self, enclosing, &no_columns, Clause::Other("a table function"));
        let values = call_builtin(&name, block.exprs(plain_arguments(arguments)?)?)?;
        if values.args.get(2).is_some_and(|step| step.literal_value() == Some(&Value::Integer(0))) {
            return Err(Error::bind(format!("the step of {name} cannot be 0")));
        }
        let relation = block.attach_all(self.plans.one_row())?.unnest(values, name.as_str())?;
        let value = relation.column(&name)?;
        // An alias with no column list names the values as well.
        let relation =
            relation.project([(alias.map_or(&name, |it| &it.name.value).as_str(), value)])?;
        let scope = Scope::of_table(Some(&name), relation.columns());
        Ok((relation, scope))
    }
}
