//! Regular expressions, which match in time linear in the text.

use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{ArrayRef, BooleanArray};
use arrow_schema::DataType::{Boolean, Int64, Utf8View};
use regex::{Captures, Regex, RegexBuilder};

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::output::{Limited, is_valid, limited_strings, parts};
use super::scalar::{Argument, ScalarFunction, Signature};
use crate::types::format;
use crate::{Error, ErrorKind, Result};

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::stateful(
        &["regexp_matches"],
        |args| takes(args, &[Utf8View, Utf8View], &[Utf8View], Boolean),
        |builtin| Call::shared(builtin, Action::Match),
    ),
    Builtin::stateful(
        &["regexp_extract"],
        |args| {
            takes(args, &[Utf8View, Utf8View], &[Int64, Utf8View], Utf8View)
                .or_else(|| takes(args, &[Utf8View, Utf8View, Utf8View], &[], Utf8View))
        },
        |builtin| Call::shared(builtin, Action::Extract),
    ),
    Builtin::stateful(
        &["regexp_replace"],
        |args| takes(args, &[Utf8View, Utf8View, Utf8View], &[Utf8View], Utf8View),
        |builtin| Call::shared(builtin, Action::Replace),
    ),
];

/// How many patterns of a column one batch keeps compiled. Each may take megabytes.
const KEPT_PATTERNS: usize = 64;

#[derive(Debug)]
enum Action {
    Match,
    Extract,
    Replace,
}

/// One call in a query. It keeps its last pattern, so a literal or a parameter is compiled once.
#[derive(Debug)]
struct Call {
    builtin: Builtin,
    action: Action,
    last: Mutex<Option<Arc<Pattern>>>,
}

impl ScalarFunction for Call {
    fn name(&self) -> &str {
        self.builtin.name()
    }

    fn signature(&self, arguments: &[Argument]) -> Result<Signature> {
        self.builtin.signature(arguments)
    }

    fn can_fail(&self, args: &[Argument]) -> bool {
        let is_group = |arg: &Argument| matches!(arg.as_integer(), Some(0..=9));
        match self.action {
            Action::Match => !self.is_valid_literal(&args[1], args.get(2)),
            Action::Extract => {
                !args.get(2).is_none_or(is_group) || !self.is_valid_literal(&args[1], args.get(3))
            }
            Action::Replace => true,
        }
    }

    fn call(&self, args: &[Operand], rows: usize) -> Result<ArrayRef> {
        match self.action {
            Action::Match => matches(self, args, rows),
            Action::Extract => extract(self, args, rows),
            Action::Replace => replace(self, args, rows),
        }
    }
}

impl Call {
    fn shared(builtin: Builtin, action: Action) -> Arc<dyn ScalarFunction> {
        Arc::new(Self { builtin, action, last: Mutex::default() })
    }

    fn pattern(&self, source: &str, options: &str) -> Result<Arc<Pattern>> {
        let last = || self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pattern) = last().clone().filter(|pattern| pattern.is(source, options)) {
            return Ok(pattern);
        }
        let pattern = Arc::new(Pattern::compile(source, options)?);
        *last() = Some(Arc::clone(&pattern));
        Ok(pattern)
    }

    fn is_valid_literal(&self, source: &Argument, options: Option<&Argument>) -> bool {
        let literals = source.as_str().zip(options.map_or(Some(""), Argument::as_str));
        literals.is_some_and(|(source, options)| self.pattern(source, options).is_ok())
    }

    /// Reads each row's compiled pattern.
    fn patterns<'a>(
        &'a self,
        source: &'a Operand,
        options: Option<&'a Operand>,
    ) -> impl FnMut(usize) -> Result<Rc<Pattern>> {
        let (source, options) = (source.texts(), options.map(Operand::texts));
        let mut kept: Vec<Rc<Pattern>> = Vec::new();
        move |row| {
            let (source, options) =
                (source(row), options.as_ref().map_or("", |options| options(row)));
            if let Some(pattern) = kept.iter().rfind(|pattern| pattern.is(source, options)) {
                return Ok(Rc::clone(pattern));
            }
            // A clone has its own scratch space, for which threads would otherwise contend.
            let pattern = Rc::new(Pattern::clone(&*self.pattern(source, options)?));
            kept.truncate(KEPT_PATTERNS - 1);
            kept.push(Rc::clone(&pattern));
            Ok(pattern)
        }
    }
}

#[derive(Clone, Debug)]
struct Pattern {
    source: String,
    options: String,
    regex: Regex,
}

impl Pattern {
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

fn matches(call: &Call, args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (text, mut pattern) = (args[0].texts(), call.patterns(&args[1], args.get(2)));
    let nulls = Operand::nulls(args, rows);
    let found =
        (0..rows).map(|row| Ok(is_valid(&nulls, row) && pattern(row)?.regex.is_match(text(row))));
    Ok(Arc::new(BooleanArray::new(found.collect::<Result<_>>()?, nulls)))
}

/// A group of the first match, or the empty string.
fn extract(call: &Call, args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let group = args.get(2).filter(|arg| arg.data_type().is_integer()).map(Operand::integers);
    let options = args[2..].last().filter(|arg| *arg.data_type() == Utf8View);
    let mut pattern = call.patterns(&args[1], options);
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
fn replace(call: &Call, args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (text, template) = (args[0].texts(), args[2].texts());
    let mut pattern = call.patterns(&args[1], args.get(3));
    limited_strings(args, rows, |row, out| {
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
