//! Reads and binds `USING SAMPLE` and `TABLESAMPLE`.
//!
//! ```sql
//! size [(method)] | method (size) | (size)    -- size: number [% | PERCENT | ROWS]
//! ```
//!
//! Whatever the method, every row has the same chance, independently of its neighbours.

use arrow_schema::DataType;
use sqlparser::ast::{self, Select, TableSampleKind};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::arguments::Call;
use super::binder::{Binder, Enclosing};
use super::place::Located;
use super::syntax::refuse;
use crate::builder::Relation;
use crate::expr::{Comparison, Expr};
use crate::function::Function;
use crate::logical::{Limit, SortKey};
use crate::{Error, ErrorKind, Result, Value};

/// The names of the calls that carry a sample through the parser.
const ROWS: &str = "sample of rows";
const PERCENT: &str = "sample in percent";

#[derive(Clone, Copy)]
pub(super) struct Sample<'a> {
    size: &'a ast::Expr,
    is_percent: bool,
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

    /// The size, whether it is a percentage, the method, and whether a seed follows.
    fn sample(&mut self) -> Option<(Token, bool, Option<&'static str>, bool)> {
        const METHODS: &[&str] = &["reservoir", "bernoulli", "system"];
        let mut method = self.take(METHODS);
        let mut is_open = self.take(&["("]).is_some();
        let (size, rest) = self.0.split_first()?;
        matches!(size.token, Token::Number(..) | Token::Placeholder(_)).then(|| self.0 = rest)?;
        let is_percent = self.take(&["%", "PERCENT", "ROWS"]).is_some_and(|unit| unit != "ROWS");
        if !is_open && method.is_none() && self.take(&["("]).is_some() {
            (method, is_open) = (Some(self.take(METHODS)?), true);
        }
        let mut has_seed = is_open && self.take(&[","]).is_some();
        if is_open && !has_seed {
            self.take(&[")"])?;
        }
        has_seed |= self.take(&["REPEATABLE"]).is_some();
        Some((size.token.clone(), is_percent, method, has_seed))
    }
}

/// The call that stands for the sample at the start of `tokens`, and how many of them that takes.
pub(super) fn read(tokens: &[TokenWithSpan]) -> Result<(Vec<Token>, usize)> {
    let mut reader = Reader(tokens);
    let Some((size, is_percent, method, has_seed)) = reader.sample() else {
        let message = "syntax error: expected a sample's size, such as 100 ROWS or 10%";
        return Err(Error::new(ErrorKind::Syntax, message));
    };
    refuse([
        (has_seed, "a sample with a seed"),
        (is_percent && method == Some("reservoir"), "a reservoir sample of a percentage"),
    ])?;
    let name = Token::make_word(if is_percent { PERCENT } else { ROWS }, Some('"'));
    Ok((vec![name, Token::LParen, size, Token::RParen], tokens.len() - reader.0.len()))
}

impl<'a> Sample<'a> {
    fn of(call: &'a ast::Expr) -> Option<Self> {
        let ast::Expr::Function(call) = call else { return None };
        let call = Call::new(call).ok().filter(|call| [ROWS, PERCENT].contains(&&*call.name))?;
        Some(Self { size: call.arguments.first()?, is_percent: call.name == PERCENT })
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

impl<'b> Binder<'b> {
    pub(super) fn sample(&self, rows: Relation<'b>, sample: Sample) -> Result<Relation<'b>> {
        let size = self.constant(sample.size, "a sample's size", Enclosing::default())?;
        let random = Function::builtin("random").ok_or_else(|| Error::unsupported("random"))?;
        let random = Expr::call(random, Vec::new())?;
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
