//! Numbers as spreadsheets write them. `1,500` and `03/04/2025` have two readings, so a file's other cells decide.

use std::borrow::Cow;

use crate::cluster::settings::size;

#[derive(Debug)]
pub enum Problem {
    Invalid(String),
    /// A later cell may still settle it.
    Ambiguous(String),
}

impl<T: Into<String>> From<T> for Problem {
    fn from(cause: T) -> Self {
        Self::Invalid(cause.into())
    }
}

/// What the cells read so far have shown of how their file is written.
#[derive(Debug, Default)]
pub struct Habits {
    pub decimal_mark: Option<char>,
    pub day_first: Option<bool>,
    /// Believe `1.500` to be one and a half, if nothing says otherwise.
    pub trust_points: bool,
    pub commas_part_cells: bool,
    /// The first size, such as `1.250`, whose point was taken to group thousands because sizes are whole.
    pub grouped_size: Option<String>,
    /// Some number showed its decimal mark by its own form.
    mark_is_proven: bool,
}

impl Habits {
    pub fn new(delimiter: u8) -> Self {
        Self { commas_part_cells: delimiter == b',', ..Self::default() }
    }

    pub fn cpu(&mut self, text: &str, column_unit: &str) -> Result<u32, Problem> {
        Ok(size::cpu(&self.size(text, column_unit)?)?)
    }

    pub fn memory(&mut self, text: &str, column_unit: &str) -> Result<u32, Problem> {
        match size::memory(&self.size(text, column_unit)?)? {
            0 => Err("is no memory, and every task needs at least 1 MiB".into()),
            memory => Ok(memory),
        }
    }

    pub fn gpus(&mut self, text: &str) -> Result<u32, Problem> {
        match self.quantity(text, |_| true)? {
            (count, "") if count.fract() == 0.0 && count <= 1024.0 => Ok(count as u32),
            _ => Err("is not a whole number of GPUs, up to 1024".into()),
        }
    }

    /// Respells a size the way that the settings' parser takes it.
    fn size<'a>(&mut self, text: &'a str, column_unit: &str) -> Result<Cow<'a, str>, Problem> {
        if column_unit.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(text.into());
        }
        let whole =
            |unit: &str| matches!(&*unit.to_lowercase(), "mib" | "mb") || (unit == column_unit && unit.is_empty());
        let (number, unit) = self.quantity(text, whole)?;
        Ok(format!("{number} {}", if unit.is_empty() { column_unit } else { unit }).trim_end().to_owned().into())
    }

    /// Splits `1 024,5 MiB` into its number and its unit. `whole` says whether a unit comes without fractions.
    pub fn quantity<'a>(&mut self, text: &'a str, whole: impl Fn(&str) -> bool) -> Result<(f64, &'a str), Problem> {
        let text = text.strip_prefix('+').unwrap_or(text);
        let end = text.rfind(|c: char| c.is_ascii_digit()).map_or(0, |last| last + 1);
        let (number, unit) = (&text[..end], text[end..].trim_start());
        if number.starts_with(['-', '\u{2212}']) {
            return Err("is negative".into());
        }
        let value = match number.parse::<u64>() {
            Ok(plain) => plain as f64,
            Err(_) => self.number(number, whole(unit))?,
        };
        Ok((value, unit))
    }

    fn number(&mut self, text: &str, whole: bool) -> Result<f64, Problem> {
        let not_a_number = || Problem::from("is not a number");
        if let Some((digits, _)) = text.split_once(['e', 'E']) {
            let value =
                text.replace(',', ".").parse::<f64>().ok().filter(|v| v.is_finite()).ok_or_else(not_a_number)?;
            let kept = digits.bytes().filter(u8::is_ascii_digit).count();
            if value >= 1e8 && value.log10() >= kept as f64 {
                return Err("has lost its last digits to a spreadsheet; export the column as plain numbers".into());
            }
            return Ok(value);
        }
        let decimal = self.decimal_mark_of(text, whole)?;
        let (integer, fraction) = decimal.and_then(|mark| text.rsplit_once(mark)).unwrap_or((text, "0"));
        let groups: Vec<&str> = integer.split([',', '.', ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}']).collect();
        let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        let grouped = groups[1..].iter().all(|group| group.len() == 3);
        if text.is_empty() || !grouped || !digits(fraction) || !groups.iter().all(|group| digits(group)) {
            return Err(not_a_number());
        }
        format!("{}.{fraction}", groups.concat()).parse().ok().filter(|v: &f64| v.is_finite()).ok_or_else(not_a_number)
    }

    /// Which of `.` and `,` is the decimal mark in this number, if it holds either.
    fn decimal_mark_of(&mut self, text: &str, whole: bool) -> Result<Option<char>, Problem> {
        let Some(at) = text.rfind(['.', ',']) else { return Ok(None) };
        let (before, mark, after) = (&text[..at], char::from(text.as_bytes()[at]), &text[at + 1..]);
        let other = if mark == '.' { ',' } else { '.' };
        let could_group = after.len() == 3 && (1..=3).contains(&before.len()) && !before.starts_with('0');
        let shown = if !could_group {
            self.mark_is_proven = true;
            if before.contains(mark) { other } else { mark }
        } else if whole && after != "000" {
            if mark == '.' {
                self.grouped_size.get_or_insert_with(|| text.to_owned());
            }
            other
        } else {
            let advice = format!("could be {before}{after} or a fraction; write {before}{after} or {before}.{after}0");
            return self.settled_mark(mark).map(Some).ok_or(Problem::Ambiguous(advice));
        };
        match self.decimal_mark.replace(shown) {
            Some(earlier) if earlier != shown => {
                Err(format!("has {shown:?} as its decimal mark, and earlier numbers have {earlier:?}; use one").into())
            }
            _ => Ok(Some(shown)),
        }
    }

    /// The decimal mark by which to read a number that has two readings.
    fn settled_mark(&self, written: char) -> Option<char> {
        match self.decimal_mark {
            // Few files have both commas between cells and decimal commas, so a size alone is too little to go by.
            Some(',') if self.commas_part_cells && !self.mark_is_proven => None,
            None if self.trust_points && written == '.' => Some('.'),
            known => known,
        }
    }
}
