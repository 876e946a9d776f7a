//! DICOM decoding. The expected intensities are computed from the formulas in PS3.3 C.11.

mod common;

use common::*;
use image::{GrayImage, Luma};
use veilray_imaging::{DicomMetadata, Error, Image, Projection, decode_image};
use veilray_protocol::{Colour, ErrorCode};

const STUDY_DATE: u32 = 0x0008_0020;
const MODALITY: u32 = 0x0008_0060;
const REFERENCED_IMAGE_SEQUENCE: u32 = 0x0008_1140;
const PATIENT_BIRTH_DATE: u32 = 0x0010_0030;
const PATIENT_AGE: u32 = 0x0010_1010;
const VIEW_POSITION: u32 = 0x0018_5101;
const PHOTOMETRIC_INTERPRETATION: u32 = 0x0028_0004;
const NUMBER_OF_FRAMES: u32 = 0x0028_0008;
const ROWS: u32 = 0x0028_0010;
const COLUMNS: u32 = 0x0028_0011;
const PIXEL_REPRESENTATION: u32 = 0x0028_0103;
const WINDOW_CENTER: u32 = 0x0028_1050;
const WINDOW_WIDTH: u32 = 0x0028_1051;
const RESCALE_INTERCEPT: u32 = 0x0028_1052;
const RESCALE_SLOPE: u32 = 0x0028_1053;
const VOI_LUT_FUNCTION: u32 = 0x0028_1056;
const LUT_DESCRIPTOR: u32 = 0x0028_3002;
const LUT_DATA: u32 = 0x0028_3006;
const VOI_LUT_SEQUENCE: u32 = 0x0028_3010;
const ICON_IMAGE_SEQUENCE: u32 = 0x0088_0200;
const PRESENTATION_LUT_SHAPE: u32 = 0x2050_0020;

fn create_ramp() -> DicomBuilder {
    DicomBuilder::monochrome(4, &[0, 100, 200, 400])
}

/// The first of its two windows has a decimal comma.
fn create_rescaled_windowed_ramp() -> DicomBuilder {
    create_ramp()
        .with_element(RESCALE_SLOPE, "DS", "2")
        .with_element(RESCALE_INTERCEPT, "DS", "-100")
        .with_element(WINDOW_CENTER, "DS", "200,5\\9")
        .with_element(WINDOW_WIDTH, "DS", "401\\9")
}

fn decode_dicom(dicom: &DicomBuilder) -> Image {
    decode_image(&dicom.encode_file(), Colour::Grey).unwrap()
}

#[track_caller]
fn assert_intensities(dicom: &DicomBuilder, expected: &[f32]) {
    let actual: Vec<_> =
        decode_dicom(dicom).pixels().iter().map(|&pixel| f32::from(pixel) / 65535.0).collect();
    assert_close(&actual, expected, 1e-4);
}

#[test]
fn default_voi_transform_spans_the_full_range() {
    assert_intensities(&create_ramp(), &[0.0, 0.25, 0.5, 1.0]);
}

#[test]
fn rescale_precedes_the_first_window() {
    assert_intensities(&create_rescaled_windowed_ramp(), &[0.0, 0.25, 0.75, 1.0]);
}

#[test]
fn monochrome1_is_inverted_once_after_the_window() {
    let dicom = create_rescaled_windowed_ramp().with_element(PHOTOMETRIC_INTERPRETATION, "CS", "MONOCHROME1");
    let expected = [1.0, 0.75, 0.25, 0.0];
    assert_intensities(&dicom, &expected);
    assert_intensities(&dicom.with_element(PRESENTATION_LUT_SHAPE, "CS", "INVERSE"), &expected);
}

#[test]
fn sigmoid_window_is_applied() {
    let dicom = create_ramp()
        .with_element(WINDOW_CENTER, "DS", "200")
        .with_element(WINDOW_WIDTH, "DS", "400")
        .with_element(VOI_LUT_FUNCTION, "CS", "SIGMOID");
    assert_intensities(&dicom, &[0.1192, 0.2689, 0.5, 0.8808]);
}

#[test]
fn voi_lut_overrides_the_window_and_clamps_its_input() {
    let table = DicomBuilder::default()
        .with_element(LUT_DESCRIPTOR, "US", encode_u16s(&[3, 99, 16]))
        .with_element(LUT_DATA, "OW", encode_u16s(&[10, 40, 100]));
    let dicom = create_ramp()
        .with_element(WINDOW_CENTER, "DS", "1")
        .with_element(WINDOW_WIDTH, "DS", "9")
        .with_sequence(VOI_LUT_SEQUENCE, &table);
    assert_intensities(&dicom, &[0.1, 0.4, 1.0, 1.0]);
}

#[test]
fn signed_samples_are_read_from_the_stored_bits_only() {
    // The low 12 bits are -100, 0 and 300.
    let dicom = DicomBuilder::monochrome(3, &[0x0f9c, 0xf000, 0x512c]);
    assert_intensities(&dicom.with_element(PIXEL_REPRESENTATION, "US", encode_u16s(&[1])), &[0.0, 0.25, 1.0]);
}

#[test]
fn implicit_vr_is_detected_despite_the_declared_transfer_syntax() {
    let file = [DicomBuilder::default().encode_file(), create_ramp().encode_data_set(false)].concat();
    assert_eq!(decode_image(&file, Colour::Grey).unwrap().pixels(), [0, 16384, 32768, 65535]);
}

#[test]
fn icon_pixel_data_is_ignored() {
    let dicom = create_ramp().with_sequence(ICON_IMAGE_SEQUENCE, &DicomBuilder::monochrome(1, &[7]));
    assert_eq!(decode_dicom(&dicom).pixels(), decode_dicom(&create_ramp()).pixels());
}

#[test]
fn age_is_read_from_patient_age() {
    for (text, expected) in [("018M", Some(1.5)), ("064y", Some(64.0)), ("000Y", Some(0.0)), ("old", None)] {
        let dicom = create_ramp().with_element(PATIENT_AGE, "AS", text);
        assert_eq!(decode_dicom(&dicom).metadata.age, expected, "{text}");
    }
}

#[test]
fn age_is_computed_from_the_study_and_birth_dates() {
    for (birth_date, expected_years) in [
        ("20180301", Some(6.0)),
        ("20180302", Some(5.0)),
        ("19000101", None),
        ("20240301", Some(0.0)),
        ("", None),
    ] {
        let dicom = create_ramp().with_element(STUDY_DATE, "DA", "20240301");
        let dicom = dicom.with_element(PATIENT_BIRTH_DATE, "DA", birth_date);
        assert_eq!(decode_dicom(&dicom).metadata.age.map(f64::floor), expected_years, "{birth_date}");
    }
}

#[test]
fn projection_is_read_from_view_position() {
    let dicom = create_ramp().with_element(VIEW_POSITION, "CS", "LL");
    assert_eq!(decode_dicom(&dicom).metadata, DicomMetadata { age: None, projection: Projection::Other });
}

#[test]
fn multi_frame_image_is_rejected() {
    let dicom = create_ramp().with_element(NUMBER_OF_FRAMES, "IS", "12");
    assert_eq!(get_decode_error(&dicom.encode_file()), Error::MultipleImages { count: 12 });
}

#[test]
fn structured_report_has_no_pixel_data() {
    let dicom = DicomBuilder::default().with_element(MODALITY, "CS", "SR");
    assert_eq!(get_decode_error(&dicom.encode_file()), Error::NoPixelData);
}

#[test]
fn unsupported_photometric_interpretation_is_named_in_the_error() {
    let dicom = create_ramp().with_element(PHOTOMETRIC_INTERPRETATION, "CS", "PALETTE COLOR");
    let message = get_decode_error(&dicom.encode_file()).to_string();
    assert!(message.contains("PALETTE COLOR"), "{message}");
}

#[test]
fn image_over_the_pixel_limit_is_rejected() {
    let side = encode_u16s(&[60_000]);
    let dicom = create_ramp().with_element(ROWS, "US", &side).with_element(COLUMNS, "US", &side);
    assert_eq!(get_decode_error(&dicom.encode_file()).code(), ErrorCode::ImageTooLarge);
}

#[test]
fn deeply_nested_sequences_are_rejected() {
    let dicom = (0..100).fold(DicomBuilder::default(), |item, _| {
        DicomBuilder::default().with_sequence(REFERENCED_IMAGE_SEQUENCE, &item)
    });
    let message = get_decode_error(&dicom.encode_file()).to_string();
    assert!(message.contains("nested"), "{message}");
}

#[test]
fn pixel_data_longer_than_the_declared_dimensions_is_rejected() {
    let dicom = create_ramp().with_element(COLUMNS, "US", encode_u16s(&[2]));
    assert_eq!(get_decode_error(&dicom.encode_file()).code(), ErrorCode::DamagedImage);
}

#[test]
fn pydicom_fixtures_decode_to_their_source_image() {
    let source = GrayImage::from_fn(24, 20, |x, y| Luma([(x * 6 + y * y / 4) as u8]));
    let expected = preprocess_file(&encode_png(source), &STANDARDISED_SPEC).unwrap();
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/../../e2e/pydicom/fixtures");
    let paths: Vec<_> = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(paths.len(), 13);
    for path in paths {
        println!("{}", path.display());
        let actual = preprocess_file(&std::fs::read(path).unwrap(), &STANDARDISED_SPEC).unwrap();
        assert_close(&actual, &expected, 0.02);
    }
}
