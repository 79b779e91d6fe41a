//! A wavelet matrix, which answers questions on the order of the numbers in any span.
//!
//! Each level has one bit of every number, from the highest. The numbers are then put in order of
//! that bit, zeros first and otherwise as they were, to make the next level. A span's numbers with
//! one bit are again a span there, which a count of the ones before each end finds.

use crate::Result;
use crate::exec::{Context, Reservation};
use crate::operators::window::frame::Span;
use crate::operators::window::in_steps;

pub(super) struct Wavelet {
    levels: Vec<Level>,
}

struct Level {
    /// The bits of 32 numbers, and how many ones come before them.
    words: Vec<(u32, u32)>,
    zeros: u32,
}

impl Level {
    /// Where a span's numbers with a zero are in the next level, and where those with a one are.
    #[inline(always)]
    fn split(&self, Span { start, end }: Span) -> [Span; 2] {
        let ones_before = |at: u32| {
            let (bits, before) = self.words[at as usize / 32];
            before + (bits & !(u32::MAX << (at % 32))).count_ones()
        };
        let (first, last) = (ones_before(start), ones_before(end));
        [
            Span { start: start - first, end: end - last },
            Span { start: self.zeros + first, end: self.zeros + last },
        ]
    }
}

impl Wavelet {
    /// For numbers of at most `greatest`. `zeros` is shown each level's positions that have a zero,
    /// in the order that they have in the next.
    pub async fn new(
        numbers: &[u32],
        greatest: u32,
        mut zeros: impl FnMut(&mut dyn ExactSizeIterator<Item = u32>) -> Result<()>,
        memory: &mut Reservation,
        job: &Context,
    ) -> Result<Self> {
        let (bits, count) = (u32::BITS - greatest.leading_zeros(), numbers.len());
        memory.grow((count / 32 + 1) * bits as usize * size_of::<u64>())?;
        let _sorting = job.reserve(3 * count * size_of::<u64>())?;
        let mut items = Vec::from_iter(numbers.iter().copied().zip(0_u32..));
        let (mut sides, mut levels) = ([items.clone(), items.clone()], Vec::new());
        for bit in (0..bits).rev() {
            let (mut words, mut counts) = (Vec::with_capacity(count / 32 + 1), [0, 0]);
            in_steps(count, job, |step, _| {
                words.extend(items[step].chunks(32).map(|items| {
                    let (mut word, before) = (0, counts[1] as u32);
                    for (at, item) in items.iter().enumerate() {
                        let side = (item.0 >> bit & 1) as usize;
                        word |= (side as u32) << at;
                        sides[side][counts[side]] = *item;
                        counts[side] += 1;
                    }
                    (word, before)
                }));
                Ok(())
            })
            .await?;
            words.push((0, counts[1] as u32));
            items[..counts[0]].copy_from_slice(&sides[0][..counts[0]]);
            items[counts[0]..].copy_from_slice(&sides[1][..counts[1]]);
            zeros(&mut items[..counts[0]].iter().map(|item| item.1))?;
            levels.push(Level { words, zeros: counts[0] as u32 });
        }
        Ok(Self { levels })
    }

    /// The number that has `skipped` smaller ones before it in these spans, which are used up.
    pub fn nth(&self, spans: &mut [Span], mut skipped: u32) -> u32 {
        self.levels.iter().fold(0, |number, level| {
            let zeros: u32 = spans.iter().map(|span| level.split(*span)[0].len()).sum();
            let bit = u32::from(skipped >= zeros);
            skipped -= bit * zeros;
            spans.iter_mut().for_each(|span| *span = level.split(*span)[bit as usize]);
            number << 1 | bit
        })
    }

    /// Gives the span's numbers below `limit`, as spans of all levels' zeros laid end to end.
    pub fn below(&self, mut span: Span, limit: u32, found: &mut Vec<Span>) {
        let mut before = 0;
        for (level, bit) in self.levels.iter().zip((0..self.levels.len()).rev()) {
            let (sides, side) = (level.split(span), (limit >> bit & 1) as usize);
            if side == 1 && sides[0].len() > 0 {
                found.push(Span { start: before + sides[0].start, end: before + sides[0].end });
            }
            (span, before) = (sides[side], before + level.zeros);
        }
    }
}
