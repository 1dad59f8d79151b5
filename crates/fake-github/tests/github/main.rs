#![cfg(test)]

mod access;
mod checks;
mod comments;
mod failures;
mod git;
mod pages;
mod schemas;
mod webhooks;
mod world;
