//! Tells the tasks that wait for a change that it has been committed.

use lockstep_protocol::JobId;
use tokio::sync::watch;

/// So that one cancellation does not wake every running job's heartbeat.
const CANCELLATION_GROUPS: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    Inbox,
    Outbox,
    Queue,
    Turns,
    Tokens,
    Clock,
    Recovery,
    Collection,
    Pruning,
    Rights,
    Release,
    Actions,
    /// Only this process hears of it.
    Progress,
    Cancellation(JobId),
}

impl Topic {
    /// Servers tell one another by these numbers.
    pub(super) fn number(self) -> u32 {
        match self {
            Self::Inbox => 0,
            Self::Outbox => 1,
            Self::Queue => 2,
            Self::Turns => 3,
            Self::Tokens => 4,
            Self::Clock => 5,
            Self::Recovery => 6,
            Self::Collection => 7,
            Self::Pruning => 8,
            Self::Rights => 9,
            Self::Release => 10,
            Self::Progress => 11,
            Self::Actions => 12,
            Self::Cancellation(job) => u128::BITS - 1 - job.0 as u32 % CANCELLATION_GROUPS,
        }
    }
}

/// A bit for each.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Topics(pub u128);

impl Topics {
    pub const ALL: Self = Self(u128::MAX);

    pub fn with(self, topic: Topic) -> Self {
        Self(self.0 | 1 << topic.number())
    }

    pub fn for_other_servers(self) -> Self {
        Self(self.0 & !Self::default().with(Topic::Progress).0)
    }
}

pub struct WakeUps([watch::Sender<()>; u128::BITS as usize]);

impl WakeUps {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| watch::Sender::default()))
    }

    pub fn subscribe(&self, topic: Topic) -> watch::Receiver<()> {
        self.0[topic.number() as usize].subscribe()
    }

    pub fn wake(&self, topics: Topics) {
        let chosen = self.0.iter().enumerate().filter(|(number, _)| topics.0 >> number & 1 == 1);
        chosen.for_each(|(_, sender)| sender.send_replace(()));
    }
}
