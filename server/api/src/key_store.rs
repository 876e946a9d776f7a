//! Clients' sessions, in memory, until they are deleted, expire or are evicted.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::ApiError;
use crate::eviction::{EvictionPolicy, FreeMemory, Reservation, SessionKind, SessionUsage};
use crate::session::{Session, SessionKey};

/// A semaphore grants at most `u32::MAX` permits at once, which would be too few bytes.
const BYTES_PER_PERMIT: usize = 1000;

type Entries = HashMap<SessionKey, Arc<Entry>>;

pub(crate) struct KeyStore {
    policy: EvictionPolicy,
    key_memory: MemoryPool,
    table_memory: MemoryPool,
    entries: Mutex<Entries>,
}

/// Its memory is counted until the last request that uses it ends, even if it has been deleted.
struct Entry {
    session: Session,
    reservation: Mutex<Reservation>,
    last_used: Mutex<Instant>,
    _key_permit: OwnedSemaphorePermit,
    _table_permit: OwnedSemaphorePermit,
}

/// A session in use by a request. It cannot be evicted, and its idle time starts when the lease is dropped.
pub(crate) struct Lease(Arc<Entry>);

pub(crate) struct KeyStoreUsage {
    pub session_count: usize,
    pub reserved_bytes: usize,
}

struct MemoryPool(Arc<Semaphore>);

impl MemoryPool {
    fn new(bytes: usize) -> Self {
        Self(Semaphore::new(bytes / BYTES_PER_PERMIT).into())
    }

    fn get_free_bytes(&self) -> usize {
        self.0.available_permits() * BYTES_PER_PERMIT
    }

    fn reserve_bytes(&self, bytes: usize) -> Result<OwnedSemaphorePermit, ApiError> {
        self.0
            .clone()
            .try_acquire_many_owned((bytes / BYTES_PER_PERMIT) as u32)
            .map_err(|_| ApiError::Overloaded)
    }
}

impl KeyStore {
    pub fn new(policy: EvictionPolicy) -> Self {
        Self {
            key_memory: MemoryPool::new(policy.key_bytes),
            table_memory: MemoryPool::new(policy.table_bytes),
            entries: Mutex::default(),
            policy,
        }
    }

    pub fn lease_session(&self, session_key: &SessionKey) -> Option<Lease> {
        lock_mutex(&self.entries).get(session_key).cloned().map(Lease)
    }

    /// Rejects, before its first key is read, a session that [`Self::insert_session`] would reject now.
    pub fn check_capacity(&self, reservation: Reservation) -> Result<(), ApiError> {
        self.select_victims(&lock_mutex(&self.entries), round_to_permits(reservation)).map(drop)
    }

    /// Stores `session`, evicting others if necessary. If `session_key` already has a session, returns that instead.
    pub fn insert_session(
        &self,
        session_key: SessionKey,
        session: Session,
        reservation: Reservation,
    ) -> Result<Option<Lease>, ApiError> {
        let reservation = round_to_permits(reservation);
        let mut entries = lock_mutex(&self.entries);
        if let Some(entry) = entries.get(&session_key) {
            return Ok(Some(Lease(entry.clone())));
        }
        for victim in self.select_victims(&entries, reservation)? {
            entries.remove(&victim);
        }
        let entry = Entry {
            session,
            reservation: reservation.into(),
            last_used: Instant::now().into(),
            _key_permit: self.key_memory.reserve_bytes(reservation.bytes)?,
            _table_permit: self.table_memory.reserve_bytes(reservation.get_table_bytes())?,
        };
        // A model may need only one key.
        entry.update_kind();
        entries.insert(session_key, entry.into());
        Ok(None)
    }

    pub fn delete_session(&self, session_key: &SessionKey) {
        lock_mutex(&self.entries).remove(session_key);
    }

    pub fn delete_expired_sessions(&self, key_lifetime: Duration) {
        lock_mutex(&self.entries).retain(|_, entry| {
            get_idle_time(entry).is_none_or(|idle| idle < entry.session.get_lifetime(key_lifetime))
        });
    }

    pub fn get_usage(&self) -> KeyStoreUsage {
        let capacity = self.policy.key_bytes / BYTES_PER_PERMIT * BYTES_PER_PERMIT;
        KeyStoreUsage {
            session_count: lock_mutex(&self.entries).len(),
            reserved_bytes: capacity - self.key_memory.get_free_bytes(),
        }
    }

    fn select_victims(&self, entries: &Entries, request: Reservation) -> Result<Vec<SessionKey>, ApiError> {
        let get_usage = |entry: &Arc<Entry>| SessionUsage {
            reservation: *lock_mutex(&entry.reservation),
            idle_time: get_idle_time(entry),
        };
        let (keys, sessions): (Vec<_>, Vec<_>) =
            entries.iter().map(|(key, entry)| (key, get_usage(entry))).unzip();
        let free = FreeMemory {
            key_bytes: self.key_memory.get_free_bytes(),
            table_bytes: self.table_memory.get_free_bytes(),
        };
        let victims = self.policy.select_victims(&sessions, free, request).ok_or(ApiError::Overloaded)?;
        Ok(victims.into_iter().map(|index| keys[index].clone()).collect())
    }
}

impl Entry {
    /// Reclassifies an upload whose last key has arrived, which also discards its client's hash.
    fn update_kind(&self) {
        let mut reservation = lock_mutex(&self.reservation);
        if matches!(reservation.kind, SessionKind::Upload { .. })
            && self.session.keys.require_complete().is_ok()
        {
            reservation.kind = SessionKind::KeySet;
        }
    }
}

impl Deref for Lease {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.0.session
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.update_kind();
        *lock_mutex(&self.0.last_used) = Instant::now();
    }
}

fn round_to_permits(reservation: Reservation) -> Reservation {
    Reservation { bytes: reservation.bytes / BYTES_PER_PERMIT * BYTES_PER_PERMIT, ..reservation }
}

/// `None` while a [`Lease`] exists.
fn get_idle_time(entry: &Arc<Entry>) -> Option<Duration> {
    (Arc::strong_count(entry) == 1).then(|| lock_mutex(&entry.last_used).elapsed())
}

fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
