//! The one format of all stored state: `v1 key:value key:value`.
//!
//! It uses only the characters that both tags and container instance attributes allow. Any other byte is written
//! as `@` and two hexadecimal digits.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};
use std::str::{FromStr, Split};

use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const VERSION: &str = "v1";
const ESCAPED_IN_KEYS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/');
const ESCAPED_IN_VALUES: &AsciiSet = &ESCAPED_IN_KEYS.remove(b':');
/// The year 3000: adding any of our durations to a stored time cannot overflow.
const LAST_SECOND: i64 = 32_503_680_000;

/// State that is damaged, or that a newer release wrote.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unreadable;

/// A value that has one tag to itself. Where the tag is missing, it has its default.
pub trait Stored: Default + PartialEq {
    const TAG: &str;

    fn encode(&self) -> String;

    fn decode(record: &Record) -> Result<Self, Unreadable>;

    /// Its times of past events, which are corrected if they lie ahead.
    fn past_times(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        std::iter::empty()
    }
}

pub struct Writer(String);

impl Writer {
    pub fn new() -> Self {
        Self(VERSION.to_owned())
    }

    pub fn put(mut self, key: &str, value: impl Display) -> Self {
        let value = value.to_string();
        let (key, value) = (utf8_percent_encode(key, ESCAPED_IN_KEYS), utf8_percent_encode(&value, ESCAPED_IN_VALUES));
        let _: fmt::Result = write!(self.0, " {key}:{value}");
        self
    }

    pub fn put_all(self, key: &str, values: impl IntoIterator<Item: Display>) -> Self {
        values.into_iter().fold(self, |writer, value| writer.put(key, value))
    }

    pub fn time(self, key: &str, at: impl Into<Option<Timestamp>>) -> Self {
        self.put_all(key, at.into().map(|at| at.as_second()))
    }

    pub fn finish(self) -> String {
        self.0.replace('%', "@")
    }
}

pub struct Record<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Record<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Unreadable> {
        let mut words = text.split(' ');
        if words.next() != Some(VERSION) {
            return Err(Unreadable);
        }
        let field = |word: &'a str| word.split_once(':').and_then(|(key, value)| unescape(key).zip(unescape(value)));
        words.map(field).collect::<Option<_>>().map(Self).ok_or(Unreadable)
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_ref(), value.as_ref()))
    }

    /// Every value of a key that is repeated.
    pub fn each<T>(&self, key: &str, decode: impl Fn(&mut Parts) -> Option<T>) -> Result<Vec<T>, Unreadable> {
        let whole = |mut parts: Parts| decode(&mut parts).filter(|_| parts.0.next().is_none()).ok_or(Unreadable);
        self.fields().filter(|field| field.0 == key).map(|(_, text)| whole(Parts(text.split('/')))).collect()
    }

    pub fn optional<T: FromStr>(&self, key: &str) -> Result<Option<T>, Unreadable> {
        self.fields().find(|field| field.0 == key).map(|(_, value)| value.parse().map_err(|_| Unreadable)).transpose()
    }

    pub fn required<T: FromStr>(&self, key: &str) -> Result<T, Unreadable> {
        self.optional(key)?.ok_or(Unreadable)
    }

    pub fn optional_time(&self, key: &str) -> Result<Option<Timestamp>, Unreadable> {
        self.optional(key)?.map(time).transpose()
    }

    pub fn time(&self, key: &str) -> Result<Timestamp, Unreadable> {
        time(self.required(key)?)
    }
}

/// A value such as `1790000000/3`, which is read from left to right.
pub struct Parts<'a>(Split<'a, char>);

impl Parts<'_> {
    pub fn value<T: FromStr>(&mut self) -> Option<T> {
        self.0.next()?.parse().ok()
    }

    pub fn time(&mut self) -> Option<Timestamp> {
        time(self.value()?).ok()
    }

    pub fn checksum(&mut self) -> Option<u32> {
        u32::from_str_radix(self.0.next()?, 16).ok()
    }
}

fn time(second: i64) -> Result<Timestamp, Unreadable> {
    Timestamp::from_second(second).ok().filter(|_| (0..LAST_SECOND).contains(&second)).ok_or(Unreadable)
}

/// A time as it reads back once stored.
pub fn whole_seconds(at: Timestamp) -> Timestamp {
    time(at.as_second()).unwrap_or_default()
}

fn unescape(text: &str) -> Option<Cow<'_, str>> {
    if !text.contains('@') {
        return Some(text.into());
    }
    Some(percent_decode_str(&text.replace('@', "%")).decode_utf8().ok()?.into_owned().into())
}
