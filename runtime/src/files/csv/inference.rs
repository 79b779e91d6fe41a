//! Chooses each column's type from all of its values, or says why that would be a guess.
//!
//! Each value is read in both spellings and counted by its kind. The type follows from the counts.
//! Most values are only sorted by their [`ValueClass`], and one of each class is read for them all.

use arrow_schema::DataType::{self, Float64, Utf8View};
use arrow_schema::TimeUnit::{Microsecond, Nanosecond};

use self::Family::*;
use super::options::Names;
use super::quick::{Number, ValueClass};
use super::sheet::{MOST_TITLES, Rows, Sheet};
use super::value::Convention::{self, Comma, Point};
use super::value::FieldKind::{self, *};
use super::value::{LONGEST, ParsedField, Spelling};
use crate::LoadError;

const KINDS: usize = Text as usize + 1;
const SLOTS: usize = Note::Unfit as usize + 1;

/// The kinds that can share a column.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Numbers,
    Booleans,
    Dates,
    Instants,
    UnclearDates,
}

impl Family {
    const ALL: [Self; 5] = [Numbers, Booleans, Dates, Instants, UnclearDates];

    fn kinds(self) -> &'static [FieldKind] {
        match self {
            Numbers => &[Integer, Grouped, Fraction, Float, DoubtfulInteger, DoubtfulFloat],
            Booleans => &[Boolean],
            Dates => &[Date, Timestamp],
            Instants => &[Instant],
            UnclearDates => &[UnclearDate],
        }
    }

    fn name(self) -> &'static str {
        match self {
            Numbers => "numbers",
            Booleans => "true or false",
            Dates | UnclearDates => "dates",
            Instants => "times with an offset from UTC",
        }
    }
}

/// What else is noted of a value. These are counted after the kinds.
#[derive(Clone, Copy)]
enum Note {
    /// It is `""`, which only a column of text tells from NULL.
    Empty = KINDS as isize,
    /// The spellings read it differently.
    Disputed,
    /// It is like `1.250`, in a file whose column does not show what its point means.
    Pointed,
    /// It is text in both spellings.
    Wordy,
    /// Its quotes mark it as text.
    Marked,
    /// A `DOUBLE` or a `TIMESTAMP` would not give back its digits.
    Long,
    /// It is not a `DOUBLE` written out in full, or is a time beyond the years of `TIMESTAMP_NS`.
    Unfit,
}

/// A value, and where it stands.
#[derive(Clone)]
pub(super) struct Example<'a> {
    sheet: &'a Sheet,
    column: &'a str,
    offset: u64,
    /// Its start, if it is long.
    pub text: String,
}

impl Example<'_> {
    pub fn error(&self, problem: &str, options: Names) -> LoadError {
        let cause = format!("\"{:.60}\" in column \"{}\" {problem}", self.text, self.column);
        self.sheet.text.error(self.offset, &cause, options)
    }
}

/// What a column holds, in one spelling.
#[derive(Clone, Default)]
struct Tally<'a> {
    /// For each kind and each note, how many values have it, and the first of them.
    seen: [(usize, Option<Example<'a>>); SLOTS],
    /// The most digits before a number's point, and after it.
    digits: [usize; 2],
}

impl<'a> Tally<'a> {
    fn noted(&self, note: Note) -> Option<&Example<'a>> {
        self.seen[note as usize].1.as_ref()
    }

    fn total(&self, kinds: &[FieldKind]) -> usize {
        kinds.iter().map(|kind| self.seen[*kind as usize].0).sum()
    }

    fn add(&mut self, notes: &Notes, count: usize, offset: u64, example: impl Fn() -> Example<'a>) {
        self.digits = [0, 1].map(|side| self.digits[side].max(notes.digits[side]));
        let slots =
            self.seen.iter_mut().enumerate().filter(|(slot, _)| notes.slots >> slot & 1 == 1);
        for (_, (total, first)) in slots {
            *total += count;
            if first.as_ref().is_none_or(|first| offset < first.offset) {
                *first = Some(example());
            }
        }
    }

    /// The family of more than half of the values, unless that is text, and the first value that
    /// is not of it. Doubtful numbers are numbers only beside one that is plainly written as such.
    fn majority(&self) -> Option<(Family, Option<&Example<'a>>)> {
        let kinds = &self.seen[..KINDS];
        let variety = self.seen[..=Note::Empty as usize].iter().filter(|seen| seen.0 > 0).count();
        if self.total(&[Code]) > 0 || (self.noted(Note::Marked).is_some() && variety > 1) {
            return None;
        }
        let is_evident = self.total(&[Grouped, Fraction, Float]) > 0;
        let members = |family: &Family| {
            if *family == Numbers && !is_evident { &[Integer] } else { family.kinds() }
        };
        let all: usize = kinds.iter().map(|(count, _)| count).sum();
        let family =
            Family::ALL.into_iter().find(|family| 2 * self.total(members(family)) > all)?;
        let is_stray = |slot: &usize| members(&family).iter().all(|kind| *kind as usize != *slot);
        let strays = (0..KINDS).filter(is_stray).filter_map(|slot| kinds[slot].1.as_ref());
        Some((family, strays.min_by_key(|stray| stray.offset)))
    }

    /// The type that holds every value, unless only text does.
    fn data_type(&self) -> Option<DataType> {
        let (family, None) = self.majority()? else { return None };
        let (is_long, [whole, scale]) = (self.noted(Note::Long).is_some(), self.digits);
        let is_decimal = is_long && whole + scale <= arrow_schema::DECIMAL128_MAX_PRECISION.into();
        let has_floats = self.total(&[Float, DoubtfulFloat]) > 0;
        let unit = if is_long { Nanosecond } else { Microsecond };
        Some(match family {
            Booleans => DataType::Boolean,
            Numbers if has_floats => Float64,
            Numbers if self.total(&[Fraction]) == 0 => DataType::Int64,
            Numbers if is_decimal => DataType::Decimal128((whole + scale) as u8, scale as i8),
            Numbers => Float64,
            Dates if self.total(&[Timestamp]) == 0 => DataType::Date32,
            Dates => DataType::Timestamp(unit, None),
            Instants => DataType::Timestamp(unit, Some("UTC".into())),
            UnclearDates => return None,
        })
    }
}

/// Whether a number's nearest `DOUBLE` has other digits: at its shortest, and written out as far.
fn rounding(number: &str) -> [bool; 2] {
    let significant = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(|c: char| !c.is_ascii_digit(), "").trim_matches('0').to_owned()
    };
    let (digits, float) = (significant(number), number.parse::<f64>().unwrap_or_default());
    let is_long = significant(ryu::Buffer::new().format(float)) != digits;
    [is_long, is_long && significant(&format!("{float:.*e}", digits.len().max(1) - 1)) != digits]
}

/// What type inference notes of a value, in one spelling.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Notes {
    /// A bit for its kind, and for each note.
    slots: u32,
    /// For a number, its digits before the point and after it.
    digits: [usize; 2],
}

impl Notes {
    fn of(value: &ParsedField) -> Self {
        let number = value.plain.trim_start_matches(['-', '+', '0']);
        let whole = number.bytes().take_while(u8::is_ascii_digit).count();
        let digits = [whole, number.len().saturating_sub(whole + 1)];
        let [is_long, is_unfit] = match value.kind {
            Code | Boolean => return Self { slots: 1 << value.kind as u32, digits: [0; 2] },
            Float | DoubtfulFloat => rounding(number),
            _ if number.len() > f64::DIGITS as usize => rounding(number),
            _ => [value.nanos % 1000 != 0, i64::try_from(value.nanos).is_err()],
        };
        Self { slots: 1 << value.kind as u32, digits }
            .and(Note::Long, is_long)
            .and(Note::Unfit, is_unfit)
    }

    fn and(self, note: Note, holds: bool) -> Self {
        Self { slots: self.slots | u32::from(holds) << note as u32, ..self }
    }

    fn of_both(values: &[ParsedField; 2]) -> [Self; 2] {
        let kinds = [values[0].kind, values[1].kind];
        values.each_ref().map(|value| {
            Self::of(value)
                .and(Note::Pointed, kinds == [Fraction, Grouped])
                .and(Note::Wordy, matches!(kinds, [Text | Code, Text | Code]))
                .and(Note::Disputed, values[0] != values[1])
        })
    }
}

#[cfg(test)]
pub(super) fn notes_of(word: &str, spellings: &[Spelling; 2]) -> [Notes; 2] {
    Notes::of_both(&Spelling::read_both(spellings, word))
}

/// Infers the types of the columns of a file's blocks.
pub(super) struct Classifier<'a, 's> {
    sheet: &'a Sheet,
    spellings: &'s [Spelling; 2],
    /// How many values of the column at hand have each class.
    counts: Vec<u32>,
}

impl<'a, 's> Classifier<'a, 's> {
    pub fn new(sheet: &'a Sheet, spellings: &'s [Spelling; 2]) -> Self {
        Self { sheet, spellings, counts: vec![0; ValueClass::COUNT] }
    }

    pub fn column(&mut self, rows: &Rows, position: usize) -> TypeInference<'a> {
        let (sheet, mut inference) = (self.sheet, TypeInference::default());
        let (mut firsts, mut is_lossy) = (Vec::new(), false);
        let (spelling, null) = (&self.spellings[0], &sheet.options.null);
        let are_numbers_plain =
            !spelling.has_numeric_dates && null.iter().all(|it| Number::read(it).is_none());
        for (row, record) in rows.iter().enumerate() {
            let window = record.window(position).filter(|_| are_numbers_plain);
            let mut class =
                window.and_then(|(bytes, length)| ValueClass::of_short_number(bytes, length));
            if class.is_none() {
                let field = record.field(position);
                if sheet.is_null(field) {
                    continue;
                } else if !sheet.is_marker(field) {
                    class =
                        ValueClass::of(field.word(), sheet.is_marked(field), spelling, is_lossy);
                }
            }
            match class {
                Some(ValueClass(class)) => {
                    if self.counts[class] == 0 {
                        firsts.push((class, row));
                    }
                    self.counts[class] += 1;
                }
                None => {
                    self.add(&mut inference, (rows, row, position), 1);
                    is_lossy = inference.tallies[0].noted(Note::Unfit).is_some();
                }
            }
        }
        for (class, row) in firsts {
            let count = std::mem::take(&mut self.counts[class]);
            self.add(&mut inference, (rows, row, position), count as usize);
        }
        inference
    }

    /// Counts a field for `count` values.
    #[inline(never)]
    fn add(&self, inference: &mut TypeInference<'a>, cell: (&Rows, usize, usize), count: usize) {
        let (sheet, (rows, row, position)) = (self.sheet, cell);
        let (field, offset) = (rows.get(row).field(position), rows.offset(rows.get(row)));
        let example = || {
            let text = field.word().chars().take(LONGEST).collect();
            Example { sheet, column: &sheet.names[position], offset, text }
        };
        let notes = if sheet.is_marker(field) {
            let is_new = inference.markers.iter().all(|marker| marker.text != field.word());
            return inference.markers.extend(is_new.then(example));
        } else if field.word().is_empty() {
            [0, 1].map(|_| Notes::default().and(Note::Empty, true))
        } else {
            let mut values = Spelling::read_both(self.spellings, field.word());
            let is_marked = sheet.is_marked(field);
            if is_marked && !values[0].is_written_as(&field.text(sheet.dialect)) {
                values = [0, 1].map(|_| ParsedField::new(Code, ""));
            }
            Notes::of_both(&values).map(|notes| notes.and(Note::Marked, is_marked))
        };
        for (tally, notes) in inference.tallies.iter_mut().zip(&notes) {
            tally.add(notes, count, offset, example);
        }
    }
}

/// What a column holds.
#[derive(Clone, Default)]
pub(super) struct TypeInference<'a> {
    tallies: [Tally<'a>; 2],
    /// The first of each word that may stand for NULL.
    pub markers: Vec<Example<'a>>,
}

impl<'a> TypeInference<'a> {
    /// Takes in the inference of other rows of the same file.
    pub fn add_rows(&mut self, other: Self) {
        self.merge(other, |own, other| other.offset < own.offset);
        self.markers.sort_by_key(|marker| marker.offset);
    }

    /// Takes in the inference of a later file.
    pub fn add_file(&mut self, mut later: Self) {
        if later.proof().is_some() {
            later.tallies[1].seen[Note::Pointed as usize] = (0, None);
        }
        self.merge(later, |_, _| false);
    }

    fn merge(&mut self, other: Self, is_earlier: impl Fn(&Example, &Example) -> bool) {
        for marker in other.markers {
            match self.markers.iter_mut().find(|own| own.text == marker.text) {
                Some(own) if is_earlier(own, &marker) => *own = marker,
                Some(_) => {}
                None => self.markers.push(marker),
            }
        }
        for (tally, other) in self.tallies.iter_mut().zip(other.tallies) {
            for ((total, own), (count, first)) in tally.seen.iter_mut().zip(other.seen) {
                *total += count;
                if let Some(first) = first
                    && own.as_ref().is_none_or(|own| is_earlier(own, &first))
                {
                    *own = Some(first);
                }
            }
            tally.digits = [0, 1].map(|side| tally.digits[side].max(other.digits[side]));
        }
    }

    /// The spelling and the family of a column that can be read in only one way.
    pub fn proof(&self) -> Option<(Convention, Family)> {
        let fits = self.tallies.each_ref().map(|tally| tally.data_type().is_some());
        let spelling =
            (fits[Point] != fits[Comma]).then_some(if fits[Point] { Point } else { Comma })?;
        Some((spelling, self.tallies[spelling].majority()?.0))
    }

    /// How the column is read. One that fits both spellings follows the others' `proofs`. One that
    /// `has_type` from the options may lose digits, and leaves odd values to the cast.
    pub fn reading(
        &self,
        proofs: &[(Convention, Family)],
        has_type: bool,
    ) -> Result<Reading, LoadError> {
        let disputed = self.tallies[0].noted(Note::Disputed);
        let spelling = disputed.map_or(Ok(Point), |value| self.settle(value, proofs))?;
        let tally = &self.tallies[spelling];
        let data_type = tally.data_type().unwrap_or(Utf8View);
        let has_years = tally.seen[Integer as usize].1.as_ref().is_some_and(|it| is_year(&it.text));
        let Some((family, stray)) = tally.majority() else {
            return Ok(Reading { data_type, spelling, kinds: &[], has_years });
        };
        let (kinds, name) = (family.kinds(), family.name());
        let can_round =
            !has_type && matches!(data_type, Float64 | DataType::Timestamp(Nanosecond, _));
        if let (Some(date), Dates | UnclearDates) = (&tally.seen[UnclearDate as usize].1, family) {
            Err(date.error("is a date in no known or given format", &["date_format", "text"]))
        } else if stray.is_some() && has_type {
            Ok(Reading { data_type, spelling, kinds, has_years })
        } else if let Some(stray) = stray {
            // Near the top it may be the real header, under titles that have delimiters.
            let is_high = stray.sheet.text.line(stray.offset)? <= MOST_TITLES;
            let options = &["null", "text", "skip"][..2 + usize::from(is_high)];
            Err(stray.error(&format!("is unlike most of its values, which are {name}"), options))
        } else if let (Some(pointed), Comma) = (tally.noted(Note::Pointed), spelling) {
            // Some programs write a point whatever the other columns have.
            Err(pointed.error("may have thousands or a fraction", &["decimal"]))
        } else if let (Some(unfit), true) = (tally.noted(Note::Unfit), can_round) {
            Err(unfit.error("would lose digits in the type of its column", &["text"]))
        } else {
            Ok(Reading { data_type, spelling, kinds, has_years })
        }
    }

    /// The spelling of a column that the two read differently.
    fn settle(
        &self,
        disputed: &Example,
        proofs: &[(Convention, Family)],
    ) -> Result<Convention, LoadError> {
        let delimiter = disputed.sheet.dialect.delimiter;
        let [first, second] = self.tallies.each_ref().map(|tally| &tally.seen[Text as usize]);
        let family = match (self.proof(), self.tallies[0].majority(), [&first.1, &second.1]) {
            (Some((Comma, Numbers)), ..) if delimiter == b',' => {
                let problem = "may have a decimal comma, or be a list";
                return Err(disputed.error(problem, &["decimal", "text"]));
            }
            (Some((spelling, _)), ..) => return Ok(spelling),
            (_, Some((family, None)), _) if family != UnclearDates => family,
            (.., [Some(one), Some(other)]) if self.tallies[0].noted(Note::Wordy).is_none() => {
                let file = other.sheet.text.file.path.display();
                let problem = format!("is spelled unlike \"{}\" in {file}", other.text);
                return Err(one.error(&problem, &["text"]));
            }
            _ => return Ok(if second.0 < first.0 { Comma } else { Point }),
        };
        match ([Point, Comma].map(|spelling| proofs.contains(&(spelling, family))), family) {
            ([true, false], _) => Ok(Point),
            ([false, true], _) => Ok(Comma),
            // Those who write a point between thousands write a semicolon between fields.
            (_, Numbers) if disputed.text.contains('.') && delimiter != b';' => Ok(Point),
            (_, Numbers) => Err(disputed.error("may have thousands or a fraction", &["decimal"])),
            _ => Err(disputed.error("may have its day or its month first", &["date_format"])),
        }
    }
}

/// How a column's fields become values.
#[derive(Clone)]
pub(super) struct Reading {
    pub data_type: DataType,
    pub spelling: Convention,
    /// The kinds that its type takes; none if it is text.
    pub kinds: &'static [FieldKind],
    pub has_years: bool,
}

pub(super) fn is_year(text: &str) -> bool {
    text.parse().is_ok_and(|year: u16| (1800..2200).contains(&year))
}
