//! Many stores at once, each with a session of its own.

use std::collections::BTreeSet;

use futures::future::join_all;
use machineid::lease::Lease;
use machineid::store::Store;

use crate::support::{Chroot, SingleOperations, ZooKeeper};
use crate::{MAX, store, temporary};

/// Stores that have all read the same state, so that each has reason to think that it wins.
async fn rivals(chroot: &Chroot, count: usize) -> Vec<Store> {
    let join = async |_| {
        let mut store = store(&chroot.session().await);
        store.refresh().await.unwrap();
        store
    };
    join_all((0..count).map(join)).await
}

async fn sole_winner(chroot: &Chroot, attempt: impl AsyncFn(&mut Store, usize) -> Option<Lease>) -> Lease {
    let mut stores = rivals(chroot, 16).await;
    let results = join_all(stores.iter_mut().enumerate().map(|(number, store)| attempt(store, number))).await;
    let mut winners: Vec<Lease> = results.into_iter().flatten().collect();
    assert_eq!(winners.len(), 1, "{winners:?}");
    winners.remove(0)
}

#[tokio::test]
async fn one_of_sixteen_claims_renews_releases_or_takes_over() {
    let chroot = ZooKeeper::shared().await;
    let name = |role: &str, number: usize| temporary(format!("{role}-{number}"));
    let lease = sole_winner(&chroot, async |store, number| {
        store.claim_new(&name("new", number), 0, 100).await.unwrap()
    })
    .await;
    let lease = sole_winner(&chroot, async |store, _| store.renew(&lease, 200).await.unwrap()).await;
    sole_winner(&chroot, async |store, _| store.give_up(&lease, 300).await.unwrap().then(|| lease.clone()))
        .await;
    sole_winner(&chroot, async |store, number| {
        store.claim_released(&name("heir", number), 0, 400).await.unwrap()
    })
    .await;
    sole_winner(&chroot, async |store, number| {
        store.claim_expired(&name("taker", number), 0, 400, 500).await.unwrap()
    })
    .await;
}

#[tokio::test]
async fn sixty_four_claimers_fill_the_pool_with_no_duplicate_and_no_false_exhausted() {
    let chroot = ZooKeeper::shared().await;
    let mut stores = rivals(&chroot, 64).await;
    let fill = async |(claimer, store): (usize, &mut Store)| {
        let mut ids = Vec::new();
        for number in 0..16 {
            let claimed = store.claim_new(&temporary(format!("{claimer}-{number}")), MAX, 1).await.unwrap();
            ids.push(claimed.expect("the pool is not full").id);
        }
        ids
    };
    let ids = join_all(stores.iter_mut().enumerate().map(fill)).await.concat();
    assert_eq!(ids.into_iter().collect::<BTreeSet<_>>(), (0..=MAX).collect());
    assert_eq!(stores[0].claim_new(&temporary("late"), MAX, 1).await.unwrap(), None);
}
