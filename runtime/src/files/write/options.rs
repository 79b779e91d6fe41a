//! The format that a `COPY` statement asks for.

use std::io;
use std::path::Path;

use sigla_planner::{FileFormat, FileOption, Scalar, Value};

#[cfg(feature = "csv")]
use super::csv::Style;
use super::{OutputFormat, Writer};
#[cfg(feature = "csv")]
use crate::files::compression::Compression;
use crate::files::format;
use crate::files::option::{self, Rule};
use crate::{Error, Result};

/// `FORMAT` has been read before any rule is chosen.
const fn format_rule<T>() -> Rule<T> {
    (&["format"], |_, _| Ok(()))
}

#[cfg(feature = "csv")]
const CSV: &[Rule<Style>] = &[
    format_rule(),
    (option::DELIMITER, |to, it| {
        let delimiter = option::character(it).ok().filter(|it| Style::can_delimit(*it));
        delimiter.map(|it| to.delimiter = it).ok_or(r"one character, such as ; or | or \t")
    }),
    (&["header"], |to, it| option::boolean(it).map(|it| to.header = it)),
];

#[cfg(feature = "parquet")]
const PARQUET: &[Rule<parquet::basic::Compression>] = &[
    format_rule(),
    (&["compression"], |to, it| super::parquet::compression(option::text(it)?).map(|it| *to = it)),
];

impl OutputFormat {
    /// The format that the options name, or else the path's extension.
    pub(crate) fn of_copy(path: &Path, given: &[(String, Scalar)]) -> Result<Self> {
        let given = Vec::from_iter(given.iter().map(|(name, it)| (name.clone(), file_option(it))));
        let no_format =
            |cause| Error::copying(path, io::Error::new(io::ErrorKind::Unsupported, cause));
        let named = given.iter().find(|(name, _)| name == "format").map(|(_, value)| value);
        let extension = FileFormat::extension(path).unwrap_or_default().to_string_lossy();
        let name = named.and_then(|name| option::text(name).ok()).unwrap_or(&extension);
        Ok(Self(match (FileFormat::named(name), named) {
            #[cfg(feature = "csv")]
            (Some(FileFormat::Csv), _) => {
                let delimiter = if name.eq_ignore_ascii_case("tsv") { '\t' } else { ',' };
                let mut style = Style { delimiter, ..Style::GUARDED };
                option::apply(CSV, &given, &mut style)?;
                Writer::Csv(style, Compression::of_name(path))
            }
            #[cfg(feature = "parquet")]
            (Some(FileFormat::Parquet), _) => {
                let mut compression = parquet::basic::Compression::SNAPPY;
                option::apply(PARQUET, &given, &mut compression)?;
                Writer::Parquet(compression)
            }
            #[cfg(feature = "ipc")]
            (Some(FileFormat::Arrow), _) => {
                option::apply(&[format_rule()], &given, &mut ())?;
                let is_stream =
                    [name, &extension].iter().any(|it| it.eq_ignore_ascii_case("arrows"));
                if is_stream { Writer::ArrowStream } else { Writer::ArrowFile }
            }
            #[allow(unreachable_patterns, reason = "a feature may be off")]
            (Some(format), _) => return Err(no_format(format::left_out(format))),
            (None, Some(name)) => {
                return Err(option::refuse("format", "parquet, csv or arrow", name));
            }
            (None, None) => {
                let known = format::known_endings();
                let cause =
                    format!("its name does not end in {known}; add (FORMAT csv) or another");
                return Err(no_format(cause));
            }
        }))
    }
}

fn file_option(value: &Scalar) -> FileOption {
    FileOption::Text(match value.value() {
        Value::String(text) => text.to_string(),
        _ => value.to_string(),
    })
}
