//! The snapshot file: what was read from AWS, as versioned JSON. Every later release must open version 1.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::path::Path;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::error::Category;
use serde_json::ser::{Formatter, Serializer};

use crate::input;
use crate::model::Cluster;
use crate::settings::cluster_name;
use crate::text::{quoted, shortened};

const FORMAT: &str = "ecs-headroom-snapshot";
/// Raise it only for a change that an earlier release would misread. A new field with a default needs no new version.
const VERSION: u64 = 1;
const MOST_MIB: u64 = 256;
const TAKE_ONE: &str = "take one with `ecs-headroom snapshot CLUSTER > FILE`";

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub clusters: Vec<Cluster>,
    /// Why a tagged cluster or group is not among them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<String>,
}

/// Read by itself first, since a newer version may differ in everything else.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Header {
    format: Value,
    version: Value,
}

impl Snapshot {
    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, String> {
        let name = input::name(path);
        let mut text = Vec::new();
        let read = input::open(path, MOST_MIB).and_then(|mut file| file.read_to_end(&mut text));
        read.map_err(|error| format!("{name} cannot be read: {error}"))?;
        Self::parse(&text).map_err(|fault| format!("{name} {fault}"))
    }

    /// The error completes "the file ...".
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        if text.trim_ascii().is_empty() {
            return Err(format!("is empty; {TAKE_ONE}"));
        }
        let foreign = || format!("is JSON, but not a snapshot; {TAKE_ONE}");
        let header: Header = serde_json::from_slice(text).map_err(|error| match error.classify() {
            Category::Eof => format!("is cut short at line {}; copy it again, or {TAKE_ONE}", error.line()),
            Category::Data => foreign(),
            _ if serde_json::from_slice::<IgnoredAny>(text).is_ok() => foreign(),
            Category::Syntax | Category::Io => format!("is not valid JSON ({error}); {TAKE_ONE}"),
        })?;
        match header.version.as_u64() {
            _ if header.format != FORMAT => return Err(foreign()),
            Some(1..=VERSION) => {}
            Some(newer @ 1..) => {
                return Err(format!(
                    "has snapshot version {newer}, and this release reads up to {VERSION}; upgrade ecs-headroom"
                ));
            }
            _ => return Err(format!("is damaged (its version is not a whole number from 1 up); {TAKE_ONE}")),
        }
        let snapshot = serde_json::from_slice::<Self>(text).map_err(|error| shortened(&error.to_string(), 300));
        snapshot.and_then(Self::checked).map_err(|fault| format!("is damaged ({fault}); {TAKE_ONE}"))
    }

    /// Refuses what no reading of AWS gives, and what would be counted wrongly without a word.
    fn checked(self) -> Result<Self, String> {
        if let Some(name) = repeated(self.clusters.iter().map(|cluster| &cluster.name)) {
            return Err(format!("it has the cluster {} twice", quoted(name)));
        }
        for cluster in &self.clusters {
            if cluster_name(&cluster.name) != Some(&cluster.name) {
                return Err(format!("{} is not the name of an ECS cluster", quoted(&cluster.name)));
            }
            let twice = (repeated(cluster.groups.iter().map(|group| &group.name)))
                .or_else(|| repeated(cluster.instances.iter().map(|instance| &instance.id)))
                .or_else(|| repeated(cluster.tasks.iter().map(|task| &task.id)))
                .or_else(|| repeated(cluster.services.iter().map(|service| &service.name)));
            if let Some(name) = twice {
                return Err(format!("cluster {} has {} twice", quoted(&cluster.name), quoted(name)));
            } else if let Some(name) = cluster.missing_definition() {
                return Err(format!("cluster {} lacks the task definition {}", quoted(&cluster.name), quoted(name)));
            }
        }
        Ok(self)
    }

    pub fn to_json(&self) -> Result<String, String> {
        #[derive(Serialize)]
        struct File<'a> {
            #[serde(flatten)]
            header: Header,
            #[serde(flatten)]
            snapshot: &'a Snapshot,
        }
        let file = File { header: Header { format: FORMAT.into(), version: VERSION.into() }, snapshot: self };
        let mut text = Vec::new();
        let written = file.serialize(&mut Serializer::with_formatter(&mut text, RecordPerLine::default()));
        written.map_err(|error| error.to_string())?;
        String::from_utf8(text).map_err(|error| error.to_string())
    }
}

fn repeated<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = BTreeSet::new();
    names.find(|&name| !seen.insert(name))
}

/// Gives each group, instance, task, service and definition one line, so that `grep` and `diff` work on the file.
#[derive(Default)]
struct RecordPerLine {
    depth: usize,
    is_empty: bool,
}

impl RecordPerLine {
    /// The file, its clusters, one cluster, and a list of its records.
    const BROKEN_LEVELS: usize = 4;

    fn open<W: Write + ?Sized>(&mut self, to: &mut W, bracket: &[u8]) -> io::Result<()> {
        (self.depth, self.is_empty) = (self.depth + 1, true);
        to.write_all(bracket)
    }

    fn item<W: Write + ?Sized>(&mut self, to: &mut W, first: bool) -> io::Result<()> {
        self.is_empty = false;
        to.write_all(if first { b"" } else { b"," })?;
        self.break_line(to, self.depth)
    }

    fn close<W: Write + ?Sized>(&mut self, to: &mut W, bracket: &[u8]) -> io::Result<()> {
        if !self.is_empty {
            self.break_line(to, self.depth - 1)?;
        }
        (self.depth, self.is_empty) = (self.depth - 1, false);
        to.write_all(bracket)
    }

    fn break_line<W: Write + ?Sized>(&self, to: &mut W, indent: usize) -> io::Result<()> {
        if self.depth <= Self::BROKEN_LEVELS { write!(to, "\n{:1$}", "", 2 * indent) } else { Ok(()) }
    }
}

impl Formatter for RecordPerLine {
    fn begin_array<W: Write + ?Sized>(&mut self, to: &mut W) -> io::Result<()> {
        self.open(to, b"[")
    }

    fn begin_array_value<W: Write + ?Sized>(&mut self, to: &mut W, first: bool) -> io::Result<()> {
        self.item(to, first)
    }

    fn end_array<W: Write + ?Sized>(&mut self, to: &mut W) -> io::Result<()> {
        self.close(to, b"]")
    }

    fn begin_object<W: Write + ?Sized>(&mut self, to: &mut W) -> io::Result<()> {
        self.open(to, b"{")
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, to: &mut W, first: bool) -> io::Result<()> {
        self.item(to, first)
    }

    fn end_object<W: Write + ?Sized>(&mut self, to: &mut W) -> io::Result<()> {
        self.close(to, b"}")
    }
}
