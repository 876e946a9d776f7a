//! The geometry of tensors and of sliding windows.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A tensor's shape, in channel, row, column order. A flat vector has only channels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Shape {
    pub channels: usize,
    pub height: usize,
    pub width: usize,
}

impl Shape {
    /// A vector of `length` values.
    pub fn flat(length: usize) -> Self {
        Self { channels: length, height: 1, width: 1 }
    }

    /// The number of elements.
    pub fn element_count(self) -> usize {
        self.channels.saturating_mul(self.height).saturating_mul(self.width)
    }

    /// Channels, height and width.
    pub fn extents(self) -> [usize; 3] {
        [self.channels, self.height, self.width]
    }

    /// The channel, row and column of the element at `index`.
    pub fn coordinates(self, index: usize) -> [usize; 3] {
        let line = index / self.width;
        [line / self.height, line % self.height, index % self.width]
    }
}

impl From<&veilray_protocol::InputSpec> for Shape {
    fn from(spec: &veilray_protocol::InputSpec) -> Self {
        match spec.backbone {
            Some(_) => Self::flat(spec.get_input_length()),
            None => {
                Self { channels: spec.colour.get_channel_count(), height: spec.height, width: spec.width }
            }
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.extents() {
            [length, 1, 1] => write!(f, "{length}"),
            [channels, height, width] => write!(f, "{channels}x{height}x{width}"),
        }
    }
}

/// The geometry of a sliding window along one axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct WindowAxis {
    pub kernel: u16,
    pub stride: u16,
    pub dilation: u16,
    /// Zeros before and after the input.
    pub padding: [u16; 2],
}

impl WindowAxis {
    /// An undilated window with the same padding on both sides.
    pub fn new(kernel: u16, stride: u16, padding: u16) -> Self {
        Self { kernel, stride, dilation: 1, padding: [padding; 2] }
    }

    /// The number of window positions over an input of `length`, or `None` if the window does not fit.
    ///
    /// With `ceil_mode`, as in PyTorch, a last window may extend past the end if it starts before the trailing
    /// padding.
    pub(crate) fn output_length(self, length: usize, ceil_mode: bool) -> Option<usize> {
        let [before, after] = self.padding.map(usize::from);
        let [kernel, stride, dilation] = [self.kernel, self.stride, self.dilation].map(usize::from);
        if [kernel, stride, dilation].contains(&0) {
            return None;
        }
        let padded_length = length + before + after + if ceil_mode { stride - 1 } else { 0 };
        let last_index = padded_length.checked_sub((kernel - 1) * dilation + 1)? / stride;
        Some(if ceil_mode && last_index * stride >= length + before { last_index } else { last_index + 1 })
    }

    /// Yields the tap index and the input index of each tap of the window at `output_index` that is inside the input.
    pub(crate) fn taps(
        self,
        output_index: usize,
        length: usize,
    ) -> impl Iterator<Item = (usize, usize)> + Clone {
        (0..usize::from(self.kernel)).filter_map(move |tap| {
            let padded = output_index * usize::from(self.stride) + tap * usize::from(self.dilation);
            padded
                .checked_sub(self.padding[0].into())
                .filter(|&index| index < length)
                .map(|index| (tap, index))
        })
    }

    /// Counts the taps inside the input and, if `include_padding`, those in its padding.
    pub(crate) fn count_taps(self, output_index: usize, length: usize, include_padding: bool) -> usize {
        let [before, after] = self.padding.map(usize::from);
        match include_padding {
            true => Self { padding: [0; 2], ..self }.taps(output_index, before + length + after).count(),
            false => self.taps(output_index, length).count(),
        }
    }
}
