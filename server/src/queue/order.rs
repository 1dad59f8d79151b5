//! Who goes next, and to which worker. No I/O.
//!
//! Urgent jobs go first. After them the repositories take turns, and a repository's own jobs go by rank: the time when
//! each was queued, less a head start. So whatever waits long enough is ahead of all that comes later.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lockstep_protocol::{Claim, EventKind, JobId, RepositoryId, RunId, machine_of};
use lockstep_store::Digest;
use serde::{Deserialize, Serialize};

use crate::database::{Json, Millis};

/// How many of a run's jobs each rank behind the one before. Together they lose half a head start, so a large run
/// lets small ones in between, and stays ahead of a lesser kind.
pub const SPACED_JOBS: u32 = 15;
/// The worker that has just published a toolchain asks for its next job within this.
pub const PUBLISHER_IS_BACK: Duration = Duration::from_millis(100);

/// Jobs that are alike but for their ranks. A worker that can take one can take any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// There is none for urgent jobs.
    pub repository: Option<RepositoryId>,
    pub needs: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wishes {
    pub is_exclusive: bool,
    pub toolchain: Option<Digest>,
    /// The toolchain was made in this very pool.
    pub awaits_publisher: bool,
    /// The workers that have lost it.
    pub avoid: Vec<String>,
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Entry {
    pub job_id: JobId,
    pub run_id: RunId,
    pub queued_at: Millis,
    pub line: Json<Line>,
    pub rank: Millis,
    pub wishes: Json<Wishes>,
}

pub fn rank(event: EventKind, since: Millis, head_start: Duration) -> Millis {
    match event {
        EventKind::MergeGroup => since.minus(head_start.saturating_mul(2)),
        EventKind::Push => since.minus(head_start),
        EventKind::PullRequest | EventKind::WorkflowDispatch => since,
        EventKind::Schedule => since.plus(head_start),
    }
}

impl Line {
    /// Lower for the one whose turn comes sooner, after `last` has had its.
    pub fn turn(&self, last: Option<RepositoryId>) -> impl Ord + use<> {
        self.repository.map(|repository| (Some(repository) <= last, repository))
    }
}

pub fn in_order(mut entries: Vec<Entry>, last: Option<RepositoryId>) -> Vec<Entry> {
    entries.sort_by_key(|entry| (entry.rank.0, entry.job_id));
    let mut rounds = BTreeMap::<_, usize>::new();
    let mut round = |entry: &Entry| Some(*rounds.entry(entry.line.repository?).and_modify(|it| *it += 1).or_default());
    let mut placed = Vec::from_iter(entries.into_iter().map(|entry| (round(&entry), entry)));
    placed.sort_by_key(|(round, entry)| (*round, entry.line.turn(last)));
    placed.into_iter().map(|(_, entry)| entry).collect()
}

#[derive(Default)]
pub struct Matching {
    /// Each with its claim's place among those that were given.
    pub pairs: Vec<(Entry, usize)>,
    /// A job is being kept for the worker that has its toolchain.
    pub awaits_publisher: bool,
}

/// `entries` are in order, and `claims` oldest first.
pub fn pair_up(entries: Vec<Entry>, claims: &[&Claim], limit: usize, now: Millis) -> Matching {
    let (mut matching, mut free) = (Matching::default(), Vec::from_iter(0..claims.len()));
    for entry in entries {
        if matching.pairs.len() == limit {
            break;
        }
        let (needs, wishes) = (&entry.line.needs, &entry.wishes);
        let fits = |claim: &Claim| needs.is_subset(&claim.features) && !wishes.avoid.contains(&claim.worker);
        let has_toolchain = |claim: &Claim| wishes.toolchain.is_some_and(|it| claim.toolchains.contains(&it));
        // The plainer worker, so that the other stays free for what only it can do.
        let cost = |index: &usize| (Reverse(has_toolchain(claims[*index])), claims[*index].features.len());
        let Some(best) = free.iter().copied().filter(|index| fits(claims[*index])).min_by_key(cost) else { continue };
        let is_early = wishes.awaits_publisher && now < entry.queued_at.plus(PUBLISHER_IS_BACK);
        if is_early && !has_toolchain(claims[best]) {
            // No later job may take its place meanwhile.
            matching.awaits_publisher = true;
            free.retain(|index| *index != best);
            continue;
        }
        let is_shut_out =
            |index: usize| wishes.is_exclusive && machine_of(&claims[index].worker) == machine_of(&claims[best].worker);
        free.retain(|index| *index != best && !is_shut_out(*index));
        matching.pairs.push((entry, best));
    }
    matching
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn entries() -> impl Strategy<Value = Vec<Entry>> {
        let entry = (proptest::option::weighted(0.9, 1..4_i64), 0..50_i64, any::<bool>());
        proptest::collection::vec(entry, 0..40).prop_map(|all| {
            let entry = |(id, (repository, rank, is_picky)): (i64, (Option<i64>, i64, bool))| Entry {
                job_id: JobId(id),
                run_id: RunId(1),
                queued_at: Millis(0),
                line: Json(Line {
                    repository: repository.map(RepositoryId),
                    needs: is_picky.then(|| "sg-32".to_owned()).into_iter().collect(),
                }),
                rank: Millis(rank),
                wishes: Json::default(),
            };
            (0..).zip(all).map(entry).collect()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn urgent_jobs_lead_and_no_repository_goes_twice_while_another_waits(entries in entries(), last in 0..5_i64) {
            let order = in_order(entries, Some(RepositoryId(last)));
            prop_assert!(order.is_sorted_by_key(|entry| entry.line.repository.is_some()));
            for (place, entry) in order.iter().enumerate().filter(|(_, entry)| entry.line.repository.is_some()) {
                let served = |like: &Entry| order[..place].iter().filter(|it| it.line.repository == like.line.repository).count();
                for later in &order[place..] {
                    prop_assert!(served(entry) <= served(later));
                    prop_assert!(later.line.repository != entry.line.repository || entry.rank <= later.rank);
                }
            }
        }

        #[test]
        fn no_worker_idles_beside_a_job_that_it_could_take(entries in entries(), special in proptest::collection::vec(any::<bool>(), 0..8)) {
            let claim = |is_special: &bool| Claim { features: is_special.then(|| "sg-32".to_owned()).into_iter().collect(), ..Claim::new("w") };
            let claims = Vec::from_iter(special.iter().map(claim));
            let pairs = pair_up(entries.clone(), &Vec::from_iter(&claims), usize::MAX, Millis(0)).pairs;
            let busy = BTreeSet::from_iter(pairs.iter().map(|(_, claim)| *claim));
            prop_assert_eq!(busy.len(), pairs.len());
            prop_assert!(pairs.iter().all(|(entry, claim)| entry.line.needs.is_subset(&claims[*claim].features)));
            for left in entries.iter().filter(|entry| pairs.iter().all(|(taken, _)| taken.job_id != entry.job_id)) {
                prop_assert!((0..claims.len()).all(|index| busy.contains(&index) || !left.line.needs.is_subset(&claims[index].features)));
            }
        }
    }
}
