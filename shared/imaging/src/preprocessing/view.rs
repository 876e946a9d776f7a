//! A lazily cropped and rotated view of an image.

use std::ops::Range;

use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::pixels::U16;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use veilray_protocol::InputSpec;

use super::normalise::normalise_pixels;
use super::trim::find_content_region;
use crate::error::Error;
use crate::planar_image::{Image, ResizeKey};
use crate::region::Region;
use crate::transform::{ImageTransform, Orientation};

/// The fixed width and height at which an image is tested for being blank.
const BLANK_TEST_SIDE: usize = 64;

/// An [`Image`] under an [`ImageTransform`].
#[derive(Clone)]
pub struct ImageView<'a> {
    image: &'a Image,
    region: Region,
    orientation: Orientation,
}

impl Image {
    /// Applies `transform` without copying pixels. Any crop leaves at least one pixel.
    pub fn view(&self, transform: ImageTransform) -> ImageView<'_> {
        let ImageTransform { orientation, mut crop } = transform;
        // `crop` refers to the rotated image, and a region to the unrotated one.
        crop.rotate_left(usize::from(orientation.quarter_turns % 4));
        let [top, right, bottom, left] = crop;
        let region = Region {
            columns: crop_axis(self.width(), left, right),
            rows: crop_axis(self.height(), top, bottom),
        };
        ImageView { image: self, region, orientation }
    }

    /// Trims, resizes and normalises the whole image as `spec` requires. Does not validate its content.
    pub fn preprocess(&self, spec: &InputSpec) -> Result<Vec<f32>, Error> {
        self.view(ImageTransform::default()).trim_borders(spec).to_model_input(spec)
    }
}

impl ImageView<'_> {
    /// The number of columns after cropping and rotation.
    pub fn width(&self) -> usize {
        if self.orientation.swaps_axes() { self.region.rows.len() } else { self.region.columns.len() }
    }

    /// The number of rows after cropping and rotation.
    pub fn height(&self) -> usize {
        if self.orientation.swaps_axes() { self.region.columns.len() } else { self.region.rows.len() }
    }

    /// Removes uniform borders if `spec.trim_borders` is set. They are detected in the first plane.
    pub fn trim_borders(self, spec: &InputSpec) -> Self {
        if !spec.trim_borders {
            return self;
        }
        let image = self.image;
        let region = image.trim_cache.get_or_insert_with(self.region.clone(), || {
            let first_plane = &image.pixels()[..image.width() * image.height()];
            find_content_region(first_plane, image.width(), self.region.clone())
        });
        Self { region, ..self }
    }

    /// Resizes and normalises the view as `spec` requires. The result is in channel, row, column order.
    pub fn to_model_input(&self, spec: &InputSpec) -> Result<Vec<f32>, Error> {
        let resize_and_normalise =
            |height, width| normalise_pixels(self.resize(height, width), &spec.normalisation);
        // The server chooses the input size, so a rejection must not reveal that the image is uniform at that size.
        resize_and_normalise(spec.height, spec.width).or_else(|_| {
            resize_and_normalise(BLANK_TEST_SIDE, BLANK_TEST_SIDE)
                .map(|_| vec![0.0; spec.get_pixel_value_count()])
        })
    }

    /// Resamples the view with an antialiased bilinear filter, to planes of intensities in [0, 1].
    pub fn resize(&self, height: usize, width: usize) -> Vec<f32> {
        // Rotation comes last, where it has the fewest pixels to move.
        let unrotated_width = if self.orientation.swaps_axes() { height } else { width };
        let unrotated_height = if self.orientation.swaps_axes() { width } else { height };
        let key = ResizeKey { region: self.region.clone(), width: unrotated_width, height: unrotated_height };
        let pixels = self.image.resize_cache.get_or_insert_with(key, || {
            let planes = self.image.pixels().chunks_exact(self.image.width() * self.image.height());
            planes.flat_map(|plane| self.resize_plane(plane, unrotated_height, unrotated_width)).collect()
        });
        let intensities: Vec<_> =
            pixels.into_iter().map(|pixel| f32::from(pixel) / f32::from(u16::MAX)).collect();
        intensities
            .chunks_exact(width * height)
            .flat_map(|plane| self.orientation.apply(plane, unrotated_width))
            .collect()
    }

    fn resize_plane(&self, plane: &[u16], height: usize, width: usize) -> Vec<u16> {
        let Region { columns, rows } = &self.region;
        let source = TypedImageRef::<U16>::new(
            self.image.width() as u32,
            self.image.height() as u32,
            bytemuck::cast_slice(plane),
        )
        .expect("the plane is complete");
        let cropped = TypedCroppedImage::from_ref(
            &source,
            columns.start as u32,
            rows.start as u32,
            columns.len() as u32,
            rows.len() as u32,
        )
        .expect("the region is in bounds");
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear));
        let mut resized = TypedImage::<U16>::new(width as u32, height as u32);
        Resizer::new().resize_typed(&cropped, &mut resized, &options).expect("no crop box is set");
        bytemuck::cast_slice::<_, u16>(resized.pixels()).to_vec()
    }
}

/// Returns the non-empty range that remains of `0..length` when a fraction is removed from each end.
fn crop_axis(length: usize, start_fraction: f32, end_fraction: f32) -> Range<usize> {
    let to_pixels = |fraction: f32| (fraction * length as f32).round() as usize;
    let start = to_pixels(start_fraction).min(length - 1);
    start..length.saturating_sub(to_pixels(end_fraction)).max(start + 1)
}
