//! The Lockstep worker: claims jobs and runs their steps in a sandbox.
