//! Why a kernel refuses its arguments.

/// A result whose error is a kernel's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a kernel gave up.
///
/// Lengths and bounds are checked first, so an error about those has changed nothing. After
/// [`AbsentKey`](Self::AbsentKey), [`SurplusKey`](Self::SurplusKey) or
/// [`Cancelled`](Self::Cancelled), what was being built is incomplete.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    #[error("one argument has {left} rows and another has {right}")]
    LengthMismatch { left: usize, right: usize },
    #[error("the code {code} is not below its bound of {bound}")]
    CodeOutOfRange { code: u32, bound: usize },
    #[error("the dictionary key {key} is negative")]
    NegativeKey { key: i32 },
    #[error("there is no part {part} among {parts}")]
    NoSuchPart { part: usize, parts: usize },
    #[error("{what} is {count}, but can be at most {most}")]
    TooMany { what: &'static str, count: usize, most: usize },
    #[error("a table of {entries} entries cannot serve codes below {bound}")]
    TableTooShort { entries: usize, bound: usize },
    #[error("{what} does not fit in {bits} bits")]
    TooLarge { what: &'static str, bits: u32 },
    #[error("SIGLA_ISA is '{0}', but must be one of {names}", names = crate::isa::NAMES.join(", "))]
    UnknownIsa(String),
    #[error("part {part} is written twice")]
    WrittenTwice { part: usize },
    #[error("a build row has a key that the table was not made for")]
    AbsentKey,
    #[error("build rows share a key, in a table that was made for as many keys as rows or more")]
    SurplusKey,
    #[error("the rows were scattered for another table")]
    ForeignRows,
    #[error("partition {partition} is probed before it is filled")]
    Unfilled { partition: usize },
    #[error("a page ends before its {values} values do")]
    Truncated { values: usize },
    #[error("a string is not UTF-8")]
    NotUtf8,
    #[error("a part lies outside its string")]
    NotAPart,
    #[error("the pool cancelled the work")]
    Cancelled,
}

impl Error {
    /// The error for codes that were `i32` keys, and were checked as unsigned.
    pub(crate) fn for_signed_keys(self) -> Self {
        match self {
            Self::CodeOutOfRange { code, .. } if code.cast_signed() < 0 => {
                Self::NegativeKey { key: code.cast_signed() }
            }
            other => other,
        }
    }
}

pub(crate) fn at_most(what: &'static str, count: usize, most: usize) -> Result<()> {
    if count <= most { Ok(()) } else { Err(Error::TooMany { what, count, most }) }
}

pub(crate) fn part_of<T>(parts: &[T], part: usize) -> Result<&T> {
    parts.get(part).ok_or(Error::NoSuchPart { part, parts: parts.len() })
}

pub(crate) fn same_length(left: usize, right: usize) -> Result<()> {
    if left == right { Ok(()) } else { Err(Error::LengthMismatch { left, right }) }
}

pub(crate) fn covers(entries: usize, bound: usize) -> Result<()> {
    if entries >= bound { Ok(()) } else { Err(Error::TableTooShort { entries, bound }) }
}

/// `u32::MAX` itself stays free, to mark "no row".
pub(crate) fn fits_u32(what: &'static str, count: usize) -> Result<u32> {
    u32::try_from(count).map_err(|_| Error::TooLarge { what, bits: 32 })
}
