//! Resizing, rotation, cropping, border trimming and normalisation.

mod common;

use common::*;
use image::{GrayImage, ImageFormat, Luma};
use proptest::prelude::*;
use veilray_imaging::{Error, Image, ImageTransform, Orientation, decode_image};
use veilray_protocol::{Colour, InputSpec};

const TRIMMING_SPEC: InputSpec = InputSpec { trim_borders: true, ..STANDARDISED_SPEC };

fn encode_gradient_with_nested_borders() -> Vec<u8> {
    encode_png(add_border(&add_border(&create_gradient().to_luma8(), 30, 0), 14, 255))
}

#[test]
fn downsampling_uses_a_triangle_filter() {
    let file = encode_png(GrayImage::from_raw(4, 1, vec![0, 70, 140, 70]).unwrap());
    let actual = preprocess_file(&file, &create_unnormalised_spec(1, 2, Colour::Grey)).unwrap();
    // The weights are [3, 3, 1, 0] / 7 and [0, 1, 3, 3] / 7.
    assert_close(&actual, &[50.0 / 255.0, 100.0 / 255.0], 1e-4);
}

#[test]
fn uniform_image_is_rejected_as_blank() {
    for intensity in [0, 255] {
        let file = encode_png(GrayImage::from_pixel(50, 50, Luma([intensity])));
        assert_eq!(preprocess_file(&file, &STANDARDISED_SPEC), Err(Error::BlankImage));
    }
}

#[test]
fn blank_rejection_does_not_depend_on_the_input_size() {
    let one_pixel_spec = InputSpec { height: 1, width: 1, ..STANDARDISED_SPEC };
    assert_eq!(preprocess_file(&encode_png(create_gradient()), &one_pixel_spec), Ok(vec![0.0]));
}

#[test]
fn nested_borders_are_trimmed() {
    let expected = preprocess_file(&encode_png(create_gradient()), &STANDARDISED_SPEC).unwrap();
    assert_eq!(preprocess_file(&encode_gradient_with_nested_borders(), &TRIMMING_SPEC).unwrap(), expected);
}

#[test]
fn borders_remain_if_the_spec_disables_trimming() {
    let borderless = preprocess_file(&encode_png(create_gradient()), &STANDARDISED_SPEC).unwrap();
    assert_ne!(
        preprocess_file(&encode_gradient_with_nested_borders(), &STANDARDISED_SPEC).unwrap(),
        borderless
    );
}

#[test]
fn border_with_jpeg_ringing_is_trimmed() {
    let bordered = add_border(&create_gradient().brighten(-20).to_luma8(), 37, 255);
    let image = decode_image(&encode_image(bordered, ImageFormat::Jpeg), Colour::Grey).unwrap();
    let view = image.view(ImageTransform::default()).trim_borders(&TRIMMING_SPEC);
    assert!((112..=120).contains(&view.width()), "the width is {}", view.width());
    assert!((84..=90).contains(&view.height()), "the height is {}", view.height());
}

proptest! {
    #![proptest_config(create_proptest_config(256))]

    #[test]
    fn view_matches_the_image_crates_crop_and_rotation(
        quarter_turns in 0..4u8,
        invert: bool,
        [top, right, bottom, left] in [0..40u32, 0..40, 0..40, 0..40],
    ) {
        let mut reference = create_gradient().crop_imm(left, top, 120 - left - right, 90 - top - bottom);
        for _ in 0..quarter_turns {
            reference = reference.rotate90();
        }
        if invert {
            reference.invert();
        }
        let expected = Image::new(&reference, Colour::Grey).view(ImageTransform::default()).resize(7, 9);

        let crop = [top as f32 / 90.0, right as f32 / 120.0, bottom as f32 / 90.0, left as f32 / 120.0];
        let transform =
            ImageTransform { crop, ..ImageTransform::default() }.then(Orientation { quarter_turns, invert });
        let actual = Image::new(&create_gradient(), Colour::Grey).view(transform).resize(7, 9);
        assert_close(&actual, &expected, 1e-4);
    }

    #[test]
    fn any_crop_leaves_a_non_empty_view(crop: [f32; 4], quarter_turns: u8) {
        let image = Image::new(&create_gradient(), Colour::Grey);
        let transform = ImageTransform { crop, orientation: Orientation { quarter_turns, invert: false } };
        prop_assert_eq!(image.view(transform).trim_borders(&TRIMMING_SPEC).resize(3, 2).len(), 6);
    }
}
