//! What stops an instance from taking a task, or one more.

use std::cmp::Reverse;
use std::fmt;
use std::rc::Rc;

use crate::cluster::model::{MOST_STATIC_PORTS, Port};
use crate::text::quoted;

/// As text, it completes "limited by ...".
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, thiserror::Error)]
pub enum Lack {
    #[error("host port {0}")]
    Port(Port),
    #[error("the {MOST_STATIC_PORTS} static ports that an instance can hold")]
    PortLimit,
    #[error("the distinctInstance constraint")]
    Distinct,
    /// The expression, as written.
    #[error("the constraint {}", quoted(.0))]
    Constraint(Rc<str>),
    /// A constraint or need that we cannot read.
    #[error("the unreadable constraint {}", quoted(.0))]
    Unreadable(Rc<str>),
    #[error("network interfaces")]
    Interfaces,
    /// It would not fit even if only the daemons ran there.
    #[error("{0}")]
    TooLarge(Oversize),
    /// The task needs another slice of a GPU than the instance has. Both are in thousandths.
    #[error("GPUs (needs {} of a GPU, the instance has {})", f64::from(*.needs) / 1000.0, f64::from(*.has) / 1000.0)]
    GpuSlice { needs: u32, has: u32 },
    #[error("GPUs")]
    Gpus,
    #[error("memory")]
    Memory,
    #[error("CPU")]
    Cpu,
    #[error("the required attribute {0}")]
    Attribute(String),
    #[error("the platform {0}")]
    Platform(String),
    #[error("the capacity provider {0}")]
    Provider(String),
    /// The zones of the service's subnets.
    #[error("the zones of its subnets ({0})")]
    Zone(Rc<str>),
    /// The ids of its subnets.
    #[error("addresses in {0}")]
    Addresses(Rc<str>),
}

/// Of several, the one that comes closest sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Oversize {
    pub resource: OversizeIn,
    pub needs: u32,
    /// What the daemons leave.
    pub left: Reverse<u32>,
    pub registered: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum OversizeIn {
    GpuMemory,
    Memory,
    Cpu,
}

impl Lack {
    /// The stable word for it in answers.
    pub fn resource(&self) -> &'static str {
        match self {
            Self::Port(_) | Self::PortLimit => "port",
            Self::Distinct => "distinct_instance",
            Self::Constraint(_) | Self::Unreadable(_) => "constraint",
            Self::Interfaces => "network_interface",
            Self::Gpus | Self::GpuSlice { .. } | Self::TooLarge(Oversize { resource: OversizeIn::GpuMemory, .. }) => {
                "gpu"
            }
            Self::Memory | Self::TooLarge(Oversize { resource: OversizeIn::Memory, .. }) => "memory",
            Self::Cpu | Self::TooLarge(Oversize { resource: OversizeIn::Cpu, .. }) => "cpu",
            Self::Zone(_) => "zone",
            Self::Addresses(_) => "addresses",
            Self::Attribute(_) => "attribute",
            Self::Platform(_) => "platform",
            Self::Provider(_) => "capacity_provider",
        }
    }

    /// Its word and its text. There is no lack to name where no instance is usable.
    pub fn describe(lack: Option<&Self>) -> (&'static str, String) {
        match lack {
            Some(lack) => (lack.resource(), lack.to_string()),
            None => ("instances", "the lack of a usable instance".to_owned()),
        }
    }

    /// Whether it is about what an instance is, rather than about what is left on it.
    pub fn is_trait(&self) -> bool {
        matches!(
            self,
            Self::Constraint(_)
                | Self::Attribute(_)
                | Self::Platform(_)
                | Self::Provider(_)
                | Self::GpuSlice { .. }
                | Self::Zone(_)
        )
    }
}

impl fmt::Display for Oversize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { needs, left: Reverse(left), registered, .. } = *self;
        let (name, unit) = match self.resource {
            OversizeIn::GpuMemory => ("GPU memory", "MiB"),
            OversizeIn::Memory => ("memory", "MiB"),
            OversizeIn::Cpu => ("CPU", "units"),
        };
        write!(f, "{name} (needs {needs} {unit}, the instance registers {registered} {unit}")?;
        if left < registered { write!(f, " and its daemons leave {left})") } else { write!(f, ")") }
    }
}
