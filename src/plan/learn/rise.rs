//! How far demand rose after a given minute, in slots.

use super::Question;
use crate::cluster::model::{History, Minute, Sample};

/// A sample stands for this long, as under a slow schedule. After that, demand is unknown.
pub const SAMPLE_MINUTES: i64 = 15;

pub struct Rises<'a> {
    history: &'a History,
    question: &'a Question,
    /// What one CPU unit and one MiB are in slots.
    per_cpu: f32,
    per_mib: f32,
}

impl<'a> Rises<'a> {
    pub fn new(history: &'a History, question: &'a Question) -> Self {
        let per_unit = |size: u32| if size == 0 { 0.0 } else { 1.0 / size as f32 };
        Self { history, question, per_cpu: per_unit(question.slot.cpu), per_mib: per_unit(question.slot.memory) }
    }

    /// By the scarcer resource.
    pub fn slots(&self, demand: Sample) -> f32 {
        self.slots_of(demand.cpu as f32, demand.memory as f32)
    }

    pub fn slots_of(&self, cpu: f32, memory: f32) -> f32 {
        (cpu * self.per_cpu).max(memory * self.per_mib)
    }

    /// The most that demand stood above that of `from` in the `minutes` after it. Nothing where that is unknown.
    pub fn after(&self, from: Minute, minutes: i64) -> Option<f32> {
        let (now, until) = (self.question.now, from + minutes + 1);
        if from < now && self.history.first().is_none_or(|first| from < first) {
            return None;
        }
        let present = (from < now && now < until).then_some(self.question.demand);
        let (mut is_known, Sample { mut cpu, mut memory, .. }) = (present.is_some(), present.unwrap_or_default());
        self.history.between(from + 1, until.min(now)).for_each(|one| {
            (is_known, cpu, memory) = (true, cpu.max(one.cpu), memory.max(one.memory));
        });
        is_known.then_some(())?;
        let base = (0..SAMPLE_MINUTES).find_map(|age| self.at(from - age))?;
        Some(self.slots_of(cpu.saturating_sub(base.cpu) as f32, memory.saturating_sub(base.memory) as f32))
    }

    fn at(&self, minute: Minute) -> Option<Sample> {
        match minute - self.question.now {
            ..0 => self.history.at(minute),
            0 => Some(self.question.demand),
            1.. => None,
        }
    }
}
