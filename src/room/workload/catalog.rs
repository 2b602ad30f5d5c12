//! Collects the distinct shapes of a cluster.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use index_vec::IndexVec;
use regex::Regex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::service_needs::{self, SubnetIndex};
use super::{ShapeId, Split};
use crate::cluster::Cluster;
use crate::cluster::model::{Definition, Gpus, Rollout, Service, ServiceNeeds, Sizes, Task};
use crate::cluster::settings::Settings;
use crate::cluster::settings::size::Size;
use crate::room::placement::{Constraint, Lack, Shape};
use crate::text::quoted;

pub type Shapes = IndexVec<ShapeId, Shape>;

/// What the count makes of a shape.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Counted,
    Ignored,
    /// No new instance can run it, so growing would never help.
    Unrunnable(Lack),
    /// Neither the task nor its definition gives a size.
    NoSize,
    Daemon,
    /// Named only by a question, a reservation or a deployment that has failed.
    Asked,
}

static AS_DEFINED: Sizes = Sizes { cpu: None, memory: None, containers: Vec::new() };

/// Tells a daemon's task from any other.
#[derive(Clone, Debug, Default)]
pub struct Daemons {
    services: BTreeSet<String>,
    families: Vec<Regex>,
}

impl Daemons {
    pub(super) fn of(cluster: &Cluster, settings: &Settings) -> Self {
        let services = cluster.services.iter().filter(|service| settings.is_daemon_service(service));
        Self { services: services.map(|service| service.name.clone()).collect(), families: settings.daemons.clone() }
    }

    pub fn own(&self, task: &Task) -> bool {
        match task.service() {
            Some(service) => self.services.contains(service),
            None => self.families.iter().any(|pattern| pattern.is_match(task.family())),
        }
    }
}

/// A definition, a service and a capacity provider.
type Origin<'a> = (&'a str, Option<&'a str>, Option<&'a str>);

pub struct Catalog<'a> {
    cluster: &'a Cluster,
    settings: &'a Settings,
    pub shapes: Shapes,
    pub roles: IndexVec<ShapeId, Role>,
    /// By their text, so that each is parsed once.
    constraints: FxHashMap<&'a str, Rc<Constraint>>,
    services: FxHashMap<&'a str, &'a Service>,
    subnets: SubnetIndex<'a>,
    /// By definition.
    latest: FxHashMap<&'a str, (&'a Task, ShapeId)>,
    by_sizes: FxHashMap<(Origin<'a>, Option<&'a Sizes>), ShapeId>,
    by_needs: FxHashMap<(Origin<'a>, u32, u32, Gpus, bool), ShapeId>,
}

impl<'a> Catalog<'a> {
    pub fn new(cluster: &'a Cluster, settings: &'a Settings) -> Self {
        let expected = cluster.definitions.len();
        Self {
            cluster,
            settings,
            shapes: IndexVec::with_capacity(expected),
            roles: IndexVec::new(),
            constraints: FxHashMap::default(),
            services: cluster.services.iter().map(|service| (service.name.as_str(), service)).collect(),
            subnets: SubnetIndex::of(cluster),
            latest: FxHashMap::with_capacity_and_hasher(expected, FxBuildHasher),
            by_sizes: FxHashMap::with_capacity_and_hasher(2 * expected, FxBuildHasher),
            by_needs: FxHashMap::with_capacity_and_hasher(expected, FxBuildHasher),
        }
    }

    pub fn finish(self) -> (Rc<Shapes>, IndexVec<ShapeId, Role>) {
        (Rc::new(self.shapes), self.roles)
    }

    pub fn of_task(&mut self, task: &'a Task) -> ShapeId {
        // Nearly all tasks of a definition are alike, and this is quicker than hashing all that could differ.
        let is_alike = |(other, _): &&(&Task, _)| {
            (&other.group, &other.provider, &other.sizes) == (&task.group, &task.provider, &task.sizes)
        };
        if let Some(&(_, shape)) = self.latest.get(&*task.definition).filter(is_alike) {
            return shape;
        }
        let shape = self.find((&task.definition, task.service(), task.provider.as_deref()), Some(&task.sizes));
        self.latest.insert(&task.definition, (task, shape));
        shape
    }

    /// The tasks that a set would start from this definition. `role` is `Counted` or `Asked`, for shapes that are new.
    pub fn of_service(&mut self, service: &'a Service, rollout: &'a Rollout, definition: &'a str, role: Role) -> Split {
        Split::new(&rollout.providers, |provider| {
            self.in_role(&role, |catalog| catalog.find((definition, Some(&service.name), provider), None))
        })
    }

    /// A standalone task.
    pub fn of_definition(&mut self, definition: &'a str, role: Role) -> ShapeId {
        self.in_role(&role, |catalog| catalog.find((definition, None, None), None))
    }

    pub fn of_size(&mut self, size: Size, role: Role) -> ShapeId {
        let sizes = Sizes { cpu: Some(size.cpu), memory: Some(size.memory), containers: Vec::new() };
        let definition = Definition { name: size.to_string(), sizes, ..Definition::default() };
        self.in_role(&role, |catalog| catalog.add(Shape::new(Arc::new(definition), &AS_DEFINED), false))
    }

    fn in_role(&mut self, role: &Role, find: impl FnOnce(&mut Self) -> ShapeId) -> ShapeId {
        let first_new = self.shapes.next_idx();
        let shape = find(self);
        if shape >= first_new && *role == Role::Asked && self.roles[shape] != Role::Daemon {
            self.roles[shape] = Role::Asked;
        }
        shape
    }

    /// `shown` are the sizes of a task that exists.
    fn find(&mut self, origin: Origin<'a>, shown: Option<&'a Sizes>) -> ShapeId {
        if let Some(&shape) = self.by_sizes.get(&(origin, shown)) {
            return shape;
        }
        let (name, service, _) = origin;
        let unknown = || Arc::new(Definition { name: name.to_owned(), ..Definition::default() });
        let definition = self.cluster.definitions.get(name).cloned().unwrap_or_else(unknown);
        let shape = Shape::new(definition, shown.unwrap_or(&AS_DEFINED));
        let rollouts = service.and_then(|name| self.services.get(name)).map_or(&[][..], |service| &service.rollouts);
        let needs = match rollouts.iter().find(|rollout| rollout.definition == name) {
            Some(rollout) => Some(&rollout.needs),
            // The service's settings may have changed with the revision that replaces this task.
            None if shown.is_some() => None,
            None => rollouts.first().map(|rollout| &rollout.needs),
        };
        let key = (origin, shape.cpu, shape.memory, shape.gpus, needs.is_some());
        let id = match self.by_needs.get(&key) {
            Some(&id) => id,
            None => self.add_from(origin, shape, needs),
        };
        self.by_needs.insert(key, id);
        self.by_sizes.insert((origin, shown), id);
        id
    }

    /// Adds a shape that has only its sizes so far.
    fn add_from(
        &mut self,
        (definition, service, provider): Origin<'a>,
        mut shape: Shape,
        needs: Option<&ServiceNeeds>,
    ) -> ShapeId {
        shape.provider = provider.map(str::to_owned);
        if let Some(service) = service {
            (shape.service, shape.group) = (Some(service.into()), ["service:", service].concat().into());
        }
        let service = service.and_then(|name| self.services.get(name).copied());
        shape.distinct = service.is_some_and(|service| service.distinct_instance);
        let of_definition = self.cluster.definitions.get(definition).map(|definition| &definition.constraints);
        for text in of_definition.into_iter().chain(service.map(|service| &service.constraints)).flatten() {
            let constraint = self.constraints.entry(text).or_insert_with(|| Rc::new(Constraint::new(text)));
            shape.constraints.push(constraint.clone());
        }
        for need in &shape.definition.unknown_needs {
            shape.constraints.push(Rc::new(Constraint::unknown_need(need)));
        }
        if let Some(needs) = needs {
            shape.definition = service_needs::added_to(&shape.definition, needs);
            if shape.definition.interface {
                self.subnets.add_named(&mut shape, &needs.subnets);
            }
        } else if shape.definition.interface && shape.service.is_none() {
            self.subnets.add_seen(&mut shape);
        }
        let started_at_boot = shape.service.is_none() && self.settings.is_daemon(shape.family());
        self.add(shape, started_at_boot || service.is_some_and(|service| self.settings.is_daemon_service(service)))
    }

    fn add(&mut self, shape: Shape, daemon: bool) -> ShapeId {
        self.roles.push(if daemon {
            Role::Daemon
        } else if self.settings.ignores(shape.family())
            || shape.service.as_ref().is_some_and(|name| self.settings.ignores_service(name))
        {
            Role::Ignored
        } else if shape.cpu == 0 && shape.memory == 0 {
            Role::NoSize
        } else {
            Role::Counted
        });
        self.shapes.push(shape)
    }
}

/// A warning for each.
pub fn unreadable_constraints(shapes: &Shapes) -> Vec<String> {
    let mut warnings = Vec::new();
    for shape in shapes {
        for constraint in &shape.constraints {
            let Some(why) = constraint.error() else { continue };
            let (name, text) = (shape.name(), quoted(&constraint.text));
            warnings
                .push(format!("{name}: the constraint {text} cannot be read ({why}), so it can only lower the count"));
        }
    }
    warnings
}
