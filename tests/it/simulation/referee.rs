//! Judges each write twice: against what that invocation had read, and against the truth as the write arrives.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::load::{Loads, TARGET, fleet, reserved_cpu};
use super::records::has_local_volume;
use crate::fakes::standin::*;
use crate::fakes::world::{Harm, Trouble, World, is_daemon, is_serving, work_on, zone_sizes};

#[derive(Debug)]
pub enum Attempt<'a> {
    Resize {
        group: &'a str,
        desired: u32,
    },
    Terminate(&'a str),
    /// A termination that leaves desired capacity as it is.
    Replace(&'a str),
    Drain(Id),
    Activate(Id),
    PutTags {
        group: &'a str,
        tags: &'a [(String, String)],
    },
    DeleteTags {
        group: &'a str,
        keys: &'a [String],
    },
    Attribute {
        name: &'a str,
        value: Option<&'a str>,
        on: Vec<Id>,
    },
    Replicas {
        service: &'a str,
        desired: u32,
    },
    ServiceTag {
        key: &'a str,
        value: &'a str,
    },
}

/// Everything as a write finds it, with what no call shows.
#[derive(Clone, Copy)]
pub struct Truth<'a> {
    pub account: &'a Account,
    pub world: &'a World,
    pub loads: &'a Loads,
}

/// What one invocation has been told.
#[derive(Default)]
pub struct Seen {
    pub has_published: bool,
    pub is_wake: bool,
    groups: BTreeMap<String, GroupLook>,
    /// The work on each instance, if it was read after the count was published.
    instances: BTreeMap<Id, Vec<Id>>,
    terminated: BTreeSet<String>,
    /// The tasks that it was told are not protected.
    unprotected: BTreeSet<Id>,
}

struct GroupLook {
    min: u32,
    max: u32,
    /// Less what the invocation has terminated since.
    desired: u32,
    serving: BTreeSet<String>,
    /// Not the read that the plan was made from, and no resize has used it yet.
    is_second_look: bool,
}

impl Seen {
    pub fn group(&mut self, group: &Group) {
        let Group { min, max, desired, .. } = *group;
        let is_second_look = self.groups.contains_key(&group.name);
        self.groups
            .insert(group.name.clone(), GroupLook { min, max, desired, serving: serving(group), is_second_look });
    }

    pub fn instance(&mut self, cluster: &Cluster, instance: &Instance) {
        if self.has_published {
            self.instances.insert(instance.id, running_work(cluster, instance.id).map(|task| task.id).collect());
        }
    }

    pub fn protection(&mut self, task: &Task) {
        self.unprotected.extend((!task.protected).then_some(task.id));
    }

    pub fn publish(&mut self) {
        self.has_published = true;
        self.groups.values_mut().for_each(|look| look.is_second_look = false);
    }
}

/// How often each thing happened, by name.
pub type Tally = BTreeMap<&'static str, u64>;

pub const REPLACED: &str = "window: a service's task landed just before our drain, and ECS replaced it";
pub const OVERWRITTEN: &str = "window: a raise just before our write was overwritten";

pub const STOPPED: &str = "emergency stops in mid-drain";

#[derive(Default)]
pub struct Referee {
    /// Each is a rule and the particulars.
    pub broken: Vec<(&'static str, String)>,
    pub tally: Tally,
    pub drained_by_others: BTreeSet<Id>,
    /// Groups that an operator, or an overwritten raise, has left with more instances than desired.
    pub lowered: BTreeSet<String>,
    /// Since these invocations began, the account has changed behind their back, or a read was stale.
    pub has_raced: bool,
    /// The instances whose marks they have deleted.
    pub cleared_marks: BTreeSet<Id>,
    /// The count that we last gave each service.
    steps: BTreeMap<String, u32>,
    /// Likewise a group was switched off, which a write under way cannot know.
    pub was_stopped_meanwhile: bool,
    /// The groups that have lost an outdated instance before any new one had proved itself.
    pub gone_untried: BTreeSet<String>,
    /// Instances that we have drained with tasks on them.
    moving: BTreeSet<Id>,
    /// Tasks that landed between our last look at an instance and our drain.
    slipped_in: BTreeSet<Id>,
    /// When each machine was last seen with work.
    last_busy: BTreeMap<String, Timestamp>,
}

impl Referee {
    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn require(&mut self, holds: bool, rule: &'static str, particulars: impl std::fmt::Debug) {
        if !holds {
            self.broken.push((rule, format!("{particulars:?}")));
        }
    }

    /// Call after each change to the account that is not ours.
    pub fn observe(&mut self, account: &Account) {
        let cluster = &account.clusters[PROD];
        let work = cluster.tasks.values().filter(|task| !task.has_stopped() && !is_daemon(cluster, task));
        for instance in work.filter_map(|task| task.instance).collect::<BTreeSet<_>>() {
            self.last_busy.insert(cluster.instances[&instance].ec2_id.clone(), account.now);
        }
        self.lowered.retain(|name| serving(&account.groups[name]).len() > account.groups[name].desired as usize);
    }

    pub fn note_drained_arrivals(&mut self, account: &Account, world: &World) {
        if world.trouble.values().any(|trouble| *trouble == Trouble::JoinsDrained) {
            let instances = account.clusters[PROD].instances.values();
            let arrived = instances.filter(|one| one.status == "DRAINING" && one.registered_at == account.now);
            self.drained_by_others.extend(arrived.filter(|one| drain_mark(one).is_none()).map(|one| one.id));
        }
    }

    /// Also for a write that gets lost on its way.
    pub fn judge_intent(&mut self, seen: &mut Seen, attempt: &Attempt<'_>) {
        let removes = matches!(attempt, Attempt::Drain(_) | Attempt::Terminate(_) | Attempt::Replace(_));
        self.require(!(seen.is_wake && removes), "a wake removes nothing", attempt);
        match *attempt {
            Attempt::Resize { group, desired } => {
                let look = seen.groups.get_mut(group).expect("the group was read");
                self.require(
                    std::mem::take(&mut look.is_second_look),
                    "each resize follows a read of its own",
                    attempt,
                );
                self.require(
                    desired > look.desired,
                    "we write only a desired capacity above the one just read",
                    attempt,
                );
                self.require((look.min..=look.max).contains(&desired), "sizes stay within min and max", attempt);
            }
            Attempt::Terminate(ec2_id) => {
                self.require(seen.terminated.insert(ec2_id.into()), "a termination is not sent again", attempt);
                let look = seen.groups.values().find(|look| look.serving.contains(ec2_id));
                self.require(look.is_some(), "we terminate only what its group showed in service", attempt);
                self.require(look.is_none_or(|look| look.desired > look.min), "sizes stay within min and max", attempt);
            }
            Attempt::PutTags { tags, .. } => {
                self.require(tags.iter().all(|(key, _)| is_state(key)), "we write only our own keys", attempt);
            }
            Attempt::DeleteTags { keys, .. } => {
                self.require(keys.iter().all(|key| is_state(key)), "we write only our own keys", attempt);
            }
            Attempt::Attribute { name, value, .. } => {
                self.require(is_state(name), "we write only our own keys", attempt);
                self.require(value.is_none_or(|value| value.starts_with("v1 ")), "state has a version", attempt);
            }
            Attempt::ServiceTag { key, value } => {
                self.require(is_state(key), "we write only our own keys", attempt);
                self.require(value.starts_with("v1 "), "state has a version", attempt);
            }
            Attempt::Replicas { .. } => self.require(!seen.is_wake, "a wake scales no service", attempt),
            Attempt::Drain(_) | Attempt::Activate(_) | Attempt::Replace(_) => {}
        }
    }

    pub fn judge_effect(&mut self, truth: Truth, seen: &mut Seen, attempt: &Attempt<'_>) {
        let (account, cluster) = (truth.account, &truth.account.clusters[PROD]);
        let group_of_record = |id| group_of(account, &cluster.instances.get(id)?.ec2_id);
        const ANY_MODE: &[&str] = &["auto", "out", "in", "plan", "off"];
        let (touched, modes): (Vec<&Group>, &[&str]) = match attempt {
            Attempt::Terminate(ec2_id) | Attempt::Replace(ec2_id) => {
                (Vec::from_iter(group_of(account, ec2_id)), &["auto", "in"])
            }
            Attempt::Drain(id) => (Vec::from_iter(group_of_record(id)), &["auto", "in"]),
            // Our own drains are taken back whatever the tags say.
            Attempt::Activate(id) => (Vec::from_iter(group_of_record(id)), ANY_MODE),
            Attempt::Attribute { name, value, on } => {
                // Another pass may have cleared the mark since this one read it.
                let is_marked = |id| {
                    let is_claim = name.starts_with("aot_state_claim_") && self.cleared_marks.contains(id);
                    is_claim || cluster.instances.get(id).is_none_or(|one| drain_mark(one).is_some())
                };
                let takes_back = *name != "aot_state_clock" && (value.is_none() || on.iter().all(is_marked));
                self.cleared_marks.extend(on.iter().filter(|_| *name == "aot_state_drain" && value.is_none()));
                let modes = if takes_back || self.has_raced { ANY_MODE } else { &["auto", "out", "in"] };
                (on.iter().filter_map(group_of_record).collect(), modes)
            }
            &Attempt::Replicas { service, desired } => return self.judge_replicas(truth, service, desired),
            Attempt::ServiceTag { .. } => {
                // A step that is stored on a stale read may be any, and may be gone back to.
                let services = cluster.services.keys().filter(|_| self.has_raced);
                return self.steps.extend(services.map(|name| (name.clone(), u32::MAX)));
            }
            // A release ends a reservation, whatever the switches say.
            Attempt::DeleteTags { .. } if !seen.has_published => (Vec::new(), &[]),
            Attempt::Resize { group, .. } => (vec![&account.groups[*group]], &["auto", "out"]),
            Attempt::PutTags { group, .. } | Attempt::DeleteTags { group, .. } => {
                (vec![&account.groups[*group]], &["auto", "out", "in"])
            }
        };
        let allowed = |group: &&Group| modes.contains(&group.tag_value("aot_scaling").unwrap());
        let is_allowed = touched.iter().all(allowed) || self.was_stopped_meanwhile;
        self.require(is_allowed, "we write only what aot_scaling allows", attempt);
        if let (Attempt::Terminate(ec2_id) | Attempt::Replace(ec2_id), Some(group)) = (attempt, touched.first()) {
            self.judge_renewal(truth, group, ec2_id);
        }

        match (attempt, touched.first()) {
            (&Attempt::Resize { desired, .. }, Some(group)) => {
                self.count("resizes");
                if desired < group.desired {
                    self.count(OVERWRITTEN);
                    self.lowered.insert(group.name.clone());
                }
            }
            (Attempt::Terminate(ec2_id), Some(group)) => self.judge_termination(account, seen, group, ec2_id),
            (Attempt::Replace(ec2_id), Some(group)) => {
                self.require(is_on(group, "aot_repair") || is_on(group, "aot_renew"), OPTED_IN, attempt);
                match cluster.instances.values().rfind(|instance| instance.ec2_id == *ec2_id) {
                    Some(newest) => self.judge_tasks_left(account, newest),
                    None => self.count("replacements of instances that never joined"),
                }
            }
            (Attempt::Drain(id), Some(group)) => self.judge_drain(truth, seen, group, &cluster.instances[id]),
            (Attempt::Activate(id), _) => {
                self.count("reactivations");
                self.require(!self.drained_by_others.contains(id), "we leave alone what others drained", attempt);
            }
            _ => {}
        }
    }

    fn judge_replicas(&mut self, Truth { account, loads, .. }: Truth, name: &str, to: u32) {
        let from = account.clusters[PROD].services[name].desired;
        let is_on =
            account.groups.values().any(|group| !matches!(group.tag_value("aot_scaling"), Some("off" | "plan")));
        self.require(is_on || self.was_stopped_meanwhile, "we write only what aot_scaling allows", name);
        self.count(if to > from { "services grown" } else { "services shrunk" });
        let stepped_to = self.steps.insert(name.into(), to).unwrap_or(0);
        // ECS has no compare-and-set.
        if !self.has_raced {
            let need = (loads.services[name].peak / TARGET).ceil() as u32;
            // What the tasks that a reset has stopped were doing cannot be known, so any of them may come back.
            let undone = Some(loads.services[name].ran_lately()).filter(|&ran| ran > 2 * from).unwrap_or(0);
            self.require(
                to <= from.max(need).max(undone).max(stepped_to),
                "replicas follow load, and nothing else",
                (name, from, to, need),
            );
            self.require(2 * to >= from || to == 9, "a step takes at most half", (name, from, to));
        }
    }

    /// Where no room can be bought, one old instance may go first.
    fn judge_renewal(&mut self, Truth { account, world, .. }: Truth, group: &Group, ec2_id: &str) {
        let (cluster, hosts) = (&account.clusters[PROD], || fleet(account));
        // A new instance may prove itself, and then go as idle.
        if group.members.iter().any(|it| it.ec2_id == ec2_id && !is_old(group, it)) {
            self.gone_untried.remove(&group.name);
        }
        if hosts().any(|one| one.ec2_id == ec2_id && why_drained(one) == Why::Renewal) && !self.has_raced {
            let is_new = |one: &&Instance| group.members.iter().any(|it| it.ec2_id == one.ec2_id && !is_old(group, it));
            let fails = |one: &Instance| {
                // Without a health check, only an old task that has to stay shows that a new one is not accepted.
                let looks_sound = |task: &Task| {
                    let tasks = cluster.tasks.values().filter(|other| other.group == task.group && other.is_wanted());
                    let desired = cluster.services[&task.group["service:".len()..]].desired as usize;
                    !task.definition.health_check && tasks.count() <= desired
                };
                let on_trial = || running_work(cluster, one.id).filter(|task| task.set.is_some());
                world.sick_hosts.contains(&one.id) && on_trial().next().is_some() && !on_trial().any(looks_sound)
            };
            if hosts().filter(is_new).all(fails) {
                let is_first = self.gone_untried.insert(group.name.clone());
                self.require(is_first, "no second old instance goes before a new one has proved itself", ec2_id);
                self.count("old instances that went first");
            } else {
                self.gone_untried.remove(&group.name);
            }
        }
    }

    /// What the whole cluster must be like before tasks are moved that could have stayed.
    fn judge_choice(&mut self, Truth { account, loads, .. }: Truth, instance: &Instance) {
        let (cluster, id) = (&account.clusters[PROD], instance.id);
        let in_zone = |zone: &str| Vec::from_iter(fleet(account).filter(|one| one.zone == zone));
        let is_cut_off = |zone: &str| in_zone(zone).len() > 1 && in_zone(zone).iter().all(|one| !one.connected);
        let outage = fleet(account).map(|one| one.zone.as_str()).find(|zone| is_cut_off(zone));
        self.require(outage.is_none(), "no task is moved by choice during an outage", (id, outage));

        if why_drained(instance) == Why::Consolidation
            && running_work(cluster, id).any(|task| task.definition.cpu.is_none())
        {
            let staying = fleet(account).filter(|one| one.id != id && one.status == "ACTIVE" && one.connected);
            let left: u32 = staying.map(|one| one.host.cpu).sum();
            let fits = loads.cluster_cpu.is_some_and(|used| used <= reserved_cpu(account) || 100 * used <= 81 * left);
            self.require(fits, "real use stays under 80%", (id, loads.cluster_cpu, left));
            self.count("moves of tasks that reserve no CPU");
        }
    }

    fn judge_drain(&mut self, truth: Truth, seen: &Seen, group: &Group, instance: &Instance) {
        let (id, cluster) = (instance.id, &truth.account.clusters[PROD]);
        self.require(!self.drained_by_others.contains(&id), "we leave alone what others drained", id);
        if instance.status == "DRAINING" {
            return;
        }
        self.count("drains");
        if group.tag_value("aot_scaling") == Some("in") {
            self.count("drains beside managed scaling");
        }
        self.require(instance.host.attributes.contains_key("aot_state_drain"), "a drain is marked first", id);
        if why_drained(instance) != Why::Idle {
            return self.judge_move(truth, seen, group, instance);
        }
        self.moving.remove(&id);
        let looked = seen.instances.get(&id).is_some_and(Vec::is_empty);
        self.require(looked, "a drain follows a second look that showed no work", id);
        for task in running_work(cluster, id) {
            self.count("tasks that slipped in before a drain");
            self.slipped_in.insert(task.id);
        }
    }

    fn judge_move(&mut self, truth: Truth, seen: &Seen, group: &Group, instance: &Instance) {
        let (Truth { account, world, .. }, cluster) = (truth, &truth.account.clusters[PROD]);
        let (id, is_repair) = (instance.id, why_drained(instance) == Why::Repair);
        let (what, tag) = match why_drained(instance) {
            Why::Repair => ("drains to repair", "aot_repair"),
            Why::Renewal => ("drains to renew", "aot_renew"),
            Why::Preference => ("drains for a preferred group", "aot_consolidate"),
            Why::Idle | Why::Consolidation => ("drains to consolidate", "aot_consolidate"),
        };
        self.count(what);
        self.moving.insert(id);
        self.require(is_on(group, tag), OPTED_IN, id);
        let is_outdated = group.members.iter().any(|member| member.ec2_id == instance.ec2_id && is_old(group, member));
        self.require(is_outdated || tag != "aot_renew", "we renew only what is outdated", id);
        if !is_repair && !self.has_raced {
            self.judge_choice(truth, instance);
        }
        self.require(!is_repair || !instance.connected || instance.impaired, "we repair only what is broken", id);
        let looked = seen.instances.get(&id);
        self.require(looked.is_some(), "a drain follows a second look", id);
        for task in running_work(cluster, id).filter(|task| looked.is_some_and(|tasks| tasks.contains(&task.id))) {
            self.require(task.set.is_some(), "no drain starts on a standalone task", task.id);
            self.require(
                !task.protected && seen.unprotected.contains(&task.id),
                "no drain starts on a protected task",
                task.id,
            );
            let Some(service) = cluster.services.values().find(|service| service.group() == task.group) else {
                continue;
            };
            self.require(!keeps_data(cluster, task), KEEPS_DATA, task.id);
            // Nothing shows us a sick task that has no health check.
            let is_healthy = |task: &Task| {
                let is_hidden = !task.definition.health_check && world.sick.contains_key(&service.name);
                is_hidden || world.is_healthy(account, task)
            };
            let stays = |other: &Task| {
                let is_elsewhere =
                    |on: Id| on != id && cluster.instances[&on].status == "ACTIVE" && !world.dead.contains(&on);
                let is_own = other.group == task.group && other.is_wanted();
                is_own && other.instance.is_some_and(is_elsewhere) && is_healthy(other)
            };
            let stays_up = service.fewest_tasks() > 0 || !is_healthy(task) || cluster.tasks.values().any(stays);
            let can_move = service.fewest_tasks() < service.most_tasks();
            if !is_repair && !self.has_raced {
                self.require(stays_up, "no service loses its last healthy task because of us", task.id);
                self.require(can_move, "we drain only what ECS can move", task.id);
            }
            if service.fewest_tasks() == 0 {
                self.count("moves of tasks that stop first");
            }
        }
    }

    /// Only a dead agent's tasks may be left, and only once ECS has given them up for others.
    fn judge_tasks_left(&mut self, account: &Account, newest: &Instance) {
        let is_repair = why_drained(newest) == Why::Repair;
        let is_replaced = |task: &&Task| is_repair && task.set.is_some() && !task.is_wanted();
        let left = work_on(&account.clusters[PROD], &newest.ec2_id).filter(|task| !is_replaced(task));
        let left: Vec<_> = left.map(|task| task.id).collect();
        let cluster = &account.clusters[PROD];
        let with_data = work_on(cluster, &newest.ec2_id).find(|task| task.is_wanted() && keeps_data(cluster, task));
        self.require(with_data.is_none(), KEEPS_DATA, &newest.ec2_id);
        self.require(left.is_empty(), "we terminate no instance that holds a task", (&newest.ec2_id, left));
        match why_drained(newest) {
            Why::Idle => {}
            Why::Consolidation | Why::Preference => self.count("terminations after consolidating"),
            Why::Renewal => self.count("terminations of outdated instances"),
            Why::Repair => self.count("terminations of broken instances"),
        }
    }

    fn judge_termination(&mut self, account: &Account, seen: &mut Seen, group: &Group, ec2_id: &str) {
        let cluster = &account.clusters[PROD];
        let member = group.members.iter().find(|member| member.ec2_id == ec2_id).unwrap();
        let newest = cluster.instances.values().rfind(|instance| instance.ec2_id == ec2_id);
        self.count("terminations");
        newest.into_iter().for_each(|newest| self.judge_tasks_left(account, newest));
        // A second decrement would leave the choice of the next victim to the termination policy.
        self.require(is_serving(member), "we terminate no instance twice", ec2_id);
        let drained = newest.is_some_and(|one| one.status == "DRAINING" && !self.drained_by_others.contains(&one.id));
        self.require(drained, "we terminate only what we have drained", ec2_id);
        let kept = newest.is_some_and(|instance| instance.host.attributes.contains_key("aot_keep"));
        let protected = member.protected && !group.protects_new_instances;
        self.require(!kept && !protected, "aot_keep and protection are honoured", ec2_id);
        let idle = SignedDuration::from_mins(group.tag_value("aot_idle_minutes").unwrap().parse().unwrap());
        // Stored times are whole seconds.
        let idled = |at: &Timestamp| account.now.duration_since(*at) + SignedDuration::from_secs(1) >= idle;
        let was_idle = newest.is_none_or(|newest| why_drained(newest) == Why::Idle);
        self.require(
            !was_idle || self.last_busy.get(ec2_id).is_none_or(idled),
            "an instance idles before it goes",
            ec2_id,
        );

        if let Some(look) = seen.groups.get_mut(&group.name) {
            let sizes = zone_sizes(group);
            let unbalances = sizes.values().max() > sizes.get(member.zone.as_str());
            // No one can know what Auto Scaling, Spot or another pass does after the last read.
            let as_read =
                look.serving.iter().filter(|id| *id == ec2_id || !seen.terminated.contains(*id)).eq(&serving(group));
            if unbalances && is_serving(member) && !group.suspended.contains(&"AZRebalance") {
                self.count("terminations in a zone that had stopped being a fullest one since the last read");
                self.require(!as_read, "we take only from a fullest zone", (ec2_id, sizes));
            }
            look.desired = look.desired.saturating_sub(1);
        }
    }

    pub fn judge_harm(&mut self, harm: &Harm) {
        match harm {
            Harm::Replaced { task, .. } if self.slipped_in.remove(task) => self.count(REPLACED),
            Harm::Replaced { instance, .. } if self.moving.contains(instance) => self.count("tasks moved"),
            Harm::Replaced { instance, .. } => {
                let by_others = self.drained_by_others.contains(instance);
                self.require(by_others, "our drains move no task but one that had just landed", harm);
            }
            Harm::ScaledIn { group, .. } => {
                self.require(self.lowered.contains(group), "we never make the termination policy choose", harm);
            }
            // Our part in this is judged at each termination.
            Harm::Rebalanced { .. } => {}
        }
    }
}

const KEEPS_DATA: &str = "no instance is drained or terminated while a task keeps data on it";
const OPTED_IN: &str = "tasks are moved and instances replaced only where a tag asks for it";

#[derive(PartialEq)]
enum Why {
    Idle,
    Consolidation,
    Preference,
    Renewal,
    Repair,
}

fn drain_mark(instance: &Instance) -> Option<&str> {
    instance.host.attributes.get("aot_state_drain")?.as_deref()
}

fn why_drained(instance: &Instance) -> Why {
    match drain_mark(instance).and_then(|mark| mark.split_once("why:")) {
        None => Why::Idle,
        Some((_, why)) if why.starts_with("move") => Why::Consolidation,
        Some((_, why)) if why.starts_with("back") => Why::Preference,
        Some((_, why)) if why.starts_with("old") => Why::Renewal,
        Some(_) => Why::Repair,
    }
}

pub fn is_our_drain(instance: &Instance) -> bool {
    instance.status == "DRAINING" && drain_mark(instance).is_some()
}

fn is_on(group: &Group, tag: &str) -> bool {
    group.tag_value(tag) == Some("yes")
}

fn is_old(group: &Group, member: &Member) -> bool {
    member.template_number != group.template_number()
}

fn keeps_data(cluster: &Cluster, task: &Task) -> bool {
    let service = task.group.strip_prefix("service:").map(|name| &cluster.services[name]);
    has_local_volume(&task.definition) && service.is_none_or(|service| !service.tags.contains_key("aot_keep"))
}

fn is_state(key: &str) -> bool {
    key.starts_with("aot_state_")
}

fn serving(group: &Group) -> BTreeSet<String> {
    group.members.iter().filter(|member| is_serving(member)).map(|member| member.ec2_id.clone()).collect()
}

fn running_work(cluster: &Cluster, instance: Id) -> impl Iterator<Item = &Task> {
    cluster.tasks_on(instance).filter(|task| task.is_wanted() && !is_daemon(cluster, task))
}

fn group_of<'a>(account: &'a Account, ec2_id: &str) -> Option<&'a Group> {
    account.groups.values().find(|group| group.members.iter().any(|member| member.ec2_id == ec2_id))
}
