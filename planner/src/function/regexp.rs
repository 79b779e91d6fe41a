//! Regular expressions, which match in time linear in the text.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_schema::DataType::{Boolean, Int64, Utf8View};
use regex::{Captures, Regex, RegexBuilder};

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::output::{Limited, is_valid, limited_strings, parts};
use super::scalar::Argument;
use crate::types::format;
use crate::{Error, ErrorKind, Result};

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        &["regexp_matches"],
        |args| takes(args, &[Utf8View, Utf8View], &[Utf8View], Boolean),
        matches,
    )
    .fallible_if(|args| !is_valid_literal(&args[1], args.get(2))),
    Builtin::new(
        &["regexp_extract"],
        |args| {
            takes(args, &[Utf8View, Utf8View], &[Int64, Utf8View], Utf8View)
                .or_else(|| takes(args, &[Utf8View, Utf8View, Utf8View], &[], Utf8View))
        },
        extract,
    )
    .fallible_if(|args| {
        let is_group = |arg: &Argument| matches!(arg.as_integer(), Some(0..=9));
        !args.get(2).is_none_or(is_group) || !is_valid_literal(&args[1], args.get(3))
    }),
    Builtin::new(
        &["regexp_replace"],
        |args| takes(args, &[Utf8View, Utf8View, Utf8View], &[Utf8View], Utf8View),
        replace,
    )
    .fallible(),
];

/// How many compiled patterns a thread keeps, so that a query compiles its own only once.
const KEPT_PATTERNS: usize = 16;

thread_local! {
    /// The most recently used comes last.
    static COMPILED: RefCell<Vec<Rc<Pattern>>> = const { RefCell::new(Vec::new()) };
}

struct Pattern {
    source: String,
    options: String,
    regex: Regex,
}

impl Pattern {
    fn get(source: &str, options: &str) -> Result<Rc<Self>> {
        COMPILED.with_borrow_mut(|compiled| {
            let kept = compiled.iter().rposition(|pattern| pattern.is(source, options));
            let pattern = match kept {
                Some(index) => compiled.remove(index),
                None => Rc::new(Self::compile(source, options)?),
            };
            if compiled.len() == KEPT_PATTERNS {
                compiled.remove(0);
            }
            compiled.push(Rc::clone(&pattern));
            Ok(pattern)
        })
    }

    fn is(&self, source: &str, options: &str) -> bool {
        self.source == source && self.options == options
    }

    fn compile(source: &str, options: &str) -> Result<Self> {
        let text =
            if options.contains('l') { regex::escape(source) } else { ascii_classes(source) };
        let mut builder = RegexBuilder::new(&text);
        for option in options.chars() {
            match option {
                'c' | 'i' => builder.case_insensitive(option == 'i'),
                'm' | 'n' | 'p' | 's' => builder.dot_matches_new_line(option == 's'),
                'g' | 'l' | ' ' => continue,
                _ => return Err(invalid(format!("'{option}' is no regular expression option"))),
            };
        }
        let regex = builder.build().map_err(|error| {
            // The lines before the last one draw the pattern.
            let report = error.to_string();
            let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
            invalid(format!("invalid regular expression {}: {cause}", format::quoted(source)))
        })?;
        Ok(Self { source: source.to_owned(), options: options.to_owned(), regex })
    }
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

fn is_valid_literal(source: &Argument, options: Option<&Argument>) -> bool {
    let literals = source.as_str().zip(options.map_or(Some(""), Argument::as_str));
    literals.is_some_and(|(source, options)| Pattern::get(source, options).is_ok())
}

/// Reads each row's compiled pattern.
fn patterns<'a>(
    source: &'a Operand,
    options: Option<&'a Operand>,
) -> impl FnMut(usize) -> Result<Rc<Pattern>> {
    let (source, options) = (source.texts(), options.map(Operand::texts));
    let mut previous: Option<Rc<Pattern>> = None;
    move |row| {
        let (source, options) = (source(row), options.as_ref().map_or("", |options| options(row)));
        Ok(Rc::clone(match &previous {
            Some(pattern) if pattern.is(source, options) => pattern,
            _ => previous.insert(Pattern::get(source, options)?),
        }))
    }
}

fn matches(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (text, mut pattern) = (args[0].texts(), patterns(&args[1], args.get(2)));
    let nulls = Operand::nulls(args, rows);
    let found =
        (0..rows).map(|row| Ok(is_valid(&nulls, row) && pattern(row)?.regex.is_match(text(row))));
    Ok(Arc::new(BooleanArray::new(found.collect::<Result<_>>()?, nulls)))
}

/// A group of the first match, or the empty string.
fn extract(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let group = args.get(2).filter(|arg| arg.data_type().is_integer()).map(Operand::integers);
    let options = args[2..].last().filter(|arg| *arg.data_type() == Utf8View);
    let mut pattern = patterns(&args[1], options);
    parts(args, rows, |row, text| {
        let regex = &pattern(row)?.regex;
        let found = match group.as_ref().map_or(0, |group| group(row)) {
            0 => regex.find(text),
            group @ 1..=9 => regex.captures(text).and_then(|groups| groups.get(group as usize)),
            group => return Err(invalid(format!("a group is from 0 to 9, not {group}"))),
        };
        Ok(Some(found.map_or("", |found| found.as_str())))
    })
}

/// Replaces the first match, or every one under the option `g`.
fn replace(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (text, template) = (args[0].texts(), args[2].texts());
    let mut pattern = patterns(&args[1], args.get(3));
    limited_strings(Operand::nulls(args, rows), rows, |row, out| {
        let (text, pattern) = (text(row), pattern(row)?);
        let most = if pattern.options.contains('g') { usize::MAX } else { 1 };
        let mut copied = 0;
        for groups in pattern.regex.captures_iter(text).take(most) {
            out.push(&text[copied..groups.get_match().start()])?;
            expand(template(row), &groups, out)?;
            copied = groups.get_match().end();
        }
        out.push(&text[copied..])
    })
}

/// Writes a replacement, in which `\0` to `\9` stand for groups and `\\` for a backslash.
fn expand(template: &str, groups: &Captures, out: &mut Limited) -> Result<()> {
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('\\') {
        out.push(before)?;
        let escaped = after.chars().next();
        match escaped.and_then(|c| c.to_digit(10)).map(|group| group as usize) {
            Some(group) if group < groups.len() => {
                out.push(groups.get(group).map_or("", |found| found.as_str()))?;
            }
            None if escaped == Some('\\') => out.push(r"\")?,
            _ => {
                let template = format::quoted(template);
                return Err(invalid(format!(
                    r"a \ in {template} is followed by no group's number"
                )));
            }
        }
        rest = &after[1..];
    }
    out.push(rest)
}
