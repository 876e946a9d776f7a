//! A small, thread-safe cache that evicts the least recently used entry.

use std::sync::{Mutex, PoisonError};

const CAPACITY: usize = 4;

/// The entries are ordered from the most to the least recently used.
pub(crate) struct LruCache<K, V>(Mutex<Vec<(K, V)>>);

impl<K, V> Default for LruCache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: PartialEq, V: Clone> LruCache<K, V> {
    /// Returns a copy of the value for `key`. On a miss, `compute` runs with the lock held.
    pub fn get_or_insert_with(&self, key: K, compute: impl FnOnce() -> V) -> V {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let value = match entries.iter().position(|(cached_key, _)| *cached_key == key) {
            Some(index) => entries.remove(index).1,
            None => compute(),
        };
        entries.truncate(CAPACITY - 1);
        entries.insert(0, (key, value.clone()));
        value
    }
}
