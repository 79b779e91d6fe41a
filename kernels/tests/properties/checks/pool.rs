//! A pool that cuts even a short input into parts.

use sigla_kernels::Pool;

use super::draw::Draw;

pub struct SmallParts {
    threads: usize,
    part_rows: usize,
    /// Starting threads takes longer than most checks do, and the parts are the same without.
    starts_threads: bool,
}

impl SmallParts {
    pub fn draw(draw: &mut Draw<'_>) -> Self {
        Self {
            threads: draw.within(0..=4),
            part_rows: draw.pick(&[usize::MAX, 0, 17, 300, 2500]),
            starts_threads: draw.within(0..=7) == 7,
        }
    }
}

impl Pool for SmallParts {
    fn threads(&self) -> usize {
        self.threads
    }

    fn run(&self, _: usize, task: &(dyn Fn() + Sync)) {
        // One thread at most is started, so that nested calls do not multiply them.
        if self.starts_threads && std::thread::current().name() != Some("helper") {
            std::thread::scope(|scope| {
                let helper = std::thread::Builder::new().name("helper".into());
                let helper = helper.spawn_scoped(scope, task).unwrap();
                task();
                // A scope alone does not wait for the thread's exit, which then looks like a leak.
                helper.join().unwrap();
            });
        }
    }

    fn part_rows(&self) -> usize {
        self.part_rows
    }
}
