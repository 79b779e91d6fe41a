//! Decoding the pages of a Parquet file.

use arrow_buffer::Buffer;
use sigla_kernels::decode::{self, Word};
use sigla_kernels::{Arena, strings};

use crate::case::{BATCH, Cases, ROWS, Run};
use crate::data::{self, Width};

/// The groups of eight values in a bit-packed run, as most writers make them.
const GROUPS: usize = 63;

pub(crate) fn add(cases: &mut Cases) {
    for width in [3, 12, 17] {
        cases.kernel(&format!("unpack/{width}_bits"), move |isa| {
            let (mut rng, mut page, mut arena) =
                (fastrand::Rng::with_seed(0), vec![], Arena::default());
            for _ in 0..BATCH.div_ceil(8 * GROUPS) {
                page.push((GROUPS << 1 | 1) as u8);
                page.extend((0..GROUPS * width).map(|_| rng.u8(..)));
            }
            Run::batched(move |_| {
                decode::unpack(arena.scratch(isa), &page, width as u32, BATCH, 1 << width).unwrap()
            })
        });
    }
    cases.kernel("plain_integers/i32", |isa| {
        let page: Vec<_> =
            data::keys(ROWS, 50_000).iter().flat_map(|it| it.to_le_bytes()).collect();
        let mut arena = Arena::default();
        Run::batched(move |rows| {
            let part = &page[4 * rows.start..4 * rows.end];
            decode::integers(arena.scratch(isa), Word::I32, &[part]).unwrap()
        })
    });
    cases.kernel("plain_strings", |isa| {
        let texts = data::keys(BATCH, 50_000).into_iter().map(|key| data::value(key as usize));
        let stored = |text: String| [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
        let (page, mut arena) = (Buffer::from_iter(texts.flat_map(stored)), Arena::default());
        Run::batched(move |_| strings::of_plain(arena.scratch(isa), &page, BATCH).unwrap())
    });
    for percent in [50, 95] {
        cases.kernel(&format!("spread/{percent}%"), move |isa| {
            let (codes, masks) = (Width::Narrowest.codes(BATCH, 100), data::masks(percent));
            let mut arena = Arena::default();
            Run::batched(move |rows| {
                let valid = &masks[rows.start / BATCH];
                let dense = codes.codes().slice(0..valid.count(isa));
                decode::spread_codes(arena.scratch(isa), dense, valid, 100).unwrap()
            })
        });
    }
}
