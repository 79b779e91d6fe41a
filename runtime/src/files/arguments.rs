//! The options of `read_parquet`, `read_csv` and `read_arrow`.

use itertools::Itertools;
use sigla_planner::{FileFormat, FileOption, Files};

#[cfg(feature = "csv")]
use super::CsvOptions;
use crate::{Error, Result};

/// How files become a source.
#[derive(Clone, Default)]
pub(super) struct ReadOptions {
    #[cfg(feature = "csv")]
    pub csv: CsvOptions,
    /// Whether folders such as `year=2024` give columns.
    pub has_partitions: bool,
    /// The column that has each row's path.
    pub name_column: Option<String>,
}

/// An option's names, and what takes its value. That fails with what the value must be.
type Rule = (&'static [&'static str], fn(&mut ReadOptions, &FileOption) -> Result<(), Wanted>);
type Wanted = &'static str;

const GENERAL: &[Rule] = &[
    (&["hive_partitioning"], |to, it| boolean(it).map(|it| to.has_partitions = it)),
    (&["filename"], |to, it| {
        let named = boolean(it).map(|it| it.then_some("filename")).or_else(|_| text(it).map(Some));
        named.map(|name| to.name_column = name.map(str::to_owned))
    }),
    (&["union_by_name"], |_, it| {
        boolean(it)?.then_some(()).ok_or("true, since columns always match by name")
    }),
];

#[cfg(not(feature = "csv"))]
const CSV: &[Rule] = &[];

#[cfg(feature = "csv")]
const CSV: &[Rule] = &[
    (&["delim", "sep", "delimiter"], |to, it| character(it).map(|it| to.csv.delimiter = Some(it))),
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
        let is_known = ["auto", "none", "gzip", "zstd"].contains(&&*text(it)?.to_lowercase());
        is_known.then_some(()).ok_or("auto, none, gzip or zstd")
    }),
    (&["auto_detect"], |_, it| boolean(it).map(drop)),
    (&["sample_size"], |_, it| text(it)?.parse::<i64>().map(drop).map_err(|_| "a whole number")),
];

impl ReadOptions {
    pub fn of(files: &Files, exact_csv: bool) -> Result<Self> {
        let mut options = Self { has_partitions: true, ..Self::default() };
        #[cfg(feature = "csv")]
        {
            options.csv.exact = exact_csv;
        }
        let own = if files.format == Some(FileFormat::Csv) { CSV } else { &[] };
        let (rules, mut given) = (own.iter().chain(GENERAL).collect_vec(), Vec::new());
        for (name, value) in &files.options {
            let Some((names, take)) = rules.iter().find(|(names, _)| names.contains(&&**name))
            else {
                let known = rules.iter().flat_map(|(names, _)| *names);
                return Err(sigla_planner::Error::unknown_name("option", name, known).into());
            };
            if given.contains(&names) {
                return Err(Error::bind(format!("the option {name} is given twice")));
            }
            given.push(names);
            take(&mut options, value).map_err(|wanted| {
                Error::bind(format!("the option {name} must be {wanted}, not {value}"))
            })?;
        }
        Ok(options)
    }
}

fn text(value: &FileOption) -> Result<&str, Wanted> {
    if let FileOption::Text(text) = value { Ok(text) } else { Err("a single value") }
}

fn boolean(value: &FileOption) -> Result<bool, Wanted> {
    match &*text(value)?.to_ascii_lowercase() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err("true or false"),
    }
}

fn count(value: &FileOption) -> Result<usize, Wanted> {
    text(value)?.parse().map_err(|_| "a count")
}

/// The empty string stands for no character.
fn character(value: &FileOption) -> Result<char, Wanted> {
    match text(value)? {
        "" => Ok('\0'),
        r"\t" => Ok('\t'),
        text => text.parse().map_err(|_| "one character"),
    }
}

fn list(value: &FileOption) -> Result<Vec<String>, Wanted> {
    match value {
        FileOption::List(items) => Ok(items.clone()),
        _ => Ok(vec![text(value).map_err(|_| "a string or a list of them")?.to_owned()]),
    }
}

fn columns(
    value: &FileOption,
) -> Result<impl Iterator<Item = (String, arrow_schema::DataType)>, Wanted> {
    let FileOption::Columns(columns) = value else { return Err("like {'id': 'INTEGER'}") };
    Ok(columns.fields().iter().map(|field| (field.name().clone(), field.data_type().clone())))
}
