//! Finds the table in a file: its header, its rows, and what each of their fields stands for.
//!
//! A file that a spreadsheet saved has more than the table. A title fills only its first field, and is
//! passed over. A row of only delimiters is left out, and so is a repeat of the header, unless the option
//! `exact` keeps them. The [writer](crate::files::write::csv) marks its own rows of those forms.
//!
//! Whether quotes mean anything, as in `""` and `"1.50"`, depends on whether the file's writer quotes
//! every field. That is judged from the header and the rows, as [`Quoting`].

use std::borrow::Cow;
use std::sync::Arc;

use itertools::Itertools;

use super::blocks::{Block, Blocks, Extent};
use super::dialect::{self, SAMPLE_BYTES, USUAL_DELIMITERS};
use super::options::{CsvOptions, Names};
use super::records::{Dialect, Field, Record, Records, StrayQuote, are_blank};
use super::text::Text;
use crate::exec::{Control, Reservation};
use crate::files::disk::DiskFile;
use crate::files::schema::distinct_names;
use crate::files::write::csv::needs_guard;
use crate::{LoadError, Result};

/// How many records from the top a header is looked for.
pub(super) const MOST_TITLES: usize = 20;
/// What programs and people write for a missing value.
pub(in crate::files) const NULL_MARKERS: [&str; 7] =
    ["NA", "N/A", "n/a", "#N/A", "NULL", "null", r"\N"];
/// What a spreadsheet calls the sum below its rows.
pub(in crate::files) const TOTALS: [&str; 3] = ["total", "totals", "grand total"];
/// What some writer always puts in quotes. Around other text, quotes mark it as text.
pub(in crate::files) const QUOTED_ANYWAY: [char; 8] = [',', ';', '\t', '|', ' ', '"', '\n', '\r'];

pub(super) struct Sheet {
    pub text: Text,
    pub dialect: Dialect,
    pub options: Arc<CsvOptions>,
    /// The raw text of each field, and whether it is quoted. All are empty if the first row is data.
    header: Vec<(String, bool)>,
    pub header_start: u64,
    pub body_start: u64,
    /// Where a title starts that could be a header too: one word, right above the header.
    pub word_above: Option<u64>,
    /// The name of the column at each position.
    pub names: Vec<String>,
    pub quoting: Quoting,
    /// Whether the header quotes every field, so that the file's writer may quote anything.
    is_header_quoted: bool,
    /// Whether an empty line follows the header. Then one after a row is no mark of the writer's.
    is_double_spaced: bool,
    /// Whether the header has spaces after its delimiters, so that the rows' spaces are padding.
    is_padded: bool,
}

/// What a file's rows show of its writer's habits.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Quoting {
    /// Whether some field has no quotes, so that `""` says something else than an empty field.
    pub is_optional: bool,
    /// Whether quotes are a choice: the header has a name without them, and so has some value, or
    /// another name has them for no need, or there is no other column.
    pub has_reasons: bool,
}

/// Some of a block's records.
pub(super) struct Rows {
    text: String,
    pub extent: Extent,
    bounds: Vec<u32>,
    /// Where each record's bounds start, and where those of one more would.
    starts: Vec<usize>,
    quote: u8,
    /// Where the first record starts that was left out as a repeat of the header.
    pub repeated_header: Option<u64>,
    _memory: Reservation,
}

/// What may be wrong with the line at an offset, and the options that would settle it.
pub(super) type Doubt = (u64, String, Names);

impl Rows {
    /// The records for which `keep` holds. It is given their bounds and where they end.
    fn split(
        (source, dialect): (&Text, Dialect),
        Block { extent, bytes, mut memory }: Block,
        most: usize,
        mut keep: impl FnMut(&str, &mut [u32], usize) -> Result<bool, LoadError>,
    ) -> Result<Self> {
        /// Fields are seldom shorter.
        const FIELD_BYTES: usize = 4;

        let text = String::from_utf8(bytes).map_err(|_| source.malformed())?;
        let stray = |StrayQuote(at)| {
            let cause = "a quote is never closed, or one inside a field is not doubled";
            source.error(extent.bytes.start + at as u64, cause, &["quote", "escape"])
        };
        let mut bounds = Vec::with_capacity(text.len().min(super::BLOCK_BYTES) / FIELD_BYTES);
        let (mut records, mut starts, mut first) = (Records::new(dialect, &text), vec![0], 0);
        while starts.len() <= most && records.next(&mut bounds).map_err(stray)? {
            match keep(&text, &mut bounds[first..], records.start)? {
                true => starts.push(bounds.len()),
                false => bounds.truncate(first),
            }
            first = bounds.len();
        }
        memory.grow(size_of_val(&bounds[..]) + size_of_val(&starts[..]))?;
        let quote = dialect.quote;
        Ok(Self { text, extent, bounds, starts, quote, repeated_header: None, _memory: memory })
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Record<'_> {
        let bounds = &self.bounds[self.starts[row]..self.starts[row + 1]];
        Record { text: &self.text, bounds, quote: self.quote }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Record<'_>> + Clone {
        let Self { text, bounds, starts, quote, .. } = self;
        starts.windows(2).map(move |ends| Record {
            text,
            bounds: &bounds[ends[0]..ends[1]],
            quote: *quote,
        })
    }

    pub fn offset(&self, record: Record) -> u64 {
        self.extent.bytes.start + record.start() as u64
    }

    /// Where the line after a record starts.
    fn end(&self, record: Record) -> u64 {
        let end = (record.bounds[record.width()] as usize - 1).min(self.text.len());
        let line_end = if self.text[end..].starts_with("\r\n") { 2 } else { 1 };
        self.extent.bytes.start + self.text.len().min(end + line_end) as u64
    }

    fn precedes_gap(&self, record: Record) -> bool {
        self.extent.has_gap_at(&self.text, (self.end(record) - self.extent.bytes.start) as usize)
    }
}

impl Sheet {
    /// Gives none for a file that has nothing but blanks.
    pub fn find(
        file: DiskFile,
        options: &Arc<CsvOptions>,
        control: &Control,
    ) -> Result<Option<Self>> {
        let text = Text::new(file, options.encoding.as_deref())?;
        let Some((dialect, top)) = first_rows(&text, options, control)? else { return Ok(None) };
        // A title fills only its first field, and has under it a row that fills more, and then another.
        let skip_titles = options.header != Some(false) && options.skip.is_none();
        let wide = top.iter().position(|row| !are_blank(row.fields().skip(1)));
        let titles = wide.filter(|titles| skip_titles && titles + 1 < top.len()).unwrap_or(0);
        let (header, header_start) = (top.get(titles), top.offset(top.get(titles)));

        // Under the wrong delimiter, the real header has one field and looks like a title.
        let holds = |row: Record, c| row.fields().any(|f| !f.is_quoted && f.raw.contains(c));
        for (title, other) in top.iter().take(titles).cartesian_product(USUAL_DELIMITERS) {
            if dialect.is_guessed && holds(title, other) && holds(header, other) {
                let cause =
                    format!("it may be a title, or a header whose fields {other:?} divides");
                return Err(text.error(top.offset(title), &cause, &["delimiter", "skip"]).into());
            }
        }
        if header.fields().any(|field| field.raw.contains('\0')) {
            let cause = "it has NUL characters, as UTF-16 text would";
            return Err(text.error(header_start, cause, &["encoding"]).into());
        }

        let is_word = |t: &Record| top.end(*t) == header_start && !t.field(0).word().contains(' ');
        let (width, is_data) = (header.width(), options.header == Some(false));
        let is_header_quoted = header.fields().all(|field| field.is_quoted);
        let fields = header.fields().map(|field| if is_data { Field::default() } else { field });
        let is_needless = |field: Field| field.is_quoted && !field.word().contains(QUOTED_ANYWAY);
        let mut sheet = Self {
            text,
            dialect,
            options: options.clone(),
            header: fields.map(|field| (field.raw.to_owned(), field.is_quoted)).collect(),
            header_start,
            body_start: if is_data { top.extent.bytes.start } else { top.end(header) },
            word_above: top.iter().take(titles).take(1).find(is_word).map(|word| top.offset(word)),
            names: Vec::new(),
            quoting: Quoting {
                is_optional: !is_header_quoted,
                has_reasons: !is_header_quoted && (width == 1 || header.fields().any(is_needless)),
            },
            is_header_quoted,
            is_double_spaced: !is_data && top.precedes_gap(header),
            is_padded: width > 1 && header.fields().skip(1).all(|field| field.raw.starts_with(' ')),
        };
        sheet.names = sheet.name_columns()?;
        // The first rows mostly show what all of them will.
        let is_row = |row: &Record| row.width() == width && !sheet.is_header(*row);
        sheet.quoting = sheet.quoting_with(top.iter().skip(titles).filter(is_row));
        Ok(Some(sheet))
    }

    pub fn header(&self, position: usize) -> Field<'_> {
        let (raw, is_quoted) = &self.header[position];
        Field { raw, is_quoted: *is_quoted }
    }

    fn header_fields(&self) -> impl Iterator<Item = Field<'_>> {
        (0..self.header.len()).map(|position| self.header(position))
    }

    fn written_name(&self, position: usize) -> String {
        let field = self.header(position);
        self.text_of(field).unwrap_or(field.word().into()).trim().to_owned()
    }

    fn name_columns(&self) -> Result<Vec<String>, LoadError> {
        let (given, width) = (&self.options.names, self.header.len());
        if given.len() > width {
            let cause = format!("it has {width} fields, but {} names are given", given.len());
            return Err(self.text.error(self.header_start, &cause, &["delimiter", "skip"]));
        }
        let differs = |(at, name): (_, &String)| !name.eq_ignore_ascii_case(&self.written_name(at));
        if self.options.header.is_none() && given.iter().enumerate().any(differs) {
            let cause = "it does not have the given names, and so may be a header or data";
            return Err(self.text.error(self.header_start, cause, &["header"]));
        }
        let name = |at| given.get(at).cloned().unwrap_or_else(|| self.written_name(at));
        let names = (0..width).map(|at| Some(name(at)).filter(|name| !name.is_empty()));
        let names = names.enumerate().map(|(at, name)| name.unwrap_or(format!("column{at}")));
        Ok(distinct_names(&names.collect_vec()))
    }

    /// The positions of the columns, without those that have neither name nor values, which
    /// spreadsheets add.
    pub fn columns(&self, is_filled: &[bool]) -> Result<Vec<usize>, LoadError> {
        let mut positions = Vec::new();
        for (position, is_filled) in is_filled.iter().enumerate() {
            let is_named =
                position < self.options.names.len() || !self.written_name(position).is_empty();
            match self.options.header {
                None | Some(true) if !is_named && !is_filled => {}
                // pandas and R give their row labels no name.
                None if !is_named && position > 0 => {
                    let cause = format!("column {} has no name, so it may be data", position + 1);
                    return Err(self.text.error(self.header_start, &cause, &["skip", "header"]));
                }
                _ => positions.push(position),
            }
        }
        Ok(positions)
    }

    /// What is known of the writer's habits, with what these rows show.
    pub fn quoting_with<'a>(&self, rows: impl Iterator<Item = Record<'a>> + Clone) -> Quoting {
        let Quoting { is_optional, has_reasons } = self.quoting;
        let fields = rows.flat_map(|row| (0..self.header.len()).map(move |at| row.field(at)));
        let mut bare = fields.filter(|field| !field.is_quoted);
        Quoting {
            is_optional: is_optional || bare.clone().next().is_some(),
            has_reasons: has_reasons
                || (!self.is_header_quoted && bare.any(|field| !field.word().is_empty())),
        }
    }

    /// Whether a field is NULL in a column of any type.
    #[inline(always)]
    pub fn is_null(&self, field: Field) -> bool {
        let null = &self.options.null;
        match self.unpadded(field) {
            "" => !(field.is_quoted && self.quoting.is_optional),
            _ => !null.is_empty() && null.iter().any(|null| null == field.word()),
        }
    }

    #[inline(always)]
    fn unpadded<'f>(&self, field: Field<'f>) -> &'f str {
        if self.is_padded && !field.is_quoted { field.word() } else { field.raw }
    }

    /// A field's text, unless it is NULL in a column of any type.
    #[inline(always)]
    pub fn text_of<'f>(&self, field: Field<'f>) -> Option<Cow<'f, str>> {
        if self.is_null(field) {
            return None;
        }
        let text = Field { raw: self.unpadded(field), ..field }.text(self.dialect);
        Some(match text.strip_prefix('\'') {
            Some(rest) if !self.options.exact && needs_guard(rest) => rest.to_owned().into(),
            _ => text,
        })
    }

    /// Whether a field may stand for NULL, though no option says so.
    #[inline(always)]
    pub fn is_marker(&self, field: Field) -> bool {
        let (word, is_bare) = (field.word(), !(field.is_quoted && self.quoting.is_optional));
        let may_be = matches!(word.as_bytes(), [b'N' | b'n' | b'#' | b'\\', ..]);
        may_be && is_bare && self.options.null.is_empty() && NULL_MARKERS.contains(&word)
    }

    /// Whether a field's quotes mark it as text: its writer does not quote without a reason.
    #[inline(always)]
    pub fn is_marked(&self, field: Field) -> bool {
        field.is_quoted && self.quoting.has_reasons && !field.word().contains(QUOTED_ANYWAY)
    }

    pub fn blocks<'a>(&'a self, control: &'a Control) -> Result<Blocks<'a>> {
        Blocks::new(&self.text, self.body_start, self.options.footer.unwrap_or(0), control)
    }

    /// The records of a block that are rows.
    pub fn rows(&self, block: Block) -> Result<Rows> {
        let (extent, mut repeated_header) = (block.extent.clone(), None);
        let (width, first) = (self.header.len(), self.header(0).word());
        let rows =
            Rows::split((&self.text, self.dialect), block, usize::MAX, |text, bounds, end| {
                let record = Record { text, bounds, quote: self.dialect.quote };
                let word = record.field(0).word();
                if record.width() == width && !word.is_empty() && word != first {
                    return Ok(true);
                }
                let precedes_gap = !self.is_double_spaced && extent.has_gap_at(text, end);
                if self.repeats_header(record, precedes_gap) {
                    repeated_header.get_or_insert(extent.bytes.start + record.start() as u64);
                    return Ok(false);
                }
                self.is_row(text, bounds, extent.bytes.start, precedes_gap)
            })?;
        Ok(Rows { repeated_header, ..rows })
    }

    /// Files that were joined end to end repeat their header. The type pass refuses a file in which
    /// such a line could be a row too.
    fn repeats_header(&self, record: Record, precedes_gap: bool) -> bool {
        let is_kept = self.options.exact || (self.is_header_quoted && precedes_gap);
        !is_kept && record.width() > 1 && self.is_header(record) && !are_blank(record.fields())
    }

    fn is_row(
        &self,
        text: &str,
        bounds: &mut [u32],
        offset: u64,
        precedes_gap: bool,
    ) -> Result<bool, LoadError> {
        let record = Record { text, bounds, quote: self.dialect.quote };
        let (count, width, mut is_all_null) = (record.width(), self.header.len(), false);
        // With one column, an empty line is the only way to write NULL.
        if width > 1 && are_blank(record.fields()) {
            let quoted = record.fields().filter(|field| field.is_quoted).count();
            let is_empty =
                quoted == 0 || (self.is_header_quoted && quoted == count && !precedes_gap);
            if is_empty && !(self.options.exact && count >= width) {
                return Ok(false);
            }
            // A lone `""` in front only keeps a row of NULLs, unless an empty line follows.
            is_all_null = quoted == 1 && !precedes_gap && record.field(0).raw.is_empty();
        }
        let is_short = count < width
            && (are_blank(self.header_fields()) || !are_blank(self.header_fields().skip(count)));
        if is_short || !are_blank(record.fields().skip(width)) {
            let first = self.text.line(self.header_start)?;
            let cause = format!("its count of fields is {count}, but line {first} has {width}");
            let options = &["delimiter", "skip", "footer"];
            return Err(self.text.error(offset + record.start() as u64, &cause, options));
        }
        if is_all_null {
            bounds[0] = bounds[1] - 1;
        }
        Ok(true)
    }

    fn is_header(&self, record: Record) -> bool {
        let look = |field| (Field::word(&field), field.is_quoted);
        record.fields().map(look).eq(self.header_fields().map(look))
    }

    /// What would be unclear if these were the file's last rows.
    pub fn doubt_about_end(&self, rows: &Rows) -> Option<Doubt> {
        let (last, width) = (rows.iter().next_back()?, self.header.len());
        let label = last.fields().find(|field| !field.word().is_empty())?;
        if let (1, false, true) = (width, label.is_quoted, self.dialect.is_guessed)
            && let Some(other) = label.raw.matches(USUAL_DELIMITERS).next()
        {
            let cause = format!("{other:?} may divide fields, or be text in the only column");
            return Some((rows.offset(last), cause, &["delimiter"]));
        }
        let is_total = TOTALS.contains(&&*label.word().to_lowercase()) && !self.is_marked(label);
        (is_total && width > 1 && self.options.footer.is_none()).then(|| {
            let cause =
                format!("the last row, {:?}, may be data or a sum of the others", label.word());
            (rows.offset(last), cause, &["footer"][..])
        })
    }
}

/// The dialect, and the first records that are not blank, if there are any.
fn first_rows(
    text: &Text,
    options: &CsvOptions,
    control: &Control,
) -> Result<Option<(Dialect, Rows)>> {
    fn valid(bytes: &[u8]) -> &str {
        bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }
    let (mut found, mut size) = (None, SAMPLE_BYTES / 16);
    loop {
        let mut blocks = Blocks::new(text, 0, options.footer.unwrap_or(0), control)?;
        let declared = dialect::declared_delimiter(valid(blocks.peek(size)?));
        blocks.skip_lines(options.skip.unwrap_or(declared.is_some().into()))?;
        let dialect = match found {
            Some(dialect) => dialect,
            None => {
                let sample = valid(blocks.peek(SAMPLE_BYTES)?);
                *found.insert(dialect::find(&text.file.path, sample, declared, options)?)
            }
        };
        let Some(block) = blocks.next(dialect, size)? else { return Ok(None) };
        let top = Rows::split((text, dialect), block, MOST_TITLES, |text, bounds, _| {
            Ok(!are_blank(Record { text, bounds, quote: dialect.quote }.fields()))
        })?;
        if top.len() == MOST_TITLES || blocks.peek(1)?.is_empty() {
            return Ok((top.len() > 0).then_some((dialect, top)));
        }
        size = 4 * top.extent.length();
    }
}
