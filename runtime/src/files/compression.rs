//! The codecs that a whole CSV file may be compressed with.

use std::io::Write;
use std::path::Path;

use arrow_schema::ArrowError;
use sigla_planner::FileFormat;

use crate::Result;

#[derive(Clone, Copy, Debug)]
pub(super) enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// The one that a file's name promises.
    pub fn of_name(path: &Path) -> Option<Self> {
        match FileFormat::codec(path)? {
            "gzip" => Some(Self::Gzip),
            "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Compresses what `write` writes into `out`.
    pub fn write(
        self,
        out: &mut dyn Write,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let finished = match self {
            Self::Gzip => {
                let mut out = flate2::write::GzEncoder::new(out, flate2::Compression::default());
                write(&mut out).map(|()| out.finish())
            }
            Self::Zstd => {
                let level = zstd::DEFAULT_COMPRESSION_LEVEL;
                let mut out = zstd::Encoder::new(out, level).map_err(ArrowError::from)?;
                write(&mut out).map(|()| out.finish())
            }
        };
        Ok(finished?.map(drop).map_err(ArrowError::from)?)
    }
}
