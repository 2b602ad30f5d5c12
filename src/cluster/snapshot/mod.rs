//! The snapshot file: what was read from AWS, as versioned JSON. Every later release must open version 1.

mod check;
mod layout;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::path::Path;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::error::Category;

use crate::cluster::{Cluster, Observed, ScalerReads};
use crate::input;
use crate::text::shortened;

const FORMAT: &str = "ecs-headroom-snapshot";
/// Raise it only for a change that an earlier release would misread. A new field with a default needs no new version.
const VERSION: u64 = 1;
const MOST_MIB: u64 = 256;
const TAKE_ONE: &str = "take one with `ecs-headroom snapshot CLUSTER > FILE`";

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Snapshot {
    pub clusters: Vec<Observed>,
    /// Why a tagged cluster or group is not among them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<String>,
}

/// The file is read once for each part of its clusters, since serde's `flatten` would hold it in memory many times over.
#[derive(Deserialize)]
struct Part<T> {
    clusters: Vec<T>,
    #[serde(default)]
    failures: Vec<String>,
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
        let damaged = |fault: String| format!("is damaged ({fault}); {TAKE_ONE}");
        let unreadable = |error: serde_json::Error| damaged(shortened(&error.to_string(), 300));
        let Part::<Cluster> { clusters, failures } = serde_json::from_slice(text).map_err(unreadable)?;
        let reads: Part<ScalerReads> = serde_json::from_slice(text).map_err(unreadable)?;
        check::clusters(&clusters).map_err(damaged)?;
        let clusters = clusters.into_iter().zip(reads.clusters).map(|(cluster, reads)| Observed { cluster, reads });
        Ok(Self { clusters: clusters.collect(), failures })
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
        let json = serde_json::to_string(&file).map_err(|error| error.to_string())?;
        Ok(layout::record_per_line(&json))
    }
}
