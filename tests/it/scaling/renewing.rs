//! `aot_renew`: outdated instances are replaced, room first, behind a canary.

use super::rig::*;
use crate::fakes::standin::scheduler::Strategy;
use crate::fakes::standin::*;
use crate::fakes::world::{Trouble, is_serving};

fn renewing() -> Group {
    Group { protects_new_instances: true, ..auto() }.tag("aot_renew", "yes").zones("abc")
}

/// Nine hosts with three tasks each, whose launch template has just changed.
fn nine_old(group: Group) -> (Rig, [Id; 9]) {
    let mut account = Account::new();
    let hosts = account.hosts(group);
    account.serve(Service::new(Definition { health_check: true, ..web() }), &hosts.repeat(3));
    account.advance(jiff::SignedDuration::from_hours(1));
    account.group("main").template_version = "2".into();
    let mut rig = Rig::new(account);
    (rig.world.warm_up, rig.world.strategy) = (120, Strategy::Spread);
    (rig, hosts)
}

fn size(rig: &Rig) -> usize {
    rig.account().group("main").members.iter().filter(|member| is_serving(member)).count()
}

/// Passes two minutes apart, in none of which a task may be missing or without a place. Gives the largest size.
#[track_caller]
fn renew(rig: &mut Rig, hosts: &[Id], minutes: usize) -> usize {
    let mut largest = 0;
    for _ in 0..minutes / 2 {
        let outcome = rig.after(2);
        assert!(rig.running("web") >= 27 && outcome.waiting() == 0, "{}", outcome.text());
        assert!(!outcome.text().contains(USER_DATA));
        largest = largest.max(size(rig));
        if rig.left_of(hosts) == 0 {
            break;
        }
    }
    largest
}

fn launches(rig: &Rig, hosts: &[Id]) -> usize {
    size(rig) + rig.terminations() - hosts.len()
}

#[test]
fn nine_instances_are_new_within_two_and_a_half_hours_on_at_most_eleven() {
    for strategy in [Strategy::Spread, Strategy::Binpack] {
        let (mut rig, hosts) = nine_old(renewing());
        rig.world.strategy = strategy;
        assert_eq!(rig.after(0).group_metric("OutdatedInstances", "main"), 9);
        let largest = renew(&mut rig, &hosts, 150);
        assert!(rig.left_of(&hosts) == 0 && largest <= 11 && rig.moved <= 36, "{largest}, {} moves", rig.moved);
        rig.run(2, 11);
        assert!(size(&rig) <= 9 && rig.after(1).group_metric("OutdatedInstances", "main") == 0);
    }
}

#[test]
fn an_empty_instance_does_not_wait_for_a_task_that_the_canary_will_never_get() {
    // The one busy instance stays: by its attribute, or because its service would go down.
    for is_kept in [true, false] {
        let mut account = Account::new();
        let [busy, empty] = account.hosts(renewing().zones("a").tag("aot_headroom", "0"));
        account.serve(Service::new(web()).percents(if is_kept { 100 } else { 0 }, 200), &[busy]);
        account.instance(busy).host.attributes.extend(is_kept.then(|| ("aot_keep".into(), Some("yes".into()))));
        account.advance(jiff::SignedDuration::from_hours(1));
        account.group("main").template_version = "2".into();
        let mut rig = Rig::new(account);
        for _ in 0..20 {
            let text = rig.after(6).text();
            assert!(!text.contains("new_instances_fail"), "{text}");
            assert!(!text.contains(&format!("{0}, {0}", rig.account().instance(busy).ec2_id)), "{text}");
        }
        assert_eq!((rig.status(busy), rig.status(empty), size(&rig)), ("ACTIVE", "GONE", 1));
    }
}

/// The first new instance never joined, and someone has ended it.
fn after_a_launch_in_vain() -> (Rig, [Id; 9]) {
    let (mut rig, hosts) = nine_old(renewing());
    rig.world.trouble.insert("main".into(), Trouble::NeverJoins);
    rig.run(5, 4);
    rig.world.trouble.clear();
    let late = rig.account().group("main").members.last().unwrap().ec2_id.clone();
    rig.account().terminate_instance_in_auto_scaling_group(&late, true).unwrap();
    (rig, hosts)
}

#[test]
fn it_tries_again_once_someone_has_ended_the_instance_that_never_joined() {
    let (mut rig, hosts) = after_a_launch_in_vain();
    renew(&mut rig, &hosts, 70);
    assert!(rig.left_of(&hosts) < 9);
}

#[test]
fn a_mended_template_is_tried_at_once_however_long_the_wait_for_late_launches_has_grown() {
    let (mut rig, hosts) = after_a_launch_in_vain();
    let now = rig.account().now.as_second();
    let launches = format!("v1 grew:{} seen:{now} retry:{} late:0 strikes:4", now - 900, now + 7200);
    rig.account().group("main").set_tag("aot_state_launches", &launches);
    rig.run(3, 2);
    assert_eq!(rig.resizes(), [10]);
    rig.account().group("main").template_version = "3".into();
    renew(&mut rig, &hosts, 30);
    assert!(rig.left_of(&hosts) < 9);
}

#[test]
fn without_room_to_grow_one_goes_first_and_no_second_until_a_new_one_has_proved_itself() {
    for group in [renewing().sizes(0, 9), renewing().tag("aot_scaling", "in")] {
        let (mut rig, hosts) = nine_old(group.clone());
        renew(&mut rig, &hosts, 16);
        assert_eq!(rig.left_of(&hosts), 8);
        assert!(renew(&mut rig, &hosts, 150) <= 9 && rig.left_of(&hosts) == 0);

        let (mut rig, hosts) = nine_old(group);
        rig.world.trouble.insert("main".into(), Trouble::NeverJoins);
        rig.run(30, 5);
        assert_eq!(rig.left_of(&hosts), 8);
    }
}

#[test]
fn a_full_group_that_cannot_buy_says_what_to_change() {
    for (group, advice) in
        [(renewing().sizes(0, 9), "MaxSize 9; raise"), (renewing().tag("aot_scaling", "in"), "set auto")]
    {
        let (mut rig, hosts) = nine_old(group.tag("aot_headroom", "0"));
        rig.account().service("web").desired = 36;
        rig.run(3, 5);
        let outcome = rig.after(1);
        outcome.assert_keeps(hosts[0], "no_room_to_replace");
        outcome.assert_mentions(&[advice]);
        assert_eq!(rig.drains(), 0);
    }
}

#[test]
fn a_bad_image_costs_no_old_instance_and_is_tried_again_when_the_template_changes() {
    for joins in [false, true] {
        let (mut rig, hosts) = nine_old(renewing());
        if joins {
            let now = rig.account().now;
            rig.world.sick.insert("web".into(), now);
        } else {
            rig.world.trouble.insert("main".into(), Trouble::NeverJoins);
        }
        rig.run(49, 3);
        let outcome = rig.after(3);
        outcome.assert_mentions(&["new_instances_fail"]);
        assert_eq!((rig.left_of(&hosts), outcome.metric("ScalingBlocked")), (9, 1), "{joins}");
        assert!(launches(&rig, &hosts) <= 4 && rig.drains() <= 4);

        rig.world.sick.clear();
        rig.world.trouble.clear();
        rig.account().group("main").template_version = "3".into();
        rig.run(14, 3);
        assert!(rig.left_of(&hosts) < 9, "{joins}: {}", rig.after(0).text());
    }
}

#[test]
fn a_task_that_only_its_load_balancer_rejects_does_not_vouch_for_the_image() {
    let (mut rig, hosts) = one_on_each::<3>(renewing().zones("a"), Service::new(web()));
    rig.wait(1);
    let now = rig.account().now;
    (rig.world.strategy, rig.world.sick) = (Strategy::Spread, [("web".into(), now)].into());
    rig.account().group("main").template_version = "2".into();
    rig.run(8, 4);
    // Such a task stays on the new instance, where it looks like any other.
    let new = *rig.account().clusters[PROD].instances.keys().next_back().unwrap();
    rig.account().start_for("web", Some(new));
    rig.account().service("web").desired = 4;
    for _ in 0..20 {
        assert_eq!(rig.after(6).metric("ScalingBlocked"), 1);
    }
    assert!(rig.drains() <= 2 && rig.left_of(&hosts) == 3, "{} drains", rig.drains());
}

#[test]
fn a_hidden_version_another_image_and_old_age_are_outdated_too() {
    let one = |group: Group, change: fn(&mut Group), words: &str| {
        let (mut rig, hosts) = one_on_each::<1>(group.zones("a"), Service::new(web()));
        rig.run(2, 11);
        assert!(rig.resizes().is_empty());
        change(rig.account().group("main"));
        rig.after(60).assert_mentions(&[words]);
        rig.run(10, 3);
        assert_eq!((rig.left_of(&hosts), rig.desired("main"), rig.running("web")), (0, 1, 1), "{words}");
    };
    let latest = Group { template_version: "$Latest".into(), ..renewing() };
    one(latest, |group| group.latest_version = "2".into(), "1 of 1 is of an earlier launch template");
    let by_parameter = Group { parameter_image: Some("ami-0a".into()), ..renewing() };
    one(by_parameter, |group| group.parameter_image = Some("ami-0b".into()), "of an earlier AMI");
    one(renewing(), |group| group.lifetime_seconds = 3600, "older than MaxInstanceLifetime");
}

#[test]
fn an_instance_that_cannot_be_renewed_is_named_and_holds_up_no_other() {
    let (mut rig, hosts) = nine_old(renewing());
    rig.account().run(job(), hosts[0]);
    renew(&mut rig, &hosts[1..], 150);
    rig.after(1).assert_keeps(hosts[0], "standalone");
    assert_eq!(rig.left_of(&hosts), 1);
}

#[test]
fn instances_that_come_outdated_are_not_bought_for_ever() {
    let (mut rig, hosts) = nine_old(renewing());
    for _ in 0..30 {
        rig.wait(4);
        rig.account().group("main").members.iter_mut().for_each(|member| member.template_version = "1".into());
        rig.pass().answer();
    }
    assert!(launches(&rig, &hosts) <= 3, "{}", launches(&rig, &hosts));
}

#[test]
fn renewal_keeps_to_its_window() {
    let (mut rig, hosts) = nine_old(auto().zones("abc").tag("aot_schedule", "14:00-15:00 renew=yes"));
    rig.run(5, 10);
    rig.after(5).assert_keeps(hosts[0], "outside_window");
    assert!(rig.resizes().is_empty());
    rig.after(6);
    assert_eq!(rig.resizes(), [10]);
}

#[test]
fn consolidation_takes_the_outdated_first() {
    let (mut rig, [new, old]) = one_on_each(consolidating(), Service::new(web()));
    rig.account().start_for("web", Some(old));
    rig.account().service("web").desired = 3;
    rig.account().group("main").template_version = "2".into();
    rig.account().member(new).template_version = "2".into();
    rig.run(12, 3);
    assert_eq!([new, old].map(|host| rig.left_of(&[host])), [1, 0]);
}
