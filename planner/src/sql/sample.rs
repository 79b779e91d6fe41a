//! Reads and binds `USING SAMPLE` and `TABLESAMPLE`.
//!
//! ```sql
//! size [(method [, seed])] | [method] (size) [REPEATABLE (seed)]
//! size: number [% | PERCENT | ROWS]
//! ```
//!
//! Whatever the method, every row has the same chance, independently of its neighbours. Rows
//! arrive in no fixed order, so with a seed a row's draw is a hash of the seed and its values.

use arrow_schema::DataType;
use sqlparser::ast::{self, Select, TableSampleKind};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::arguments::Call;
use super::binder::{Binder, Enclosing};
use super::place::Located;
use super::syntax::refuse;
use crate::builder::{Relation, WindowCall};
use crate::expr::{Comparison, Expr};
use crate::function::Function;
use crate::logical::{Limit, SortKey, WindowFunction};
use crate::{Column, Error, ErrorKind, Result, Value, types};

/// The names of the calls that carry a sample through the parser.
const ROWS: &str = "sample of rows";
const PERCENT: &str = "sample in percent";

#[derive(Clone, Copy)]
pub(super) struct Sample<'a> {
    size: &'a ast::Expr,
    is_percent: bool,
    seed: Option<&'a ast::Expr>,
}

struct Reader<'a>(&'a [TokenWithSpan]);

impl Reader<'_> {
    /// Takes the next token if it is spelled as one of these.
    fn take(&mut self, spellings: &[&'static str]) -> Option<&'static str> {
        let text = self.0.first()?.token.to_string();
        let found = spellings.iter().find(|it| it.eq_ignore_ascii_case(&text))?;
        self.0 = &self.0[1..];
        Some(found)
    }

    fn number(&mut self) -> Option<Token> {
        let (number, rest) = self.0.split_first()?;
        matches!(number.token, Token::Number(..) | Token::Placeholder(_)).then(|| self.0 = rest)?;
        Some(number.token.clone())
    }

    /// The size, whether it is a percentage, the method, and the seed.
    fn sample(&mut self) -> Option<(Token, bool, Option<&'static str>, Option<Token>)> {
        const METHODS: &[&str] = &["reservoir", "bernoulli", "system"];
        let mut method = self.take(METHODS);
        let mut is_open = self.take(&["("]).is_some();
        let size = self.number()?;
        let is_percent = self.take(&["%", "PERCENT", "ROWS"]).is_some_and(|unit| unit != "ROWS");
        if !is_open && method.is_none() && self.take(&["("]).is_some() {
            (method, is_open) = (Some(self.take(METHODS)?), true);
        }
        let mut seed = None;
        if is_open {
            if self.take(&[","]).is_some() {
                seed = Some(self.number()?);
            }
            self.take(&[")"])?;
        }
        if seed.is_none() && self.take(&["REPEATABLE"]).is_some() {
            self.take(&["("])?;
            seed = Some(self.number()?);
            self.take(&[")"])?;
        }
        Some((size, is_percent, method, seed))
    }
}

/// The call that stands for the sample at the start of `tokens`, and how many of them that takes.
pub(super) fn read(tokens: &[TokenWithSpan]) -> Result<(Vec<Token>, usize)> {
    let mut reader = Reader(tokens);
    let Some((size, is_percent, method, seed)) = reader.sample() else {
        let message =
            "syntax error: expected a sample's size, such as 100 ROWS, 10% or 10% (bernoulli, 42)";
        return Err(Error::new(ErrorKind::Syntax, message));
    };
    refuse([(is_percent && method == Some("reservoir"), "a reservoir sample of a percentage")])?;
    let name = Token::make_word(if is_percent { PERCENT } else { ROWS }, Some('"'));
    let seed = seed.into_iter().flat_map(|seed| [Token::Comma, seed]);
    let call = [name, Token::LParen, size].into_iter().chain(seed).chain([Token::RParen]);
    Ok((call.collect(), tokens.len() - reader.0.len()))
}

impl<'a> Sample<'a> {
    fn of(call: &'a ast::Expr) -> Option<Self> {
        let ast::Expr::Function(call) = call else { return None };
        let call = Call::new(call).ok().filter(|call| [ROWS, PERCENT].contains(&&*call.name))?;
        let (size, seed) = (call.arguments.first()?, call.arguments.get(1).copied());
        Some(Self { size, is_percent: call.name == PERCENT, seed })
    }

    pub(super) fn of_select(select: &'a Select) -> Option<Self> {
        let [key] = &select.sort_by[..] else { return None };
        Self::of(&key.expr)
    }

    pub(super) fn of_table(clause: &'a TableSampleKind) -> Result<Self> {
        let (TableSampleKind::BeforeTableAlias(clause) | TableSampleKind::AfterTableAlias(clause)) =
            clause;
        let quantity = clause.quantity.as_ref();
        let sample = quantity.filter(|_| clause.seed.is_none() && clause.offset.is_none());
        let sample = sample.and_then(|quantity| Self::of(&quantity.value));
        sample.ok_or_else(|| Error::unsupported("this form of sample"))
    }
}

fn call(name: &str, arguments: Vec<Expr>) -> Result<Expr> {
    Expr::call(Function::builtin(name).ok_or_else(|| Error::unsupported(name))?, arguments)
}

/// A number from 0 to 1 for each row, which only the seed and the rows decide. Equal rows are
/// numbered, so that each has a draw of its own. Which of them gets which cannot be seen.
fn seeded_draw(rows: Relation, seed: Expr) -> Result<(Relation, Expr)> {
    let value = |column: &Column| match types::is_comparable(&column.data_type) {
        true => Ok(Expr::column(column)),
        false => Expr::column(column).cast(&DataType::Utf8View),
    };
    let values = [seed.cast(&DataType::Int64)].into_iter().chain(rows.columns().iter().map(value));
    let hash = call("hash", values.collect::<Result<_>>()?)?;
    let (rows, hash) = rows.materialize("hash", hash)?;
    let copy = WindowCall::new(WindowFunction::RowNumber, Vec::new())?;
    let rows = rows.window([("copy", copy.partition_by(Expr::column(&hash))?)])?;
    let copy = &rows.columns()[rows.columns().len() - 1];
    let draw = call("hash", vec![Expr::column(&hash), Expr::column(copy)])?;
    Ok((rows, draw.cast(&DataType::Float64)?.divide(Expr::literal(u64::MAX as f64))?))
}

impl<'b> Binder<'b> {
    pub(super) fn sample(&self, rows: Relation<'b>, sample: Sample) -> Result<Relation<'b>> {
        let size = self.constant(sample.size, "a sample's size", Enclosing::default())?;
        let (rows, random) = match sample.seed {
            Some(seed) => {
                seeded_draw(rows, self.constant(seed, "a sample's seed", Enclosing::default())?)?
            }
            None => (rows, call("random", Vec::new())?),
        };
        if !sample.is_percent {
            let (rows, draw) = rows.materialize("draw", random)?;
            return rows
                .sort(vec![SortKey::ascending(draw.id)])?
                .limit(Limit::new(Some(size), None));
        }
        let size = size.cast(&DataType::Float64)?.fold();
        if matches!(size.literal_value(), Some(Value::Float(size)) if *size > 100.0) {
            return Err(Error::bind("a sample cannot be more than 100%")).at(sample.size);
        }
        rows.filter(Expr::compare(Comparison::Less, random, size.divide(Expr::literal(100))?)?)
    }
}
