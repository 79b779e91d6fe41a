//! The scheduler and the channel under shuttle, which tries many orders of their threads' locks and
//! atomics. A lost wake-up shows as a deadlock, and a job that outlives its query as a count.

#![expect(clippy::duplicate_mod, reason = "the same source is compiled against shuttle's locks")]

#[path = "channel.rs"]
mod channel;
#[path = "scheduler.rs"]
mod scheduler;

mod sync {
    pub use shuttle::sync::atomic;

    #[derive(Default)]
    pub struct Mutex<T>(shuttle::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(shuttle::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> shuttle::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Wake, Waker};

use shuttle::sync::Condvar;
use shuttle::thread;

use self::channel::Channel;
use self::scheduler::{Scheduler, Turn, boxed};
use self::sync::Mutex;
use crate::Error;

fn explore(test: fn()) {
    let config = shuttle::Config::new;
    shuttle::Runner::new(shuttle::scheduler::RandomScheduler::new_from_seed(1, 2000), config())
        .run(test);
    shuttle::Runner::new(shuttle::scheduler::PctScheduler::new_from_seed(2, 4, 2000), config())
        .run(test);
}

#[derive(Default)]
struct Signal(Mutex<bool>, Condvar);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        *self.0.lock() = true;
        self.1.notify_one();
    }
}

/// Calls `step` until it is done, and sleeps whenever it is blocked.
fn drive(mut step: impl FnMut(&Waker) -> Turn) {
    let signal = Arc::<Signal>::default();
    loop {
        match step(&Waker::from(signal.clone())) {
            Turn::Progress => {}
            Turn::Blocked => {
                *signal.1.wait_while(signal.0.lock(), |is_set| !*is_set).unwrap() = false
            }
            Turn::Done => return,
        }
    }
}

/// Steps on `threads` threads, none of which may see the end while `held` has another owner.
fn step_on(
    threads: usize,
    scheduler: &Arc<Scheduler>,
    held: &Arc<()>,
) -> Vec<thread::JoinHandle<()>> {
    let spawn = |seat| {
        let (scheduler, held) = (scheduler.clone(), Arc::downgrade(held));
        thread::spawn(move || {
            drive(|waker| scheduler.step(seat, waker));
            assert_eq!(held.strong_count(), 1, "a job still holds its memory");
        })
    };
    (1..=threads).map(spawn).collect()
}

fn join(threads: Vec<thread::JoinHandle<()>>) {
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        cx.waker().wake_by_ref();
        if std::mem::replace(&mut has_yielded, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// A root that waits for a deferred and two ordinary jobs, each of which holds `held`.
fn fork<F>(held: &Arc<()>, job: impl Fn(usize) -> F + Send + 'static) -> Arc<Scheduler>
where
    F: Future<Output = crate::Result<()>> + Send + 'static,
{
    let (scheduler, held) = (Arc::<Scheduler>::default(), held.clone());
    let own = scheduler.clone();
    scheduler.start(async move {
        let jobs = [0, 1, 2].map(|number| {
            let (held, job) = (held.clone(), job(number));
            let job = boxed(async move { job.await.map(|()| drop(held)) });
            if number == 0 { own.defer(job) } else { own.spawn(job) }
        });
        drop(held);
        for job in jobs {
            job.await;
        }
        Ok(())
    });
    scheduler
}

#[test]
fn every_job_runs_and_every_thread_sees_the_end() {
    explore(|| {
        let (held, finished) = (Arc::new(()), Arc::new(AtomicUsize::new(0)));
        let counter = finished.clone();
        let scheduler = fork(&held, move |_| {
            let counter = counter.clone();
            async move {
                yield_once().await;
                counter.fetch_add(1, Relaxed);
                Ok(())
            }
        });
        join(step_on(3, &scheduler, &held));
        assert_eq!(
            (finished.load(Relaxed), scheduler.has_failed(), scheduler.has_work()),
            (3, false, false)
        );
    });
}

#[test]
fn one_failure_ends_jobs_that_would_wait_for_ever() {
    explore(|| {
        let held = Arc::new(());
        let scheduler = fork(&held, |number| async move {
            yield_once().await;
            if number == 2 { Err(Error::FilesForbidden) } else { pending().await }
        });
        join(step_on(2, &scheduler, &held));
        assert!(matches!(scheduler.take_error(), Some(Error::FilesForbidden)));
    });
}

#[test]
fn a_cancellation_may_race_with_a_wake_up_from_outside() {
    explore(|| {
        let (held, wakers) = (Arc::new(()), Arc::new(Mutex::new(Vec::<Waker>::new())));
        let known = wakers.clone();
        let scheduler = fork(&held, move |_| {
            let known = known.clone();
            poll_fn(move |cx| {
                known.lock().push(cx.waker().clone());
                Poll::Pending
            })
        });
        let mut threads = step_on(2, &scheduler, &held);
        threads.push(thread::spawn(move || {
            let woken = std::mem::take(&mut *wakers.lock());
            woken.into_iter().for_each(Waker::wake);
        }));
        scheduler.fail(Error::Cancelled);
        join(threads);
        assert!(matches!(scheduler.take_error(), Some(Error::Cancelled)));
    });
}

#[test]
fn a_thread_that_leaves_hands_its_wake_up_on() {
    explore(|| {
        let held = Arc::new(());
        let scheduler = fork(&held, |_| async {
            yield_once().await;
            Ok(())
        });
        let threads = step_on(1, &scheduler, &held);
        scheduler.step(0, Waker::noop());
        scheduler.step(0, Waker::noop());
        scheduler.leave_seat(0);
        join(threads);
    });
}

#[test]
fn a_reader_that_finds_the_jobs_idle_has_had_all_their_items_in_order() {
    explore(|| {
        let (held, channel) = (Arc::new(()), Arc::new(Channel::new(1)));
        let shared = channel.clone();
        let scheduler = fork(&held, move |morsel| {
            let channel = shared.clone();
            async move {
                for item in 2 * morsel..2 * morsel + 2 {
                    poll_fn(|cx| channel.poll_room(morsel, cx.waker())).await;
                    channel.send(morsel, Ok(item), 1);
                    assert!(channel.load() <= 4);
                }
                channel.end_morsel(morsel);
                pending().await
            }
        });
        let (threads, mut items) = (step_on(2, &scheduler, &held), Vec::new());
        drive(|waker| {
            let is_idle = scheduler.poll_idle(waker);
            match channel.poll_receive(waker) {
                Poll::Ready(item) => items.extend(item.transpose().unwrap()),
                Poll::Pending if is_idle => return Turn::Done,
                Poll::Pending => return Turn::Blocked,
            }
            Turn::Progress
        });
        assert_eq!(items, [0, 1, 2, 3, 4, 5]);
        channel.close();
        assert!(
            channel.is_drained()
                && matches!(channel.poll_receive(Waker::noop()), Poll::Ready(None))
        );
        scheduler.stop();
        join(threads);
    });
}
