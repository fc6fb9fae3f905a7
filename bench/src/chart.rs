//! The main figures as bars, in SVG.

use crate::figures::rounded;

const LABEL_WIDTH: f64 = 190.0;
const LONGEST_BAR: f64 = 400.0;
const ROW: usize = 26;

pub struct Panel {
    pub title: &'static str,
    pub bars: Vec<(String, f64)>,
}

pub fn svg(panels: &[Panel]) -> String {
    let (mut shapes, mut y) = (String::new(), 0);
    for Panel { title, bars } in panels {
        y += ROW + 8;
        shapes += &format!("<text x='16' y='{y}' font-weight='bold'>{title}</text>\n");
        let longest = bars
            .iter()
            .map(|(_, figure)| *figure)
            .fold(f64::MIN_POSITIVE, f64::max);
        for (label, figure) in bars {
            y += ROW;
            let is_peer = label.contains("nginx") || label.contains("directly");
            let colour = if is_peer { "#9aa4af" } else { "#2f6fde" };
            let width = (figure / longest * LONGEST_BAR).round();
            shapes += &format!(
                "<text x='{}' y='{y}' text-anchor='end'>{label}</text>\
                 <rect x='{LABEL_WIDTH}' y='{}' width='{width}' height='18' fill='{colour}'/>\
                 <text x='{}' y='{y}'>{}</text>\n",
                LABEL_WIDTH - 10.0,
                y - 14,
                LABEL_WIDTH + width + 8.0,
                rounded(*figure),
            );
        }
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='660' height='{}' font-family='sans-serif' \
         font-size='13' fill='#1f2328'>\n<rect width='100%' height='100%' fill='#fff'/>\n{shapes}</svg>\n",
        y + ROW,
    )
}
