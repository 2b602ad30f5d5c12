//! Tables without borders, which wrap their text to fit the terminal.

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Table, presets};

use super::output::{FAINT, Page};
use crate::text::printable;

const TITLE: Style = AnsiColor::Cyan.on_default();
/// Holds a title's place while the columns are laid out. No cell can contain a control character.
const TITLE_MARK: &str = "\u{1}";

/// A column, with its heading, which may hold a line break.
#[derive(Clone, Copy)]
pub enum Column<'a> {
    /// Wraps where the terminal is too narrow.
    Text(&'a str),
    /// Aligned to the right, and never wrapped.
    Number(&'a str),
}

impl Page {
    /// A row of one cell is a title: a line across all columns, above the rows that follow.
    pub fn table(&mut self, columns: &[Column], rows: impl IntoIterator<Item = impl AsRef<[String]>>) {
        let headings = columns.iter().map(|(Column::Text(heading) | Column::Number(heading))| heading);
        let heading_lines = headings.clone().map(|heading| heading.lines().count()).max().unwrap_or(0);
        let (mut table, mut titles) = (Table::new(), Vec::new());
        table.load_preset(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
        table.set_header(headings).set_width(self.width);
        for (column, kind) in table.column_iter_mut().zip(columns) {
            column.set_padding((2, 0));
            if let Column::Number(_) = kind {
                column.set_cell_alignment(CellAlignment::Right);
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
        }
        for row in rows {
            if let [title] = row.as_ref() {
                titles.push(title.clone());
                table.add_row([TITLE_MARK]);
            } else {
                table.add_row(row.as_ref().iter().map(|cell| printable(cell)));
            }
        }
        let mut titles = titles.into_iter();
        for (at, line) in table.lines().enumerate() {
            match line.trim_end() {
                line if at < heading_lines => self.line(FAINT, line),
                line if line.contains(TITLE_MARK) => self.indented(TITLE, &titles.next().unwrap_or_default()),
                line => self.line(Style::new(), line),
            }
        }
    }
}
