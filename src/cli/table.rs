//! Aligned columns, as `kubectl get` prints them.

use std::fmt;

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::output::BOLD;
use crate::analysis::text::escape_invisible;

/// Spaces between two columns.
const GAP: usize = 3;

pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn styled(text: impl fmt::Display, style: Style) -> Self {
        Self {
            text: escape_invisible(text),
            style,
        }
    }
}

/// A cell with no style.
pub fn cell(text: impl fmt::Display) -> Cell {
    Cell::styled(text, Style::new())
}

pub struct Table {
    rows: Vec<Vec<Cell>>,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        Self {
            rows: vec![
                headings
                    .iter()
                    .map(|heading| Cell::styled(heading, BOLD))
                    .collect(),
            ],
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().collect());
    }

    pub fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |cell: &Cell| cell.text.width();
        let widest = |column| {
            self.rows
                .iter()
                .filter_map(|row| row.get(column))
                .map(width)
                .max()
        };
        let widths: Vec<usize> = (0..).map_while(widest).collect();
        for row in &self.rows {
            // Padding is owed until more text follows, so that no line ends in spaces.
            let mut owed = 0;
            for (cell @ Cell { text, style }, column) in row.iter().zip(&widths) {
                if !text.is_empty() {
                    write!(f, "{:owed$}{style}{text}{style:#}", "")?;
                    owed = 0;
                }
                owed += column - width(cell) + GAP;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_align_by_display_width() {
        let mut table = Table { rows: Vec::new() };
        for name in ["東京", "e\u{301}", "abc"] {
            table.row([cell(name), cell("x")]);
        }
        assert_eq!(table.to_string(), "東京   x\ne\u{301}      x\nabc    x\n");
    }
}
