//! A transfer is plain blocking code on threads of its own, which borrow from one another and end together.

use std::panic::resume_unwind;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::error::{Fault, Result};
use crate::{Progress, RemoteError};

/// Each thread holds a pack at most, so this bounds a transfer's memory.
const MAX_THREADS: usize = 8;

/// Runs blocking `work` off the runtime's threads.
pub(crate) async fn unblock<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    match tokio::task::spawn_blocking(work).await {
        Ok(outcome) => outcome,
        Err(failure) if failure.is_panic() => resume_unwind(failure.into_panic()),
        Err(_) => Err(Fault::Stopped.into()),
    }
}

pub(crate) struct Task {
    pub progress: Progress,
    runtime: Handle,
    stop: CancellationToken,
}

impl Task {
    /// Dropping the future makes `work` fail at its next check or call, and so clean up after itself.
    pub async fn run<T: Send + 'static>(
        progress: &Progress,
        work: impl FnOnce(&Task) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let task = Task { progress: progress.clone(), runtime: Handle::current(), stop: CancellationToken::new() };
        let _stop_on_drop = task.stop.clone().drop_guard();
        unblock(move || work(&task)).await
    }

    pub fn check(&self) -> Result<()> {
        if self.stop.is_cancelled() { Err(Fault::Stopped.into()) } else { Ok(()) }
    }

    /// Waits for a call to the server.
    pub fn call<T>(&self, call: impl Future<Output = Result<T, RemoteError>>) -> Result<T> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.stop.cancelled() => Err(Fault::Stopped.into()),
                answer = call => Ok(answer.map_err(Fault::Remote)?),
            }
        })
    }

    /// Maps `items` in order, on a thread for each core. The first error stops the whole task.
    pub fn on_cores<I: Sync, T: Send>(&self, items: &[I], work: impl Fn(&I) -> Result<T> + Sync) -> Result<Vec<T>> {
        self.on_threads(cores(), items, work)
    }

    /// Like [`Task::on_cores`], with spare threads to keep the cores busy while others wait for the server.
    pub fn on_lanes<I: Sync, T: Send>(&self, items: &[I], work: impl Fn(&I) -> Result<T> + Sync) -> Result<Vec<T>> {
        self.on_threads(cores() + 3, items, work)
    }

    fn on_threads<I: Sync, T: Send>(
        &self,
        threads: usize,
        items: &[I],
        work: impl Fn(&I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let next = AtomicUsize::new(0);
        let failure = OnceLock::new();
        let take_turns = || {
            let mut results = Vec::new();
            loop {
                let index = next.fetch_add(1, Relaxed);
                let Some(item) = items.get(index) else { return results };
                match self.check().and_then(|()| work(item)) {
                    Ok(result) => results.push((index, result)),
                    Err(error) => {
                        failure.get_or_init(|| error);
                        self.stop.cancel();
                        return results;
                    }
                }
            }
        };
        let mut results: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> =
                (0..threads.min(MAX_THREADS).min(items.len())).map(|_| scope.spawn(take_turns)).collect();
            threads.into_iter().flat_map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
        });
        if let Some(error) = failure.into_inner() {
            return Err(error);
        }
        results.sort_by_key(|&(index, _)| index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}
