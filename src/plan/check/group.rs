//! Whether a group's own settings suit its tags.

use super::finding::{Finding, Findings};
use crate::cluster::model::Group;
use crate::cluster::settings::Mode;
use crate::cluster::settings::tags::tag_command;
use crate::plan::hold::{GrowthHold, Hold};
use crate::plan::output::GroupPlan;
use crate::plan::permissions::hands_off;
use crate::room::workload::TaggedGroup;
use crate::text::{plural, quoted, shell_word};

/// The most that SetInstanceProtection takes.
const INSTANCES_PER_COMMAND: usize = 50;

pub fn check(tagged: &TaggedGroup, plan: &GroupPlan, findings: &mut Findings) {
    let (group, mode) = (tagged.group, tagged.settings.mode);
    findings.mistakes.extend(refused_by_ecs(group));
    findings.mistakes.extend(without_effect(tagged));
    if mode == Mode::Off {
        return;
    }
    let barred = hands_off(group).map(|why| format!("the group {} cannot be scaled: {why}", group.name));
    findings.mistakes.extend(barred.map(|message| Finding::new("cannot_scale", message)));
    findings.mistakes.extend(too_small(group, plan));
    if let Some(finding) = unprotected(group) {
        findings.add(mode > Mode::Plan, finding);
    }
    if group.protects_new {
        findings.warnings.extend(stopped_by_protection(tagged));
    }
}

fn update(group: &Group, option: &str) -> String {
    format!("aws autoscaling update-auto-scaling-group --auto-scaling-group-name {} {option}", shell_word(&group.name))
}

/// The agent can copy an instance's tags to ECS, which takes fewer characters and may then refuse to register it.
fn refused_by_ecs(group: &Group) -> impl Iterator<Item = Finding> {
    group.propagated.iter().filter_map(|key| {
        let value = group.tags.get(key)?;
        let refused = key.chars().chain(value.chars()).find(|&c| !c.is_alphanumeric() && !" _.:/=+-@".contains(c))?;
        let message = format!(
            "the group {} propagates the tag {key} to its instances, and ECS refuses {} in a tag, so new ones may fail \
             to register; set PropagateAtLaunch=false",
            group.name,
            quoted(&refused.to_string())
        );
        Some(Finding::new("propagated_tag", message).mended_by([tag_command(&group.name, key, value)]))
    })
}

fn without_effect(TaggedGroup { group, settings, .. }: &TaggedGroup) -> Vec<Finding> {
    let is_set = |tag: &str| group.tags.get(tag).is_some_and(|value| !value.trim().is_empty());
    let mut tags = Vec::new();
    if !settings.mode.removes() {
        let switches = [
            ("aot_consolidate", settings.consolidation.is_on),
            ("aot_repair", settings.repair),
            ("aot_renew", settings.renew),
        ];
        let idle = ("aot_idle_minutes", settings.mode == Mode::Out && is_set("aot_idle_minutes"));
        let unused = switches.into_iter().chain([idle]).filter(|&(_, is_on)| is_on);
        let is_windowed = |tag: &str| match tag {
            "aot_consolidate" => settings.schedule.ever_allows(|window| window.consolidate),
            _ => tag == "aot_renew" && settings.schedule.ever_allows(|window| window.renew),
        };
        let named = unused.map(|(tag, _)| if is_windowed(tag) { "a window of aot_schedule" } else { tag });
        tags.extend(named.map(|tag| (tag, "aot_scaling is in or auto")));
        tags.dedup();
    }
    if !settings.consolidation.is_on && is_set("aot_consolidate_minutes") && settings.mode != Mode::Plan {
        tags.push(("aot_consolidate_minutes", "aot_consolidate is yes"));
    }
    let finding = |(tag, condition)| {
        let message =
            format!("on the group {}, {tag} has no effect unless {condition}; set that, or remove it", group.name);
        Finding::new("no_effect", message)
    };
    tags.into_iter().map(finding).collect()
}

fn too_small(group: &Group, plan: &GroupPlan) -> Option<Finding> {
    plan.holds.iter().find(|entry| plan.short > 0 && matches!(entry.hold, Hold::Growth(GrowthHold::MaxSize { .. })))?;
    let message = format!(
        "MaxSize {} leaves the group {} no room for its tasks and their headroom, by {}; raise it, or lower aot_headroom",
        group.max,
        group.name,
        plural(plan.short, "instance")
    );
    let command = update(group, &format!("--max-size {}", group.max.saturating_add(plan.short)));
    Some(Finding::new("max_size", message).mended_by([command]))
}

fn unprotected(group: &Group) -> Option<Finding> {
    // Managed scaling unprotects empty instances on purpose.
    let is_managed = group.controls.as_ref().is_some_and(|controls| controls.managed_scaling);
    let exposed = group.members.iter().filter(|member| member.lifecycle.is_in_service() && !member.protected);
    let ids: Vec<String> = exposed.map(|member| shell_word(&member.id)).collect();
    if group.protects_new && (ids.is_empty() || is_managed) {
        return None;
    }
    let which = if group.protects_new { plural(ids.len(), "instance") } else { "its new instances".to_owned() };
    let message = format!(
        "the group {} does not protect {which} from scale-in, so a lower desired capacity or AZRebalance can end busy \
         ones; protect them all",
        group.name
    );
    let protect = |ids: &[String]| {
        format!(
            "aws autoscaling set-instance-protection --auto-scaling-group-name {} --protected-from-scale-in --instance-ids {}",
            shell_word(&group.name),
            ids.join(" ")
        )
    };
    let new = (!group.protects_new).then(|| update(group, "--new-instances-protected-from-scale-in"));
    Some(Finding::new("unprotected", message).mended_by(new).mended_by(ids.chunks(INSTANCES_PER_COMMAND).map(protect)))
}

fn stopped_by_protection(TaggedGroup { group, settings, .. }: &TaggedGroup) -> Vec<Finding> {
    let features = [
        (group.max_lifetime_seconds.is_some() && !settings.renew, "MaxInstanceLifetime", "aot_renew=yes does its job"),
        (group.capacity_rebalance, "Capacity Rebalancing", "keep an aot_headroom of one instance's tasks instead"),
    ];
    let finding = |(_, feature, instead)| {
        let message = format!("scale-in protection has turned off {feature} for the group {}; {instead}", group.name);
        Finding::new("stopped_by_protection", message)
    };
    features.into_iter().filter(|&(is_on, ..)| is_on).map(finding).collect()
}
