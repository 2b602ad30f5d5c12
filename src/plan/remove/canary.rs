//! Whether a group's new instances can be trusted, so that its outdated ones may go.

use jiff::SignedDuration;
use rustc_hash::FxHashSet;

use crate::cluster::model::{Task, split_template};
use crate::cluster::state::{BackOff, RemovalReason, Renewal, whole_seconds};
use crate::plan::hold::RemovalHold;
use crate::plan::input::{GroupInput, Input};
use crate::plan::movable::{self, TIME_TO_MOVE, TIME_TO_PROVE};
use crate::plan::outdated::Difference;
use crate::plan::remaining::RemainingGroup;
use crate::room::workload::Host;

const FIRST_WAIT: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone)]
pub struct Canary {
    /// Brought up to date.
    pub record: Renewal,
    pub has_proved_itself: bool,
    /// Until then, the instances that are not outdated and yet show nothing of the change, by EC2 id.
    pub bystanders: Vec<String>,
    /// A service's task runs on a new instance, so time will tell.
    pub is_on_trial: bool,
    /// It has yet to prove itself, and there are tasks to try it on.
    pub awaits_a_task: bool,
    /// Why no old instance is drained for now.
    pub failure: Option<RemovalHold>,
}

impl Canary {
    /// `None` unless the group has instances to renew.
    pub fn of(input: &Input, group: &GroupInput) -> Option<Self> {
        if !group.renews() || group.outdated.members.is_empty() || input.reads.removal_fault.is_some() {
            return None;
        }
        let (services, now, key) = (&input.services, input.workload.now(), group.outdated.image_key);
        let record = match &group.state.renewal {
            stored if stored.image.is_some_and(|(image, _)| image == key) => stored.clone(),
            _ => Renewal { image: Some((key, whole_seconds(now))), ..Renewal::default() },
        };
        let usable = input.workload.hosts_of(group.id).filter(|host| host.is_usable());
        let (old, new): (Vec<&Host>, Vec<&Host>) = usable.partition(|host| group.outdated.has(&host.instance.ec2_id));
        let (new, bystanders) = of_the_change(input, group, new, &record);
        let work = new.iter().flat_map(|host| services.work(host));
        let on_trial: Vec<_> =
            work.filter_map(|(task, shape)| Some((task, shape, services.of_shape(shape)?))).collect();
        let remaining = RemainingGroup::of(group.group);
        let is_kept = |host: &Host| remaining.keeps_by_choice(&host.instance.ec2_id, Some(host.instance)).is_some();
        let has_tasks_to_try = old
            .iter()
            .any(|host| host.busy && services.objection(host, RemovalReason::Outdated).is_none() && !is_kept(host));
        let has_proved_itself = if on_trial.is_empty() {
            // With no task to try it on, joining and staying is all that it can show.
            !has_tasks_to_try && new.iter().any(|host| now.duration_since(host.instance.registered_at) >= TIME_TO_PROVE)
        } else {
            // Until its service is steady, ECS has not accepted the task in place of another.
            on_trial
                .iter()
                .any(|&(task, shape, service)| services.has_proved_itself(task, shape) && movable::is_steady(service))
        };
        let has_had_its_time = |&(task, shape, service): &(&Task, _, _)| {
            now.duration_since(task.created_at) > movable::time_to_prove(service) + TIME_TO_MOVE
                && !services.has_proved_itself(task, shape)
        };
        let (is_on_trial, awaits_a_task) = (!on_trial.is_empty(), has_tasks_to_try && !has_proved_itself);
        let bystanders =
            bystanders.iter().filter(|_| !has_proved_itself).map(|host| host.instance.ec2_id.clone()).collect();
        let mut canary = Self { record, has_proved_itself, bystanders, is_on_trial, awaits_a_task, failure: None };
        if comes_outdated(input, group, &canary.record) {
            canary.fail(input);
        } else if has_proved_itself {
            canary.record.first = None;
        } else if canary.is_on_trial && on_trial.iter().all(has_had_its_time) {
            canary.fail(input);
        }
        // Once the late instance is gone, nothing but renewal might try another.
        let trouble = group.supply.trouble.as_ref().filter(|it| it.allowed == 0 || group.supply.launches.late > 0);
        let fault = match trouble {
            Some(_) => Some("do not launch, or do not join ECS"),
            None => canary.is_backing_off(input).then_some("get no task healthy, or come outdated themselves"),
        };
        canary.failure = fault.map(|fault| RemovalHold::NewInstancesFail { fault });
        Some(canary)
    }

    pub fn fail(&mut self, input: &Input) {
        if !self.is_backing_off(input) {
            let strikes = self.record.failures.map_or(0, |failures| failures.strikes).saturating_add(1);
            self.record.failures = Some(BackOff { at: whole_seconds(input.workload.now()), strikes });
        }
    }

    fn is_backing_off(&self, input: &Input) -> bool {
        self.record.failures.is_some_and(|failures| input.workload.now() < failures.until(FIRST_WAIT))
    }
}

/// Parts the hosts that can vouch for a change from the others. A mixed group may have several launch templates, of
/// which only one has changed. Until a service's task runs on a host of that one, whatever it launches now is on trial.
fn of_the_change<'h>(
    input: &Input,
    group: &GroupInput,
    current: Vec<&'h Host<'h>>,
    record: &Renewal,
) -> (Vec<&'h Host<'h>>, Vec<&'h Host<'h>>) {
    if group.group.other_templates.is_empty() {
        return (current, Vec::new());
    }
    let template = |id: &str| Some(split_template(&group.group.member(id)?.template)?.0);
    let changed: FxHashSet<_> = group.outdated.members.keys().map(|id| template(id)).collect();
    let is_of_changed = |host: &Host| changed.contains(&template(&host.instance.ec2_id));
    let is_tried = current.iter().any(|host| is_of_changed(host) && input.services.on(host).next().is_some());
    let came_since = |host: &Host| record.image.is_some_and(|(_, since)| host.instance.registered_at >= since);
    current.into_iter().partition(|host| is_of_changed(host) || !is_tried && came_since(host))
}

/// Whether an instance that was launched since the last try is outdated already, as one from a warm pool can be.
/// Renewal would then never end.
fn comes_outdated(input: &Input, group: &GroupInput, record: &Renewal) -> bool {
    let since = record.failures.map(|failures| failures.at).or(record.image.map(|(_, since)| since));
    group.outdated.members.iter().any(|(id, &difference)| {
        let launched = input.reads.ec2_instances.get(*id).map(|seen| whole_seconds(seen.launched_at));
        difference != Difference::Lifetime && launched > since
    })
}
