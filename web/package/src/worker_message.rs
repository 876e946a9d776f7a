//! The encoding of values that cross between WebAssembly modules and threads.

use js_sys::Array;
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// An array of a JSON string, followed by its attachments: typed arrays or blobs.
    #[wasm_bindgen(extends = Array)]
    #[derive(Clone, PartialEq)]
    pub type WorkerMessage;
}

impl WorkerMessage {
    /// Serialises `value`, and appends `attachments`.
    pub fn new(value: &impl Serialize, attachments: impl IntoIterator<Item = JsValue>) -> Self {
        let json = serde_json::to_string(value).expect_throw("messages are plain data");
        [json.into()].into_iter().chain(attachments).collect::<Array>().unchecked_into()
    }

    /// Deserialises the JSON string.
    pub fn parse_value<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(&self.get(0).as_string().unwrap_or_default())
    }

    /// Returns the attachment at the zero-based `index`, or `undefined`. Its type is not checked.
    pub fn get_attachment<T: JsCast>(&self, index: usize) -> T {
        self.get(index as u32 + 1).unchecked_into()
    }
}
