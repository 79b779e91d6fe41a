//! Functions that give a part of a string. Positions count characters from 1.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_schema::DataType::{Int64, Utf8View};
use sigla_kernels::strings;

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use crate::Result;
use crate::call::Call;

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        &["substr", "substring"],
        |args| takes(args, &[Utf8View, Int64], &[Int64], Utf8View),
        substr,
    ).about("s, start[, length]", "A part. A negative start counts from the end."),
    Builtin::new(&["left"], string_and_count, left).about("s, n", "The first `n` characters, or all but the last `-n`"),
    Builtin::new(&["right"], string_and_count, right).about("s, n", "The same from the end"),
    Builtin::new(&["trim"], trim_signature, |call| {
        trim(call, |text, set| text.trim_matches(|c| set.has(c)))
    }).about("s[, characters]", "Without those characters at either end; by default, spaces"),
    Builtin::new(&["ltrim"], trim_signature, |call| {
        trim(call, |text, set| text.trim_start_matches(|c| set.has(c)))
    }).about("s[, characters]", "The same at the start"),
    Builtin::new(&["rtrim"], trim_signature, |call| {
        trim(call, |text, set| text.trim_end_matches(|c| set.has(c)))
    }).about("s[, characters]", "The same at the end"),
    Builtin::new(&["split_part"], split_signature, split_part).about("s, separator, n", "The `n`th part, from the end if negative"),
    Builtin::new(&["substring_index"], split_signature, substring_index).about("s, separator, n", "All before the `n`th separator; if negative, all after it, counted from the end. NULL for 0."),
];

fn string_and_count(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Utf8View, Int64], &[], Utf8View)
}

fn trim_signature(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Utf8View], &[Utf8View], Utf8View)
}

fn split_signature(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Utf8View, Utf8View, Int64], &[], Utf8View)
}

/// The first `count` characters, or all if there are fewer.
pub(super) fn prefix(text: &str, count: usize) -> &str {
    match text.as_bytes().get(..count) {
        None => text,
        Some(bytes) if bytes.is_ascii() => &text[..count],
        Some(_) => text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end]),
    }
}

/// The characters at these places, counted from 0, as far as there are any.
fn characters(text: &str, places: Range<i64>) -> &str {
    let prefix = |text, count: i64| prefix(text, count.max(0).try_into().unwrap_or(usize::MAX));
    let head = prefix(text, places.end);
    &head[prefix(head, places.start).len()..]
}

fn count(text: &str) -> i64 {
    text.chars().count() as i64
}

/// A negative start counts from the end, and a negative length reaches backwards.
fn substr(call: &Call) -> Result<ArrayRef> {
    let (start, length) = (call.args[1].integers(), call.args.get(2).map(Operand::integers));
    call.parts(|row, text| {
        let start = if start(row) < 0 { count(text) + start(row) } else { start(row) - 1 };
        let end = length.as_ref().map_or(i64::MAX, |length| start.saturating_add(length(row)));
        Ok(Some(characters(text, start.min(end)..start.max(end))))
    })
}

/// A negative count says how many characters to leave out.
fn left(call: &Call) -> Result<ArrayRef> {
    let wanted = call.args[1].integers();
    call.parts(|row, text| {
        let end = if wanted(row) < 0 { count(text) + wanted(row) } else { wanted(row) };
        Ok(Some(characters(text, 0..end)))
    })
}

fn right(call: &Call) -> Result<ArrayRef> {
    let wanted = call.args[1].integers();
    call.parts(|row, text| {
        let end = if wanted(row) < 0 { 0 } else { count(text) };
        Ok(Some(characters(text, end.saturating_sub(wanted(row))..i64::MAX)))
    })
}

fn trim(call: &Call, cut: for<'a> fn(&'a str, Trimmed) -> &'a str) -> Result<ArrayRef> {
    let set = call.args.get(1).map(Operand::texts);
    call.parts(|row, text| Ok(Some(cut(text, Trimmed(call, set.as_ref().map(|set| set(row)))))))
}

/// The characters to trim. With no set given, they are Unicode's space separators: not tabs or line
/// breaks.
struct Trimmed<'a>(&'a Call<'a>, Option<&'a str>);

impl Trimmed<'_> {
    #[inline]
    fn has(&self, c: char) -> bool {
        let Self(call, set) = *self;
        let has = match set {
            Some(set) => set.contains(c),
            None => c.is_whitespace() && !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}'),
        };
        has && call.spend(set.map_or(1, str::len)).is_ok()
    }
}

/// An empty separator splits into characters, and a negative position counts from the end.
fn split_part(call: &Call) -> Result<ArrayRef> {
    let (separator, position) = (call.args[1].texts(), call.args[2].integers());
    if let Some(texts) = call.column_of_strings()
        && let [separator] = separator(0).as_bytes()
        && let Ok(position @ 1..) = usize::try_from(position(0))
    {
        return call.views(strings::field(call.scratch(), texts, *separator, position - 1));
    }
    call.parts(|row, text| {
        let (separator, position) = (separator(row), position(row));
        let fields = || {
            let fields = text.split(separator).take_while(|_| call.spend(1).is_ok());
            fields.filter(|field| !separator.is_empty() || !field.is_empty())
        };
        let index = if position < 0 { fields().count() as i64 + position } else { position - 1 };
        Ok(usize::try_from(index).ok().and_then(|index| fields().nth(index)).or(Some("")))
    })
}

/// What is before the nth separator, or after the nth from the end; all of the string if there
/// are fewer. The 0th, or an empty separator, gives NULL.
fn substring_index(call: &Call) -> Result<ArrayRef> {
    let (separator, position) = (call.args[1].texts(), call.args[2].integers());
    call.parts(|row, text| {
        let (separator, position) = (separator(row), position(row));
        if position == 0 || separator.is_empty() {
            return Ok(None);
        }
        let skipped = usize::try_from(position.unsigned_abs() - 1).unwrap_or(usize::MAX);
        let goes_on = |_: &_| call.spend(1).is_ok();
        let part = if position > 0 {
            text.match_indices(separator)
                .take_while(goes_on)
                .nth(skipped)
                .map(|(at, _)| &text[..at])
        } else {
            text.rmatch_indices(separator)
                .take_while(goes_on)
                .nth(skipped)
                .map(|(at, _)| &text[at + separator.len()..])
        };
        Ok(part.or(Some(text)))
    })
}
