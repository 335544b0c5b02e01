//! The timed rows as dots on a logarithmic axis.

use super::row::{Rival, Row, Unit};

const WIDTH: f64 = 980.0;
const AXIS_LEFT: f64 = 460.0;
const AXIS_RIGHT: f64 = 950.0;
const TOP: f64 = 64.0;
const LINE: f64 = 24.0;

/// Shapes differ as well as colours, for print and for colour-blind readers.
fn mark(whose: Option<Rival>, x: f64, y: f64) -> String {
    let shape = match whose {
        None => r##"<circle r="5" fill="#0072b2"/>"##,
        Some(Rival::Peer) => r##"<path d="M0-7 7 0 0 7-7 0z" fill="#d55e00"/>"##,
        Some(Rival::Baseline) => r##"<path d="M0-9V9" stroke="#444" stroke-width="2"/>"##,
    };
    format!(r#"<g transform="translate({x:.1} {y})">{shape}</g>"#)
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x:.1}" y="{y}" dy="4" text-anchor="{anchor}">{words}</text>"#)
}

fn rule(path: String) -> String {
    format!(r##"<path d="{path}" stroke="#e2e2e2"/>"##)
}

/// Ours last, so that it is drawn on top. Of several baselines, only the first.
fn dots(row: &Row) -> Vec<(Option<Rival>, f64)> {
    let rivals = row.checks.iter().flat_map(|check| &check.rival);
    let mut dots: Vec<_> = rivals.map(|(rival, _, figure)| (Some(*rival), figure.value)).collect();
    dots.dedup_by_key(|(whose, _)| *whose);
    dots.push((None, row.ours.value));
    dots
}

pub fn svg(rows: &[&Row]) -> String {
    let rows: Vec<_> = rows.iter().filter(|row| row.unit == Unit::Milliseconds).collect();
    let powers = || rows.iter().flat_map(|row| dots(row)).map(|(_, figure)| figure.log10());
    let (lowest, highest) = (powers().fold(0.0, f64::min).floor(), powers().fold(1.0, f64::max).ceil());
    let x = |power: f64| AXIS_LEFT + (power - lowest) / (highest - lowest) * (AXIS_RIGHT - AXIS_LEFT);
    let bottom = TOP + LINE * rows.len() as f64;

    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom}" font-family="sans-serif" font-size="12">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        text(AXIS_LEFT - 14.0, 16.0, "end", "Time taken; further left is faster"),
    ];
    let legend = [
        (None, "machineid"),
        (Some(Rival::Peer), "CosId or Hadoop"),
        (Some(Rival::Baseline), "floor or baseline"),
    ];
    for (left, (whose, name)) in [10.0, 120.0, 270.0].map(|offset| AXIS_LEFT + offset).into_iter().zip(legend)
    {
        parts.extend([mark(whose, left, 16.0), text(left + 12.0, 16.0, "start", name)]);
    }
    for power in lowest as i32..=highest as i32 {
        let (number, unit) =
            if power < 3 { (10_f64.powi(power), "ms") } else { (10_f64.powi(power - 3), "s") };
        let left = x(power.into());
        parts.push(rule(format!("M{left:.1} {}V{}", TOP - LINE / 2.0, bottom - LINE / 2.0)));
        parts.push(text(left, TOP - LINE, "middle", &format!("{number} {unit}")));
    }
    for (index, row) in rows.iter().enumerate() {
        let y = TOP + LINE * index as f64;
        parts.push(rule(format!("M{AXIS_LEFT} {y}H{AXIS_RIGHT}")));
        parts.push(text(AXIS_LEFT - 14.0, y, "end", &row.work));
        parts.extend(dots(row).into_iter().map(|(whose, figure)| mark(whose, x(figure.log10()), y)));
    }
    parts.join("\n") + "\n</svg>\n"
}
