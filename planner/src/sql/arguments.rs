//! Takes a call's arguments out of sqlparser's tree.

use sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArgumentList, FunctionArguments,
};

use super::syntax::{refuse, simple_name};
use crate::special_form::SpecialForm;
use crate::{Error, Result};

/// A call, without the clauses that sigla lacks.
pub(super) struct Call<'a> {
    /// In lower case.
    pub(super) name: String,
    pub(super) form: Option<SpecialForm>,
    /// The names in `struct_pack(name := value, …)`, which no other call may have.
    pub(super) labels: Vec<&'a str>,
    /// A lone `*` is the same as none.
    pub(super) arguments: Vec<&'a ast::Expr>,
    pub(super) distinct: bool,
    pub(super) filter: Option<&'a ast::Expr>,
    /// The `ORDER BY` among the arguments.
    pub(super) order: &'a [ast::OrderByExpr],
    pub(super) within_group: &'a [ast::OrderByExpr],
}

impl<'a> Call<'a> {
    pub(super) fn is_ordered(&self) -> bool {
        !self.order.is_empty() || !self.within_group.is_empty()
    }

    /// Whether it has none of the clauses that only an aggregate takes.
    pub(super) fn is_plain(&self) -> bool {
        !self.distinct && self.filter.is_none() && !self.is_ordered()
    }

    pub(super) fn check_plain(&self) -> Result<()> {
        if self.is_plain() {
            return Ok(());
        }
        let name = &self.name;
        Err(Error::bind(format!(
            "{name} is not an aggregate: it takes no DISTINCT, FILTER or ORDER BY"
        )))
    }

    pub(super) fn new(function: &'a ast::Function) -> Result<Self> {
        let (call, nulls) = Self::before_over(function)?;
        refuse([
            (function.over.is_some(), "OVER in this place"),
            (nulls.is_some(), "IGNORE NULLS or RESPECT NULLS without OVER"),
        ])?;
        Ok(call)
    }

    /// All but its window, and what it says of NULLs.
    pub(super) fn before_over(
        function: &'a ast::Function,
    ) -> Result<(Self, Option<ast::NullTreatment>)> {
        let ast::Function {
            name,
            uses_odbc_syntax: _,
            parameters,
            args,
            within_group,
            filter,
            null_treatment,
            over: _,
        } = function;
        let name = simple_name(name)?.value.to_ascii_lowercase();
        refuse([(!matches!(parameters, FunctionArguments::None), "a second list of arguments")])?;
        let (nulls, mut order) = (*null_treatment, &[][..]);
        let (form, mut labels) = (SpecialForm::named(&name), Vec::new());
        let (arguments, distinct) = match args {
            FunctionArguments::None => (Vec::new(), false),
            FunctionArguments::Subquery(_) => {
                return Err(Error::unsupported(format!("{name} of a whole subquery")));
            }
            FunctionArguments::List(FunctionArgumentList {
                duplicate_treatment,
                args,
                clauses,
            }) => {
                for clause in clauses {
                    match clause {
                        FunctionArgumentClause::OrderBy(keys) => order = keys,
                        _ => return Err(Error::unsupported("this clause among arguments")),
                    }
                }
                let distinct = *duplicate_treatment == Some(DuplicateTreatment::Distinct);
                match &args[..] {
                    _ if form == Some(SpecialForm::StructPack) => {
                        let values;
                        (labels, values) = args.iter().map(labelled).collect::<Result<_>>()?;
                        (values, distinct)
                    }
                    [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] => (Vec::new(), distinct),
                    _ => (plain_arguments(args)?, distinct),
                }
            }
        };
        let filter = filter.as_deref();
        Ok((Self { name, form, labels, arguments, distinct, filter, order, within_group }, nulls))
    }
}

fn labelled(argument: &FunctionArg) -> Result<(&str, &ast::Expr)> {
    match argument {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
            Ok((&name.value, value))
        }
        _ => Err(Error::bind("an argument of struct_pack is written name := value")),
    }
}

pub(super) fn plain_arguments(arguments: &[FunctionArg]) -> Result<Vec<&ast::Expr>> {
    let plain = arguments.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        FunctionArg::Unnamed(_) => Err(Error::unsupported("* among arguments")),
        FunctionArg::Named { .. } | FunctionArg::ExprNamed { .. } => {
            Err(Error::unsupported("a named argument"))
        }
    });
    plain.collect()
}

/// The arguments of a function that takes exactly `N`.
pub(super) fn exactly<T, const N: usize>(name: &str, arguments: Vec<T>) -> Result<[T; N]> {
    arguments.try_into().map_err(|given: Vec<T>| {
        let plural = if N == 1 { "" } else { "s" };
        Error::bind(format!("{name} takes {N} argument{plural}, not {}", given.len()))
    })
}
