//! What senders in different processes rely on.

use std::num::NonZeroUsize;

use arrow_buffer::NullBuffer;
use sigla_kernels::partition::{Partitions, RowHashes, ValueHashes};
use sigla_kernels::{Codes, Error, Isa};

fn partitions(count: usize) -> sigla_kernels::Result<Partitions> {
    Partitions::new(NonZeroUsize::new(count).unwrap())
}

/// The numbers come from xxHash's C library and the documented steps.
#[test]
fn the_hash_never_changes() {
    let long = "long ".repeat(100);
    for isa in Isa::available() {
        let mut hashes = RowHashes::default();
        hashes.push_strings(isa, [Some(""), Some("né"), None, Some(&long)]).unwrap();
        hashes.push_integers(isa, &[0, -1, 7, i64::MIN], None).unwrap();
        let expected = [
            0xFF9C_A62F_C2C8_2332,
            0xF5F4_A471_1A96_106E,
            0x7021_432A_9F18_482B,
            0x16D8_5017_1B4A_B64E,
        ];
        assert_eq!(hashes.as_slice(), expected, "{isa}");
        let thousand = partitions(1000).unwrap();
        assert_eq!(expected.map(|hash| thousand.of_hash(hash)), [998, 960, 438, 89]);
    }
}

#[test]
fn regular_keys_spread_evenly() {
    let (isa, mut partitions) = (Isa::detect(), partitions(16).unwrap());
    for step in [1, 16, 1000, 1 << 32, 1 << 48] {
        let keys: Vec<i64> = (0..16_000).map(|key| key * step).collect();
        let mut hashes = RowHashes::default();
        // Two equal columns must not cancel out.
        for _ in 0..2 {
            hashes.push_integers(isa, &keys, None).unwrap();
            partitions.split(isa, &hashes).unwrap();
            assert!((0..16).all(|p| (850..1150).contains(&partitions.rows(p).len())), "{step}");
        }
    }
}

#[test]
fn arguments_that_do_not_fit_change_nothing() {
    let (isa, mut hashes) = (Isa::detect(), RowHashes::default());
    hashes.push_integers(isa, &[1, 2], None).unwrap();
    let before = hashes.as_slice().to_vec();
    let codes = Codes::new(isa, &[0_u8, 2, 1][..], 3).unwrap();
    let dictionary = |values: i64| ValueHashes::of_integers((0..values).map(Some));
    let mut halves = partitions(2).unwrap();
    halves.split(isa, &hashes).unwrap();

    for error in [
        hashes.push_codes(isa, codes, &dictionary(2)).err(),
        hashes.push_strings(isa, [Some("a"); 3]).err(),
        hashes.push_integers(isa, &[1, 2], Some(&NullBuffer::new_null(3))).err(),
        halves.codes(isa, 0, codes).err(),
    ] {
        assert_eq!(error, Some(Error::LengthMismatch { left: 2, right: 3 }));
    }
    let too_short = hashes.push_codes(isa, codes.slice(0..2), &dictionary(1));
    assert_eq!(too_short, Err(Error::TableTooShort { entries: 2, bound: 3 }));
    assert_eq!(hashes.as_slice(), before);
    assert!(partitions((1 << 20) - 1).is_ok());
    assert!(matches!(partitions(1 << 20), Err(Error::TooLarge { bits: 20, .. })));
}
