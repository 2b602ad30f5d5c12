//! One cluster's page. Every part has a cap, so that it stays within two screens however large the cluster is.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{replicas, rollouts, scaling, wrong_now};
use crate::cli::output::{BAD, FAINT, Page, STRONG};
use crate::cli::table::Column::{Number, Text};
use crate::ops::answer::ClusterAnswer;
use crate::plan::Plan;
use crate::plan::check::{Finding, is_trouble};
use crate::room::explain::{Alike, Amount, Explanation, FEW_ROWS, Room, Stranded, across_groups};
use crate::room::report::{Report, TaskSummary};
use crate::text::{plural, some_of};

const MOST_TASKS: usize = 8;
const FEWEST_MERGED: usize = 3;
const MOST_LINES: usize = 4;
const BAR_CELLS: u64 = 8;
/// What the table of tasks needs beside the names, in columns.
const BESIDE_NAMES: usize = 48;
const SHORTEST_NAME: usize = 20;

pub fn describe(page: &mut Page, pass: &ClusterAnswer, why: &Explanation, trouble: &[Finding]) {
    let report = &pass.report;
    page.styled(if report.schedulable_containers == 0 { BAD } else { STRONG }, &report.reason);
    page.styled(FAINT, &format!("As of {}. Sizes are CPU units/MiB.", why.taken_at.strftime("%F %T UTC")));
    if report.groups.is_empty() {
        page.styled(FAINT, "No group of it is tagged aot_schedulable=yes, so no pass publishes this count.");
    }
    page.short_list("Bad settings", &report.errors, MOST_LINES);
    wrong_now::describe(page, report, why, trouble);
    tasks(page, report, why);
    rollouts::describe(page, why.rollouts.as_deref().unwrap_or_default());
    instances(page, report, &why.instances);
    page.short_list("Stranded", &why.stranded.iter().filter_map(stranded).collect::<Vec<_>>(), MOST_LINES);
    page.short_list("Left out", &report.left_out, MOST_LINES);
    page.short_list("Warnings", &report.warnings, MOST_LINES);
    replicas::describe(page, &pass.replicas);
    scaling::describe(page, &rest_of_plan(pass, trouble));
    // Last, because that is what stays on the screen.
    page.list("What would raise the count", why.remedies.iter().map(|remedy| &remedy.message));
}

/// Without what the top of the page has said, and in an incident without advice that can wait.
fn rest_of_plan(pass: &ClusterAnswer, trouble: &[Finding]) -> Plan {
    let (mut plan, report) = (pass.scaling.clone(), &pass.report);
    let function_can_act = !trouble.iter().any(|finding| matches!(finding.reason, "not_allowed" | "write_denied"));
    plan.holds.retain(|hold| !is_trouble(hold));
    for group in &mut plan.groups {
        group.holds.retain(|hold| !is_trouble(hold));
        group.may_grow &= function_can_act;
        group.may_shrink &= function_can_act;
    }
    let is_incident = !trouble.is_empty() || report.waiting_tasks + report.waiting_rollout_tasks > 0;
    if let Some(preview) = plan.consolidation.as_mut().filter(|_| is_incident) {
        preview.notes.clear();
    }
    plan
}

fn tasks(page: &mut Page, report: &Report, why: &Explanation) {
    if why.tasks.is_empty() {
        return;
    }
    page.heading("Tasks, tightest first");
    let rows = alike_tasks(&why.tasks);
    let shown = &rows[..rows.len().min(MOST_TASKS)];
    let longest = usize::from(page.width).saturating_sub(BESIDE_NAMES).max(SHORTEST_NAME);
    let cells = shown.iter().map(|alike| {
        let task = alike[0];
        let (name, size) = match alike.len() - 1 {
            0 => (label(task, &why.tasks, longest), size(&task.limit.task)),
            more => (format!("{} and {more} more", label(task, &why.tasks, longest)), largest_size(alike)),
        };
        [name, size, task.room.to_string(), task.fits.to_string(), task.limit.detail.clone()]
    });
    page.table(&[Text("Task"), Number("Size"), Number("Room"), Number("Alone"), Text("Limited by")], cells);
    page.more(why.counted_tasks - shown.iter().map(Vec::len).sum::<usize>(), "task");
    let largest = match (&report.largest_cpu, &report.largest_memory) {
        _ if why.tasks.iter().all(|task| task.room == task.fits) => return,
        (Some(cpu), Some(memory)) if cpu.task != memory.task => format!("CPU: {}, memory: {}", cpu.task, memory.task),
        (_, Some(task)) | (Some(task), None) => task.task.clone(),
        (None, None) => return,
    };
    let note = format!(
        "Room holds for any mix, so it counts slots that fit the largest task ({largest}). Alone is how many fit if no \
         other task comes."
    );
    page.indented(FAINT, &note);
}

/// Tasks with the same room for the same reason share a row, so that they cannot crowd out one that differs.
fn alike_tasks(tasks: &[Room]) -> Vec<Vec<&Room>> {
    let mut sets: IndexMap<_, Vec<&Room>> = IndexMap::new();
    for task in tasks {
        sets.entry((task.room, task.fits, &task.limit.detail, &task.provider)).or_default().push(task);
    }
    let mut rows = Vec::new();
    for alike in sets.into_values() {
        if alike.len() < FEWEST_MERGED {
            rows.extend(alike.into_iter().map(|task| vec![task]));
        } else {
            rows.push(alike);
        }
    }
    rows
}

fn largest_size(alike: &[&Room]) -> String {
    let sizes = || alike.iter().map(|task| (task.limit.task.cpu, task.limit.task.memory));
    let (cpu, memory) = sizes().fold((0, 0), |largest, size| (size.0.max(largest.0), size.1.max(largest.1)));
    format!("{}{cpu}/{memory}", if sizes().all(|size| size == (cpu, memory)) { "" } else { "≤" })
}

/// Adds what tells it from others of the same name.
fn label(task: &Room, all: &[Room], longest: usize) -> String {
    let summary = &task.limit.task;
    let namesakes = || all.iter().filter(|other| other.limit.task.task == summary.task);
    let mut label = elided(&summary.task, longest);
    if namesakes().any(|other| other.limit.task.definition != summary.definition) {
        label = if summary.task == summary.family {
            summary.definition.clone()
        } else {
            format!("{label} ({})", summary.definition)
        };
    }
    match &task.provider {
        Some(provider) if namesakes().any(|other| other.provider != task.provider) => format!("{label} on {provider}"),
        _ => label,
    }
}

/// Generated names differ in the middle or at the end, and seldom at the start.
fn elided(name: &str, longest: usize) -> String {
    let letters: Vec<char> = name.chars().collect();
    if letters.len() <= longest {
        return name.to_owned();
    }
    format!("…{}", String::from_iter(&letters[letters.len() + 1 - longest..]))
}

fn size(task: &TaskSummary) -> String {
    format!("{}/{}", task.cpu, task.memory)
}

fn instances(page: &mut Page, report: &Report, rows: &[Alike]) {
    if rows.is_empty() {
        return;
    }
    let counts = report.limiting.is_some();
    page.heading(&match &report.limiting {
        Some(limit) => format!("Usable instances, and their room for {}", limit.task.task),
        None => "Usable instances".to_owned(),
    });
    // Where only CPU and memory matter, the slots are the room.
    let with_slots = counts && rows.iter().any(|row| row.slots != row.room);
    let mut columns = vec![Text("Instances"), Number("CPU used"), Number("Memory used")];
    columns.extend(with_slots.then_some(Number("Slots")));
    columns.extend(if counts { vec![Number("Room"), Text("Limited by")] } else { vec![Number("Idle")] });
    let mut table = Vec::new();
    // Cutting the list would hide whole groups, and the rooms would no longer add up to the count.
    let merged = (rows.len() > FEW_ROWS).then(|| across_groups(rows));
    let rows = merged.as_deref().unwrap_or(rows);
    let (shown, rest) = rows.split_at(rows.len().min(FEW_ROWS));
    for rows in shown.chunk_by(|a, b| a.group == b.group) {
        table.push(vec![match merged {
            Some(_) => "All groups together; --json has each".to_owned(),
            None => group_title(report, rows[0].group.as_deref()),
        }]);
        for row in rows {
            let Alike { registered, free, .. } = row;
            let kind = row.instance_type.as_deref().unwrap_or("mixed");
            let mut cells = vec![
                format!("{} {kind}", row.ec2_ids.len()),
                bar(free.cpu, registered.cpu),
                bar(free.memory, registered.memory),
            ];
            cells.extend(with_slots.then(|| row.slots.to_string()));
            cells.push(row.room.to_string());
            cells.extend(if row.ruled_out { Some("ruled out".to_owned()) } else { row.detail.clone() });
            table.push(cells);
        }
    }
    page.table(&columns, table);
    page.more(rest.iter().map(|row| row.ec2_ids.len()).sum(), "instance");
    // A constraint is too long for a cell.
    let causes = shown.iter().filter(|row| row.ruled_out).filter_map(|row| row.detail.as_deref());
    let causes = Vec::from_iter(causes.collect::<BTreeSet<_>>());
    if !causes.is_empty() {
        page.indented(FAINT, &format!("Ruled out, even when empty, by {}.", some_of(&causes, 3)));
    }
}

fn group_title(report: &Report, group: Option<&str>) -> String {
    let Some(name) = group else { return "In no group".to_owned() };
    match report.groups.iter().find(|group| group.name == name) {
        Some(group) if report.groups.len() > 1 => {
            format!("Group {name} (its own count is {})", group.schedulable_containers)
        }
        Some(_) => format!("Group {name}"),
        None => format!("Group {name} (not tagged)"),
    }
}

fn bar(free: u64, registered: u64) -> String {
    let used =
        |scale: u64| (scale * registered.saturating_sub(free) + registered / 2).checked_div(registered).unwrap_or(0);
    let cells = |cell: &str, count: u64| cell.repeat(count as usize);
    format!("{}{} {:>3}%", cells("█", used(BAR_CELLS)), cells("░", BAR_CELLS - used(BAR_CELLS)), used(100))
}

/// `None` for the remainders that every cluster has.
fn stranded(stranded: &Stranded) -> Option<String> {
    let Stranded { amount: Amount { cpu, memory }, registered, .. } = *stranded;
    let (vcpus, gib) = (format!("{:.1} vCPU", cpu as f64 / 1024.0), format!("{:.1} GiB", memory as f64 / 1024.0));
    let is_much = |part: u64, whole: u64| part > 0 && 4 * part >= whole;
    let what = match (is_much(cpu, registered.cpu), is_much(memory, registered.memory)) {
        _ if stranded.slots > 0 => format!(
            "{vcpus} and {gib} are free in pieces smaller than a slot. In one place they would make {}",
            plural(stranded.slots, "more slot")
        ),
        (true, true) => format!("{vcpus} and {gib} are free, which is less than a slot"),
        (true, false) => format!("{vcpus} is free, with too little memory beside it"),
        (false, true) => format!("{gib} is free, with too little CPU beside it"),
        (false, false) => return None,
    };
    Some(format!("{}: {what}.", stranded.group.as_deref().unwrap_or("In no group")))
}
