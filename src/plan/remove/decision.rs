//! What goes, what must be bought first, and what to remember.

use index_vec::IndexVec;

use crate::cluster::state::{FlapRecord, Joined, Peaks, Renewal, Repairs, Setbacks, SpareRecord};
use crate::plan::hold::Holds;
use crate::plan::input::GroupInput;
use crate::plan::preview::Preview;
use crate::plan::removal::{Marked, Removal};
use crate::room::workload::GroupId;

#[derive(Default)]
pub struct RemovalDecision {
    pub groups: IndexVec<GroupId, GroupRemovals>,
    /// About the cluster as a whole.
    pub holds: Holds,
    pub preview: Option<Preview>,
    /// The tasks whose protection would change this decision.
    pub tasks_to_check: Vec<String>,
    /// So would the tasks that are stopping on these records.
    pub records_to_check: Vec<String>,
    /// So would the cluster's real use.
    pub needs_cluster_use: bool,
    /// A broken instance cannot be replaced, or new ones do not work.
    pub blocked: bool,
}

#[derive(Default)]
pub struct GroupRemovals {
    pub remove: Vec<Removal>,
    pub marked: Vec<Marked>,
    /// How many instances to buy so that others can go, and what the first is for.
    pub buy: Option<(u32, String)>,
    /// The empty or draining instances that could go, in this pass or later ones.
    pub removable: u32,
    /// Those of them that are draining already.
    pub draining: u32,
    /// Raise desired capacity to the instances that are there, so that a termination has something to take off it.
    pub realign: bool,
    pub holds: Holds,
    /// The state to store.
    pub flaps: FlapRecord,
    pub spare: SpareRecord,
    pub setbacks: Setbacks,
    pub renewal: Renewal,
    pub peaks: Peaks,
    pub repairs: Option<(Repairs, Joined)>,
    /// The same once an instance has been replaced.
    pub repairs_once_done: Option<Repairs>,
}

impl GroupRemovals {
    pub fn bought(&self) -> u32 {
        self.buy.as_ref().map_or(0, |(count, _)| *count)
    }
    /// With the state as it is stored.
    pub(super) fn none(GroupInput { state, .. }: &GroupInput) -> Self {
        Self {
            flaps: state.flaps.clone(),
            spare: state.spare.clone(),
            setbacks: state.setbacks.clone(),
            renewal: state.renewal.clone(),
            peaks: state.peaks,
            ..Self::default()
        }
    }
}
