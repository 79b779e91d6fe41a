//! Binds the files in `FROM`.
//!
//! ```sql
//! 'path'
//! { read_parquet | read_csv | read_arrow } ({ 'path' | ['path', ...] } [, option = value]...)
//! ```
//!
//! The catalog knows what the options mean.

use std::path::Path;
use std::sync::Arc;

use arrow_schema::{DataType, Schema};
use sqlparser::ast::{self, BinaryOperator, FunctionArg, FunctionArgExpr, Ident};

use super::binder::{Binder, Enclosing};
use super::data_type::data_type;
use super::from::Source;
use super::parser::{Parsed, expect_end};
use super::place::Located;
use super::scope::Scope;
use super::tokens::Tokens;
use crate::{Error, FileFormat, FileOption, Files, Result, Value, types};

/// Whether a name that no table has stands for files. In double quotes it must look like a path.
pub(super) fn is_path(name: &Ident) -> bool {
    name.quote_style == Some('\'') || name.value.contains(['.', '/'])
}

impl<'b> Binder<'b> {
    /// The table is named after the file, up to its first dot.
    pub(super) fn path(&self, path: &Ident) -> Result<Source<'b>> {
        let file = Path::new(&path.value).file_name().and_then(|name| name.to_str());
        let name = file.and_then(|name| name.split('.').next());
        self.scan_files(&Files::new([&path.value]), name).at(path)
    }

    pub(super) fn read_files(
        &self,
        function: &Ident,
        format: FileFormat,
        arguments: &[FunctionArg],
    ) -> Result<Source<'b>> {
        let no_path = || Error::bind(format!("{} takes a path or a list of paths", function.value));
        let [FunctionArg::Unnamed(FunctionArgExpr::Expr(paths)), options @ ..] = arguments else {
            return Err(no_path()).at(function);
        };
        let mut files = match self.file_option(paths).at(paths)? {
            FileOption::Text(path) => Files::new([path]),
            FileOption::List(paths) => Files::new(paths),
            FileOption::Columns(_) => return Err(no_path()).at(function),
        };
        for option in options {
            let (name, value) = named_argument(option).at(function)?;
            files = files.option(name, self.file_option(value).at(value).at(function)?);
        }
        self.scan_files(&files.format(format), Some(&function.value)).at(function)
    }

    fn scan_files(&self, files: &Files, name: Option<&str>) -> Result<Source<'b>> {
        let relation = self.plans.scan(self.catalog.files(files)?);
        let scope = Scope::of_table(name, relation.columns());
        Ok((relation, scope))
    }

    pub(super) fn file_option(&self, value: &ast::Expr) -> Result<FileOption> {
        Ok(match value {
            ast::Expr::Array(ast::Array { elem, named: _ }) => {
                FileOption::List(elem.iter().map(|item| self.text(item)).collect::<Result<_>>()?)
            }
            ast::Expr::Dictionary(pairs) => {
                let columns = pairs.iter().map(|ast::DictionaryField { key, value }| {
                    Ok(types::field(&key.value, type_named(&self.text(value)?).at(key)?))
                });
                FileOption::Columns(Arc::new(Schema::new(columns.collect::<Result<Vec<_>>>()?)))
            }
            single => FileOption::Text(self.text(single)?),
        })
    }

    /// A constant as text. A bare word is a string.
    fn text(&self, value: &ast::Expr) -> Result<String> {
        if let ast::Expr::Identifier(word) = value {
            return Ok(word.value.clone());
        }
        let folded = self.constant(value, "a path or an option", Enclosing::default())?.fold();
        let text = folded.as_literal().map(|it| it.cast(&DataType::Utf8View)).transpose()?;
        match text.as_ref().map(|text| text.value()) {
            Some(Value::String(text)) => Ok(text.to_string()),
            _ => Err(Error::bind("a path or an option must be a constant, and not NULL")).at(value),
        }
    }
}

/// To the parser, `name = value` is a comparison.
fn named_argument(argument: &FunctionArg) -> Result<(&str, &ast::Expr)> {
    let unnamed = || Error::bind("after the path, an argument is written name = value");
    match argument {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), operator: _ } => {
            Ok((&name.value, value))
        }
        FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq,
            right,
        })) => match &**left {
            ast::Expr::Identifier(name) => Ok((&name.value, right)),
            ast::Expr::Value(word) if word.value == ast::Value::Null => Ok(("null", right)),
            _ => Err(unnamed()),
        },
        _ => Err(unnamed()),
    }
}

fn type_named(text: &str) -> Result<DataType> {
    let parsed = Tokens::new(text).and_then(|tokens| {
        tokens.parse(|parser| {
            let written = parser.parse_data_type().parsed()?;
            expect_end(parser).and_then(|()| data_type(&written))
        })
    });
    // Its place is not one in the statement.
    parsed.map_err(|error| Error::new(error.kind(), error.to_string()))
}
