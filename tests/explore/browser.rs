//! Headless Chromium behind ChromeDriver, with calls that block.

use std::fmt::Debug;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use fantoccini::wd::WebDriverCompatibleCommand;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use url::{ParseError, Url};

use crate::support::{DEADLINE, Workspace, wait_for};

/// All but the first three keep Chromium from calling out by itself.
const FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--window-size=1280,900",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
];

/// ChromeDriver, in a process group that the browser joins, so that neither outlives a test.
struct Server {
    process: Child,
    folder: Workspace,
}

impl Server {
    fn start() -> Self {
        let folder = Workspace::new();
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("TMPDIR", folder.as_ref()).process_group(0);
        command.stdout(File::create(folder.path("log")).unwrap()).stderr(Stdio::null());
        Self { process: command.spawn().expect("scripts/test installs chromedriver"), folder }
    }

    fn address(&self) -> String {
        wait_for("ChromeDriver's port", || {
            let log = self.folder.read("log");
            let port = log.split_once("successfully on port ")?.1.split_once('.')?.0;
            Some(format!("http://127.0.0.1:{port}"))
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        let _ = self.process.wait();
    }
}

/// Takes the entries of one of ChromeDriver's logs, which the WebDriver standard lacks.
#[derive(Debug)]
struct TakeLog(&'static str);

impl WebDriverCompatibleCommand for TakeLog {
    fn endpoint(&self, server: &Url, session: Option<&str>) -> Result<Url, ParseError> {
        server.join(&format!("session/{}/se/log", session.unwrap()))
    }

    fn method_and_body(&self, _: &Url) -> (http::Method, Option<String>) {
        (http::Method::POST, Some(json!({ "type": self.0 }).to_string()))
    }
}

#[track_caller]
fn finish<T>(
    runtime: &Runtime,
    what: &str,
    call: impl Future<Output = Result<T, impl Debug>>,
) -> T {
    let in_time = runtime.block_on(async { tokio::time::timeout(DEADLINE, call).await });
    in_time.expect(what).expect(what)
}

pub struct Browser {
    client: Client,
    runtime: Runtime,
    _server: Server,
}

impl Browser {
    pub fn start() -> Self {
        let server = Server::start();
        let chromium = which::which("chromium").expect("scripts/test installs Chromium");
        let profile = format!("--user-data-dir={}", server.folder.path("profile").display());
        let mut args = [&FLAGS[..], &[&profile, "--remote-debugging-pipe"]].concat();
        // Chromium's sandbox does not start as root.
        args.extend(geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({
            "goog:chromeOptions": { "binary": chromium, "args": args },
            "goog:loggingPrefs": { "browser": "ALL", "performance": "ALL" },
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(serde_json::from_value(wanted).unwrap());
        let client = finish(&runtime, "starting Chromium", builder.connect(&server.address()));
        Self { client, runtime, _server: server }
    }

    /// The entries that have come since the log was last taken.
    fn take_log(&self, name: &'static str) -> Vec<String> {
        let entries = finish(&self.runtime, name, self.client.issue_cmd(TakeLog(name)));
        let messages = entries.as_array().unwrap().iter().map(|entry| &entry["message"]);
        messages.map(|message| message.as_str().unwrap().into()).collect()
    }

    pub fn open(&self, page: &Path) {
        let visit = |url: &str| finish(&self.runtime, url, self.client.goto(url));
        // The page before, which at first is Chromium's own, must not write into the new logs.
        visit("about:blank");
        self.take_log("browser");
        self.take_log("performance");
        visit(Url::from_file_path(page).unwrap().as_str());
    }

    /// The page fits the window, has loaded nothing but itself, and has raised no error.
    #[track_caller]
    pub fn assert_is_whole_and_quiet(&self) {
        assert_eq!(self.eval("document.documentElement.scrollWidth <= innerWidth"), true);
        let mut requests = self.take_log("performance");
        requests.retain(|event| event.contains("\"Network.requestWillBeSent\""));
        assert_eq!(requests.len(), 1, "the page has made requests: {requests:?}");
        let errors = self.take_log("browser");
        assert!(errors.is_empty(), "the page has logged errors: {errors:?}");
    }

    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        let script = format!("return ({expression})");
        finish(&self.runtime, expression, self.client.execute(&script, Vec::new()))
    }

    /// The text that a reader sees in the first element that matches.
    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        let text = self.eval(&format!("document.querySelector({selector:?}).innerText"));
        text.as_str().unwrap().into()
    }

    /// Fails if the first element that matches is hidden or covered.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        let click = async { self.client.find(Locator::Css(selector)).await?.click().await };
        finish(&self.runtime, selector, click);
    }
}

/// Shows that the logs are on, without which every page would seem quiet.
#[test]
fn a_page_that_loads_a_file_or_throws_is_not_quiet() {
    let (space, browser) = (Workspace::new(), Browser::start());
    space.write("more.js", "");
    for (page, complaint) in [
        ("<script src=more.js></script>", "has made requests"),
        ("<script>missing()</script>", "has logged errors"),
    ] {
        space.write("page.html", page);
        browser.open(&space.path("page.html"));
        let check = std::panic::AssertUnwindSafe(|| browser.assert_is_whole_and_quiet());
        let said = std::panic::catch_unwind(check).expect_err(page);
        crate::support::assert_says(said.downcast_ref::<String>().unwrap(), complaint);
    }
}
