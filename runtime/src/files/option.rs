//! Reads the options of `read_csv`, `COPY` and their like, so that a value means the same in each.
//!
//! A statement has a list of [`Rule`]s, one for each of its options.

use arrow_schema::DataType;
use sigla_planner::{FileOption, Scalar, Value};

use crate::{Error, Result};

/// An option's names, and what puts its value in a `T`.
pub(super) type Rule<T> = (&'static [&'static str], fn(&mut T, &FileOption) -> Result<(), Wanted>);
/// What a value that is refused must be.
pub(super) type Wanted = &'static str;

#[cfg(feature = "csv")]
pub(super) const DELIMITER: &[&str] = &["delim", "sep", "delimiter"];

/// Hands each of the `given` options to its rule.
pub(super) fn apply<T>(
    rules: &[Rule<T>],
    given: &[(String, FileOption)],
    to: &mut T,
) -> Result<()> {
    let mut seen = Vec::new();
    for (name, value) in given {
        let Some((names, take)) = rules.iter().find(|(names, _)| names.contains(&&**name)) else {
            let known = rules.iter().flat_map(|(names, _)| *names);
            return Err(sigla_planner::Error::unknown_name("option", name, known).into());
        };
        if seen.contains(&names) {
            return Err(Error::bind(format!("the option {name} is given twice")));
        }
        seen.push(names);
        take(to, value).map_err(|wanted| refuse(name, wanted, value))?;
    }
    Ok(())
}

pub(super) fn refuse(name: &str, wanted: Wanted, value: &FileOption) -> Error {
    Error::bind(format!("the option {name} must be {wanted}, not {value}"))
}

/// The ways to write "on" and "off", in a setting too.
pub(crate) fn switch(value: &Scalar) -> Option<bool> {
    match value.value() {
        Value::String(word) if word.eq_ignore_ascii_case("on") => Some(true),
        Value::String(word) if word.eq_ignore_ascii_case("off") => Some(false),
        _ => match value.cast_exact(&DataType::Boolean)?.value() {
            Value::Boolean(value) => Some(*value),
            _ => None,
        },
    }
}

pub(super) fn text(value: &FileOption) -> Result<&str, Wanted> {
    if let FileOption::Text(text) = value { Ok(text) } else { Err("a single value") }
}

pub(super) fn boolean(value: &FileOption) -> Result<bool, Wanted> {
    switch(&text(value)?.into()).ok_or("true or false")
}

pub(super) fn count(value: &FileOption) -> Result<usize, Wanted> {
    text(value)?.parse().map_err(|_| "a count")
}

#[cfg(feature = "csv")]
pub(super) fn character(value: &FileOption) -> Result<char, Wanted> {
    super::CsvOptions::parse_character(text(value)?)
}

pub(super) fn list(value: &FileOption) -> Result<Vec<String>, Wanted> {
    match value {
        FileOption::List(items) => Ok(items.clone()),
        _ => Ok(vec![text(value).map_err(|_| "a string or a list of them")?.to_owned()]),
    }
}

pub(super) fn columns(
    value: &FileOption,
) -> Result<impl Iterator<Item = (String, DataType)>, Wanted> {
    let FileOption::Columns(columns) = value else { return Err("like {'id': 'INTEGER'}") };
    Ok(columns.fields().iter().map(|field| (field.name().clone(), field.data_type().clone())))
}
