//! Queries that a host steps or polls.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_schema::DataType::Int64;
use sigla::{Cancellation, Database, Error, HostFunction, Input, MemoryLimit, Session, Step, Task};

use crate::support::{assert_fails, batch, create, integers, rows_text, run, strings};

const ROWS: i64 = 50_000;

/// It stops at every batch, and has a budget to watch.
fn session(threads: usize) -> (Database, Session, Arc<MemoryLimit>) {
    let database =
        Database::builder().threads(threads).batch_rows(500).segment_rows(2000).build().unwrap();
    let rows =
        batch([("n", integers(0..ROWS)), ("k", strings((0..ROWS).map(|n| format!("k{}", n % 7))))]);
    create(&database, &[], vec![rows]);
    let (mut session, budget) = (database.session(), Arc::new(MemoryLimit::new(usize::MAX)));
    session.set_memory_budget(Some(budget.clone()));
    session.set_time_slice(Duration::ZERO);
    (database, session, budget)
}

#[derive(Default)]
pub struct Wakes(pub AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// Steps the tasks in turn until all are done.
fn finish(mut tasks: Vec<Task>) -> sigla::Result<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    while !tasks.is_empty() {
        let mut task = tasks.remove(0);
        match task.step(Waker::noop())? {
            Step::Done => continue,
            Step::Output(batch) => batches.push(batch),
            Step::Progress | Step::Blocked => {}
        }
        tasks.push(task);
    }
    Ok(batches)
}

const QUERIES: [&str; 4] = [
    "SELECT n FROM t WHERE n % 9 = 0",
    "SELECT k, sum(n), count(DISTINCT n % 1000) FROM t GROUP BY k ORDER BY k",
    "SELECT a.n, b.k FROM t a JOIN t b ON a.n = b.n * 7919 ORDER BY 1",
    "WITH big AS MATERIALIZED (SELECT n FROM t WHERE n > 49990) SELECT * FROM big UNION ALL (FROM big SELECT -n LIMIT 2)",
];

#[test]
fn tasks_give_the_same_rows_in_the_same_order() {
    let (_, mut session, budget) = session(1);
    for query in QUERIES {
        for threads in [0, 1, 4] {
            let tasks = session.stream(query, vec![]).unwrap().into_tasks(threads);
            assert_eq!((tasks.len(), budget.used()), (threads.max(1), 0));
            assert_eq!(rows_text(&finish(tasks).unwrap()), run(&mut session, query), "{query}");
        }
    }
}

#[test]
fn tasks_leave_the_pool_alone_and_share_the_work() {
    let (database, session, _) = session(3);
    let (caller, calls) = (std::thread::current().id(), Arc::new(AtomicUsize::new(0)));
    let counter = calls.clone();
    let noted = HostFunction::new("noted", [Int64], Int64, move |args, _| {
        assert_eq!(std::thread::current().id(), caller);
        counter.fetch_add(1, Relaxed);
        Ok(args[0].clone())
    });
    database.register_function(noted.volatile()).unwrap();
    let mut tasks = session.stream("SELECT sum(noted(n)) FROM t", vec![]).unwrap().into_tasks(2);
    assert_eq!(calls.load(Relaxed), 0);
    while let Step::Progress = tasks[1].step(Waker::noop()).unwrap() {}
    assert_eq!(calls.load(Relaxed), 100);
    assert_eq!(rows_text(&finish(tasks).unwrap()), "1249975000");
}

#[test]
fn a_result_can_be_polled() {
    let (_, mut session, _) = session(2);
    for query in QUERIES {
        let (mut rows, mut batches) = (session.stream(query, vec![]).unwrap(), Vec::new());
        let wakes = Arc::<Wakes>::default();
        loop {
            match rows.poll_next(&mut Context::from_waker(&wakes.clone().into())) {
                Poll::Ready(Some(batch)) => batches.push(batch.unwrap()),
                Poll::Ready(None) => break,
                Poll::Pending => {
                    while wakes.0.swap(0, Relaxed) == 0 {
                        std::thread::yield_now();
                    }
                }
            }
        }
        assert_eq!(rows_text(&batches), run(&mut session, query), "{query}");
    }
}

#[test]
fn a_dropped_task_fails_its_query_alone_and_returns_its_memory() {
    let (_, session, budget) = session(1);
    for steps in [0, 1, 10, 60] {
        let other = session.stream(QUERIES[1], vec![]).unwrap().into_tasks(2);
        let mut tasks = session.stream(QUERIES[2], vec![]).unwrap().into_tasks(3);
        (0..steps)
            .for_each(|_| assert!(matches!(tasks[2].step(Waker::noop()), Ok(Step::Progress))));
        assert_eq!(budget.used() > 0, steps > 0);
        tasks.pop();
        let error = loop {
            if let Err(error) = tasks[0].step(Waker::noop()) {
                break error;
            }
        };
        assert!(matches!(error, Error::Misuse(cause) if cause.contains("dropped")), "{error}");
        assert_eq!(budget.used(), 0);
        assert!(tasks.iter_mut().all(|task| matches!(task.step(Waker::noop()), Ok(Step::Done))));
        assert_eq!(finish(other).unwrap()[0].num_rows(), 7);
    }
}

#[test]
fn a_cancellation_wakes_a_query_that_waits_for_its_input() {
    let (_, mut session, budget) = session(1);
    let cancellation = Cancellation::default();
    session.set_cancellation(Some(cancellation.clone()));
    let (input, _sender) = Input::pushed("live", &batch([("n", integers([]))]).schema()).unwrap();
    let query = "SELECT count(*) FROM live JOIN t USING (n)";
    let (mut task, wakes) = (
        session.stream(query, vec![input]).unwrap().into_tasks(1).remove(0),
        Arc::<Wakes>::default(),
    );
    while let Step::Progress = task.step(&wakes.clone().into()).unwrap() {}
    assert!(budget.used() > 0);
    wakes.0.store(0, Relaxed);
    cancellation.cancel();
    assert!(wakes.0.load(Relaxed) > 0);
    assert_fails(finish(vec![task]), "cancelled");
    assert_eq!(budget.used(), 0);
}

#[test]
fn a_timeout_ends_a_query_that_waits_for_its_input() {
    let (_, mut session, _) = session(2);
    session.set_timeout(Some(Duration::from_millis(20)));
    let (input, _sender) = Input::pushed("live", &batch([("n", integers([]))]).schema()).unwrap();
    assert_fails(
        session.stream("SELECT * FROM live", vec![input]).unwrap().next().unwrap(),
        "timeout",
    );
}

#[test]
fn a_limit_never_meets_the_error_of_a_later_row() {
    let (_, mut session, _) = session(3);
    for _ in 0..20 {
        assert_eq!(
            run(&mut session, "SELECT (n * 20000)::INTEGER * 50 FROM t LIMIT 1 OFFSET 1500"),
            "1500000000"
        );
    }
}

#[test]
fn a_profile_divides_the_time_among_stages() {
    let (_, mut session, _) = session(2);
    session.set_profiling(true);
    let stages = session.execute(QUERIES[2]).unwrap().profile.unwrap().stages;
    let needs: Vec<_> = stages.iter().map(|stage| &stage.needs[..]).collect();
    assert_eq!(needs, [&[][..], &[0], &[1]]);
    assert!(stages[0].steps[0].len() >= 25 && stages.iter().all(|stage| !stage.serial.is_zero()));
}
