//! The options of `read_parquet`, `read_csv` and `read_arrow`.

use sigla_planner::{FileFormat, Files};

#[cfg(feature = "csv")]
use super::CsvOptions;
use super::option::{self, Rule, boolean, text};
#[cfg(feature = "csv")]
use super::option::{DELIMITER, character, columns, count, list};
use crate::Result;

/// How files become a source.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReadOptions {
    #[cfg(feature = "csv")]
    pub csv: CsvOptions,
    /// Whether folders such as `year=2024` give columns.
    pub has_partitions: bool,
    /// The column that has each row's path.
    pub name_column: Option<String>,
}

const GENERAL: &[Rule<ReadOptions>] = &[
    (&["hive_partitioning"], |to, it| boolean(it).map(|it| to.has_partitions = it)),
    (&["filename"], |to, it| {
        // Other spellings of a boolean, such as `f` and `n`, may be a column's name.
        to.name_column = match &*text(it)?.to_ascii_lowercase() {
            "true" | "1" => Some("filename".to_owned()),
            "false" | "0" => None,
            _ => Some(text(it)?.to_owned()),
        };
        Ok(())
    }),
    (&["union_by_name"], |_, it| {
        boolean(it)?.then_some(()).ok_or("true, since columns always match by name")
    }),
];

#[cfg(not(feature = "csv"))]
const CSV: &[Rule<ReadOptions>] = &[];

#[cfg(feature = "csv")]
const CSV: &[Rule<ReadOptions>] = &[
    (DELIMITER, |to, it| character(it).map(|it| to.csv.delimiter = Some(it))),
    (&["quote"], |to, it| character(it).map(|it| to.csv.quote = Some(it))),
    (&["escape"], |to, it| character(it).map(|it| to.csv.escape = Some(it).filter(|c| *c != '\0'))),
    (&["decimal_separator", "decimal"], |to, it| character(it).map(|it| to.csv.decimal = Some(it))),
    (&["header"], |to, it| boolean(it).map(|it| to.csv.header = Some(it))),
    (&["exact"], |to, it| boolean(it).map(|it| to.csv.exact = it)),
    (&["skip"], |to, it| count(it).map(|it| to.csv.skip = Some(it))),
    (&["footer"], |to, it| count(it).map(|it| to.csv.footer = Some(it))),
    (&["nullstr", "null"], |to, it| list(it).map(|it| to.csv.null = it)),
    (&["text"], |to, it| list(it).map(|it| to.csv.text.extend(it))),
    (&["names", "column_names"], |to, it| list(it).map(|it| to.csv.names = it)),
    (&["dateformat", "date_format"], |to, it| {
        text(it).map(|it| to.csv.date_format = Some(it.into()))
    }),
    (&["encoding"], |to, it| {
        // The Encoding Standard knows DuckDB's `latin-1` without its hyphen.
        text(it).map(|it| to.csv.encoding = Some(it.replace("latin-1", "latin1")))
    }),
    (&["all_varchar"], |to, it| boolean(it).map(|it| to.csv.text.extend(it.then(|| "*".into())))),
    (&["types", "dtypes", "column_types"], |to, it| columns(it).map(|it| to.csv.types.extend(it))),
    (&["columns"], |to, it| {
        to.csv.names = columns(it)?.map(|(name, _)| name).collect();
        columns(it).map(|it| to.csv.types.extend(it))
    }),
    // These three change nothing: a file's first bytes show its compression, and all values count.
    (&["compression"], |_, it| {
        let is_known = ["auto", "none", "gzip", "zstd"].contains(&&*text(it)?.to_ascii_lowercase());
        is_known.then_some(()).ok_or("auto, none, gzip or zstd")
    }),
    (&["auto_detect"], |_, it| boolean(it).map(drop)),
    (&["sample_size"], |_, it| text(it)?.parse::<i64>().map(drop).map_err(|_| "a whole number")),
];

impl ReadOptions {
    /// A session's defaults, with `exact_csv` as that of `exact`, under the options that `files` have.
    pub fn of(files: &Files, defaults: Option<&Self>, exact_csv: bool) -> Result<Self> {
        let mut options = Self { has_partitions: true, ..defaults.cloned().unwrap_or_default() };
        #[cfg(feature = "csv")]
        {
            options.csv.exact |= exact_csv;
        }
        let own = if files.format == Some(FileFormat::Csv) { CSV } else { &[] };
        option::apply(&[own, GENERAL].concat(), &files.options, &mut options).map(|()| options)
    }
}
