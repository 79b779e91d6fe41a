//! From rows in any layout to segments.
//!
//! Loading, sealing the tail and compaction all come through here, so a dictionary holds only the
//! values of its segment's rows until [`share()`] gives the segment a larger one.

mod adopt;
mod encoder;
mod integers;
mod merge;
mod min_max;
mod share;
mod strings;

pub(super) use self::encoder::Encoder;
pub(crate) use self::merge::Merged;
pub(super) use self::merge::merge;
pub(super) use self::min_max::of as min_max;
pub(super) use self::share::share;
pub(super) use self::strings::has_strings;

/// A segment this short takes so little memory and time that it matters more to agree with its
/// neighbours' dictionary than to have narrow codes.
const FEW_ROWS: usize = 4096;
