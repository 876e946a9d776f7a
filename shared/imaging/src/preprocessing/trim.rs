//! Removes uniform borders: letterboxing, a viewer's frame or unexposed film.
//!
//! A line is a row or a column, and its depth is its distance from the side that is being trimmed. The dynamic
//! range is the image's maximum intensity minus its minimum.

use crate::region::Region;

/// A line is uniform if its intensity range is at most this fraction of the dynamic range.
const UNIFORMITY_TOLERANCE: f32 = 0.01;
/// JPEG ringing affects up to this many of a border's innermost lines.
const JPEG_BLOCK_SIZE: usize = 8;
/// A ringing line's mean absolute difference from the border is below this fraction of the dynamic range.
const RINGING_TOLERANCE: f32 = 0.03;
/// The content differs from the border by at least this multiple of a ringing line's difference.
const MIN_CONTENT_TO_RINGING_RATIO: f32 = 5.0;
/// Nothing is trimmed if the content would have fewer rows or columns than this.
const MIN_CONTENT_SIDE: usize = 16;

#[derive(Clone, Copy)]
enum Side {
    Left,
    Right,
    Top,
    Bottom,
}

/// Returns the part of `bounds` that is inside its uniform borders. `plane` is row-major, with `width` columns.
///
/// The passes over the four sides repeat until they converge, which removes nested borders too.
pub(super) fn find_content_region(plane: &[u16], width: usize, bounds: Region) -> Region {
    let get_row = |row: usize| plane[row * width..][bounds.columns.clone()].iter().copied();
    let dynamic_range = measure_intensity_range(bounds.rows.clone().flat_map(get_row));
    let mut region = bounds.clone();
    loop {
        let previous_width = region.columns.len();
        let previous_height = region.rows.len();
        for side in [Side::Left, Side::Right, Side::Top, Side::Bottom] {
            if trim_side(plane, width, &mut region, side, dynamic_range) < MIN_CONTENT_SIDE {
                return bounds;
            }
        }
        // Every pass reads all four sides, so stop once a pass removes at most 0.2% of each dimension.
        if previous_width - region.columns.len() <= previous_width / 500
            && previous_height - region.rows.len() <= previous_height / 500
        {
            return region;
        }
    }
}

/// Removes the border at `side` from `region`, and returns the number of lines that remain on that axis.
fn trim_side(plane: &[u16], width: usize, region: &mut Region, side: Side, dynamic_range: f32) -> usize {
    let trims_columns = matches!(side, Side::Left | Side::Right);
    let trims_end = matches!(side, Side::Right | Side::Bottom);
    let line_stride = if trims_columns { 1 } else { width };
    let pixel_stride = if trims_columns { width } else { 1 };
    let span = if trims_columns { region.rows.clone() } else { region.columns.clone() };
    let lines = if trims_columns { &mut region.columns } else { &mut region.rows };
    // The ends of a line may contain remnants of the adjacent borders.
    let margin = span.len() / 100;
    let get_line = |depth: usize| {
        let line_index = if trims_end { lines.end - 1 - depth } else { lines.start + depth };
        (span.start + margin..span.end - margin)
            .map(move |position| plane[line_index * line_stride + position * pixel_stride])
    };
    let border_depth = measure_border_depth(get_line, lines.len(), dynamic_range);
    if trims_end {
        lines.end -= border_depth;
    } else {
        lines.start += border_depth;
    }
    lines.len()
}

/// Counts the leading uniform lines, and the lines of JPEG ringing that follow them.
fn measure_border_depth<Line: Iterator<Item = u16>>(
    get_line: impl Fn(usize) -> Line,
    line_count: usize,
    dynamic_range: f32,
) -> usize {
    let uniform_count = (0..line_count)
        .take_while(|&depth| measure_intensity_range(get_line(depth)) <= UNIFORMITY_TOLERANCE * dynamic_range)
        .count();
    let content_depth = uniform_count + JPEG_BLOCK_SIZE;
    if uniform_count == 0 || content_depth >= line_count {
        return uniform_count;
    }
    let border_intensity = compute_mean(&mut get_line(uniform_count - 1).map(f32::from));
    let measure_difference =
        |depth| compute_mean(&mut get_line(depth).map(|pixel| (f32::from(pixel) - border_intensity).abs()));
    let threshold = (measure_difference(content_depth) / MIN_CONTENT_TO_RINGING_RATIO)
        .min(RINGING_TOLERANCE * dynamic_range);
    let ringing_count =
        (uniform_count..content_depth).take_while(|&depth| measure_difference(depth) < threshold).count();
    uniform_count + ringing_count
}

fn compute_mean(values: &mut dyn Iterator<Item = f32>) -> f32 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

fn measure_intensity_range(pixels: impl Iterator<Item = u16>) -> f32 {
    let (min, max) = pixels.fold((u16::MAX, 0), |(min, max), pixel| (min.min(pixel), max.max(pixel)));
    max.saturating_sub(min).into()
}
