//! Finds where a script's statements start and end.
//!
//! Only quotes and comments matter for that. The parser's tokenizer would hold the whole script's
//! tokens at once, and give no byte offsets.

use std::borrow::Cow;

use itertools::Itertools;

use crate::Position;

/// One statement of a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StatementText<'a> {
    /// The text, from its first word up to its semicolon.
    pub text: &'a str,
    /// Where the text starts in the script. See [`Error::offset_by`](crate::Error::offset_by).
    pub start: Position,
}

/// The statements of a script, found one at a time. Empty ones are left out.
///
/// A quote or comment that never closes runs to the end of the script, and binding that last
/// piece reports it.
pub fn split(script: &str) -> impl Iterator<Item = StatementText<'_>> {
    let script = script.strip_prefix('\u{feff}').unwrap_or(script);
    let mut lexemes = lexemes(script);
    let (mut offset, mut position) = (0, Position::START);
    std::iter::from_fn(move || {
        let (start, _) = lexemes.find(|(_, lexeme)| *lexeme == Lexeme::Text)?;
        let semicolon = lexemes.find(|(_, lexeme)| *lexeme == Lexeme::Semicolon);
        let end = semicolon.map_or(script.len(), |(end, _)| end);
        position = position.after(&script[offset..start]);
        offset = start;
        Some(StatementText { text: script[start..end].trim_end(), start: position })
    })
}

/// Whether a prompt may run `text`: no statement in it still lacks its semicolon.
pub fn is_complete(text: &str) -> bool {
    let last = lexemes(text).filter(|(_, lexeme)| *lexeme != Lexeme::Blank).last();
    last.is_none_or(|(_, lexeme)| lexeme == Lexeme::Semicolon)
}

/// About how many tokens the parser would make, found with no memory.
pub(super) fn count_lexemes(text: &str) -> usize {
    lexemes(text).count()
}

/// The parser reads a `--` comment past a lone carriage return. Where that matters, such comments
/// become as many spaces.
pub(super) fn without_line_comments(text: &str) -> Cow<'_, str> {
    if !text.contains('\r') {
        return text.into();
    }
    let bounds = lexemes(text).map(|(start, _)| start).chain([text.len()]).tuple_windows();
    let lexemes = bounds.map(|(start, end)| match &text[start..end] {
        comment if comment.starts_with("--") => " ".repeat(comment.chars().count()).into(),
        other => Cow::Borrowed(other),
    });
    lexemes.collect::<String>().into()
}

#[derive(Clone, Copy, PartialEq)]
enum Lexeme {
    /// White space or a comment.
    Blank,
    Semicolon,
    Text,
}

/// Each lexeme of `text`, with its byte offset.
fn lexemes(text: &str) -> impl Iterator<Item = (usize, Lexeme)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let start = offset;
        let (lexeme, length) = first_lexeme(&text[start..])?;
        offset += length;
        Some((start, lexeme))
    })
}

fn first_lexeme(text: &str) -> Option<(Lexeme, usize)> {
    let first = text.chars().next()?;
    let up_to = |end: Option<usize>| end.unwrap_or(text.len());
    Some(match text.as_bytes() {
        [b';', ..] => (Lexeme::Semicolon, 1),
        [b'-', b'-', ..] => (Lexeme::Blank, up_to(text.find(['\n', '\r']))),
        [b'/', b'*', ..] => match comment_length(text.as_bytes()) {
            Some(length) => (Lexeme::Blank, length),
            None => (Lexeme::Text, text.len()),
        },
        // A doubled quote needs no care: it closes one string and opens the next.
        [b'\'' | b'"', ..] => (Lexeme::Text, up_to(text[1..].find(first).map(|end| end + 2))),
        [b'e' | b'E', b'\'', ..] => (Lexeme::Text, up_to(escaped_length(text.as_bytes()))),
        [b'$', ..] => (Lexeme::Text, dollar_length(text)),
        _ if first.is_whitespace() => (Lexeme::Blank, first.len_utf8()),
        _ if is_word(first) => (Lexeme::Text, up_to(text.find(|c| !is_word(c) && c != '$'))),
        _ => (Lexeme::Text, first.len_utf8()),
    })
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The length of a `/* comment */`, in which others may nest.
fn comment_length(text: &[u8]) -> Option<usize> {
    let (mut length, mut depth) = (2, 1_usize);
    while depth > 0 {
        (length, depth) = match text.get(length..length + 2)? {
            b"/*" => (length + 2, depth + 1),
            b"*/" => (length + 2, depth - 1),
            _ => (length + 1, depth),
        };
    }
    Some(length)
}

/// The length of an `E'string'`, in which a backslash escapes a quote.
fn escaped_length(text: &[u8]) -> Option<usize> {
    let mut length = 2;
    loop {
        match text.get(length..)? {
            [b'\\', ..] | [b'\'', b'\'', ..] => length += 2,
            [b'\'', ..] => return Some(length + 1),
            _ => length += 1,
        }
    }
}

/// The length of a `$tag$string$tag$`, or of a parameter such as `$1`.
fn dollar_length(text: &str) -> usize {
    let tag_end = text[1..].find(|c| !is_word(c)).map_or(text.len(), |end| end + 1);
    if !text[tag_end..].starts_with('$') {
        return tag_end;
    }
    let (quote, rest) = text.split_at(tag_end + 1);
    rest.find(quote).map_or(text.len(), |end| end + 2 * quote.len())
}
