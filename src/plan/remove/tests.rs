use std::sync::Arc;

use crate::cluster::model::{Ec2Instance, Status, TemplateVersion};
use crate::cluster::state::{Drain, HostTimer};
use crate::plan::RemovalHold;
use crate::plan::fixture::{Fixture, NOW, ago};

fn idle_since(minutes: i64) -> String {
    HostTimer::IdleSince(ago(minutes), Some(0)).encode()
}

#[test]
fn the_oldest_idle_host_goes_and_the_rest_wait_for_the_budget() {
    let plan = Fixture::new().group("main", &[4, 0, 0]).plan();
    assert_eq!((plan.removed(), plan.hold_on("main-2")), (vec!["main-1"], Some(&RemovalHold::Pace)));
}

#[test]
fn an_idle_drain_that_is_under_way_holds_up_no_other() {
    let mark = format!("v1 at:{0} idle:{0} undo:false", ago(1).as_second());
    let fixture = Fixture::new().group("main", &[4, 0, 0]).attribute("main-1", Drain::ATTRIBUTE, &mark);
    let plan = fixture.change_host("main-1", |record| record.status = Status::Draining).plan();
    assert_eq!((plan.groups[0].marked.len(), plan.removed()), (1, vec!["main-2"]));
}

#[test]
fn each_idle_host_is_judged_without_those_that_go_before_it() {
    let plan = Fixture::new().group("main", &[4, 0, 0]).tag("aot_headroom", "1").plan();
    assert_eq!(
        (plan.removed(), plan.hold_on("main-2")),
        (vec!["main-1"], Some(&RemovalHold::Headroom { task: "web".into() }))
    );
}

#[test]
fn the_less_preferred_group_gives_way() {
    let first = Fixture::new().group("first", &[4, 0]).tag("aot_headroom", "1").tag("aot_priority", "200");
    assert_eq!(first.group("second", &[0]).plan().removed(), ["first-1"]);
}

#[test]
fn a_host_goes_only_once_its_timer_has_run_out() {
    let fixture = Fixture::new().group("main", &[4, 0, 0]).tag("aot_idle_minutes", "10");
    let fixture = fixture.attribute("main-1", HostTimer::ATTRIBUTE, &idle_since(9));
    let plan = fixture.attribute("main-2", HostTimer::ATTRIBUTE, &idle_since(10)).plan();
    assert_eq!((plan.removed(), plan.hold_on("main-1")), (vec!["main-2"], Some(&RemovalHold::NotIdleLongEnough)));
}

#[test]
fn a_timer_that_lies_ahead_is_rewritten_as_now_unless_clocks_merely_disagree() {
    let timers = |minutes: i64| {
        let fixture =
            Fixture::new().group("main", &[4, 0]).attribute("main-1", HostTimer::ATTRIBUTE, &idle_since(-minutes));
        fixture.plan().groups[0].writes.timers.clone()
    };
    assert_eq!(timers(60), [("main-1".to_owned(), Some(HostTimer::IdleSince(NOW, Some(0))))]);
    assert_eq!(timers(1), []);
}

#[test]
fn a_failed_read_for_removal_holds_removal_and_not_growth() {
    let unread = |mut fixture: Fixture| {
        fixture.1.removal_fault = Some("denied".into());
        fixture.plan()
    };
    let hold = RemovalHold::UnreadForRemoval { cause: "denied".into() };
    assert_eq!(unread(Fixture::new().group("main", &[4, 0])).hold_on("main-1"), Some(&hold));
    assert_eq!(unread(Fixture::new().group("main", &[4]).waiting(1)).added(), [1]);
}

/// Two launch templates, of which `b` has changed. `main-0` is outdated, and `main-1` is of the template that has not.
fn two_templates(tasks: &[u32]) -> Fixture {
    let mut fixture = Fixture::new().group("main", tasks).tag("aot_renew", "yes").change_group(|group| {
        (group.template, group.other_templates) = ("a:1".into(), vec!["b:2".into()]);
        group.members.iter_mut().zip(["b:1", "a:1", "b:2"]).for_each(|(member, from)| member.template = from.into());
    });
    let service = &mut fixture.0.services[0];
    (service.minimum_percent, service.maximum_percent) = (Some(100), Some(200));
    (service.steady, service.running) = (true, tasks.iter().sum());
    for task in fixture.0.tasks.iter_mut().map(Arc::make_mut) {
        (task.created_at, task.started_at) = (ago(60), Some(ago(60)));
    }
    fixture
}

#[test]
fn an_instance_of_another_template_does_not_vouch_for_the_one_that_changed() {
    let plan = two_templates(&[1, 1]).plan();
    assert_eq!((plan.removed(), plan.added()), (vec![], vec![1]), "a canary is bought although there is room");

    assert_eq!(two_templates(&[1, 1, 1]).plan().removed(), ["main-0"]);
    let mut failing = two_templates(&[1, 1, 1]);
    Arc::make_mut(&mut failing.0.tasks[2]).started_at = None;
    assert!(matches!(failing.plan().hold_on("main-0"), Some(RemovalHold::NewInstancesFail { .. })));
}

#[test]
fn a_changed_template_that_gets_no_task_leaves_the_trial_to_what_the_group_launches() {
    let fixture = two_templates(&[1, 1, 0, 0]).change_group(|group| group.members[3].template = "a:1".into());
    let fixture = fixture.change_host("main-2", |record| record.free = Default::default());
    let plan = fixture.change_host("main-3", |record| record.registered_at = NOW).plan();
    assert!(plan.removed().contains(&"main-0") && plan.added() == [0], "{plan:?}");
}

#[test]
fn a_record_of_renewal_that_is_no_longer_kept_does_not_lift_the_wait_after_late_launches() {
    let launches =
        format!("v1 grew:{0} seen:{0} retry:{1} late:0 strikes:4", ago(20).as_second(), ago(-60).as_second());
    let fixture = two_templates(&[4]).waiting(1).tag("aot_scaling", "out").tag("aot_state_launches", &launches);
    let plan = fixture.tag("aot_state_renewal", &format!("v1 image:1 since:{}", ago(90).as_second())).plan();
    assert_eq!(plan.added(), [0]);
}

#[test]
fn few_of_many_broken_instances_are_read_for_their_stopping_tasks() {
    let mut fixture = Fixture::new().group("main", &[0; 200]).tag("aot_repair", "yes");
    for id in (0..30).map(|at| format!("main-{at}")) {
        fixture = fixture.attribute(&id, HostTimer::ATTRIBUTE, &HostTimer::DisconnectedSince(ago(40)).encode());
        fixture = fixture.change_host(&id, |record| record.connected = false);
    }
    assert_eq!(fixture.plan().records_to_check.len(), 10);
}

#[test]
fn the_image_that_an_override_names_is_not_outdated() {
    let added = |other_images: &[&str]| {
        let mut fixture = two_templates(&[1]).change_group(|group| {
            group.members[0].template = "a:1".into();
            group.other_images = other_images.iter().map(|&image| image.into()).collect();
        });
        let version = TemplateVersion { number: "1".into(), image: Some("ami-a".into()), instance_type: None };
        fixture.1.templates.insert("a:1".into(), version);
        let seen = Ec2Instance { image: "ami-b".into(), launched_at: ago(1000), ..Ec2Instance::default() };
        fixture.1.ec2_instances.insert("main-0".into(), seen);
        fixture.plan().added()
    };
    assert_eq!([added(&["ami-b"]), added(&["ami-c"])], [[0], [1]]);
}
