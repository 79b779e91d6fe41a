//! Settles what a CSV file leaves open.

use arrow_schema::DataType;

/// The names of some of the options.
pub(super) type Names = &'static [&'static str];

/// Settles what a CSV file leaves open. Most files need none of it, and an error names the option
/// that would help: see [`LoadError::csv_options`](crate::LoadError::csv_options).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CsvOptions {
    /// The ASCII character between fields. By default it is found from the file.
    pub delimiter: Option<char>,
    /// The ASCII character around fields, `"` by default. With `'\0'`, no field is quoted.
    pub quote: Option<char>,
    /// The ASCII character before a quote inside quotes. By default such a quote is doubled.
    pub escape: Option<char>,
    /// A label of the WHATWG Encoding Standard, such as `latin1`; UTF-8 by default. A byte-order
    /// mark overrides it.
    pub encoding: Option<String>,
    /// How many lines stand above the table. By default, those that fill only their first field.
    pub skip: Option<usize>,
    /// How many lines stand below the table.
    pub footer: Option<usize>,
    /// Whether the first row names the columns. By default it must, and must not look like data.
    pub header: Option<bool>,
    /// What stands for NULL, beside an empty field. By default `NA` and its like do, if a column
    /// that is not text has them.
    pub null: Vec<String>,
    /// The decimal mark, `.` or `,`.
    pub decimal: Option<char>,
    /// How dates are written, as for `strftime`: `%d/%m/%Y`. A time of day may follow a date.
    pub date_format: Option<String>,
    /// Columns that are text, whatever they hold. `*` stands for all of them.
    pub text: Vec<String>,
    /// Names for the first columns, in the place of the header's. Unless the first row has just
    /// these, `header` must say whether it is data.
    pub names: Vec<String>,
    /// Columns by name, each with the SQL type that its values are cast to.
    pub types: Vec<(String, DataType)>,
    /// Whether every row and all text are kept as they stand. By default a `'` in front of a formula
    /// is taken off, and rows of only delimiters and repeats of the header are left out.
    pub exact: bool,
    /// Whether these options serve other loads too, so that `text` and `date_format` may go unused.
    pub is_shared: bool,
}

impl CsvOptions {
    /// The character that a user's text stands for, as in SQL's options: `\t` and `tab` are a tab,
    /// and the empty string is `'\0'`. The error says what the text must be.
    pub fn parse_character(text: &str) -> Result<char, &'static str> {
        match text {
            "" => Ok('\0'),
            r"\t" | "tab" => Ok('\t'),
            _ => text.parse().map_err(|_| "one character"),
        }
    }

    /// The type that a column is given.
    pub(super) fn type_of(&self, column: &str) -> Option<&DataType> {
        let is_it = |name: &String| name.eq_ignore_ascii_case(column);
        let is_text = || self.text.iter().any(|name| name == "*" || is_it(name));
        let given = self.types.iter().find(|(name, _)| is_it(name));
        given.map(|(_, data_type)| data_type).or_else(|| is_text().then_some(&DataType::Utf8View))
    }
}
