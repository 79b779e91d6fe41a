//! Regular expressions, which match in time linear in the text.
//!
//! The `regex` crate compiles a pattern into finite automata, so no pattern can backtrack without end.
//! Its Perl classes are first narrowed to ASCII. Compiling costs far more than matching a row, so a
//! call keeps its pattern in a [`Memo`] from batch to batch, and a batch keeps several if they come from
//! a column.
//!
//! A pattern is first compiled under a small limit on its size. Only if it exceeds that is the budget
//! asked for the memory of a large one. A wrong pattern is kept too, and fails only the rows that have it.

use std::rc::Rc;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::DataType::{Boolean, Int64, Utf8View};
use regex::{Captures, Regex, RegexBuilder};

use super::builtin::{Builtin, takes};
use super::memo::Memo;
use super::operand::Operand;
use super::scalar::Argument;
use crate::call::Call;
use crate::call::strings::{Writer, are_equal};
use crate::types::{format, string_array_type};
use crate::{Error, ErrorKind, Result};

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::stateful(
        &["regexp_matches"],
        |args| takes(args, &[Utf8View, Utf8View], &[Utf8View], Boolean),
        |call, memo| matches(call, memo, Extent::Anywhere),
        |args, memo| !is_valid_literal(memo, &args[1], args.get(2)),
    )
    .about("s, pattern[, options]", "Whether any part matches, as is `s ~ pattern`"),
    Builtin::stateful(
        &["regexp_full_match"],
        |args| takes(args, &[Utf8View, Utf8View], &[Utf8View], Boolean),
        |call, memo| matches(call, memo, Extent::Whole),
        |_, _| true,
    )
    .about("s, pattern[, options]", "Whether all of it matches, as is `s SIMILAR TO pattern`"),
    Builtin::stateful(
        &["regexp_extract"],
        |args| {
            takes(args, &[Utf8View, Utf8View], &[Int64, Utf8View], Utf8View)
                .or_else(|| takes(args, &[Utf8View, Utf8View, Utf8View], &[], Utf8View))
        },
        extract,
        |args, memo| {
            let is_group = |arg: &Argument| matches!(arg.as_integer(), Some(0..=9));
            !args.get(2).is_none_or(is_group) || !is_valid_literal(memo, &args[1], args.get(3))
        },
    )
    .about("s, pattern[, group][, options]", "The first match or one of its groups, or `''`"),
    Builtin::stateful(
        &["regexp_extract_all"],
        |args| takes(args, &[Utf8View, Utf8View], &[Int64, Utf8View], string_array_type()),
        extract_all,
        |_, _| true,
    )
    .about("s, pattern[, group[, options]]", "An array of that for every match"),
    Builtin::stateful(
        &["regexp_split_to_array", "string_split_regex", "str_split_regex"],
        |args| takes(args, &[Utf8View, Utf8View], &[Utf8View], string_array_type()),
        split,
        |_, _| true,
    )
    .about("s, pattern[, options]", "An array of the parts between matches"),
    Builtin::stateful(
        &["regexp_replace"],
        |args| takes(args, &[Utf8View, Utf8View, Utf8View], &[Utf8View], Utf8View),
        replace,
        |_, _| true,
    )
    .about("s, pattern, new[, options]", r"The first match replaced. `\1` in `new` is a group."),
];

/// How much of a text a pattern must match.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Anywhere,
    Whole,
}

/// How many patterns of a column one batch keeps compiled, if they are small.
const KEPT_PATTERNS: usize = 64;

/// The most bytes of a small pattern's program, and of any pattern's.
const SMALL_PROGRAM: usize = 128 << 10;
const LARGE_PROGRAM: usize = 10 << 20;

/// Parsing a pattern takes up to about this much memory for each of its bytes.
const PARSED_BYTES: usize = 512;

/// The planner has no budget, so this is the longest pattern that it compiles.
const PLANNED_BYTES: usize = 16 << 10;

#[derive(Clone, Debug)]
struct Pattern {
    source: String,
    options: String,
    regex: Result<Regex>,
    is_large: bool,
}

impl Pattern {
    fn is(&self, source: &str, options: &str) -> bool {
        are_equal(source, &self.source) && are_equal(options, &self.options)
    }

    /// A wrong pattern is kept like any other. Only `reserve` can make this fail.
    fn get(
        memo: &Memo,
        (source, options): (&str, &str),
        extent: Extent,
        reserve: impl Fn(usize) -> Result<()>,
    ) -> Result<Arc<Self>> {
        let compile = || {
            let parsed = source.len() * PARSED_BYTES + options.len();
            reserve(parsed)?;
            let mut regex = compile(source, options, extent, SMALL_PROGRAM);
            let is_large = matches!(regex, Err(regex::Error::CompiledTooBig(_)));
            if is_large {
                // There is a program for each direction, and each is built from a draft.
                reserve(parsed + 4 * LARGE_PROGRAM)?;
                regex = compile(source, options, extent, LARGE_PROGRAM);
            }
            let regex = match options.chars().find(|option| !"cimnpsgl ".contains(*option)) {
                Some(option) => Err(invalid(format!("'{option}' is no regular expression option"))),
                None => regex.map_err(|error| refusal(source, &error)),
            };
            Ok(Self { source: source.to_owned(), options: options.to_owned(), regex, is_large })
        };
        memo.get(|pattern: &Self| pattern.is(source, options), compile)
    }
}

fn compile(
    source: &str,
    options: &str,
    extent: Extent,
    size_limit: usize,
) -> Result<Regex, regex::Error> {
    let text = if options.contains('l') { regex::escape(source) } else { ascii_classes(source) };
    let last_of = |choices: &str| options.chars().rfind(|option| choices.contains(*option));
    let build = |text: &str| {
        RegexBuilder::new(text)
            .case_insensitive(last_of("ci") == Some('i'))
            .dot_matches_new_line(last_of("mnps") == Some('s'))
            .size_limit(size_limit)
            .build()
    };
    // The pattern must be sound by itself, and not just inside the brackets.
    let regex = build(&text)?;
    if extent == Extent::Whole { build(&format!(r"\A(?:{text})\z")) } else { Ok(regex) }
}

fn refusal(source: &str, error: &regex::Error) -> Error {
    // The lines before the last one draw the pattern.
    let report = error.to_string();
    let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
    invalid(format!("invalid regular expression {}: {cause}", format::quoted_excerpt(source)))
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Value, message)
}

/// Narrows `\d`, `\s`, `\w` and `\b` to ASCII, which is what they mean in SQL engines.
fn ascii_classes(source: &str) -> String {
    let mut text = String::new();
    let mut chars = source.chars();
    while let Some(c) = chars.next() {
        let escaped = if c == '\\' { chars.next() } else { None };
        match escaped {
            Some('d') => text.push_str("[0-9]"),
            Some('D') => text.push_str("[^0-9]"),
            Some('s') => text.push_str(r"[\t\n\f\r ]"),
            Some('S') => text.push_str(r"[^\t\n\f\r ]"),
            Some('w') => text.push_str("[0-9A-Za-z_]"),
            Some('W') => text.push_str("[^0-9A-Za-z_]"),
            Some('b') => text.push_str(r"(?-u:\b)"),
            Some('B') => text.push_str(r"(?-u:\B)"),
            Some(bracket @ ('<' | '>')) => text.push(bracket),
            _ => text.extend([c].into_iter().chain(escaped)),
        }
    }
    text
}

fn is_valid_literal(memo: &Memo, source: &Argument, options: Option<&Argument>) -> bool {
    let source = source.as_str().filter(|source| source.len() <= PLANNED_BYTES);
    let literals = source.zip(options.map_or(Some(""), Argument::as_str));
    literals.is_some_and(|it| {
        Pattern::get(memo, it, Extent::Anywhere, |_| Ok(())).is_ok_and(|it| it.regex.is_ok())
    })
}

/// Reads each row's compiled pattern, which is the second argument, to run it on `text`.
fn patterns<'a>(
    call: &'a Call,
    memo: &'a Memo,
    options: Option<&'a Operand>,
    extent: Extent,
) -> impl FnMut(usize, &str) -> Result<Rc<Pattern>> {
    let (source, options) = (call.args[1].texts(), options.map(Operand::texts));
    let mut kept: Vec<Rc<Pattern>> = Vec::new();
    move |row, text| {
        let (source, options) = (source(row), options.as_ref().map_or("", |options| options(row)));
        // At worst, each byte of the text meets each part of the pattern.
        call.spend(text.len().saturating_mul(source.len()))?;
        if let Some(pattern) = kept.iter().rfind(|pattern| pattern.is(source, options)) {
            return Ok(Rc::clone(pattern));
        }
        call.spend(SMALL_PROGRAM)?;
        kept.retain(|pattern| !pattern.is_large);
        kept.truncate(KEPT_PATTERNS - 1);
        let shared =
            Pattern::get(memo, (source, options), extent, |bytes| call.reserve_temporary(bytes))?;
        // A clone has its own scratch space, for which threads would otherwise contend.
        kept.push(Rc::new(Pattern::clone(&shared)));
        Ok(Rc::clone(&kept[kept.len() - 1]))
    }
}

fn matches(call: &Call, memo: &Memo, extent: Extent) -> Result<ArrayRef> {
    let (text, mut pattern) =
        (call.args[0].texts(), patterns(call, memo, call.args.get(2), extent));
    call.try_booleans(|row| {
        let text = text(row);
        match &pattern(row, text)?.regex {
            Ok(regex) => Ok(regex.is_match(text)),
            Err(error) => call.fail(row, || error.clone()),
        }
    })
}

/// A group of the first match, or the empty string.
fn extract(call: &Call, memo: &Memo) -> Result<ArrayRef> {
    let group = call.args.get(2).filter(|arg| arg.data_type().is_integer()).map(Operand::integers);
    let options = call.args[2..].last().filter(|arg| *arg.data_type() == Utf8View);
    let mut pattern = patterns(call, memo, options, Extent::Anywhere);
    call.parts(|row, text| {
        let found = match (&pattern(row, text)?.regex, group.as_ref().map_or(0, |it| it(row))) {
            (Ok(regex), 0) => regex.find(text),
            (Ok(regex), group @ 1..=9) => {
                regex.captures(text).and_then(|it| it.get(group as usize))
            }
            (Ok(_), group) => {
                call.fail(row, || invalid(format!("a group is from 0 to 9, not {group}")))?
            }
            (Err(error), _) => call.fail(row, || error.clone())?,
        };
        Ok(Some(found.map_or("", |found| found.as_str())))
    })
}

/// Where to search after a match. An empty one would be found again, so a character is passed over.
fn after(text: &str, found: regex::Match) -> usize {
    let next = text[found.end()..].chars().next().map_or(1, char::len_utf8);
    found.end() + if found.is_empty() { next } else { 0 }
}

fn extract_all(call: &Call, memo: &Memo) -> Result<ArrayRef> {
    let (text, group) = (call.args[0].texts(), call.args.get(2).map(Operand::integers));
    let mut pattern = patterns(call, memo, call.args.get(3), Extent::Anywhere);
    call.string_arrays(call.nulls(), |row, push| {
        let (text, group) = (text(row), group.as_ref().map_or(0, |it| it(row)));
        let pattern = pattern(row, text)?;
        let regex = match &pattern.regex {
            Ok(regex) if (0..regex.captures_len() as i64).contains(&group) => regex,
            Ok(_) => {
                return call.fail(row, || invalid(format!("the pattern has no group {group}")));
            }
            Err(error) => return call.fail(row, || error.clone()),
        };
        let mut start = 0;
        while let Some(groups) =
            (start <= text.len()).then(|| regex.captures_at(text, start)).flatten()
        {
            call.spend(text.len() - start)?;
            push(groups.get(group as usize).map(|found| found.as_str()))?;
            start = after(text, groups.get_match());
        }
        Ok(())
    })
}

/// An empty match at the start of a part ends it after one character.
fn split(call: &Call, memo: &Memo) -> Result<ArrayRef> {
    let text = call.args[0].texts();
    let mut pattern = patterns(call, memo, call.args.get(2), Extent::Anywhere);
    call.string_arrays(call.nulls(), |row, push| {
        let (mut rest, pattern) = (text(row), pattern(row, text(row))?);
        let regex = match &pattern.regex {
            Ok(regex) => regex,
            Err(error) => return call.fail(row, || error.clone()),
        };
        while let Some(found) = regex.find(rest) {
            call.spend(rest.len())?;
            let (end, next) = match found.end() {
                0 if after(rest, found) >= rest.len() => break,
                0 => (after(rest, found), after(rest, found)),
                end => (found.start(), end),
            };
            push(Some(&rest[..end]))?;
            rest = &rest[next..];
        }
        push(Some(rest))
    })
}

/// Replaces the first match, or every one under the option `g`.
fn replace(call: &Call, memo: &Memo) -> Result<ArrayRef> {
    let (text, template) = (call.args[0].texts(), call.args[2].texts());
    let mut pattern = patterns(call, memo, call.args.get(3), Extent::Anywhere);
    call.limited_strings(|row, out| {
        let (text, template) = (text(row), template(row));
        let pattern = pattern(row, text)?;
        let regex = match &pattern.regex {
            Ok(regex) => regex,
            Err(error) => return call.fail(row, || error.clone()),
        };
        let most = if pattern.options.contains('g') { usize::MAX } else { 1 };
        let mut copied = 0;
        for groups in regex.captures_iter(text).take(most) {
            // The search for one match may read all that is left.
            call.spend(text.len() - copied)?;
            out.push(&text[copied..groups.get_match().start()])?;
            if !expand(template, &groups, out)? {
                return call.fail(row, || {
                    let template = format::quoted_excerpt(template);
                    invalid(format!(r"a \ in {template} is followed by no group's number"))
                });
            }
            copied = groups.get_match().end();
        }
        out.push(&text[copied..])
    })
}

/// Writes a replacement, in which `\0` to `\9` stand for groups and `\\` for a backslash. Says whether
/// it has no other backslash.
fn expand(template: &str, groups: &Captures, out: &mut Writer) -> Result<bool> {
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('\\') {
        out.push(before)?;
        let escaped = after.chars().next();
        match escaped.and_then(|c| c.to_digit(10)).map(|group| group as usize) {
            Some(group) if group < groups.len() => {
                out.push(groups.get(group).map_or("", |found| found.as_str()))?;
            }
            None if escaped == Some('\\') => out.push(r"\")?,
            _ => return Ok(false),
        }
        rest = &after[1..];
    }
    out.push(rest).map(|()| true)
}
