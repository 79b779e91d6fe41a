//! Tests of the public API. They share one binary, since each would take long to link.

mod aggregates;
mod answers;
mod arrow_inputs;
mod concurrency;
mod controls;
mod deep_plans;
mod dictionaries;
mod files_in_place;
mod functions;
mod grouping;
mod inputs;
mod leaks;
mod limits;
mod manual;
mod morsels;
mod parquet_in_place;
mod physical_plans;
mod plans;
mod prepared;
mod pushes;
mod round_trips;
mod scripts;
#[cfg(feature = "serde")]
mod serialized;
mod shared_arrays;
mod skipping;
mod sources;
mod spilling;
mod support;
mod table_budget;
mod tasks;
mod threads;
mod windows;
mod writes;
