//! Format detection, and decoding of valid, unsupported and corrupt files.

mod common;

use std::sync::LazyLock;

use common::*;
use image::{ImageFormat, Rgba, RgbaImage};
use proptest::prelude::*;
use proptest::sample::Index;
use veilray_imaging::{Error, MAX_FILE_BYTES};
use veilray_protocol::{Colour, ErrorCode};

const JPEG_DQT_MARKER: [u8; 2] = [0xff, 0xdb];
const JPEG_SOF0_MARKER: [u8; 2] = [0xff, 0xc0];

static GRADIENT_FILES: LazyLock<Vec<(&str, Vec<u8>)>> =
    LazyLock::new(|| encode_in_all_formats(&create_gradient().to_luma8()));

#[track_caller]
fn compute_input(file: &[u8]) -> Vec<f32> {
    preprocess_file(file, &STANDARDISED_SPEC).unwrap()
}

fn find_marker(jpeg: &[u8], marker: [u8; 2]) -> usize {
    jpeg.windows(2).position(|bytes| bytes == marker).unwrap()
}

/// An opaque red pixel with some blue, and a white pixel with an alpha of 0.2.
fn encode_rgba_png() -> Vec<u8> {
    let pixels = [Rgba([255, 0, 51, 255]), Rgba([255, 255, 255, 51])];
    encode_png(RgbaImage::from_fn(2, 1, |x, _| pixels[x as usize]))
}

#[test]
fn png_bit_depths_and_channel_layouts_give_identical_input() {
    let image = create_gradient();
    let expected = compute_input(&encode_png(image.clone()));
    for file in [
        encode_png(image.to_luma16()),
        encode_png(image.to_luma_alpha8()),
        encode_png(image.to_rgb8()),
        encode_png(image.to_rgba16()),
    ] {
        assert_eq!(compute_input(&file), expected);
    }
}

#[test]
fn all_formats_give_the_same_input() {
    let expected = compute_input(&encode_png(create_gradient()));
    for (name, file) in GRADIENT_FILES.iter() {
        println!("{name}");
        assert_close(&compute_input(file), &expected, 0.02);
    }
}

#[test]
fn unscaled_12_bit_samples_are_scaled_to_the_full_range() {
    let spec = create_unnormalised_spec(7, 9, Colour::Grey);
    let mut twelve_bit = create_gradient().to_luma16();
    twelve_bit.iter_mut().for_each(|sample| *sample >>= 4);
    let expected = preprocess_file(&encode_png(create_gradient()), &spec).unwrap();
    assert_close(&preprocess_file(&encode_png(twelve_bit), &spec).unwrap(), &expected, 1e-3);
}

#[test]
fn rgb_input_is_planar_and_composited_over_black() {
    let actual = preprocess_file(&encode_rgba_png(), &create_unnormalised_spec(1, 2, Colour::Rgb)).unwrap();
    assert_close(&actual, &[1.0, 0.2, 0.0, 0.2, 0.2, 0.2], 1e-4);
}

#[test]
fn grey_input_is_rec_601_luma_composited_over_black() {
    let actual = preprocess_file(&encode_rgba_png(), &create_unnormalised_spec(1, 2, Colour::Grey)).unwrap();
    assert_close(&actual, &[0.299 + 0.114 * 0.2, 0.2], 1e-4);
}

#[test]
fn empty_file_is_rejected() {
    assert_eq!(get_decode_error(b""), Error::EmptyFile);
}

#[test]
fn text_and_executables_are_not_images() {
    for file in [&b"BMI 21, and no complaints to speak of"[..], b"MZ\x90\0"] {
        assert_eq!(get_decode_error(file), Error::NotAnImage);
    }
}

#[test]
fn unsupported_format_error_names_the_format() {
    for (file, name) in
        [(&b"%PDF-1.7"[..], "PDF"), (b"GIF89a\x01\0\x01\0", "GIF"), (b"\0\0\0\x18ftypheic", "HEIC")]
    {
        let error = get_decode_error(file);
        assert_eq!(error.code(), ErrorCode::UnsupportedFormat);
        assert!(error.to_string().contains(name), "{error}");
    }
}

#[test]
fn file_over_the_byte_limit_is_rejected() {
    let file = [&b"\xff\xd8\xff"[..], &vec![0; MAX_FILE_BYTES]].concat();
    assert_eq!(get_decode_error(&file), Error::FileTooLarge);
}

#[test]
fn image_over_the_pixel_limit_is_rejected_from_its_header() {
    let mut file = encode_image(create_gradient(), ImageFormat::Jpeg);
    let frame_offset = find_marker(&file, JPEG_SOF0_MARKER);
    file[frame_offset + 5..frame_offset + 9].fill(0x30);
    assert_eq!(get_decode_error(&file), Error::TooManyPixels { width: 0x3030, height: 0x3030 });
}

#[test]
fn jpeg_with_trailing_bytes_is_accepted() {
    let mut file = encode_image(create_gradient().to_rgb8(), ImageFormat::Jpeg);
    file.extend(b"\xff\xda trailer");
    assert_close(&compute_input(&file), &compute_input(&encode_png(create_gradient())), 0.02);
}

#[test]
fn jpeg_with_stray_header_bytes_is_accepted() {
    let file = encode_image(create_gradient(), ImageFormat::Jpeg);
    let (prefix, suffix) = file.split_at(find_marker(&file, JPEG_DQT_MARKER));
    assert_eq!(compute_input(&[prefix, &[0; 6], suffix].concat()), compute_input(&file));
}

#[test]
fn jpeg_with_missing_scan_data_is_rejected() {
    let mut file = encode_image(create_gradient(), ImageFormat::Jpeg);
    file.drain(file.len() - 300..file.len() - 100);
    assert_eq!(get_decode_error(&file).code(), ErrorCode::DamagedImage);
}

proptest! {
    #![proptest_config(create_proptest_config(1000))]

    #[test]
    fn truncated_file_never_gives_a_different_input(file_index: Index, length: Index) {
        let (name, file) = file_index.get(&GRADIENT_FILES);
        if let Ok(input) = preprocess_file(&file[..length.index(file.len())], &STANDARDISED_SPEC) {
            prop_assert_eq!(input, compute_input(file), "{}", name);
        }
    }

    #[test]
    fn mutated_file_gives_an_error_or_finite_values(file_index: Index, mutations: [(Index, u8); 2]) {
        let mut file = file_index.get(&GRADIENT_FILES).1.clone();
        // The first mutation is in the headers, and the second is anywhere.
        for ((offset, byte), max_offset) in mutations.into_iter().zip([file.len().min(400), file.len()]) {
            file[offset.index(max_offset)] = byte;
        }
        if let Ok(input) = preprocess_file(&file, &STANDARDISED_SPEC) {
            prop_assert_eq!(input.len(), 7 * 9);
            prop_assert!(input.iter().all(|value| value.is_finite()));
        }
    }
}
