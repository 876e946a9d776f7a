//! The uncropped image, with controls to crop, rotate and invert it.

use veilray_imaging::{ImageTransform, Orientation};
use web_sys::{Element, HtmlInputElement};
use yew::prelude::*;

use super::canvas::Canvas;
use crate::images::Bitmap;

/// The minimum fraction of the width and of the height that a crop retains. A shorter drag is ignored.
const MIN_CROP_FRACTION: f32 = 0.1;
const SIDE_LABELS: [&str; 4] = ["Top", "Right", "Bottom", "Left"];
const ORIENTATION_BUTTONS: [(&str, Orientation); 3] = [
    ("Turn left", Orientation { quarter_turns: 3, invert: false }),
    ("Turn right", Orientation { quarter_turns: 1, invert: false }),
    ("Swap black and white", Orientation { quarter_turns: 0, invert: true }),
];

#[derive(Properties, PartialEq)]
pub struct Props {
    pub bitmap: Bitmap,
    pub transform: ImageTransform,
    pub on_change: Callback<ImageTransform>,
}

/// Returns the top, right, bottom and left margins around the rectangle with two opposite corners `[x, y]`.
/// All values are fractions of the image's size.
fn compute_crop([[x0, y0], [x1, y1]]: [[f32; 2]; 2]) -> [f32; 4] {
    [y0.min(y1), 1.0 - x0.max(x1), 1.0 - y0.max(y1), x0.min(x1)]
}

#[component]
pub fn Cropper(Props { bitmap, transform, on_change }: &Props) -> Html {
    let transform = *transform;
    let stage_ref = use_node_ref();
    let drag = use_state(|| None::<[[f32; 2]; 2]>);
    let on_pointer = {
        let stage_ref = stage_ref.clone();
        let drag = drag.clone();
        let on_change = on_change.clone();
        Callback::from(move |event: PointerEvent| {
            let Some(element) = stage_ref.cast::<Element>() else { return };
            let bounds = element.get_bounding_client_rect();
            let position = [
                (f64::from(event.client_x()) - bounds.x()) / bounds.width(),
                (f64::from(event.client_y()) - bounds.y()) / bounds.height(),
            ];
            let position = position.map(|fraction| fraction.clamp(0.0, 1.0) as f32);
            match (event.type_().as_str(), *drag) {
                ("pointerdown", _) => {
                    drop(element.set_pointer_capture(event.pointer_id()));
                    drag.set(Some([position, position]));
                }
                ("pointermove", Some([start, _])) => drag.set(Some([start, position])),
                (event_type, Some([start, _])) => {
                    drag.set(None);
                    if event_type == "pointerup"
                        && (0..2).all(|axis| (start[axis] - position[axis]).abs() >= MIN_CROP_FRACTION)
                    {
                        on_change.emit(ImageTransform { crop: compute_crop([start, position]), ..transform });
                    }
                }
                _ => {}
            }
        })
    };
    let render_slider = |side: usize| {
        let on_input = on_change.reform(move |event: InputEvent| {
            let fraction = event.target_unchecked_into::<HtmlInputElement>().value_as_number() as f32 / 100.0;
            let mut crop = transform.crop;
            crop[side] = fraction.min(1.0 - MIN_CROP_FRACTION - crop[(side + 2) % 4]);
            ImageTransform { crop, ..transform }
        });
        let percent = ((transform.crop[side] * 100.0).round() as u32).to_string();
        html! { <label>{ SIDE_LABELS[side] }<input type="range" min="0" max="90" value={percent} oninput={on_input} /></label> }
    };
    let render_button = |(title, orientation): (&'static str, Orientation)| {
        html! { <button class="button" onclick={on_change.reform(move |_| transform.then(orientation))}>{ title }</button> }
    };
    let [top, right, bottom, left] =
        drag.map_or(transform.crop, compute_crop).map(|fraction| (fraction * 1000.0) as u32);
    let mask_path = format!("M0 0H1000V1000H0Z M{left} {top}H{}V{}H{left}Z", 1000 - right, 1000 - bottom);
    html! {
        <div class="cropper">
            <div ref={stage_ref} class="stage" onpointerdown={&on_pointer} onpointermove={&on_pointer} onpointerup={&on_pointer} onpointercancel={on_pointer}>
                <Canvas bitmap={bitmap.clone()} label="Your whole picture" />
                <svg viewBox="0 0 1000 1000" preserveAspectRatio="none" aria-hidden="true"><path d={mask_path} fill-rule="evenodd" /></svg>
            </div>
            <div class="tools">
                <div class="actions">
                    { for ORIENTATION_BUTTONS.map(render_button) }
                    <button class="button" onclick={on_change.reform(|_| ImageTransform::default())}>{ "Undo all" }</button>
                </div>
                <fieldset>
                    <legend>{ "Drag across the picture to crop it, or cut from each side" }</legend>
                    { for [0, 2, 3, 1].map(render_slider) }
                </fieldset>
            </div>
        </div>
    }
}
