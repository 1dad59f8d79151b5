//! The service as its users meet it: real server and worker processes, real git, lit, compilers and sandboxes.
//! Only GitHub is a stand-in. Run them with `scripts/test`.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

/// Runs each named story on SQLite and on PostgreSQL.
macro_rules! on_both_databases {
    ($($story:ident),* $(,)?) => {$(
        mod $story {
            #[tokio::test]
            async fn sqlite() {
                super::$story(crate::world::Database::Sqlite).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$story(crate::world::Database::Postgres).await;
            }
        }
    )*};
}

mod abi;
mod abi_diff;
mod abi_headers;
mod actions;
mod adopting;
mod api_tokens;
mod asking;
mod backup;
mod bisect;
mod branches;
mod browser;
mod caches;
mod calls;
mod chaos;
mod checks;
mod command_line;
mod commands;
mod concurrency;
mod containers;
mod deciding;
mod deploy;
mod doctor;
mod dpcpp;
mod dry_run;
mod environment;
mod events;
mod features;
mod hand_off;
mod health;
mod history;
mod hosted;
mod importing;
mod init;
mod leases;
mod linking;
mod login;
mod logs;
mod operations;
mod overrides;
mod pages;
mod paired;
mod planning;
mod pools;
mod priorities;
mod pruning;
mod queue;
mod repeats;
mod required;
mod retention;
mod routes;
mod sandbox;
mod saved;
mod search;
mod secrets;
mod servers;
mod settings;
mod shards;
mod simulation;
mod slots;
mod starting;
mod steps;
mod test_results;
mod toolchains;
mod transfers;
mod triage;
mod trust;
mod waivers;
mod webhooks;
mod world;
