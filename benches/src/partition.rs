//! Hashing a key and splitting each batch's rows among 16 partitions.

use std::num::NonZeroUsize;
use std::ops::Range;

use sigla_kernels::Isa;
use sigla_kernels::partition::{Partitions, RowHashes, ValueHashes};

use crate::case::{Cases, ROWS, Run};
use crate::data::{self, Width};

const VALUES: usize = 1000;

pub(crate) fn add(cases: &mut Cases) {
    for width in Width::BOTH {
        cases.kernel(&format!("partition/{}", width.name(VALUES)), move |isa| {
            let codes = width.codes(ROWS, VALUES);
            let dictionary = ValueHashes::of_strings((0..VALUES).map(data::value).map(Some));
            split(isa, move |hashes, rows| {
                hashes.push_codes(isa, codes.codes().slice(rows), &dictionary)
            })
        });
    }
    cases.kernel("partition/i64", |isa| {
        let values = data::integers();
        split(isa, move |hashes, rows| hashes.push_integers(isa, &values[rows], None))
    });
    cases.kernel("partition/strings", |isa| {
        let keys = data::keys(ROWS, VALUES).into_iter();
        let strings: arrow_array::StringArray =
            keys.map(|key| Some(data::value(key as usize))).collect();
        split(isa, move |hashes, rows| {
            hashes.push_strings(isa, &strings.slice(rows.start, rows.len()))
        })
    });
}

fn split(
    isa: Isa,
    push_key: impl Fn(&mut RowHashes, Range<usize>) -> sigla_kernels::Result<()> + 'static,
) -> Run {
    let mut partitions = Partitions::new(NonZeroUsize::new(16).unwrap()).unwrap();
    let mut hashes = RowHashes::default();
    Run::batched(move |rows| {
        hashes.clear();
        push_key(&mut hashes, rows).unwrap();
        partitions.split(isa, &hashes).unwrap();
        partitions.rows(0).get(0)
    })
}
