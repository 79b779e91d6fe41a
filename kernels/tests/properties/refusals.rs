//! Arguments that do not fit get an error that names the cause, and change nothing.

use arrow_buffer::NullBuffer;
use sigla_kernels::aggregate::{Groups, append_digit};
use sigla_kernels::filter::{self, CodeSet, Comparison, Operands};
use sigla_kernels::join::{Bloom, DirectTable, Matches};
use sigla_kernels::numbers::{self, Operand, Operator};
use sigla_kernels::probe::{HashIndex, KeyIndex, NO_ROW};
use sigla_kernels::sort::{Order, SortKeys};
use sigla_kernels::{CodeBuffer, Codes, Error, Isa, Mask, OneThread, PackedKeys};

/// Three rows, below a bound of five.
fn codes() -> Codes<'static> {
    Codes::new(Isa::SCALAR, &[4_u8, 0, 2][..], 5).unwrap()
}

#[test]
fn lengths_must_agree() {
    let (isa, mask) = (Isa::detect(), &mut Mask::all(2));
    let set = CodeSet::new(isa, Mask::none(5));
    let groups = Groups::new(isa, codes());
    let mut packed = PackedKeys::default();
    packed.push_words(isa, &[0, 0], 1).unwrap();
    let mut compare = |left, right| {
        filter::keep_compared(isa, Comparison::Less, Operands::I64(left, right), mask).err()
    };
    let errors = [
        compare(&[0; 3], Operand::Constant(0)),
        compare(&[0; 2], Operand::Column(&[0; 3])),
        filter::keep_range(isa, codes(), 0..0, mask).err(),
        filter::keep_set(isa, codes(), &set, mask).err(),
        filter::compact_codes(isa, codes(), mask).err(),
        mask.and(&Mask::none(3)).err(),
        Bloom::new(&OneThread, &[]).unwrap().keep_likely(isa, &[0; 3], mask).err(),
        groups.sum(&[0; 2], &mut [0; 5]).err(),
        groups.sum_wide(&[0; 2], &mut [0; 5]).err(),
        append_digit(isa, codes().slice(0..2), codes()).err(),
        packed.push_codes(isa, codes()).err(),
        numbers::combine(isa, Operator::Add, &[0; 3], Operand::Column(&[0; 2]), &mut vec![]).err(),
        Codes::from_keys(isa, &[0; 3], Some(&NullBuffer::new_null(2)), 1, &mut vec![]).err(),
        SortKeys::new(isa, &OneThread, 2).unwrap().push_codes(codes(), 5, Order::default()).err(),
        SortKeys::new(isa, &OneThread, 2).unwrap().set_tails(vec![&[]; 3]).err(),
        KeyIndex::new(isa).get_batch(&[0; 3], &mut [0; 2]).err(),
        HashIndex::new(isa).get_batch(&[0; 3], &mut [0; 2], |_, _| true).err(),
    ];
    for (case, error) in errors.into_iter().enumerate() {
        assert!(matches!(error, Some(Error::LengthMismatch { .. })), "{case}: {error:?}");
    }
    assert_eq!((&*mask, packed.bits()), (&Mask::all(2), 1));
}

#[test]
fn a_table_must_cover_the_bound() {
    let isa = Isa::detect();
    let groups = Groups::new(isa, codes());
    let short = CodeBuffer::repeat(0, 4).unwrap();
    let join =
        DirectTable::new(isa, &OneThread, short.codes().with_bound(isa, 4).unwrap()).unwrap();
    let errors = [
        filter::keep_set(isa, codes(), &CodeSet::new(isa, Mask::all(4)), &mut Mask::all(3)).err(),
        filter::lookup(&[0; 4], codes()).err(),
        filter::remap(isa, short.codes(), codes()).err(),
        groups.count(&mut [0; 4]).err(),
        groups.min(&[0; 3], &mut [0; 4]).err(),
        groups.sum_wide(&[0; 3], &mut [0; 4]).err(),
        join.probe(isa, codes(), &mut Matches::default()).err(),
    ];
    for (case, error) in errors.into_iter().enumerate() {
        assert_eq!(error, Some(Error::TableTooShort { entries: 4, bound: 5 }), "{case}");
    }
}

#[test]
fn counts_must_fit_32_bits() {
    let (isa, huge) = (Isa::detect(), 1 << 32);
    let errors = [
        codes().with_bound(isa, huge).err(),
        CodeBuffer::repeat(u32::MAX, 1).err(),
        numbers::narrow(isa, &[], 0, huge).err(),
        SortKeys::new(isa, &OneThread, huge).err(),
        KeyIndex::new(isa).reserve(usize::MAX).err(),
        KeyIndex::new(isa).insert(0, NO_ROW).err(),
        HashIndex::new(isa).reserve(huge).err(),
        HashIndex::new(isa).insert(0, NO_ROW, |_| true).err(),
    ];
    for (case, error) in errors.into_iter().enumerate() {
        assert!(matches!(error, Some(Error::TooLarge { bits: 32, .. })), "{case}: {error:?}");
    }
}

#[test]
fn a_dictionary_with_no_values_allows_only_nulls() {
    for isa in Isa::available() {
        let (scratch, nulls) = (&mut Vec::new(), NullBuffer::new_null(2));
        let codes = Codes::from_keys(isa, &[9, -9], Some(&nulls), 0, scratch).unwrap();
        assert_eq!((codes.iter().collect(), codes.bound()), (vec![0, 0], 1));
        let error = Codes::from_keys(isa, &[0], None, 0, scratch).err();
        assert_eq!(error, Some(Error::CodeOutOfRange { code: 0, bound: 0 }));
    }
}

#[test]
fn an_instruction_set_is_lowered_by_name() {
    for isa in Isa::available() {
        assert_eq!(Isa::at_most(&isa.name().to_uppercase()).unwrap().name(), isa.name());
    }
    assert_eq!(Isa::at_most("avx512").unwrap().name(), Isa::detect().name());
    assert_eq!(Isa::at_most("sse2").err(), Some(Error::UnknownIsa("sse2".into())));
}
