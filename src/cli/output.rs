//! Everything that a command prints goes through here, so no control character from AWS or a file reaches a terminal.

use std::fmt::Write as _;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use textwrap::{Options, WordSplitter};

use crate::plan::check::Finding;
use crate::text::{plural, printable};

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// For a pipe or a file.
const USUAL_WIDTH: u16 = 80;
const NARROWEST: u16 = 40;
/// Longer lines are hard to read, however wide the terminal is.
const WIDEST: u16 = 120;

/// Standard output, as text or as JSON.
#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints one result: `answer` with `--json`, and otherwise what `describe` writes.
    pub fn show(self, answer: &impl Serialize, describe: impl FnOnce(&mut Page)) -> Result<(), String> {
        if self.json {
            return json(&serde_json::to_string_pretty(answer).map_err(|error| error.to_string())?);
        }
        let mut page = Page { text: String::new(), width: width() };
        describe(&mut page);
        // Drops the colours unless this is a terminal and NO_COLOR is not set.
        write(anstream::stdout().lock(), page.text.as_bytes())
    }
}

/// Prints JSON text as plain ASCII. JSON itself lets some control characters through, and a Windows shell garbles
/// UTF-8 when it redirects it.
pub fn json(text: &str) -> Result<(), String> {
    let mut safe = String::with_capacity(text.len() + 1);
    for c in text.chars().chain(['\n']) {
        if matches!(c, '\n' | ' '..='~') {
            safe.push(c);
        } else {
            c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(safe, "\\u{unit:04x}"));
        }
    }
    verbatim(safe.as_bytes())
}

/// Only for text of our own.
pub fn verbatim(bytes: &[u8]) -> Result<(), String> {
    write(io::stdout().lock(), bytes)
}

/// One line on standard error, never wrapped, so that a command in it can be copied.
pub fn error(message: &str) {
    let _ = writeln!(anstream::stderr(), "{BAD}error:{BAD:#} {}", printable(message));
}

/// A remark on standard error, where standard output is a file's content.
pub fn note(message: &str) {
    let _ = writeln!(anstream::stderr(), "{FAINT}note:{FAINT:#} {}", printable(message));
}

fn write(mut to: impl Write, bytes: &[u8]) -> Result<(), String> {
    match to.write_all(bytes).and_then(|()| to.flush()) {
        // A reader such as `head` has had enough. The exit code still gives the answer.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("standard output: {error}")),
        _ => Ok(()),
    }
}

fn width() -> u16 {
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let measured = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0);
    asked.or_else(measured).unwrap_or(USUAL_WIDTH).clamp(NARROWEST, WIDEST)
}

/// Text for people, wrapped to the terminal.
pub struct Page {
    text: String,
    pub width: u16,
}

impl Page {
    pub fn paragraph(&mut self, text: &str) {
        self.styled(Style::new(), text);
    }

    pub fn styled(&mut self, style: Style, text: &str) {
        self.wrap(style, text, "", "");
    }

    /// Starts a section, after a gap.
    pub fn heading(&mut self, text: &str) {
        self.gap();
        self.styled(STRONG, text);
    }

    /// A paragraph that lines up with a section's table.
    pub fn indented(&mut self, style: Style, text: &str) {
        self.wrap(style, text, "  ", "  ");
    }

    pub fn bullet(&mut self, text: &str) {
        self.wrap(Style::new(), text, "  - ", "    ");
    }

    /// A heading and its bullets, if there are any.
    pub fn list(&mut self, heading: &str, items: impl IntoIterator<Item = impl AsRef<str>>) {
        for (at, item) in items.into_iter().enumerate() {
            if at == 0 {
                self.heading(heading);
            }
            self.bullet(item.as_ref());
        }
    }

    /// The same, for a list that may be long.
    pub fn short_list(&mut self, heading: &str, items: &[String], most: usize) {
        self.list(heading, items.iter().take(most));
        self.more(items.len().saturating_sub(most), "line");
    }

    /// A heading and its findings, if there are any. Their commands are kept whole, to be copied.
    pub fn findings(&mut self, heading: &str, findings: &[Finding]) {
        for (at, finding) in findings.iter().enumerate() {
            if at == 0 {
                self.heading(heading);
            }
            self.bullet(&format!("{}.", finding.message.trim_end_matches('.')));
            finding.commands.iter().for_each(|command| self.unwrapped(&format!("    {command}")));
        }
    }

    /// Says how many were left off a list or a table, if any were.
    pub fn more(&mut self, count: usize, noun: &str) {
        if count > 0 {
            self.indented(FAINT, &format!("... and {}; see --json", plural(count, &format!("more {noun}"))));
        }
    }

    /// One indented line, kept whole: a command to copy, or an item that lines up with others.
    pub fn unwrapped(&mut self, text: &str) {
        let _ = writeln!(self.text, "  {}", printable(text));
    }

    /// Only for text that is printable already.
    pub fn line(&mut self, style: Style, line: &str) {
        let _ = writeln!(self.text, "{style}{line}{style:#}");
    }

    /// One empty line, but none at the top and never two.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    fn wrap(&mut self, style: Style, text: &str, first: &str, rest: &str) {
        // Names stay whole, so that they can be copied.
        let options = Options::new(self.width.into()).break_words(false).word_splitter(WordSplitter::NoHyphenation);
        for line in textwrap::wrap(&printable(text), options.initial_indent(first).subsequent_indent(rest)) {
            self.line(style, &line);
        }
    }
}
