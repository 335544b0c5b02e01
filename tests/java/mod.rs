//! Builds the Java programs that wrap published peers, and talks to programs line by line.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use tokio::sync::mpsc;

use crate::support::{Output, repository, tool};

const PATIENCE: Duration = Duration::from_secs(180);

/// The command that runs `class` of the Maven project in the folder `project`.
pub fn java(project: &str, jvm_flags: &[&str], class: &str) -> Command {
    let mut command = tool(&["java"], "java");
    command.args(jvm_flags).arg("-cp").arg(class_path(&repository().join(project))).arg(class);
    command
}

/// Builds the project unless a build of the same sources is there.
fn class_path(project: &Path) -> String {
    let sources = fs::read_dir(project.join("src/main/java")).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = sources.chain([project.join("pom.xml")]).collect();
    files.sort();
    let mut hasher = DefaultHasher::new();
    files.iter().for_each(|file| fs::read(file).unwrap().hash(&mut hasher));

    let output = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("java-{:016x}", hasher.finish()));
    fs::create_dir_all(&output).unwrap();
    let lock = fs::File::create(output.join("lock")).unwrap();
    lock.lock().unwrap();
    let list = output.join("jars");
    let jars =
        fs::read_to_string(&list).ok().filter(|jars| jars.split(':').all(|jar| Path::new(jar).exists()));
    let jars = jars.unwrap_or_else(|| {
        let mut maven = tool(&["java"], "mvn");
        maven.current_dir(project).args(["--batch-mode", "--quiet"]);
        maven.args(["compiler:compile", "dependency:build-classpath"]);
        maven
            .arg(format!("-Doutput={}", output.display()))
            .arg(format!("-Dmdep.outputFile={}", list.display()));
        Output::of(&mut maven, "").ok();
        fs::read_to_string(&list).unwrap()
    });
    format!("{}:{jars}", output.join("classes").display())
}

/// A program that reads and writes lines. It ends when its input does, and is killed on drop.
pub struct Dialogue {
    child: Child,
    lines: mpsc::UnboundedReceiver<(String, Instant)>,
    /// Answers still to come, of which all but the last belong to cancelled questions.
    unanswered: usize,
}

impl Dialogue {
    /// Starts `command`. Its errors go to this process's.
    pub fn start(command: &mut Command) -> Self {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program()));
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::unbounded_channel();
        thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send((line, Instant::now())))
        });
        Self { child, lines, unanswered: 0 }
    }

    /// Writes a line.
    pub fn say(&mut self, line: &str) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// The next line, and when it arrived.
    pub async fn hear(&mut self) -> (String, Instant) {
        let line = tokio::time::timeout(PATIENCE, self.lines.recv()).await.expect("the program is silent");
        line.expect("the program has ended")
    }

    /// Writes a line and returns the answer.
    pub async fn ask(&mut self, line: &str) -> String {
        self.say(line);
        self.unanswered += 1;
        loop {
            let (answer, _) = self.hear().await;
            self.unanswered -= 1;
            if self.unanswered == 0 {
                return answer;
            }
        }
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
