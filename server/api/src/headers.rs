//! Security headers and CORS.

use actix_cors::Cors;
use actix_web::middleware::DefaultHeaders;

use crate::origin::Origin;

/// How long a browser may cache a preflight response. This is Chromium's maximum.
const PREFLIGHT_MAX_AGE_SECONDS: usize = 7200;

/// The page's Content-Security-Policy: it loads from its own origin, and connects only to `evaluator_origin`.
pub fn build_page_policy(evaluator_origin: &str) -> String {
    format!(
        "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; worker-src blob:; style-src 'self'; img-src 'self'; \
         connect-src {evaluator_origin}; base-uri 'none'; form-action 'none'"
    )
}

pub(crate) fn build_security_headers(uses_tls: bool) -> DefaultHeaders {
    let headers = DefaultHeaders::new()
        .add(("content-security-policy", build_page_policy("'self'") + "; frame-ancestors 'none'"))
        .add(("cross-origin-opener-policy", "same-origin"))
        .add(("x-content-type-options", "nosniff"))
        .add(("referrer-policy", "no-referrer"))
        .add(("cache-control", "no-store"));
    if uses_tls { headers.add(("strict-transport-security", "max-age=31536000")) } else { headers }
}

/// The API uses no cookies, so credentials are not allowed.
pub(crate) fn build_cors(origins: Vec<Origin>) -> Cors {
    Cors::default()
        .allowed_origin_fn(move |origin, _| {
            origins.iter().any(|Origin(allowed)| allowed == "*" || allowed == origin)
        })
        .allowed_methods(["GET", "PUT", "POST", "DELETE"])
        .allow_any_header()
        .expose_headers(["retry-after"])
        .max_age(PREFLIGHT_MAX_AGE_SECONDS)
}
