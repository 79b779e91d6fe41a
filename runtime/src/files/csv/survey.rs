//! Chooses each column's type from all of its values, or says why that would be a guess.
//!
//! Each value is read in both spellings and counted by its kind. The type follows from the counts.

use arrow_schema::DataType::{self, Float64, Utf8View};
use arrow_schema::TimeUnit::{Microsecond, Nanosecond};

use super::options::Names;
use super::records::Field;
use super::sheet::{MOST_TITLES, Sheet};
use super::value::Kind::{self, *};
use super::value::{Spelling, Value};
use crate::LoadError;

const KINDS: usize = Text as usize + 1;
const NUMBERS: &[Kind] = &[Integer, Grouped, Fraction, Float, DoubtfulInteger, DoubtfulFloat];

/// The kinds that can share a column, and what they are called.
pub(super) type Family = (&'static [Kind], &'static str);
const FAMILIES: [Family; 5] = [
    (NUMBERS, "numbers"),
    (&[Boolean], "true or false"),
    (&[Date, Timestamp], "dates"),
    (&[Instant], "times with an offset from UTC"),
    (&[UnclearDate], "dates"),
];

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
#[derive(Clone, Copy)]
pub(super) struct Example<'a> {
    pub sheet: &'a Sheet<'a>,
    pub column: &'a str,
    pub offset: usize,
    pub text: &'a str,
}

impl Example<'_> {
    pub fn error(&self, problem: &str, options: Names) -> LoadError {
        let cause = format!("\"{:.60}\" in column \"{}\" {problem}", self.text, self.column);
        self.sheet.source.error(self.offset, &cause, options)
    }
}

/// What a column holds, in one spelling.
#[derive(Clone, Default)]
struct Tally<'a> {
    /// For each kind and each note, how many values have it, and the first of them.
    seen: [(usize, Option<Example<'a>>); Note::Unfit as usize + 1],
    /// The most digits before a number's point, and after it.
    digits: [usize; 2],
}

impl<'a> Tally<'a> {
    fn count(&mut self, slot: usize, example: Example<'a>) {
        self.seen[slot].0 += 1;
        self.seen[slot].1.get_or_insert(example);
    }

    fn noted(&self, note: Note) -> Option<&Example<'a>> {
        self.seen[note as usize].1.as_ref()
    }

    fn total(&self, kinds: &[Kind]) -> usize {
        kinds.iter().map(|kind| self.seen[*kind as usize].0).sum()
    }

    fn add(&mut self, value: &Value, example: Example<'a>) {
        self.count(value.kind as usize, example);
        let number = value.plain.trim_start_matches(['-', '+', '0']);
        let whole = number.bytes().take_while(u8::is_ascii_digit).count();
        let digits = [whole, number.len().saturating_sub(whole + 1)];
        self.digits = [0, 1].map(|side| self.digits[side].max(digits[side]));
        let [is_long, is_unfit] = match value.kind {
            Float | DoubtfulFloat => rounding(number),
            _ if number.len() > f64::DIGITS as usize => rounding(number),
            _ => [value.nanos % 1000 != 0, i64::try_from(value.nanos).is_err()],
        };
        for (note, _) in [(Note::Long, is_long), (Note::Unfit, is_unfit)].iter().filter(|n| n.1) {
            self.count(*note as usize, example);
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
            if family.0 == NUMBERS && !is_evident { &[Integer] } else { family.0 }
        };
        let all: usize = kinds.iter().map(|(count, _)| count).sum();
        let family = FAMILIES.into_iter().find(|family| 2 * self.total(members(family)) > all)?;
        let is_stray = |slot: &usize| members(&family).iter().all(|kind| *kind as usize != *slot);
        let strays = (0..KINDS).filter(is_stray).filter_map(|slot| kinds[slot].1.as_ref());
        Some((family, strays.min_by_key(|stray| stray.offset)))
    }

    /// The type that holds every value, unless only text does.
    fn data_type(&self) -> Option<DataType> {
        let ((kinds, _), None) = self.majority()? else { return None };
        let (is_long, [whole, scale]) = (self.noted(Note::Long).is_some(), self.digits);
        let is_decimal = is_long && whole + scale <= arrow_schema::DECIMAL128_MAX_PRECISION.into();
        let has_floats = self.total(&[Float, DoubtfulFloat]) > 0;
        let unit = if is_long { Nanosecond } else { Microsecond };
        Some(match kinds[0] {
            Boolean => DataType::Boolean,
            Integer if has_floats => Float64,
            Integer if self.total(&[Fraction]) == 0 => DataType::Int64,
            Integer if is_decimal => DataType::Decimal128((whole + scale) as u8, scale as i8),
            Integer => Float64,
            Date if self.total(&[Timestamp]) == 0 => DataType::Date32,
            Date => DataType::Timestamp(unit, None),
            Instant => DataType::Timestamp(unit, Some("UTC".into())),
            _ => return None,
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
    let is_long = significant(&format!("{float:e}")) != digits;
    [is_long, is_long && significant(&format!("{float:.*e}", digits.len().max(1) - 1)) != digits]
}

/// What a column holds.
#[derive(Clone, Default)]
pub(super) struct Survey<'a> {
    tallies: [Tally<'a>; 2],
    /// The first of each word that may stand for NULL.
    pub markers: Vec<Example<'a>>,
}

impl<'a> Survey<'a> {
    pub fn add(&mut self, field: &Field, example: Example<'a>, spellings: &[Spelling; 2]) {
        if example.sheet.is_marker(field) {
            let is_new = self.markers.iter().all(|marker| marker.text != field.word);
            return self.markers.extend(is_new.then_some(example));
        } else if field.word.is_empty() {
            return self.note(Note::Empty, example);
        }
        let mut values = Spelling::read_both(spellings, field.word);
        if example.sheet.is_marked(field) {
            self.note(Note::Marked, example);
            if !values[0].is_written_as(&field.text) {
                values = [0, 1].map(|_| Value::new(Code, ""));
            }
        }
        match [values[0].kind, values[1].kind] {
            [Fraction, Grouped] => self.note(Note::Pointed, example),
            [Text | Code, Text | Code] => self.note(Note::Wordy, example),
            _ => {}
        }
        if values[0] != values[1] {
            self.note(Note::Disputed, example);
        }
        self.tallies.iter_mut().zip(&values).for_each(|(tally, value)| tally.add(value, example));
    }

    fn note(&mut self, note: Note, example: Example<'a>) {
        self.tallies.iter_mut().for_each(|tally| tally.count(note as usize, example));
    }

    /// Takes in the survey of later rows, which may be those of a whole file.
    pub fn merge(&mut self, mut later: Self, is_file: bool) {
        if is_file && later.proof().is_some() {
            later.tallies[1].seen[Note::Pointed as usize] = (0, None);
        }
        self.markers.extend(later.markers);
        for (tally, later) in self.tallies.iter_mut().zip(later.tallies) {
            for (seen, (count, first)) in tally.seen.iter_mut().zip(later.seen) {
                *seen = (seen.0 + count, seen.1.or(first));
            }
            tally.digits = [0, 1].map(|side| tally.digits[side].max(later.digits[side]));
        }
    }

    /// The spelling and the family of a column that can be read in only one way.
    pub fn proof(&self) -> Option<(usize, Family)> {
        let fits = self.tallies.each_ref().map(|tally| tally.data_type().is_some());
        let spelling = (fits[0] != fits[1]).then_some(usize::from(fits[1]))?;
        Some((spelling, self.tallies[spelling].majority()?.0))
    }

    /// How the column is read. One that fits both spellings follows the others' `proofs`.
    pub fn reading(&self, proofs: &[(usize, Family)]) -> Result<Reading, LoadError> {
        let disputed = self.tallies[0].noted(Note::Disputed);
        let spelling = disputed.map_or(Ok(0), |value| self.settle(value, proofs))?;
        let tally = &self.tallies[spelling];
        let data_type = tally.data_type().unwrap_or(Utf8View);
        let has_years = tally.seen[Integer as usize].1.is_some_and(|first| is_year(first.text));
        let Some(((kinds, name), stray)) = tally.majority() else {
            return Ok(Reading { data_type, spelling, kinds: &[], has_years });
        };
        let can_round = matches!(data_type, Float64 | DataType::Timestamp(Nanosecond, _));
        if let (Some(date), "dates") = (tally.seen[UnclearDate as usize].1, name) {
            Err(date.error("is a date in no known or given format", &["date_format", "text"]))
        } else if let Some(stray) = stray {
            // Near the top it may be the real header, under titles that have delimiters.
            let is_high = stray.sheet.source.line(stray.offset) <= MOST_TITLES;
            let options = &["null", "text", "skip"][..2 + usize::from(is_high)];
            Err(stray.error(&format!("is unlike most of its values, which are {name}"), options))
        } else if let (Some(pointed), 1) = (tally.noted(Note::Pointed), spelling) {
            // Some programs write a point whatever the other columns have.
            Err(pointed.error("may have thousands or a fraction", &["decimal"]))
        } else if let (Some(unfit), true) = (tally.noted(Note::Unfit), can_round) {
            Err(unfit.error("would lose digits in the type of its column", &["text"]))
        } else {
            Ok(Reading { data_type, spelling, kinds, has_years })
        }
    }

    /// The spelling of a column that the two read differently.
    fn settle(&self, disputed: &Example, proofs: &[(usize, Family)]) -> Result<usize, LoadError> {
        let delimiter = disputed.sheet.source.delimiter;
        let [first, second] = self.tallies.each_ref().map(|tally| &tally.seen[Text as usize]);
        let family = match (self.proof(), self.tallies[0].majority(), [&first.1, &second.1]) {
            (Some((1, (NUMBERS, _))), ..) if delimiter == b',' => {
                let problem = "may have a decimal comma, or be a list";
                return Err(disputed.error(problem, &["decimal", "text"]));
            }
            (Some((spelling, _)), ..) => return Ok(spelling),
            (_, Some((family, None)), _) if family.0 != [UnclearDate] => family,
            (.., [Some(one), Some(other)]) if self.tallies[0].noted(Note::Wordy).is_none() => {
                let file = other.sheet.source.path.display();
                let problem = format!("is spelled unlike \"{}\" in {file}", other.text);
                return Err(one.error(&problem, &["text"]));
            }
            _ => return Ok(usize::from(second.0 < first.0)),
        };
        match ([0, 1].map(|spelling| proofs.contains(&(spelling, family))), family.0) {
            ([true, false], _) => Ok(0),
            ([false, true], _) => Ok(1),
            // Those who write a point between thousands write a semicolon between fields.
            (_, NUMBERS) if disputed.text.contains('.') && delimiter != b';' => Ok(0),
            (_, NUMBERS) => Err(disputed.error("may have thousands or a fraction", &["decimal"])),
            _ => Err(disputed.error("may have its day or its month first", &["date_format"])),
        }
    }
}

/// How a column's fields become values.
pub(super) struct Reading {
    pub data_type: DataType,
    /// Which of [`Spelling::both`] they are in.
    pub spelling: usize,
    /// The kinds that its type takes; none if it is text.
    pub kinds: &'static [Kind],
    pub has_years: bool,
}

pub(super) fn is_year(text: &str) -> bool {
    text.parse().is_ok_and(|year: u16| (1800..2200).contains(&year))
}
