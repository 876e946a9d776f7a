//! The representation that every format decodes to: one or three planes of 16-bit intensities.

use image::DynamicImage;
use veilray_protocol::Colour;

use crate::lru_cache::LruCache;
use crate::metadata::DicomMetadata;
use crate::region::Region;

/// The weights of red, green and blue in one output plane, as fractions of 2^16.
type ChannelWeights = [u32; 3];

/// Rec. 601 luma, as in JPEG and Pillow.
const GREY_WEIGHTS: [ChannelWeights; 1] = [[19595, 38470, 7471]];
const RGB_WEIGHTS: [ChannelWeights; 3] = [[1 << 16, 0, 0], [0, 1 << 16, 0], [0, 0, 1 << 16]];
const MAX_INTENSITY: u32 = u16::MAX as u32;
/// Medical software often stores 8, 10 or 12 bits in a 16-bit file without scaling them.
const UNSCALED_WHITE_LEVELS: [u16; 3] = [255, 1023, 4095];

/// A decoded image at full resolution.
pub struct Image {
    width: usize,
    height: usize,
    pixels: Vec<u16>,
    /// The default value, unless the file was DICOM.
    pub metadata: DicomMetadata,
    // The preview, the validator and the query repeat the same operations, each of which reads the whole image.
    pub(crate) trim_cache: LruCache<Region, Region>,
    pub(crate) resize_cache: LruCache<ResizeKey, Vec<u16>>,
}

/// A source region, and the output dimensions before rotation.
#[derive(PartialEq)]
pub(crate) struct ResizeKey {
    pub region: Region,
    pub width: usize,
    pub height: usize,
}

impl Image {
    /// Converts `image` to the planes that `colour` requires. Alpha is composited over black, like unexposed film.
    pub fn new(image: &DynamicImage, colour: Colour) -> Self {
        let plane_weights: &[_] = match colour {
            Colour::Grey => &GREY_WEIGHTS,
            Colour::Rgb => &RGB_WEIGHTS,
        };
        let channel_count = image.color().channel_count();
        let pixels = if let Some(buffer) = image.as_flat_samples_u16() {
            let alpha_count = usize::from(image.color().has_alpha());
            let max_sample = buffer
                .samples
                .chunks_exact(channel_count.into())
                .flat_map(|pixel| &pixel[..pixel.len() - alpha_count])
                .fold(0, |max, &sample| sample.max(max));
            let white_level =
                UNSCALED_WHITE_LEVELS.into_iter().find(|&level| max_sample <= level).unwrap_or(u16::MAX);
            let gain = MAX_INTENSITY as f32 / f32::from(white_level);
            let scale_sample = |sample| (f32::from(sample) * gain) as u32;
            convert_to_planes(buffer.samples, channel_count, plane_weights, scale_sample)
        } else if let Some(buffer) = image.as_flat_samples_f32() {
            let white_level = buffer.samples.iter().fold(1.0, |max: f32, &sample| max.max(sample));
            let scale_sample = |sample| (sample / white_level * MAX_INTENSITY as f32) as u32;
            convert_to_planes(buffer.samples, channel_count, plane_weights, scale_sample)
        } else {
            convert_to_planes(image.as_bytes(), channel_count, plane_weights, |sample| {
                u32::from(sample) * 257
            })
        };
        Self::from_parts(image.width() as usize, image.height() as usize, pixels, DicomMetadata::default())
    }

    /// Wraps `pixels`, laid out as in [`Self::pixels`]. Returns `None` unless they are one or three non-empty planes.
    pub fn from_planes(
        width: usize,
        height: usize,
        pixels: Vec<u16>,
        metadata: DicomMetadata,
    ) -> Option<Self> {
        let plane_length = width.checked_mul(height).filter(|&length| length > 0)?;
        let is_complete = pixels.len() == plane_length || Some(pixels.len()) == plane_length.checked_mul(3);
        is_complete.then(|| Self::from_parts(width, height, pixels, metadata))
    }

    fn from_parts(width: usize, height: usize, pixels: Vec<u16>, metadata: DicomMetadata) -> Self {
        Self {
            width,
            height,
            pixels,
            metadata,
            trim_cache: LruCache::default(),
            resize_cache: LruCache::default(),
        }
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.height
    }

    /// The intensities in channel, row, column order. White is 65,535.
    pub fn pixels(&self) -> &[u16] {
        &self.pixels
    }
}

/// Converts interleaved `samples` to one plane for each of `plane_weights`. `scale_sample` maps white to 65,535.
fn convert_to_planes<T: Copy>(
    samples: &[T],
    channel_count: u8,
    plane_weights: &[ChannelWeights],
    scale_sample: impl Fn(T) -> u32,
) -> Vec<u16> {
    let mut planes = Vec::with_capacity(samples.len() / usize::from(channel_count) * plane_weights.len());
    let apply_alpha =
        |intensity: u32, alpha| intensity * scale_sample(alpha).min(MAX_INTENSITY) / MAX_INTENSITY;
    for weights in plane_weights {
        let mix_channels = |r, g, b| {
            let sum =
                scale_sample(r) * weights[0] + scale_sample(g) * weights[1] + scale_sample(b) * weights[2];
            (sum + (1 << 15)) >> 16
        };
        match channel_count {
            1 => append_plane(&mut planes, samples, |[grey]| scale_sample(grey)),
            2 => append_plane(&mut planes, samples, |[grey, alpha]| apply_alpha(scale_sample(grey), alpha)),
            3 => append_plane(&mut planes, samples, |[r, g, b]| mix_channels(r, g, b)),
            _ => append_plane(&mut planes, samples, |[r, g, b, alpha]| {
                apply_alpha(mix_channels(r, g, b), alpha)
            }),
        }
    }
    planes
}

fn append_plane<T: Copy, const CHANNEL_COUNT: usize>(
    planes: &mut Vec<u16>,
    samples: &[T],
    convert_pixel: impl Fn([T; CHANNEL_COUNT]) -> u32,
) {
    planes.extend(samples.as_chunks().0.iter().map(|&pixel| convert_pixel(pixel) as u16));
}
