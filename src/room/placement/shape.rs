//! What one task needs, as ECS reserves it.

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use super::{Constraint, Lack, Subnets};
use crate::cluster::model::{ContainerSize, Definition, Gpus, Sizes, family_of};

#[derive(Clone, Debug)]
pub struct Shape {
    /// For a bare size, one made up of that size and named after it.
    pub definition: Arc<Definition>,
    pub service: Option<Rc<str>>,
    /// The task group that its tasks join.
    pub group: Rc<str>,
    /// 0 means no limit.
    pub cpu: u32,
    pub memory: u32,
    pub gpus: Gpus,
    pub provider: Option<String>,
    pub distinct: bool,
    /// The definition's and the service's.
    pub constraints: Vec<Rc<Constraint>>,
    /// Only in awsvpc mode, and where some are known.
    pub subnets: Option<Rc<Subnets>>,
}

impl Shape {
    /// A standalone task with no constraints yet. What `shown` leaves out comes from the definition.
    pub fn new(definition: Arc<Definition>, shown: &Sizes) -> Self {
        let windows = definition.is_windows();
        let (mut cpu, mut memory, mut gpus) = (0u32, 0u32, Gpus::NONE);
        let defined = &definition.sizes;
        let only_shown = shown.containers.iter().filter(|shown| find(defined, &shown.name).is_none());
        for container in defined.containers.iter().chain(only_shown) {
            let shown = find(shown, &container.name).unwrap_or(container);
            let hard = shown.memory.or(container.memory);
            let soft = shown.memory_reservation.or(container.memory_reservation);
            cpu = cpu.saturating_add(shown.cpu.or(container.cpu).unwrap_or(0));
            memory = memory.saturating_add(if windows { hard.or(soft) } else { soft.or(hard) }.unwrap_or(0));
            gpus = gpus.plus(shown.gpus.or(container.gpus).unwrap_or(Gpus::NONE));
        }
        // Windows does not enforce task-level sizes, so either figure may be the one that is reserved.
        let whole = |task: Option<u32>, sum: u32| task.map_or(sum, |task| if windows { task.max(sum) } else { task });
        Self {
            cpu: whole(shown.cpu.or(defined.cpu), cpu),
            memory: whole(shown.memory.or(defined.memory), memory),
            gpus,
            group: ["family:", family_of(&definition.name)].concat().into(),
            definition,
            service: None,
            provider: None,
            distinct: false,
            constraints: Vec::new(),
            subnets: None,
        }
    }

    pub fn family(&self) -> &str {
        family_of(&self.definition.name)
    }

    /// What users call it: its service, or else its family.
    pub fn name(&self) -> &str {
        self.service.as_deref().unwrap_or(self.family())
    }

    pub fn needs_gpus(&self) -> bool {
        self.gpus != Gpus::NONE
    }

    /// The GPUs that it takes for itself on an instance that has `registered` of them.
    pub fn gpus_of(&self, registered: u32) -> u32 {
        match self.gpus {
            Gpus::Count(count) => count,
            Gpus::All => registered.max(1),
            Gpus::Fraction(_) => 1,
            Gpus::Share(_) => 0,
        }
    }

    /// The MiB that it takes on a shared GPU, or 0.
    pub fn gpu_share(&self) -> u32 {
        if let Gpus::Share(memory) = self.gpus { memory } else { 0 }
    }

    /// Whether its constraints depend on what else runs on an instance.
    pub fn minds_co_tenants(&self) -> bool {
        self.constraints.iter().any(|constraint| constraint.minds_co_tenants)
    }

    /// Why only one more can be promised to an instance, if that is so.
    pub fn one_per_instance(&self) -> Option<Lack> {
        let fragile = || self.constraints.iter().find(|constraint| constraint.fragile).map(|fragile| fragile.lack());
        self.definition
            .ports
            .first()
            .map(|&port| Lack::Port(port))
            .or(self.distinct.then_some(Lack::Distinct))
            .or_else(fragile)
    }
}

fn find<'a>(sizes: &'a Sizes, name: &str) -> Option<&'a ContainerSize> {
    sizes.containers.iter().find(|container| container.name == name)
}

/// "web (512/2048)".
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = format!("{}/{}", self.cpu, self.memory);
        if self.name() == size { f.write_str(&size) } else { write!(f, "{} ({size})", self.name()) }
    }
}
