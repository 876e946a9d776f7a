//! Logs and counts each request by its route's pattern, never by an address, a key id, a model or a header.

use std::time::Instant;

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::middleware::Next;
use actix_web::web::Data;
use veilray_protocol::ErrorCode;

use crate::error::ApiError;
use crate::service::Service;

pub(crate) async fn record_request(
    service: Data<Service>,
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let start_time = Instant::now();
    let route = request.match_pattern().unwrap_or("other".into());
    let response = next.call(request).await?;
    let status = response.status().as_u16();
    let seconds = start_time.elapsed().as_secs_f64();
    let error = response.response().error().and_then(|error| error.as_error::<ApiError>());
    let error_code = error.map(ApiError::code);
    let code = error_code.as_ref().map_or("", ErrorCode::as_str);
    service.metrics.record_response(&route, status, code, seconds);
    match status {
        500 => tracing::error!(route, status, code, "failed"),
        400.. => tracing::info!(route, status, code, "refused"),
        _ => tracing::debug!(route, status, seconds, "answered"),
    }
    Ok(response)
}
