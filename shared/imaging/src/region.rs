//! A rectangle of pixels.

use std::ops::Range;

/// A non-empty rectangle, in the coordinates of the unrotated image.
#[derive(Clone, PartialEq)]
pub(crate) struct Region {
    pub columns: Range<usize>,
    pub rows: Range<usize>,
}
