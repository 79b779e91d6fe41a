//! Binds calls: of scalar functions, of aggregates, and of `UNNEST`.

use sqlparser::ast;

use super::arguments::{Call, exactly};
use super::block::{Block, Clause, Contents};
use super::naming;
use super::pending::Pending;
use super::subquery::array_query;
use crate::builder::AggregateCall;
use crate::expr::Expr;
use crate::function::AggregateFunction;
use crate::logical::WindowFunction;
use crate::special_form::SpecialForm;
use crate::{Error, Result, limits};

impl Block<'_, '_> {
    pub(super) fn function(&mut self, function: &ast::Function) -> Result<Expr> {
        if let Some(over) = &function.over {
            return self.window(function, over);
        }
        if let Some(query) = array_query(function) {
            return self.array_subquery(query);
        }
        let mut call = Call::new(function)?;
        if self.unhidden_form(&call) == Some(SpecialForm::Grouping) {
            call.check_plain()?;
            return self.grouping(call.arguments);
        }
        if let Some(aggregate) = self.aggregate_of(&mut call) {
            return self.aggregate(aggregate, call, function);
        }
        let (name, arguments) = (&call.name, self.exprs(call.arguments.iter().copied())?);
        let result = match call.form {
            Some(SpecialForm::Coalesce) => Expr::coalesce(arguments),
            Some(SpecialForm::IfNull) => Expr::coalesce(exactly::<_, 2>(name, arguments)?.into()),
            Some(SpecialForm::NullIf) => {
                exactly(name, arguments).and_then(|[a, b]| self.null_if(a, b))
            }
            Some(SpecialForm::If) => {
                let [condition, then, otherwise] = exactly(name, arguments)?;
                Expr::case(vec![(condition, then)], Some(otherwise))
            }
            Some(SpecialForm::StructPack) => {
                Expr::structure(call.labels.iter().copied().zip(arguments))
            }
            Some(SpecialForm::Unnest) => {
                exactly(name, arguments).and_then(|[array]| self.unnest(array))
            }
            Some(SpecialForm::DictMerge) => {
                Err(Error::bind("dict_merge reads metadata: write FROM table [_META_]"))
            }
            _ => self.apply(&call, arguments),
        }?;
        // An unknown name is the more useful error, so this comes last.
        call.check_plain().map(|()| result)
    }

    /// The call's special form, unless the catalog has a scalar function of its name.
    pub(super) fn unhidden_form(&self, call: &Call) -> Option<SpecialForm> {
        call.form.filter(|_| self.binder.catalog.function(&call.name).is_none())
    }

    /// The aggregate that `call` names. `approx_count_distinct` is made a count of distinct values.
    pub(super) fn aggregate_of(&self, call: &mut Call) -> Option<AggregateFunction> {
        if call.form == Some(SpecialForm::ApproxCountDistinct) {
            call.distinct = true;
            return Some(AggregateFunction::Count);
        }
        self.binder.catalog.aggregate(&call.name)
    }

    /// Calls the catalog's scalar function of this name.
    fn apply(&self, Call { name, form, .. }: &Call, mut arguments: Vec<Expr>) -> Result<Expr> {
        let catalog = self.binder.catalog;
        let function = catalog.function(name);
        if function.is_none()
            && arguments.is_empty()
            && let Some(now) = self.clock_function(name)
        {
            return now;
        }
        let function = function.ok_or_else(|| {
            if WindowFunction::named(name).is_some() {
                return Error::bind(format!("{name} is a window function: it needs OVER"));
            }
            let known = catalog
                .function_names()
                .into_iter()
                .chain(SpecialForm::unlisted_names().map(str::to_owned));
            Error::unknown_function(name, known)
        })?;
        if *form == Some(SpecialForm::Age) && function.is_builtin() && arguments.len() == 1 {
            arguments.splice(..0, self.clock_function("today").transpose()?);
        }
        Expr::call(function, arguments)
    }

    fn aggregate(
        &mut self,
        function: AggregateFunction,
        call: Call,
        written: &ast::Function,
    ) -> Result<Expr> {
        let clause = std::mem::replace(&mut self.clause, Clause::AggregateArgument);
        let call = self.aggregate_call(function, call)?;
        self.clause = clause;
        let name = naming::of_function(written);
        if let Some(result) = self.outer_aggregate(&name, &call)? {
            return Ok(result);
        }
        self.check_allowed(Contents { aggregate: true, ..Contents::default() })?;

        let is_shared = call.inputs().all(Expr::is_deterministic);
        if let Some((column, _)) = self.aggregates.iter().find(|(_, old)| is_shared && *old == call)
        {
            return Ok(Expr::column(column));
        }
        limits::COLUMNS.check(self.aggregates.len() + 1)?;
        let column = self.binder.plans.new_column(name, call.data_type.clone());
        let result = Expr::column(&column);
        self.aggregates.push((column, call));
        Ok(result)
    }

    pub(super) fn aggregate_call(
        &mut self,
        function: AggregateFunction,
        call: Call,
    ) -> Result<AggregateCall> {
        let mut arguments = self.exprs(call.arguments.iter().copied())?;
        let filter = call.filter.map(|filter| self.condition(filter)).transpose()?;
        let is_never_null = |it: &Expr| it.as_literal().is_some_and(|literal| !literal.is_null());
        if function == AggregateFunction::Count
            && !call.distinct
            && matches!(&arguments[..], [only] if is_never_null(only))
        {
            arguments.clear();
        }
        let mut bound = self.ordered_call(function, arguments, &call)?;
        if call.distinct {
            bound = bound.of_distinct()?;
        }
        filter.into_iter().try_fold(bound, AggregateCall::filter)
    }

    fn unnest(&mut self, array: Expr) -> Result<Expr> {
        self.check_allowed(Contents { unnest: true, ..Contents::default() })?;
        let (array, element) = self.binder.plans.element_of(array, "unnest")?;
        for node in &self.pending {
            match node {
                Pending::Unnest { array: same, element } if *same == array => {
                    return Ok(Expr::column(element));
                }
                Pending::Unnest { .. } => {
                    return Err(Error::unsupported("UNNEST of two arrays in one select list"));
                }
                Pending::Join(_) | Pending::Value { .. } => {}
            }
        }
        let result = Expr::column(&element);
        self.defer(Pending::Unnest { array, element })?;
        Ok(result)
    }
}
