//! Functions that measure, search or respell a string.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType::{Boolean, Int64, Utf8View};
use sigla_kernels::strings;
use unicode_segmentation::UnicodeSegmentation;

use super::array;
use super::builtin::{Builtin, takes};
use super::scalar::{Argument, Signature};
use crate::Result;
use crate::call::Call;
use crate::call::strings::{Writer, pieces};

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["lower", "lcase"], one_string, |call| {
        change_case(call, str::make_ascii_lowercase, str::to_lowercase)
    })
    .about("s", "In lower case"),
    Builtin::new(&["upper", "ucase"], one_string, |call| {
        change_case(call, str::make_ascii_uppercase, str::to_uppercase)
    })
    .about("s", "In upper case"),
    Builtin::new(&["reverse"], one_string, reverse)
        .about("s", "From last to first. An accent stays on its letter."),
    Builtin::new(
        &["length", "len", "char_length", "character_length"],
        |args| takes(args, &[Utf8View], &[], Int64),
        length,
    )
    .or_for_arrays(&array::LENGTH)
    .about("s", "The number of characters"),
    Builtin::new(
        &["strpos", "instr"],
        |args| takes(args, &[Utf8View, Utf8View], &[], Int64),
        strpos,
    )
    .about("s, part", "The first position, or 0, as is `position(part IN s)`"),
    Builtin::new(&["starts_with", "prefix"], string_test, |call| {
        test(call, |text, prefix| text.starts_with(prefix))
    })
    .about("s, part", "Whether it starts so, as is `s ^@ part`"),
    Builtin::new(&["ends_with", "suffix"], string_test, |call| {
        test(call, |text, suffix| text.ends_with(suffix))
    })
    .about("s, part", "Whether it ends so"),
    Builtin::new(&["contains"], string_test, contains)
        .or_for_arrays(&array::CONTAINS)
        .about("s, part", "Whether it has that part, or an array that element"),
];

fn one_string(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Utf8View], &[], Utf8View)
}

fn string_test(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Utf8View, Utf8View], &[], Boolean)
}

fn test(call: &Call, holds: impl Fn(&str, &str) -> bool) -> Result<ArrayRef> {
    let (text, other) = (call.args[0].texts(), call.args[1].texts());
    call.booleans(|row| holds(text(row), other(row)))
}

fn change_case(call: &Call, ascii: fn(&mut str), unicode: fn(&str) -> String) -> Result<ArrayRef> {
    let text = call.args[0].texts();
    call.strings(|row, out| {
        let text = text(row);
        if !text.is_ascii() {
            return change_unicode_case(text, unicode, out);
        }
        let out = out.room(text.len())?;
        out.push_str(text);
        ascii(out);
        Ok(())
    })
}

/// The case of a sigma depends on its neighbours, so each piece is changed with some of those.
fn change_unicode_case(text: &str, change: fn(&str) -> String, out: &mut Writer) -> Result<()> {
    const NEIGHBOURS: usize = 256;
    let mut start: usize = 0;
    for piece in pieces(text) {
        let end = start + piece.len();
        let first = text.floor_char_boundary(start.saturating_sub(NEIGHBOURS));
        let last = text.ceil_char_boundary(end + NEIGHBOURS);
        let changed = change(&text[first..last]);
        let length = |part: &str| if part.is_empty() { 0 } else { change(part).len() };
        out.push(&changed[length(&text[first..start])..changed.len() - length(&text[end..last])])?;
        start = end;
    }
    Ok(())
}

/// Reverses graphemes, so an accent stays on its letter. As in DuckDB, ASCII text has none longer
/// than a character, not even `\r\n`.
fn reverse(call: &Call) -> Result<ArrayRef> {
    let text = call.args[0].texts();
    call.strings(|row, out| {
        let text = text(row);
        let room = out.room(text.len())?;
        match text.is_ascii() {
            true => {
                room.extend(text.chars().rev());
                Ok(())
            }
            false => text.graphemes(true).rev().try_for_each(|grapheme| out.push(grapheme)),
        }
    })
}

fn length(call: &Call) -> Result<ArrayRef> {
    let texts = call.args[0].to_array(call.rows)?;
    let lengths = strings::char_lengths(call.scratch(), texts.as_string_view());
    Ok(Arc::new(Int64Array::new(lengths, call.nulls())))
}

fn contains(call: &Call) -> Result<ArrayRef> {
    let Some(texts) = call.column_of_strings() else {
        return test(call, |text, part| text.contains(part));
    };
    Ok(call.mask(&strings::contains(call.scratch().isa, texts, call.args[1].texts()(0).as_bytes())))
}

fn strpos(call: &Call) -> Result<ArrayRef> {
    let (text, part) = (call.args[0].texts(), call.args[1].texts());
    call.integers(|row| {
        text(row).split_once(part(row)).map_or(0, |(before, _)| before.chars().count() as i64 + 1)
    })
}
