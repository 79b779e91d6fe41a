//! Reads CSV as people save it, and refuses where a reading would be a guess.
//!
//! The text is passed over three times: to find the rows, to survey every value for the columns'
//! types, and to convert them. The last two work on stretches of rows side by side.

mod dialect;
mod options;
mod records;
mod sheet;
mod survey;
mod value;

use std::collections::HashMap;
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::builder::StringViewBuilder;
use arrow_schema::{DataType, Schema, SchemaRef};
use chrono::format::StrftimeItems;

pub use options::CsvOptions;

use self::records::Field;
use self::sheet::{Sheet, Stretch};
use self::survey::{Place, Reading, Survey};
use self::value::{Spelling, Value};
use super::chunk::{Cause, Chunk, OpenFile};
use crate::threads::Threads;
use crate::{LoadError, Result};

/// What programs and people write for a missing value.
const NULL_MARKERS: [&str; 7] = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", r"\N"];

/// Calls `load` with the files, whose columns have the types that fit all of them.
pub(super) fn with_open_files(
    paths: &[PathBuf],
    options: &CsvOptions,
    threads: &Threads,
    load: impl FnOnce(Vec<OpenFile>) -> Result<()>,
) -> Result<()> {
    let reader = Reader::new(&paths[0], options)?;
    let texts = threads.map(paths, |path| Ok(dialect::read_text(path, options)?))?;
    let files = paths.iter().zip(&texts);
    let sheets = threads.map(files, |(path, text)| Ok(Sheet::find(path, text, options)?))?;
    let readings = survey::readings(&reader.survey(&sheets, threads)?)?;
    let files = sheets.iter().map(|sheet| reader.open(sheet, &readings));
    load(files.collect::<Result<_, _>>()?)
}

struct Reader<'a> {
    options: &'a CsvOptions,
    spellings: [Spelling<'a>; 2],
}

impl<'a> Reader<'a> {
    fn new(path: &Path, options: &'a CsvOptions) -> Result<Self, LoadError> {
        if !matches!(options.decimal, None | Some('.' | ',')) {
            let cause = "the decimal mark must be '.' or ','";
            return Err(LoadError::new(path, cause).settled_by(&["decimal"]));
        }
        if let Some(format) = &options.date_format
            && (!format.contains('%') || StrftimeItems::new(format).parse().is_err())
        {
            let cause = format!("{format:?} is not a strftime format");
            return Err(LoadError::new(path, cause).settled_by(&["date_format"]));
        }
        Ok(Self { options, spellings: Spelling::both(options) })
    }

    fn is_text(&self, column: &str) -> bool {
        self.options
            .text
            .iter()
            .any(|name| name == "*" || name.to_lowercase() == column.to_lowercase())
    }

    /// A field's text, unless it is NULL in a column of any type.
    fn text<'f>(&self, sheet: &Sheet, field: &'f Field) -> Option<&'f str> {
        let text =
            if sheet.is_padded && !field.is_quoted { field.text.trim() } else { &field.text };
        let is_null = text.is_empty() || self.options.null.iter().any(|null| null == text.trim());
        (!is_null || (field.is_quoted && sheet.quotes_matter && text.is_empty())).then_some(text)
    }

    /// Surveys each column of all the files, under its name in lower case.
    fn survey<'s>(
        &self,
        sheets: &'s [Sheet],
        threads: &Threads,
    ) -> Result<Vec<(String, Survey<'s>)>> {
        let mut surveys = Vec::new();
        let mut positions = HashMap::new();
        for column in sheets.iter().flat_map(|sheet| &sheet.columns) {
            positions.entry(column.name.to_lowercase()).or_insert_with_key(|name| {
                surveys.push((name.clone(), Survey::default()));
                surveys.len() - 1
            });
        }
        let stretches = sheets.iter().flat_map(|sheet| iter::repeat(sheet).zip(&sheet.stretches));
        let found =
            threads.map(stretches, |(sheet, rows)| Ok(self.survey_stretch(sheet, rows)?))?;
        let mut found = found.into_iter();
        for sheet in sheets {
            let mut own = vec![Survey::default(); sheet.columns.len()];
            for stretch in found.by_ref().take(sheet.stretches.len()) {
                own.iter_mut().zip(stretch).for_each(|(own, later)| own.merge(later));
            }
            for (column, own) in sheet.columns.iter().zip(own) {
                surveys[positions[&column.name.to_lowercase()]].1.merge_file(own);
            }
        }
        Ok(surveys)
    }

    fn survey_stretch<'s>(
        &self,
        sheet: &'s Sheet,
        stretch: &Stretch,
    ) -> Result<Vec<Survey<'s>>, LoadError> {
        let mut surveys = vec![Survey::default(); sheet.columns.len()];
        let mut open: Vec<_> = sheet.columns.iter().zip(&mut surveys).collect();
        open.retain(|(column, _)| !self.is_text(&column.name));
        sheet.for_each_row(stretch.bytes.clone(), |bytes, fields| {
            for (column, survey) in &mut open {
                let field = &fields[column.position];
                let place = Place { sheet, column: &column.name, offset: bytes.start };
                let may_be_marker =
                    self.options.null.is_empty() && !(field.is_quoted && sheet.quotes_matter);
                match self.text(sheet, field).map_or("", str::trim) {
                    "" => {}
                    text if may_be_marker && NULL_MARKERS.contains(&text) => {
                        survey.add_marker(text, place)
                    }
                    text => survey.add(text, place, &self.spellings),
                }
            }
            Ok(())
        })?;
        Ok(surveys)
    }

    fn open<'s>(
        &'s self,
        sheet: &'s Sheet,
        readings: &'s HashMap<String, Reading>,
    ) -> Result<OpenFile<'s>, LoadError> {
        let names = || sheet.columns.iter().map(|column| &column.name);
        let readings: Vec<_> = names().map(|name| &readings[&name.to_lowercase()]).collect();
        let columns = || names().zip(&readings);

        let mut typed =
            columns().filter(|(_, reading)| reading.data_type != DataType::Utf8View).peekable();
        // Over text alone, nothing shows that the row under a word is the header.
        if let (Some(word), None) = (sheet.word_above, typed.peek()) {
            let error = sheet.source.error(word, "it may be a title, or name a column");
            return Err(error.settled_by(&["skip", "delimiter"]));
        }
        if let (None, Some((name, _))) = (self.options.header, typed.peek().copied())
            && typed
                .all(|(name, reading)| self.spellings[reading.spelling].read(name) != Value::Text)
        {
            let cause = format!("\"{name}\" may be a column's name or its first value");
            return Err(sheet.source.error(sheet.start, cause).settled_by(&["header"]));
        }

        let fields = columns()
            .map(|(name, reading)| arrow_schema::Field::new(name, reading.data_type.clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let chunks = sheet.stretches.iter().map(|stretch| {
            let (schema, readings) = (Arc::clone(&schema), readings.clone());
            let convert = move || self.convert(sheet, stretch, schema, &readings);
            Chunk { rows: stretch.rows, open: Box::new(|| Ok(Box::new(iter::once_with(convert)))) }
        });
        Ok(OpenFile { path: sheet.source.path, chunks: chunks.collect(), schema })
    }

    fn convert(
        &self,
        sheet: &Sheet,
        stretch: &Stretch,
        schema: SchemaRef,
        readings: &[&Reading],
    ) -> Result<RecordBatch, Cause> {
        let builder = |_| StringViewBuilder::with_capacity(stretch.rows);
        let mut texts: Vec<_> = readings.iter().map(builder).collect();
        sheet.for_each_row(stretch.bytes.clone(), |_, fields| {
            for (column, texts) in sheet.columns.iter().zip(&mut texts) {
                texts.append_option(self.text(sheet, &fields[column.position]));
            }
            Ok(())
        })?;
        let columns = texts.into_iter().zip(readings).map(|(mut texts, reading)| {
            self.spellings[reading.spelling].read_column(texts.finish(), &reading.data_type)
        });
        Ok(RecordBatch::try_new(schema, columns.collect())?)
    }
}
