use std::collections::BTreeMap;

use jiff::Timestamp;
use proptest::prelude::*;

use super::*;
use crate::cluster::model::{Group, Instance, Resources};
use crate::cluster::settings::TaskName;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_790_000_000 + second).unwrap()
}

fn state_of(tags: impl IntoIterator<Item = (String, String)>) -> GroupState {
    GroupState::read(&Group { tags: tags.into_iter().collect(), ..Group::default() }, at(700))
}

#[test]
fn version_1_opens_whole_and_is_what_we_write() {
    let mut stored: BTreeMap<String, BTreeMap<String, String>> =
        serde_json::from_str(include_str!("../../../tests/fixtures/state-v1.json")).unwrap();
    let tags = stored.remove("tags").unwrap();
    let launches = Launches {
        grew: Some(at(600)),
        coming: vec![(at(300), 2), (at(600), 3)],
        late: 1,
        seen: Some(at(0)),
        strikes: 2,
        behind: None,
        retry: Some(at(1500)),
    };
    let flaps = FlapRecord { lowest: None, shrank: Some(at(100)), flapped: Some(at(-10_000)) };
    let instance = Instance {
        registered_at: at(0),
        provider: Some("spot".into()),
        registered: Resources { cpu: 2048, memory: 3705, gpus: 0 },
        attributes: [(Instance::TYPE.into(), "c5.large".into()), ("tier".into(), "back end".into())].into(),
        capabilities: std::sync::Arc::new(["ssd".into()].into()),
        ..Instance::default()
    };
    let remembered = Remembered {
        template: "lt-1:$Latest".into(),
        instance,
        lacks: ["ecs.capability.efs".into()].into(),
        types: vec![],
    };
    let task = TaskName::Definition("etl:7".into());
    let reservation = Reservation { id: "nightly".into(), task, count: 200, since: at(0), until: at(3600) };

    let mut written = BTreeMap::from_iter(remembered.encode());
    written.extend([(Launches::TAG.into(), launches.encode()), (FlapRecord::TAG.into(), flaps.encode())]);
    written.extend(reservation.encode());
    assert_eq!(written, tags);
    let (remembered, reservations) = (Some(remembered), vec![reservation]);
    assert_eq!(state_of(tags), GroupState { launches, flaps, remembered, reservations, ..GroupState::default() });

    let host = Instance { attributes: stored.remove("attributes").unwrap(), ..Instance::default() };
    assert_eq!(HostTimer::read(&host), Ok(Some(HostTimer::IdleSince(at(0), Some(7)))));
    assert_eq!(
        Drain::read(&host),
        Ok(Some(Drain {
            awaited: Default::default(),
            at: at(600),
            why: RemovalReason::Idle,
            until: None,
            idle_since: at(0),
            idle_version: Some(7),
            empty: true,
            undo: false
        }))
    );
    assert_eq!(Vec::from_iter(Claim::all_on(&host)), [Claim::new(0xff, at(601))]);
}

#[test]
fn version_1_of_what_purchases_consolidation_and_repair_keep_opens_whole() {
    let mut stored: BTreeMap<String, BTreeMap<String, String>> =
        serde_json::from_str(include_str!("../../../tests/fixtures/state-v1-opt-in.json")).unwrap();
    let mut tags = stored.remove("tags").unwrap();
    let state = state_of(tags.clone());
    // The drain that was taken back has become a strike like the others.
    tags.insert(Setbacks::TAG.into(), "v1 stuck:ad05d80f/1790000000/2 stuck:0/1790000000/1".into());
    let written = [
        (Purchases::TAG, state.purchases.encode()),
        (SpareRecord::TAG, state.spare.encode()),
        (Setbacks::TAG, state.setbacks.encode()),
        (Repairs::TAG, state.repairs.encode()),
        (Joined::TAG, state.joined.encode()),
    ];
    assert_eq!(BTreeMap::from(written.map(|(key, value)| (key.to_owned(), value))), tags);
    assert_eq!(state.setbacks.until(Subject::Service("api"), at(0)), Some(at(7200)));
    assert_eq!(["i-0a", "i-0b"].map(|id| state.joined.may_have(id)), [false, true]);

    let host = Instance { attributes: stored.remove("attributes").unwrap(), ..Instance::default() };
    let mark = Drain::read(&host).unwrap().unwrap();
    assert_eq!((mark.why, mark.until), (RemovalReason::Consolidation, Some(at(1530))));
    assert_eq!(mark.encode(), host.attributes[Drain::ATTRIBUTE]);
}

#[test]
fn a_newer_or_damaged_value_is_reported_and_not_guessed_at() {
    for (key, value) in [
        ("aot_state_flaps", "v2 count:1"),
        ("aot_state_launches", "v1 late:many strikes:0"),
        ("aot_state_launches", "v1 late:0 strikes:0 grew:253402207200"),
        ("aot_state_instance", "v1 at:1 template:a cpu:1 memory:1 gpus:0"),
        ("aot_state_reserve_a", "v1 task:web"),
        ("aot_state_future", "v1"),
    ] {
        let state = state_of([(key.into(), value.into())]);
        assert_eq!(state, GroupState { unreadable: vec![key.into()], ..GroupState::default() }, "{value}");
    }
}

#[test]
fn the_fullest_record_of_launches_fits_in_a_tag() {
    let (time, coming) = (Some(at(0)), vec![(at(0), 99_999); Launches::MOST_ORDERS]);
    let launches =
        Launches { grew: time, coming, late: 99_999, seen: time, behind: time, strikes: 99_999, retry: time };
    assert!(launches.encode().len() <= LONGEST_TAG_VALUE);
}

proptest! {
    #![proptest_config(crate::text::seeded(200))]

    #[test]
    fn any_custom_attributes_are_remembered_in_tags_that_aws_accepts(
        attributes in prop::collection::btree_map("x\\PC{0,127}", "\\PC{0,128}", 0..10)
    ) {
        let remembered = Remembered::of(&Instance { attributes: attributes.clone(), ..Instance::default() }, "a b");
        let tags = remembered.encode();
        for (_, value) in &tags {
            prop_assert!(value.len() <= LONGEST_TAG_VALUE && value.trim() == value && value.is_ascii());
        }
        prop_assert_eq!(state_of(tags).remembered.unwrap().instance.attributes, attributes);
    }
}
