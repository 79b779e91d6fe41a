//! Live sources: batches that are pushed, polled, or pulled one at a time.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Waker};
use std::thread;

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;
use futures_core::Stream;
use sigla::{Database, Input, MemoryLimit, ResultStream, Sender, Session, Step};

use crate::support::{assert_fails, batch, integers, keyed, rows_text, strings};
use crate::tasks::Wakes;

fn numbers(values: impl IntoIterator<Item = i64>) -> RecordBatch {
    batch([("n", integers(values))])
}

fn session(threads: usize) -> Session {
    Database::builder().threads(threads).build().unwrap().session()
}

fn pushed(session: &Session, query: &str) -> (ResultStream, Sender) {
    let (input, sender) = Input::pushed("t", &numbers([]).schema()).unwrap();
    (session.stream(query, vec![input]).unwrap(), sender)
}

fn read(rows: ResultStream) -> sigla::Result<String> {
    Ok(rows_text(&rows.collect::<sigla::Result<Vec<_>>>()?))
}

const STREAMING: [&str; 3] = [
    "SELECT n FROM t WHERE n >= 0",
    "SELECT n FROM t LIMIT 1000",
    "SELECT n FROM t LEFT JOIN (VALUES (1), (2)) v(m) ON n = m",
];

#[test]
fn a_pushed_batch_comes_out_before_the_next_goes_in() {
    for (query, threads) in STREAMING.into_iter().flat_map(|query| [(query, 1), (query, 3)]) {
        let (mut rows, sender) = pushed(&session(threads), query);
        for n in 0..50 {
            assert!(sender.push(numbers([n])).unwrap());
            assert_eq!(rows_text(&[rows.next().unwrap().unwrap()]), n.to_string());
        }
        sender.finish();
        assert!(rows.next().is_none());
    }
}

#[test]
fn a_pulled_batch_comes_out_before_the_next_is_asked_for() {
    for (query, threads) in [(STREAMING[0], 1), (STREAMING[0], 3), (STREAMING[2], 3)] {
        let pulled = Arc::new(AtomicUsize::new(0));
        let counter = pulled.clone();
        let batches =
            (0..6).map(|_| numbers(3..100_003)).inspect(move |_| _ = counter.fetch_add(1, Relaxed));
        let input = Input::new("t", &numbers([]).schema(), batches).unwrap();
        let mut seen = 0;
        for batch in session(threads).stream(query, vec![input]).unwrap() {
            assert_eq!(pulled.load(Relaxed), seen / 100_000 + 1, "{query}");
            seen += batch.unwrap().num_rows();
        }
        assert_eq!(seen, 600_000);
    }
}

#[test]
fn a_window_takes_all_its_rows_before_the_other_side_of_its_join_ends() {
    let schema = numbers([]).schema();
    let [(a, long), (b, short)] = ["a", "b"].map(|name| Input::pushed(name, &schema).unwrap());
    let query =
        "SELECT count(*) FROM (SELECT rank() OVER (ORDER BY n) AS r FROM a) WHERE r IN (FROM b)";
    let rows = session(1).stream(query, vec![a, b]).unwrap();
    for _ in 0..40 {
        assert!(long.push(numbers(0..5000)).unwrap());
    }
    long.finish();
    assert!(short.push(numbers([1])).unwrap());
    short.finish();
    assert_eq!(read(rows).unwrap(), "40");
}

#[test]
fn threads_push_into_an_aggregate_that_nobody_reads_yet() {
    for threads in [1, 3] {
        let (rows, sender) =
            pushed(&session(threads), "SELECT count(*), sum(n), count(DISTINCT n) FROM t");
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    (0..200).for_each(|_| assert!(sender.push(numbers(0..5000)).unwrap()))
                });
            }
        });
        sender.finish();
        assert_eq!(read(rows).unwrap(), "3000000 7498500000 5000");
    }
}

#[test]
fn a_sender_is_held_back_until_the_result_is_read() {
    let (rows, sender) = pushed(&session(1), STREAMING[0]);
    let (mut tasks, wakes, batch) = (rows.into_tasks(2), Arc::<Wakes>::default(), numbers(0..8192));
    let push =
        || sender.poll_push(&mut Context::from_waker(&wakes.clone().into()), &batch).is_ready();
    let mut accepted = 0;
    while push() {
        accepted += 1;
        while let Step::Progress = tasks[1].step(Waker::noop()).unwrap() {}
    }
    assert!((2..200).contains(&accepted), "{accepted}");
    wakes.0.store(0, Relaxed);
    while !matches!(tasks[0].step(Waker::noop()).unwrap(), Step::Blocked) {}
    assert!(wakes.0.load(Relaxed) > 0 && push());
}

#[test]
fn a_sender_hears_when_no_more_is_wanted() {
    let (rows, sender) = pushed(&session(2), "SELECT n FROM t LIMIT 3");
    let producer = thread::spawn(move || (0..).find(|n| !sender.push(numbers([*n])).unwrap()));
    assert_eq!(read(rows).unwrap(), "0, 1, 2");
    assert!(producer.join().unwrap() >= Some(3));

    let (rows, sender) = pushed(&session(2), "SELECT sum(n) FROM t");
    drop(rows);
    assert!(!sender.push(numbers([1])).unwrap());
}

#[test]
fn a_misused_sender_fails_its_query_and_its_memory_comes_back() {
    let (mut session, budget) = (session(2), Arc::new(MemoryLimit::new(usize::MAX)));
    session.set_memory_budget(Some(budget.clone()));
    type Misuse = fn(Sender);
    let misuses: [(Misuse, &str); 4] = [
        (
            |sender| assert_fails(sender.push(batch([("n", strings(["x"]))])), "VARCHAR"),
            "is BIGINT",
        ),
        (
            |sender| {
                sender.finish();
                assert_fails(sender.push(numbers([1])), "after the end");
            },
            "after the end",
        ),
        (|sender| sender.fail(ArrowError::ComputeError("cable cut".into())), "cable cut"),
        (drop, "dropped before it had finished"),
    ];
    for (misuse, cause) in misuses {
        let (mut rows, sender) = pushed(&session, "SELECT n FROM t ORDER BY n");
        (0..100).for_each(|_| assert!(sender.push(numbers(0..8192)).unwrap()));
        assert!(budget.used() > 0);
        misuse(sender);
        assert_fails(rows.next().unwrap(), cause);
        assert_eq!(budget.used(), 0);
    }
}

/// Gives what a thread sends, and wakes whoever polled it last.
struct Live(mpsc::Receiver<RecordBatch>, mpsc::Sender<Waker>);

impl Stream for Live {
    type Item = RecordBatch;

    fn poll_next(
        self: std::pin::Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<RecordBatch>> {
        match self.0.try_recv() {
            Err(mpsc::TryRecvError::Empty) if self.1.send(cx.waker().clone()).is_ok() => {
                Poll::Pending
            }
            received => Poll::Ready(received.ok()),
        }
    }
}

#[test]
fn an_asynchronous_stream_is_an_input() {
    let ((batches, received), (asked, wakers)) = (mpsc::channel(), mpsc::channel::<Waker>());
    let producer = thread::spawn(move || {
        for _ in 0..40 {
            let waker = wakers.recv().unwrap();
            batches.send(numbers(0..10_000)).unwrap();
            waker.wake();
        }
        drop(batches);
        wakers.iter().for_each(Waker::wake);
    });
    let input = Input::from_stream("t", &numbers([]).schema(), Live(received, asked)).unwrap();
    assert_eq!(
        read(session(3).stream("SELECT count(*), max(n) FROM t", vec![input]).unwrap()).unwrap(),
        "400000 9999"
    );
    producer.join().unwrap();
}

#[test]
fn large_dictionaries_are_not_read_far_ahead_of_a_small_budget() {
    let (mut session, live) =
        (session(2), Arc::new(std::sync::Mutex::new(Vec::<std::sync::Weak<_>>::new())));
    session.set_memory_budget(Some(Arc::new(MemoryLimit::new(4 << 20))));
    let batches = (0..60).map(move |_| {
        let (values, mut live) =
            (strings((0..20_000).map(|n| format!("{n:0>100}"))), live.lock().unwrap());
        live.retain(|dictionary| dictionary.strong_count() > 0);
        assert!(live.len() <= 6, "{} dictionaries of 2 MB are held", live.len());
        live.push(Arc::downgrade(&values));
        batch([("k", keyed(&values, (0..5000).map(|n| Some(n % 3))))])
    });
    let input =
        Input::new("t", &batch([("k", keyed(&strings([""]), []))]).schema(), batches).unwrap();
    assert_eq!(
        read(session.stream("SELECT count(k), max(length(k)) FROM t", vec![input]).unwrap())
            .unwrap(),
        "300000 100"
    );
}

#[test]
fn a_prepared_plan_takes_new_inputs() {
    let session = session(2);
    let input = |rows| vec![Input::new("t", &numbers([]).schema(), [numbers(0..rows)]).unwrap()];
    let statement =
        session.prepare_with_inputs("SELECT sum(n) FROM t WHERE n >= ?", &input(0)).unwrap();
    let plan =
        session.prepare_physical(session.plan("SELECT sum(n) FROM t", &input(0)).unwrap()).unwrap();
    for (rows, sum) in [(5, "10"), (101, "5050")] {
        assert_eq!(read(statement.stream(&[0_i64.into()], input(rows)).unwrap()).unwrap(), sum);
        assert_eq!(read(plan.stream(input(rows)).unwrap()).unwrap(), sum);
    }
    assert_eq!(read(statement.stream(&[2.5.into()], input(5)).unwrap()).unwrap(), "7");
    let other =
        Input::new("t", &batch([("n", strings(["x"]))]).schema(), Vec::<RecordBatch>::new())
            .unwrap();
    assert_fails(read(plan.stream(vec![other]).unwrap()), "it has (n VARCHAR), not (n BIGINT)");
    assert_fails(read(plan.stream(vec![]).unwrap()), "unknown table");
}
