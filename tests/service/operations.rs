//! What an operator relies on: TLS, probes, metrics, logs and limits.

use serde_json::Value;

use crate::health::one_job;
use crate::world::{Database, World, assert_has, http, lockstep, shell};

async fn get(world: &World, path: &str) -> (u16, String) {
    let answer = http().get(format!("{}{path}", world.url)).send().await.unwrap();
    (answer.status().as_u16(), answer.text().await.unwrap())
}

#[tokio::test]
async fn a_worker_runs_a_job_over_tls_and_both_log_json_with_its_run_and_job() {
    let mut world = World::start(Database::Sqlite).await;
    let pull = one_job(&world, "uses: actions/checkout@v4").await;
    world.catch_up(&pull).await;
    world.server.kill().await;
    let make = "cd $1; key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        openssl req -x509 $key -keyout ca.key -out ca.pem -subj /CN=authority
        openssl req -x509 $key -keyout own.key -out own.pem -subj /CN=server -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false";
    shell(make, &[world.shared.to_str().unwrap()]).await;
    let tls = |key: &str| {
        format!(
            "tls = {{ certificate_file = {:?}, key_file = {:?} }}",
            world.shared.join("own.pem"),
            world.shared.join(key)
        )
    };
    let wrong = world.with_config(&["server"], &world.settings_for("server", &tls("ca.key"))).await;
    assert_has(&wrong.stderr, &["`tls.key_file` does not fit"]);
    let in_json = || {
        let mut command = lockstep(&[]);
        command
            .env("LOCKSTEP_LOG_FORMAT", "json")
            .envs(["SSL_CERT_FILE", "GIT_SSL_CAINFO"].map(|name| (name, world.shared.join("ca.pem"))));
        command
    };
    let (for_worker, (server, url)) = (in_json(), world.server_through(in_json(), "server", &tls("own.key")).await);
    assert!(url.starts_with("https://") && http().get(url.replace("https", "http")).send().await.is_err());

    let worker = world.worker_through(for_worker, "cuda", &format!("server = {url:?}")).await;

    world.gate(&pull, "success").await;
    for (process, message) in [(worker, "starting a job"), (server, "a job ended")] {
        let lines = Vec::from_iter(
            process.stop().await.stderr.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()),
        );
        let line = lines.iter().find(|line| line["message"] == message).unwrap();
        assert_eq!([&line["run"], &line["job"], &line["level"]], ["1", "1", "INFO"]);
    }
}

async fn the_metrics_show_a_queue_to_scale_on_and_a_server_without_its_store_is_not_ready(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("cuda", "hooks.health = 'false'").await;
    world.worker_is("cuda", "cuda-1", "quarantined").await;
    world.catch_up(&one_job(&world, "run: 'true'").await).await;

    let figures = [
        "jobs_queued{pool=\"cuda\"} 1\n",
        "jobs_queued{pool=\"pvc\"} 0\n",
        "workers_quarantined{pool=\"cuda\"} 1\n",
        "webhooks_pending ",
    ];
    assert_has(&get(&world, "/metrics").await.1, &figures);
    assert_eq!(get(&world, "/readyz").await.0, 200);

    std::fs::remove_dir_all(world.path("server/store")).unwrap();
    std::fs::write(world.path("server/store"), "not a directory").unwrap();
    assert_has(&get(&world, "/readyz").await.1, &["the store does not answer"]);
    assert_eq!(get(&world, "/healthz").await.0, 200);
    world.finish().await;
}

#[tokio::test]
async fn a_caller_past_the_rate_is_told_how_long_to_wait_and_nobody_else_is_held_up() {
    let world = World::with(Database::Sqlite, "limits.requests_per_second = 1").await;
    let ask = async |path: &str, from: &str| {
        http().get(format!("{}{path}", world.url)).header("x-forwarded-for", from).send().await.unwrap()
    };
    let mut statuses = Vec::new();
    // A proxy adds the caller's address after whatever the caller has made up.
    for made_up in 0..100 {
        statuses.push(ask("/api/v1/me", &format!("10.0.0.{made_up}, 203.0.113.7")).await);
    }

    assert!(statuses[..10].iter().all(|answer| answer.status() == 200));
    let refusal = statuses.into_iter().find(|answer| answer.status() == 429).unwrap();
    assert!(refusal.headers().contains_key("retry-after"));
    assert_has(&refusal.text().await.unwrap(), &["limit of 1 requests a second"]);
    assert_eq!(
        [ask("/api/v1/me", "203.0.113.8").await.status(), ask("/readyz", "203.0.113.7").await.status()],
        [200, 200]
    );
    world.finish().await;
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused_before_it_is_sent() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let world = World::start(Database::Sqlite).await;
    let mut stream = tokio::net::TcpStream::connect(world.url.trim_start_matches("http://")).await.unwrap();
    let mut answer = String::new();

    stream
        .write_all(
            b"POST /webhooks/github HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: 30000000\r\n\r\n",
        )
        .await
        .unwrap();
    crate::world::soon(stream.read_to_string(&mut answer)).await.unwrap();

    assert_has(&answer, &["413", "25.0 MiB"]);
    world.finish().await;
}

on_both_databases!(the_metrics_show_a_queue_to_scale_on_and_a_server_without_its_store_is_not_ready);
