//! Computes the page's sample X-ray: the mean of a data set's training images of one class.
//!
//! `cargo run --release -p veilray-training --example sample -- DATA/pneumonia NORMAL static/sample.png`

use std::error::Error;

use veilray_datasets::{Dataset, DatasetSpec, Split};
use veilray_protocol::Colour;

const IMAGE_SIDE: usize = 224;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, data_path, class_name, output_path] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: sample DATA CLASS OUT.png".into());
    };
    let spec = DatasetSpec { path: data_path.into(), ..DatasetSpec::default() };
    let dataset = Dataset::open(&spec, Split::Development)?;
    let class_index = (dataset.class_names.iter().flatten().position(|name| name == class_name))
        .ok_or_else(|| format!("{data_path} has no class {class_name:?}"))?;
    let examples: Vec<_> =
        dataset.examples.iter().filter(|example| example.class_indices == Some(vec![class_index])).collect();
    let mut mean_pixels = vec![0.0; IMAGE_SIDE * IMAGE_SIDE];
    for example in &examples {
        let pixels =
            example.load_image(Colour::Grey)?.view(Default::default()).resize(IMAGE_SIDE, IMAGE_SIDE);
        for (mean, pixel) in mean_pixels.iter_mut().zip(pixels) {
            *mean += 255.0 * pixel / examples.len() as f32;
        }
    }
    let bytes: Vec<_> = mean_pixels.iter().map(|pixel| pixel.round() as u8).collect();
    Ok(image::save_buffer(output_path, &bytes, IMAGE_SIDE as u32, IMAGE_SIDE as u32, image::ColorType::L8)?)
}
