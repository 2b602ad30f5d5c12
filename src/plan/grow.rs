//! Scaling out: places waiting and reserved tasks, then adds instances until they all fit and each shape has its headroom.

use std::cmp::Reverse;

use jiff::SignedDuration;

use super::board::Board;
use super::launches::MOST_INSTANCES;
use super::stance::Stance;
use super::{Hold, Holds};
use crate::placement::{Lack, Verdict};
use crate::settings::Mode;
use crate::text::plural;
use crate::workload::{KindId, ShapeId, Workload};

/// `$Latest` hides a changed launch template, so after this long a remembered instance no longer rules a task out.
const MEMORY_TRUSTED: SignedDuration = SignedDuration::from_hours(24);
/// The same where a constraint asks about something that is not remembered.
const GAP_IN_MEMORY_TRUSTED: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub struct Need {
    pub blocked: bool,
    pub holds: Holds,
    /// For each reservation, why it cannot be met.
    pub unmet: Vec<Option<Hold>>,
}

#[derive(Clone, Copy)]
enum Purpose {
    /// So many that have no place yet.
    Tasks(u32),
    /// The room that there is so far.
    Headroom(u64),
}

enum Bought {
    /// On the board now.
    Instances,
    /// One is launched to learn its size. The hold says why even that will not happen.
    Later(Option<Hold>),
    Nothing(Hold),
}

/// What one group could do for a shape.
struct Bid {
    group: usize,
    /// Nothing if its new instance has to be learnt first.
    launches: Option<u32>,
}

struct Grower<'g, 'a> {
    workload: &'a Workload<'a>,
    board: &'g mut Board<'a>,
    stances: &'g mut [Stance<'a>],
    /// The groups, the preferred one first.
    order: Vec<usize>,
    need: Need,
}

pub fn grow<'a>(workload: &'a Workload<'a>, board: &mut Board<'a>, stances: &mut [Stance<'a>]) -> Need {
    let mut order: Vec<usize> = (0..stances.len()).collect();
    // A group that will not be resized must not absorb a need that another could meet.
    order.sort_by_key(|&group| {
        (!stances[group].may_grow, stances[group].settings.mode == Mode::Off, preference(workload, group))
    });
    let mut grower = Grower { workload, board, stances, order, need: Need::default() };
    grower.place_tasks();
    grower.keep_headroom();
    grower.need
}

/// Lower grows first and shrinks last: by priority, then the smaller instance, then by name.
pub fn preference<'a>(workload: &'a Workload, group: usize) -> impl Ord + use<'a> {
    let offer = &workload.offers[group];
    let size = offer.zones.first().map(|&(_, kind)| workload.kinds[kind].bare.registered);
    (
        workload.settings.groups[group].priority,
        size.is_none(),
        size.map(|size| (size.gpus, size.cpu, size.memory)),
        &offer.name,
    )
}

impl Grower<'_, '_> {
    fn place_tasks(&mut self) {
        let workload = self.workload;
        let waiting = workload.waiting.iter().map(|&(shape, count)| (shape, count, None));
        let reserved = workload
            .reservations
            .iter()
            .enumerate()
            .filter_map(|(at, held)| Some((held.shape?, held.outstanding, Some(at))));
        let mut demands: Vec<_> = waiting.chain(reserved).collect();
        // The hardest to place go first, and the small ones fill the gaps.
        demands.sort_by_cached_key(|&(shape, ..)| {
            (self.groups_for(shape), Reverse((workload.shapes[shape].memory, workload.shapes[shape].cpu)))
        });
        self.need.unmet = vec![None; workload.reservations.len()];
        for (shape, count, reservation) in demands {
            let unmet = self.place(shape, count);
            if let Some(at) = reservation {
                self.need.unmet[at] = unmet;
            }
        }
    }

    /// Says why not all of them will get a place, if so.
    fn place(&mut self, shape: ShapeId, mut left: u32) -> Option<Hold> {
        let (mut tried, mut doubt) = (0, None);
        loop {
            for slot in &mut self.board.slots[tried..] {
                if left == 0 {
                    break;
                }
                let placed = self.workload.fill(slot.kind, &mut slot.space, shape, left);
                left -= placed;
                slot.used |= placed > 0;
                doubt = doubt.or_else(|| slot.doubt.clone().filter(|_| placed > 0));
            }
            tried = self.board.slots.len();
            match (left > 0).then(|| self.buy(shape, Purpose::Tasks(left))) {
                None => return doubt,
                Some(Bought::Instances) => {}
                Some(Bought::Later(hold)) => return doubt.or(hold),
                Some(Bought::Nothing(hold)) => {
                    self.need.holds.add(hold.clone());
                    return doubt.or(Some(hold));
                }
            }
        }
    }

    fn keep_headroom(&mut self) {
        for &shape in &self.board.started_at_boot {
            self.need.holds.add(Hold::StartedAtBoot { task: self.workload.shapes[shape].name().to_owned() });
        }
        let mut rooms = self.board.rooms(self.board.slots.iter());
        let mut cramped: Vec<usize> = (0..rooms.len()).filter(|&at| rooms[at] < self.board.headroom[at]).collect();
        // What is bought for a choosy shape often serves the others too.
        cramped.sort_by_cached_key(|&at| self.groups_for(self.board.gauge.shapes[at]));
        for at in cramped {
            while rooms[at] < self.board.headroom[at] {
                let before = self.board.slots.len();
                if !matches!(self.buy(self.board.gauge.shapes[at], Purpose::Headroom(rooms[at])), Bought::Instances) {
                    break;
                }
                for slot in &self.board.slots[before..] {
                    rooms.iter_mut().zip(self.board.rooms_on(slot)).for_each(|(room, more)| *room += more);
                }
            }
        }
    }

    fn groups_for(&self, shape: ShapeId) -> usize {
        self.workload.offers.iter().filter(|offer| self.workload.offer_may_run(offer, shape)).count()
    }

    /// Takes from the first group that helps and can deliver. If none can, the first that helps is marked as short.
    fn buy(&mut self, shape: ShapeId, purpose: Purpose) -> Bought {
        let mut bids: Vec<Bid> = self.order.iter().filter_map(|&group| self.bid(group, shape, purpose)).collect();
        if bids.is_empty() && matches!(purpose, Purpose::Tasks(_)) {
            let forgotten = self.order.iter().filter(|&&group| self.has_forgotten(group, shape));
            bids.extend(forgotten.map(|&group| Bid { group, launches: None }));
        }
        let refusals: Vec<Option<Hold>> =
            bids.iter().map(|bid| self.stances[bid.group].cannot_buy(self.to_order(bid))).collect();
        let able = bids.iter().zip(&refusals).position(|(bid, refusal)| refusal.is_none() || self.to_order(bid) == 0);
        let Some(bid) = bids.get(able.unwrap_or(0)) else { return Bought::Nothing(self.no_group_helps(shape)) };
        let passed_over = able.unwrap_or(bids.len());
        for (bid, refusal) in bids.iter().zip(&refusals).take(passed_over) {
            refusal.iter().for_each(|hold| self.stances[bid.group].holds.add(hold.clone()));
        }
        let refusal = refusals[0].clone().filter(|_| able.is_none());
        let chosen = &self.stances[bid.group];
        let barred = chosen.barred.as_ref().map(|barred| refusals[0].as_ref().unwrap_or(barred).clone());
        let asks = |bid: &Bid| self.stances[bid.group].settings.mode != Mode::Off;
        let only_shown = matches!(chosen.barred, Some(Hold::PlanOnly)) && !self.stances[bids[0].group].may_grow;
        self.need.blocked |= bids.iter().any(asks) && (refusal.is_some() || chosen.barred.is_some() && !only_shown);

        let count = self.to_order(bid);
        let stance = &mut self.stances[bid.group];
        if self.board.slots.len() as u32 + count > 2 * MOST_INSTANCES {
            return Bought::Later(Some(refusal.unwrap_or(Hold::MaxSize { max: MOST_INSTANCES })));
        }
        *if refusal.is_some() { &mut stance.short } else { &mut stance.add } += count;
        if stance.reason.is_empty() {
            stance.reason = match purpose {
                Purpose::Tasks(left) => {
                    format!("no room for {} of {}", plural(left, "task"), self.workload.shapes[shape])
                }
                Purpose::Headroom(room) => format!("the room for {} would be {room}", self.workload.shapes[shape]),
            };
        }
        let doubt = refusal.or(barred);
        if bid.launches.is_none() {
            stance.holds.add(Hold::Learning);
            return Bought::Later(doubt);
        }
        (0..count).for_each(|_| self.board.launch(bid.group, doubt.clone()));
        Bought::Instances
    }

    /// One instance is enough to learn from, and none if one is on its way.
    fn to_order(&self, bid: &Bid) -> u32 {
        let stance = &self.stances[bid.group];
        bid.launches.unwrap_or((stance.supply.coming + stance.add == 0).into())
    }

    fn bid(&self, group: usize, shape: ShapeId, purpose: Purpose) -> Option<Bid> {
        let workload = self.workload;
        if matches!(purpose, Purpose::Headroom(room) if u64::from(self.stances[group].settings.headroom) <= room) {
            return None;
        }
        if workload.offers[group].zones.is_empty() {
            return self.provider_suits(group, shape).then_some(Bid { group, launches: None });
        }
        let helps = |kind: KindId| match purpose {
            Purpose::Tasks(_) => workload.refusal(kind, &workload.kinds[kind].bare, shape).is_none(),
            Purpose::Headroom(_) => self.board.gauge.room_on(kind, &workload.kinds[kind].bare, shape) > 0,
        };
        self.board.launches_until(group, helps).map(|launches| Bid { group, launches: Some(launches) })
    }

    /// For a group whose instances cannot be asked.
    fn provider_suits(&self, group: usize, shape: ShapeId) -> bool {
        let Some(wanted) = &self.workload.shapes[shape].provider else { return true };
        match &self.stances[group].group.controls {
            Some(controls) => controls.provider.as_ref() == Some(wanted),
            None => !self.workload.hosts.iter().any(|host| host.instance.provider.as_ref() == Some(wanted)),
        }
    }

    /// Whether the group is at zero, and what is remembered of it is too old to rule the shape out.
    fn has_forgotten(&self, group: usize, shape: ShapeId) -> bool {
        let (workload, offer) = (self.workload, &self.workload.offers[group]);
        let Some(remembered) = self.stances[group].state.remembered.as_ref().filter(|_| offer.source.is_none()) else {
            return false;
        };
        let is_gap =
            |&(_, kind): &(_, KindId)| matches!(workload.verdict(kind, shape), Verdict::Unsure(Lack::Constraint(_)));
        let trusted = if offer.zones.iter().any(is_gap) { GAP_IN_MEMORY_TRUSTED } else { MEMORY_TRUSTED };
        workload.now().duration_since(remembered.instance.registered_at) > trusted && self.provider_suits(group, shape)
    }

    fn no_group_helps(&self, shape: ShapeId) -> Hold {
        let workload = self.workload;
        let kinds = workload.offers.iter().flat_map(|offer| &offer.zones);
        let lack = kinds.filter_map(|&(_, kind)| workload.refusal(kind, &workload.kinds[kind].bare, shape)).min();
        let lack = lack.or(workload.shapes[shape].provider.clone().map(Lack::Provider));
        Hold::NoGroupHelps {
            task: workload.shapes[shape].to_string(),
            lack: lack.map(|lack| lack.to_string()).unwrap_or_default(),
        }
    }
}
