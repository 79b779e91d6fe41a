//! The first of the two passes over CSV files, which checks every row and infers the columns' types.
//!
//! It reads all values and not a sample, so that no scan can meet one that its column's type does not
//! hold. Threads take blocks in any order, and merge what they find. Columns of one name get one type
//! from all the files. Each block's place and count of rows are kept, and become a scan's splits.

use std::collections::BTreeMap;
use std::iter;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringViewArray};
use arrow_schema::Schema;
use chrono::format::StrftimeItems;
use itertools::{Itertools, izip};
use parking_lot::Mutex;
use sigla_planner::types;

use super::BLOCK_BYTES;
use super::blocks::{Block, Blocks, Extent};
use super::column::Column;
use super::inference::{Classifier, Reading, TypeInference, is_year};
use super::options::CsvOptions;
use super::scan::CsvFile;
use super::sheet::{Doubt, Quoting, Sheet};
use super::value::{FieldKind, Spelling};
use crate::exec::{Control, Threads};
use crate::files::chunk::OpenFile;
use crate::files::disk::DiskFile;
use crate::{LoadError, Result};

/// By the columns' names in lower case.
type Readings = BTreeMap<String, Reading>;

/// What a file's blocks have shown so far. They come in any order.
struct Findings<'a> {
    quoting: Quoting,
    /// These two are by the position of a field.
    inferences: Vec<TypeInference<'a>>,
    is_filled: Vec<bool>,
    blocks: Vec<(Extent, usize)>,
    /// Where the last block with rows ends, and what is unclear about its end.
    last: (u64, Option<Doubt>),
    /// Where the header is first repeated.
    repeated_header: Option<u64>,
}

pub(super) fn run(
    files: &[DiskFile],
    options: &CsvOptions,
    threads: &Threads,
    control: &Control,
) -> Result<Vec<OpenFile>> {
    check_options(&files[0].path, options)?;
    let (spellings, options) = (Arc::new(Spelling::both(options)), Arc::new(options.clone()));
    let find = |file: &DiskFile| Sheet::find(file.clone(), &options, control);
    let mut sheets =
        threads.map_with_caller(files.iter(), find)?.into_iter().flatten().collect_vec();
    if sheets.is_empty() {
        return Err(LoadError::new(&files[0].path, "it is empty").into());
    }
    // What quotes mean is first judged by a file's top. If later rows overturn that, all is read again.
    let found = loop {
        let found = infer(&sheets, &spellings, threads, control)?;
        let quoting = found.iter().map(|it| it.quoting).collect_vec();
        if sheets.iter().map(|sheet| &sheet.quoting).eq(&quoting) {
            break found;
        }
        drop(found);
        sheets.iter_mut().zip(quoting).for_each(|(sheet, quoting)| sheet.quoting = quoting);
    };

    let (mut inferences, mut layouts) = (BTreeMap::<_, TypeInference>::new(), Vec::new());
    for (sheet, mut found) in sheets.iter().zip(found) {
        if let (_, Some((offset, cause, options))) = found.last {
            return Err(sheet.text.error(offset, &cause, options).into());
        }
        let positions = sheet.columns(&found.is_filled)?;
        for position in &positions {
            let own = std::mem::take(&mut found.inferences[*position]);
            inferences
                .entry(sheet.names[*position].to_ascii_lowercase())
                .or_default()
                .add_file(own);
        }
        found.blocks.sort_unstable_by_key(|(extent, _)| extent.bytes.start);
        layouts.push((positions, found.blocks, found.repeated_header));
    }
    let readings = readings(inferences, &options)?;
    if !options.is_shared {
        check_use(&sheets[0], &readings, layouts[0].1.iter().any(|(_, rows)| *rows > 0))?;
    }

    let files =
        sheets.into_iter().zip(layouts).map(|(sheet, (positions, blocks, repeated_header))| {
            let column = |position: usize| Column {
                position,
                reading: readings[&sheet.names[position].to_ascii_lowercase()].clone(),
                given: options.type_of(&sheet.names[position]).map(types::normalize),
            };
            let columns = positions.into_iter().map(column).collect_vec();
            check_header(&sheet, &columns, &spellings)?;
            if let Some(offset) = repeated_header
                && columns.iter().all(|column| may_hold_its_name(&sheet, column, &spellings))
            {
                let cause = "it may be a row, or repeat the header";
                return Err(sheet.text.error(offset, cause, &["exact"]).into());
            }
            let field =
                |it: &Column| types::field(&sheet.names[it.position], it.data_type().clone());
            let schema = Arc::new(Schema::new(columns.iter().map(field).collect_vec()));
            let (path, spellings) = (sheet.text.file.path.clone(), spellings.clone());
            let file = Arc::new(CsvFile { sheet, spellings, schema, columns, blocks });
            Ok(OpenFile { path, source: Arc::new(file) })
        });
    files.collect()
}

fn check_options(path: &Path, options: &CsvOptions) -> Result<(), LoadError> {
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
    Ok(())
}

fn infer<'a>(
    sheets: &'a [Sheet],
    spellings: &[Spelling; 2],
    threads: &Threads,
    control: &Control,
) -> Result<Vec<Findings<'a>>> {
    let found = sheets.iter().map(|sheet| Mutex::new(Findings::new(sheet))).collect_vec();
    let blocks = sheets.iter().zip(&found).flat_map(|(sheet, found)| {
        let mut blocks = None;
        let mut next = move || match &mut blocks {
            Some(blocks) => Blocks::next(blocks, sheet.dialect, BLOCK_BYTES),
            None => blocks.insert(sheet.blocks(control)?).next(sheet.dialect, BLOCK_BYTES),
        };
        iter::from_fn(move || next().transpose()).map(move |block| (sheet, block, found))
    });
    threads.map_with_caller(blocks, |(sheet, block, found)| {
        let later = Findings::of(sheet, block?, spellings, control)?;
        found.lock().merge(later);
        Ok(())
    })?;
    Ok(found.into_iter().map(Mutex::into_inner).collect())
}

impl<'a> Findings<'a> {
    fn new(sheet: &Sheet) -> Self {
        Self {
            quoting: sheet.quoting,
            inferences: vec![TypeInference::default(); sheet.names.len()],
            is_filled: vec![false; sheet.names.len()],
            blocks: Vec::new(),
            last: (0, None),
            repeated_header: None,
        }
    }

    fn of(
        sheet: &'a Sheet,
        block: Block,
        spellings: &[Spelling; 2],
        control: &Control,
    ) -> Result<Self> {
        let (rows, mut found) = (sheet.rows(block)?, Self::new(sheet));
        let mut classifier = Classifier::new(sheet, spellings);
        for (position, name) in sheet.names.iter().enumerate() {
            control.check()?;
            found.is_filled[position] =
                rows.iter().any(|row| !row.field(position).word().is_empty());
            if sheet.options.type_of(name).is_none_or(|given| !given.is_string()) {
                found.inferences[position] = classifier.column(&rows, position);
            }
        }
        found.quoting = sheet.quoting_with(rows.iter());
        found.repeated_header = rows.repeated_header;
        found.blocks.push((rows.extent.clone(), rows.len()));
        if rows.len() > 0 {
            found.last = (rows.extent.bytes.end, sheet.doubt_about_end(&rows));
        }
        Ok(found)
    }

    fn merge(&mut self, other: Self) {
        self.quoting.is_optional |= other.quoting.is_optional;
        self.quoting.has_reasons |= other.quoting.has_reasons;
        let own = self.inferences.iter_mut().zip(&mut self.is_filled);
        for ((inference, is_filled), other, fills) in izip!(own, other.inferences, other.is_filled)
        {
            inference.add_rows(other);
            *is_filled |= fills;
        }
        self.blocks.extend(other.blocks);
        self.repeated_header = self.repeated_header.into_iter().chain(other.repeated_header).min();
        if other.last.0 > self.last.0 {
            self.last = other.last;
        }
    }
}

/// Finds each column's reading from its values in all the files.
fn readings(
    inferences: BTreeMap<String, TypeInference>,
    options: &CsvOptions,
) -> Result<Readings, LoadError> {
    let proofs = inferences.values().filter_map(TypeInference::proof).dedup().collect_vec();
    let (mut readings, mut shown) = (Readings::new(), Vec::new());
    for (name, inference) in &inferences {
        let has_type = options.type_of(name).is_some();
        let reading = inference.reading(&proofs, has_type)?;
        // `NA` and its like are NULL in text too, once a column of another type has them.
        if has_type || !reading.kinds.is_empty() {
            shown.extend(inference.markers.iter().map(|marker| &marker.text));
        }
        readings.insert(name.clone(), reading);
    }
    match inferences.values().flat_map(|own| &own.markers).find(|it| !shown.contains(&&it.text)) {
        Some(word) => Err(word.error("may be text or stand for NULL", &["null", "text"])),
        None => Ok(readings),
    }
}

/// Refuses an option that has met nothing to apply to.
fn check_use(sheet: &Sheet, readings: &Readings, has_rows: bool) -> Result<(), LoadError> {
    let refuse = |cause, option| Err(sheet.text.failed(cause).settled_by(option));
    let is_unknown = |name: &&String| !readings.contains_key(&name.to_ascii_lowercase());
    let CsvOptions { text, types, date_format, .. } = &*sheet.options;
    if let Some(name) = text.iter().filter(|name| *name != "*").find(is_unknown) {
        return refuse(format!("it has no column \"{name}\""), &["text"]);
    }
    if let Some(name) = types.iter().map(|(name, _)| name).find(is_unknown) {
        return refuse(format!("it has no column \"{name}\""), &["types"]);
    }
    match date_format {
        Some(format) if has_rows && !readings.values().any(|it| it.data_type.is_temporal()) => {
            refuse(format!("no column has dates in the format {format}"), &["date_format"])
        }
        _ => Ok(()),
    }
}

/// Whether the header's field could be one of the column's values.
fn may_hold_its_name(sheet: &Sheet, column: &Column, spellings: &[Spelling; 2]) -> bool {
    let (name, reading) = (sheet.header(column.position), &column.reading);
    if name.word().is_empty() || sheet.is_null(name) || sheet.is_marker(name) {
        return true;
    }
    let text: ArrayRef = Arc::new(StringViewArray::from(vec![name.word()]));
    reading.kinds.contains(&spellings[reading.spelling].read(name.word()).kind)
        || types::cast(&text, column.data_type()).is_ok()
}

/// Refuses a header that may be something else.
fn check_header(
    sheet: &Sheet,
    columns: &[Column],
    spellings: &[Spelling; 2],
) -> Result<(), LoadError> {
    let typed = columns.iter().filter(|column| !column.reading.kinds.is_empty());
    let mut typed = typed.map(|it| (sheet.header(it.position), &it.reading)).collect_vec();
    // Over text alone, nothing shows that the row under a word is the header.
    if let (Some(word), []) = (sheet.word_above, &typed[..]) {
        let cause = "it may be a title, or name a column";
        return Err(sheet.text.error(word, cause, &["skip", "delimiter"]));
    }
    // The header may be a row if it fits the columns. Several years over other numbers do not.
    typed.retain(|(name, _)| !name.word().is_empty());
    let fits = typed.iter().all(|&(name, reading)| {
        let kind = spellings[reading.spelling].read(name.word()).kind;
        let is_value = reading.kinds.contains(&kind) || kind == FieldKind::Code;
        (is_value || sheet.is_marker(name)) && !sheet.is_marked(name)
    });
    let years = typed.iter().filter(|(name, own)| is_year(name.word()) && !own.has_years).count();
    if let (None, [(name, _), ..], ..2, true) = (sheet.options.header, &typed[..], years, fits) {
        let cause = format!("\"{}\" may be a column's name or its first value", name.word());
        return Err(sheet.text.error(sheet.header_start, &cause, &["header"]));
    }
    Ok(())
}
