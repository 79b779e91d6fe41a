//! Functions that a host registers.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::ArrowError;
use arrow_schema::DataType::{Int64, Utf8View};
use sigla::{Database, HostFunction};

use crate::support::{ask, assert_fails, batch, create, integers, run, small_segments, strings};

fn words() -> Database {
    let (database, words) = (small_segments(10_000), ["a", "bb", "boom"].into_iter().cycle());
    create(
        &database,
        &[],
        vec![batch([("k", strings(words.take(30_000))), ("n", integers(0..30_000))])],
    );
    database
}

/// A function that counts letters, and first shows `watch` each value.
fn letters(name: &str, watch: impl Fn(&str) + Send + Sync + 'static) -> HostFunction {
    HostFunction::new(name, [Utf8View], Int64, move |args, _| {
        let words = args[0].as_string_view().iter().map(|word| word.inspect(|word| watch(word)));
        Ok(Arc::new(words.map(|word| Some(word?.len() as i64)).collect::<Int64Array>()))
    })
}

#[test]
fn only_a_deterministic_function_is_mapped() {
    let (database, seen) = (words(), Arc::new(AtomicUsize::new(0)));
    let counting = |name| {
        let seen = seen.clone();
        letters(name, move |_| _ = seen.fetch_add(1, Relaxed))
    };
    database.register_function(counting("Steady")).unwrap();
    database.register_function(counting("fickle").volatile()).unwrap();
    for (name, calls) in [("steady", 3), ("fickle", 30_000)] {
        let query = format!("SELECT {name}(upper(k)), count(*) FROM t GROUP BY 1 ORDER BY 1");
        assert_eq!(run(&mut database.session(), &query), "1 10000, 2 10000, 4 10000");
        assert_eq!(seen.swap(0, Relaxed), calls);
    }
}

#[test]
fn a_panic_fails_only_a_query_whose_rows_cause_it() {
    let database = words();
    database.register_function(letters("touchy", |word| assert_ne!(word, "boom", "ouch"))).unwrap();
    let outcome = database.session().execute("SELECT sum(touchy(k)) FROM t");
    assert_fails(outcome, "function touchy panicked: assertion `left != right` failed: ouch");
    assert_eq!(ask(&database, "SELECT sum(touchy(k)) FROM t WHERE n % 3 < 2"), "30000");
}

#[test]
fn a_wrong_result_is_an_error() {
    let database = words();
    type Body = fn(usize) -> Result<ArrayRef, ArrowError>;
    let cases: [(&str, Body, &str); 3] = [
        ("short", |_| Ok(integers([])), "gave 0 of BIGINT, not 1 of BIGINT"),
        ("retyped", |rows| Ok(strings(vec!["x"; rows])), "gave 1 of VARCHAR, not 1 of BIGINT"),
        ("failing", |_| Err(ArrowError::DivideByZero), "function failing failed: Divide by zero"),
    ];
    for (name, body, cause) in cases {
        database
            .register_function(HostFunction::new(name, [], Int64, move |_, rows| body(rows)))
            .unwrap();
        assert_fails(database.session().execute(&format!("SELECT {name}()")), cause);
    }
}

#[test]
fn a_name_is_taken_once_and_in_one_database() {
    let database = words();
    database.register_function(letters("mine", |_| ())).unwrap();
    for name in ["MINE", "sum", "coalesce"] {
        assert_fails(database.register_function(letters(name, |_| ())), "already exists");
    }
    assert_fails(database.session().execute("SELECT mien(k) FROM t"), "did you mean \"mine\"");
    assert_fails(database.session().execute("SELECT mine(k, k) FROM t"), "takes 1 argument");
    assert_fails(words().function("mine"), "unknown function");
}

#[test]
fn a_host_function_hides_a_built_in_one() {
    let database = words();
    database.register_function(letters("upper", |_| ())).unwrap();
    assert_eq!(ask(&database, "SELECT upper('abc'), lower('ABC')"), "3 abc");
}
