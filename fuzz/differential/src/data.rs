//! Columns of random types and distributions.
//!
//! A column is a pool of values and a choice from it for each row. A value depends only on its
//! style and its place in the pool, so different columns have values in common and joins match.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::*;
use arrow_buffer::{IntervalMonthDayNano, NullBuffer, OffsetBuffer};
use arrow_cast::cast;
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Field, TimeUnit};
use itertools::Itertools;

use crate::Result;
use crate::random::Random;

/// The types whose values can be compared with each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Boolean,
    Integer,
    Decimal,
    Float,
    Text,
    Date,
    Timestamp,
    Array,
    Interval,
    Blob,
    Uuid,
    Time,
}

/// What the writer of queries knows of some values.
#[derive(Clone, Debug)]
pub(crate) struct Facts {
    pub kind: Kind,
    /// No exact number is further from zero than this.
    pub magnitude: f64,
    /// No value fills more than this share of the rows.
    pub top_share: f64,
    /// Some of the values, as SQL. For an array, some elements.
    pub samples: Arc<[String]>,
    /// Whether they are a table's own, which no query has put in the place of equal ones.
    pub is_stored: bool,
}

impl Kind {
    /// Every kind, the commoner ones several times.
    pub const WEIGHTED: [Self; 17] = {
        use Kind::*;
        [
            Boolean, Integer, Integer, Integer, Decimal, Float, Text, Text, Text, Text, Date,
            Timestamp, Array, Interval, Blob, Uuid, Time,
        ]
    };

    /// Those that other engines compare as sigla does, and that Arrow's Parquet writer takes.
    pub const PORTABLE: &[Self] = Self::WEIGHTED.split_at(13).0;

    /// A type of this kind.
    pub fn sql(self) -> &'static str {
        match self {
            Self::Boolean => "BOOLEAN",
            Self::Integer => "BIGINT",
            Self::Decimal => "DECIMAL(18,3)",
            Self::Float => "DOUBLE",
            Self::Text => "VARCHAR",
            Self::Date => "DATE",
            Self::Timestamp => "TIMESTAMP",
            Self::Array => "VARCHAR[]",
            Self::Interval => "INTERVAL",
            Self::Blob => "BLOB",
            Self::Uuid => "UUID",
            Self::Time => "TIME",
        }
    }
}

impl Facts {
    pub fn of(kind: Kind, magnitude: f64) -> Self {
        Self { kind, magnitude, top_share: 1.0, samples: Arc::new([]), is_stored: false }
    }
}

/// Sizes on both sides of each width of codes, and of the lowered limits on dictionaries.
const CARDINALITIES: [usize; 20] = [
    1, 2, 3, 5, 8, 9, 16, 17, 40, 64, 254, 255, 256, 257, 5000, 65_535, 65_536, 65_537, 131_072,
    131_073,
];

/// Letters whose case or grapheme rules differ between Rust and DuckDB are left out.
#[rustfmt::skip]
pub(crate) const WORDS: [&str; 24] = [
    "a", "b", "", "A", "ab", "é", " a ", "a.b.c", "12", "abc", "日本語", "%", "a_c", "it's", "-7",
    "twelve bytes", "twelve bytes+", "Ünï", "🦀", "B", "zz", "a,b", "NULL",
    "a string that is far too long to be inlined in a view, with a tail: é",
];

const FLOATS: [f64; 10] =
    [0.0, f64::NAN, -0.0, 1.0, f64::INFINITY, -f64::NAN, 0.1, f64::NEG_INFINITY, 3e38, -1e-30];

pub(crate) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub(crate) fn column(random: &Random, kind: Kind, rows: usize) -> Result<(ArrayRef, Facts)> {
    if kind == Kind::Array {
        return arrays(random, rows);
    }
    let fitting = CARDINALITIES.iter().copied().filter(|size| *size <= rows.max(9)).collect_vec();
    let size = match random.below(8) {
        0 => rows.max(1),
        1 => random.pick(&fitting[fitting.len() - 4..]),
        _ => random.pick(&fitting),
    };
    let (pool, magnitude) = pool(random, kind, size)?;
    let places = places(random, pool.len(), rows);
    let mut counts = vec![0_usize; pool.len() + 1];
    places.iter().for_each(|place| counts[place.map_or(pool.len(), |at| at as usize)] += 1);
    let top_share = counts.into_iter().max().unwrap_or(0) as f64 / rows.max(1) as f64;
    let samples = (0..12).map(|_| literal(kind, &pool, random.below(pool.len()))).try_collect()?;
    let values = arrow_select::take::take(&pool, &places, None)?;
    Ok((values, Facts { kind, magnitude, top_share, samples, is_stored: true }))
}

/// Each row's place in a pool of `size` values, or NULL.
fn places(random: &Random, size: usize, rows: usize) -> UInt32Array {
    let (shape, nulls) = (random.below(7), random.pick(&[0, 0, 0, 0, 0, 1, 10, 10, 30, 90, 100]));
    let nulls_are_together = random.percent(20);
    let place = |row: usize| {
        let is_null =
            if nulls_are_together { row * 100 / rows < nulls } else { random.percent(nulls) };
        let place = match shape {
            0 => row * size / rows,
            1 => (rows - 1 - row) * size / rows,
            2 => random.below(random.below(random.below(size) + 1) + 1),
            3 => random.below(size),
            _ => row * 7919 % size,
        };
        (!is_null).then_some(place as u32)
    };
    (0..rows).map(place).collect()
}

fn pool(random: &Random, kind: Kind, size: usize) -> Result<(ArrayRef, f64)> {
    use DataType::*;
    let data_type = match kind {
        Kind::Boolean => {
            return Ok((
                Arc::new(BooleanArray::from(vec![true, false]).slice(0, size.min(2))),
                1.0,
            ));
        }
        Kind::Text | Kind::Array => return Ok((texts(random, size), 0.0)),
        Kind::Interval => return Ok((intervals(random, size), 0.0)),
        Kind::Blob => {
            let texts = texts(random, size);
            let blob =
                |text: &str| text.bytes().map(|b| if b == b'b' { 0 } else { b }).collect_vec();
            let blobs =
                BinaryArray::from_iter_values(texts.as_string::<i32>().iter().flatten().map(blob));
            return Ok((cast(&blobs, &random.pick(&[Binary, LargeBinary, BinaryView]))?, 0.0));
        }
        Kind::Uuid => {
            let ids =
                (0..size as u128).map(|place| place.wrapping_mul(u128::MAX / 7 + 3).to_be_bytes());
            return Ok((Arc::new(FixedSizeBinaryArray::try_from_iter(ids)?), 0.0));
        }
        Kind::Time => Time64(TimeUnit::Microsecond),
        Kind::Float => {
            let special = if random.percent(60) { &FLOATS[..] } else { &[] };
            let eighths = (0..).map(|place| f64::from(place - 20) / 8.0);
            let values = special.iter().copied().chain(eighths).take(size);
            let data_type = random.pick(&[Float32, Float64, Float64]);
            return Ok((cast(&Float64Array::from_iter_values(values), &data_type)?, 0.0));
        }
        Kind::Integer => {
            random.pick(&[Int8, Int16, Int32, Int32, Int64, Int64, UInt8, UInt16, UInt32, UInt64])
        }
        Kind::Decimal => {
            random.pick(&[Decimal128(4, 1), Decimal128(9, 2), Decimal128(18, 3), Decimal128(38, 4)])
        }
        Kind::Date => Date32,
        Kind::Timestamp => Timestamp(TimeUnit::Microsecond, None),
    };
    let values = exact_numbers(random, range_of(&data_type), size);
    let magnitude = values.iter().map(|value| value.unsigned_abs()).max().unwrap_or(0) as f64;
    let values = Decimal128Array::from(values);
    Ok(match data_type {
        Decimal128(_, scale) => {
            (Arc::new(values.with_data_type(data_type)), magnitude / 10_f64.powi(scale.into()))
        }
        _ => {
            let values = values.with_data_type(Decimal128(38, 0));
            let whole = cast(&values, if data_type == UInt64 { &UInt64 } else { &Int64 })?;
            (cast(&whole, &data_type)?, magnitude)
        }
    })
}

fn range_of(data_type: &DataType) -> (i128, i128) {
    let bits = 8 * data_type.primitive_width().unwrap_or(8) as u32;
    // From the year 1000 to 9000, which both Arrow and DuckDB spell with four digits.
    let (days, day) = ((-354_285, 2_567_655), 86_400_000_000);
    match data_type {
        DataType::Decimal128(digits, _) => {
            let greatest = 10_i128.pow((*digits).into()) - 1;
            (-greatest, greatest)
        }
        DataType::Date32 => days,
        DataType::Time64(_) => (0, day - 1),
        DataType::Timestamp(..) => (days.0 * day, days.1 * day),
        _ if data_type.is_unsigned_integer() => (0, (1 << bits) - 1),
        _ => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
    }
}

/// Up to `size` numbers within a range: dense or sparse, near zero or at its ends.
fn exact_numbers(random: &Random, (least, greatest): (i128, i128), size: usize) -> Vec<i128> {
    let steps = |start: i128, step: i128| {
        let values = (0..size as i128).map(move |place| start.saturating_add(place * step));
        values.take_while(move |value| (least..=greatest).contains(value))
    };
    let wide = (greatest / size as i128).max(1);
    match random.below(12) {
        0 => steps(greatest, -1).collect(),
        1 => steps(least, 1).collect(),
        2 => steps(greatest, -1).interleave(steps(least, 1)).take(size).collect(),
        3 => steps(0, 1).take(size - 1).chain([greatest]).collect(),
        4 => steps(0, wide).collect(),
        5 => steps(0, random.pick(&[10, 1000, 1_000_003, 86_400_000_000])).collect(),
        6 | 7 => steps(least.max(-3), 1).collect(),
        _ => steps(0, 1).collect(),
    }
}

/// Each length comes in four spellings, one of which has parts of both signs.
fn intervals(random: &Random, size: usize) -> ArrayRef {
    const DAY: i64 = 86_400_000_000_000;
    // None is longer than a few years, so that sums of them fit.
    let steps = [1000, DAY / 2, 15 * DAY];
    let step = random.pick(&steps[..1 + usize::from(size <= 5000) + usize::from(size <= 300)]);
    let interval = |place: usize| {
        let length = (place as i64 / 4 - 1) * step;
        let (months, days) = match place % 4 {
            0 => (0, length / DAY),
            1 => (0, 0),
            2 => (length / DAY / 30, length / DAY % 30),
            _ => (1, length / DAY - 29),
        };
        IntervalMonthDayNano::new(months as i32, days as i32, length - (30 * months + days) * DAY)
    };
    Arc::new(IntervalMonthDayNanoArray::from_iter_values((0..size).map(interval)))
}

fn texts(random: &Random, size: usize) -> ArrayRef {
    let (style, first) = (random.below(5), random.pick(&[0, 0, 0, 2, 7]));
    let text = |place: usize| match (style, WORDS[place % WORDS.len()], place / WORDS.len()) {
        (0, ..) => format!("{}", place as i64 - 3),
        (1, ..) => format!("https://example.org/a/long/common/prefix/{place}"),
        (_, word, 0) => word.to_owned(),
        (_, word, round) => format!("{word}{round}"),
    };
    Arc::new(StringArray::from_iter_values((first..first + size).map(text)))
}

fn arrays(random: &Random, rows: usize) -> Result<(ArrayRef, Facts)> {
    let (longest, nulls) = (random.pick(&[1, 3, 4]), random.pick(&[0, 10, 50]));
    let lengths = (0..rows).map(|_| random.below(longest + 1)).collect_vec();
    let (elements, facts) = column(random, Kind::Text, lengths.iter().sum())?;
    // A NULL array keeps its elements, as Arrow allows.
    let valid: NullBuffer = (0..rows).map(|_| !random.percent(nulls)).collect();
    let field = Arc::new(Field::new_list_field(DataType::Utf8, true));
    let lists =
        ListArray::try_new(field, OffsetBuffer::from_lengths(lengths), elements, Some(valid))?;
    Ok((Arc::new(lists), Facts { kind: Kind::Array, top_share: 1.0, ..facts }))
}

fn literal(kind: Kind, pool: &ArrayRef, place: usize) -> Result<String> {
    if let Some(intervals) = pool.as_primitive_opt::<types::IntervalMonthDayNanoType>() {
        let IntervalMonthDayNano { months, days, nanoseconds } = intervals.value(place);
        let micros = nanoseconds / 1000;
        return Ok(format!("INTERVAL '{months} months {days} days {micros} microseconds'"));
    }
    let text = array_value_to_string(pool, place)?;
    Ok(match (kind, pool.data_type()) {
        (Kind::Text, _) => quoted(&text),
        (Kind::Boolean, _) => text,
        (Kind::Blob, _) => format!("unhex('{text}')"),
        (Kind::Integer | Kind::Decimal, _) if text.len() < 18 => format!("({text})"),
        (_, data_type) => format!("CAST('{text}' AS {})", sigla::planner::types::name(data_type)),
    })
}
