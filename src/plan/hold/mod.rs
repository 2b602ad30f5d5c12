//! Every reason for doing nothing. Each prints as a sentence and serialises under a stable word.

mod barred;
mod growth;
mod removal;

use std::fmt;

use indexmap::IndexSet;
use serde::{Serialize, Serializer};

use crate::text::some_of;

pub use barred::Barred;
pub use growth::GrowthHold;
pub use removal::RemovalHold;

/// As many instances as a line names.
pub const MOST_NAMED: usize = 10;

/// Each step gives holds of its own type. This is how they are reported together.
#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
#[serde(untagged)]
pub enum Hold {
    #[error(transparent)]
    Barred(#[from] Barred),
    #[error(transparent)]
    Growth(GrowthHold),
    #[error(transparent)]
    Removal(RemovalHold),
}

impl From<GrowthHold> for Hold {
    fn from(hold: GrowthHold) -> Self {
        if let GrowthHold::Barred(barred) = hold { Self::Barred(barred) } else { Self::Growth(hold) }
    }
}

impl From<RemovalHold> for Hold {
    fn from(hold: RemovalHold) -> Self {
        if let RemovalHold::Barred(barred) = hold { Self::Barred(barred) } else { Self::Removal(hold) }
    }
}

/// Holds, each once, with the instances that it is about.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Holds(Vec<Entry>);

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub hold: Hold,
    pub instances: IndexSet<String>,
}

impl Holds {
    /// However many tasks are stuck, a report stays readable.
    const MOST: usize = 25;

    pub fn add(&mut self, hold: impl Into<Hold>) {
        self.entry(hold.into());
    }

    pub fn add_for(&mut self, ec2_id: &str, hold: impl Into<Hold>) {
        if let Some(entry) = self.entry(hold.into()) {
            entry.instances.insert(ec2_id.to_owned());
        }
    }

    pub fn names(&self, ec2_id: &str) -> bool {
        self.0.iter().any(|entry| entry.instances.contains(ec2_id))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter()
    }

    pub fn retain(&mut self, is_kept: impl Fn(&Hold) -> bool) {
        self.0.retain(|entry| is_kept(&entry.hold));
    }

    fn entry(&mut self, hold: Hold) -> Option<&mut Entry> {
        let at = self.0.iter().position(|entry| entry.hold == hold).unwrap_or(self.0.len());
        if at == self.0.len() && at < Self::MOST {
            self.0.push(Entry { hold, instances: IndexSet::new() });
        }
        self.0.get_mut(at)
    }
}

impl<H: Into<Hold>> Extend<H> for Holds {
    fn extend<T: IntoIterator<Item = H>>(&mut self, holds: T) {
        for hold in holds {
            self.add(hold);
        }
    }
}

/// Joins several steps' holds, in their order.
impl<'a> FromIterator<&'a Holds> for Holds {
    fn from_iter<T: IntoIterator<Item = &'a Holds>>(parts: T) -> Self {
        let mut all = Self::default();
        for Entry { hold, instances } in parts.into_iter().flat_map(Holds::iter) {
            if let Some(entry) = all.entry(hold.clone()) {
                entry.instances.extend(instances.iter().cloned());
            }
        }
        all
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Vec::from_iter(&self.instances).as_slice() {
            [] => self.hold.fmt(f),
            instances => write!(f, "{}: {}", some_of(instances, 3), self.hold),
        }
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Shown<'a> {
            #[serde(flatten)]
            hold: &'a Hold,
            message: String,
            instances: Vec<&'a String>,
        }
        let instances = self.instances.iter().take(MOST_NAMED).collect();
        Shown { hold: &self.hold, message: self.to_string(), instances }.serialize(serializer)
    }
}
