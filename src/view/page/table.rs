//! A table of text: aligned for a terminal by `Display`, and shown in a page by `parts.table`.

use std::fmt;

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::sanitize::one_line;

#[derive(Debug, Clone, Serialize)]
pub struct Table {
    columns: Vec<Column>,
    rows: Vec<Vec<String>>,
}

#[derive(Debug, Clone, Serialize)]
struct Column {
    title: String,
    numeric: bool,
}

impl Table {
    pub fn new<'a>(titles: impl IntoIterator<Item = &'a str>) -> Self {
        let column = |title| Column {
            title: one_line(title),
            numeric: false,
        };
        Self {
            columns: titles.into_iter().map(column).collect(),
            rows: Vec::new(),
        }
    }

    /// Aligns this column and those after it to the right.
    pub fn numbers_from(mut self, first: usize) -> Self {
        for column in self.columns.iter_mut().skip(first) {
            column.numeric = true;
        }
        self
    }

    /// Each cell becomes one line without control characters. Missing cells are empty.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        let mut row: Vec<String> = cells.into_iter().map(|cell| one_line(&cell)).collect();
        row.resize(self.columns.len(), String::new());
        self.rows.push(row);
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let titles: Vec<String> = self.columns.iter().map(|each| each.title.clone()).collect();
        let rows = || std::iter::once(&titles).chain(&self.rows);
        let widest = |at: usize| rows().map(|row| row[at].width()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..titles.len()).map(widest).collect();
        for row in rows() {
            let mut line = String::new();
            for ((cell, column), width) in row.iter().zip(&self.columns).zip(&widths) {
                let padding = " ".repeat(width - cell.width());
                line += &if column.numeric {
                    format!("{padding}{cell}  ")
                } else {
                    format!("{cell}{padding}  ")
                };
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_whatever_the_cells_hold() {
        let mut table = Table::new(["Name", "Runs"]).numbers_from(1);
        table.row(["日本語".to_owned(), "7".to_owned()]);
        table.row(["a\x1b[2J\nb".to_owned(), "12345".to_owned()]);
        table.row(["short".to_owned()]);
        assert_eq!(
            table.to_string(),
            "Name     Runs\n日本語      7\na b     12345\nshort\n"
        );
    }
}
