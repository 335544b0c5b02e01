//! The history of ended leases.

use machineid::lease::{HISTORY_NODE_BYTES, HolderRecord};
use machineid::model::allocation::Sources;
use machineid::model::release::Proof;
use machineid::model::request::{Claim, Request};

use crate::{node, session, stable, store};

#[tokio::test]
async fn every_release_is_recorded_even_when_the_full_znodes_outgrow_a_request() {
    const IDS: u32 = 400;
    const ROUNDS: i64 = 5;
    let session = session().await;
    let mut writer = store(&session);
    for round in 1..=ROUNDS {
        let now = round * 100;
        let record = HolderRecord { pod: "p".repeat(900), since: Some(now), ..HolderRecord::default() };
        let sources = Sources { released_before: Some(i64::MAX), new: true, ..Sources::default() };
        let claim =
            |id| Claim { instances: vec![stable(id)], max: IDS - 1, sources, record: Some(record.clone()) };
        let claims: Vec<Request> = (0..IDS).map(claim).map(Request::Claim).collect();
        let leases = writer.apply(&claims, now).await.unwrap().into_iter().flatten().flatten();
        let releases: Vec<_> =
            leases.map(|lease| Request::Release(Proof::given_up_by_holder(lease, now))).collect();
        writer.apply(&releases, now + 50).await.unwrap();
    }

    let reader = store(&session);
    for id in 0..IDS {
        let history = reader.history(id).await.unwrap();
        let spans: Vec<_> = history.iter().map(|it| (it.from.unwrap(), it.until.unwrap())).collect();
        assert_eq!(spans, [(200, 250), (300, 350), (400, 450), (500, 550)], "id {id}");
    }
    assert!(node(&session, "__history/0").await.unwrap().len() <= HISTORY_NODE_BYTES);
    assert_eq!(reader.history(4096).await.unwrap(), [], "it only shares the znode of id 0");
}
