//! An [ADBC](https://arrow.apache.org/adbc/) driver for sigla, as a shared library whose entry point is
//! `AdbcDriverSiglaInit`.
//!
//! An ADBC database is a [`sigla::Database`], and a connection is a [`sigla::Session`].

mod catalog;
mod connection;
mod database;
mod entry;
mod error;
mod ingest;
mod options;
mod results;
mod statement;
