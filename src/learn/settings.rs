//! The settings of a learner, as plain data. `docs/learners.md` has the formulas.

/// An update rule with its own constants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Sgd,
    MomentumSgd { momentum: f64, unit_gain: bool },
    Nesterov { momentum: f64, unit_gain: bool },
    Adagrad { need_ave_multiplier: bool },
    Rmsprop { gamma: f64, inc: f64, dec: f64, max: f64, min: f64, need_ave_multiplier: bool },
    FsAdagrad { momentum: f64, variance_momentum: f64, unit_gain: bool },
    Adam { momentum: f64, variance_momentum: f64, unit_gain: bool, epsilon: f64 },
    Adamax { momentum: f64, variance_momentum: f64, unit_gain: bool, epsilon: f64 },
    AdamW { momentum: f64, variance_momentum: f64, epsilon: f64, weight_decay: f64 },
    Adadelta { rho: f64, epsilon: f64 },
}

impl Rule {
    /// The share of the past in its running mean of gradients.
    pub fn momentum(self) -> f64 {
        match self {
            Self::MomentumSgd { momentum, .. }
            | Self::Nesterov { momentum, .. }
            | Self::FsAdagrad { momentum, .. }
            | Self::Adam { momentum, .. }
            | Self::Adamax { momentum, .. }
            | Self::AdamW { momentum, .. } => momentum,
            Self::Sgd | Self::Adagrad { .. } | Self::Rmsprop { .. } | Self::Adadelta { .. } => 0.0,
        }
    }
}

/// A limit on gradients.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clip {
    Element(f64),
    /// Of each parameter's Euclidean norm.
    Norm(f64),
    /// Of the norm over all trained parameters together.
    GlobalNorm(f64),
}

/// Everything about an update but its rate, which is given at each step. Zero turns `l1`, `l2` and `noise` off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub rule: Rule,
    pub clip: Option<Clip>,
    pub l1: f64,
    pub l2: f64,
    pub noise: f64,
    /// The number of samples that rates and momenta are meant for.
    pub reference_minibatch: Option<usize>,
}

impl From<Rule> for Settings {
    fn from(rule: Rule) -> Self {
        Self { rule, clip: None, l1: 0.0, l2: 0.0, noise: 0.0, reference_minibatch: None }
    }
}

/// Parameters that share their settings and their rate.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub parameters: Vec<String>,
    pub settings: Settings,
}

/// How a network is trained. A parameter in no group is frozen.
#[derive(Clone, Debug, PartialEq)]
pub struct Learner {
    pub groups: Vec<Group>,
    /// Whether an update may span several minibatches.
    pub accumulates: bool,
}
