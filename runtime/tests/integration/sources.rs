//! What a host's source hears, and what happens when it is wrong.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use itertools::Itertools;
use sigla::{
    ArrowTable, ColumnData, ColumnRequest, Database, GlobalDictionary, Input, Mask, Result,
    ScanRequest, Split, Splits, TableSource, ZoneMap, check_source,
};

use crate::support::{assert_fails, batch, integers, keyed, rows_text, strings};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    ShortColumn,
    WrongType,
    NarrowZoneMap,
    DropsRowsAtItsLimit,
    LongMask,
    Panics,
}

/// One split of a hundred rows, which notes all that it is told.
#[derive(Clone)]
struct Listener {
    rows: RecordBatch,
    zone_map: ZoneMap,
    fault: Fault,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Listener {
    fn new(fault: Fault) -> Self {
        let rows =
            batch([("n", integers(0..100)), ("s", strings((0..100).map(|n| format!("s{n}"))))]);
        let greatest = if fault == Fault::NarrowZoneMap { 98_i64 } else { 99 };
        let range = Some((0_i64.into(), greatest.into()));
        let zone_map = ZoneMap { range, null_count: Some(0), rows: 100 };
        Self { rows, zone_map, fault, heard: Arc::default() }
    }

    fn hears(sql: &str) -> String {
        let listener = Self::new(Fault::None);
        ask(listener.clone(), sql).unwrap();
        listener.heard.lock().unwrap().join("; ")
    }
}

fn ask(source: impl TableSource + 'static, sql: &str) -> Result<String> {
    let rows =
        Database::new()?.session().stream(sql, vec![Input::from_source("t", Arc::new(source))?])?;
    Ok(rows_text(&rows.collect::<Result<Vec<_>>>()?))
}

impl TableSource for Listener {
    fn schema(&self) -> SchemaRef {
        self.rows.schema()
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Splits>> {
        let mut heard = self.heard.lock().unwrap();
        heard.extend(request.limit().map(|rows| format!("limit {rows}")));
        heard.extend(request.values(0)?.map(|it| format!("n in {}", it.iter().join(" "))));
        let tested = request.conditions()?.into_iter().flat_map(|it| it.columns());
        heard.extend(tested.map(|id| format!("tests {}", id.0)));
        let limit = request.limit().filter(|_| self.fault == Fault::DropsRowsAtItsLimit);
        let rows = self.rows.slice(0, limit.map_or(100, |rows| rows - 1));
        Ok(Box::new(Once(Some(Self { rows, ..self.clone() }))))
    }
}

struct Once(Option<Listener>);

impl Splits for Once {
    fn poll_next(&mut self, _: &mut Context<'_>) -> Poll<Result<Option<Box<dyn Split>>>> {
        Poll::Ready(Ok(self.0.take().map(|split| Box::new(split) as _)))
    }
}

impl Split for Listener {
    fn rows(&self) -> usize {
        self.rows.num_rows()
    }

    fn zone_map(&self, column: usize) -> Option<&ZoneMap> {
        (column == 0).then_some(&self.zone_map)
    }

    fn keep_live(&self, mask: &mut Mask) {
        if self.fault == Fault::LongMask {
            mask.reset(200);
        }
    }

    fn poll_column(
        &mut self,
        _: &mut Context<'_>,
        request: &ColumnRequest<'_>,
    ) -> Poll<Result<ColumnData>> {
        let (column, rows) = (request.column, request.rows.rows().count());
        self.heard.lock().unwrap().push(format!("column {column} for {rows}"));
        assert!(self.fault != Fault::Panics, "the disk is gone");
        let array = self.rows.column(column ^ usize::from(self.fault == Fault::WrongType));
        Poll::Ready(Ok(array
            .slice(0, array.len() - usize::from(self.fault == Fault::ShortColumn))
            .into()))
    }
}

#[test]
fn a_source_hears_predicates_limits_and_keys_and_is_asked_only_for_rows_that_are_left() {
    assert_eq!(
        Listener::hears("SELECT s FROM t WHERE n < 7"),
        "tests 0; column 0 for 100; column 1 for 7"
    );
    assert_eq!(Listener::hears("SELECT s FROM t WHERE n > 99"), "tests 0");
    assert_eq!(Listener::hears("SELECT n FROM t WHERE s = 'x'"), "tests 1; column 1 for 100");
    assert_eq!(
        Listener::hears("SELECT upper(s) FROM t LIMIT 3 OFFSET 2"),
        "limit 5; column 1 for 100"
    );
    assert_eq!(
        Listener::hears("SELECT s FROM t JOIN (VALUES (5), (8)) v(k) ON n = k"),
        "n in 5 8; tests 0; column 0 for 100; column 1 for 2"
    );
}

#[test]
fn a_source_that_breaks_its_contract_fails_its_query() {
    for (fault, cause) in [
        (Fault::ShortColumn, "its source gives 99 values for 100 rows"),
        (Fault::WrongType, "column \"n\" of table \"t\" is BIGINT, but a batch gives it VARCHAR"),
        (Fault::LongMask, "changed the length of its mask"),
        (Fault::Panics, "the disk is gone"),
    ] {
        assert_fails(ask(Listener::new(fault), "SELECT n FROM t"), cause);
    }
}

#[test]
fn the_conformance_suite_finds_what_a_query_would_not() {
    let check = |fault| check_source(Arc::new(Listener::new(fault)));
    check(Fault::None).unwrap();
    assert_fails(check(Fault::NarrowZoneMap), "has 99, which its zone map rules out");
    assert_fails(check(Fault::DropsRowsAtItsLimit), "with (4), but its rows give (5)");
}

#[test]
fn batches_that_share_an_unsorted_dictionary_can_be_read_twice_in_a_query() {
    let values = strings(["pear", "fig", "pear", "apple"]);
    let rows = batch([("s", keyed(&values, (0..40).map(|n| (n % 5 < 4).then_some(n % 5))))]);
    let table = || ArrowTable::new(rows.schema(), [rows.slice(0, 7), rows.slice(7, 33)]).unwrap();
    assert_eq!(table().dictionary(0).unwrap().unwrap().len(), 3);
    let sql = "SELECT a.s, count(*) FROM t a LEFT JOIN t b USING (s) GROUP BY 1 ORDER BY 1";
    assert_eq!(ask(table(), sql).unwrap(), "apple 64, fig 64, pear 256, NULL 8");
    check_source(Arc::new(table())).unwrap();
}

#[test]
fn one_global_dictionary_serves_many_queries() {
    let (values, session) = (strings(["b", "a"]), Database::new().unwrap().session());
    let dictionary = GlobalDictionary::new(values.clone()).unwrap();
    let least = |values| -> Result<String> {
        let rows = batch([("s", keyed(&values, [Some(0), None, Some(1)]))]);
        let input = Input::new("t", &rows.schema(), [rows])?.with_dictionary("s", &dictionary)?;
        Ok(rows_text(
            &session.stream("SELECT min(s) FROM t", vec![input])?.collect::<Result<Vec<_>>>()?,
        ))
    };
    assert_eq!(least(values).unwrap(), "a");
    assert_eq!(least(strings(["b", "b"])).unwrap(), "b");
    assert_fails(least(strings(["b", "c"])), "a value that its declared dictionary lacks");
}
