//! The check of a header's dimensions, which every decoder makes before it allocates pixels.

use crate::error::Error;
use crate::limits::MAX_PIXEL_COUNT;

/// Returns an error unless `width * height` is between 1 and [`MAX_PIXEL_COUNT`].
pub fn check_dimensions(width: u32, height: u32) -> Result<(), Error> {
    match u64::from(width) * u64::from(height) {
        0 => Err(Error::corrupt("it has no size")),
        1..=MAX_PIXEL_COUNT => Ok(()),
        _ => Err(Error::TooManyPixels { width, height }),
    }
}
