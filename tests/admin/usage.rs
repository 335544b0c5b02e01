//! Help, completion and wrong arguments. None of it needs a cluster.

use std::process::Command;

use crate::site::machineid;
use crate::support::{Output, repository};

fn output(line: &str) -> Output {
    Output::of(&mut machineid(line), "")
}

#[test]
fn every_command_has_help_with_an_example() {
    for command in
        ["", "run", "status", "leases", "check", "release", "failover", "election reset", "crd", "completion"]
    {
        let help = output(&format!("{command} --help")).ok();
        let examples = help.split_once("Example").unwrap_or_else(|| panic!("{help}")).1;
        assert!(examples.contains(&format!("machineid {command}")), "{help}");
    }
}

#[test]
fn a_wrong_argument_gets_one_line_that_names_it() {
    for (line, code, named) in [
        ("stauts", 2, "status"),
        ("leases", 2, "<POOL>"),
        ("leases ../pods", 2, "<POOL>"),
        ("status -o xml", 2, "--output"),
        ("status -n a/b", 2, "--namespace"),
        ("release orders", 2, "<ID>"),
        ("release orders x", 2, "[ID]"),
        ("release orders 1 --cluster a", 2, "--cluster"),
        ("status --session-timeout soon", 2, "--session-timeout"),
        ("status --zookeeper 127.0.0.1:x", 1, "--zookeeper"),
        ("status --kubeconfig /nonexistent", 1, "/nonexistent"),
    ] {
        let output = output(line);
        let one_line = output.stderr.lines().count() == 1 && output.stdout.is_empty();
        assert!(output.code == Some(code) && one_line && output.stderr.contains(named), "{output:?}");
    }
}

#[test]
fn crd_prints_the_one_that_is_shipped() {
    let shipped = std::fs::read_dir(repository().join("crds")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(output("crd").ok(), std::fs::read_to_string(shipped).unwrap());
}

#[test]
fn bash_completes_commands() {
    let complete = r#"COMP_WORDS=(machineid fail) COMP_CWORD=1; _machineid machineid fail machineid; echo "${COMPREPLY[@]}""#;
    let script = output("completion bash").ok() + complete;
    assert_eq!(Output::of(&mut Command::new("bash"), &script).ok(), "failover\n");
}
