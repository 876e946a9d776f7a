//! Bearer token authentication (RFC 6750).

use actix_web::HttpRequest;
use actix_web::http::header;

use crate::error::ApiError;

pub(crate) struct BearerAuth {
    /// `blake3::Hash` compares in constant time.
    token_hashes: Vec<blake3::Hash>,
}

impl BearerAuth {
    /// With no `tokens`, every request is authorised.
    pub fn new(tokens: &[String]) -> Self {
        Self { token_hashes: tokens.iter().map(|token| blake3::hash(token.as_bytes())).collect() }
    }

    pub fn check_token(&self, request: &HttpRequest) -> Result<(), ApiError> {
        let is_known = |token: &str| self.token_hashes.contains(&blake3::hash(token.as_bytes()));
        let is_authorised = self.token_hashes.is_empty() || parse_token(request).is_some_and(is_known);
        is_authorised.then_some(()).ok_or(ApiError::Unauthorized)
    }
}

fn parse_token(request: &HttpRequest) -> Option<&str> {
    let (scheme, token) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
