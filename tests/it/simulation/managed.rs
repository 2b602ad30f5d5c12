//! What grows a group that has `aot_scaling=in`: a model of managed scaling, an instance at a time.

use super::settled::would_help;
use crate::fakes::standin::scheduler::{self, Request};
use crate::fakes::standin::*;
use crate::fakes::world::{is_serving, next_request, work_on};

/// Says whether it raised a group. Below a target of 100 it `keeps_one_empty`, and so buys back what we remove.
pub fn scale_out(account: &mut Account, groups: &[String], keeps_one_empty: bool) -> bool {
    let cluster = &account.clusters[PROD];
    let needs_one = |name: &&String| {
        let group = &account.groups[*name];
        let serving = || group.members.iter().filter(|member| is_serving(member));
        let has_joined = |member: &Member| cluster.instances.values().any(|one| one.ec2_id == member.ec2_id);
        let is_settled = serving().count() == group.desired as usize && serving().all(has_joined);
        let is_full = || serving().all(|member| work_on(cluster, &member.ec2_id).next().is_some());
        is_settled
            && group.desired < group.max
            && (keeps_one_empty && is_full() || waiting(account).any(|task| would_help(account, group, &task)))
    };
    let name = groups.iter().find(needs_one);
    name.inspect(|name| account.group(name).desired += 1).is_some()
}

/// The next task of each service that ECS would start now but for room, and the standalone tasks that have no instance.
fn waiting(account: &Account) -> impl Iterator<Item = Request> {
    let cluster = &account.clusters[PROD];
    let wanted = || cluster.tasks.values().filter(|task| task.is_wanted());
    let is_short = move |service: &&Service| {
        let group = service.group();
        let own = || wanted().filter(|task| task.group == group);
        let is_staying = |task: &&Task| {
            task.set == Some(service.sets[0].id)
                && task.instance.is_some_and(|on| cluster.instances[&on].status == "ACTIVE")
        };
        own().filter(is_staying).count() < service.desired as usize && own().count() < service.most_tasks()
    };
    let short = cluster.services.values().filter(|service| !service.daemon).filter(is_short);
    let queued = wanted().filter(|task| task.instance.is_none());
    // The world may not have got round to one that has room.
    let has_no_room = move |request: &Request| {
        let mut open = cluster.instances.values().filter(|one| one.status == "ACTIVE" && one.connected);
        !open.any(|one| scheduler::fits(cluster, one, request))
    };
    (short.filter_map(|service| next_request(account, &service.name)).filter(has_no_room))
        .chain(queued.map(|task| Request::standalone(PROD, task.definition.clone())))
}
