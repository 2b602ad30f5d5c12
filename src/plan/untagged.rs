//! A cluster that has no tagged group, as if its groups were tagged. Their sizes are not known, so none has a minimum.

use std::collections::BTreeMap;

use crate::cluster::Cluster;
use crate::cluster::model::{Group, MOST_INSTANCES, Member};
use crate::room::workload::Workload;

pub fn as_if_tagged(workload: &Workload) -> Cluster {
    let mut groups: BTreeMap<&str, Group> = BTreeMap::new();
    for record in workload.hosts.iter().map(|host| host.instance) {
        let Some(outsider) = workload.cluster.outsiders.get(&record.ec2_id) else { continue };
        let empty = || Group { name: outsider.group.clone(), max: MOST_INSTANCES, ..Group::default() };
        let group = groups.entry(&outsider.group).or_insert_with(empty);
        let zone = record.zone().to_owned();
        if !group.zones.contains(&zone) {
            group.zones.push(zone.clone());
        }
        group.desired += u32::from(outsider.lifecycle.is_serving());
        group.members.push(Member {
            id: record.ec2_id.clone(),
            zone,
            lifecycle: outsider.lifecycle.clone(),
            ..Member::default()
        });
    }
    Cluster { groups: groups.into_values().collect(), ..workload.cluster.clone() }
}
