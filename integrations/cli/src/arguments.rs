//! The command line's options.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use sigla::CsvOptions;

/// Runs SQL on Parquet, CSV and Arrow files.
///
/// A path is a table, as in SELECT * FROM 'sales/*.parquet'. With neither -c nor -f, SQL comes from standard input, or from a prompt at a terminal.
#[derive(Debug, Parser)]
#[command(name = "sigla", version)]
pub struct Arguments {
    /// Load a Parquet, CSV or Arrow IPC file, or a folder of them, as a table
    #[arg(long = "table", value_name = "NAME=PATH", value_parser = named::<PathBuf>)]
    pub tables: Vec<(String, PathBuf)>,

    /// Give a loaded table a primary key
    #[arg(long = "primary-key", value_name = "NAME=COL[,COL]...", value_parser = named::<String>)]
    primary_keys: Vec<(String, String)>,

    /// Load a small TPC-H and, given no SQL, run a short tour
    #[arg(long)]
    pub demo: bool,

    /// Threads for loading and for queries [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,

    /// The most working memory for a query, such as 2GB [default: what tables leave of 80% of the machine's]
    #[arg(long, value_name = "SIZE")]
    pub memory_limit: Option<ByteSize>,

    /// Where a query puts what does not fit its memory [default: the system's temporary folder]
    #[arg(long, value_name = "PATH")]
    pub spill_folder: Option<PathBuf>,

    /// The most that queries may put there; with 0 they fail instead [default: no limit]
    #[arg(long, value_name = "SIZE")]
    pub spill_limit: Option<ByteSize>,

    /// The most memory for tables and their loading [default: 70% of the machine's]
    #[arg(long, value_name = "SIZE")]
    pub table_memory_limit: Option<ByteSize>,

    /// How results are written
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub format: Format,

    /// Keep encoded strings as dictionary arrays in Arrow output
    #[arg(long)]
    pub keep_dictionaries: bool,

    /// In CSV, put no ' before text that looks like a formula, take none off, and keep rows that are empty or like the header
    #[arg(long)]
    pub exact_csv: bool,

    /// Write each statement's time to standard error
    #[arg(long)]
    pub timing: bool,

    /// Run these statements
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    pub command: Option<String>,

    /// Run the statements in this file
    #[arg(short, long, conflicts_with = "command")]
    pub file: Option<PathBuf>,

    #[command(flatten, next_help_heading = "Reading CSV, where a file leaves it open")]
    csv: CsvArguments,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns, abbreviated at a terminal
    Table,
    /// A header, then a line for each row
    Csv,
    /// An array of objects for each result
    Json,
    /// An Arrow IPC stream for each result
    Arrow,
}

#[derive(Clone, Debug, clap::Args)]
pub struct CsvArguments {
    /// The character between fields; \t is a tab
    #[arg(long, value_name = "CHAR", value_parser = character)]
    csv_delimiter: Option<char>,

    /// The character around fields, or '' for none [default: "]
    #[arg(long, value_name = "CHAR", value_parser = character)]
    csv_quote: Option<char>,

    /// The character before a quote inside quotes, such as \
    #[arg(long, value_name = "CHAR", value_parser = character)]
    csv_escape: Option<char>,

    /// The text's encoding, such as latin1 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    csv_encoding: Option<String>,

    /// How many lines stand above the table
    #[arg(long, value_name = "N")]
    csv_skip: Option<usize>,

    /// How many lines stand below the table
    #[arg(long, value_name = "N")]
    csv_footer: Option<usize>,

    /// Whether the first row names the columns
    #[arg(long, value_name = "true|false", hide_possible_values = true, value_parser = BoolishValueParser::new())]
    csv_header: Option<bool>,

    /// Text that stands for NULL, or '' for none; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    csv_null: Vec<String>,

    /// The decimal mark
    #[arg(long, value_name = ".|,")]
    csv_decimal: Option<char>,

    /// How dates are written, such as %d/%m/%Y
    #[arg(long, value_name = "FORMAT")]
    csv_date_format: Option<String>,

    /// Columns that are text whatever they hold, or '*' for all
    #[arg(long, value_name = "COL[,COL]...", value_delimiter = ',')]
    csv_text: Vec<String>,
}

impl From<CsvArguments> for CsvOptions {
    fn from(arguments: CsvArguments) -> Self {
        let mut options = Self::default();
        CsvArguments {
            csv_delimiter: options.delimiter,
            csv_quote: options.quote,
            csv_escape: options.escape,
            csv_encoding: options.encoding,
            csv_skip: options.skip,
            csv_footer: options.footer,
            csv_header: options.header,
            csv_null: options.null,
            csv_decimal: options.decimal,
            csv_date_format: options.date_format,
            csv_text: options.text,
        } = arguments;
        options
    }
}

/// The flag for a field of [`CsvOptions`], with its line of help.
pub fn csv_flag_help(option: &str) -> Option<String> {
    let id = if option == "exact" { "exact_csv".to_owned() } else { format!("csv_{option}") };
    let command = Arguments::command();
    let flag = command.get_arguments().find(|flag| *flag.get_id() == id)?;
    let names = flag.get_value_names().filter(|_| flag.get_action().takes_values());
    let value: String = names.into_iter().flatten().map(|name| format!(" {name}")).collect();
    Some(format!("--{}{value}: {}", flag.get_long()?, flag.get_help()?))
}

impl Arguments {
    /// Parses the process's arguments, or exits with a message on their use.
    pub fn from_command_line() -> Self {
        let arguments = Self::parse();
        if let Some(problem) = arguments.misplaced_key() {
            Self::command().error(ErrorKind::ArgumentConflict, problem).exit();
        }
        arguments
    }

    /// How every CSV table is read.
    pub fn csv_options(&self) -> CsvOptions {
        let mut options = CsvOptions::from(self.csv.clone());
        (options.exact, options.is_shared) = (self.exact_csv, self.tables.len() > 1);
        options
    }

    /// How a CSV file in a statement is read. A column or a date format may be meant for a table.
    pub fn csv_options_for_sql(&self) -> CsvOptions {
        let mut options = CsvOptions::from(self.csv.clone());
        let may_go_unused = !options.text.is_empty() || options.date_format.is_some();
        options.is_shared = may_go_unused && !self.tables.is_empty();
        options
    }

    /// The columns of a table's primary key, if it has one.
    pub fn primary_key(&self, table: &str) -> Option<impl Iterator<Item = &str>> {
        let (_, columns) = self.primary_keys.iter().find(|(name, _)| same_name(name, table))?;
        Some(columns.split(',').map(str::trim))
    }

    fn misplaced_key(&self) -> Option<String> {
        self.primary_keys.iter().enumerate().find_map(|(index, (name, _))| {
            if !self.tables.iter().any(|(table, _)| same_name(table, name)) {
                Some(format!("--primary-key names {name:?}, which no --table loads"))
            } else if self.primary_keys[..index].iter().any(|(other, _)| same_name(other, name)) {
                Some(format!("{name:?} has two primary keys; join one key's columns with commas"))
            } else {
                None
            }
        })
    }
}

fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
}

fn named<T: From<String>>(text: &str) -> Result<(String, T), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() && !value.is_empty() => {
            Ok((name.to_owned(), value.to_owned().into()))
        }
        _ => Err("expected a name, '=' and a value"),
    }
}

fn character(text: &str) -> Result<char, String> {
    CsvOptions::parse_character(text).map_err(|wanted| format!("expected {wanted}"))
}
