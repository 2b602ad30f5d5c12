//! One replay of a cluster's past, as it is or with something changed, and what that costs.

use std::sync::Arc;

use jiff::SignedDuration;

use super::load;
use super::past::{Amounts, Fleet, HOURS_IN_A_MONTH, KindPast, Past, TaskPast, amounts, second_of};
use crate::cluster::model::{ContainerSize, Definition, Group, MOST_INSTANCES, Resources, Rollout};
use crate::cluster::settings::tags::KEEP;
use crate::replay::advise::with_size;
use crate::replay::simulate::rules::Rules;
use crate::replay::simulate::scene::{Arrival, Job, Pool, Scene};
use crate::replay::simulate::{self, Placement};
use crate::room::placement::interfaces;

/// The replay begins with today's instances and the first minute's tasks. So long it may settle before it is billed.
const SETTLING_SECONDS: u32 = 6 * 3600;
const WEEK_MINUTES: u32 = 7 * 1440;
const MOST_TASKS_AT_ONCE: u64 = 50_000;
const MOST_STARTS: u64 = 2_000_000;

#[derive(Clone)]
pub struct Trial {
    pub scene: Scene,
    /// For each of the scene's groups and kinds. Each has a price.
    pub kinds: Vec<Vec<KindPast>>,
    /// From the cost and the hours of the days that are played to those of all days.
    stretch: [f64; 2],
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub cost_a_month: f64,
    pub instance_hours: f64,
    pub peak_instances: u32,
    pub waited_percent: f64,
    pub wait_median_seconds: u32,
    pub moves: u32,
    /// The first two, for the first week alone, if there was more.
    pub first_week: Option<[f64; 2]>,
    /// By the hour.
    pub paid_for: Vec<Amounts>,
    /// For each group: its fewest and its most instances, and at each hour its tasks by job.
    pub sizes: Vec<(u32, u32)>,
    pub tasks: Vec<Vec<Vec<u32>>>,
}

impl Trial {
    /// The error says why the past cannot be replayed.
    pub fn of(past: &Past, fleet: &Fleet) -> Result<Self, String> {
        check_size(past, fleet)?;
        let (mut arrivals, mut scale_ins) = (Vec::new(), Vec::new());
        for (job, work) in (0..).zip(past.work()) {
            let mut before = 0;
            for &(minute, count) in &work.tasks {
                let start = if minute == 0 { 0 } else { SETTLING_SECONDS + second_of(minute) };
                arrivals.extend((before..count).map(|_| Arrival { start, job, duration: Arrival::UNTIL_SCALED_IN }));
                scale_ins.extend((count..before).map(|_| (start, job)));
                before = count;
            }
        }
        arrivals.sort_unstable();
        scale_ins.sort_unstable();
        let pool = |pool: &Pool| Pool {
            group: Group {
                members: Vec::new(),
                desired: 0,
                max: pool.group.max.clamp(pool.group.min, MOST_INSTANCES),
                ..pool.group.clone()
            },
            ..pool.clone()
        };
        let pools: Vec<Pool> = fleet.groups.iter().map(|group| pool(&group.pool)).collect();
        let services = past.services.iter().map(|service| job(service, fleet.placement, &pools));
        let scene = Scene {
            start: past.from - SignedDuration::from_secs(SETTLING_SECONDS.into()),
            boot_seconds: fleet.boot_seconds,
            placement: fleet.placement,
            jobs: services.chain(fleet.standalone.iter().map(|work| Job::standalone(work.size))).collect(),
            pools,
            arrivals: Arc::new(arrivals),
            scale_ins: Arc::new(scale_ins),
            end: Some(SETTLING_SECONDS + past.minutes * 60),
            overuse: fleet.overuse.as_ref().map(|hours| {
                let settling = hours.iter().take(1).cycle().take(SETTLING_SECONDS as usize / 3600);
                Arc::new(settling.chain(hours).copied().collect())
            }),
            seed: 0,
        };
        let mut trial =
            Self { scene, kinds: fleet.groups.iter().map(|group| group.kinds.clone()).collect(), stretch: [1.0; 2] };
        (0..trial.kinds.len()).for_each(|pool| trial.describe_kinds(pool));

        // Its tasks did run. If its rules allow no place today, it is replayed as work that cannot move.
        let work: Vec<&TaskPast> = past.work().collect();
        for job in trial.unrunnable() {
            trial.scene.jobs[job] = Job::standalone(work[job].size);
        }
        match trial.unrunnable().first().map(|&job| work[job]) {
            Some(work) => Err(format!("tasks of {} ({}) fit none of today's instances", work.name, work.size)),
            None => Ok(trial),
        }
    }

    /// Tells the scene which of a group's kinds are Spot, and how many interfaces their daemons leave: the planner knows
    /// an instance's interfaces by its type, and here it sees no daemon that takes one.
    pub fn describe_kinds(&mut self, at: usize) {
        let (pool, kinds) = (&mut self.scene.pools[at], &self.kinds[at]);
        pool.spot = (0..kinds.len()).filter(|&kind| kinds[kind].spot).collect();
        let taken = kinds.iter().map(|kind| kind.daemon_interfaces).max().filter(|&taken| taken > 0);
        if let Some((limit, taken)) = pool.kinds.iter().filter_map(interfaces::limit).min().zip(taken) {
            pool.group.tags.entry("aot_eni_limit".into()).or_insert(limit.saturating_sub(taken).to_string());
        }
    }

    /// Takes out the error of the guesses, for a cluster that ran under managed scaling and has no tag yet: every later
    /// replay is scaled by what makes one of managed scaling alone come to the `cost` and `hours` that really ran.
    pub fn calibrate(&mut self, cost_a_month: f64, hours: f64) -> Result<(), String> {
        let alone = self.play()?;
        if alone.cost_a_month > 0.0 {
            // It only lowers them. What ran beyond the model was waste, such as a target below 100.
            self.stretch =
                [cost_a_month / alone.cost_a_month, hours / alone.instance_hours].map(|ratio| ratio.min(1.0));
        }
        Ok(())
    }

    /// From now on only the first week is played. The other days are taken to gain in the same proportion.
    pub fn shorten(&mut self, whole: &Outcome) {
        if let Some([cost, hours]) = whole.first_week.filter(|week| week[0] > 0.0) {
            self.scene.end = Some(SETTLING_SECONDS + WEEK_MINUTES * 60);
            self.stretch = [whole.cost_a_month / cost, whole.instance_hours / hours];
        }
    }

    /// A deployment places a service's tasks anew, by its strategy.
    pub fn redeploy(&mut self, job: usize) {
        let hosts = self.scene.pools.iter_mut().flat_map(|pool| &mut pool.hosts);
        hosts.for_each(|host| host.jobs.retain(|&other| other as usize != job));
    }

    /// A task that could use more than it reserved still can.
    pub fn resize(&mut self, job: usize, size: Resources) {
        let definition = Arc::make_mut(&mut self.scene.jobs[job].definition);
        let ([soft_cpu, soft_memory], mut sizes) = (definition.can_exceed(), with_size(&definition.sizes, size));
        let (cpu, memory_reservation) = (sizes.cpu.take_if(|_| soft_cpu), sizes.memory.take_if(|_| soft_memory));
        sizes
            .containers
            .insert(0, ContainerSize { name: "(all)".into(), cpu, memory_reservation, ..ContainerSize::default() });
        definition.sizes = sizes;
        self.redeploy(job);
    }

    fn unrunnable(&self) -> Vec<usize> {
        let rules = Rules::of(&self.scene);
        let is_stuck = |&job: &usize| rules.shapes_of[job].clone().any(|shape| !rules.can_run(shape));
        (0..self.scene.jobs.len()).filter(is_stuck).collect()
    }

    pub fn play(&self) -> Result<Outcome, String> {
        if !self.unrunnable().is_empty() {
            return Err("some task fits no instance".into());
        }
        let (pools, jobs) = (self.scene.pools.len(), self.scene.jobs.len());
        let mut outcome =
            Outcome { sizes: vec![(u32::MAX, 0); pools], tasks: vec![Vec::new(); pools], ..Outcome::default() };
        let (mut minutes, mut cost) = (0.0, 0.0);
        // Instances come and go only in a pass, so what is there after one is billed for that minute.
        let mut record = simulate::play(&self.scene, |world| {
            let Some(second) = world.now().checked_sub(SETTLING_SECONDS) else { return };
            let (hour, is_new_hour) = (second as usize / 3600, second % 3600 == 0);
            if second == WEEK_MINUTES * 60 {
                outcome.first_week = Some([cost / minutes * HOURS_IN_A_MONTH, outcome.instance_hours]);
            }
            if is_new_hour {
                outcome.paid_for.push([0.0; 2]);
                outcome.tasks.iter_mut().for_each(|hours| hours.push(vec![0; jobs]));
            }
            for host in world.hosts().values() {
                let kind = &self.kinds[host.model.pool][host.model.kind];
                let (size, paid_for) = (amounts(host.space.registered.plus(kind.daemons)), &mut outcome.paid_for[hour]);
                *paid_for = [0, 1].map(|at| paid_for[at] + size[at] / 60.0);
                cost += kind.price.unwrap_or(0.0);
                for (&shape, count) in host.shapes.iter().filter(|_| is_new_hour) {
                    outcome.tasks[host.model.pool][hour][world.rules.shapes[shape].job as usize] += count;
                }
            }
            for (pool, sizes) in outcome.sizes.iter_mut().enumerate() {
                *sizes = (sizes.0.min(world.size(pool)), sizes.1.max(world.size(pool)));
            }
            outcome.instance_hours += world.hosts().len() as f64 / 60.0;
            outcome.peak_instances = outcome.peak_instances.max(world.hosts().len() as u32);
            minutes += 1.0;
        })?;
        record.waits.sort_unstable();
        let tasks = self.scene.arrivals.partition_point(|task| Some(task.start) <= self.scene.end);
        Ok(Outcome {
            cost_a_month: self.stretch[0] * cost / minutes * HOURS_IN_A_MONTH,
            instance_hours: self.stretch[1] * outcome.instance_hours,
            waited_percent: 100.0 * record.waits.len() as f64 / tasks.max(1) as f64,
            wait_median_seconds: record.waits.get(record.waits.len() / 2).copied().unwrap_or(0),
            moves: record.moves,
            ..outcome
        })
    }
}

fn check_size(past: &Past, fleet: &Fleet) -> Result<(), String> {
    let at_once: u64 = past.work().map(|work| u64::from(work.peak())).sum();
    if at_once > MOST_TASKS_AT_ONCE || past.work().count() as u64 > MOST_TASKS_AT_ONCE {
        return Err(format!("its services and tasks peak at {at_once} tasks, and a replay takes {MOST_TASKS_AT_ONCE}"));
    } else if past.work().map(TaskPast::starts).sum::<u64>() > MOST_STARTS {
        return Err(format!("it started more than {MOST_STARTS} tasks, which is the limit; ask for fewer --days"));
    }
    let kinds = fleet.groups.iter().flat_map(|group| &group.pool.kinds);
    let largest = amounts(kinds.fold(Resources::default(), |largest, kind| largest.zip(kind.registered, u32::max)));
    let sums = load::sums(&Vec::from_iter(past.work()), past.minutes);
    match sums.iter().any(|sum| (0..2).any(|at| sum[at] > largest[at] * f64::from(MOST_INSTANCES))) {
        true => Err(format!("its tasks fill more than the {MOST_INSTANCES} instances that a cluster holds")),
        false => Ok(()),
    }
}

/// A service as the replay runs it: steady, with a definition of its own, and on the providers that are still there.
fn job(past: &TaskPast, placement: Placement, pools: &[Pool]) -> Job {
    let plain = Job::plain_service(&past.name, past.size, placement);
    let Job { definition, service } = past.rules.clone().unwrap_or_else(|| plain.clone());
    let name = plain.definition.name.clone();
    let definition = Definition { name: name.clone(), ..Definition::clone(&definition) };
    let service = service.map(|mut service| {
        let is_there =
            |name: &String| pools.iter().flat_map(|pool| &pool.kinds).any(|kind| kind.provider.as_ref() == Some(name));
        let shares = service.rollouts.drain(..).flat_map(|rollout| rollout.providers);
        let providers = shares.filter(|share| is_there(&share.name)).collect();
        service.rollouts.push(Rollout { definition: name, providers, ..Rollout::default() });
        (service.name, service.running) = (past.name.clone(), 0);
        if past.rules.is_none() {
            service.spreads_over_zones = placement == Placement::Spread;
            service.tags = Some([(KEEP.into(), if past.movable { "no" } else { "yes" }.into())].into());
        }
        service
    });
    Job { definition: Arc::new(definition), service }
}
