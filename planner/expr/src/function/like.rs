//! `LIKE` and `ILIKE`.
//!
//! A pattern is cut at each `%` into segments. The first must match at the start and the last at
//! the end; each one between is taken at its leftmost match, which never rules out a later one.
//! So nothing backtracks, and a segment without `_` is one substring search.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, StringViewArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType::{Boolean, Utf8View};
use itertools::Itertools;
use memchr::memmem::Finder;

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use crate::call::Call;
use crate::call::strings::{Place, pieces};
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
        literals.is_none_or(|(pattern, escape)| fault(pattern, escape).is_some())
    })
}

/// What is wrong with a pattern, and the text at fault.
fn fault<'a>(source: &'a str, escape: &'a str) -> Option<(&'static str, &'a str)> {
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
    if let (Operand::Array(texts), Case::Kept) = (&args[0], case)
        && args[1..].iter().all(Operand::is_constant)
        && fault(source(0).0, source(0).1).is_none()
    {
        let matches = Pattern::new(call, source(0), case)?.match_all(call, texts.as_string_view());
        return Ok(Arc::new(BooleanArray::new(matches, call.nulls())));
    }
    let (mut compiled, mut folded) = (("", ""), String::new());
    let mut pattern = Pattern::new(call, compiled, case)?;
    call.try_booleans(|row| {
        if source(row) != compiled {
            if let Some((problem, text)) = fault(source(row).0, source(row).1) {
                let message = || format!("{problem}: {}", format::quoted_excerpt(text));
                return call.fail(row, || Error::new(ErrorKind::Value, message()));
            }
            compiled = source(row);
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

    fn match_all(&self, call: &Call, texts: &StringViewArray) -> BooleanBuffer {
        let longest =
            self.middle.iter().map(|(_, head)| head).max_by_key(|head| head.needle().len());
        let mut sieve = longest.map(|needle| Sieve::new(texts, needle));
        BooleanBuffer::collect_bool(texts.len(), |row| {
            sieve.as_mut().is_none_or(|sieve| sieve.may_contain(row))
                && self.matches(call, texts.value(row))
        })
    }
}

impl Segment {
    fn push(&mut self, c: char) {
        self.tails.last_mut().unwrap_or(&mut self.head).push(c);
    }

    fn strip_from_start<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.tails.iter().try_fold(text.strip_prefix(self.head.as_str())?, |rest, tail| {
            rest.strip_prefix(|_: char| true)?.strip_prefix(tail.as_str())
        })
    }

    fn strip_from_end<'a>(&self, text: &'a str) -> Option<&'a str> {
        let rest = self.tails.iter().try_rfold(text, |rest, tail| {
            rest.strip_suffix(tail.as_str())?.strip_suffix(|_: char| true)
        });
        rest?.strip_suffix(self.head.as_str())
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

/// Rules out strings that lack a needle. Strings that lie one after another in a buffer are
/// searched in one go, since a vector search of one short string is mostly setup.
struct Sieve<'a> {
    texts: &'a StringViewArray,
    needle: &'a Finder<'static>,
    /// The needle does not lie wholly within `clear` of this buffer.
    buffer: usize,
    clear: std::ops::Range<usize>,
    previous_end: usize,
}

impl<'a> Sieve<'a> {
    /// How far to search past a string's end, and so the most work that a wrong guess wastes.
    const LOOK_AHEAD: usize = 2048;
    /// Strings this close count as consecutive: Parquet puts lengths and short strings between.
    const GAP: usize = 64;

    fn new(texts: &'a StringViewArray, needle: &'a Finder<'static>) -> Self {
        Self { texts, needle, buffer: 0, clear: 0..0, previous_end: 0 }
    }

    fn may_contain(&mut self, row: usize) -> bool {
        let view = self.texts.views()[row];
        let Some(Place { buffer, offset }) = Place::of(view) else { return true };
        let end = offset + view as u32 as usize;
        let gap = offset.wrapping_sub(std::mem::replace(&mut self.previous_end, end));
        if buffer != self.buffer || offset < self.clear.start || end > self.clear.end {
            if gap > Self::GAP {
                return true;
            }
            let bytes = &self.texts.data_buffers()[buffer];
            let stop = bytes.len().min(end + Self::LOOK_AHEAD);
            let found = self.needle.find(&bytes[offset..stop]);
            let found_end = found.map(|at| offset + at + self.needle.needle().len());
            (self.buffer, self.clear) =
                (buffer, offset..found_end.map_or(stop, |end| end.saturating_sub(1)));
        }
        end > self.clear.end
    }
}
