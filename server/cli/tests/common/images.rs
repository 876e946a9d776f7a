//! Image files made from the sample X-ray.

#[path = "../../../../shared/imaging/tests/common/encoders.rs"]
pub mod encoders;

use image::{DynamicImage, GrayImage, ImageFormat, Luma};

use super::data::{SAMPLE, get_project_root};
use super::temp_directory::TempDirectory;

pub fn read_sample() -> Vec<u8> {
    std::fs::read(get_project_root().join(SAMPLE)).unwrap()
}

fn decode_sample() -> DynamicImage {
    image::load_from_memory(&read_sample()).unwrap()
}

/// The sample as a DICOM file whose PatientAge is `age`, such as `040Y`.
pub fn build_dicom(age: &str) -> Vec<u8> {
    let sample = decode_sample().to_luma16();
    let values: Vec<u16> = sample.iter().map(|value| value >> 4).collect();
    encoders::DicomBuilder::monochrome(sample.width() as u16, &values)
        .with_element(0x0010_1010, "AS", age)
        .encode_file()
}

/// A darker sample with a white square on it. It passes as a chest X-ray, and `pneumonia-28` diverges on it.
pub fn build_diverging_image() -> Vec<u8> {
    let sample = decode_sample().to_luma8();
    let is_in_square = |x, y| (100..120).contains(&x) && (100..120).contains(&y);
    let get_pixel = |x, y| Luma([if is_in_square(x, y) { 255 } else { sample[(x, y)][0] / 4 }]);
    encoders::encode_image(GrayImage::from_fn(sample.width(), sample.height(), get_pixel), ImageFormat::Png)
}

/// Writes `count` small copies of the sample to the directory `scans`, and returns its path.
pub fn write_copies(directory: &TempDirectory, count: usize) -> String {
    let copy = encoders::encode_image(decode_sample().thumbnail(64, 64), ImageFormat::Png);
    (0..count).for_each(|index| drop(directory.write(&format!("scans/{index:04}.png"), &copy)));
    directory.path("scans")
}
