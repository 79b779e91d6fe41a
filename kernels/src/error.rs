//! Why a kernel refuses its arguments.

/// A result whose error is a kernel's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a kernel gave up. One whose arguments do not fit each other has changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    #[error("one argument has {left} rows and another has {right}")]
    LengthMismatch { left: usize, right: usize },
    #[error("the code {code} is not below its bound of {bound}")]
    CodeOutOfRange { code: u32, bound: usize },
    #[error("a table of {entries} entries cannot serve codes below {bound}")]
    TableTooShort { entries: usize, bound: usize },
    #[error("{what} does not fit in {bits} bits")]
    TooLarge { what: &'static str, bits: u32 },
    #[error("SIGLA_ISA is '{0}', but must be scalar, avx2, avx512 or neon")]
    UnknownIsa(String),
    #[error("part {part} is written twice")]
    WrittenTwice { part: usize },
    #[error("a build row has a key that the table was not made for")]
    AbsentKey,
    #[error("a page ends before its {values} values do")]
    Truncated { values: usize },
    #[error("a string is not UTF-8")]
    NotUtf8,
    #[error("a part lies outside its string")]
    NotAPart,
    #[error("the pool cancelled the work")]
    Cancelled,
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
