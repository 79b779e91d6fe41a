//! Tests of the public API. They share one binary, since each would take long to link.

mod aggregates;
mod arrow_inputs;
mod concurrency;
mod controls;
mod dictionaries;
mod functions;
mod grouping;
mod inputs;
mod leaks;
mod limits;
mod morsels;
mod plans;
mod prepared;
mod pushes;
mod round_trips;
mod scripts;
mod skipping;
mod support;
mod table_budget;
mod tasks;
mod threads;
mod writes;
