//! Reads tags or variables, and gathers what is wrong with them so that all of it can be told at once.

use std::ops::RangeInclusive;

use regex::Regex;

use super::pattern::whole_name_pattern;
use crate::text::quoted;

pub struct Reader<'a> {
    /// "tag" or "variable".
    noun: &'a str,
    get: &'a dyn Fn(&str) -> Option<String>,
    /// The names that were read, set or not.
    pub known: Vec<&'static str>,
    /// Each with the name that it is about.
    pub errors: Vec<(&'static str, String)>,
}

impl<'a> Reader<'a> {
    pub fn new(noun: &'a str, get: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { noun, get, known: Vec::new(), errors: Vec::new() }
    }

    /// An empty value counts as not set: templates write one for a parameter left blank.
    pub fn text(&self, name: &str) -> Option<String> {
        (self.get)(name).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// `parse` fails with what is allowed.
    pub fn read<T>(&mut self, name: &'static str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        self.known.push(name);
        let text = self.text(name)?;
        let error = |allowed| format!("{} {name} is {}, but must be {allowed}", self.noun, quoted(&text));
        parse(&text).map_err(error).map_err(|error| self.errors.push((name, error))).ok()
    }

    pub fn number(&mut self, name: &'static str, range: RangeInclusive<u32>) -> Option<u32> {
        self.read(name, |text| {
            let number = text.parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| format!("a whole number from {} to {}", range.start(), range.end()))
        })
    }

    pub fn pattern(&mut self, name: &'static str) -> Option<Regex> {
        self.read(name, |text| whole_name_pattern(text).map_err(|why| format!("a regular expression ({why})")))
    }

    /// The error names all that is bad.
    pub fn finish(self) -> Result<(), String> {
        let errors: Vec<String> = self.errors.into_iter().map(|(_, error)| error).collect();
        if errors.is_empty() { Ok(()) } else { Err(errors.join("; ")) }
    }
}

/// The value that a word stands for, in any letter case. The error lists the words.
pub fn one_of<T: Copy>(text: &str, words: &[(&str, T)]) -> Result<T, String> {
    words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|&(_, value)| value).ok_or_else(|| {
        let words: Vec<&str> = words.iter().map(|&(word, _)| word).collect();
        let (others, last) = words.split_at(words.len() - 1);
        format!("{} or {}", others.join(", "), last.concat())
    })
}
