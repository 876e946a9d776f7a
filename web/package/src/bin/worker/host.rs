//! The bindings to the host object that `worker.js` passes to each command, and the `Transport` over them.

use std::cell::RefCell;
use std::time::Duration;

use js_sys::{Promise, Uint8Array};
use veilray_client::{Error, Method, Progress, Request, Response, Transport};
use veilray_package::{Event, WorkerMessage};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use crate::rgba::encode_rgba;

/// The width and height, in pixels, of the image of a query's first bytes.
const QUERY_IMAGE_SIDE: usize = 128;

thread_local! {
    /// The module that generates TFHE keys, after its first use.
    static COMPARISON_MODULE: RefCell<Option<ComparisonModule>> = const { RefCell::new(None) };
}

#[wasm_bindgen]
extern "C" {
    pub type Host;
    /// Resolves when the command is aborted.
    #[wasm_bindgen(method, getter)]
    pub fn aborted(this: &Host) -> Promise;
    #[wasm_bindgen(method)]
    pub fn emit(this: &Host, event: WorkerMessage);
    /// Resolves to a message of the status and `Retry-After`, with the body attached. Rejects with a string.
    #[wasm_bindgen(method)]
    fn fetch(
        this: &Host,
        method: &str,
        path: &str,
        body: Option<Uint8Array>,
        max_response_bytes: usize,
    ) -> Promise;
    #[wasm_bindgen(method, js_name = sleep)]
    fn start_timer(this: &Host, milliseconds: u32) -> Promise;
    /// Returns a new instance, so that its memory is freed when it is dropped.
    #[wasm_bindgen(method, catch, js_name = loadDecoders)]
    pub async fn load_decoders(this: &Host) -> Result<DecodersModule, JsValue>;
    #[wasm_bindgen(method, catch, js_name = loadComparison)]
    async fn load_comparison(this: &Host) -> Result<ComparisonModule, JsValue>;

    type ComparisonModule;
    #[wasm_bindgen(method, catch, js_name = generateKeyBodies)]
    fn generate_key_bodies(
        this: &ComparisonModule,
        secret_seed: &[u8],
        part_index: usize,
        mask_seed: &[u8],
    ) -> Result<Option<Vec<u8>>, JsValue>;

    pub type DecodersModule;
    #[wasm_bindgen(method, catch, js_name = decodeImage)]
    pub fn decode_image(
        this: &DecodersModule,
        file: &Uint8Array,
        is_rgb: bool,
    ) -> Result<WorkerMessage, JsValue>;
    #[wasm_bindgen(method, catch, js_name = extractArchive)]
    pub fn extract_archive(this: &DecodersModule, archive: &Uint8Array) -> Result<WorkerMessage, JsValue>;
}

impl Transport for Host {
    fn send_request(
        &self,
        Request { method, path, body, max_response_bytes }: Request,
    ) -> impl Future<Output = Result<Response, String>> {
        let body_array = body.as_ref().map(|body| Uint8Array::from(&body[..]));
        let pending_response =
            JsFuture::from(self.fetch(method.as_str(), &path, body_array, max_response_bytes));
        if let (Method::Post, Some(query)) = (method, body) {
            let pixel_count = QUERY_IMAGE_SIDE.pow(2);
            let plane: Vec<_> = query.iter().take(pixel_count).map(|&byte| f32::from(byte) / 255.0).collect();
            let event = Event::QuerySent { side: QUERY_IMAGE_SIDE };
            self.emit(WorkerMessage::new(&event, [encode_rgba(&plane, pixel_count)]));
        }
        async {
            let response: WorkerMessage = pending_response
                .await
                .map_err(|reason| reason.as_string().unwrap_or_default())?
                .unchecked_into();
            let (status, retry_after) = response.parse_value().map_err(|error| error.to_string())?;
            Ok(Response { status, retry_after, body: response.get_attachment::<Uint8Array>(0).to_vec() })
        }
    }

    async fn sleep(&self, duration: Duration) {
        drop(JsFuture::from(self.start_timer(duration.as_millis() as u32)).await);
    }

    async fn load_tfhe_key_generator(&self) -> Result<(), Error> {
        if COMPARISON_MODULE.with_borrow(Option::is_none) {
            let module = self.load_comparison().await.map_err(|_| Error::TfheKeyGeneratorUnavailable)?;
            COMPARISON_MODULE.set(Some(module));
            #[cfg(target_arch = "wasm32")]
            veilray_client::TFHE_KEY_GENERATOR.set(|secret, part, mask_seed| {
                let part_index = veilray_protocol::comparison::TfheKeyPart::iter_all()
                    .take_while(|&other| other != part)
                    .count();
                COMPARISON_MODULE
                    .with_borrow(|module| {
                        module.as_ref()?.generate_key_bodies(secret.seed(), part_index, &mask_seed.0).ok()?
                    })
                    .ok_or(Error::TfheKeyGeneratorUnavailable)
            });
        }
        Ok(())
    }

    fn report_progress(&self, progress: Progress) {
        self.emit(WorkerMessage::new(&Event::Progress(progress), []));
    }
}
