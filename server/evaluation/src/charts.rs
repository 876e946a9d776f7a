//! Renders line charts as SVG.

use std::error::Error;
use std::ops::Range;

use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;

/// About a chart's width in pixels. More points would only enlarge the file.
const MAX_POINT_COUNT: usize = 400;

/// One axis of a chart.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct Axis<'a> {
    pub title: &'a str,
    pub range: Range<f64>,
}

/// One line of a chart.
#[derive(Debug, Clone)]
pub struct Series {
    /// Its entry in the legend.
    pub name: String,
    /// Its (x, y) coordinates.
    pub points: Vec<(f64, f64)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// Small, with no legend.
    Inline,
    Standalone,
}

/// Renders an SVG document with a legend. A series that starts at a positive x has a marker on each point.
pub fn render_svg(x_axis: &Axis, y_axis: &Axis, series: &[Series]) -> String {
    draw_chart(x_axis, y_axis, series, Layout::Standalone).expect("drawing to a string cannot fail")
}

/// Renders an HTML `figure`: an inline SVG, with its caption and legend in HTML.
pub(crate) fn render_html_figure(title: &str, x_axis: &Axis, y_axis: &Axis, series: &[Series]) -> Markup {
    let svg = draw_chart(x_axis, y_axis, series, Layout::Inline).expect("drawing to a string cannot fail");
    html! {
        figure {
            figcaption { (title) }
            (PreEscaped(svg))
            ul.legend {
                @for (index, Series { name, .. }) in series.iter().enumerate() {
                    @let RGBColor(red, green, blue) = get_series_colour(index);
                    li { span style={ "background: rgb(" (red) "," (green) "," (blue) ")" } {} (name) }
                }
            }
        }
    }
}

/// Successive hues are a golden angle apart. All are dark enough for a white background.
fn get_series_colour(index: usize) -> RGBColor {
    let (red, green, blue) =
        HSLColor((0.55 + 0.382 * index as f64).fract(), 0.7, 0.33 + 0.06 * (index % 3) as f64).rgb();
    RGBColor(red, green, blue)
}

fn draw_chart(
    x_axis: &Axis,
    y_axis: &Axis,
    series: &[Series],
    layout: Layout,
) -> Result<String, Box<dyn Error>> {
    let is_standalone = layout == Layout::Standalone;
    let size = if is_standalone { (640, 480) } else { (420, 360) };
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .margin(14)
        .x_label_area_size(40)
        .y_label_area_size(50)
        .build_cartesian_2d(x_axis.range.clone(), y_axis.range.clone())?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .x_labels(6)
        .y_labels(6)
        .label_style(("sans-serif", 15))
        .x_desc(x_axis.title)
        .y_desc(y_axis.title)
        .draw()?;
    for (index, Series { name, points }) in series.iter().enumerate() {
        let stride = points.len().div_ceil(MAX_POINT_COUNT).max(1);
        let sampled_points = points.iter().step_by(stride).chain(points.last()).copied();
        let style = get_series_colour(index).stroke_width(2);
        let has_markers = is_standalone && points.first().is_some_and(|(x, _)| *x > 0.0);
        chart
            .draw_series(LineSeries::new(sampled_points, style).point_size(if has_markers { 4 } else { 0 }))?
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    if is_standalone {
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::LowerRight)
            .background_style(WHITE)
            .label_font(("sans-serif", 16))
            .draw()?;
    }
    area.present()?;
    // Both borrow `svg`.
    drop(chart);
    drop(area);
    Ok(svg)
}
