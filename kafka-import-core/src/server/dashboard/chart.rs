//! Draws series over time as SVG.

use std::error::Error;
use std::time::Duration;

use plotters::prelude::*;

use super::html::{Html, html};

/// These match `.s0` to `.s5` in the style sheet, and stand out on both light and dark.
const COLOURS: [RGBColor; 6] = [
    RGBColor(59, 130, 246),
    RGBColor(16, 185, 129),
    RGBColor(239, 68, 68),
    RGBColor(245, 158, 11),
    RGBColor(168, 85, 247),
    RGBColor(236, 72, 153),
];

pub(super) struct Series {
    pub label: String,
    pub colour: usize,
    /// Minutes from now, which are negative, and the value then.
    pub points: Vec<(f64, f64)>,
}

pub(super) struct Chart {
    pub title: &'static str,
    /// The present value, in words.
    pub figure: String,
    pub series: Vec<Series>,
    /// The axis reaches at least this high.
    pub floor: f64,
    pub format: fn(f64) -> String,
}

impl Chart {
    pub(super) fn html(&self, span: Duration) -> Html {
        let key =
            |series: &Series| html!(r#"<li class="s{}">{}</li>"#, series.colour, series.label);
        html!(
            r#"<figure><figcaption><span>{}</span><b>{}</b></figcaption>{}<ul class="legend">{}</ul></figure>"#,
            self.title,
            self.figure,
            self.svg(span).map_or_else(|error| html!("<p>{}</p>", error), Html),
            self.series.iter().map(key).collect::<Html>(),
        )
    }

    /// Holds no text but numbers.
    fn svg(&self, span: Duration) -> Result<String, Box<dyn Error>> {
        let values = self.series.iter().flat_map(|series| &series.points).map(|(_, value)| *value);
        let top = values.fold(self.floor, f64::max) * 1.1;
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, (300, 132)).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin_top(6)
            .margin_right(14)
            .x_label_area_size(20)
            .y_label_area_size(44)
            .build_cartesian_2d(-span.as_secs_f64() / 60.0..0.0, 0.0..top)?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .set_all_tick_mark_size(3)
            .axis_style(TRANSPARENT)
            .bold_line_style(RGBColor(128, 140, 160).mix(0.25))
            .x_labels(6)
            .y_labels(4)
            .x_label_formatter(&|x| if *x > -0.01 { "now".into() } else { format!("{x:.0}m") })
            .y_label_formatter(&|y| (self.format)(*y))
            .draw()?;
        for series in &self.series {
            let (colour, points) = (COLOURS[series.colour], series.points.iter().copied());
            chart.draw_series(
                AreaSeries::new(points, 0.0, colour.mix(0.1)).border_style(colour.stroke_width(2)),
            )?;
        }
        area.present()?;
        drop(chart);
        drop(area);
        Ok(svg)
    }
}
