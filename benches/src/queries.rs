//! What a statement costs apart from its rows: planning, and the ways to ask for one row.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use sigla::{Database, Row, TableOptions};

use crate::case::{Cases, Run};
use crate::data;

const ROWS: usize = 20_000;
const LOOKUPS: usize = 1000;

const JOIN: &str = "EXPLAIN SELECT upper(a.city), count(*) AS n, max(c.city)
    FROM t a, t b, t c
    WHERE a.amount = b.id AND b.city = c.city AND c.city LIKE '%7' AND a.id IN (SELECT amount FROM t)
    GROUP BY 1 HAVING sum(b.amount) > 10 ORDER BY n DESC LIMIT 10";

fn database() -> (Database, Vec<i64>) {
    let ids: Vec<_> = data::words(ROWS, 1).into_iter().map(|word| (word >> 1) as i64).collect();
    let columns: [(_, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from(ids.clone()))),
        ("city", Arc::new(data::dictionary(ROWS, 200))),
        ("amount", Arc::new(Int64Array::from_iter_values(0..ROWS as i64))),
    ];
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    let database = Database::builder().threads(1).segment_rows(ROWS / 4).build().unwrap();
    let options = TableOptions::default().primary_key(["id"]);
    database.create_table("t", &rows.schema(), [rows], &options).unwrap();
    (database, ids)
}

/// A first pass is left out, since it builds the dictionaries and plans that later ones reuse.
fn warmed(mut run: Run) -> Run {
    (run.pass)();
    run
}

pub(crate) fn add(cases: &mut Cases) {
    cases.single("query/plan", || {
        let mut session = database().0.session();
        warmed(Run::new(1, move || session.execute(JOIN).unwrap()))
    });
    cases.single("query/prepared_point", || {
        let ((database, ids), mut row) = (database(), Row::new());
        let query = database.session().prepare("SELECT city, amount FROM t WHERE id = ?").unwrap();
        warmed(Run::new(LOOKUPS, move || {
            for id in &ids[..LOOKUPS] {
                assert!(query.query_row(&[(*id).into()], &mut row).unwrap());
            }
        }))
    });
    cases.single("query/text_point", || {
        let (database, ids) = database();
        let text = |id| format!("SELECT city, amount FROM t WHERE id = {id}");
        let (mut session, texts) =
            (database.session(), Vec::from_iter(ids[..LOOKUPS].iter().map(text)));
        warmed(Run::new(LOOKUPS, move || {
            texts
                .iter()
                .for_each(|text| assert!(!session.execute(text).unwrap().batches.is_empty()));
        }))
    });
}
