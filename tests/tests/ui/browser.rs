//! A headless Chromium, driven through chromedriver.

use std::{env, fs, os::unix::fs::MetadataExt, path::PathBuf, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use batchgate_model::object::{list, text};
use batchgate_tests::{Process, eventually, free_port, repository};
use serde_json::{Value, json};

use crate::http;

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";
pub const UP: &str = "\u{e013}";
pub const DOWN: &str = "\u{e015}";

const FLAGS: &str = "--headless --disable-gpu --disable-quic --disable-dev-shm-usage --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --hide-scrollbars";
const HEIGHT: u64 = 900;

pub struct Browser {
    port: u16,
    session: String,
    _driver: Process,
}

/// The program that the variable `setting` names, or the first of `names` on `PATH`.
fn program(setting: &str, names: &[&str]) -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = |name| env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file());
    let found = env::var_os(setting).map(PathBuf::from).or_else(|| names.iter().find_map(on_path));
    found.filter(|file| file.is_file()).unwrap_or_else(|| {
        panic!(
            "{} is missing. Put it on PATH, or its path in ${setting}. On Debian: apt install chromium chromium-driver",
            names[0]
        )
    })
}

impl Browser {
    /// A light window, 1440 px wide.
    pub fn start() -> Self {
        let chromium = program("BATCHGATE_CHROMIUM", &["chromium", "chromium-browser", "google-chrome"]);
        let mut command = Command::new(program("BATCHGATE_CHROMEDRIVER", &["chromedriver"]));
        let (port, log) = (free_port(), repository().join("target/chromedriver.log"));
        let mut driver = Process::spawn(command.arg(format!("--port={port}")), &log);
        driver.wait_until("chromedriver", |_| http::send(port, "GET", "/status", "localhost", "").is_ok());
        // Chromium does not start as root with its sandbox.
        let is_root = fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0);
        let flags: Vec<_> = FLAGS.split_whitespace().chain(is_root.then_some("--no-sandbox")).collect();
        let wanted = json!({
            "goog:chromeOptions": {"binary": chromium, "args": flags},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        });
        let mut browser = Self { port, session: "/session".to_owned(), _driver: driver };
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session = format!("/session/{}", text(&session["sessionId"]));
        browser.resize(1440, HEIGHT);
        browser.prefer("light");
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let path = format!("{}{path}", self.session);
        let answer = http::send(self.port, "POST", &path, "localhost", &body.to_string()).unwrap();
        assert_eq!(answer.status, 200, "{body}: {}", answer.body);
        serde_json::from_str::<Value>(&answer.body).unwrap()["value"].take()
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    pub fn open(&self, address: &str) {
        self.post("/url", json!({"url": address}));
    }

    /// `button` is `back` or `refresh`.
    pub fn toolbar(&self, button: &str) {
        self.post(&format!("/{button}"), json!({}));
    }

    pub fn resize(&self, width: u64, height: u64) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", size);
    }

    pub fn prefer(&self, scheme: &str) {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.devtools("Emulation.setEmulatedMedia", json!({"features": features}));
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn value(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// What each element that matches shows, on one line.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let shown =
            format!("[...document.querySelectorAll({selector:?})].filter((e) => e.checkVisibility())");
        let texts = self.value(&format!("{shown}.map((e) => e.innerText.replace(/\\s+/g, ' ').trim())"));
        serde_json::from_value(texts).unwrap()
    }

    /// Waits until the elements that match show exactly these texts.
    #[track_caller]
    pub fn shows(&self, selector: &str, expected: &[&str]) {
        self.until(selector, &format!("to be {expected:?}"), |texts| texts == expected);
    }

    /// Waits until an element that matches has these words.
    #[track_caller]
    pub fn says(&self, selector: &str, words: &str) {
        self.until(selector, &format!("to say {words:?}"), |texts| {
            texts.iter().any(|text| text.contains(words))
        });
    }

    #[track_caller]
    fn until(&self, selector: &str, what: &str, test: impl Fn(&[String]) -> bool) {
        let mut last = Vec::new();
        eventually(&format!("{selector} {what}"), || {
            let texts = self.texts(selector);
            if texts != last {
                // A test that fails shows this.
                println!("{selector}: {texts:?}");
                last = texts;
            }
            test(&last).then_some(())
        });
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        let found = self.post("/element", json!({"using": "css selector", "value": selector}));
        let id = found.as_object().and_then(|found| found.values().next()).unwrap();
        self.post(&format!("/element/{}/click", text(id)), json!({}));
    }

    /// With a pause between the clicks, in which the page answers the first.
    pub fn double_click(&self, selector: &str) {
        let place =
            self.value(&format!("document.querySelector({selector:?}).getBoundingClientRect().toJSON()"));
        let [x, y] = ["x", "y"].map(|axis| place[axis].as_f64().unwrap() + 5.0);
        for count in 1..=2 {
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": count});
                self.devtools("Input.dispatchMouseEvent", event);
            }
            std::thread::sleep(std::time::Duration::from_millis(300));
        }
    }

    pub fn press(&self, keys: &str) {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let actions: Vec<_> = keys.chars().flat_map(stroke).collect();
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": actions}]}));
    }

    /// Uncaught exceptions, failed requests and breaches of the Content-Security-Policy.
    pub fn errors(&self) -> Vec<String> {
        let entries = self.post("/se/log", json!({"type": "browser"}));
        list(&entries).iter().map(|entry| text(&entry["message"]).to_owned()).collect()
    }

    /// Of the whole page or, if a job is open, of the window.
    pub fn screenshot(&self, name: &str) {
        let size = "{x: 0, y: 0, scale: 1, width: innerWidth, height: document.documentElement.scrollHeight}";
        let whole = json!({"captureBeyondViewport": true, "clip": self.value(size)});
        let options = if self.texts("dialog").is_empty() { whole } else { json!({}) };
        let image = self.devtools("Page.captureScreenshot", options);
        let folder = repository().join("target/screenshots");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("{name}.png")), BASE64_STANDARD.decode(text(&image["data"])).unwrap())
            .unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = http::send(self.port, "DELETE", &self.session, "localhost", "");
    }
}
