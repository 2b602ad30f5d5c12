//! What an instance is, whatever runs on it.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::cluster::model::Instance;

/// In thousandths.
pub const WHOLE_GPU: u32 = 1000;

#[derive(Clone, Debug)]
pub struct Machine {
    pub instance: Arc<Instance>,
    /// How many awsvpc tasks it can hold.
    pub interfaces: u32,
    /// Set if it is remembered rather than seen. ECS's own attributes are then assumed, but for those named here.
    pub remembered: Option<BTreeSet<String>>,
}

impl Machine {
    pub fn provides(&self, (name, value): &(String, Option<String>)) -> bool {
        match value {
            _ if !self.knows(name) => true,
            Some(value) => self.instance.attribute(name) == Some(value),
            None => self.instance.has(name),
        }
    }

    /// Whether an attribute's absence from the record would mean that the machine lacks it.
    pub fn knows(&self, attribute: &str) -> bool {
        self.remembered.as_ref().is_none_or(|lacks| {
            lacks.contains(attribute) || Instance::is_custom(attribute) || self.instance.has(attribute)
        })
    }

    /// How much of a GPU each of its GPUs is, in thousandths. ECS lists a slice as it lists a whole one.
    pub fn gpu_slice(&self) -> u32 {
        if self.instance.registered.gpus == 0 {
            return 0;
        }
        match self.instance.attribute(Instance::TYPE) {
            Some("g6f.large" | "g6f.xlarge") => 125,
            Some("g6f.2xlarge") => 250,
            Some("g6f.4xlarge" | "gr6f.4xlarge") => 500,
            _ => WHOLE_GPU,
        }
    }

    /// Architecture, kind of operating system, and its family. Agents too old to say ran only on x86 and Linux.
    pub fn platform(&self) -> (&str, &str, Option<&str>) {
        let attribute = |name| self.instance.attribute(name);
        let architecture = attribute(Instance::ARCHITECTURE).unwrap_or("x86_64");
        (architecture, attribute(Instance::OS_TYPE).unwrap_or("linux"), attribute(Instance::OS_FAMILY))
    }
}
