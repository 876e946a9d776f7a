//! The HTTP routes.
//!
//! The doc comments of the handlers and schemas are published in `openapi.json`.

use std::sync::atomic::Ordering;

use actix_web::http::header::{self, ContentType, HeaderValue};
use actix_web::web::{self, Data, Json, Path, Payload};
use actix_web::{HttpRequest, HttpResponse, delete, get, post, put};
use futures_util::future::OptionFuture;
use serde::Serialize;
use utoipa::ToSchema;
use veilray_protocol::ModelList;

use crate::cohort_admission::CohortAdmission;
use crate::error::{ApiError, ProblemDetails};
use crate::served_model::ServedModel;
use crate::service::Service;
use crate::session::SessionKey;
use crate::target::Target;

type ApiResult = Result<HttpResponse, ApiError>;

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
}

/// One binary message.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "it only describes bodies")]
struct Message(Vec<u8>);

/// The resolved path of a key or of a table's rows.
struct UploadRequest<'a> {
    session_key: SessionKey,
    target: Target<'a>,
    index: usize,
    max_bytes: usize,
}

pub(crate) fn register_routes(config: &mut web::ServiceConfig) {
    // `evaluate_query` comes before `upload_key`, whose pattern would otherwise name it in the metrics.
    config.service((
        get_health,
        get_readiness,
        get_metrics,
        list_models,
        get_manifest,
        evaluate_query,
        upload_key,
        upload_rows,
        delete_keys,
    ));
    config.route("/healthz", web::head().to(HttpResponse::Ok)).default_service(web::to(get_asset));
}

/// Whether the process is alive.
#[utoipa::path(operation_id = "health", security(()), responses((status = 200, description = "It is", body = Health)))]
#[get("/healthz")]
async fn get_health() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Whether it should be sent new clients.
#[utoipa::path(operation_id = "ready", security(()), responses(
    (status = 200, description = "It should", body = Health),
    (status = 503, description = "It is stopping", body = ProblemDetails, content_type = "application/problem+json"),
))]
#[get("/readyz")]
async fn get_readiness(service: Data<Service>) -> Result<Json<Health>, ApiError> {
    (!service.is_stopping.load(Ordering::Relaxed))
        .then_some(Json(Health { status: "ok" }))
        .ok_or(ApiError::Stopping)
}

/// Metrics, for Prometheus.
#[utoipa::path(operation_id = "metrics", responses((status = 200, description = "Counts and times", body = String, content_type = "application/openmetrics-text")))]
#[get("/metrics")]
async fn get_metrics(service: Data<Service>, request: HttpRequest) -> ApiResult {
    service.check_request(&request, 0)?;
    let text =
        service.metrics.encode_text(service.key_store.get_usage(), service.compute_pool.get_queue_length());
    Ok(HttpResponse::Ok()
        .content_type("application/openmetrics-text; version=1.0.0; charset=utf-8")
        .body(text))
}

/// The models on offer.
#[utoipa::path(operation_id = "models", responses(
    (status = 200, description = "Their names, descriptions and sizes", body = ModelList),
    (status = "default", description = "A refusal", body = ProblemDetails, content_type = "application/problem+json"),
))]
#[get("/v1/models")]
async fn list_models(service: Data<Service>, request: HttpRequest) -> ApiResult {
    service.check_request(&request, 0)?;
    Ok(service.model_list.build_response(&request, "no-store"))
}

/// All that a client needs in order to use a model.
///
/// Here and below, `NAME~cohort` is the plan for many images at once, where the server offers one; and
/// `NAME~features` is the model without its last layer, where its owner allows that.
#[utoipa::path(operation_id = "manifest", params(("model" = String, Path)), responses(
    (status = 200, description = "A manifest", body = Message, content_type = "application/octet-stream"),
    (status = "default", description = "A refusal", body = ProblemDetails, content_type = "application/problem+json"),
))]
#[get("/v1/models/{model}/manifest")]
async fn get_manifest(service: Data<Service>, request: HttpRequest, model: Path<String>) -> ApiResult {
    service.check_request(&request, 0)?;
    let (_, served_model) = service.find_model(&model)?;
    // With no-store, the browser's cache does not reveal later which model was used.
    let response = served_model.manifest_response.build_response(&request, "no-store");
    // The weights are encoded while the client generates its keys.
    actix_web::rt::spawn(async move {
        let (_, served_model) = service.find_model(&model)?;
        served_model.load_evaluator().await.map(drop)
    });
    Ok(response)
}

/// Uploads one of the evaluation keys that the manifest lists. Sending the same one again is harmless.
#[utoipa::path(
    params(("model" = String, Path), ("id" = String, Path, description = "32 random hexadecimal digits"), ("index" = usize, Path)),
    request_body(content = Message, content_type = "application/octet-stream"),
    responses(
        (status = 204, description = "It is held"),
        (status = "default", description = "A refusal", body = ProblemDetails, content_type = "application/problem+json"),
    ),
)]
#[put("/v1/models/{model}/keys/{id}/{index}")]
async fn upload_key(
    service: Data<Service>,
    request: HttpRequest,
    path: Path<(String, String, String)>,
    payload: Payload,
) -> ApiResult {
    let (model_name, key_id, index) = path.into_inner();
    let resolved = service.resolve_target(&model_name, &key_id).and_then(|(session_key, target)| {
        let index = index.parse().map_err(|_| ApiError::NotFound)?;
        let max_bytes = target.get_schema().get_max_key_message_bytes(index).ok_or(ApiError::NotFound)?;
        Ok(UploadRequest { session_key, target, index, max_bytes })
    });
    let max_bytes = resolved.as_ref().map_or(0, |upload| upload.max_bytes);
    let client_hash = service.client_ip_resolver.hash_ip(&request);
    let admit_request = async |body_bytes| {
        // Leased first, so that the session of a client that is told to retry does not become stale.
        let lease =
            resolved.as_ref().ok().and_then(|upload| service.key_store.lease_session(&upload.session_key));
        service.check_request(&request, body_bytes)?;
        let upload = resolved?;
        service.compute_pool.check_capacity()?;
        if lease.is_none() {
            service.key_store.check_capacity(upload.target.get_reservation(client_hash))?;
        }
        Ok((upload, lease))
    };
    let (body, (upload, lease)) =
        service.body_reader.read_body(&request, payload, max_bytes, admit_request).await?;
    let UploadRequest { session_key, target, index, .. } = upload;
    let reservation = target.get_reservation(client_hash);
    let new_session = target.into_session(session_key.key_id);
    let job_service = service.clone();
    let job = move || {
        if let Some(session) = lease {
            return session.insert_key(index, body.as_bytes());
        }
        // The key is parsed first, so that an invalid one evicts nothing.
        new_session.insert_key(index, body.as_bytes())?;
        match job_service.key_store.insert_session(session_key, new_session, reservation)? {
            // A concurrent request created the session first.
            Some(session) => session.insert_key(index, body.as_bytes()),
            None => Ok(()),
        }
    };
    service.compute_pool.run_job(job).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Uploads one piece of a table, after its keys. Sending the same one again is harmless.
///
/// Wherever keys or queries go, `fit~ROWSxCOLUMNS` or `score~ROWSxCOLUMNS` in a model's place names a table's shape.
#[utoipa::path(
    params(("model" = String, Path), ("id" = String, Path), ("index" = usize, Path)),
    request_body(content = Message, content_type = "application/octet-stream"),
    responses(
        (status = 204, description = "It is held"),
        (status = "default", description = "A refusal", body = ProblemDetails, content_type = "application/problem+json"),
    ),
)]
#[put("/v1/models/{model}/keys/{id}/rows/{index}")]
async fn upload_rows(
    service: Data<Service>,
    request: HttpRequest,
    path: Path<(String, String, String)>,
    payload: Payload,
) -> ApiResult {
    let (model_name, key_id, index) = path.into_inner();
    let resolved = service.resolve_target(&model_name, &key_id).and_then(|(session_key, target)| {
        let plan = target.as_table_plan().ok_or(ApiError::NotFound)?;
        let index =
            index.parse().ok().filter(|&index| index < plan.shape.chunk_count()).ok_or(ApiError::NotFound)?;
        let max_bytes = plan.chunk_schema.get_max_query_message_bytes();
        Ok(UploadRequest { session_key, target, index, max_bytes })
    });
    let max_bytes = resolved.as_ref().map_or(0, |upload| upload.max_bytes);
    let admit_request = async |body_bytes| {
        let lease =
            resolved.as_ref().ok().and_then(|upload| service.key_store.lease_session(&upload.session_key));
        service.check_request(&request, body_bytes)?;
        let index = resolved?.index;
        service.compute_pool.check_capacity()?;
        Ok((lease.ok_or(ApiError::UnknownKey)?, index))
    };
    let (body, (session, index)) =
        service.body_reader.read_body(&request, payload, max_bytes, admit_request).await?;
    let job =
        move || Ok(session.table.as_ref().ok_or(ApiError::NotFound)?.insert_chunk(index, body.as_bytes())?);
    service.compute_pool.run_job(job).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Drops a client's keys, and any table. Only their owner knows their id.
#[utoipa::path(params(("model" = String, Path), ("id" = String, Path)), responses(
    (status = 204, description = "None are held now"),
    (status = "default", description = "A refusal", body = ProblemDetails, content_type = "application/problem+json"),
))]
#[delete("/v1/models/{model}/keys/{id}")]
async fn delete_keys(
    service: Data<Service>,
    request: HttpRequest,
    path: Path<(String, String)>,
) -> ApiResult {
    service.check_request(&request, 0)?;
    let (model_name, key_id) = path.into_inner();
    let (session_key, _) = service.resolve_target(&model_name, &key_id)?;
    service.key_store.delete_session(&session_key);
    Ok(HttpResponse::NoContent().finish())
}

/// Evaluates the model on an encrypted input, or takes one step on a table.
#[utoipa::path(
    operation_id = "query",
    params(("model" = String, Path), ("id" = String, Path)),
    request_body(content = Message, content_type = "application/octet-stream"),
    responses(
        (status = 200, description = "An answer", body = Message, content_type = "application/octet-stream"),
        (status = "default", description = "A refusal", body = ProblemDetails, content_type = "application/problem+json"),
    ),
)]
#[post("/v1/models/{model}/keys/{id}/queries")]
async fn evaluate_query(
    service: Data<Service>,
    request: HttpRequest,
    path: Path<(String, String)>,
    payload: Payload,
) -> ApiResult {
    let (model_name, key_id) = path.into_inner();
    let resolved = service.resolve_target(&model_name, &key_id);
    let target = resolved.as_ref().ok().map(|(_, target)| target);
    let max_bytes = target.map_or(0, |target| target.get_schema().get_max_query_message_bytes());
    let surcharge_bytes = target.map_or(0, Target::get_query_surcharge);
    let model = target.and_then(Target::as_model);
    let cohort_admission =
        model.is_some_and(|model| model.manifest.is_cohort()).then_some(&service.cohort_admission);
    let admit_request = async |body_bytes| {
        let lease = resolved.map(|(session_key, _)| service.key_store.lease_session(&session_key));
        service.check_request(&request, body_bytes + surcharge_bytes)?;
        let session = lease?.ok_or(ApiError::UnknownKey)?;
        service.compute_pool.check_capacity()?;
        let upload_slot = OptionFuture::from(cohort_admission.map(CohortAdmission::acquire_upload_slot));
        Ok((session, upload_slot.await.transpose()?))
    };
    let body_reader = cohort_admission.map_or(&service.body_reader, |admission| &admission.body_reader);
    let (body, (session, upload_slot)) =
        body_reader.read_body(&request, payload, max_bytes, admit_request).await?;
    let evaluator = OptionFuture::from(model.map(ServedModel::load_evaluator)).await.transpose()?;
    let evaluation_slot = OptionFuture::from(cohort_admission.map(CohortAdmission::acquire_evaluation_slot))
        .await
        .transpose()?;
    let job = move || {
        let keys = session.keys.require_complete()?;
        let answer = match &session.table {
            Some(table) => table.evaluate_query(body.as_bytes(), &keys),
            None => evaluator.ok_or(ApiError::Internal)?.evaluate_query(body.as_bytes(), &keys),
        };
        // The job owns the slots, so that they are held until it ends even if the request is dropped.
        drop((body, upload_slot, evaluation_slot));
        Ok(answer?)
    };
    let answer = service.compute_pool.run_job(job).await?;
    Ok(HttpResponse::Ok().content_type(ContentType::octet_stream()).body(answer))
}

async fn get_asset(service: Data<Service>, request: HttpRequest) -> ApiResult {
    let name =
        Some(request.path().trim_start_matches('/')).filter(|name| !name.is_empty()).unwrap_or("index.html");
    let asset = service.assets.get(name).filter(|_| request.method().is_safe()).ok_or(ApiError::NotFound)?;
    let mut response = asset.build_response(&request, "no-cache");
    // These files are public, and a script tag on another origin cannot load a module without this header.
    response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    Ok(response)
}
