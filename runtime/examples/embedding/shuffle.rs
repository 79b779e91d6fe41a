//! Two senders with different dictionaries, whose equal cities reach the same receiver.

use std::num::NonZeroUsize;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use sigla_kernels::partition::{Partitions, RowHashes, ValueHashes};
use sigla_kernels::{Codes, Isa};

use crate::{Result, sales};

pub fn run() -> Result {
    let isa = Isa::detect();
    let mut partitions = Partitions::new(NonZeroUsize::new(2).ok_or("no receivers")?)?;
    for batch in [sales(&["Pune", "Lima", "Oslo"], 4)?, sales(&["Oslo", "Pune"], 3)?] {
        let city = batch.column(0).as_dictionary::<Int32Type>();
        let (keys, values) = (city.keys(), city.values().as_string::<i32>());
        let (mut scratch, mut hashes) = (Vec::new(), RowHashes::default());
        let codes = Codes::from_keys(isa, keys.values(), city.nulls(), values.len(), &mut scratch)?;
        hashes.push_codes(isa, codes, &ValueHashes::of_strings(values))?;
        partitions.split(isa, &hashes)?;

        for receiver in 0..partitions.count() {
            let sent = partitions.codes(isa, receiver, codes)?;
            let cities: Vec<_> = sent.codes().iter().map(|code| values.value(code)).collect();
            println!("receiver {receiver} gets {cities:?}");
        }
    }
    Ok(())
}
