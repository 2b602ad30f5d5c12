//! Auto Scaling's answers, as our records.

use aws_sdk_autoscaling::types as sdk;

use super::{count, text, timestamp};
use crate::cloud::aws::Policy;
use crate::cluster::model::{Activity, Group, LaunchFailure, Lifecycle, Member, Membership, OnDemand, Outsider};
use crate::cluster::settings::tags;
use crate::text::shortened;

pub fn group(group: &sdk::AutoScalingGroup) -> Group {
    let ours = group.tags().iter().filter(|tag| tag.key().is_some_and(tags::is_ours));
    let tags: std::collections::BTreeMap<_, _> = ours.clone().map(|tag| (text(tag.key()), text(tag.value()))).collect();
    let mixed = group.mixed_instances_policy().and_then(|policy| policy.launch_template());
    let overrides = mixed.map(|template| template.overrides()).unwrap_or_default();
    let template = group.launch_template().or(mixed.and_then(|template| template.launch_template_specification()));
    Group {
        name: text(group.auto_scaling_group_name()),
        // Those under `aws:` do not count toward the limit.
        other_tags: group.tags().iter().filter(|tag| !text(tag.key()).starts_with("aws:")).count() - tags.len(),
        tags,
        propagated: ours.filter(|tag| tag.propagate_at_launch() == Some(true)).map(|tag| text(tag.key())).collect(),
        min: group.min_size().map_or(0, count),
        max: group.max_size().map_or(0, count),
        desired: group.desired_capacity().map_or(0, count),
        zones: group.availability_zones().to_vec(),
        members: group.instances().iter().map(member).collect(),
        template: template.map_or_else(|| text(group.launch_configuration_name()), template_name),
        other_templates: overrides
            .iter()
            .filter_map(|choice| choice.launch_template_specification())
            .map(template_name)
            .collect(),
        other_images: overrides.iter().filter_map(|choice| choice.image_id()).map(str::to_owned).collect(),
        on_demand: group.mixed_instances_policy().and_then(|policy| on_demand(policy.instances_distribution()?)),
        warm_pool: group.warm_pool_configuration().is_some(),
        mixed: group.mixed_instances_policy().is_some(),
        types: overrides.iter().filter_map(|choice| choice.instance_type()).map(str::to_owned).collect(),
        weighted: group.desired_capacity_type().is_some_and(|unit| unit != "units")
            || overrides.iter().any(|choice| choice.weighted_capacity().is_some_and(|weight| weight != "1")),
        suspended: group.suspended_processes().iter().map(|process| text(process.process_name())).collect(),
        protects_new: group.new_instances_protected_from_scale_in() == Some(true),
        deleting: group.status().is_some_and(|status| status.to_lowercase().contains("delet")),
        capacity_rebalance: group.capacity_rebalance() == Some(true),
        max_lifetime_seconds: group.max_instance_lifetime().map(count).filter(|&seconds| seconds > 0),
        controls: None,
        last_activity: None,
    }
}

/// `None` where all are On-Demand, or all are Spot.
fn on_demand(distribution: &sdk::InstancesDistribution) -> Option<OnDemand> {
    let base = distribution.on_demand_base_capacity().map_or(0, count);
    let percent = distribution.on_demand_percentage_above_base_capacity().map_or(0, count);
    (percent < 100 && base + percent > 0).then_some(OnDemand { base, percent })
}

fn template_name(template: &sdk::LaunchTemplateSpecification) -> String {
    let name = template.launch_template_id().or(template.launch_template_name());
    format!("{}:{}", text(name), text(template.version()))
}

fn member(instance: &sdk::Instance) -> Member {
    Member {
        id: text(instance.instance_id()),
        zone: text(instance.availability_zone()),
        lifecycle: Lifecycle(text(instance.lifecycle_state().map(|state| state.as_str()))),
        protected: instance.protected_from_scale_in() == Some(true),
        template: instance.launch_template().map_or_else(|| text(instance.launch_configuration_name()), template_name),
    }
}

pub fn policy(policy: &sdk::ScalingPolicy) -> Policy {
    let steps = policy.step_adjustments().iter().map(|step| step.scaling_adjustment());
    let scales_in = policy.target_tracking_configuration().is_some_and(|track| track.disable_scale_in() != Some(true))
        || policy.adjustment_type() == Some("ExactCapacity")
        || steps.chain([policy.scaling_adjustment()]).flatten().any(|change| change < 0);
    Policy { group: text(policy.auto_scaling_group_name()), name: text(policy.policy_name()), scales_in }
}

pub fn warm(group: &str, instance: &sdk::Instance) -> (String, Outsider) {
    let Member { id, lifecycle, .. } = member(instance);
    (id, Outsider { group: group.to_owned(), lifecycle })
}

pub fn outsider(instance: &sdk::AutoScalingInstanceDetails) -> (String, Outsider) {
    let lifecycle = Lifecycle(text(instance.lifecycle_state()));
    (text(instance.instance_id()), Outsider { group: text(instance.auto_scaling_group_name()), lifecycle })
}

/// An instance is billed from the start of its launch until the end of its termination, hooks included.
pub fn activity(activity: &sdk::Activity) -> Activity {
    let (at, description) = (timestamp(activity.start_time()), activity.description().unwrap_or_default());
    let ec2_id = description.split([' ', '.', ':']).find(|word| word.starts_with("i-"));
    let status = activity.status_code().map(|status| status.as_str());
    let has_failed = matches!(status, Some("Failed" | "Cancelled"));
    let ended_at = timestamp(activity.end_time().or(activity.start_time()));
    let membership = match description.split(' ').next() {
        Some("Launching") if has_failed || description.contains("into warm pool") => Some(Membership::Aside),
        _ if has_failed || description.starts_with("Terminating EC2 instance from warm pool") => None,
        Some("Launching" | "Attaching") => Some(Membership::Began(at)),
        Some("Terminating" | "Detaching") => Some(Membership::Ended(ended_at)),
        _ => None,
    };
    let in_progress = !has_failed && status != Some("Successful");
    // Only its description tells a launch from any other activity, such as a scale-in that protection has cancelled.
    let launch = (!in_progress && description.starts_with("Launching")).then(|| {
        let message = shortened(activity.status_message().unwrap_or(description), 300);
        if has_failed { Err(LaunchFailure { at: ended_at, message }) } else { Ok(()) }
    });
    Activity { at, in_progress, change: ec2_id.map(str::to_owned).zip(membership), launch }
}

/// A status that we do not know counts as under way.
pub fn is_under_way(refresh: &sdk::InstanceRefresh) -> bool {
    let status = refresh.status().map(|status| status.as_str());
    !matches!(status, Some("Successful" | "Failed" | "Cancelled" | "RollbackSuccessful" | "RollbackFailed"))
}
