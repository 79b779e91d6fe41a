//! One long column that several tasks write, a part each.
//!
//! The memory is allocated once and never zeroed. A writer claims its part with an atomic flag, and
//! the vector gets its length only when every slot has been written. Nothing is borrowed, so the
//! writers may be a pool's threads or a runtime's tasks.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use crate::codes::{Code, with_slice, with_width};
use crate::error::{part_of, same_length};
use crate::isa::with_lanes;
use crate::memory::write_all;
use crate::{CodeBuffer, Codes, Error, Isa, Result};

/// Room for values in parts of known lengths. Each part can be written once, by any thread, which
/// is then the first to touch its memory: so page faults are shared too.
///
/// ```
/// let all = sigla_kernels::Assembly::new([2, 1]);
/// all.write(1, &[30])?;
/// all.write(0, &[10, 20])?;
/// assert_eq!(all.finish()?, [10, 20, 30]);
/// # Ok::<(), sigla_kernels::Error>(())
/// ```
#[derive(Debug)]
pub struct Assembly<T> {
    /// Empty, with room for every part.
    all: Vec<T>,
    /// The start of that room.
    slots: AtomicPtr<MaybeUninit<T>>,
    /// Each part's start and length, and whether a writer has claimed it.
    parts: Vec<(usize, usize, AtomicBool)>,
    written: AtomicUsize,
    values: PhantomData<fn(T) -> T>,
}

impl<T: Copy + Send + Sync> Assembly<T> {
    /// Room for parts of these lengths.
    pub fn new(lengths: impl IntoIterator<Item = usize>) -> Self {
        let mut total = 0_usize;
        let parts = lengths.into_iter().map(|len| {
            let start = total;
            total = total.saturating_add(len);
            (start, len, AtomicBool::new(false))
        });
        let parts = parts.collect();
        let mut all = Vec::<T>::with_capacity(total);
        let slots = AtomicPtr::new(all.as_mut_ptr().cast());
        Self { all, slots, parts, written: AtomicUsize::new(0), values: PhantomData }
    }

    /// Gives a part its values. A second write to one part fails.
    pub fn write(&self, part: usize, values: &[T]) -> Result<()> {
        self.write_from(part, values.iter().copied())
    }

    #[inline(always)]
    pub(crate) fn write_from(
        &self,
        part: usize,
        values: impl ExactSizeIterator<Item = T>,
    ) -> Result<()> {
        let (start, len, claimed) = part_of(&self.parts, part)?;
        same_length(*len, values.len())?;
        if claimed.swap(true, AcqRel) {
            return Err(Error::WrittenTwice { part });
        }
        // SAFETY: the parts share out the room, and only this call has claimed this one.
        let slots =
            unsafe { std::slice::from_raw_parts_mut(self.slots.load(Acquire).add(*start), *len) };
        self.written.fetch_add(write_all(slots, values), Release);
        Ok(())
    }

    /// The values, if every part has been written.
    pub fn finish(mut self) -> Result<Vec<T>> {
        let total = self.parts.last().map_or(0, |(start, len, _)| start + len);
        same_length(total, self.written.load(Acquire))?;
        // SAFETY: no slot is written twice, and as many were written as there are.
        unsafe { self.all.set_len(total) };
        Ok(self.all)
    }
}

/// An [`Assembly`] of codes, in the narrowest width that holds those below a bound.
#[derive(Debug)]
pub struct CodeAssembly {
    codes: Width,
    bound: usize,
}

#[derive(Debug)]
enum Width {
    U8(Assembly<u8>),
    U16(Assembly<u16>),
    U32(Assembly<u32>),
}

macro_rules! with_assembly {
    ($codes:expr, |$all:ident| $body:expr) => {
        match $codes {
            Width::U8($all) => $body,
            Width::U16($all) => $body,
            Width::U32($all) => $body,
        }
    };
}

impl CodeAssembly {
    /// Room for parts of these lengths, whose codes are below `bound`.
    pub fn new(lengths: impl IntoIterator<Item = usize>, bound: usize) -> Self {
        let codes = match with_width!(bound, |Narrow| size_of::<Narrow>()) {
            1 => Width::U8(Assembly::new(lengths)),
            2 => Width::U16(Assembly::new(lengths)),
            _ => Width::U32(Assembly::new(lengths)),
        };
        Self { codes, bound: bound.min(u32::MAX as usize) }
    }

    /// Gives a part its codes, which may have any width.
    pub fn write(&self, isa: Isa, part: usize, codes: Codes<'_>) -> Result<()> {
        let codes = codes.with_bound(isa, self.bound)?;
        with_assembly!(&self.codes, |all| with_slice!(codes, |codes| with_lanes!(isa, |_| {
            all.write_from(part, codes.iter().map(|code| Code::truncate(code.index() as u32)))
        })))
    }

    /// The codes, if every part has been written.
    pub fn finish(self) -> Result<CodeBuffer> {
        with_assembly!(self.codes, |all| {
            let codes = all.finish()?;
            // SAFETY: each part was checked against the bound, and the width holds such codes.
            Ok(unsafe { CodeBuffer::new_unchecked(codes, self.bound) })
        })
    }
}
