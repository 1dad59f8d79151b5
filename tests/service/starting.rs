//! Runs that no commit announces: `workflow_dispatch` and `schedule`.

use lockstep_fake_github::Change;
use lockstep_protocol::EventKind;
use sqlx::Connection;

use crate::world::samples::note;
use crate::world::{Database, Ended, Process, World, assert_has, lockstep};

fn nightly(on: &str) -> Change {
    let step = "echo ${{ github.event_name }} ${{ github.ref }} ${{ toJSON(inputs.fast) }} ${{ toJSON(github.event.inputs.fast) }} \
                ${{ inputs.pool }} '${{ github.event.schedule }}'";
    let name = "run-name: Nightly ${{ inputs.pool }} by ${{ github.actor }}";
    Change::file(
        ".lockstep/workflows/nightly.yml",
        format!("{name}\non: {on}\njobs:\n  a:\n    runs-on: build\n    steps:\n      - run: {step}"),
    )
}

#[tokio::test]
async fn a_writers_token_starts_a_workflow_with_checked_inputs() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let inputs =
        "{ pool: { type: choice, options: [cuda, pvc], required: true }, fast: { type: boolean, default: true } }";
    let pushes = crate::world::samples::workflow("\n  a: { runs-on: build, steps: [run: 'true'] }");
    let commit = world.commit(&[nightly(&format!("{{ workflow_dispatch: {{ inputs: {inputs} }} }}")), pushes]).await;
    world.trunk_passes(&commit).await;
    world.repository.tag("v1", &commit).await.unwrap();
    world.repository.grant_write_access("release");
    let token = &*world.log_in("release").await.token(&["dispatch"], &["example/runtime"]).await;
    let dispatch = async |token: &str, arguments: &str| -> Ended {
        let mut command = lockstep(&["dispatch", "--server", &world.url]);
        Process::start("dispatch", command.args(arguments.split(' ')).env("LOCKSTEP_API_TOKEN", token)).end().await
    };

    for (token, arguments, cause) in [
        ("guessed", "nightly --ref main", "the API token is missing, unknown"),
        ("", "nightly --ref main", "set LOCKSTEP_API_TOKEN"),
        (token, "nightly --ref main --repository example/other", "you may start jobs: [example/runtime]"),
        (token, "nightly --ref mian", "has no branch or tag \"mian\""),
        (token, "weekly --ref main", "main has no workflow \"weekly\""),
        (token, "ci.yml --ref main", "lacks `workflow_dispatch`"),
        (token, "nightly --ref main", "the input `pool` is required"),
        (token, "nightly --ref main --input pool=amd", "takes one of: cuda, pvc"),
        (token, "nightly --ref main --input pol=pvc", "did you mean `pool`?"),
    ] {
        let refused = dispatch(token, arguments).await;
        assert_eq!(refused.code, Some(2));
        assert_has(&refused.stderr, &[cause]);
    }
    let started = dispatch(token, "nightly --ref v1 --input Pool=PVC --input fast=False").await;

    let check = world.check(&commit, "lockstep / dispatch").await;
    assert_eq!(
        (check.conclusion.as_deref(), check.details_url.as_deref()),
        (Some("success"), Some(started.stdout.trim()))
    );
    assert_eq!(world.run(&commit).await.summary.title, "Nightly pvc by release");
    assert_has(&world.log(&commit, "a").await, &["workflow_dispatch refs/tags/v1 false false pvc \n"]);
    world.finish().await;
}

#[tokio::test]
async fn times_that_passed_while_the_server_was_down_start_one_run_of_the_default_branch() {
    let mut world = World::start(Database::Postgres).await;
    world.add_worker("build", "").await;
    world.commit(&[nightly("{ schedule: [cron: '0 0 29 2 *', cron: '1 0 29 2 *'] }")]).await;
    let tip = world.commit(&[nightly("{ schedule: [{ cron: '0 3 29 2 *', timezone: Europe/Warsaw }] }")]).await;
    world.repository.commit("side", "Not trunk", &[nightly("{ schedule: [cron: '2 0 29 2 *'] }")]).await.unwrap();
    world.catch_up(&world.open(&note("a change")).await).await;

    world.server.kill().await;
    let mut database = sqlx::PgConnection::connect(world.database_url()).await.unwrap();
    let aged = sqlx::raw_sql("UPDATE schedules SET time = 0, due_at = 0").execute(&mut database).await.unwrap();
    world.restart_server().await;

    assert_eq!(aged.rows_affected(), 1);
    assert_eq!(world.check(&tip, "lockstep / schedule").await.conclusion.as_deref(), Some("success"));
    assert_has(&world.log(&tip, "a").await, &["schedule refs/heads/main null null 0 3 29 2 *\n"]);
    let runs = world.client.runs().await.unwrap();
    assert_eq!(runs.iter().filter(|run| run.event == EventKind::Schedule).count(), 1);
    world.finish().await;
}
