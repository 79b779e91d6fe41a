//! `LIKE` and `ILIKE`.
//!
//! A pattern is cut at each `%` into segments. The first must match at the start and the last at
//! the end; each one between is taken at its leftmost match, which never rules out a later one.
//! So nothing backtracks, and a segment without `_` is one substring search.

use arrow_array::{Array, ArrayRef, StringViewArray};
use arrow_schema::DataType::{Boolean, Utf8View};
use itertools::Itertools;
use memchr::memmem::Finder;
use sigla_kernels::{Mask, strings};

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use crate::call::Call;
use crate::call::strings::{are_equal, pieces, without_prefix, without_suffix};
use crate::types::format;
use crate::{Error, ErrorKind, Result};

pub(crate) const LIKE: Builtin =
    Builtin::new(&["like"], signature, |call| like(call, Case::Kept)).fallible_if(can_fail);

pub(crate) const ILIKE: Builtin =
    Builtin::new(&["ilike"], signature, |call| like(call, Case::Folded)).fallible_if(can_fail);

#[derive(Clone, Copy, PartialEq)]
enum Case {
    Kept,
    Folded,
}

impl Case {
    /// One character for one, so that `_` counts the same in both cases.
    fn apply(self, c: char) -> char {
        if self == Self::Kept { c } else { c.to_lowercase().next().unwrap_or(c) }
    }
}

fn signature(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Utf8View, Utf8View], &[Utf8View], Boolean)
}

/// Only an escape character can make a pattern wrong.
fn can_fail(args: &[Argument]) -> bool {
    args.get(2).is_some_and(|escape| {
        let literals = args[1].as_str().zip(escape.as_str());
        literals.is_none_or(|source| fault(source).is_some())
    })
}

/// What is wrong with a pattern, and the text at fault.
fn fault<'a>((source, escape): (&'a str, &'a str)) -> Option<(&'static str, &'a str)> {
    let Ok(escape) = escape.chars().at_most_one() else {
        return Some(("an escape must be one character", escape));
    };
    let escape = escape?;
    let is_unfinished = source.chars().rev().take_while(|c| *c == escape).count() % 2 == 1;
    is_unfinished.then_some(("a pattern ends with its escape", source))
}

fn like(call: &Call, case: Case) -> Result<ArrayRef> {
    let args = call.args;
    let (text, source, escape) =
        (args[0].texts(), args[1].texts(), args.get(2).map(Operand::texts));
    let source = |row| (source(row), escape.as_ref().map_or("", |escape| escape(row)));
    if let (Some(texts), Case::Kept) = (call.column_of_strings(), case)
        && fault(source(0)).is_none()
    {
        return Ok(call.mask(&Pattern::new(call, source(0), case)?.match_all(call, texts)));
    }
    let (mut compiled, mut folded) = (("", ""), String::new());
    let mut pattern = Pattern::new(call, compiled, case)?;
    call.try_booleans(|row| {
        let source = source(row);
        if !are_equal(source.0, compiled.0) || !are_equal(source.1, compiled.1) {
            if let Some((problem, text)) = fault(source) {
                let message = || format!("{problem}: {}", format::quoted_excerpt(text));
                return call.fail(row, || Error::new(ErrorKind::Value, message()));
            }
            compiled = source;
            pattern = Pattern::new(call, compiled, case)?;
        }
        Ok(match case {
            Case::Kept => pattern.matches(call, text(row)),
            Case::Folded => pattern.matches(call, fold(call, text(row), &mut folded)?),
        })
    })
}

/// The text in lower case, in the memory of `folded`.
fn fold<'a>(call: &Call, text: &str, folded: &'a mut String) -> Result<&'a str> {
    folded.clear();
    call.reserve_temporary(2 * text.len())?;
    if text.is_ascii() {
        folded.push_str(text);
        folded.make_ascii_lowercase();
        return Ok(folded);
    }
    for piece in pieces(text) {
        call.spend(piece.len())?;
        folded.extend(piece.chars().map(|c| Case::Folded.apply(c)));
    }
    Ok(folded)
}

struct Pattern {
    first: Segment,
    /// Each with a searcher for its head.
    middle: Vec<(Segment, Finder<'static>)>,
    /// None if the pattern has no `%`.
    last: Option<Segment>,
}

/// A stretch of a pattern without `%`.
#[derive(Default)]
struct Segment {
    /// The text before the first `_`.
    head: String,
    /// The text after each `_`.
    tails: Vec<String>,
    /// About how many characters it has.
    len: usize,
}

impl Pattern {
    /// The pattern has no [`fault`].
    fn new(call: &Call, (source, escape): (&str, &str), case: Case) -> Result<Self> {
        let wildcards = memchr::memchr2_iter(b'%', b'_', source.as_bytes()).count();
        call.reserve_temporary(4 * source.len() + 2 * wildcards * size_of::<(Segment, Finder)>())?;
        let (mut closed, mut open) = (Vec::new(), Segment::default());
        let (mut chars, escape) = (source.chars(), escape.chars().next());
        while let Some(c) = chars.next() {
            call.spend(1)?;
            open.len += 1;
            match c {
                _ if Some(c) == escape => open.push(case.apply(chars.next().unwrap_or(c))),
                '%' => closed.push(std::mem::take(&mut open)),
                '_' => open.tails.push(String::new()),
                _ => open.push(case.apply(c)),
            }
        }
        let mut closed = closed.into_iter();
        let Some(first) = closed.next() else {
            return Ok(Self { first: open, middle: Vec::new(), last: None });
        };
        let middle =
            closed.take_while(|_| call.spend(size_of::<Finder>()).is_ok()).map(|segment| {
                let finder = Finder::new(&segment.head).into_owned();
                (segment, finder)
            });
        Ok(Self { first, middle: middle.collect(), last: Some(open) })
    }

    fn matches(&self, call: &Call, text: &str) -> bool {
        let Some(rest) = self.first.strip_from_start(text) else { return false };
        let Some(last) = &self.last else { return rest.is_empty() };
        let rest = last.strip_from_end(rest).and_then(|rest| {
            self.middle
                .iter()
                .try_fold(rest, |rest, (segment, head)| segment.find(call, head, rest))
        });
        rest.is_some()
    }

    /// A kernel finds the strings that have the pattern's longest text between two `%`. Only those are
    /// matched one by one, and not even they if the pattern has no more.
    fn match_all(&self, call: &Call, texts: &StringViewArray) -> Mask {
        let heads = self.middle.iter().map(|(segment, _)| segment.head.as_bytes());
        let Some(longest) = heads.max_by_key(|head| head.len()) else {
            return (0..texts.len()).map(|row| self.matches(call, texts.value(row))).collect();
        };
        let mut matches = strings::contains(call.scratch().isa, texts, longest);
        let segments = self.middle.iter().map(|(segment, _)| segment).chain([&self.first]);
        let sizes = segments.chain(&self.last).map(|it| it.head.len() + it.tails.len());
        if sizes.sum::<usize>() > longest.len() {
            for row in matches.clone().rows() {
                matches.set(row, self.matches(call, texts.value(row)));
            }
        }
        matches
    }
}

impl Segment {
    fn push(&mut self, c: char) {
        self.tails.last_mut().unwrap_or(&mut self.head).push(c);
    }

    fn strip_from_start<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.tails.iter().try_fold(without_prefix(text, &self.head)?, |rest, tail| {
            without_prefix(rest.strip_prefix(|_: char| true)?, tail)
        })
    }

    fn strip_from_end<'a>(&self, text: &'a str) -> Option<&'a str> {
        let rest = self
            .tails
            .iter()
            .try_rfold(text, |rest, tail| without_suffix(rest, tail)?.strip_suffix(|_: char| true));
        without_suffix(rest?, &self.head)
    }

    /// What follows the leftmost match.
    fn find<'a>(&self, call: &Call, head: &Finder, mut text: &'a str) -> Option<&'a str> {
        loop {
            text = &text[head.find(text.as_bytes())?..];
            if let Some(rest) = self.strip_from_start(text) {
                return Some(rest);
            }
            // Each place in the text may cost the whole segment.
            call.spend(self.len).ok()?;
            text = text.strip_prefix(|_: char| true)?;
        }
    }
}
