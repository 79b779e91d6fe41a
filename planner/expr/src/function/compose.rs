//! Functions that make a string from several, and so may pass the limit on its size.

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use arrow_schema::DataType::{Int64, Utf8View};
use itertools::Itertools;

use super::array_combine;
use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use super::substring::prefix;
use crate::call::Call;
use crate::types::{self, format};
use crate::{Error, ErrorKind, Result};

pub(crate) const CONCAT_OPERATOR: Builtin = Builtin::new(
    &["concat_operator"],
    |args| as_strings(args, 2),
    |call| join(call, None, call.args, call.nulls()),
)
.fallible()
.or_if(
    |args| args.iter().any(|it| types::element_type(it.data_type).is_some()),
    &array_combine::CONCAT_OPERATOR,
);

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["concat"], |args| as_strings(args, 1), |call| join(call, None, call.args, None))
        .fallible()
        .or_for_arrays(&array_combine::CONCAT)
        .about("x, …", "The values joined as text, without the NULLs"),
    Builtin::new(
        &["concat_ws"],
        |args| as_strings(args, 2),
        |call| {
            let (separator, values) = call.args.split_at(1);
            join(call, separator.first(), values, Operand::nulls(separator, call.rows))
        },
    )
    .fallible()
    .about("separator, x, …", "The same with a separator"),
    Builtin::new(&["repeat"], |args| takes(args, &[Utf8View, Int64], &[], Utf8View), repeat)
        .fallible()
        .about("s, n", "`s`, `n` times"),
    Builtin::new(&["lpad"], pad_signature, |call| pad(call, Side::Left))
        .fallible()
        .about("s, length, fill", "`s` filled at its start, or cut, to that length"),
    Builtin::new(&["rpad"], pad_signature, |call| pad(call, Side::Right))
        .fallible()
        .about("s, length, fill", "The same, filled at its end"),
    Builtin::new(
        &["replace"],
        |args| takes(args, &[Utf8View, Utf8View, Utf8View], &[], Utf8View),
        replace,
    )
    .fallible()
    .about("s, old, new", "Every `old` replaced"),
    Builtin::new(
        &["append_trailing_char_if_absent"],
        |args| takes(args, &[Utf8View, Utf8View], &[], Utf8View),
        append_trailing_char,
    )
    .fallible()
    .about("s, c", "`s` ending in `c`, unless `s` is empty. NULL unless `c` is one character."),
];

/// At least `fewest` values, each turned into text. Arrays are refused, since SQL would join them
/// into an array.
fn as_strings(args: &[Argument], fewest: usize) -> Option<Signature> {
    let fits = args.len() >= fewest && !args.iter().any(|arg| arg.data_type.is_nested());
    fits.then(|| Signature::new(vec![Utf8View; args.len()], Utf8View))
}

/// Joins the values that are not NULL.
fn join(
    call: &Call,
    separator: Option<&Operand>,
    values: &[Operand],
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let separator = separator.map(Operand::texts);
    let values = values.iter().map(|value| (value, value.texts())).collect_vec();
    call.limited_strings_with_nulls(nulls, |row, out| {
        let mut between = "";
        for (value, text) in &values {
            if value.values().is_valid(value.index(row)) {
                out.push(between)?;
                out.push(text(row))?;
                between = separator.as_ref().map_or("", |separator| separator(row));
            }
        }
        Ok(())
    })
}

fn at_least_zero(count: i64) -> usize {
    count.max(0).try_into().unwrap_or(usize::MAX)
}

fn repeat(call: &Call) -> Result<ArrayRef> {
    let (text, times) = (call.args[0].texts(), call.args[1].integers());
    call.limited_strings(|row, out| out.push_repeated(text(row), at_least_zero(times(row))))
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Left,
    Right,
}

fn pad_signature(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Utf8View, Int64, Utf8View], &[], Utf8View)
}

/// Brings a string to a length. One that is too long loses its end.
fn pad(call: &Call, side: Side) -> Result<ArrayRef> {
    let (text, length, filler) =
        (call.args[0].texts(), call.args[1].integers(), call.args[2].texts());
    call.limited_strings(|row, out| {
        let (length, filler) = (at_least_zero(length(row)), filler(row));
        let text = prefix(text(row), length);
        let (missing, step) = (length - text.chars().count(), filler.chars().count());
        if missing == 0 {
            return out.push(text);
        } else if step == 0 {
            return call.fail(row, || {
                let text = format::quoted_excerpt(text);
                Error::new(ErrorKind::Value, format!("cannot pad {text} with an empty string"))
            });
        }
        let (before, after) = if side == Side::Left { ("", text) } else { (text, "") };
        out.push(before)?;
        out.push_repeated(filler, missing / step)?;
        out.push(prefix(filler, missing % step))?;
        out.push(after)
    })
}

fn replace(call: &Call) -> Result<ArrayRef> {
    let (text, from, to) = (call.args[0].texts(), call.args[1].texts(), call.args[2].texts());
    call.limited_strings(|row, out| match from(row) {
        "" => out.push(text(row)),
        from => Itertools::intersperse(text(row).split(from), to(row))
            .try_for_each(|part| out.push(part)),
    })
}

/// An empty string stays empty, and anything but one character to append gives NULL.
fn append_trailing_char(call: &Call) -> Result<ArrayRef> {
    let (text, last) = (call.args[0].texts(), call.args[1].texts());
    let is_one_char = (0..call.rows).map(|row| last(row).chars().exactly_one().is_ok()).collect();
    let nulls = NullBuffer::union(call.nulls().as_ref(), Some(&is_one_char));
    call.limited_strings_with_nulls(nulls, |row, out| {
        let (text, last) = (text(row), last(row));
        out.push(text)?;
        out.push(if text.is_empty() || text.ends_with(last) { "" } else { last })
    })
}
