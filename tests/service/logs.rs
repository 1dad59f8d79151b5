//! A log by its lines, however it was cut into frames.

use lockstep_protocol::{AttemptId, Claim, LinesQuery, LogSearch};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::world::samples::workflow;
use crate::world::{Browser, Database, World, assert_has, pool_token, soon};

const ID: AttemptId = AttemptId(1);

/// Plays a worker whose job prints `text`, and sends it in pieces of these sizes.
async fn with_a_log(database: Database, text: &[u8], mut size: impl FnMut() -> usize) -> World {
    let world = World::with(database, "timing.lease = '1h'").await;
    world.commit(&[workflow(" { a: { runs-on: cuda, steps: [run: 'true'] } }")]).await;
    let claim = Claim::new("by-hand");
    soon(async { while world.client.claim(&pool_token("cuda"), &claim).await.unwrap().is_none() {} }).await;
    let (lease, mut offset) = (world.client.lease(claim.lease), 0);
    while offset < text.len() {
        let piece = &text[offset..text.len().min(offset + size())];
        lease.append_log(offset as u64, zstd::bulk::compress(piece, 1).unwrap().into()).await.unwrap();
        offset += piece.len();
    }
    world
}

async fn any_window_and_any_search_agree_with_the_text(database: Database) {
    let mut random = StdRng::seed_from_u64(1);
    let lines = Vec::from_iter(
        (1..=300).map(|number| "é".repeat(random.random_range(0..40) * (number % 3)) + &"Word".repeat(number % 5 / 4)),
    );
    let world =
        with_a_log(database, (lines.join("\n") + "unfinished").as_bytes(), || random.random_range(1..200)).await;
    let lines = Vec::from_iter((1..).zip((lines.join("\n") + "unfinished").split('\n').map(str::to_owned)));

    for from in (1..=302).step_by(7) {
        let window = world.client.ask(&LinesQuery { id: ID, from: Some(from), limit: Some(9) }).await.unwrap();
        let expected = Vec::from_iter(lines.iter().skip(from as usize - 1).take(9).cloned());
        assert_eq!(Vec::from_iter(window.lines.into_iter().map(|line| (line.number, line.text))), expected);
    }
    let end = world.client.ask(&LinesQuery { id: ID, from: None, limit: Some(2) }).await.unwrap();
    assert_eq!((end.total_lines, end.is_live, &*end.lines[1].text), (300, true, "unfinished"));
    let found = world.client.ask(&LogSearch { id: ID, text: "wORD".to_owned(), cursor: None }).await.unwrap();
    let expected = lines.iter().filter(|(_, text)| text.contains("Word")).map(|(number, _)| *number);
    assert_eq!(Vec::from_iter(found.items.iter().map(|line| line.number)), Vec::from_iter(expected));
    world.finish().await;
}

#[tokio::test]
async fn the_page_of_a_large_log_has_one_window_and_leads_to_the_first_error() {
    let (filler, long) = ("Building an object\n".repeat(300_000), "x".repeat(6 << 20));
    let error = "\x1b[1ma.c:1:2: \x1b[0m\x1b[0;1;31merror: \x1b[0mno <type>\r\n";
    let text = format!("{filler}##[group]Link\n10%\r100%\n{error}##[endgroup]\n{long}\n##[error]later\n{filler}");
    let world = with_a_log(Database::Sqlite, text.as_bytes(), || 1 << 20).await;
    let mut browser = Browser::new(&world.url);

    let end = browser.get("/attempts/1").await.text;
    assert_has(&end, &["600006 lines", "id=\"L600006\""]);
    assert!(end.len() < 200_000 && !end.contains("no &lt;type"));
    let jump = browser.get("/attempts/1?error=true").await.header("location").to_owned();
    assert_eq!(jump, "/attempts/1?line=300003#L300003");
    let there = browser.get(&jump).await.text;
    assert_has(
        &there,
        &["id=\"L300001\" open", "<span>100%</span>", "<span class=\"c1 b\">error: </span>", "no &lt;type&gt;", "x…"],
    );
    assert!(there.len() < 200_000);
    assert_has(&browser.get("/attempts/1?text=2:+error:+no").await.text, &["1 line with", "#L300003"]);
    let many = world.client.ask(&LogSearch { id: ID, text: "object".to_owned(), cursor: None }).await.unwrap();
    assert_eq!((many.items.len(), many.next.as_deref()), (200, Some("201")));
    world.finish().await;
}

on_both_databases!(any_window_and_any_search_agree_with_the_text);
