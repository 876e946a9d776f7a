//! The OpenAPI document, from the routes' own annotations.

use actix_web::get;
use actix_web::web::Json;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::{Modify, OpenApi};

use crate::routes::*;

#[derive(OpenApi)]
#[openapi(
    info(title = "Veilray", description = "Encrypted inference. docs/protocol.md lays out the binary messages."),
    paths(get_health, get_readiness, get_metrics, list_models, get_manifest, upload_key, upload_rows, delete_keys, evaluate_query),
    modifiers(&BearerScheme),
    security((), ("token" = [])),
)]
struct ApiDocument;

struct BearerScheme;

impl Modify for BearerScheme {
    fn modify(&self, api: &mut utoipa::openapi::OpenApi) {
        let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        api.components.get_or_insert_default().add_security_scheme("token", scheme);
    }
}

#[get("/openapi.json")]
pub(crate) async fn get_document() -> Json<utoipa::openapi::OpenApi> {
    Json(ApiDocument::openapi())
}
