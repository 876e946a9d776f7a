//! The errors that requests receive, and their HTTP responses.

use std::time::Duration;

use actix_web::http::{StatusCode, header};
use actix_web::{HttpResponse, ResponseError};
use serde::Serialize;
use utoipa::ToSchema;
use veilray_engine::EvaluateError;
use veilray_protocol::ErrorCode;

/// Shorter than the eviction grace period, so that a waiting client's keys do not become stale.
const OVERLOAD_RETRY_SECONDS: u64 = 1;

/// Why a request was rejected.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("there is no resource at this path; /openapi.json lists the paths")]
    NotFound,
    #[error("this server has no such model as {name:?}; /v1/models lists those that it has")]
    UnknownModel { name: String },
    #[error("the model's owner does not allow the features of {name} to be read")]
    FeaturesWithheld { name: String },
    #[error(
        "this table takes {} MB encrypted, and this server allows {}",
        required_bytes.div_ceil(1_000_000), max_bytes / 1_000_000
    )]
    TableTooLarge { required_bytes: usize, max_bytes: usize },
    #[error("this server holds no keys with that id for this model; upload them (again)")]
    UnknownKey,
    #[error("this server needs a valid bearer token")]
    Unauthorized,
    #[error("the body exceeds the limit of {max_bytes} bytes for this message")]
    BodyTooLarge { max_bytes: usize },
    #[error("the body was interrupted after {received_bytes} bytes; send it again")]
    Interrupted { received_bytes: usize },
    #[error(
        "the body arrived too slowly, and timed out after {received_bytes} bytes; \
         use a faster connection, or a smaller model"
    )]
    TooSlow { received_bytes: usize },
    #[error("the message holds key {message_index}, and the path names key {path_index}")]
    IndexMismatch { path_index: usize, message_index: usize },
    #[error("this address has exceeded its rate limit; retry in {} s", round_up_seconds(*retry_after))]
    RateLimited { retry_after: Duration },
    #[error("the server is overloaded; retry in {OVERLOAD_RETRY_SECONDS} s")]
    Overloaded,
    #[error("the server is shutting down")]
    Stopping,
    #[error("the server had an internal error, and gave no result")]
    Internal,
    #[error(transparent)]
    Evaluate(#[from] EvaluateError),
}

fn round_up_seconds(duration: Duration) -> u64 {
    duration.as_secs() + 1
}

/// A refusal, as RFC 9457 lays it out.
#[derive(Serialize, ToSchema)]
pub(crate) struct ProblemDetails {
    title: &'static str,
    status: u16,
    /// What went wrong and what to do, for people.
    detail: String,
    /// A stable name for programs to match on.
    #[schema(value_type = String)]
    code: ErrorCode,
}

impl ApiError {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::NotFound => ErrorCode::NotFound,
            Self::UnknownModel { .. } => ErrorCode::UnknownModel,
            Self::FeaturesWithheld { .. } => ErrorCode::FeaturesWithheld,
            Self::TableTooLarge { .. } => ErrorCode::TableTooLarge,
            Self::UnknownKey => ErrorCode::UnknownKey,
            Self::Unauthorized => ErrorCode::Unauthorized,
            Self::BodyTooLarge { .. } => ErrorCode::BodyTooLarge,
            Self::Interrupted { .. } => ErrorCode::DamagedMessage,
            Self::TooSlow { .. } => ErrorCode::TooSlow,
            Self::IndexMismatch { .. } => ErrorCode::MalformedMessage,
            Self::RateLimited { .. } => ErrorCode::RateLimited,
            Self::Overloaded => ErrorCode::Overloaded,
            Self::Stopping => ErrorCode::Stopping,
            Self::Internal => ErrorCode::Internal,
            Self::Evaluate(error) => error.code(),
        }
    }
}

impl From<veilray_protocol::Error> for ApiError {
    fn from(error: veilray_protocol::Error) -> Self {
        Self::Evaluate(error.into())
    }
}

impl ResponseError for ApiError {
    fn status_code(&self) -> StatusCode {
        // A code without a status of its own can only come from parsing the client's message.
        let status = self.code().get_http_status().and_then(|status| StatusCode::from_u16(status).ok());
        status.unwrap_or(StatusCode::BAD_REQUEST)
    }

    fn error_response(&self) -> HttpResponse {
        let status = self.status_code();
        let mut response = HttpResponse::build(status);
        match self {
            Self::RateLimited { retry_after } => {
                response.insert_header((header::RETRY_AFTER, round_up_seconds(*retry_after)))
            }
            Self::Overloaded | Self::Stopping => {
                response.insert_header((header::RETRY_AFTER, OVERLOAD_RETRY_SECONDS))
            }
            Self::Unauthorized => response.insert_header((header::WWW_AUTHENTICATE, "Bearer")),
            Self::BodyTooLarge { .. } | Self::TooSlow { .. } => response.force_close(),
            _ => &mut response,
        };
        let title = status.canonical_reason().unwrap_or_default();
        response.content_type("application/problem+json").json(ProblemDetails {
            title,
            status: status.as_u16(),
            detail: self.to_string(),
            code: self.code(),
        })
    }
}
