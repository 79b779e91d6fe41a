//! From SQL text to a [`Statement`].
//!
//! The binder resolves names and types, and turns subqueries into joins. It does no optimizing:
//! tables are joined in their written order, and a scan lists all of its table's columns.

mod access;
mod aggregate_order;
mod arguments;
mod binder;
mod block;
mod call;
mod clock;
mod copy;
mod create;
mod data_type;
mod describe;
mod desugar;
mod dialect;
mod expr;
mod files;
mod filter;
mod from;
mod grouping;
mod grouping_sets;
mod insert;
mod items;
mod join;
mod keywords;
mod limit;
mod literal;
mod meta;
mod naming;
mod order;
mod over;
mod parameters;
mod parser;
mod pending;
mod place;
mod quantified;
mod query;
mod resolve;
mod row;
mod sample;
mod scope;
mod script;
mod select;
mod series;
mod set_operations;
mod shape;
mod sides;
mod statement;
mod subquery;
mod summarize;
mod syntax;
mod tokens;
mod values;
mod view;
mod window;
mod write;

use arrow_schema::DataType;

pub use script::{StatementText, is_complete, split};
pub use shape::shape;

use crate::builder::PlanBuilder;
use crate::{Catalog, Error, Result, Scalar, Statement};
use binder::Binder;
use tokens::Tokens;

/// A statement, and what is known of its parameters.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Bound {
    /// The statement.
    pub statement: Statement,
    /// One entry for each parameter: the type that its uses give it, or none if they give it no
    /// one type. The statement is good only for values that those types hold exactly; for any
    /// others, and whenever a type is missing, use [`bind_with_values`].
    pub parameters: Vec<Option<DataType>>,
}

/// Parses exactly one statement, and resolves its names and types.
///
/// A parameter is `$1`, or a `?`, which takes the number after the highest one before it.
pub fn bind(text: &str, catalog: &dyn Catalog) -> Result<Bound> {
    let tokens = Tokens::new(text)?;
    let count = tokens.parameters;
    let statement = bind_tokens(tokens, catalog, None)?;
    let parameters = parameters::infer(&statement, count);
    Ok(Bound { statement, parameters })
}

/// Like [`bind`], but each parameter becomes a literal of its value.
pub fn bind_with_values(text: &str, catalog: &dyn Catalog, values: &[Scalar]) -> Result<Statement> {
    let tokens = Tokens::new(text)?;
    let (wanted, given) = (tokens.parameters, values.len());
    if wanted != given {
        return Err(Error::bind(format!("the statement takes {wanted} parameters, not {given}")));
    }
    bind_tokens(tokens, catalog, Some(values))
}

fn bind_tokens(
    tokens: Tokens,
    catalog: &dyn Catalog,
    values: Option<&[Scalar]>,
) -> Result<Statement> {
    let plans = PlanBuilder::new();
    let binder = Binder::new(catalog, &plans, values, &tokens);
    tokens.parse(|parser| binder.statement(parser))
}
