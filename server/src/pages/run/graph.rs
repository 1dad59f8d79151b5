//! A run's jobs in columns, each after those that it needs.

use std::collections::HashMap;

use lockstep_protocol::{JobDetail, JobId};
use maud::{Markup, html};

use crate::pages::parts::{job_state, look};

const WIDTH: usize = 220;
const HEIGHT: usize = 32;
const GAP: (usize, usize) = (56, 10);
const NAME_CHARS: usize = 26;

/// Between two wide matrices, more lines would only be a blot.
const MAX_EDGES: usize = 300;

pub fn render(jobs: &[JobDetail]) -> Markup {
    let (mut places, mut heights) = (HashMap::<JobId, (usize, usize)>::new(), Vec::<usize>::new());
    let jobs = Vec::from_iter(jobs.iter().filter(|job| !job.is_aside));
    // A job is made after those that it needs, but for one whose need has been run again.
    let mut waiting = jobs.clone();
    while let Some(at) = waiting.iter().position(|job| job.needs.iter().all(|need| places.contains_key(need))) {
        let job = waiting.remove(at);
        let column = job.needs.iter().map(|need| places[need].0 + 1).max().unwrap_or(0);
        heights.resize(heights.len().max(column + 1), 0);
        places.insert(job.number, (column, heights[column]));
        heights[column] += 1;
    }
    let corner =
        |job: &JobId| places.get(job).map(|(column, row)| (1 + column * (WIDTH + GAP.0), 1 + row * (HEIGHT + GAP.1)));
    let edges = jobs.iter().flat_map(|job| job.needs.iter().filter_map(|need| corner(need).zip(corner(&job.number))));
    let curve = |((x, y), (to_x, to_y)): ((usize, usize), (usize, usize))| {
        let (x, y, to_y) = (x + WIDTH, y + HEIGHT / 2, to_y + HEIGHT / 2);
        format!("M{x} {y}C{middle} {y} {middle} {to_y} {to_x} {to_y}", middle = to_x - GAP.0 / 2)
    };
    let width = (heights.len() * (WIDTH + GAP.0) + 2).saturating_sub(GAP.0);
    let height = heights.iter().max().unwrap_or(&0) * (HEIGHT + GAP.1);
    html! {
        div.scroll.graph tabindex="0" role="group" aria-label="The jobs, each after those that it needs" {
            svg width=(width) height=(height) {
                path d=(edges.take(MAX_EDGES).map(curve).collect::<String>()) {}
                @for (job, (x, y)) in jobs.iter().filter_map(|job| Some((job, corner(&job.number)?))) {
                    @let state = job_state(job.state, job.conclusion);
                    @let (class, sign) = look(&state);
                    a href={ "#job-" (job.number) } class=(class) aria-label={ (job.name) ": " (state) } {
                        title { (job.name) ": " (state) }
                        rect x=(x) y=(y) width=(WIDTH) height=(HEIGHT) rx="6" {}
                        text.sign x=(x + 10) y=(y + 21) { (sign) }
                        text x=(x + 30) y=(y + 21) { (shortened(&job.name)) }
                    }
                }
            }
        }
    }
}

/// A matrix's legs differ at the end of their names.
fn shortened(name: &str) -> String {
    let letters = Vec::from_iter(name.chars());
    match letters.len() {
        ..=NAME_CHARS => name.to_owned(),
        length => letters[..8].iter().chain(&['…']).chain(&letters[length + 9 - NAME_CHARS..]).collect(),
    }
}
