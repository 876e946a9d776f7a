//! Batches of square feature maps in channels-last (NHWC) order, sliding windows, and pooling.

pub(crate) const RGB_CHANNELS: usize = 3;

pub(crate) struct FeatureMaps {
    pub batch_size: usize,
    /// The height, which is also the width.
    pub side: usize,
    pub channels: usize,
    pub values: Vec<f32>,
}

/// A pixel of one image in a batch.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub image: usize,
    pub row: usize,
    pub column: usize,
}

/// A square sliding window, with `(size - 1) / 2` zeros of padding on each side.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub size: usize,
    pub stride: usize,
}

impl Position {
    /// The top-left corner of window `index`, where each image has `windows_per_side` rows and columns of windows.
    pub fn from_window_index(index: usize, windows_per_side: usize, stride: usize) -> Self {
        Self {
            image: index / windows_per_side.pow(2),
            row: index / windows_per_side % windows_per_side * stride,
            column: index % windows_per_side * stride,
        }
    }

    pub fn add_offset(self, rows: usize, columns: usize) -> Self {
        Self { row: self.row + rows, column: self.column + columns, ..self }
    }
}

impl Window {
    pub fn tap_count(self) -> usize {
        self.size.pow(2)
    }

    pub fn get_output_side(self, input_side: usize) -> usize {
        (input_side + 2 * self.get_padding() - self.size) / self.stride + 1
    }

    fn get_padding(self) -> usize {
        (self.size - 1) / 2
    }
}

impl FeatureMaps {
    /// Interleaves the three planes of each of one or more images.
    pub fn from_planar_images(images: &[&[f32]]) -> Self {
        let pixel_count = images[0].len() / RGB_CHANNELS;
        let values = images.iter().flat_map(|image| {
            (0..RGB_CHANNELS * pixel_count)
                .map(move |index| image[index % RGB_CHANNELS * pixel_count + index / RGB_CHANNELS])
        });
        Self {
            batch_size: images.len(),
            side: pixel_count.isqrt(),
            channels: RGB_CHANNELS,
            values: values.collect(),
        }
    }

    /// The channels at `position` in the maps padded by `padding`, or `None` if it is in the padding.
    pub fn get_pixel(&self, position: Position, padding: usize) -> Option<&[f32]> {
        Some(&self.values[self.get_pixel_offset(position, padding)?..][..self.channels])
    }

    /// The offset in `values` of [`Self::get_pixel`].
    pub fn get_pixel_offset(&self, position: Position, padding: usize) -> Option<usize> {
        let remove_padding = |index: usize| index.checked_sub(padding).filter(|&index| index < self.side);
        let row = position.image * self.side + remove_padding(position.row)?;
        Some((row * self.side + remove_padding(position.column)?) * self.channels)
    }

    /// Yields, row by row, the pixels that `window` covers for output pixel `index`. Padding is `None`.
    pub fn iter_window(
        &self,
        window: Window,
        output_side: usize,
        index: usize,
    ) -> impl Iterator<Item = Option<&[f32]>> {
        let corner = Position::from_window_index(index, output_side, window.stride);
        (0..window.size).flat_map(move |row| {
            (0..window.size)
                .map(move |column| self.get_pixel(corner.add_offset(row, column), window.get_padding()))
        })
    }

    pub fn apply_relu(mut self) -> Self {
        self.values.iter_mut().for_each(|value| *value = value.max(0.0));
        self
    }

    pub fn apply_relu_and_max_pool(&self, window: Window) -> Self {
        let side = window.get_output_side(self.side);
        let mut values = vec![0.0f32; self.batch_size * side * side * self.channels];
        for (index, maxima) in values.chunks_mut(self.channels).enumerate() {
            for pixel in self.iter_window(window, side, index).flatten() {
                maxima.iter_mut().zip(pixel).for_each(|(maximum, value)| *maximum = maximum.max(*value));
            }
        }
        Self { side, values, ..*self }
    }

    /// Global average pooling: returns the mean of each channel, for each image.
    pub fn compute_channel_means(&self) -> Vec<Vec<f32>> {
        let pixel_count = self.side.pow(2);
        let compute_mean = |image: &[f32], channel: usize| {
            image[channel..].iter().step_by(self.channels).sum::<f32>() / pixel_count as f32
        };
        let images = self.values.chunks(pixel_count * self.channels);
        images.map(|image| (0..self.channels).map(|channel| compute_mean(image, channel)).collect()).collect()
    }
}
