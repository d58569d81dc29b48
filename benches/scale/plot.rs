//! Line charts side by side, as one SVG document.

use crate::figure::number;

const WIDTH: f64 = 310.0;
const HEIGHT: f64 = 250.0;
/// The edges of the area inside a chart's axes.
const LEFT: f64 = 44.0;
const RIGHT: f64 = WIDTH - 26.0;
const TOP: f64 = 54.0;
const BOTTOM: f64 = HEIGHT - 44.0;

/// They stay apart for readers who cannot tell red from green.
const COLOURS: [&str; 2] = ["#0b62a4", "#c9660a"];

/// Both axes are linear and start at 0, so whatever grows in step with the cluster is a straight
/// line.
pub struct Chart {
    pub title: &'static str,
    pub across: &'static str,
    pub lines: Vec<(&'static str, Vec<(f64, f64)>)>,
}

pub fn draw(charts: &[Chart]) -> String {
    let width = WIDTH * number(charts.len());
    let mut parts = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{HEIGHT}" "#)
            + &format!(
                r#"viewBox="0 0 {width} {HEIGHT}" font-family="sans-serif" font-size="11">"#
            ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
    ];
    for (index, chart) in charts.iter().enumerate() {
        parts.push(format!(
            r#"<g transform="translate({})">"#,
            WIDTH * number(index)
        ));
        parts.extend(chart.draw());
        parts.push("</g>".to_owned());
    }
    parts.join("\n") + "\n</svg>\n"
}

impl Chart {
    fn draw(&self) -> Vec<String> {
        let points = || self.lines.iter().flat_map(|(_, points)| points);
        let (across, up) = (
            ticks(points().map(|point| point.0)),
            ticks(points().map(|point| point.1)),
        );
        let x = |value: f64| LEFT + (RIGHT - LEFT) * value / across.last().unwrap();
        let y = |value: f64| BOTTOM - (BOTTOM - TOP) * value / up.last().unwrap();

        let mut parts = vec![
            format!(
                r#"<text x="{LEFT}" y="20" font-size="13" font-weight="bold">{}</text>"#,
                self.title
            ),
            label(LEFT.midpoint(RIGHT), HEIGHT - 10.0, "middle", self.across),
        ];
        for &tick in &up {
            parts.push(format!(
                r#"<path d="M{LEFT} {:.1}H{RIGHT}" stroke="gainsboro"/>"#,
                y(tick)
            ));
            parts.push(label(LEFT - 6.0, y(tick) + 4.0, "end", &tick.to_string()));
        }
        parts.extend(
            across
                .iter()
                .map(|&tick| label(x(tick), BOTTOM + 16.0, "middle", &tick.to_string())),
        );
        for (index, ((name, points), colour)) in self.lines.iter().zip(COLOURS).enumerate() {
            let places: Vec<_> = points
                .iter()
                .map(|point| format!("{:.1} {:.1}", x(point.0), y(point.1)))
                .collect();
            let stroke = format!(r#"fill="none" stroke="{colour}" stroke-linecap="round""#);
            parts.push(format!(
                r#"<path d="M{}" {stroke} stroke-width="1.5"/>"#,
                places.join("L")
            ));
            parts.push(format!(
                r#"<path d="M{}h0" {stroke} stroke-width="5"/>"#,
                places.join("h0M")
            ));
            parts.push(format!(
                r#"<text x="{}" y="40" fill="{colour}">● {name}</text>"#,
                LEFT + 120.0 * number(index)
            ));
        }
        parts
    }
}

fn label(x: f64, y: f64, anchor: &str, text: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" fill="dimgray">{text}</text>"#)
}

/// At most six round numbers, from 0 to the first that no value exceeds.
fn ticks(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let most = values.fold(1.0, f64::max);
    let mut steps = (0..).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10_f64.powi(power)));
    let step = steps.find(|step| step * 5.0 >= most).unwrap();
    (0..6)
        .map(|index| step * f64::from(index))
        .take_while(|tick| tick - step < most)
        .collect()
}
