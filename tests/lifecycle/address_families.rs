//! The default addresses, in network namespaces that are set up as different pods' are.
#![cfg(target_os = "linux")]

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use serde_json::json;

use crate::support::{Output, binary, scratch, tool};

/// Starts a replica, which needs no server in order to listen, and prints the addresses that accept.
const PROBE: &str = r#"
    ip link set lo up && sysctl --quiet --write "$1" || exit
    "$0" run --pod-name lonely --zookeeper 127.0.0.1:2181 >&2 &
    accepts() { (: <"/dev/tcp/$1/$2") 2>/dev/null; }
    for _ in {1..600}; do
        accepts 127.0.0.1 8443 || accepts ::1 8443 && break
        sleep 0.1
    done
    for host in 127.0.0.1 ::1; do
        for port in 8080 8443; do
            if accepts $host $port; then echo "$host $port"; fi
        done
    done
"#;
const IPV4: &str = "127.0.0.1 8080\n127.0.0.1 8443\n";
const IPV6: &str = "::1 8080\n::1 8443\n";

fn accepting_under(sysctl: &str) -> String {
    let folder = scratch();
    let kubeconfig = json!({
        "current-context": "none",
        "contexts": [{"name": "none", "context": {"cluster": "none"}}],
        "clusters": [{"name": "none", "cluster": {"server": "http://127.0.0.1:6443"}}],
    });
    std::fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
    let mut command = tool(&["node"], "unshare");
    command.args(["--net", "--pid", "--kill-child", "bash", "-c", PROBE]).arg(binary()).arg(sysctl);
    Output::of(command.env("KUBECONFIG", folder.path().join("kubeconfig")), "").ok()
}

/// Gives this thread and its children the answer of a kernel that was booted with `ipv6.disable=1`.
fn refuse_ipv6_sockets() {
    let is_ipv6 = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, libc::AF_INET6 as u64);
    let rules = [(libc::SYS_socket, vec![SeccompRule::new(vec![is_ipv6.unwrap()]).unwrap()])];
    let refuse = SeccompAction::Errno(libc::EAFNOSUPPORT as u32);
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules.into(), SeccompAction::Allow, refuse, architecture).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

#[test]
fn both_families_are_served_whatever_bindv6only_says() {
    for sysctl in ["net.ipv6.bindv6only=0", "net.ipv6.bindv6only=1"] {
        assert_eq!(accepting_under(sysctl), [IPV4, IPV6].concat(), "{sysctl}");
    }
}

#[test]
fn ipv4_is_served_where_ipv6_is_off() {
    assert_eq!(accepting_under("net.ipv6.conf.all.disable_ipv6=1"), IPV4);
    let without_ipv6 = std::thread::spawn(|| {
        refuse_ipv6_sockets();
        accepting_under("net.ipv6.bindv6only=1")
    });
    assert_eq!(without_ipv6.join().unwrap(), IPV4);
}
