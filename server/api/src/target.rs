//! What the `{model}` segment of a path refers to, and what a session for it costs.

use std::sync::Arc;

use veilray_engine::{EncryptedTable, PartialKeys};
use veilray_protocol::regression::RegressionPlan;
use veilray_protocol::{KeyId, MessageSchema};

use crate::eviction::{Reservation, SessionKind};
use crate::served_model::ServedModel;
use crate::session::Session;

/// A query on a table is rate-limited as an upload of its memory divided by this, which takes about as long.
const TABLE_SURCHARGE_DIVISOR: usize = 64;

pub(crate) enum Target<'a> {
    Model(&'a ServedModel),
    Table(Box<RegressionPlan>),
}

impl<'a> Target<'a> {
    /// The schema of its keys and its queries.
    pub fn get_schema(&self) -> &Arc<MessageSchema> {
        match self {
            Self::Model(model) => model.manifest.schema(),
            Self::Table(plan) => &plan.query_schema,
        }
    }

    pub fn as_model(&self) -> Option<&'a ServedModel> {
        if let Self::Model(model) = self { Some(model) } else { None }
    }

    pub fn as_table_plan(&self) -> Option<&RegressionPlan> {
        if let Self::Table(plan) = self { Some(plan) } else { None }
    }

    /// The memory of one complete session. It is reserved with the first key.
    pub fn get_session_bytes(&self) -> usize {
        PartialKeys::get_memory_bytes(self.get_schema()) + self.get_table_bytes()
    }

    /// What a new session needs, for the client whose address has `client_hash`.
    pub fn get_reservation(&self, client_hash: u64) -> Reservation {
        let kind = match self {
            Self::Model(_) => SessionKind::Upload { client_hash },
            Self::Table(_) => SessionKind::Table,
        };
        Reservation { kind, bytes: self.get_session_bytes() }
    }

    /// The bytes that the rate limiter charges for a query, in addition to its body.
    pub fn get_query_surcharge(&self) -> usize {
        self.get_table_bytes() / TABLE_SURCHARGE_DIVISOR
    }

    /// A session with no keys or rows yet.
    pub fn into_session(self, key_id: KeyId) -> Session {
        let keys = PartialKeys::new(self.get_schema().clone(), key_id);
        let table =
            if let Self::Table(plan) = self { Some(EncryptedTable::new(*plan, key_id)) } else { None };
        Session { keys, table }
    }

    fn get_table_bytes(&self) -> usize {
        self.as_table_plan().map_or(0, EncryptedTable::get_memory_bytes)
    }
}
