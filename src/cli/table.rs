//! Tables without borders, which wrap their text to fit the terminal.

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, presets};

use super::output::FAINT;
use crate::text::printable;

/// A column, with its heading.
#[derive(Clone, Copy)]
pub enum Column<'a> {
    /// Wraps where the terminal is too narrow.
    Text(&'a str),
    /// Aligned to the right, and never wrapped.
    Number(&'a str),
}

pub struct Table {
    table: comfy_table::Table,
}

impl Table {
    /// A heading may hold a line break.
    pub fn new(columns: &[Column]) -> Self {
        let mut table = comfy_table::Table::new();
        table.load_preset(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
        table.set_header(columns.iter().map(|(Column::Text(heading) | Column::Number(heading))| heading));
        for (column, kind) in table.column_iter_mut().zip(columns) {
            column.set_padding((2, 0));
            if let Column::Number(_) = kind {
                column.set_cell_alignment(CellAlignment::Right);
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
        }
        Self { table }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.table.add_row(cells.into_iter().map(|cell| printable(cell.as_ref())));
    }

    pub(super) fn lines(mut self, width: u16) -> Vec<String> {
        self.table.set_width(width);
        let headings = self.table.header().into_iter().flat_map(|row| row.cell_iter());
        let heading_lines = headings.map(|cell| cell.content().lines().count()).max().unwrap_or(0);
        let line = |(at, line): (usize, String)| match line.trim_end() {
            line if at < heading_lines => format!("{FAINT}{line}{FAINT:#}"),
            line => line.to_owned(),
        };
        self.table.lines().enumerate().map(line).collect()
    }
}
