//! Why an instance stays. Each message says what to do about it, unless time alone will mend it.

use jiff::Timestamp;
use serde::Serialize;

use super::barred::Barred;

#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum RemovalHold {
    #[error("aot_scaling is out, which removes nothing; set it to auto")]
    OutOnly,
    #[error("a read that removal needs failed, so nothing is removed: {cause}")]
    #[serde(rename = "unread")]
    UnreadForRemoval { cause: String },
    #[error("aot_headroom=auto has no history, so it keeps 2 and nothing is removed: {cause}")]
    NoHistory { cause: String },
    #[error("an instance refresh is under way, so nothing is removed until it ends")]
    Refreshing,
    #[error("no room for our attributes; remove one of its ten custom attributes")]
    NoRoomForAttribute,
    #[error("the agent is disconnected; read its log, or set aot_repair=yes")]
    Disconnected,
    #[error("ECS's health check of it fails; look at the instance, or set aot_repair=yes")]
    Impaired,
    #[error("drained by someone else, who must terminate or reactivate it")]
    DrainedByOthers,
    #[error("drained by us; allow scaling again, or run `ecs-headroom cleanup`")]
    DrainStranded,
    #[error("it has the attribute aot_keep; delete that to let it go")]
    Kept,
    #[error("protected from scale-in; unprotect it, or have the group protect all new instances")]
    Protected,
    #[error("not in service in its group")]
    NotInService,
    #[error("a task is still stopping")]
    Stopping,
    #[error("not idle for aot_idle_minutes yet")]
    NotIdleLongEnough,
    #[error("the group has grown lately")]
    GrewLately,
    #[error("tasks had to wait lately, so spare room stays for six times aot_consolidate_minutes")]
    TasksWaited,
    #[error("needed for tasks that wait, are reserved or are about to move")]
    Needed,
    #[error("needed for the headroom of {task}; a lower aot_headroom would free it")]
    Headroom { task: String },
    #[error("needed for a deployment of {service}, since aot_rollouts is ready")]
    RolloutRoom { service: String },
    #[error("its room will be needed again soon")]
    NeededSoon,
    #[error("kept as spare room for two hours after a flap")]
    Flapped,
    #[error("the group is at MinSize {min}; lower that to let it go")]
    MinSize { min: u32 },
    #[error("the group's policy wants this On-Demand instance, and would end a Spot one to get another")]
    OnDemandBase,
    #[error("not in a fullest zone, so removing it could make AZRebalance terminate another")]
    Zone,
    #[error("enough instances are going for now")]
    Pace,
    #[error(
        "what was removed was bought back, so nothing goes until {until}; set managed scaling's target to 100, or raise aot_headroom to the threshold of the alarm that grows the group"
    )]
    BoughtBack { until: Timestamp },
    #[error("a drain was taken back, so this is not tried again until {until}")]
    BackingOff { until: Timestamp },
    #[error("it runs {task}, a standalone task, which nothing would replace")]
    Standalone { task: String },
    #[error("a task of {service} is protected from scale-in")]
    TaskProtected { service: String },
    #[error("{service} keeps data on it, in the volume {volume}; if that may be lost, tag the service aot_keep=no")]
    LocalData { service: String, volume: String },
    #[error("the service {service} has the tag aot_keep; remove that to let it move")]
    ServiceKept { service: String },
    #[error("{service} may neither start an extra task nor stop one, so it never drains; raise its maximumPercent")]
    NeverDrains { service: String },
    #[error("{service} would have no task for a while; raise its minimumHealthyPercent")]
    WouldGoDown { service: String },
    #[error("{service} is deploying, or is not at its desired count")]
    Unsteady { service: String },
    #[error("{service} stops a task before it replaces it, and has one that has yet to prove itself")]
    Unproved { service: String },
    #[error("a drain failed to move {service}, so it is left alone until {until}; read its events")]
    Stuck { service: String, until: Timestamp },
    #[error("without it, the last day's peak use of {resource} would be over 80%; reserve what the tasks use")]
    RealUse { resource: &'static str },
    #[error(
        "{task} can use more than it reserves, and CloudWatch does not show how much the cluster uses; give it a task-level size"
    )]
    UseUnknown { task: String },
    #[error("its tasks have only just started")]
    TasksTooYoung,
    #[error("its room has not been spare for aot_consolidate_minutes yet")]
    NotSpareLongEnough,
    #[error("aot_schedule allows no such drain now")]
    OutsideWindow,
    #[error("{task} might find no room on the instances that stay")]
    NoRoomElsewhere { task: String },
    #[error("{service} might be left in fewer zones")]
    WouldLeaveZone { service: String },
    #[error("not looked at until others have gone")]
    NotLookedAt,
    #[error("its tasks are still moving")]
    Moving,
    #[error("the drain has not moved {services} in time; a replacement may not be getting healthy")]
    TimedOut { services: String },
    #[error("its room is wanted again")]
    RoomWanted,
    #[error("{tag} is no longer on")]
    SwitchedOff { tag: &'static str },
    #[error(
        "{affected} of {size} instances are broken{}, which looks like an outage, so no task is moved; look at the network and the agents' logs",
        zone.as_ref().map(|zone| format!(" and they share the zone {zone}")).unwrap_or_default()
    )]
    Outage { affected: usize, size: usize, zone: Option<String> },
    #[error("{replaced} replacements did not help; mend the image or the network, and change the launch template")]
    RepairsDidNotHelp { replaced: u32 },
    #[error("it is drained once there is room for {task} elsewhere")]
    RoomFirst { task: String },
    #[error("its tasks need a new instance first, and {why}")]
    NoRoomToReplace { why: String },
    #[error("old instances stay until a new one has proved itself, by running a healthy task for ten minutes")]
    Canary,
    #[error("new instances {fault}, so the old ones stay; mend the launch template, and it is tried again at once")]
    NewInstancesFail { fault: &'static str },
    #[error(
        "the preferred group {group} has lately failed to launch or lost an instance, so tasks move back from {until}"
    )]
    PreferredUnreliable { group: String, until: Timestamp },
    #[error("{service} does not run all its tasks elsewhere yet")]
    NotWhole { service: String },
    #[error("it is sound again, or no longer outdated")]
    Recovered,
    #[error("the cluster {cluster} lists it")]
    JoinedAfterAll { cluster: String },
    #[error("a task has landed on it")]
    TaskLanded,
    #[error("the read does not show for certain that it is drained and empty; a later pass looks again")]
    Unconfirmed,
    #[error("a drain was begun or called off a moment ago; a later pass sees to it")]
    Settling,
    #[error("another pass has set out to terminate it")]
    Claimed,
    #[error("its removal was called off")]
    CalledOff,
    #[error("too little time is left in this pass; a later one goes on")]
    OutOfTime,
    #[error(transparent)]
    #[serde(untagged)]
    Barred(#[from] Barred),
}

impl RemovalHold {
    /// The first that applies.
    pub fn first_of(holds: impl IntoIterator<Item = (bool, Self)>) -> Option<Self> {
        holds.into_iter().find_map(|(applies, hold)| applies.then_some(hold))
    }
}
