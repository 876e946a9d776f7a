//! Renders an image, and the model's input, for the page.

use veilray_client::{Error, ImageInput};
use veilray_imaging::Error::Misoriented;
use veilray_imaging::{ImageTransform, ImageView};
use veilray_package::{ImageOptions, Preview, WorkerMessage};
use veilray_protocol::{Colour, ValidatedManifest};
use wasm_bindgen::JsValue;

use crate::decoding;
use crate::host::Host;
use crate::rgba::encode_rgba;

/// The longer side of the uncropped image, in pixels.
pub const PREVIEW_SIDE: usize = 512;

/// Returns the [`Preview`] of the blob attached to `message`. With `manifest`, also validates it for that model.
pub async fn render_preview(
    host: &Host,
    message: &WorkerMessage,
    options: ImageOptions,
    manifest: Option<&ValidatedManifest>,
) -> Result<WorkerMessage, Error> {
    let colour = manifest.map_or(Colour::Grey, |manifest| manifest.metadata().input.colour);
    let image = decoding::load_image(host, &message.get_attachment(0), options, colour).await?;
    let uncropped_view = image.view(ImageTransform { crop: [0.0; 4], ..options.transform });
    let (width, uncropped_pixels) = render_to_fit(&uncropped_view, PREVIEW_SIDE);
    let mut preview = Preview { widths: vec![width], rejection: None, correction: None };
    let mut attachments = vec![uncropped_pixels];
    if let Some(manifest) = manifest {
        let input = options.to_input(&image);
        let error = input.validate_and_preprocess(manifest.metadata(), manifest.ood_detector()).err();
        if let Some(Error::Image(Misoriented { correction })) = error {
            preview.correction = Some(correction);
        }
        preview.rejection = error.map(Into::into);

        let spec = &manifest.metadata().input;
        let transform = input.transform.then(preview.correction.unwrap_or_default());
        let view = ImageInput { transform, ..input }.to_view(spec);
        preview.widths.push(spec.width);
        attachments.push(encode_rgba(&view.resize(spec.height, spec.width), spec.height * spec.width));
    }
    Ok(WorkerMessage::new(&preview, attachments))
}

/// Resizes `view` so that its longer side is `side` pixels. Returns the new width and the RGBA pixels.
pub fn render_to_fit(view: &ImageView, side: usize) -> (usize, JsValue) {
    let longer_side = view.width().max(view.height()) as u64;
    let scale_length = |length: u64| (length * side as u64).div_ceil(longer_side) as usize;
    let width = scale_length(view.width() as u64);
    let height = scale_length(view.height() as u64);
    (width, encode_rgba(&view.resize(height, width), width * height))
}
