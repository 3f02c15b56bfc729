//! The runtimes that all pipelines of a process share.

use std::io;

use tokio::runtime::{Builder, Handle, Runtime};

use super::fork::PerProcess;
use crate::error::{Error, Result};

/// A runtime that starts at its first use, and again in a forked child.
pub(crate) struct SharedRuntime {
    thread_name: &'static str,
    threads: fn() -> usize,
    runtime: PerProcess<io::Result<Runtime>>,
}

impl SharedRuntime {
    pub const fn new(thread_name: &'static str, threads: fn() -> usize) -> Self {
        Self { thread_name, threads, runtime: PerProcess::new() }
    }

    pub fn handle(&self) -> Result<&Handle> {
        let started = self.runtime.get_or_init(|| {
            let (mut builder, threads) = (Builder::new_multi_thread(), (self.threads)());
            builder.worker_threads(threads).thread_name(self.thread_name).enable_all().build()
        });
        let failed = |error| Error::fatal(format!("cannot start a runtime: {error}"));
        started.as_ref().map(Runtime::handle).map_err(failed)
    }
}
