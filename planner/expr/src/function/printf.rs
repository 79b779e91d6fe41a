//! `printf` and `format`. Their templates differ only in how they spell a [`Style`].

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_schema::DataType::{Boolean, Float64, Utf8View};
use itertools::Itertools;

use super::builtin::Builtin;
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use crate::Result;
use crate::call::Call;
use crate::call::strings::Writer;
use crate::types::parse::Cursor;
use crate::types::{self, exact, format};

/// A double has no more digits after its point.
const MOST_PLACES: usize = 1074;

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["format"], signature, |call| fill(call, braces))
        .fallible()
        .about("template, …", "Values in the place of `{}`, `{1}` or the likes of `{:>10,.2f}`"),
    Builtin::new(&["printf"], signature, |call| fill(call, percent))
        .fallible()
        .about("template, …", "Values in the place of `%s`, `%d` or the likes of `%-10.2f`"),
];

fn signature(args: &[Argument]) -> Option<Signature> {
    args.first().filter(|it| it.data_type.is_null() || *it.data_type == Utf8View)?;
    let parameters = args.iter().map(|arg| match arg.data_type {
        own if own.is_integer() || *own == Boolean => own.clone(),
        own if types::is_number(own) => Float64,
        _ => Utf8View,
    });
    Some(Signature::new(parameters.collect(), Utf8View))
}

/// How to write one value.
#[derive(Default)]
struct Style {
    /// Which value, unless it is the next.
    position: Option<usize>,
    fill: Option<char>,
    align: Option<char>,
    /// What stands before a number that is not negative.
    sign: &'static str,
    shows_radix: bool,
    pads_with_zeros: bool,
    width: usize,
    thousands: Option<char>,
    precision: Option<usize>,
    kind: Option<char>,
    /// Whether it is C's, in which only a decimal integer has a sign.
    is_c: bool,
}

enum Piece<'a> {
    Text(&'a str),
    Value(Style),
}

fn one_of(template: &mut Cursor, choices: &str) -> Option<char> {
    let first = template.0.chars().next().filter(|it| choices.contains(*it))?;
    template.0 = &template.0[first.len_utf8()..];
    Some(first)
}

fn count(template: &mut Cursor) -> Option<usize> {
    template.number(9).map(|count| count as usize)
}

impl Style {
    fn read_flags(&mut self, template: &mut Cursor) {
        while let Some(flag) = one_of(template, "-+ #0,_") {
            match flag {
                '-' => self.align = self.align.or(self.is_c.then_some('<')),
                '+' => self.sign = "+",
                ' ' => self.sign = " ",
                '#' => self.shows_radix = true,
                '0' => self.pads_with_zeros = true,
                separator => self.thousands = Some(separator),
            }
        }
        self.width = count(template).unwrap_or(0);
        self.thousands = one_of(template, ",_").or(self.thousands);
        self.precision = template.skip(".").then(|| count(template).unwrap_or(0));
    }
}

/// The next piece of a template of `printf`, unless it is wrong.
fn percent<'a>(template: &mut Cursor<'a>) -> Option<Piece<'a>> {
    if template.skip("%%") {
        return Some(Piece::Text("%"));
    } else if !template.skip("%") {
        return Some(Piece::Text(template.take(|c| c != '%')));
    }
    let (mut style, mut ahead) =
        (Style { is_c: true, align: None, ..Style::default() }, Cursor(template.0));
    if let Some(position) = count(&mut ahead).filter(|_| ahead.skip("$")) {
        (style.position, *template) = (Some(position.checked_sub(1)?), ahead);
    }
    style.read_flags(template);
    template.take(|c| matches!(c, 'l' | 'h'));
    style.kind = Some(one_of(template, "sdiuxXobceEfFgG")?);
    Some(Piece::Value(style))
}

/// The same for `format`.
fn braces<'a>(template: &mut Cursor<'a>) -> Option<Piece<'a>> {
    if let Some(pair) = ["{{", "}}"].into_iter().find(|pair| template.skip(pair)) {
        return Some(Piece::Text(&pair[1..]));
    } else if !template.skip("{") {
        return Some(template.take(|c| c != '{' && c != '}'))
            .filter(|it| !it.is_empty())
            .map(Piece::Text);
    }
    let mut style = Style { position: count(template), ..Style::default() };
    if template.skip(":") {
        if let Some((fill, '<' | '>' | '^')) =
            template.0.chars().next_tuple().filter(|it: &(char, char)| it.0 != '}')
        {
            (style.fill, template.0) = (Some(fill), &template.0[fill.len_utf8()..]);
        }
        style.align = one_of(template, "<>^");
        style.read_flags(template);
        style.kind = one_of(template, "sdxXobceEfFgG");
    }
    template.skip("}").then_some(Piece::Value(style))
}

fn fill(call: &Call, next: for<'a> fn(&mut Cursor<'a>) -> Option<Piece<'a>>) -> Result<ArrayRef> {
    let text = call.args[0].texts();
    call.limited_strings(|row, out| {
        let (mut template, mut used) = (Cursor(text(row)), 0..);
        let fail = |reason| call.fail(row, || call.invalid(row, reason));
        while !template.0.is_empty() {
            let style = match next(&mut template) {
                Some(Piece::Text(text)) => {
                    out.push(text)?;
                    continue;
                }
                Some(Piece::Value(style)) => style,
                None => return fail("the template is malformed"),
            };
            let Some(value) =
                style.position.or_else(|| used.next()).and_then(|at| call.args.get(at + 1))
            else {
                return fail("the template needs more values");
            };
            if !style.write(value, row, out)? {
                return fail("a value's type does not suit its place in the template");
            }
        }
        Ok(())
    })
}

impl Style {
    /// Says whether the value has a type that it can write.
    fn write(&self, value: &Operand, row: usize, out: &mut Writer) -> Result<bool> {
        let is_text = matches!(self.kind, None | Some('s'));
        let truth = value.values().as_boolean_opt().map(|all| all.value(value.index(row)));
        let number = match (value.data_type(), truth) {
            (Utf8View, _) if !is_text => None,
            (Utf8View, _) => return self.text(value.texts()(row), out).map(|()| true),
            (_, Some(truth)) if is_text => {
                return self.text(&truth.to_string(), out).map(|()| true);
            }
            (_, Some(truth)) => self.integer(truth.into()),
            (Float64, _) => self.double(value.doubles()(row)),
            _ => self.integer(exact::value(value.values(), value.index(row))?),
        };
        let Some((prefix, digits)) = number else { return Ok(false) };
        if self.pads_with_zeros && self.align.is_none() {
            out.push(&prefix)?;
            out.push_repeated("0", self.width.saturating_sub(prefix.len() + digits.len()))?;
            return out.push(&digits).map(|()| true);
        }
        self.pad(&(prefix + &digits), '>', out).map(|()| true)
    }

    fn text(&self, text: &str, out: &mut Writer) -> Result<()> {
        let kept = self.precision.map_or(text, |most| super::substring::prefix(text, most));
        self.pad(kept, if self.is_c { '>' } else { '<' }, out)
    }

    fn pad(&self, text: &str, usual: char, out: &mut Writer) -> Result<()> {
        let missing = self.width - text.chars().take(self.width).count();
        let before = match self.align.unwrap_or(usual) {
            '<' => 0,
            '^' => missing / 2,
            _ => missing,
        };
        let fill = self.fill.unwrap_or(' ').to_string();
        out.push_repeated(&fill, before)?;
        out.push(text)?;
        out.push_repeated(&fill, missing - before)
    }

    /// The sign and the radix, and then the digits.
    fn integer(&self, value: i128) -> Option<(String, String)> {
        let is_unsigned = self.is_c && matches!(self.kind, Some('u' | 'x' | 'X' | 'o'));
        let value = if is_unsigned { i128::from(value as u64) } else { value };
        let least_digits =
            self.precision.map_or(Some(0), |it| (self.is_c && it <= MOST_PLACES).then_some(it))?;
        let magnitude = value.unsigned_abs();
        let (radix, digits) = match self.kind.unwrap_or('d') {
            'd' | 'i' | 'u' => ("", self.grouped(&format!("{magnitude:0least_digits$}"))),
            'x' => ("0x", format!("{magnitude:0least_digits$x}")),
            'X' => ("0X", format!("{magnitude:0least_digits$X}")),
            'o' => ("0", format!("{magnitude:0least_digits$o}")),
            'b' => ("0b", format!("{magnitude:0least_digits$b}")),
            'c' => ("", char::from_u32(value.try_into().ok()?)?.into()),
            _ => return None,
        };
        let sign = if value < 0 { "-" } else { self.sign };
        Some((format!("{sign}{}", if self.shows_radix { radix } else { "" }), digits))
    }

    fn double(&self, value: f64) -> Option<(String, String)> {
        let (magnitude, places) = (value.abs(), self.precision.unwrap_or(6));
        let digits = match self.kind.map(|kind| kind.to_ascii_lowercase()) {
            Some('s' | 'd' | 'i' | 'u' | 'x' | 'o' | 'b' | 'c') => return None,
            _ if places > MOST_PLACES => return None,
            None if self.precision.is_none() => format::float(magnitude),
            _ if !value.is_finite() => format::float(magnitude),
            Some('f') => format!("{magnitude:.places$}"),
            Some('e') => {
                let (digits, exponent) = scientific(magnitude, places);
                format!("{digits}e{exponent:+03}")
            }
            _ => general(magnitude, places.max(1)),
        };
        let is_upper = self.kind.is_some_and(|kind| kind.is_ascii_uppercase());
        let sign = if value.is_sign_negative() && !value.is_nan() { "-" } else { self.sign };
        Some((
            sign.to_owned(),
            self.grouped(&if is_upper { digits.to_ascii_uppercase() } else { digits }),
        ))
    }

    /// A number with its thousands set apart, if they are to be.
    fn grouped(&self, number: &str) -> String {
        let whole = number.bytes().take_while(u8::is_ascii_digit).count();
        let separator = |at: usize| {
            self.thousands.filter(|_| (1..whole).contains(&at) && (whole - at).is_multiple_of(3))
        };
        number
            .char_indices()
            .flat_map(|(at, digit)| separator(at).into_iter().chain([digit]))
            .collect()
    }
}

fn scientific(value: f64, places: usize) -> (String, i32) {
    let text = format!("{value:.places$e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (digits.to_owned(), exponent.parse().unwrap_or(0))
}

/// C's `%g`: this many significant digits without trailing zeros, and an exponent only if need be.
fn general(value: f64, significant: usize) -> String {
    let trimmed = |digits: String| match digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => digits,
    };
    match scientific(value, significant - 1) {
        (_, exponent) if (-4..significant as i32).contains(&exponent) => {
            trimmed(format!("{value:.*}", (significant as i32 - 1 - exponent) as usize))
        }
        (digits, exponent) => format!("{}e{exponent:+03}", trimmed(digits)),
    }
}
