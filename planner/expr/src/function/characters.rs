//! Functions that take a string apart into characters or pieces, or measure how alike two are.

use arrow_array::ArrayRef;
use arrow_array::types::{ArrowPrimitiveType, Float64Type, Int32Type, Int64Type};
use arrow_schema::DataType::{Float64, Int32, Int64, Utf8View};
use hashbrown::HashMap;

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use crate::call::Call;
use crate::types::string_array_type;
use crate::{Error, ErrorKind, Result};

/// Comparing two strings takes time, and for some measures memory, in proportion to the product of
/// their lengths. Nothing can stop it midway.
const MOST_PAIRS: usize = 1 << 24;

/// `s[first:last]`, in characters. Both ends are included, and negative ones count from the end.
pub(super) const SLICE: Builtin = Builtin::new(
    &["string_slice"],
    |args| takes(args, &[Utf8View, Int64, Int64], &[], Utf8View),
    slice,
);

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        &["string_split", "str_split", "split", "string_to_array"],
        |args| takes(args, &[Utf8View, Utf8View], &[], string_array_type()),
        split,
    )
    .about("s, separator", "An array of the parts. An empty separator gives the characters."),
    Builtin::new(
        &["translate"],
        |args| takes(args, &[Utf8View, Utf8View, Utf8View], &[], Utf8View),
        translate,
    )
    .about("s, from, to", "Each character of `from` replaced by that of `to`, or dropped"),
    Builtin::new(&["ascii"], to_integer, |call| first_character(call, 0))
        .about("s", "The code point of the first character, or 0"),
    Builtin::new(&["unicode", "ord"], to_integer, |call| first_character(call, -1))
        .about("s", "The same, or -1"),
    Builtin::new(&["chr"], |args| takes(args, &[Int64], &[], Utf8View), character)
        .fallible()
        .about("n", "The character with that code point"),
    Builtin::new(&["levenshtein", "editdist3"], to_distance, |call| {
        measure::<Int64Type>(call, |a, b| strsim::levenshtein(a, b) as i64)
    })
    .fallible()
    .about("a, b", "How many characters must be added, dropped or changed"),
    Builtin::new(&["damerau_levenshtein"], to_distance, |call| {
        measure::<Int64Type>(call, |a, b| strsim::damerau_levenshtein(a, b) as i64)
    })
    .fallible()
    .about("a, b", "The same, where two neighbours may also be swapped"),
    Builtin::new(&["hamming", "mismatches"], to_distance, |call| {
        let (a, b) = (call.args[0].texts(), call.args[1].texts());
        let distance = |row| Some(strsim::hamming(a(row), b(row)).ok()? as i64);
        call.values_or::<Int64Type>(distance, |row| {
            call.invalid(row, "the strings differ in length")
        })
    })
    .fallible()
    .about("a, b", "In how many places two strings of one length differ"),
    Builtin::new(&["jaro_similarity"], to_similarity, |call| {
        measure::<Float64Type>(call, strsim::jaro)
    })
    .fallible()
    .about("a, b", "How alike they are, from 0 to 1"),
    Builtin::new(&["jaro_winkler_similarity"], to_similarity, |call| {
        measure::<Float64Type>(call, strsim::jaro_winkler)
    })
    .fallible()
    .about("a, b", "The same, with more weight on a common start"),
];

fn to_integer(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Utf8View], &[], Int32)
}

fn to_distance(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Utf8View, Utf8View], &[], Int64)
}

fn to_similarity(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Utf8View, Utf8View], &[], Float64)
}

fn slice(call: &Call) -> Result<ArrayRef> {
    let (first, last) = (call.args[1].integers(), call.args[2].integers());
    call.parts(|row, text| {
        let length = text.chars().count() as i64;
        let through = |position: i64| if position < 0 { length + position + 1 } else { position };
        let byte = |count: i64| {
            text.char_indices().nth(count.max(0) as usize).map_or(text.len(), |it| it.0)
        };
        Ok(Some(
            text.get(byte(through(first(row)) - 1)..byte(through(last(row)))).unwrap_or(&text[..0]),
        ))
    })
}

/// A NULL separator is found nowhere.
fn split(call: &Call) -> Result<ArrayRef> {
    let (text, separator) = (call.args[0].texts(), call.args[1].texts());
    call.string_arrays(Operand::nulls(&call.args[..1], call.rows), |row, push| {
        match separator(row) {
            _ if call.args[1].values().is_null(call.args[1].index(row)) => push(Some(text(row))),
            "" => text(row).split_inclusive(|_| true).try_for_each(|part| push(Some(part))),
            separator => text(row).split(separator).try_for_each(|part| push(Some(part))),
        }
    })
}

fn translate(call: &Call) -> Result<ArrayRef> {
    let (text, from, to) = (call.args[0].texts(), call.args[1].texts(), call.args[2].texts());
    let (mut table, mut made_of) = (HashMap::new(), ("", ""));
    call.strings(|row, out| {
        if made_of != (from(row), to(row)) {
            made_of = (from(row), to(row));
            table.clear();
            let mut replacements = to(row).chars();
            from(row).chars().for_each(|old| _ = table.entry(old).or_insert(replacements.next()));
        }
        let mut changed =
            text(row).chars().filter_map(|old| table.get(&old).copied().unwrap_or(Some(old)));
        changed.try_for_each(|new| out.room(new.len_utf8()).map(|out| out.push(new)))
    })
}

fn first_character(call: &Call, if_empty: i32) -> Result<ArrayRef> {
    let text = call.args[0].texts();
    call.values::<Int32Type>(|row| text(row).chars().next().map_or(if_empty, |first| first as i32))
}

fn character(call: &Call) -> Result<ArrayRef> {
    let number = call.args[0].integers();
    call.strings(|row, out| match number(row).try_into().ok().and_then(char::from_u32) {
        Some(character) => out.push(character.encode_utf8(&mut [0; 4])),
        None => call.fail(row, || call.invalid(row, "no character has this code point")),
    })
}

fn measure<T: ArrowPrimitiveType>(
    call: &Call,
    compare: impl Fn(&str, &str) -> T::Native,
) -> Result<ArrayRef> {
    let (a, b) = (call.args[0].texts(), call.args[1].texts());
    let measured = |row| {
        let pairs = (a(row).len() + 2).saturating_mul(b(row).len() + 2);
        if pairs > MOST_PAIRS {
            return None;
        }
        Some(call.spend(pairs).map(|()| compare(a(row), b(row))).unwrap_or_default())
    };
    let message =
        || format!("comparing two strings would pass the limit of {MOST_PAIRS} pairs of bytes");
    call.values_or::<T>(measured, |_| Error::new(ErrorKind::Limit, message()))
}
