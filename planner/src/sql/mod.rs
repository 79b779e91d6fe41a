//! From SQL text to a [`Statement`].

mod script;

use arrow_schema::DataType;

pub use script::{Piece, is_complete, split};

use crate::{Catalog, Error, Result, Scalar, Statement};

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
pub fn bind(_text: &str, _catalog: &dyn Catalog) -> Result<Bound> {
    Err(Error::unsupported("SQL text"))
}

/// Like [`bind`], but each parameter becomes a literal of its value.
pub fn bind_with_values(
    _text: &str,
    _catalog: &dyn Catalog,
    _values: &[Scalar],
) -> Result<Statement> {
    Err(Error::unsupported("SQL text"))
}
