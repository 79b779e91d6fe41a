//! Long statements work, and deep ones are refused; neither overflows a 2 MB stack.

use itertools::Itertools;
use sigla_planner::logical::LogicalPlan;
use sigla_planner::{ErrorKind, Options, limits};

use crate::support::Tables;

const MANY: usize = 100_000;

fn on_a_small_stack(test: impl FnOnce(Tables) + Send + 'static) {
    let thread = std::thread::Builder::new().stack_size(2 << 20);
    thread.spawn(|| test(Tables::sample())).unwrap().join().unwrap();
}

fn nested(open: &str, middle: &str, close: &str, depth: usize) -> String {
    format!("{}{middle}{}", open.repeat(depth), close.repeat(depth))
}

/// Statements of each shape that nests, `depth` levels deep.
fn deep_statements(depth: usize) -> Vec<String> {
    let item =
        |open, middle, close| format!("SELECT {} FROM t", nested(open, middle, close, depth));
    vec![
        item("(", "id", ")"),
        item("", "id", " + 1"),
        item("", "id", " IS NULL"),
        item("", "id", "::TEXT::INT"),
        item("NOT ", "id", ""),
        item("- ", "id", ""),
        item("upper(", "city", ")"),
        item("CASE WHEN id = 1 THEN city ELSE ", "city", " END"),
        item("id = 1 OR (id = 2 AND (", "id = 3", "))"),
        item("", "tags", "[1:2]"),
        nested("(", "SELECT 1", ")", depth),
        nested("SELECT (", "SELECT 1", ")", depth),
        nested("SELECT id + 1 AS id FROM (", "SELECT id FROM t", ") LIMIT 5", depth),
        nested(
            "SELECT max(city) AS city FROM (",
            "SELECT city FROM t",
            ") GROUP BY lower(city)",
            depth,
        ),
        nested("SELECT id FROM t WHERE id IN (", "SELECT 1", ")", depth),
        nested("SELECT id FROM t UNION (", "SELECT 1", ")", depth),
        nested("WITH w AS (", "SELECT 1", ") SELECT * FROM w", depth),
        format!("SELECT 1 FROM t{}", " JOIN u USING (id)".repeat(depth)),
        format!("SELECT 1 FROM {}", nested("(", "t JOIN u ON true", ")", depth)),
    ]
}

#[test]
fn great_depth_is_refused() {
    on_a_small_stack(|tables| {
        for text in
            deep_statements(MANY / 10).into_iter().chain(deep_statements(MANY).into_iter().take(2))
        {
            let error = tables.bind(&text).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Limit, "{}: {error}", &text[..60]);
        }
    });
}

#[test]
fn the_deepest_accepted_statements_can_be_planned() {
    on_a_small_stack(|tables| {
        let depths: Vec<_> = (1..=limits::NESTING.get() + 1).collect();
        for shape in 0..deep_statements(1).len() {
            let text = |depth| deep_statements(depth).swap_remove(shape);
            let deepest = depths.partition_point(|&depth| tables.bind(&text(depth)).is_ok());
            assert!((40..=limits::NESTING.get()).contains(&deepest), "{deepest}: {}", text(2));
            let plan = tables.plan(&text(deepest));
            sigla_planner::explain(plan, &tables, &Options::default(), true).unwrap();
            // Short statements may be parsed on the caller's own stack.
            (1..=40).for_each(|depth| drop(tables.bind(&text(depth)).unwrap()));
        }
    });
}

#[test]
fn short_statements_fit_whatever_stack_is_left() {
    for kilobytes in (256..512).step_by(16) {
        let thread = std::thread::Builder::new().stack_size(kilobytes << 10);
        let bind = || deep_statements(12).iter().all(|text| Tables::sample().bind(text).is_ok());
        assert!(thread.spawn(bind).unwrap().join().unwrap());
    }
}

#[test]
fn long_chains_are_dropped_safely_after_an_error() {
    on_a_small_stack(|tables| {
        for (text, kind) in [
            (format!("SELECT ((1{} +))", " + 1".repeat(MANY)), ErrorKind::Syntax),
            (format!("SELECT 1{}", " EXCEPT SELECT 1".repeat(MANY / 10)), ErrorKind::Limit),
            (format!("SELECT 1::TEXT{}", "[]".repeat(MANY)), ErrorKind::Limit),
        ] {
            assert_eq!(tables.bind(&text).unwrap_err().kind(), kind);
        }
    });
}

#[test]
fn long_conditions_are_flat() {
    on_a_small_stack(|tables| {
        for (condition, arguments) in [
            ((0..MANY).map(|n| format!("id = {n}")).join(" OR "), MANY),
            ((0..MANY).map(|n| format!("id <> {n}")).join(" AND "), MANY),
            (format!("id IN ({}, id)", (0..MANY).join(", ")), MANY + 2),
        ] {
            let plan = tables.plan(&format!("SELECT * FROM t WHERE {condition}"));
            let LogicalPlan::Filter { predicate, .. } = plan else { panic!("no filter") };
            assert_eq!(predicate.args.len(), arguments);
        }
    });
}

#[test]
fn long_unions_and_inserts_are_flat() {
    on_a_small_stack(|tables| {
        let union = tables.plan(&(0..MANY).map(|n| format!("SELECT {n}")).join(" UNION ALL "));
        assert_eq!(union.inputs().count(), MANY);

        let rows = (0..MANY).map(|n| format!("({n}, 'a', NULL)")).join(", ");
        let plan = tables.plan(&format!("INSERT INTO u VALUES {rows}"));
        assert!(matches!(plan, LogicalPlan::Values { rows, .. } if rows.len() == MANY));
    });
}

#[test]
fn short_texts_cannot_ask_for_enormous_plans() {
    let aliases = (1..40).map(|n| format!("a{0} + a{0} AS a{n}", n - 1)).join(", ");
    for text in [
        format!("SELECT id AS a0, {aliases} FROM t"),
        format!("SELECT {} FROM t", nested("nullif(", "id", ", 1)", 40)),
    ] {
        let error = Tables::sample().bind(&text).unwrap_err();
        assert!(
            error.to_string().contains("once WITH tables and aliases are written out"),
            "{error}"
        );
    }
}

#[test]
fn sizes_are_limited() {
    let past = |maximum: limits::Maximum, text: &str| text.repeat(maximum.get() + 1);
    for (text, unit) in [
        (past(limits::TEXT_BYTES, " "), "bytes of text"),
        (past(limits::TOKENS, "1,"), "signs and spaces"),
        (format!("SELECT {}", past(limits::COLUMNS, "1,")), "columns"),
        (format!("SELECT 1 FROM t{}", past(limits::JOINED_TABLES, ", t")), "in one join"),
        ("SELECT $1000001".to_owned(), "parameters"),
    ] {
        let error = Tables::sample().bind(&text).unwrap_err();
        assert!(error.kind() == ErrorKind::Limit && error.to_string().ends_with(unit), "{error}");
    }
}
