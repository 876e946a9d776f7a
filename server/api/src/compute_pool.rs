//! A bounded job queue for the compute threads. Arithmetic never runs on a thread that serves connections.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use tokio::sync::{Semaphore, oneshot};

use crate::error::ApiError;

/// A sole job runs on all threads, for the lowest latency. Concurrent jobs run on one thread each, for the highest
/// throughput.
pub(crate) struct ComputePool {
    queue_permits: Semaphore,
    queue_capacity: usize,
    /// One for each thread, which bounds the memory of running jobs.
    thread_permits: Arc<Semaphore>,
    /// At least one for each available thread permit.
    single_thread_pools: Arc<Mutex<Vec<Arc<ThreadPool>>>>,
    thread_count: usize,
}

impl ComputePool {
    pub fn new(queue_capacity: usize) -> Result<Self, ThreadPoolBuildError> {
        let thread_count = rayon::current_num_threads();
        let pools = (0..thread_count).map(|_| ThreadPoolBuilder::new().num_threads(1).build().map(Arc::new));
        Ok(Self {
            queue_permits: Semaphore::new(queue_capacity),
            queue_capacity,
            thread_permits: Semaphore::new(thread_count).into(),
            single_thread_pools: Mutex::new(pools.collect::<Result<_, _>>()?).into(),
            thread_count,
        })
    }

    pub fn get_queue_length(&self) -> usize {
        self.queue_capacity - self.queue_permits.available_permits()
    }

    /// Rejects, before its body is read, a request that [`Self::run_job`] would reject now.
    pub fn check_capacity(&self) -> Result<(), ApiError> {
        (self.get_queue_length() < self.queue_capacity).then_some(()).ok_or(ApiError::Overloaded)
    }

    /// Runs jobs in order of arrival. A job whose request is dropped while it is queued never runs.
    pub async fn run_job<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let queue_permit = self.queue_permits.try_acquire().map_err(|_| ApiError::Overloaded)?;
        let thread_permit =
            self.thread_permits.clone().acquire_owned().await.map_err(|_| ApiError::Internal)?;
        drop(queue_permit);
        let is_sole_job =
            self.get_queue_length() == 0 && self.thread_permits.available_permits() + 1 == self.thread_count;
        let idle_pools = self.single_thread_pools.clone();
        let pool = idle_pools.lock().unwrap_or_else(PoisonError::into_inner).pop_if(|_| !is_sole_job);
        let borrowed_pool = pool.clone();
        let (sender, receiver) = oneshot::channel();
        let task = move || {
            let result = catch_unwind(AssertUnwindSafe(job)).unwrap_or(Err(ApiError::Internal));
            idle_pools.lock().unwrap_or_else(PoisonError::into_inner).extend(borrowed_pool);
            drop(thread_permit);
            // Sending fails only if the request has been dropped.
            drop(sender.send(result));
        };
        match pool {
            Some(pool) => pool.spawn(task),
            None => rayon::spawn(task),
        }
        receiver.await.map_err(|_| ApiError::Internal)?
    }
}
