//! The decoders for DICOM, ZIP and the rarer formats. The worker instantiates this module for each such file.

use js_sys::{Array, Uint8Array, Uint16Array};
use veilray_imaging::Error;
use veilray_package::WorkerMessage;
use veilray_protocol::Colour;
use wasm_bindgen::prelude::*;
use web_sys::Blob;

fn main() {}

/// Returns the image's width, height and metadata, or the error. Attaches its colour planes.
#[wasm_bindgen(js_name = decodeImage)]
pub fn decode_image(file: &[u8], is_rgb: bool) -> WorkerMessage {
    let result = veilray_imaging::decode_image(file, if is_rgb { Colour::Rgb } else { Colour::Grey });
    let planes = result.iter().map(|image| Uint16Array::from(image.pixels()).into());
    WorkerMessage::new(&result.as_ref().map(|image| (image.width(), image.height(), image.metadata)), planes)
}

/// Returns each image entry's name and its error, if any; or the archive's error. Attaches each entry's contents.
#[wasm_bindgen(js_name = extractArchive)]
pub fn extract_archive(archive: &[u8]) -> WorkerMessage {
    let mut entries = Vec::<(String, Option<Error>)>::new();
    let mut blobs = Vec::new();
    let result = veilray_imaging::visit_archive_images(archive, |entry| {
        let bytes = Uint8Array::from(entry.contents.as_deref().unwrap_or_default());
        blobs.push(Blob::new_with_u8_array_sequence(&Array::of1(&bytes)).unwrap_throw().into());
        entries.push((entry.name, entry.contents.err()));
    });
    WorkerMessage::new(&result.map(|_| entries), blobs)
}
