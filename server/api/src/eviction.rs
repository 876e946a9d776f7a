//! Chooses which sessions to evict so that a new one fits in the key memory.
//!
//! A session reserves all its memory with its first key, so uploads that are in progress can always finish.
//! Eviction goes by [`SessionKind`], and within a kind from the least recently used.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

/// Complete key sets may be evicted to keep the key memory divided by this available to uploads, and no more.
const UPLOAD_MEMORY_DIVISOR: usize = 4;

/// In order of eviction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SessionKind {
    /// Some of a model's keys, whose first came from the client address with this hash.
    Upload { client_hash: u64 },
    /// A `fit~` or `score~` job.
    Table,
    /// All of a model's keys.
    KeySet,
}

/// The memory that a session holds or needs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reservation {
    pub kind: SessionKind,
    pub bytes: usize,
}

pub(crate) struct SessionUsage {
    pub reservation: Reservation,
    /// `None` while a request uses the session.
    pub idle_time: Option<Duration>,
}

pub(crate) struct EvictionPolicy {
    /// For all sessions together.
    pub key_bytes: usize,
    /// The most of `key_bytes` for all tables together.
    pub table_bytes: usize,
    /// A session that was used this recently counts as active.
    pub grace: Duration,
}

/// What remains of each limit in [`EvictionPolicy`].
#[derive(Clone, Copy)]
pub(crate) struct FreeMemory {
    pub key_bytes: usize,
    pub table_bytes: usize,
}

impl FreeMemory {
    fn fits(self, reservation: Reservation) -> bool {
        reservation.bytes <= self.key_bytes && reservation.get_table_bytes() <= self.table_bytes
    }
}

impl Reservation {
    pub fn get_table_bytes(self) -> usize {
        if self.kind == SessionKind::Table { self.bytes } else { 0 }
    }
}

impl SessionKind {
    fn get_eviction_rank(self) -> u8 {
        match self {
            Self::Upload { .. } => 0,
            Self::Table => 1,
            Self::KeySet => 2,
        }
    }
}

impl EvictionPolicy {
    /// The indices of the `sessions` to evict for `request`, or `None` if it has to wait.
    pub fn select_victims(
        &self,
        sessions: &[SessionUsage],
        mut free: FreeMemory,
        request: Reservation,
    ) -> Option<Vec<usize>> {
        let mut remaining: Vec<_> = sessions.iter().enumerate().collect();
        remaining
            .sort_by_key(|(_, usage)| (usage.reservation.kind.get_eviction_rank(), Reverse(usage.idle_time)));
        let mut victims = Vec::new();
        while !free.fits(request) {
            let totals = SessionTotals::new(remaining.iter().map(|(_, usage)| usage.reservation));
            let needs_table_memory = request.get_table_bytes() > free.table_bytes;
            let position = remaining.iter().position(|(_, usage)| {
                (!needs_table_memory || usage.reservation.kind == SessionKind::Table)
                    && self.is_evictable(usage, &totals, request)
            })?;
            let (index, usage) = remaining.remove(position);
            free.key_bytes += usage.reservation.bytes;
            free.table_bytes += usage.reservation.get_table_bytes();
            victims.push(index);
        }
        Some(victims)
    }

    fn is_evictable(&self, usage: &SessionUsage, totals: &SessionTotals, request: Reservation) -> bool {
        let Some(idle_time) = usage.idle_time else { return false };
        let is_stale = idle_time >= self.grace;
        match usage.reservation.kind {
            // Without the second case, one address could hold all memory by starting uploads faster than `grace`.
            kind @ SessionKind::Upload { .. } => {
                let is_upload = matches!(request.kind, SessionKind::Upload { .. });
                is_stale || (is_upload && totals.get_count(kind) > totals.get_count(request.kind) + 1)
            }
            SessionKind::Table => is_stale,
            SessionKind::KeySet => {
                let upload_bytes = request.bytes.max(self.key_bytes / UPLOAD_MEMORY_DIVISOR);
                let occupied_bytes =
                    totals.get_bytes(SessionKind::KeySet) + totals.get_bytes(SessionKind::Table);
                is_stale && occupied_bytes + upload_bytes > self.key_bytes
            }
        }
    }
}

/// The session count and the reserved bytes of each kind, where each address's uploads are a kind.
struct SessionTotals(BTreeMap<SessionKind, Total>);

#[derive(Default)]
struct Total {
    count: usize,
    bytes: usize,
}

impl SessionTotals {
    fn new(reservations: impl Iterator<Item = Reservation>) -> Self {
        let mut totals = BTreeMap::<_, Total>::new();
        for reservation in reservations {
            let total = totals.entry(reservation.kind).or_default();
            total.count += 1;
            total.bytes += reservation.bytes;
        }
        Self(totals)
    }

    fn get_count(&self, kind: SessionKind) -> usize {
        self.0.get(&kind).map_or(0, |total| total.count)
    }

    fn get_bytes(&self, kind: SessionKind) -> usize {
        self.0.get(&kind).map_or(0, |total| total.bytes)
    }
}
