//! A replica service's tasks, and those that ECS would start now.

use super::{ShapeId, Shapes, Split};
use crate::cluster::model::{Rollout, Service, Task};
use crate::room::placement::Shape;

/// One of a service's sets. It has several only while a blue/green deployment or task sets run side by side.
pub struct Replicas<'a> {
    pub service: &'a Service,
    pub rollout: &'a Rollout,
    /// As for a new deployment, with no task started.
    pub split: Split,
    /// Without those on draining instances, which are as good as missing.
    pub tasks: Vec<(&'a Task, ShapeId)>,
    pub deploying: bool,
    /// What it is short of its desired count, and ECS has not created.
    pub missing: Vec<(ShapeId, u32)>,
    /// What a rolling deployment would start now beyond that, and cannot make room for itself.
    pub surge: Vec<(ShapeId, u32)>,
}

impl<'a> Replicas<'a> {
    /// `draining` is how many more tasks it has on draining instances.
    pub(super) fn new(
        (service, rollout): (&'a Service, &'a Rollout),
        split: Split,
        tasks: Vec<(&'a Task, ShapeId)>,
        draining: u32,
        shapes: &Shapes,
    ) -> Self {
        let is_rolling = service.rolling || !service.replaced.is_empty();
        let deploying = !rollout.failed && (is_rolling || service.rollouts.len() > 1);
        let mut replicas = Self { service, rollout, split, tasks, deploying, missing: Vec::new(), surge: Vec::new() };
        if rollout.failed {
            return replicas;
        }
        let current: Vec<&Task> = replicas.current_tasks().collect();
        let (split, all) = (replicas.split.after(current.iter().copied()), replicas.tasks.len() as u32);
        let missing = rollout.desired.saturating_sub(all);
        replicas.missing = split.next(missing);
        if is_rolling && !makes_its_own_room(service, &shapes[split.first_shape()]) {
            let allowed = service.most_tasks().saturating_sub(all + draining);
            let due = split.next(allowed.min(rollout.desired.saturating_sub(current.len() as u32)));
            let beyond = |((shape, due), (_, missing)): ((_, u32), &(_, u32))| (shape, due.saturating_sub(*missing));
            replicas.surge = due.into_iter().zip(&replicas.missing).map(beyond).collect();
        }
        replicas
    }

    /// All but those that a rolling deployment is to replace.
    pub fn current_tasks(&self) -> impl Iterator<Item = &'a Task> {
        self.tasks.iter().map(|&(task, _)| task).filter(|task| !self.is_to_be_replaced(task))
    }

    /// What it is short of its desired count: the tasks that have no instance, and those that are missing.
    pub fn backlog(&self) -> impl Iterator<Item = (ShapeId, u32)> {
        let unplaced = self.tasks.iter().filter(|(task, _)| task.instance.is_none()).map(|&(_, shape)| (shape, 1));
        unplaced.chain(self.missing.iter().copied().filter(|&(_, count)| count > 0))
    }

    pub fn is_of_newest_deployment(&self, task: &Task) -> bool {
        belongs(task, self.rollout, self.service) && !self.is_to_be_replaced(task)
    }

    /// A forced deployment keeps its definition, so only the deployment that started a task tells.
    fn is_to_be_replaced(&self, task: &Task) -> bool {
        let replaced = &self.service.replaced;
        (self.service.rolling || !replaced.is_empty())
            && (task.definition != self.rollout.definition
                || task.started_by.as_ref().is_some_and(|id| replaced.contains(id)))
    }
}

/// Where only one of its tasks fits on an instance, ECS stops an old one if it may, and starts the new one there.
pub fn makes_its_own_room(service: &Service, shape: &Shape) -> bool {
    service.stoppable_before_surge() > 0 && shape.one_per_instance().is_some()
}

/// Whether a service's task is one of this set. A task that names no set goes to the first with its definition.
pub(super) fn belongs(task: &Task, rollout: &Rollout, service: &Service) -> bool {
    let started = |set: &&Rollout| task.started_by.as_ref().is_some_and(|id| set.ids.contains(id));
    let by_definition = || service.rollouts.iter().find(|set| set.definition == task.definition);
    rollout.ids.is_empty()
        || service.rollouts.iter().find(started).or_else(by_definition).is_some_and(|set| std::ptr::eq(set, rollout))
}
