//! Turns text into tokens, and runs the parser on a stack that is deep enough for them.

use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::desugar::desugar;
use super::dialect::Sigla;
use super::place::{Located, position};
use super::script;
use crate::{Error, ErrorKind, Position, Result, limits};

/// Enough for one level of nesting. Unoptimised, a join takes more than sqlparser's own guard
/// keeps free.
const LEVEL_STACK_BYTES: usize = if cfg!(debug_assertions) { 256 << 10 } else { 32 << 10 };
/// Enough for the parser and the binder at the limit of nesting, in a debug build.
const NESTING_STACK_BYTES: usize = 64 << 20;
/// Enough to drop one link of a chain, in a debug build.
const SYMBOL_STACK_BYTES: usize = 512;

/// The tokens of one statement.
pub(super) struct Tokens<'a> {
    pub(super) text: &'a str,
    tokens: Vec<TokenWithSpan>,
    /// How many tokens could each make the syntax tree one level deeper.
    symbols: usize,
    /// The highest number of a parameter.
    pub(super) parameters: usize,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a str) -> Result<Self> {
        limits::TEXT_BYTES.check(text.len())?;
        let text_read = script::without_line_comments(text);
        if text.len() > limits::TOKENS.get() {
            limits::TOKENS.check(script::count_lexemes(&text_read))?;
        }
        let mut tokens = Vec::with_capacity(text.len().min(256));
        Tokenizer::new(&Sigla, &text_read).tokenize_with_location_into_buf(&mut tokens).map_err(
            |error| Error::new(ErrorKind::Syntax, error.message).at(position(error.location)),
        )?;
        refuse_glued_words(&tokens)?;
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        let parameters = number_parameters(&mut tokens)?;
        let tokens = desugar(tokens)?;
        let symbols = tokens.iter().filter(|token| is_symbol(&token.token)).count();
        limits::SYMBOLS.check(symbols)?;
        Ok(Self { text, tokens, symbols, parameters })
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Token> {
        self.tokens.iter().map(|token| &token.token)
    }

    pub(super) fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Runs `read`, which must drop every syntax tree that it makes.
    ///
    /// sqlparser builds a chain such as `a OR b OR c` as a tree as deep as the chain is long, and
    /// drops it recursively, on its error paths too. Only the pages that are used take memory.
    pub(super) fn parse<T>(self, read: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
        let Self { text, tokens, symbols, .. } = self;
        let run = || {
            let parser = Parser::new(&Sigla).with_recursion_limit(limits::NESTING.get());
            read(&mut parser.with_tokens_with_locations(tokens))
        };
        let at_worst = symbols.saturating_mul(LEVEL_STACK_BYTES);
        let own_stack = NESTING_STACK_BYTES + symbols * SYMBOL_STACK_BYTES;
        let result = stacker::maybe_grow(at_worst, own_stack, run);
        // The end of the text is the one token that has no place of its own.
        result.map_err(|error| match error.kind() {
            ErrorKind::Syntax => error.at(Some(Position::START.after(text.trim_end()))),
            _ => error,
        })
    }
}

/// `0b101` or `10k` would be a number with an alias.
fn refuse_glued_words(tokens: &[TokenWithSpan]) -> Result<()> {
    tokens.windows(2).try_for_each(|pair| match (&pair[0].token, &pair[1].token) {
        (Token::Number(digits, _), Token::Word(word))
            if word.quote_style.is_none() && word.keyword == Keyword::NoKeyword =>
        {
            let message = format!("syntax error: {digits}{word} is neither a number nor a name");
            Err(Error::new(ErrorKind::Syntax, message)).at(&pair[0].span)
        }
        _ => Ok(()),
    })
}

fn is_symbol(token: &Token) -> bool {
    use Keyword::{FALSE, NULL, NoKeyword, TRUE};
    match token {
        Token::Word(word) => !matches!(word.keyword, NoKeyword | NULL | TRUE | FALSE),
        Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) => false,
        Token::Comma | Token::RParen | Token::RBracket => false,
        _ => true,
    }
}

/// Spells every parameter as `$n`, and returns the highest `n`.
fn number_parameters(tokens: &mut [TokenWithSpan]) -> Result<usize> {
    let mut highest = 0;
    for TokenWithSpan { token, span } in tokens {
        let Token::Placeholder(spelling) = token else { continue };
        let number = match spelling.as_str() {
            "?" => highest + 1,
            _ => parameter_number(spelling).at(span)?,
        };
        limits::PARAMETERS.check(number).at(span)?;
        *spelling = format!("${number}");
        highest = highest.max(number);
    }
    Ok(highest)
}

/// The `n` of `$n` or `?n`.
pub(super) fn parameter_number(spelling: &str) -> Result<usize> {
    match spelling.strip_prefix(['$', '?']).map(str::parse) {
        Some(Ok(number @ 1..)) => Ok(number),
        _ => Err(Error::new(
            ErrorKind::Syntax,
            format!("{spelling} is no parameter: write ?, or $1, $2 and so on"),
        )),
    }
}
