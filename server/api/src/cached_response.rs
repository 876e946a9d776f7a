//! Responses that never change while the server runs. Each is compressed once, and validated by its ETag.

use std::io::Read;

use actix_web::http::header::{self, AcceptEncoding, Encoding, EntityTag, Header, IfNoneMatch};
use actix_web::web::Bytes;
use actix_web::{HttpRequest, HttpResponse};
use flate2::Compression;
use flate2::bufread::GzEncoder;

/// One file of the page.
#[allow(missing_docs)]
pub struct Asset {
    pub name: &'static str,
    pub content_type: &'static str,
    /// The ETag, which changes with the content.
    pub tag: &'static str,
    pub plain: &'static [u8],
    pub gzipped: &'static [u8],
}

pub(crate) struct CachedResponse {
    content_type: &'static str,
    tag: EntityTag,
    plain: Bytes,
    gzipped: Bytes,
}

impl From<&Asset> for CachedResponse {
    fn from(asset: &Asset) -> Self {
        let tag = EntityTag::new_weak(asset.tag.into());
        Self {
            content_type: asset.content_type,
            tag,
            plain: asset.plain.into(),
            gzipped: asset.gzipped.into(),
        }
    }
}

impl CachedResponse {
    pub fn new(content_type: &'static str, plain: Vec<u8>) -> Self {
        let mut gzipped = Vec::new();
        GzEncoder::new(&plain[..], Compression::fast())
            .read_to_end(&mut gzipped)
            .expect("reading from a slice cannot fail");
        let tag = EntityTag::new_weak(blake3::hash(&plain).to_hex()[..16].into());
        Self { content_type, tag, plain: plain.into(), gzipped: gzipped.into() }
    }

    pub fn from_json(value: &impl serde::Serialize) -> Self {
        Self::new("application/json", serde_json::to_vec(value).expect("the value has only string keys"))
    }

    pub fn build_response(&self, request: &HttpRequest, cache_control: &'static str) -> HttpResponse {
        let is_cached = match IfNoneMatch::parse(request) {
            Ok(IfNoneMatch::Items(tags)) => tags.iter().any(|tag| tag.weak_eq(&self.tag)),
            _ => false,
        };
        let mut response = if is_cached { HttpResponse::NotModified() } else { HttpResponse::Ok() };
        response
            .content_type(self.content_type)
            .insert_header(header::ETag(self.tag.clone()))
            .insert_header((header::VARY, "accept-encoding"))
            .insert_header((header::CACHE_CONTROL, cache_control));
        if is_cached {
            response.finish()
        } else if prefers_gzip(request) {
            response.insert_header((header::CONTENT_ENCODING, "gzip")).body(self.gzipped.clone())
        } else {
            response.body(self.plain.clone())
        }
    }
}

fn prefers_gzip(request: &HttpRequest) -> bool {
    let supported = [Encoding::gzip(), Encoding::identity()];
    AcceptEncoding::parse(request)
        .is_ok_and(|accepted| accepted.negotiate(supported.iter()) == Some(Encoding::gzip()))
}
