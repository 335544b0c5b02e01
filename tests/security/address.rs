//! Connect strings and chroots.

use machineid::zk::{Auth, Settings};

use crate::secured::*;
use crate::support::Port;

#[tokio::test]
async fn a_pasted_string_with_a_dead_server_and_a_new_chroot_works() {
    let (secured, dead) = (Secured::lenient().await, Port::reserve());
    let pasted = patient(format!(" {}, {}/team/ids/\n", dead.address(), secured.server.connect()));
    let session = connect(&secured.files.login(pasted, Auth::Digest, PASSWORD)).await.unwrap();
    session.ensure("/inside").await.unwrap();

    let root = connect(&secured.files.login(secured.plain(), Auth::Digest, PASSWORD)).await.unwrap();
    assert_eq!(root.children(&["/team/ids"]).await.unwrap(), [["inside"]]);
    assert_eq!(root.get("/inside").await.unwrap(), None);
    assert_locked_out(&secured.server.session().await, "/team/ids").await;
}

#[tokio::test]
async fn an_existing_chroot_needs_no_rights_above_it() {
    let secured = Secured::lenient().await;
    let owner = connect(&secured.files.login(secured.plain(), Auth::Digest, "the owner's")).await.unwrap();
    owner.ensure("/tenants").await.unwrap();
    let open = zookeeper_client::CreateMode::Persistent.with_acls(zookeeper_client::Acls::anyone_all());
    owner.client().create("/tenants/ours", &[], &open).await.unwrap();

    let within = |name| patient(format!("{}/tenants/{name}", secured.server.connect()));
    connect(&within("ours")).await.unwrap().ensure("/inside").await.unwrap();
    let error = failure(&within("missing")).await;
    assert!(error.contains("denied access to /tenants/missing"), "{error}");
}

#[tokio::test]
async fn every_unreachable_server_is_named_with_its_cause() {
    let ports = [Port::reserve(), Port::reserve()];
    let error = failure(&patient(format!("{},{}", ports[0].address(), ports[1].address()))).await;
    for port in ports {
        assert!(error.contains(&format!("{}: Connection refused", port.address())), "{error}");
    }
}

#[test]
fn a_missing_connect_string_is_refused_by_name() {
    let error = refusal(&Settings { zookeeper: None, ..Settings::new("") });
    assert!(error.starts_with("--zookeeper (MACHINEID_ZOOKEEPER): it names no server"), "{error}");
}
