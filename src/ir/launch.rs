//! What a GPU kernel's attributes and local memory say of the waves that it runs in.

/// The least and the most waves for which the back end is to make room.
pub const WAVES_ATTRIBUTE: &str = "amdgpu-waves-per-eu";
/// Which of the back end's schedulers orders the instructions.
pub const SCHEDULER_ATTRIBUTE: &str = "amdgpu-sched-strategy";
/// These steer the back end, and have no bearing on what a function computes.
pub const STEERING_ATTRIBUTES: [&str; 2] = [WAVES_ATTRIBUTE, SCHEDULER_ATTRIBUTE];

/// One of [`STEERING_ATTRIBUTES`], and its value.
pub type Steering = (&'static str, String);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The variables in local memory that it and its callees name.
    pub local_bytes: u64,
    /// The least and the most work-items of a group.
    pub group_size: Option<[u32; 2]>,
    /// It asks for waves of 64 lanes.
    pub has_wide_waves: bool,
    /// It asks that each group stay on one compute unit.
    pub stays_on_one_unit: bool,
    /// Those that it has. Writing back adds any that are new.
    pub steering: Vec<Steering>,
}

impl Launch {
    pub fn steered_by(&self, name: &str) -> Option<&str> {
        self.steering.iter().find(|it| it.0 == name).map(|it| it.1.as_str())
    }

    pub fn most_waves(&self) -> Option<u32> {
        self.steered_by(WAVES_ATTRIBUTE)?.split_once(',')?.1.trim().parse().ok()
    }
}
