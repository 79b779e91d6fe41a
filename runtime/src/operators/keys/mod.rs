//! Several key columns in a form that can be hashed and compared, for groups and joins alike.
//!
//! A [`KeyLayout`] gives each column a [`KeyEncoding`]. Columns that can be numbered take as few bits as
//! their numbers need, and are packed side by side into words. The rest are hashed as strings or
//! bytes. Most keys fit one word, which is then its own exact hash.

mod columns;
mod encoder;
mod intervals;
mod layout;
mod seen;
mod widen;

use sigla_kernels::keys::Keys;
use sigla_kernels::{Scratch, strings};

pub(super) use self::encoder::KeyEncoder;
pub(super) use self::layout::{KeyEncoding, KeyLayout};
pub(super) use self::seen::Seen;
use crate::Result;
use crate::vector::Selection;

/// These rows of `keys`.
pub(super) fn pick(scratch: Scratch<'_>, keys: &Keys, rows: &Selection<'_>) -> Result<Keys> {
    Ok(Keys {
        words: keys.words.iter().map(|it| rows.of_values(scratch, it)).collect::<Result<_>>()?,
        strings: keys.strings.iter().map(|it| rows.of_views(scratch, it)).collect::<Result<_>>()?,
        bytes: keys.bytes.iter().map(|it| rows.of_views(scratch, it)).collect::<Result<_>>()?,
    })
}

/// The rows of all `parts`, which have one layout.
pub(super) fn concat(parts: &[Keys]) -> Keys {
    let Some(first) = parts.first() else { return Keys::default() };
    let words =
        |at: usize| Vec::from_iter(parts.iter().map(|it| &it.words[at][..])).concat().into();
    let texts =
        |at: usize| strings::concat(&Vec::from_iter(parts.iter().map(|it| &it.strings[at])));
    let bytes = |at: usize| strings::concat(&Vec::from_iter(parts.iter().map(|it| &it.bytes[at])));
    Keys {
        words: (0..first.words.len()).map(words).collect(),
        strings: (0..first.strings.len()).map(texts).collect(),
        bytes: (0..first.bytes.len()).map(bytes).collect(),
    }
}

pub(super) fn bytes(keys: &Keys) -> usize {
    let strings = keys.strings.iter().map(|it| it.views().inner().len() + strings::long_bytes(it));
    let bytes = keys.bytes.iter().map(|it| it.views().inner().len() + strings::long_bytes(it));
    keys.words.iter().map(|words| words.inner().len()).chain(strings).chain(bytes).sum()
}
