//! Settings that are missing or malformed.

use std::process::Command;

use crate::support::binary;

#[test]
fn a_bad_setting_stops_the_program_with_one_line_that_names_it() {
    let good = [("pod-name", "a"), ("pod-namespace", "default"), ("zookeeper", "127.0.0.1:1")];
    for (flag, value) in [
        ("pod-name", None),
        ("pod-name", Some("a/b")),
        ("zookeeper", None),
        ("zookeeper", Some("host:port")),
        ("session-timeout", Some("soon")),
        ("http-address", Some("8080")),
        ("log-format", Some("xml")),
        ("log-level", Some("loud")),
    ] {
        let settings =
            good.into_iter().filter(|(name, _)| *name != flag).chain(value.map(|value| (flag, value)));
        let arguments = settings.map(|(name, value)| format!("--{name}={value}"));
        let output = Command::new(binary()).env_clear().arg("run").args(arguments).output().unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success());
        assert!(
            complaint.lines().count() == 1 && complaint.contains(&format!("--{flag}")),
            "{flag}: {complaint}"
        );
    }
}
