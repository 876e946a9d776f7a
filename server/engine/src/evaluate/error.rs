use veilray_protocol::ErrorCode;

/// Why a key, a table chunk or a query was rejected.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum EvaluateError {
    #[error(transparent)]
    InvalidMessage(#[from] veilray_protocol::Error),
    #[error("chunk {index} was already uploaded with different contents; start again under a new key id")]
    Conflict { index: usize },
    #[error(
        "only {received_count} of the {required_count} evaluation keys have been uploaded; send the rest first"
    )]
    IncompleteKeys { received_count: usize, required_count: usize },
    #[error(
        "only {received_count} of the table's {required_count} chunks have been uploaded; send the rest first"
    )]
    IncompleteTable { received_count: usize, required_count: usize },
}

impl EvaluateError {
    /// The stable error code, for programs to match on.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::InvalidMessage(error) => error.code(),
            Self::Conflict { .. } => ErrorCode::KeyConflict,
            Self::IncompleteKeys { .. } => ErrorCode::IncompleteKeys,
            Self::IncompleteTable { .. } => ErrorCode::IncompleteTable,
        }
    }
}
