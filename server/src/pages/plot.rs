//! A small plot of one line, so that no colour has to tell two apart.

use maud::{Markup, html};

const SIZE: (f64, f64) = (360.0, 130.0);
/// Left, top, right and bottom of the area that holds the line.
const AREA: (f64, f64, f64, f64) = (72.0, 10.0, 352.0, 108.0);
const MAX_DOTS: usize = 100;

pub struct Point {
    pub x: f64,
    pub y: f64,
    pub label: String,
}

/// From zero up to `top`, or else to the highest point.
pub fn plot(
    title: &str,
    points: &[Point],
    (start, end): (f64, f64),
    top: Option<f64>,
    unit: fn(f64) -> String,
) -> Markup {
    let top = top.unwrap_or_else(|| points.iter().map(|point| point.y).fold(0.001, f64::max));
    let (left, high, right, low) = AREA;
    let x = |point: &Point| left + (right - left) * if end > start { (point.x - start) / (end - start) } else { 0.5 };
    let y = |value: f64| low - (low - high) * value / top;
    let line = Vec::from_iter(points.iter().map(|point| format!("{:.1},{:.1}", x(point), y(point.y)))).join(" ");
    let Some((first, last)) = points.first().zip(points.last()) else { return html! {} };
    let words = format!("{title}: {} at {}, and {} at {}", unit(first.y), first.label, unit(last.y), last.label);
    html! {
        figure.plot {
            figcaption { (title) " " span.quiet { "last " (unit(last.y)) } }
            svg viewBox=(format!("0 0 {} {}", SIZE.0, SIZE.1)) role="img" aria-label=(words) {
                @for value in [0.0, top / 2.0, top] {
                    line x1=(left) x2=(right) y1=(y(value)) y2=(y(value)) {}
                    text x=(left - 6.0) y=(y(value) + 4.0) text-anchor="end" { @if value > 0.0 { (unit(value)) } @else { "0" } }
                }
                @if x(last) - x(first) > 140.0 { text x=(format!("{:.0}", x(first))) y=(low + 18.0) { (first.label) } }
                text x=(format!("{:.0}", x(last).max(left + 70.0))) y=(low + 18.0) text-anchor="end" { (last.label) }
                polyline points=(line) {}
                @for point in points.iter().filter(|_| points.len() <= MAX_DOTS) {
                    circle cx=(format!("{:.1}", x(point))) cy=(format!("{:.1}", y(point.y))) r="2.5" { title { (point.label) ": " (unit(point.y)) } }
                }
            }
        }
    }
}
