//! Real Chromium, driven over WebDriver. It reaches nothing but loopback.

use std::process::Stdio;
use std::time::Duration;

use fantoccini::actions::{InputSource, KeyAction, KeyActions};
use fantoccini::elements::Element;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{from_scripts, soon};

#[derive(Clone, Copy, PartialEq)]
pub enum Screen {
    Desk,
    Phone,
}

pub struct Chromium {
    pub client: Client,
    site: String,
    driver: Child,
    _profile: tempfile::TempDir,
}

impl Chromium {
    pub async fn start(site: &str, screen: Screen) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut driver = Command::new("chromedriver");
        driver.arg("--port=0").env("TMPDIR", profile.path()).stdout(Stdio::piped()).process_group(0);
        let mut driver = driver.spawn().expect("chromedriver is missing; run the tests with scripts/test");
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        let port = loop {
            let line = soon(lines.next_line()).await.unwrap().unwrap();
            if let Some((_, port)) = line.split_once("successfully on port ") {
                break port.trim_end_matches('.').to_owned();
            }
        };
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --no-proxy-server --hide-scrollbars";
        let mut arguments = Vec::from_iter(flags.split_whitespace());
        arguments.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        arguments.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let (width, height) = if screen == Screen::Phone { (390, 800) } else { (1200, 760) };
        let metrics = json!({ "width": width, "height": height, "pixelRatio": 1, "mobile": false, "touch": false });
        let options = json!({ "args": arguments, "mobileEmulation": { "deviceMetrics": metrics } });
        let capabilities = [("goog:chromeOptions".to_owned(), options)].into_iter().collect();
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities(capabilities)
            .connect(&format!("http://127.0.0.1:{port}"))
            .await;
        Self { client: client.unwrap(), site: site.to_owned(), driver, _profile: profile }
    }

    pub async fn open(&self, path: &str) {
        self.client.goto(&format!("{}{path}", self.site)).await.unwrap();
    }

    pub async fn log_in(&self, login: &str) {
        self.open("/").await;
        self.click("Log in").await;
        self.find("//select").await.select_by_label(login).await.unwrap();
        self.click("Log in").await;
        self.find(&format!("//header//a[.='{login}']")).await;
    }

    /// Waits until the page has it.
    pub async fn find(&self, xpath: &str) -> Element {
        let wait = self.client.wait().at_most(Duration::from_secs(90)).every(Duration::from_millis(50));
        match wait.for_element(Locator::XPath(xpath)).await {
            Ok(element) => element,
            Err(error) => panic!("{xpath}: {error}, on a page that says:\n{}", self.text().await),
        }
    }

    pub async fn sees(&self, text: &str) {
        self.find(&format!("//body[contains(., \"{text}\")]")).await;
    }

    pub async fn text(&self) -> String {
        self.run("return document.body.innerText").await.as_str().unwrap().to_owned()
    }

    /// The first link, button or fold whose words start so.
    pub async fn click(&self, words: &str) {
        self.find(&format!(
            "//*[self::a or self::button or self::summary][starts-with(normalize-space(.), \"{words}\")]"
        ))
        .await
        .click()
        .await
        .unwrap();
    }

    /// Into the first field of that name, in place of what it has.
    pub async fn fill(&self, name: &str, text: &str) {
        let field = self.find(&format!("//input[@name='{name}' and not(@type='hidden')]")).await;
        field.clear().await.unwrap();
        field.send_keys(text).await.unwrap();
    }

    pub async fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|value| [KeyAction::Down { value }, KeyAction::Up { value }]);
        self.client
            .perform_actions(strokes.fold(KeyActions::new("keyboard".to_owned()), KeyActions::then))
            .await
            .unwrap();
    }

    pub async fn run(&self, script: &str) -> Value {
        self.client.execute(script, Vec::new()).await.unwrap()
    }

    /// Holds the page to axe's rules, to the screen's width and to its own host. SCREENSHOTS names where to save it.
    pub async fn inspect(&self, name: &str) {
        let axe = std::fs::read_to_string(format!("{}/axe-core/axe.min.js", from_scripts("TEST_AXE"))).unwrap();
        let check = "; return axe.run().then(found => [
            ...found.violations.map(it => `${it.id}: ${it.nodes[0].html}`),
            ...(document.documentElement.scrollWidth > innerWidth ? ['it is wider than the screen'] : []),
            ...performance.getEntriesByType('resource').map(it => it.name).filter(it => !it.startsWith(location.origin)),
        ])";
        assert_eq!(self.run(&(axe + check)).await, json!([]), "{name}");
        if let Ok(directory) = std::env::var("SCREENSHOTS") {
            let file = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
            std::fs::write(format!("{directory}/{file}.png"), self.client.screenshot().await.unwrap()).unwrap();
        }
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        if let Some(group) = self.driver.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
