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

use std::collections::BTreeMap;
use std::iter;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use arrow_schema::{DataType, Schema, TimeUnit};
use chrono::format::StrftimeItems;
use itertools::Itertools;
use sigla_planner::types;

pub use self::options::CsvOptions;
use self::records::{Field, Record};
use self::sheet::Sheet;
pub(super) use self::sheet::{NULL_MARKERS, QUOTED_ANYWAY, TOTALS};
use self::survey::{Example, Reading, Survey, is_year};
pub(super) use self::value::{Kind, Spelling};
use super::chunk::{Cause, Chunk, Loading, OpenFile};
use super::text::Text;
use crate::exec::Threads;
use crate::{LoadError, Result};

/// Calls `load` with the files that are not empty, whose columns have the types that fit them all.
pub(super) fn with_open_files(
    paths: &[PathBuf],
    options: &CsvOptions,
    threads: &Threads,
    loading: &Loading,
    load: impl FnOnce(Vec<OpenFile>) -> Result<()>,
) -> Result<()> {
    let mut reader = Reader::new(&paths[0], options)?;
    let texts =
        threads.map(paths, |path| Text::read(path, options.encoding.as_deref(), loading))?;
    let files = paths.iter().zip(&texts);
    let sheets =
        threads.map(files, |(path, text)| Sheet::find(path, text, options, &loading.control))?;
    let sheets = sheets.into_iter().flatten().collect_vec();
    if sheets.is_empty() {
        return Err(LoadError::new(&paths[0], "it is empty").into());
    }
    reader.survey(&sheets, threads)?;
    if !options.is_shared {
        reader.check_use(&sheets[0])?;
    }
    load(sheets.iter().map(|sheet| reader.open(sheet, loading)).try_collect()?)
}

struct Reader<'a> {
    options: &'a CsvOptions,
    spellings: [Spelling<'a>; 2],
    /// By the columns' names in lower case.
    readings: BTreeMap<String, Reading>,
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
        Ok(Self { options, spellings: Spelling::both(options), readings: BTreeMap::new() })
    }

    /// Refuses an option that has met nothing to apply to.
    fn check_use(&self, Sheet { source, stretches, .. }: &Sheet) -> Result<(), LoadError> {
        let refuse = |cause, option| Err(LoadError::new(source.path, cause).settled_by(option));
        let is_known = |name: &str| name == "*" || self.readings.contains_key(&name.to_lowercase());
        let has_dates = self.readings.values().any(|reading| reading.data_type.is_temporal());
        match (self.options.text.iter().find(|name| !is_known(name)), &self.options.date_format) {
            (Some(name), _) => refuse(format!("it has no column \"{name}\""), &["text"]),
            (_, Some(format)) if !has_dates && !stretches.is_empty() => {
                refuse(format!("no column has dates in the format {format}"), &["date_format"])
            }
            _ => Ok(()),
        }
    }

    fn is_text(&self, column: &str) -> bool {
        let names_it = |name: &String| name == "*" || name.to_lowercase() == column.to_lowercase();
        self.options.text.iter().any(names_it)
    }

    /// Finds each column's reading from its values in all the files.
    fn survey(&mut self, sheets: &[Sheet], threads: &Threads) -> Result<()> {
        let stretches = sheets.iter().flat_map(|sheet| iter::repeat(sheet).zip(&sheet.stretches));
        let found = threads.map(stretches, |(sheet, rows)| self.survey_rows(sheet, &rows.0))?;
        let (mut found, mut surveys) = (found.into_iter(), BTreeMap::<_, Survey>::new());
        for sheet in sheets {
            let mut own = vec![Survey::default(); sheet.columns.len()];
            for stretch in found.by_ref().take(sheet.stretches.len()) {
                own.iter_mut().zip(stretch).for_each(|(own, later)| own.merge(later, false));
            }
            for ((name, _), own) in sheet.columns.iter().zip(own) {
                surveys.entry(name.to_lowercase()).or_default().merge(own, true);
            }
        }
        let proofs = surveys.values().filter_map(Survey::proof).dedup().collect_vec();
        for (name, survey) in &surveys {
            self.readings.insert(name.clone(), survey.reading(&proofs)?);
        }
        // `NA` and its like are NULL in text too, once a column of another type has them.
        let typed = surveys.iter().filter(|(name, _)| !self.readings[*name].kinds.is_empty());
        let shown = typed.flat_map(|(_, own)| &own.markers).map(|marker| marker.text).counts();
        match surveys.values().flat_map(|own| &own.markers).find(|m| !shown.contains_key(m.text)) {
            Some(word) => {
                Err(word.error("may be text or stand for NULL", &["null", "text"]).into())
            }
            None => Ok(()),
        }
    }

    fn survey_rows<'s>(&self, sheet: &'s Sheet, bytes: &Range<usize>) -> Result<Vec<Survey<'s>>> {
        let mut surveys = vec![Survey::default(); sheet.columns.len()];
        let mut open = sheet.columns.iter().zip(&mut surveys).collect_vec();
        open.retain(|((name, _), _)| !self.is_text(name));
        for row in sheet.rows(bytes.clone()) {
            let Record { bytes, fields } = row?;
            for ((column, position), survey) in &mut open {
                let field = &fields[*position];
                if sheet.text(field).is_some() {
                    let example = Example { sheet, column, offset: bytes.start, text: field.word };
                    survey.add(field, example, &self.spellings);
                }
            }
        }
        Ok(surveys)
    }

    fn open<'s>(
        &'s self,
        sheet: &'s Sheet,
        loading: &'s Loading,
    ) -> Result<OpenFile<'s>, LoadError> {
        let (mut fields, mut typed) = (Vec::new(), Vec::new());
        for (name, position) in &sheet.columns {
            let reading = &self.readings[&name.to_lowercase()];
            fields.push(types::field(name, reading.data_type.clone()));
            typed.extend(reading.kinds.first().map(|_| (&sheet.header.fields[*position], reading)));
        }
        // Over text alone, nothing shows that the row under a word is the header.
        if let (Some(word), []) = (sheet.word_above, &typed[..]) {
            let cause = "it may be a title, or name a column";
            return Err(sheet.source.error(word, cause, &["skip", "delimiter"]));
        }
        // The header may be a row if it fits the columns. Several years over other numbers do not.
        typed.retain(|(name, _)| !name.word.is_empty());
        let fits = |&(name, reading): &(&Field, &Reading)| {
            let kind = self.spellings[reading.spelling].read(name.word).kind;
            let is_value = reading.kinds.contains(&kind) || kind == Kind::Code;
            (is_value || sheet.is_marker(name)) && !sheet.is_marked(name)
        };
        let years = typed.iter().filter(|(name, own)| is_year(name.word) && !own.has_years).count();
        if let (None, [(name, _), ..], ..2) = (self.options.header, &typed[..], years)
            && typed.iter().all(fits)
        {
            let cause = format!("\"{}\" may be a column's name or its first value", name.word);
            return Err(sheet.source.error(sheet.header.bytes.start, &cause, &["header"]));
        }

        let chunks = sheet.stretches.iter().map(|(bytes, rows)| {
            // Each field is copied and gets a view, in buffers that double as they grow.
            let size = 2 * (bytes.len() + rows * sheet.columns.len() * size_of::<u128>());
            let read = move || {
                let _decoding = loading.budget.charge(size)?;
                self.read(sheet, bytes.clone())
            };
            Chunk { rows: *rows, open: Box::new(move || Ok(Box::new(iter::once_with(read)))) }
        });
        let schema = Arc::new(Schema::new(fields));
        Ok(OpenFile { path: sheet.source.path, schema, chunks: chunks.collect() })
    }

    fn read(&self, sheet: &Sheet, bytes: Range<usize>) -> Result<RecordBatch, Cause> {
        let start = |(name, at): &(String, _)| (*at, self.is_text(name), StringViewBuilder::new());
        let mut texts = sheet.columns.iter().map(start).collect_vec();
        for row in sheet.rows(bytes) {
            let fields = row?.fields;
            for (position, is_text, texts) in &mut texts {
                let field = Some(&fields[*position]).filter(|f| *is_text || !sheet.is_marker(f));
                texts.append_option(field.and_then(|field| sheet.text(field)));
            }
        }
        let columns = sheet.columns.iter().zip(texts).map(|((name, _), (.., mut texts))| {
            sheet.source.control.check()?;
            Ok((name, self.convert(texts.finish(), &self.readings[&name.to_lowercase()])?))
        });
        Ok(RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>, Cause>>()?)?)
    }

    fn convert(&self, texts: StringViewArray, reading: &Reading) -> Result<ArrayRef, Cause> {
        let Reading { data_type, spelling, .. } = reading;
        let texts_or_none = texts.iter().map(|text| text.map(str::trim).filter(|t| !t.is_empty()));
        let values = texts_or_none.map(|text| Some(self.spellings[*spelling].read(text?)));
        let tick = match data_type {
            DataType::Utf8View => return Ok(Arc::new(texts)),
            DataType::Date32 => 86_400_000_000_000,
            DataType::Timestamp(TimeUnit::Nanosecond, _) => 1,
            DataType::Timestamp(..) => 1_000,
            _ => {
                let plain: StringViewArray = values.map(|value| Some(value?.plain)).collect();
                return Ok(types::cast(&(Arc::new(plain) as _), data_type)?);
            }
        };
        let ticks: Int64Array = values.map(|value| Some((value?.nanos / tick) as i64)).collect();
        Ok(arrow_cast::cast(&ticks, data_type)?)
    }
}
