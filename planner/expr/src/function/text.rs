//! Functions that measure, search or respell a string.

use std::fmt::Write;

use arrow_array::ArrayRef;
use arrow_schema::DataType::{Boolean, Int64, UInt64, Utf8View};
use unicode_segmentation::UnicodeSegmentation;

use super::array;
use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::output::{booleans, integers, limited_strings, strings};
use super::scalar::{Argument, Signature};
use crate::Result;

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["lower", "lcase"], one_string, |args, rows| {
        change_case(args, rows, str::make_ascii_lowercase, str::to_lowercase)
    }),
    Builtin::new(&["upper", "ucase"], one_string, |args, rows| {
        change_case(args, rows, str::make_ascii_uppercase, str::to_uppercase)
    }),
    Builtin::new(&["reverse"], one_string, reverse),
    Builtin::new(&["hex", "to_hex"], hex_signature, hex)
        .fallible_if(|args| *args[0].data_type == Utf8View),
    Builtin::new(
        &["length", "len", "char_length", "character_length"],
        |args| takes(args, &[Utf8View], &[], Int64),
        length,
    )
    .or_for_arrays(&array::LENGTH),
    Builtin::new(
        &["strpos", "instr"],
        |args| takes(args, &[Utf8View, Utf8View], &[], Int64),
        strpos,
    ),
    Builtin::new(&["starts_with", "prefix"], string_test, |args, rows| {
        test(args, rows, |text, prefix| text.starts_with(prefix))
    }),
    Builtin::new(&["ends_with", "suffix"], string_test, |args, rows| {
        test(args, rows, |text, suffix| text.ends_with(suffix))
    }),
    Builtin::new(&["contains"], string_test, |args, rows| {
        test(args, rows, |text, part| text.contains(part))
    }),
];

fn one_string(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Utf8View], &[], Utf8View)
}

fn string_test(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Utf8View, Utf8View], &[], Boolean)
}

fn test(args: &[Operand], rows: usize, holds: impl Fn(&str, &str) -> bool) -> Result<ArrayRef> {
    let (text, other) = (args[0].texts(), args[1].texts());
    Ok(booleans(args, rows, |row| holds(text(row), other(row))))
}

fn change_case(
    args: &[Operand],
    rows: usize,
    ascii: fn(&mut str),
    unicode: fn(&str) -> String,
) -> Result<ArrayRef> {
    let text = args[0].texts();
    strings(args, rows, |row, out| {
        let text = text(row);
        if text.is_ascii() {
            out.push_str(text);
            ascii(out);
        } else {
            *out = unicode(text);
        }
        Ok(())
    })
}

/// Reverses graphemes, so an accent stays on its letter. As in DuckDB, ASCII text has none longer
/// than a character, not even `\r\n`.
fn reverse(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let text = args[0].texts();
    strings(args, rows, |row, out| {
        match text(row) {
            ascii if ascii.is_ascii() => out.extend(ascii.chars().rev()),
            other => out.extend(other.graphemes(true).rev()),
        }
        Ok(())
    })
}

fn hex_signature(args: &[Argument]) -> Option<Signature> {
    one_string(args)
        .or_else(|| takes(args, &[UInt64], &[], Utf8View))
        .or_else(|| takes(args, &[Int64], &[], Utf8View))
}

fn hex(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    if args[0].data_type().is_integer() {
        let value = args[0].exact()?;
        return strings(args, rows, |row, out| {
            write!(out, "{:X}", value(row) as u64).expect("a string takes any text");
            Ok(())
        });
    }
    let text = args[0].texts();
    let digit = |nibble: u8| &"0123456789ABCDEF"[nibble.into()..=nibble.into()];
    limited_strings(args, rows, |row, out| {
        let mut nibbles = text(row).bytes().flat_map(|byte| [byte >> 4, byte & 0xF]);
        nibbles.try_for_each(|nibble| out.push(digit(nibble)))
    })
}

fn length(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let text = args[0].texts();
    Ok(integers(args, rows, |row| text(row).chars().count() as i64))
}

fn strpos(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (text, part) = (args[0].texts(), args[1].texts());
    Ok(integers(args, rows, |row| {
        text(row).split_once(part(row)).map_or(0, |(before, _)| before.chars().count() as i64 + 1)
    }))
}
