//! Converts planar intensities to the pixel format of a canvas.

use js_sys::Uint8ClampedArray;
use wasm_bindgen::JsValue;

/// Interleaves one grey plane or three colour planes, each of `pixel_count` values from 0 to 1, as opaque RGBA.
pub fn encode_rgba(planes: &[f32], pixel_count: usize) -> JsValue {
    let quantise = |index: usize| (planes[index % planes.len()] * 255.0).round() as u8;
    let bytes: Vec<_> = (0..pixel_count)
        .flat_map(|index| {
            [quantise(index), quantise(index + pixel_count), quantise(index + 2 * pixel_count), 255]
        })
        .collect();
    Uint8ClampedArray::from(&bytes[..]).into()
}
