//! One query on the host's own schedulers: tokio, with no blocked thread, and plain threads.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::thread::{self, Thread};

use arrow_array::RecordBatch;
use sigla::{Database, Step, Task};

use crate::{Result, print, shop};

const QUERY: &str = "SELECT city, sum(amount) FROM sales GROUP BY city ORDER BY city";

pub fn run() -> Result {
    // This database has no thread of its own.
    let session = shop(Database::builder().threads(1))?.session();

    let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build()?;
    let tasks = session.stream(QUERY, Vec::new())?.into_tasks(2);
    for spawned in Vec::from_iter(tasks.into_iter().map(|task| tokio.spawn(on_tokio(task)))) {
        print(tokio.block_on(spawned)??.into_iter().map(Ok))?;
    }

    let tasks = session.stream(QUERY, Vec::new())?.into_tasks(2);
    for spawned in Vec::from_iter(tasks.into_iter().map(|task| thread::spawn(|| on_a_thread(task))))
    {
        print(spawned.join().map_err(|_| "a thread panicked")??.into_iter().map(Ok))?;
    }
    Ok(())
}

async fn on_tokio(mut task: Task) -> sigla::Result<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    loop {
        let step = poll_fn(|cx| match task.step(cx.waker()) {
            Ok(Step::Blocked) => Poll::Pending,
            step => Poll::Ready(step),
        });
        match step.await? {
            Step::Output(batch) => batches.push(batch),
            Step::Done => return Ok(batches),
            Step::Progress | Step::Blocked => tokio::task::yield_now().await,
        }
    }
}

fn on_a_thread(mut task: Task) -> sigla::Result<Vec<RecordBatch>> {
    let (waker, mut batches) = (Waker::from(Arc::new(Unpark(thread::current()))), Vec::new());
    loop {
        match task.step(&waker)? {
            Step::Progress => {}
            Step::Output(batch) => batches.push(batch),
            Step::Blocked => thread::park(),
            Step::Done => return Ok(batches),
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
