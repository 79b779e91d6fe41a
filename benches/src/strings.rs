//! The kernels on strings, with addresses of 50 to 80 bytes, beside Rust's and Arrow's own.

use std::cmp::Ordering;

use arrow_array::{Array, Scalar, StringViewArray};
use sigla_kernels::filter::Comparison;
use sigla_kernels::keys::{KeyHasher, Keys, WideGroupTable};
use sigla_kernels::sort::{NormalizedColumn, NormalizedKeys, Order, SortKeys};
use sigla_kernels::{Arena, Indices, OneThread, strings};

use crate::case::{Cases, ROWS, Run};
use crate::data::{self, Width};
use crate::filter::narrowing;

const NEEDLE: &str = "lamp-12";

fn addresses() -> StringViewArray {
    let address = |page: u32| {
        let (word, code) = (["lamp", "café", "garden"][page as usize % 3], u128::from(page).pow(5));
        format!("https://www.site{}.com/shop/{}/{word}-{code}", page % 3000, page % 100)
    };
    StringViewArray::from_iter_values(data::keys(ROWS, ROWS / 4).into_iter().map(address))
}

/// A pass that gives `kernel` each batch of addresses.
fn batched<T>(mut kernel: impl FnMut(StringViewArray, &mut Arena) -> T + 'static) -> Run {
    let (all, mut arena) = (addresses(), Arena::default());
    Run::batched(move |rows| kernel(all.slice(rows.start, rows.len()), &mut arena))
}

pub(crate) fn add(cases: &mut Cases) {
    cases.kernel("contains/urls", |isa| {
        batched(move |it, _| strings::contains(isa, &it, NEEDLE.as_bytes()))
    });
    cases.single("contains/urls/std", || {
        batched(|it, _| it.iter().flatten().filter(|text| text.contains(NEEDLE)).count())
    });
    cases.kernel("char_lengths/urls", |isa| {
        batched(move |it, arena| strings::char_lengths(arena.scratch(isa), &it))
    });
    cases.single("char_lengths/urls/std", || {
        batched(|it, _| it.iter().flatten().map(|text| text.chars().count()).collect::<Vec<_>>())
    });
    cases.kernel("field/urls", |isa| {
        batched(move |it, arena| strings::field(arena.scratch(isa), &it, b'/', 2).unwrap())
    });
    cases.kernel("parts/urls", |isa| {
        batched(move |it, arena| {
            strings::parts(arena.scratch(isa), &it, |_, text| text.get(8..24)).unwrap()
        })
    });
    cases.kernel("compare_strings/urls", |isa| {
        let all = addresses();
        narrowing(100, move |rows, mask| {
            let (texts, constant) = (all.slice(rows.start, rows.len()), all.value(0).as_bytes());
            strings::keep_compared(isa, Comparison::Equal, &texts, constant, mask)
        })
    });
    cases.kernel("compare_strings/short", |isa| {
        let all = addresses();
        narrowing(100, move |rows, mask| {
            let (texts, constant) = (all.slice(rows.start, rows.len()), &b"short"[..]);
            strings::keep_compared(isa, Comparison::Equal, &texts, constant, mask)
        })
    });
    cases.single("compare_strings/urls/arrow", || {
        let first = Scalar::new(addresses().slice(0, 1));
        batched(move |it, _| arrow_ord::cmp::eq(&it, &first).unwrap())
    });
    cases.single("max_string/10000", || {
        let (all, groups) = (addresses(), Width::Narrowest.codes(ROWS, 10_000));
        Run::new(ROWS, move || {
            let mut greatest = strings::MinMax::new(Ordering::Greater, strings::Storage::Shared);
            greatest.offer(groups.codes(), &all).map(|()| greatest).unwrap()
        })
    });
    cases.kernel("key_table/urls", |isa| {
        let (keys, hasher) =
            (Keys { strings: vec![addresses()], ..Keys::default() }, KeyHasher::random());
        Run::new(ROWS, move || {
            let (mut table, hashes) =
                (WideGroupTable::sharing(vec![true]), hasher.hash(isa.into(), &keys).unwrap());
            table
                .assign(isa.into(), &keys, &hashes, &mut Indices::default())
                .map(|()| table)
                .unwrap()
        })
    });
    cases.kernel("sort/urls", |isa| {
        let all = addresses();
        Run::new(ROWS, move || {
            let tails = NormalizedKeys::new(
                isa,
                all.len(),
                &[NormalizedColumn::Strings(&all, Order::default())],
            )
            .unwrap();
            let mut keys = SortKeys::new(isa, &OneThread, all.len()).unwrap();
            keys.set_tails(tails.rows()).and_then(|()| keys.sort(0..ROWS)).unwrap()
        })
    });
    cases.single("sort/urls/arrow", || {
        let all = addresses();
        Run::new(ROWS, move || arrow_ord::sort::sort_to_indices(&all, None, None).unwrap())
    });
}
