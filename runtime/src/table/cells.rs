//! Where a row's values lie in a segment's memory, so that a lookup can ask for all of them at once.

use arrow_buffer::Buffer;
use sigla_kernels::probe;

use crate::vector::Vector;

/// One column of a segment.
#[derive(Debug)]
pub(super) struct Cells {
    values: Spread,
    /// The bytes of strings that are too long for their views. They are stored in the order of their
    /// rows, so for strings of one length, such as ids and hashes, the place is known without the view.
    long_strings: Option<Spread>,
}

/// A buffer, as if its rows took equal shares of it.
#[derive(Debug)]
struct Spread {
    buffer: Buffer,
    row_bytes: f64,
}

impl Cells {
    pub fn new(vector: &Vector) -> Self {
        let buffers = match vector {
            Vector::Coded { codes, .. } => vec![codes.buffer().clone()],
            Vector::Integers(integers) => vec![integers.values.inner().clone()],
            Vector::CodedLists { lists: array, .. } | Vector::Plain(array) => {
                array.to_data().buffers().to_vec()
            }
        };
        let spread = |buffer: Buffer| Spread {
            row_bytes: buffer.len() as f64 / vector.len().max(1) as f64,
            buffer,
        };
        let mut buffers = buffers.into_iter();
        Self {
            values: spread(buffers.next().unwrap_or_default()),
            long_strings: buffers.next().map(spread),
        }
    }

    #[inline]
    pub fn prefetch(&self, row: u32) {
        self.values.prefetch(row);
        if let Some(strings) = &self.long_strings {
            // A string may end in the next cache line.
            strings.prefetch(row);
            strings.prefetch(row + 1);
        }
    }
}

impl Spread {
    #[inline]
    fn prefetch(&self, row: u32) {
        probe::prefetch(self.buffer.as_slice(), (f64::from(row) * self.row_bytes) as u32 as usize);
    }
}
