//! From bytes to kernels' arguments.

use std::ops::{Range, RangeInclusive};

use arbitrary::Unstructured;
use fastrand::Rng;
use sigla_kernels::{Arena, CodeSlice, Codes, Isa, Mask};

/// The input's bytes choose a case's shape and its special values. A generator that they seed fills
/// in the rows, so that a short input can make a long column.
pub struct Draw<'a> {
    input: Unstructured<'a>,
    pub rng: Rng,
}

/// Codes, both as plain numbers and in the width under test.
pub struct Column {
    pub values: Vec<usize>,
    pub bound: usize,
    stored: Stored,
}

enum Stored {
    U8(Vec<u8>),
    U16(Vec<u16>),
    I32(Vec<i32>),
}

impl Column {
    pub fn codes(&self, isa: Isa) -> Codes<'_> {
        let slice: CodeSlice<'_> = match &self.stored {
            Stored::U8(codes) => codes[..].into(),
            Stored::U16(codes) => codes[..].into(),
            Stored::I32(codes) => codes[..].into(),
        };
        Codes::new(isa, slice, self.bound).unwrap()
    }
}

impl<'a> Draw<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        let mut input = Unstructured::new(input);
        Self { rng: Rng::with_seed(input.arbitrary::<u16>().unwrap().into()), input }
    }

    pub fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        self.input.int_in_range(range).unwrap()
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *self.input.choose(choices).unwrap()
    }

    pub fn flag(&mut self) -> bool {
        self.pick(&[false, true])
    }

    /// A power of two or a neighbour, which is where blocks, strips and widths end.
    fn edge(&mut self, max_bits: usize) -> usize {
        (1 << self.within(0..=max_bits)) + self.within(0..=2) - 1
    }

    pub fn len(&mut self) -> usize {
        match self.within(0..=3) {
            0 => self.within(0..=200),
            1 => self.within(0..=9000),
            _ => self.edge(13),
        }
    }

    /// Small bounds cover every limit on groups in registers; the largest leave the cache.
    pub fn bound(&mut self) -> usize {
        match self.within(0..=3) {
            0 => self.within(1..=260),
            1 => self.within(1..=20_000),
            _ => self.edge(18).max(1),
        }
    }

    /// Any range near `0..len`, even one that is backwards or ends past it.
    pub fn range(&mut self, len: usize) -> Range<usize> {
        let (a, b) = (self.within(0..=len + 1), self.within(0..=len + 1));
        let (low, high) = (a.min(b), a.max(b));
        let (start, end) =
            self.pick(&[(low, high), (a, b), (0, a), (a, len), (a, a + 1), (a, usize::MAX)]);
        start..end
    }

    /// An arena that is new, or whose free buffers of every size are full of ones.
    pub fn arena(&mut self) -> Arena {
        let mut arena = Arena::default();
        if self.flag() {
            let scratch = arena.scratch(Isa::SCALAR);
            let dirty = |bits: usize| scratch.buffer_with(u64::MAX, 1 << bits, |_| ());
            drop((5..15).map(dirty).collect::<Vec<_>>());
        }
        arena
    }

    pub fn any_column(&mut self) -> Column {
        let (len, bound) = (self.len(), self.bound());
        self.column(len, bound)
    }

    /// A column of any width, even one too narrow to reach the bound.
    pub fn column(&mut self, len: usize, bound: usize) -> Column {
        let bits = self.pick(&[8, 16, 31]);
        let end = bound.min(1 << bits);
        let run = self.pick(&[1, 1, 7, 300]);
        let runs = std::iter::repeat_with(|| match self.rng.u8(..16) {
            0 => 0,
            1 => end - 1,
            _ => self.rng.usize(..end),
        });
        let values: Vec<_> =
            runs.flat_map(|code| std::iter::repeat_n(code, run)).take(len).collect();
        let stored = match bits {
            8 => Stored::U8(values.iter().map(|code| *code as u8).collect()),
            16 => Stored::U16(values.iter().map(|code| *code as u16).collect()),
            _ => Stored::I32(values.iter().map(|code| *code as i32).collect()),
        };
        Column { values, bound, stored }
    }

    /// Flags of any density, perhaps with a long gap.
    pub fn flags(&mut self, len: usize) -> Vec<bool> {
        let percent = self.pick(&[100, 50, 0, 1, 3, 6, 12, 30, 98]);
        let gap = if self.flag() { self.range(len) } else { 0..0 };
        (0..len).map(|row| self.rng.u8(..100) < percent && !gap.contains(&row)).collect()
    }

    pub fn integer(&mut self) -> i64 {
        let any: i64 = self.input.arbitrary().unwrap();
        self.pick(&[0, 1, -1, i64::MIN, i64::MAX, any, any >> 32, any >> 56])
    }

    /// Integers of any magnitude, among which a few special ones repeat.
    pub fn integers(&mut self, len: usize) -> Vec<i64> {
        let special = [self.integer(), self.integer(), self.integer()];
        let (shift, one_in) = (self.pick(&[0, 32, 52, 61]), self.pick(&[3, 12, 3000]));
        let rng = &mut self.rng;
        (0..len)
            .map(|_| *special.get(rng.usize(..one_in)).unwrap_or(&(rng.i64(..) >> shift)))
            .collect()
    }

    pub fn words(&mut self, len: usize) -> Vec<u64> {
        self.integers(len).into_iter().map(i64::cast_unsigned).collect()
    }

    pub fn floats(&mut self, len: usize) -> Vec<f64> {
        let special = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1.5];
        let words = self.words(len).into_iter();
        words
            .map(|bits| *special.get(self.rng.usize(..14)).unwrap_or(&f64::from_bits(bits)))
            .collect()
    }
}

pub fn mask_of(flags: &[bool]) -> Mask {
    flags.iter().copied().collect()
}

/// The codes as plain numbers, once they are seen to keep the promise that unchecked reads rest on.
pub fn values_of(codes: Codes<'_>) -> Vec<usize> {
    assert!(codes.iter().all(|code| code < codes.bound()), "a code is not below its bound");
    codes.iter().collect()
}

/// Checks that `kernel` drops from some mask exactly the rows that fail `holds`.
pub fn check_keeps(
    isa: Isa,
    draw: &mut Draw<'_>,
    len: usize,
    kernel: impl FnOnce(&mut Mask) -> sigla_kernels::Result<()>,
    holds: impl Fn(usize) -> bool,
) {
    let before = draw.flags(len);
    let mut mask = mask_of(&before);
    kernel(&mut mask).unwrap();
    assert_eq!(mask, (0..len).map(|row| before[row] && holds(row)).collect(), "{isa}");
    assert_eq!(mask.count(isa), mask.rows().count(), "{isa}");
}
