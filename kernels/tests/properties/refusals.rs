//! Arguments that do not fit get an error that names the cause, and change nothing.

use arrow_array::StringViewArray;
use arrow_buffer::{Buffer, NullBuffer};
use sigla_kernels::aggregate::{Groups, append_digit};
use sigla_kernels::decode::{self, Word};
use sigla_kernels::filter::{self, CodeSet, Comparison, Operands};
use sigla_kernels::join::{Bloom, DirectTable, HashTable, Matches};
use sigla_kernels::numbers::{self, Operand, Operator};
use sigla_kernels::probe::{HashIndex, KeyIndex, NO_ROW};
use sigla_kernels::sort::{Order, SortKeys};
use sigla_kernels::{
    Assembly, CodeBuffer, Codes, Error, Isa, Mask, OneThread, PackedKeys, strings,
};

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
        numbers::combined(isa.into(), Operator::Add, &[0; 3], Operand::Column(&[0; 2])).err(),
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

#[test]
fn a_hash_table_is_filled_once_with_its_own_rows() {
    let (isa, matches) = (Isa::detect(), &mut Matches::default());
    let [table, other] = [2, 2].map(|rows| HashTable::empty(rows).unwrap());
    let [own, foreign] = [&table, &other].map(|it| [it.scatter(isa, &[7, 8], 0).unwrap()]);
    assert_eq!(table.probe(isa, &[7], matches), Err(Error::Unfilled { partition: 0 }));
    assert_eq!(table.fill(isa, 1, &own), Err(Error::NoSuchPart { part: 1, parts: 1 }));
    assert_eq!(table.fill(isa, 0, &foreign), Err(Error::ForeignRows));
    table.fill(isa, 0, &own).unwrap();
    assert_eq!(table.fill(isa, 0, &own), Err(Error::WrittenTwice { part: 0 }));
    table.probe(isa, &[5, 7], matches).unwrap();
    assert!(matches.matched().rows().eq([1]));
}

#[test]
fn a_width_that_cannot_be_decoded_is_refused() {
    let sizes = [0, 1, 8, 9, 257].map(|bytes| Word::big_endian(bytes).map(Word::bytes));
    assert_eq!(sizes, [None, Some(1), Some(8), None, None]);
    let run = [2, 5, 0, 0, 0];
    assert_eq!([30, 31].map(|width| decode::repeated(&run, width, 1)), [Some(5), None]);
}

#[test]
fn no_part_is_cut_from_a_buffer_that_an_offset_cannot_span() {
    // These pages are never touched, so they take no memory.
    let buffer = Buffer::from_vec(vec![0_u8; 1 << 32]);
    let (texts, scratch) =
        (StringViewArray::new(vec![0].into(), vec![buffer], None), Isa::SCALAR.into());
    let parts = strings::parts(scratch, &texts, |_, text| Some(text));
    for error in [parts.err(), strings::field(scratch, &texts, b'/', 0).err()] {
        assert!(matches!(error, Some(Error::TooLarge { bits: 32, .. })), "{error:?}");
    }
}

#[test]
fn a_message_names_what_is_wrong() {
    let (isa, negative) = (Isa::detect(), "the dictionary key -1 is negative");
    let many = Groups::new(isa, codes().with_bound(isa, 300).unwrap());
    let errors = [
        (CodeBuffer::of_keys(isa.into(), &[0, -1], None, 3).err(), negative),
        (Codes::from_keys(isa, &[0, -1], None, 3, &mut vec![]).err(), negative),
        (Assembly::new([1, 1]).write(2, &[0]).err(), "there is no part 2 among 2"),
        (
            HashTable::empty(1).unwrap().scatter(isa, &[7, 8], 0).err(),
            "the number of build rows is 2, but can be at most 1",
        ),
        (
            many.totals(isa.into(), &[]).err(),
            "the number of groups with packed sums is 300, but can be at most 256",
        ),
    ];
    for (error, message) in errors {
        assert_eq!(error.unwrap().to_string(), message);
    }
}
