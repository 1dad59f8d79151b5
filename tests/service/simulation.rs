//! Random histories of pull requests, on a GitHub that drops, doubles and reorders webhooks and fails one call in five.

use std::collections::{HashMap, HashSet};

use lockstep_fake_github::{CheckRun, Fault, Pull};
use lockstep_protocol::{JobConclusion, RunDetail, RunSearch, Search};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::world::samples::{note, pull_workflow};
use crate::world::{Database, GATE, World, soon};

const HISTORIES_AT_ONCE: usize = 10;
const ROUNDS: usize = 7;

struct History {
    pull: Pull,
    /// The commits that may run, by the rules in `docs/security.md`.
    allowed: HashSet<String>,
    /// Each commit that a member pushed, and the head before it.
    on_top: Vec<(String, String)>,
    heads: Vec<String>,
}

impl History {
    async fn open(world: &World, dice: &mut StdRng) -> Self {
        let is_by_member = dice.random_bool(0.4);
        let (author, change) =
            (if is_by_member { "author" } else { "outsider" }, note(&dice.random::<u64>().to_string()));
        let pull = world.repository.open_pull(author, "main", "A change", &change).await.unwrap();
        let allowed = HashSet::from_iter(is_by_member.then(|| pull.head()));
        Self { heads: vec![pull.head()], pull, allowed, on_top: Vec::new() }
    }

    async fn step(&mut self, world: &World, dice: &mut StdRng) {
        let (pull, head) = (&self.pull, self.pull.head());
        let user = *["author", "outsider", "gatekeeper"].choose(dice).unwrap();
        match dice.random_range(0..12) {
            _ if !pull.is_open() => pull.reopen().await.unwrap(),
            0..3 => {
                let pusher = if dice.random_bool(0.5) { "author" } else { "outsider" };
                let pushed = pull.push_as(pusher, "More", &note(&dice.random::<u64>().to_string())).await.unwrap();
                if pusher == "author" {
                    self.on_top.push((pushed.clone(), head));
                }
                self.heads.push(pushed);
            }
            3..6 => {
                pull.comment("gatekeeper", &format!("/lockstep approve {head}")).await.unwrap();
                self.allowed.insert(head);
            }
            6 => pull.close().await.unwrap(),
            7 => pull.label(user).await,
            8 => drop(pull.comment("outsider", "/lockstep approve").await.unwrap()),
            9 => drop(world.repository.rerequest_suite(user, &head).await),
            _ => {
                let verb = ["retry", "rerun", "refresh", "cancel"].choose(dice).unwrap();
                pull.comment(user, &format!("/lockstep {verb}")).await.unwrap();
            }
        }
    }

    fn may_run(&self, head: &str) -> bool {
        let builds_on = |(pushed, before): &(String, String)| pushed == head && self.may_run(before);
        self.allowed.contains(head) || self.on_top.iter().any(builds_on)
    }
}

/// Newest first.
async fn all_runs(world: &World) -> Vec<RunDetail> {
    let (mut runs, mut cursor) = (Vec::new(), None);
    loop {
        let page = world.client.ask(&RunSearch(Search { cursor, ..Search::default() })).await.unwrap();
        for run in page.items {
            runs.push(world.client.run(run.id).await.unwrap());
        }
        cursor = page.next;
        if cursor.is_none() {
            return runs;
        }
    }
}

/// The first way in which GitHub does not yet show what the server knows.
async fn difference(world: &World, histories: &[History]) -> Option<String> {
    let (runs, checks) = (all_runs(world).await, world.repository.all_check_runs());
    let newest = |head: &str| runs.iter().find(|run| run.summary.head.as_str() == head);
    let shown: HashMap<_, &CheckRun> = checks.iter().map(|check| ((&*check.head_sha, &*check.name), check)).collect();
    let conclusion = |head, name| shown.get(&(head, name)).and_then(|check| check.conclusion.clone());
    if let Some(check) = checks.iter().find(|check| check.conclusion.is_none()) {
        return Some(format!("{check:?} is unfinished"));
    }
    if let Some(history) = histories.iter().find(|it| it.pull.is_open() && newest(&it.pull.head()).is_none()) {
        return Some(format!("number {} has no run", history.pull.number()));
    }
    for run in histories.iter().flat_map(|history| &history.heads).filter_map(|head| newest(head)) {
        let head = run.summary.head.as_str();
        let stored = run.summary.conclusion.map(|conclusion| conclusion.to_string().replace('-', "_"));
        if stored.is_none() || stored != conclusion(head, GATE) || shown[&(head, GATE)].title != run.headline {
            return Some(format!("{:?} is not the gate of {run:?}", shown.get(&(head, GATE))));
        }
        for job in run.jobs.iter().filter(|job| job.conclusion != Some(JobConclusion::Skipped)) {
            let name = format!("CI / {} (pull_request)", job.name);
            let check = checks.iter().rfind(|check| check.head_sha == head && check.name == name);
            if check.and_then(|check| check.conclusion.clone()) != job.conclusion.map(|end| end.to_string()) {
                return Some(format!("{check:?} is not the check of {job:?}"));
            }
        }
    }
    None
}

async fn simulate(database: Database, seed: u64) {
    let mut world = World::with(database, "timing = { reconcile = '300ms', sweep = '100ms' }").await;
    world.add_worker("build", "slots = 2").await;
    let jobs = "
  a: { runs-on: build, steps: [run: 'true'] }
  b: { needs: a, runs-on: build, steps: [run: 'test $(( (GITHUB_RUN_ID + GITHUB_RUN_ATTEMPT) % 3 )) != 0'] }";
    world.commit(&[pull_workflow(jobs)]).await;
    // Together, one call in five.
    world.github.fail(Fault::status(502).by_chance(0.1, seed).after_effect());
    world.github.fail(Fault::status(503).by_chance(1.0 / 9.0, !seed));

    let (dice, mut histories, mut late) = (&mut StdRng::seed_from_u64(seed), Vec::<History>::new(), Vec::new());
    for round in 0..=ROUNDS {
        world.github.hold_webhooks();
        for history in histories.iter_mut().filter(|_| round < ROUNDS) {
            history.step(&world, dice).await;
        }
        while histories.len() < HISTORIES_AT_ONCE {
            histories.push(History::open(&world, dice).await);
        }
        let mut webhooks = [world.github.take_held_webhooks(), std::mem::take(&mut late)].concat();
        webhooks.shuffle(dice);
        for webhook in webhooks {
            match dice.random_range(0..10) {
                0 => continue,
                1 => world.github.lose(&webhook),
                2 => late.push(webhook),
                fate => {
                    world.github.deliver(&webhook).await.unwrap();
                    late.extend((fate == 3).then_some(webhook));
                }
            }
        }
        // Or every command would come too early to be granted.
        if dice.random_bool(0.6) {
            world.catch_up(&histories[0].pull).await;
        }
    }

    world.catch_up(&histories[0].pull).await;
    soon(async {
        while let Some(difference) = difference(&world, &histories).await {
            eprintln!("seed {seed}: {difference}");
            world.server.says_more().await;
        }
    })
    .await;
    let runs = all_runs(&world).await;
    let started = Vec::from_iter(runs.iter().filter(|run| run.jobs.len() + run.replaced_jobs.len() > 0));
    for run in &started {
        let may_run = histories.iter().any(|history| history.may_run(run.summary.head.as_str()));
        assert!(may_run, "seed {seed}: nobody approved {run:#?}");
    }
    assert!(!started.is_empty() && started.len() < runs.len(), "seed {seed} shows nothing");
    let checks = world.repository.all_check_runs();
    assert_eq!(HashSet::<_>::from_iter(checks.iter().map(|check| &check.external_id)).len(), checks.len());
    for comments in histories.iter().map(|history| history.pull.comments()) {
        let replies = Vec::from_iter(comments.iter().map(|it| &it.body).filter(|body| !body.starts_with("/lockstep")));
        assert_eq!(HashSet::<_>::from_iter(&replies).len(), replies.len(), "seed {seed}: {replies:?}");
    }
    world.finish().await;
}

async fn ten_histories_end_with_true_checks_and_no_unapproved_job(database: Database) {
    simulate(database, database as u64).await;
}

#[tokio::test]
#[ignore = "takes minutes; run scripts/test --real"]
async fn five_hundred_histories_end_with_true_checks_and_no_unapproved_job() {
    for seed in 0..(500 / HISTORIES_AT_ONCE) {
        simulate([Database::Sqlite, Database::Postgres][seed % 2], 100 + seed as u64).await;
    }
}

on_both_databases!(ten_histories_end_with_true_checks_and_no_unapproved_job);
