//! The format that a `COPY` statement asks for.

use std::io;
use std::path::Path;

use itertools::Itertools;
use sigla_planner::{FileFormat, Scalar, Value};

#[cfg(feature = "csv")]
use super::csv::Style;
use super::{Kind, OutputFormat};
#[cfg(feature = "csv")]
use crate::files::compression::Compression;
use crate::files::format::{self, KNOWN};
use crate::files::switch;
use crate::{Error, Result};

impl OutputFormat {
    /// The format that the options name, or else the path's extension.
    pub(crate) fn of_copy(path: &Path, given: &[(String, Scalar)]) -> Result<Self> {
        let options = Given(given);
        let no_format =
            |cause| Error::copying(path, io::Error::new(io::ErrorKind::Unsupported, cause));
        let extension = FileFormat::extension(path).map(|end| end.to_string_lossy());
        let name = options.text("format")?.or(extension.as_deref()).unwrap_or_default();
        let (kind, known): (Kind, &[&str]) = match FileFormat::named(name) {
            #[cfg(feature = "csv")]
            Some(FileFormat::Csv) => {
                let delimiter = if name.eq_ignore_ascii_case("tsv") { '\t' } else { ',' };
                let usual = Style { delimiter, ..Style::GUARDED };
                let kind = Kind::Csv(options.csv_style(usual)?, Compression::of_name(path));
                (kind, &["format", "delimiter", "header"])
            }
            #[cfg(feature = "parquet")]
            Some(FileFormat::Parquet) => {
                let compression = options.choice("compression", &super::parquet::compressions())?;
                (Kind::Parquet(compression), &["format", "compression"])
            }
            #[cfg(feature = "ipc")]
            Some(FileFormat::Arrow) => {
                let is_stream = [Some(name), extension.as_deref()]
                    .into_iter()
                    .flatten()
                    .any(|name| name.eq_ignore_ascii_case("arrows"));
                (if is_stream { Kind::ArrowStream } else { Kind::ArrowFile }, &["format"])
            }
            #[allow(unreachable_patterns, reason = "a feature may be off")]
            Some(format) => return Err(no_format(format::left_out(format))),
            None if options.get("format").is_some() => {
                return Err(options.refuse("format", "parquet, csv or arrow"));
            }
            None => {
                let cause =
                    format!("its name does not end in {KNOWN}; add (FORMAT csv) or another");
                return Err(no_format(cause));
            }
        };
        match given.iter().find(|(option, _)| !known.contains(&option.as_str())) {
            Some((option, _)) => Err(Error::bind(format!(
                "COPY to {name} has no option {option}, only {}",
                known.join(", ")
            ))),
            None => Ok(Self(kind)),
        }
    }
}

struct Given<'a>(&'a [(String, Scalar)]);

impl<'a> Given<'a> {
    fn get(&self, name: &str) -> Option<&'a Scalar> {
        self.0.iter().find(|(given, _)| given == name).map(|(_, value)| value)
    }

    fn text(&self, name: &str) -> Result<Option<&'a str>> {
        match self.get(name).map(Scalar::value) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(self.refuse(name, "text")),
        }
    }

    /// The first of `choices` is the default.
    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let wanted = self.text(name)?.unwrap_or(choices[0].0);
        let found = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(wanted));
        let all = || format!("one of {}", choices.iter().map(|(choice, _)| choice).join(", "));
        found.map(|(_, value)| *value).ok_or_else(|| self.refuse(name, &all()))
    }

    #[cfg(feature = "csv")]
    fn csv_style(&self, usual: Style) -> Result<Style> {
        let delimiter = match self.text("delimiter")? {
            None => Some(usual.delimiter),
            Some(r"\t") => Some('\t'),
            Some(text) => text.parse().ok().filter(|delimiter| Style::can_delimit(*delimiter)),
        };
        let header = self.get("header").map_or(Some(usual.header), switch::read);
        Ok(Style {
            delimiter: delimiter
                .ok_or_else(|| self.refuse("delimiter", r"one character, such as ; or | or \t"))?,
            header: header.ok_or_else(|| self.refuse("header", "true or false"))?,
            ..usual
        })
    }

    fn refuse(&self, name: &str, wanted: &str) -> Error {
        let value = self.get(name).iter().join("");
        Error::bind(format!("the option {name} must be {wanted}, not {value}"))
    }
}
