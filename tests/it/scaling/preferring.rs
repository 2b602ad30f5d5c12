//! Tasks that fell back from a preferred group return to it.

use super::rig::*;
use crate::fakes::standin::*;
use crate::fakes::world::Trouble;

/// Eight tasks on `main`, while `spot` is preferred, has shown an instance, and fails to launch another.
fn fallen_back(main: Group) -> Rig {
    let mut account = Account::new();
    let [on_spot] = account.hosts(Group { name: "spot".into(), ..tight() }.tag("aot_priority", "1"));
    account.hosts::<0>(main);
    account.serve(Service::new(web()).wants(12), &[on_spot; 4]);
    let mut rig = Rig::new(account);
    rig.world.trouble.insert("spot".into(), Trouble::LaunchesFail);
    rig.run(10, 3);
    assert_eq!((rig.desired("main"), rig.running("web")), (2, 12));
    rig
}

#[test]
fn tasks_move_back_once_the_preferred_group_launches_again() {
    for (main, left) in [(consolidating(), 0), (tight(), 2)] {
        let mut rig = fallen_back(main);
        rig.world.trouble.clear();
        for _ in 0..25 {
            assert_eq!(rig.after(2).waiting(), 0);
        }
        assert_eq!((rig.desired("main"), rig.desired("spot"), rig.running("web")), (left, 3 - left, 12));
    }
}

#[test]
fn a_group_that_only_plans_keeps_no_idle_instance_in_the_preferred_one() {
    let mut account = Account::new();
    let [_, idle] = account.hosts(Group { name: "spot".into(), ..tight() }.sizes(1, 9).tag("aot_priority", "1"));
    let [busy] = account.hosts(consolidating().tag("aot_scaling", "plan"));
    let full = account.add_host("spot");
    account.serve(Service::new(web()), &[busy, full, full, full, full]);
    let mut rig = Rig::new(account);
    rig.run(6, 6);
    assert_eq!((rig.desired("spot"), rig.status(idle), rig.moved), (1, "GONE", 0));
}

#[test]
fn nothing_moves_while_the_preferred_group_is_unreliable() {
    let mut rig = fallen_back(consolidating());
    for _ in 0..6 {
        rig.world.trouble.clear();
        rig.run(4, 3);
        rig.world.trouble.insert("spot".into(), Trouble::LaunchesFail);
        rig.account().group("spot").desired += 1;
        rig.run(2, 3);
        rig.account().group("spot").desired -= 1;
    }
    rig.after(1).assert_mentions(&["preferred_unreliable"]);
    assert_eq!((rig.moved, rig.desired("main")), (0, 2));
}
