//! A group's new instance, kept for when the group is at zero.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::LONGEST_TAG_VALUE;
use super::record::{Parts, Record, Unreadable, Writer, whole_seconds};
use crate::cluster::model::{Instance, Resources};
use crate::cluster::settings::tags::STATE_PREFIX;

const KEPT_ATTRIBUTES: [&str; 6] =
    [Instance::TYPE, Instance::ARCHITECTURE, Instance::OS_TYPE, Instance::OS_FAMILY, "ecs.ami-id", "ecs.vpc-id"];

#[derive(Clone, Debug, PartialEq)]
pub struct Remembered {
    /// The group's launch template when the instance was first seen.
    pub template: String,
    /// Only its resources, provider, time of registration and chosen attributes.
    pub instance: Instance,
    /// Capabilities that the cluster's tasks required and it lacked. Were they assumed like the rest, we would buy for those
    /// tasks each time the group reached zero.
    pub lacks: BTreeSet<String>,
    /// In a mixed group, every instance type that it has shown.
    pub types: Vec<ShownType>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ShownType {
    pub name: String,
    pub architecture: String,
    pub registered: Resources,
}

impl ShownType {
    pub fn of(record: &Instance) -> Option<Self> {
        let name = record.attribute(Instance::TYPE)?.to_owned();
        let architecture = record.attribute(Instance::ARCHITECTURE).unwrap_or("x86_64").to_owned();
        Some(Self { name, architecture, registered: record.registered })
    }

    /// Another instance of the group, as if it were of this type.
    pub fn applied_to(&self, other: &Instance) -> Instance {
        let mut instance = Instance { registered: self.registered, ..other.clone() };
        instance.attributes.insert(Instance::TYPE.to_owned(), self.name.clone());
        instance.attributes.insert(Instance::ARCHITECTURE.to_owned(), self.architecture.clone());
        instance
    }

    fn encode(&self) -> String {
        let Resources { cpu, memory, gpus } = self.registered;
        format!("{cpu}/{memory}/{gpus}/{}/{}", self.architecture, self.name)
    }

    fn decode(parts: &mut Parts) -> Option<Self> {
        let registered = Resources { cpu: parts.value()?, memory: parts.value()?, gpus: parts.value()? };
        Some(Self { registered, architecture: parts.value()?, name: parts.value()? })
    }
}

impl Remembered {
    /// Many custom attributes overflow into `aot_state_instance_2` and so on.
    pub const TAG: &str = "aot_state_instance";

    pub fn of(seen: &Instance, template: &str) -> Self {
        let attributes = seen.attributes.iter().filter(|(name, _)| is_kept(name));
        let trunk = seen.has(Instance::TRUNK).then(|| Instance::TRUNK.to_owned());
        let instance = Instance {
            registered_at: whole_seconds(seen.registered_at),
            provider: seen.provider.clone(),
            registered: seen.registered,
            gpu_memory: seen.gpu_memory,
            attributes: attributes.map(|(name, value)| (name.clone(), value.clone())).collect(),
            capabilities: Arc::new(
                seen.capabilities.iter().filter(|name| is_kept(name)).cloned().chain(trunk).collect(),
            ),
            ..Instance::default()
        };
        Self { template: template.to_owned(), instance, lacks: BTreeSet::new(), types: Vec::new() }
    }

    /// An older instance of the group, changed in all that is remembered of the newer one.
    pub fn applied_to(&self, older: &Instance) -> Instance {
        let stays = |name: &String| !is_kept(name) && name != Instance::TRUNK && !self.lacks.contains(name);
        let mut instance = Instance {
            provider: self.instance.provider.clone(),
            registered: self.instance.registered,
            gpu_memory: self.instance.gpu_memory,
            ..older.clone()
        };
        instance.attributes.retain(|name, _| stays(name));
        instance.attributes.extend(self.instance.attributes.clone());
        let capabilities = older.capabilities.iter().filter(|name| stays(name)).chain(&*self.instance.capabilities);
        instance.capabilities = Arc::new(capabilities.cloned().collect());
        instance
    }

    pub fn encode(&self) -> Vec<(String, String)> {
        let Instance { registered, attributes, capabilities, .. } = &self.instance;
        let mut writer = Writer::new().time("at", self.instance.registered_at).put("template", &self.template);
        writer = writer.put("cpu", registered.cpu).put("memory", registered.memory).put("gpus", registered.gpus);
        writer = writer.put_all("gpu_memory", Some(self.instance.gpu_memory).filter(|&memory| memory > 0));
        writer = writer.put_all("provider", self.instance.provider.as_ref());
        writer = attributes.iter().fold(writer, |writer, (name, value)| writer.put(&format!("a.{name}"), value));
        writer = writer.put_all("lacks", &self.lacks).put_all("type", self.types.iter().map(ShownType::encode));
        // The last field shows that no part is missing.
        let text = writer.put_all("has", capabilities.iter()).put("end", 1).finish();
        let mut parts = Vec::new();
        let mut rest = text.as_str();
        while !rest.is_empty() {
            // Consoles trim a tag's value, so no part may start or end with a space.
            let clean = |&at: &usize| at == rest.len() || !rest[at - 1..=at].contains(' ');
            let (part, later) =
                rest.split_at((1..=rest.len().min(LONGEST_TAG_VALUE)).rfind(clean).unwrap_or(rest.len()));
            parts.push((Self::key(parts.len()), part.to_owned()));
            rest = later;
        }
        parts
    }

    pub(super) fn decode(tags: &BTreeMap<String, String>) -> Result<Self, Unreadable> {
        let mut text = String::new();
        // Parts left over from a longer value may follow the end.
        for part in 0.. {
            text += tags.get(&Self::key(part)).ok_or(Unreadable)?;
            if text.ends_with(" end:1") {
                break;
            }
        }
        let record = Record::parse(&text)?;
        let attributes =
            record.fields().filter_map(|(key, value)| Some((key.strip_prefix("a.")?.into(), value.into())));
        let names = |of| record.fields().filter(|&(key, _)| key == of).map(|(_, name)| name.to_owned()).collect();
        let instance = Instance {
            registered_at: record.time("at")?,
            provider: record.optional("provider")?,
            registered: Resources {
                cpu: record.required("cpu")?,
                memory: record.required("memory")?,
                gpus: record.required("gpus")?,
            },
            gpu_memory: record.optional("gpu_memory")?.unwrap_or(0),
            attributes: attributes.collect(),
            capabilities: Arc::new(names("has")),
            ..Instance::default()
        };
        let types = record.each("type", ShownType::decode)?;
        Ok(Self { template: record.required("template")?, instance, lacks: names("lacks"), types })
    }

    fn key(part: usize) -> String {
        if part == 0 { Self::TAG.to_owned() } else { format!("{}_{}", Self::TAG, part + 1) }
    }
}

fn is_kept(attribute: &str) -> bool {
    KEPT_ATTRIBUTES.contains(&attribute) || Instance::is_custom(attribute) && !attribute.starts_with(STATE_PREFIX)
}
