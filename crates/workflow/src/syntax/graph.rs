//! Reads `needs`, and checks that the jobs can be put in order.

use std::collections::BTreeSet;

use super::reader::Reader;
use crate::diagnostic::{Position, quote, unknown};
use crate::job::Job;
use crate::yaml::Node;

impl Reader<'_> {
    /// The indices in `keys` of the jobs that `needs` names.
    pub fn needs(&mut self, needs: &Node, keys: &[&str]) -> Vec<usize> {
        let mut indices = BTreeSet::new();
        for item in needs.one_or_many() {
            let Some(name) = self.text(item) else { continue };
            match keys.iter().position(|key| key.eq_ignore_ascii_case(&name)) {
                Some(index) => _ = indices.insert(index),
                None => self.error(item.at, unknown("job", &name, keys)),
            }
        }
        indices.into_iter().collect()
    }

    /// Fills in each job's ancestors. `positions` has where each job's `needs` is written.
    pub fn link(&mut self, jobs: &mut [Job], positions: &[Position]) {
        for (index, &at) in positions.iter().enumerate() {
            let needed_by = trace(jobs, index);
            jobs[index].ancestors = (0..jobs.len()).filter(|&other| needed_by[other].is_some()).collect();
            let Some(last) = needed_by[index] else { continue };
            let backwards = std::iter::successors(Some(last), |&job| needed_by[job].filter(|_| job != index));
            let mut cycle: Vec<usize> = std::iter::once(index).chain(backwards).collect();
            // Each job of a cycle finds it; the first reports it.
            if cycle.iter().all(|&job| job >= index) {
                cycle.reverse();
                let names: Vec<String> = cycle.iter().map(|&job| quote(&jobs[job].key)).collect();
                self.error(at, format!("the jobs form a cycle, so none can start: {}", names.join(" needs ")));
            }
        }
    }
}

/// For each job that `start` needs, directly or not, the job through which it was reached.
fn trace(jobs: &[Job], start: usize) -> Vec<Option<usize>> {
    let mut needed_by = vec![None; jobs.len()];
    let mut pending = vec![start];
    while let Some(job) = pending.pop() {
        for &need in &jobs[job].needs {
            if needed_by[need].is_none() {
                needed_by[need] = Some(job);
                pending.push(need);
            }
        }
    }
    needed_by
}

/// Each job after those that it needs, and otherwise as in the file.
pub fn order(jobs: &[Job]) -> Vec<usize> {
    let mut order = indexmap::IndexSet::new();
    for (index, job) in jobs.iter().enumerate() {
        // A job has more ancestors than any of its ancestors has.
        let mut earlier = job.ancestors.clone();
        earlier.sort_by_key(|&ancestor| jobs[ancestor].ancestors.len());
        order.extend(earlier.into_iter().chain([index]));
    }
    order.into_iter().collect()
}
