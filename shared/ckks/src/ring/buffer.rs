//! Aligned storage, recycled through a thread-local pool.
//!
//! A query creates hundreds of short-lived polynomials. One thread would have to map and clear each new allocation
//! before the others could fill it. Secrets are zeroised before their buffers return to the pool.

use std::cell::RefCell;
use std::collections::VecDeque;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

const LINE_WORDS: usize = 16;
/// The capacity of one thread's pool: 32 MiB.
const MAX_POOLED_LINES: usize = 1 << 19;

/// One cache line, so that no vector load straddles two.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u32; LINE_WORDS]);

thread_local! {
    /// Searched from the back, because the most recently returned buffer is the likeliest to be cached.
    static BUFFER_POOL: RefCell<VecDeque<Vec<CacheLine>>> = const { RefCell::new(VecDeque::new()) };
}

#[derive(Clone, PartialEq)]
pub(crate) struct Buffer(Vec<CacheLine>);

impl Buffer {
    /// Returns a buffer with stale contents. The caller must overwrite every word.
    pub fn from_pool(word_count: usize) -> Self {
        let line_count = word_count / LINE_WORDS;
        let pooled = BUFFER_POOL
            .with_borrow_mut(|pool| pool.remove(pool.iter().rposition(|pooled| pooled.len() == line_count)?));
        Self(pooled.unwrap_or_else(|| vec![CacheLine::zeroed(); line_count]))
    }

    pub fn words(&self) -> &[u32] {
        cast_slice(&self.0)
    }

    pub fn words_mut(&mut self) -> &mut [u32] {
        cast_slice_mut(&mut self.0)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.0.is_empty() {
            return;
        }
        // The pool of an exiting thread may be destroyed already; the buffer is then freed.
        let _ = BUFFER_POOL.try_with(|pool| {
            let mut pool = pool.borrow_mut();
            pool.push_back(std::mem::take(&mut self.0));
            while pool.iter().map(Vec::len).sum::<usize>() > MAX_POOLED_LINES {
                pool.pop_front();
            }
        });
    }
}
