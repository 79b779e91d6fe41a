//! Partitions, against the documented hash computed a row at a time from decoded values.

use std::num::NonZeroUsize;

use arrow_buffer::NullBuffer;
use sigla_kernels::Isa;
use sigla_kernels::partition::{Partitions, RowHashes, ValueHashes};
use twox_hash::XxHash64;

use super::Check;
use super::draw::{Draw, values_of};

pub const CHECKS: &[Check] = &[split];

const NULL: u64 = 0x6A09_E667_F3BC_C908;

fn split_mix(state: u64) -> u64 {
    let mut word = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
    for (shift, factor) in [(30, 0xBF58_476D_1CE4_E5B9), (27, 0x94D0_49BB_1331_11EB), (31, 1)] {
        word = (word ^ (word >> shift)).wrapping_mul(factor);
    }
    word
}

/// Pushes a column of strings or integers, as codes or plain, and gives each row's word.
fn push_column(isa: Isa, draw: &mut Draw<'_>, len: usize, hashes: &mut RowHashes) -> Vec<u64> {
    let entries = draw.within(0..=300);
    let numbers = draw.integers(entries).into_iter().zip(draw.flags(entries));
    let numbers: Vec<_> = numbers.map(|(number, is_valid)| is_valid.then_some(number)).collect();
    let text = |number: i64| number.to_string().repeat(number.rem_euclid(20) as usize);
    let strings: Vec<_> = numbers.iter().map(|number| number.map(text)).collect();
    let column = draw.column(len, entries + 1);
    let (is_text, is_coded) = (draw.flag(), draw.flag());

    if is_text {
        let rows = column.values.iter().map(|code| strings.get(*code)?.as_ref());
        if is_coded {
            let dictionary = ValueHashes::of_strings(strings.iter().map(Option::as_ref));
            hashes.push_codes(isa, column.codes(isa), &dictionary).unwrap();
        } else {
            hashes.push_strings(isa, rows.clone()).unwrap();
        }
        return rows.map(|row| row.map_or(NULL, |s| XxHash64::oneshot(0, s.as_bytes()))).collect();
    }
    let rows = column.values.iter().map(|code| *numbers.get(*code)?);
    if is_coded {
        let dictionary = ValueHashes::of_integers(numbers.iter().copied());
        hashes.push_codes(isa, column.codes(isa), &dictionary).unwrap();
    } else {
        let values: Vec<_> = rows.clone().map(|row| row.unwrap_or(draw.rng.i64(..))).collect();
        // The validity starts inside a byte, as a sliced array's does.
        let valid = [false; 3].into_iter().chain(rows.clone().map(|row| row.is_some()));
        let nulls = Some(valid.collect::<NullBuffer>().slice(3, len));
        hashes.push_integers(isa, &values, nulls.filter(|n| n.null_count() > 0).as_ref()).unwrap();
    }
    rows.map(|row| row.map_or(NULL, i64::cast_unsigned)).collect()
}

fn split(isa: Isa, draw: &mut Draw<'_>) {
    let count = draw.bound().min(3000);
    let mut partitions = Partitions::new(NonZeroUsize::new(count).unwrap()).unwrap();
    let mut hashes = RowHashes::default();
    // The second batch must show nothing of the first.
    for _ in 0..2 {
        let len = draw.len();
        let mut expected = vec![0_u64; len];
        hashes.clear();
        for _ in 0..draw.within(1..=3) {
            for (hash, word) in expected.iter_mut().zip(push_column(isa, draw, len, &mut hashes)) {
                *hash = split_mix(hash.wrapping_add(word));
            }
        }
        assert_eq!(hashes.as_slice(), expected, "{isa}");

        // One more partition than there are, which is empty.
        let mut members = vec![Vec::new(); count + 1];
        for (row, hash) in expected.into_iter().enumerate() {
            let partition = ((hash >> 32) * count as u64 / (1 << 32)) as usize;
            assert_eq!(partitions.of_hash(hash), partition);
            members[partition].push(row);
        }
        partitions.split(isa, &hashes).unwrap();
        let bound = draw.bound();
        let payload = draw.column(len, bound);
        let codes = payload.codes(isa);
        for (partition, rows) in members.iter().enumerate() {
            assert_eq!(values_of(partitions.rows(partition)), *rows, "{isa}");
            let sent = values_of(partitions.codes(isa, partition, codes).unwrap().codes());
            assert!(sent.iter().eq(rows.iter().map(|row| &payload.values[*row])), "{isa}");
        }
    }
}
