//! A frame of stored values, before any display transform.

use crate::error::Error;

pub(super) struct Frame {
    pub width: usize,
    pub height: usize,
    pub channel_count: usize,
    /// BitsAllocated / 8.
    pub bytes_per_sample: usize,
    /// The number of significant low bits in each sample. The higher bits are arbitrary.
    pub bits_stored: u32,
    /// Whether three channels are YCbCr, and not RGB.
    pub is_ycbcr: bool,
    /// In row, column, channel order.
    pub samples: Vec<u16>,
}

impl Frame {
    pub fn expected_sample_count(&self) -> usize {
        self.width * self.height * self.channel_count
    }

    /// Checks a codestream's `width` and `height` against those that the data set declares.
    pub fn check_decoded_dimensions(&self, width: usize, height: usize) -> Result<(), Error> {
        if width == self.width && height == self.height { Ok(()) } else { Err(self.create_size_error()) }
    }

    /// Stores a codec's output, whose rows have `width` pixels.
    pub fn set_samples(&mut self, width: usize, samples: Vec<u16>) -> Result<(), Error> {
        self.samples = samples;
        self.check_decoded_dimensions(width, self.height)
    }

    pub fn create_size_error(&self) -> Error {
        Error::corrupt(format!("its pixels do not fit its size of {}x{}", self.width, self.height))
    }
}
