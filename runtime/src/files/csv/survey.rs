//! Chooses each column's type from all of its values, or says why that would be a guess.

use std::collections::HashMap;

use arrow_schema::{DataType, TimeUnit};
use itertools::Itertools;

use super::sheet::{MOST_TITLES, Sheet};
use super::value::{Spelling, Value};
use crate::LoadError;

/// How a column's fields become values.
#[derive(Clone)]
pub(super) struct Reading {
    pub data_type: DataType,
    /// Which of [`Spelling::both`] they are in.
    pub spelling: usize,
}

/// Values that can share a column.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Family {
    Boolean,
    Number,
    Moment,
    Instant,
    ShortDate,
    Text,
}

const FAMILIES: [Family; 6] = {
    use Family::*;
    [Boolean, Number, Moment, Instant, ShortDate, Text]
};

/// Where a value stands.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub sheet: &'a Sheet<'a>,
    pub column: &'a str,
    pub offset: usize,
}

#[derive(Clone)]
struct Example<'a>(Place<'a>, String);

impl Example<'_> {
    fn error(&self, problem: &str, options: &'static [&'static str]) -> LoadError {
        let Self(Place { sheet, column, offset }, text) = self;
        let cause = format!("\"{text:.60}\" in column \"{column}\" {problem}");
        sheet.source.error(*offset, cause).settled_by(options)
    }
}

/// What a column holds, in one spelling.
#[derive(Clone, Default)]
struct Tally<'a> {
    counts: [usize; FAMILIES.len()],
    firsts: [Option<Example<'a>>; FAMILIES.len()],
    /// Whether some number has a fraction, or some date a time.
    is_fine_grained: bool,
    has_code: bool,
}

impl Tally<'_> {
    /// The family of more than half of the values, and the first value that is not of it.
    fn majority(&self) -> (Family, Option<&Example<'_>>) {
        let total: usize = self.counts.iter().sum();
        let most = FAMILIES.into_iter().find(|family| 2 * self.counts[*family as usize] > total);
        let most = most.filter(|_| !self.has_code).unwrap_or(Family::Text);
        let others = FAMILIES.into_iter().filter(|family| most != Family::Text && *family != most);
        let strays = others.filter_map(|family| self.firsts[family as usize].as_ref());
        (most, strays.min_by_key(|stray| stray.0.offset))
    }

    /// The type that holds every value, unless only text does.
    fn data_type(&self) -> Option<DataType> {
        let timestamp = |zone| DataType::Timestamp(TimeUnit::Microsecond, zone);
        match (self.majority(), self.is_fine_grained) {
            ((_, Some(_)) | (Family::Text | Family::ShortDate, _), _) => None,
            ((Family::Boolean, _), _) => Some(DataType::Boolean),
            ((Family::Number, _), false) => Some(DataType::Int64),
            ((Family::Number, _), true) => Some(DataType::Float64),
            ((Family::Moment, _), false) => Some(DataType::Date32),
            ((Family::Moment, _), true) => Some(timestamp(None)),
            ((Family::Instant, _), _) => Some(timestamp(Some("UTC".into()))),
        }
    }
}

/// What a column holds.
#[derive(Clone, Default)]
pub(super) struct Survey<'a> {
    tallies: [Tally<'a>; 2],
    /// The first value that the spellings read differently.
    disputed: Option<Example<'a>>,
    /// The first `NA` or the like.
    marker: Option<Example<'a>>,
    /// The first number such as `1.250`, in a file whose column does not show what its point means.
    pointed: Option<Example<'a>>,
    /// The first integer that a `DOUBLE` would round.
    long_integer: Option<Example<'a>>,
    /// Whether some value is text in both spellings.
    has_text: bool,
}

impl<'a> Survey<'a> {
    pub fn add_marker(&mut self, text: &str, place: Place<'a>) {
        self.marker.get_or_insert_with(|| Example(place, text.to_owned()));
    }

    pub fn add(&mut self, text: &str, place: Place<'a>, spellings: &[Spelling; 2]) {
        let example = || Example(place, text.to_owned());
        let values = spellings.each_ref().map(|spelling| spelling.read(text));
        let is_nan = matches!(values[0], Value::Float(float) if float.is_nan());
        if values[0] != values[1] && !is_nan {
            self.disputed.get_or_insert_with(example);
        }
        if let [Value::Float(_), Value::Integer(_)] = values {
            self.pointed.get_or_insert_with(example);
        }
        if values
            .iter()
            .any(|value| matches!(value, Value::Integer(n) if *n as f64 as i128 != i128::from(*n)))
        {
            self.long_integer.get_or_insert_with(example);
        }
        self.has_text |= values.iter().all(|value| matches!(value, Value::Text | Value::Code));
        for (tally, value) in self.tallies.iter_mut().zip(values) {
            let family = match value {
                Value::Boolean(_) => Family::Boolean,
                Value::Integer(_) | Value::Float(_) => Family::Number,
                Value::Date(_) | Value::Timestamp(_) => Family::Moment,
                Value::Instant(_) => Family::Instant,
                Value::ShortDate => Family::ShortDate,
                Value::Code | Value::Text => Family::Text,
            };
            tally.counts[family as usize] += 1;
            tally.firsts[family as usize].get_or_insert_with(example);
            tally.is_fine_grained |= matches!(value, Value::Float(_) | Value::Timestamp(_));
            tally.has_code |= value == Value::Code;
        }
    }

    /// Takes in the survey of a later file.
    pub fn merge_file(&mut self, mut file: Self) {
        if file.proof().is_some() {
            file.pointed = None;
        }
        self.merge(file);
    }

    /// Takes in the survey of later rows.
    pub fn merge(&mut self, later: Self) {
        self.disputed = self.disputed.take().or(later.disputed);
        self.marker = self.marker.take().or(later.marker);
        self.pointed = self.pointed.take().or(later.pointed);
        self.long_integer = self.long_integer.take().or(later.long_integer);
        self.has_text |= later.has_text;
        for (tally, later) in self.tallies.iter_mut().zip(later.tallies) {
            for (family, first) in later.firsts.into_iter().enumerate() {
                tally.counts[family] += later.counts[family];
                tally.firsts[family] = tally.firsts[family].take().or(first);
            }
            tally.is_fine_grained |= later.is_fine_grained;
            tally.has_code |= later.has_code;
        }
    }

    /// The spelling and the family of a column that can be read in only one way.
    fn proof(&self) -> Option<(usize, Family)> {
        let spelling = match self.tallies.each_ref().map(Tally::data_type) {
            [Some(_), None] => 0,
            [None, Some(_)] => 1,
            _ => return None,
        };
        Some((spelling, self.tallies[spelling].majority().0))
    }

    fn reading(&self, proofs: &[(usize, Family)]) -> Result<Reading, LoadError> {
        let spelling = match &self.disputed {
            Some(disputed) => self.settle(disputed, proofs)?,
            None => 0,
        };
        let tally = &self.tallies[spelling];
        if let Some(data_type) = tally.data_type() {
            if let (1, Some(pointed)) = (spelling, &self.pointed) {
                // Some programs write a point whatever the other columns have.
                return Err(pointed.error("may have thousands or a fraction", &["decimal"]));
            }
            if let (DataType::Float64, Some(long)) = (&data_type, &self.long_integer) {
                return Err(long.error("would lose digits among numbers with fractions", &["text"]));
            }
            return Ok(Reading { data_type, spelling });
        }
        match (tally.majority(), &tally.firsts[Family::ShortDate as usize], &self.marker) {
            ((Family::ShortDate, _), Some(date), _) => {
                Err(date.error("may have its year first or last", &["date_format", "text"]))
            }
            ((family, Some(stray)), ..) => {
                let others = match family {
                    Family::Boolean => "true or false",
                    Family::Number => "numbers",
                    Family::Instant => "times with an offset from UTC",
                    _ => "dates",
                };
                // Near the top it may be the real header, under titles that have delimiters.
                let is_high = stray.0.sheet.source.line(stray.0.offset) <= MOST_TITLES;
                let options: &[_] =
                    if is_high { &["null", "text", "skip"] } else { &["null", "text"] };
                Err(stray
                    .error(&format!("is unlike most of its values, which are {others}"), options))
            }
            (.., Some(marker)) => {
                Err(marker.error("may be text or stand for NULL", &["null", "text"]))
            }
            _ => Ok(Reading { data_type: DataType::Utf8View, spelling }),
        }
    }

    /// The spelling of a column that the two read differently.
    fn settle(&self, disputed: &Example, proofs: &[(usize, Family)]) -> Result<usize, LoadError> {
        let Example(place, text) = disputed;
        let delimiter = place.sheet.source.delimiter;
        match self.proof() {
            Some((1, Family::Number)) if delimiter == b',' => {
                return Err(
                    disputed.error("may have a decimal comma, or be a list", &["decimal", "text"])
                );
            }
            Some((spelling, _)) => return Ok(spelling),
            None if self.tallies[0].data_type().is_none() => {
                let misfits =
                    self.tallies.each_ref().map(|tally| &tally.firsts[Family::Text as usize]);
                if let ([Some(one), Some(Example(place, other))], false) = (misfits, self.has_text)
                {
                    let file = place.sheet.source.path.display();
                    return Err(
                        one.error(&format!("is spelled unlike \"{other}\" in {file}"), &["text"])
                    );
                }
                let texts = |spelling: usize| self.tallies[spelling].counts[Family::Text as usize];
                return Ok(usize::from(texts(1) < texts(0)));
            }
            None => {}
        }
        let (family, _) = self.tallies[0].majority();
        match ([0, 1].map(|spelling| proofs.contains(&(spelling, family))), family) {
            ([true, false], _) => Ok(0),
            ([false, true], _) => Ok(1),
            // Those who write a point between thousands write a semicolon between fields.
            (_, Family::Number) if text.contains('.') && delimiter != b';' => Ok(0),
            (_, Family::Number) => {
                Err(disputed.error("may have thousands or a fraction", &["decimal"]))
            }
            _ => Err(disputed.error("may have its day or its month first", &["date_format"])),
        }
    }
}

/// Each column's reading, by its name. A column that fits both spellings follows the others.
pub(super) fn readings(
    surveys: &[(String, Survey)],
) -> Result<HashMap<String, Reading>, LoadError> {
    let proofs: Vec<_> = surveys.iter().filter_map(|(_, survey)| survey.proof()).unique().collect();
    let reading = |(name, survey): &(String, Survey)| Ok((name.clone(), survey.reading(&proofs)?));
    surveys.iter().map(reading).collect()
}
