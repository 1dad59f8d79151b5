//! The Lockstep worker: claims jobs and runs their steps in a sandbox.

mod actions;
mod config;
mod gpu;
mod health;
mod hosted;
mod job;
mod probe;
mod sandbox;
mod slot;
mod worker;

pub use config::{Config, Containers, Hooks, Isolation, Mount, Slot};
pub use hosted::Runner;
pub use job::Toolchain;
pub use sandbox::INTERNAL_ARGUMENT;
pub use worker::{NoSandbox, Worker};

/// What the program does when a worker has started it inside a sandbox, with these words after [`INTERNAL_ARGUMENT`].
pub fn serve_worker(mut arguments: impl Iterator<Item = std::ffi::OsString>) -> anyhow::Result<()> {
    match arguments.next() {
        Some(word) if word == sandbox::CONNECT_ARGUMENT => {
            sandbox::call_worker(arguments.next().unwrap_or_default().as_ref()).and_then(|()| sandbox::launch())
        }
        Some(question) => probe::answer(question.as_ref()),
        None => sandbox::launch(),
    }
}
