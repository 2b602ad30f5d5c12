//! Whether exactly one thing grows a group, and one shrinks it.

use super::finding::{Finding, Findings};
use crate::cluster::model::Controls;
use crate::cluster::settings::Mode;
use crate::cluster::settings::tags::tag_command;
use crate::plan::permissions::other_scaler;
use crate::room::workload::TaggedGroup;
use crate::text::shell_word;

/// How ECS names the policy through which managed scaling works.
const MANAGED_POLICY: &str = "ECSManagedAutoScalingPolicy";

/// Something else that sets the group's desired capacity.
struct Scaler {
    name: String,
    /// The command that stops it.
    stop: String,
    /// It can take instances that we would keep, or buy back those that we take.
    fights_removal: bool,
}

pub fn check(tagged: &TaggedGroup, scheduled: &[String], findings: &mut Findings) {
    let (name, mode) = (&tagged.group.name, tagged.settings.mode);
    let Some(controls) = &tagged.group.controls else { return };
    let (managed, policies) = (managed_scaling(controls), policies(name, controls));
    let managed_and_policy = managed.is_some() && !policies.is_empty();
    let others: Vec<Scaler> =
        managed.into_iter().chain(policies).chain(scheduled.iter().map(|action| schedule(name, action))).collect();
    let two = |message: String, stop: &str| Finding::new("two_scalers", message).mended_by([stop.to_owned()]);

    if matches!(mode, Mode::Out | Mode::Auto) {
        for Scaler { name: other, stop, .. } in &others {
            let message = format!("both we and {other} scale the group {name}; stop it, or set aot_scaling=plan");
            findings.mistakes.push(two(message, stop));
        }
        return;
    }
    if managed_and_policy {
        let message = format!("both managed scaling and {} scale the group {name}; keep one", others[1].name);
        findings.add(mode != Mode::Off, two(message, &others[1].stop));
    }
    if others.is_empty() || mode == Mode::In && other_scaler(tagged.group).is_none() {
        let message = format!("nothing grows the group {name}; enable managed scaling or a policy, or let us");
        let finding = Finding::new("no_scaler", message).mended_by([tag_command(name, "aot_scaling", "auto")]);
        findings.add(mode != Mode::Off, finding);
    }
    if mode == Mode::Plan {
        for Scaler { name: other, stop, .. } in &others {
            let message = format!(
                "the group {name} is at plan, and {other} still scales it; stop that once aot_scaling is out or auto"
            );
            findings.warnings.push(Finding::new("still_scaled", message).mended_by([stop.clone()]));
        }
    }
    if mode == Mode::In {
        for Scaler { name: other, stop, .. } in others.iter().filter(|other| other.fights_removal) {
            let message = format!("both we and {other} scale the group {name} in; let it only scale out, or stop it");
            findings.mistakes.push(two(message, stop));
        }
        findings.mistakes.extend(low_target(name, controls));
        findings.warnings.extend(never_unprotects(name, controls).filter(|_| tagged.group.protects_new));
    }
}

fn update_provider(controls: &Controls, settings: &str) -> String {
    let provider = shell_word(controls.provider.as_deref().unwrap_or_default());
    format!("aws ecs update-capacity-provider --name {provider} --auto-scaling-group-provider '{settings}'")
}

fn managed_scaling(controls: &Controls) -> Option<Scaler> {
    controls.managed_scaling.then(|| Scaler {
        name: format!("the managed scaling of {}", controls.provider.as_deref().unwrap_or_default()),
        stop: update_provider(controls, "managedScaling={status=DISABLED},managedTerminationProtection=DISABLED"),
        // It takes only empty instances.
        fights_removal: false,
    })
}

fn low_target(group: &str, controls: &Controls) -> Option<Finding> {
    let message = format!(
        "managed scaling keeps the group {group} at a target of {}, so it buys back what we remove; set the target to 100",
        controls.low_target?
    );
    let command = update_provider(controls, "managedScaling={status=ENABLED,targetCapacity=100}");
    Some(Finding::new("low_target", message).mended_by([command]))
}

fn never_unprotects(group: &str, controls: &Controls) -> Option<Finding> {
    let message = format!(
        "managed scaling lowers the desired capacity of the group {group} but unprotects no instance, so idle ones can \
         stay; enable its termination protection"
    );
    let command = update_provider(controls, "managedTerminationProtection=ENABLED");
    controls.never_unprotects.then(|| Finding::new("never_unprotects", message).mended_by([command]))
}

fn policies(group: &str, controls: &Controls) -> Vec<Scaler> {
    let own = controls.policies.iter().filter(|name| !(controls.managed_scaling && name.starts_with(MANAGED_POLICY)));
    let scaler = |policy: &String| Scaler {
        name: format!("the scaling policy {policy}"),
        stop: format!(
            "aws autoscaling delete-policy --auto-scaling-group-name {} --policy-name {}",
            shell_word(group),
            shell_word(policy)
        ),
        fights_removal: controls.scale_in_policies.contains(policy),
    };
    own.map(scaler).collect()
}

fn schedule(group: &str, action: &str) -> Scaler {
    Scaler {
        name: format!("the scheduled action {action}"),
        stop: format!(
            "aws autoscaling delete-scheduled-action --auto-scaling-group-name {} --scheduled-action-name {}",
            shell_word(group),
            shell_word(action)
        ),
        fights_removal: true,
    }
}
