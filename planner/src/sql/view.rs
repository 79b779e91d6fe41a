//! Binds `CREATE VIEW`, and puts a view's query in the place of its name.
//!
//! ```sql
//! CREATE [OR REPLACE] VIEW [IF NOT EXISTS] name [(column, ...)] AS query
//! ```
//!
//! A view keeps its text, which is bound again at each use. So it reads the tables, views and files
//! that are there then.

use std::iter;

use sqlparser::ast::{Ident, TableAlias, TableAliasColumnDef};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{IsOptional, Parser};

use super::binder::Binder;
use super::parser::Parsed;
use super::place::{Located, Place};
use super::scope::{Scope, is_named};
use super::tokens::Tokens;
use crate::builder::Relation;
use crate::{Error, IfExists, Position, Result, Statement, View, ViewQuery};

impl<'b> Binder<'b> {
    pub(super) fn create_view(
        &self,
        parser: &mut Parser,
        name: Ident,
        if_exists: IfExists,
    ) -> Result<Statement> {
        let columns =
            parser.parse_parenthesized_column_list(IsOptional::Optional, false).parsed()?;
        parser.expect_keyword_is(Keyword::AS).parsed()?;
        if self.statement.parameters > 0 {
            return Err(Error::bind("a view cannot have parameters"));
        }
        let text = from(self.statement.text, parser.peek_token_ref().span.place());
        // By itself, this text would be the statement and no query.
        if text.get(.."DESCRIBE".len()).is_some_and(|it| it.eq_ignore_ascii_case("DESCRIBE")) {
            return Err(Error::unsupported("a view of DESCRIBE without parentheses"));
        }
        let view = View {
            name: name.value.clone(),
            columns: columns.into_iter().map(|column| column.value).collect(),
            query: ViewQuery::Sql(text.to_owned()),
        };
        named(self.inside(&view, || self.last_query(parser))?, &view).at(&name)?;
        Ok(Statement::CreateView { view, if_exists })
    }

    /// The rows of the view with this name, if there is one.
    pub(super) fn view(&self, name: &Ident) -> Result<Option<Relation<'b>>> {
        if self.open_views.borrow().iter().any(|open| is_named(open, name)) {
            return Err(Error::bind(format!("view \"{}\" would read itself", name.value))).at(name);
        }
        let Some(view) = self.catalog.view(&name.value) else { return Ok(None) };
        let rows = self.inside(&view, || match &view.query {
            ViewQuery::Plan(plan) => self.plans.embed((**plan).clone()),
            ViewQuery::Sql(text) => {
                let tokens = Tokens::new(text)?;
                self.spend(tokens.len())?;
                tokens.parse(|parser| self.last_query(parser))
            }
        });
        // A place in the view's text is none in the statement's.
        let blame = |error: Error| {
            Error::new(error.kind(), format!("in view \"{}\": {error}", view.name)).at(name.place())
        };
        rows.and_then(|rows| named(rows, &view)).map(Some).map_err(blame)
    }

    fn inside<T>(&self, view: &View, bind: impl FnOnce() -> T) -> T {
        self.open_views.borrow_mut().push(view.name.clone());
        let bound = bind();
        self.open_views.borrow_mut().pop();
        bound
    }
}

/// The rows under the view's names, which do not repeat.
fn named<'b>(rows: Relation<'b>, view: &View) -> Result<Relation<'b>> {
    let column = |name: &String| TableAliasColumnDef { name: Ident::new(name), data_type: None };
    let columns = view.columns.iter().map(column).collect();
    let alias = TableAlias { explicit: true, name: Ident::new(&view.name), columns, at: None };
    let entries = Scope::of_result(rows.columns()).aliased(Some(&alias))?.entries;
    match iter::zip(&entries, rows.columns()).all(|(entry, column)| entry.name == column.name) {
        true => Ok(rows),
        false => rows.project(entries.into_iter().map(|entry| (entry.name, entry.value))),
    }
}

/// The text from this place on.
fn from(text: &str, place: Option<Position>) -> &str {
    let mut here = Position::START;
    let start = text.char_indices().find(|(offset, character)| {
        let after = here.after(&text[*offset..][..character.len_utf8()]);
        Some(std::mem::replace(&mut here, after)) == place
    });
    start.map_or("", |(offset, _)| &text[offset..])
}
