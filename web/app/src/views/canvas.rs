//! A canvas that shows a bitmap.

use wasm_bindgen::prelude::*;
use web_sys::{CanvasRenderingContext2d, HtmlCanvasElement, ImageData};
use yew::prelude::*;

use crate::images::Bitmap;

#[derive(Properties, PartialEq)]
pub struct Props {
    pub bitmap: Bitmap,
    pub label: &'static str,
}

#[component]
pub fn Canvas(Props { bitmap, label }: &Props) -> Html {
    let node = use_node_ref();
    let canvas = node.clone();
    use_effect_with(bitmap.clone(), move |bitmap| {
        drop(canvas.cast().map(|canvas| draw_bitmap(&canvas, bitmap)))
    });
    html! {
        <canvas ref={node} width={bitmap.width.to_string()} height={bitmap.get_height().to_string()} role="img" aria-label={*label} />
    }
}

fn draw_bitmap(canvas: &HtmlCanvasElement, bitmap: &Bitmap) -> Result<(), JsValue> {
    let context: CanvasRenderingContext2d = canvas.get_context("2d")?.ok_or(JsValue::NULL)?.unchecked_into();
    context.put_image_data(
        &ImageData::new_with_js_u8_clamped_array(&bitmap.bytes, bitmap.width as u32)?,
        0.0,
        0.0,
    )
}
